# @package _global_
# The generalist's first stage. Its rate stays high for shipped/mtvrp, which goes on with init_weights.
defaults:
  - /experiment/shipped/mtvrp
  - _self_

env:
  generator_params:
    num_loc: [20, 60]
model:
  batch_size: 32
  entropy_weight: 0.08
  train_data_size: 32_000
  optimizer_kwargs:
    lr: 3e-3
  lr_scheduler_kwargs:
    decay_share: 0.3
    final: 0.3
