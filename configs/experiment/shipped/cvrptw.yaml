# @package _global_
# Time windows in the spirit of Solomon's classes: clustered or not, short and long routes, tight and wide windows.
defaults:
  - override /env: cvrptw

env:
  generator_params:
    num_loc: [20, 80]
    max_loc: 100.0
    loc_distribution: mix_distribution
    n_cluster: 8
    n_cluster_mix: 6
    depot_distribution: uniform
    min_demand: 1
    max_demand: 40
    capacity: [150, 1200]
    max_time: [200, 4000]
    service_share: [0.0, 0.08]
    window_share: [0.03, 0.5]
    unconstrained_share: [0.0, 0.6]
model:
  policy_kwargs:
    embed_dim: 64
    num_encoder_layers: 6
    feedforward_hidden: 128
  batch_size: 24
  num_starts: 16
  train_data_size: 24_000
  optimizer_kwargs:
    lr: 3.5e-3
