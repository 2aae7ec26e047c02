# @package _global_
# Goes on from the shipped TSP weights, with init_weights=tsp. Their card gives its learning curve.
defaults:
  - override /env: tsp

env:
  generator_params:
    num_loc: [50, 110]
    loc_distribution: mix_distribution
    n_cluster: 5
    n_cluster_mix: 3
model:
  batch_size: 48
  num_starts: 16
  entropy_weight: 0.1
  train_data_size: 48_000
  optimizer_kwargs:
    lr: 1.5e-3
  lr_scheduler_kwargs:
    decay_share: 0.95
