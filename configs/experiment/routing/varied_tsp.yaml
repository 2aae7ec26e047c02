# @package _global_
# Varied sizes and clusters, for weights that carry over to real files.
defaults:
  - override /env: tsp

env:
  generator_params:
    num_loc: [30, 120]
    loc_distribution: mix_distribution
    n_cluster: 5
    n_cluster_mix: 3
