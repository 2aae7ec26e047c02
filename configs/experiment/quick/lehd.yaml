# @package _global_
# LEHD on TSP20, in two minutes of a CPU.
defaults:
  - override /model: lehd
  - override /env: tsp

env:
  generator_params:
    num_loc: 20
model:
  solver_seconds: 0.003
  policy_kwargs:
    num_neighbours: 14
trainer:
  max_time: "00:00:02:00"
