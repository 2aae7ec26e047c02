# @package _global_
# The last stage of the shipped JSSP weights, for init_weights from scheduling/varied_jssp_imitation.
defaults:
  - override /env: jssp

env:
  schedules: giffler-thompson
  generator_params:
    num_jobs: [8, 24]
    num_machines: [6, 16]
model:
  batch_size: 8
  train_data_size: 2_000
  val_data_size: 32
  # Favouring each instance's best episode keeps the episodes diverse, and so the best of many good.
  leader_weight: 3.0
  optimizer_kwargs:
    lr: 6e-4
