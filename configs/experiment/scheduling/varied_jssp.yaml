# @package _global_
# Job shops of varied shape, by reinforcement learning alone. scheduling/varied_jssp_imitation learns more.
defaults:
  - override /env: jssp

env:
  generator_params:
    num_jobs: [6, 15]
    num_machines: [4, 10]
model:
  batch_size: 4
  train_data_size: 1_000
