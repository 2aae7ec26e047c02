# @package _global_
# The shipped weights for mixed fleets: two to five types, with short and long routes.
defaults:
  - override /env: hfvrp

env:
  generator_params:
    num_loc: [30, 80]
    loc_distribution: mix_distribution
    n_cluster: 6
    n_cluster_mix: 4
    depot_distribution: uniform
    num_types: [2, 5]
    capacity: [15, 90]
    speed: 1.0
    fixed_cost: [0.0, 2.0]
trainer:
  max_time: "00:00:03:00"
