# @package _global_
# The generalist's last stage, which goes on from shipped/mtvrp_weighted with init_weights.
defaults:
  - /experiment/shipped/mtvrp_weighted
  - _self_

env:
  generator_params:
    num_loc: [50, 100]
model:
  optimizer_kwargs:
    lr: 1.6e-3
  lr_scheduler_kwargs:
    decay_share: 0.95
    final: 0.01
