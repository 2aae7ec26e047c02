# @package _global_
# The shipped weights for weighted tardiness.
defaults:
  - override /env: smtwtp

env:
  generator_params:
    num_job: [20, 50]
    min_job_weight: 0.1
trainer:
  max_time: "00:00:02:00"
