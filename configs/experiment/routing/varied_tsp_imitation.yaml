# @package _global_
# The first stage of the shipped TSP weights. routing/varied_tsp_finishing goes on from these with init_weights.
defaults:
  - override /env: tsp
  - override /model: imitation

env:
  generator_params:
    num_loc: [50, 150]
    loc_distribution: mix_distribution
    n_cluster: 5
    n_cluster_mix: 3
model:
  policy_kwargs:
    num_encoder_layers: 8
  optimizer_kwargs:
    lr: 2.5e-3
