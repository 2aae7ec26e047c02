# @package _global_
# Varied sizes, clusters and capacities, for weights that carry over to real files.
defaults:
  - override /env: cvrp

env:
  generator_params:
    num_loc: [30, 120]
    loc_distribution: mix_distribution
    n_cluster: 5
    n_cluster_mix: 3
    depot_distribution: uniform
    min_demand: 1
    max_demand: 100
    capacity: [150, 1200]
