# @package _global_
# The attention model as published: 100 epochs of 1,280,000 instances.
defaults:
  - override /model: am

trainer:
  max_epochs: 100
