# @package _global_
# The generalist's third stage, which goes on from shipped/mtvrp with init_weights.
defaults:
  - /experiment/shipped/mtvrp
  - _self_

env:
  generator_params:
    num_loc: [30, 70]
    # Without windows the hints say less, and a variant takes longer to learn.
    variant_preset: {all48: 14, all: 12, cvrp: 1, vrpl: 1, vrpb: 2, vrpbl: 3, ovrp: 2, ovrpl: 1, ovrpb: 2, ovrpbl: 1}
model:
  batch_size: 64
  train_data_size: 64_000
  optimizer_kwargs:
    lr: 3.5e-3
  lr_scheduler_kwargs:
    decay_share: 0.7
    final: 0.45
