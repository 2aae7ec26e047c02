# @package _global_
# The shipped weights for ruin and recreate: varied sizes, clusters and route lengths.
defaults:
  - override /env: cvrp_ruin_recreate
  - override /model: nds

env:
  generator_params:
    num_loc: [150, 400]
    loc_distribution: mix_distribution
    n_cluster: 5
    n_cluster_mix: 3
    depot_distribution: uniform
    min_demand: 1
    max_demand: 100
    capacity: [150, 1500]
trainer:
  max_steps: 400
