# @package _global_
# The second stage of the shipped ATSP weights, for init_weights from routing/varied_atsp.
defaults:
  - override /env: atsp
  - override /model: imitation

env:
  generator_params:
    num_loc: [30, 150]
    tmat_class: false
    structures: [random, closed, euclidean, crane]
model:
  solver_seconds: 0.01
  train_data_size: 6_000
  optimizer_kwargs:
    lr: 2e-3
