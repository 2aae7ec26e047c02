# @package _global_
# The first stage of the shipped CVRP weights: varied sizes, clusters and capacities, as real files have.
defaults:
  - override /env: cvrp

env:
  generator_params:
    num_loc: [50, 200]
    loc_distribution: mix_distribution
    n_cluster: 5
    n_cluster_mix: 3
    depot_distribution: uniform
    min_demand: 1
    max_demand: 100
    capacity: [150, 1200]
model:
  policy_kwargs:
    num_encoder_layers: 6
  optimizer_kwargs:
    lr: 2.5e-3
