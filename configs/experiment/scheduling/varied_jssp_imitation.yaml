# @package _global_
# The first stages of the shipped JSSP weights. scheduling/varied_jssp_finishing goes on from these with init_weights.
defaults:
  - override /env: jssp
  - override /model: imitation

env:
  # The default mask would bar most of the solver's schedules.
  schedules: giffler-thompson
  generator_params:
    num_jobs: [8, 20]
    num_machines: [5, 15]
model:
  policy_kwargs:
    num_encoder_layers: 6
    scorer_width: 64
  solver_seconds: 0.015
  batch_size: 16
  train_data_size: 8_000
  val_data_size: 32
