# @package _global_
# LEHD in five minutes of a CPU, for benchmarks/lehd.py.
defaults:
  - override /model: lehd
  - override /env: tsp

env:
  generator_params:
    num_loc: 100
model:
  solver_seconds: 0.01
  val_data_size: 16
trainer:
  max_time: "00:00:05:00"
