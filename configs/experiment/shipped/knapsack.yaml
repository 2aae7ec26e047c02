# @package _global_
# The shipped weights for knapsacks.
defaults:
  - override /env: knapsack

env:
  generator_params:
    num_items: [20, 60]
trainer:
  max_time: "00:00:01:00"
