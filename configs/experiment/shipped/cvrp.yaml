# @package _global_
# The shipped CVRP weights: the sizes of the pieces that `solve` rebuilds and of the standard sets, with clusters.
defaults:
  - override /env: cvrp

env:
  generator_params:
    num_loc: [50, 110]
    loc_distribution: mix_distribution
    n_cluster: 5
    n_cluster_mix: 3
    depot_distribution: uniform
    min_demand: 1
    max_demand: 100
    capacity: [150, 1200]
model:
  policy_kwargs:
    embed_dim: 64
    num_encoder_layers: 6
    feedforward_hidden: 128
  batch_size: 32
  num_starts: 16
  train_data_size: 32_000
  optimizer_kwargs:
    lr: 2e-3
