# @package _global_
# The last stage of the shipped TSP weights. Its low rate suits init_weights, and not a new policy.
defaults:
  - override /env: tsp

env:
  generator_params:
    num_loc: [60, 110]
model:
  batch_size: 32
  num_starts: 16
  leader_weight: 3.0
  train_data_size: 32_000
  optimizer_kwargs:
    lr: 5e-4
