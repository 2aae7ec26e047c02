# @package _global_
# The shipped mtvrp weights: one policy for all 48 variants. Later stages take larger instances and lower rates.
defaults:
  - override /env: mtvrp

env:
  generator_params:
    num_loc: [20, 60]
    variant_preset: all48
    max_distance_limit: 2.8
model:
  policy_kwargs:
    embed_dim: 64
    num_encoder_layers: 6
    feedforward_hidden: 256
  batch_size: 32
  num_starts: 16
  entropy_weight: 0.08
  train_data_size: 32_000
  optimizer_kwargs:
    lr: 3e-3
