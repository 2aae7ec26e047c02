# @package _global_
# The shipped weights for ruin and recreate with windows: short and long routes, tight and wide windows.
defaults:
  - override /env: cvrptw_ruin_recreate
  - override /model: nds

env:
  generator_params:
    num_loc: [150, 400]
    max_loc: 200.0
    loc_distribution: mix_distribution
    n_cluster: 20
    n_cluster_mix: 12
    depot_distribution: center
    min_demand: 1
    max_demand: 40
    capacity: [180, 1100]
    max_time: [600, 4000]
    service_share: [0.0, 0.04]
    window_share: [0.02, 0.3]
    unconstrained_share: [0.0, 0.4]
trainer:
  max_steps: 400
