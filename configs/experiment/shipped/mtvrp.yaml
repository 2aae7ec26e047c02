# @package _global_
# The shipped generalist: one policy for all 48 variants. It goes on from shipped/mtvrp_small with init_weights.
defaults:
  - override /env: mtvrp

env:
  generator_params:
    num_loc: [40, 100]
    variant_preset: all48
    max_distance_limit: 2.8
model:
  policy_kwargs:
    embed_dim: 64
    num_encoder_layers: 6
    feedforward_hidden: 256
  batch_size: 48
  num_starts: 16
  entropy_weight: 0.1
  train_data_size: 24_000
  optimizer_kwargs:
    lr: 2.5e-3
  lr_scheduler_kwargs:
    decay_share: 0.95
