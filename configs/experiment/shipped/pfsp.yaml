# @package _global_
# The shipped weights for flow shops of varied shapes.
defaults:
  - override /env: pfsp

env:
  generator_params:
    num_jobs: [15, 35]
    num_machines: [5, 15]
trainer:
  max_time: "00:00:02:00"
