# @package _global_
# The shipped weights for orienteering: all three kinds of prize, and short to long budgets.
defaults:
  - override /env: op

env:
  generator_params:
    num_loc: [30, 100]
    loc_distribution: mix_distribution
    n_cluster: 6
    n_cluster_mix: 4
    prize_type: [const, unif, dist]
    max_length: [1.5, 4.5]
trainer:
  max_time: "00:00:03:00"
