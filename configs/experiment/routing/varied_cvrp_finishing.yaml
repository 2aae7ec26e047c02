# @package _global_
# The later stages of the shipped CVRP weights, for init_weights from routing/varied_cvrp.
defaults:
  - /experiment/routing/varied_cvrp
  - _self_

model:
  batch_size: 12
  train_data_size: 12_000
  # Favouring each instance's best episode keeps the episodes diverse, and so the best of many good.
  leader_weight: 3.0
  optimizer_kwargs:
    lr: 1.2e-3
