# @package _global_
# The shipped weights for optional customers: windows as in shipped/cvrptw.
defaults:
  - override /env: pcvrptw

env:
  generator_params:
    num_loc: [30, 80]
    loc_distribution: mix_distribution
    n_cluster: 6
    n_cluster_mix: 4
    max_loc: 100.0
    max_demand: 40
    capacity: [150, 1200]
    max_time: [250, 3000]
    service_share: [0.0, 0.05]
    window_share: [0.03, 0.5]
    unconstrained_share: [0.0, 0.6]
    penalty_scale: [1.2, 4.0]
trainer:
  max_time: "00:00:03:00"
