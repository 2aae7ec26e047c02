# @package _global_
# POMO on RL4CO's budget: 100 epochs of 160,000 instances.
defaults:
  - override /model: pomo

model:
  train_data_size: 160_000
  lr_scheduler: MultiStepLR
  lr_scheduler_kwargs:
    milestones: [80, 95]
    gamma: 0.1
trainer:
  max_epochs: 100
