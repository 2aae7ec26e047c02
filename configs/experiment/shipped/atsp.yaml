# @package _global_
# The shipped ATSP weights: varied kinds of matrix, at about the sizes of the pieces that `solve` rebuilds.
defaults:
  - override /env: atsp

env:
  generator_params:
    num_loc: [25, 70]
    tmat_class: false
    structures: [random, closed, euclidean, euclidean, crane]
model:
  policy_kwargs:
    embed_dim: 64
    num_encoder_layers: 6
    feedforward_hidden: 128
  batch_size: 32
  num_starts: 16
  train_data_size: 32_000
  optimizer_kwargs:
    lr: 3e-3
