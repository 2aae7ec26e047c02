# @package _global_
# The shipped weights for projects after PSPLIB's parameters.
defaults:
  - override /env: rcpsp

env:
  generator_params:
    num_activities: [25, 50]
trainer:
  max_time: "00:00:02:00"
