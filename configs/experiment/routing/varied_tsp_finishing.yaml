# @package _global_
# The second stage of the shipped TSP weights: varied sizes and clusters, so that they carry over to real files.
# Its low learning rate suits init_weights from routing/varied_tsp_imitation, not a new policy.
defaults:
  - override /env: tsp

env:
  generator_params:
    num_loc: [50, 150]
    loc_distribution: mix_distribution
    n_cluster: 5
    n_cluster_mix: 3
model:
  batch_size: 12
  train_data_size: 12_000
  # Favouring each instance's best episode keeps the episodes diverse, and so the best of many good.
  leader_weight: 3.0
  optimizer_kwargs:
    lr: 3e-4
