# @package _global_
# The shipped weights for cuts: sparse to dense random graphs, with some negative weights.
defaults:
  - override /env: max_cut

env:
  generator_params:
    num_nodes: [30, 60]
    edge_probability: [0.06, 0.4]
    min_weight: -0.4
trainer:
  max_time: "00:00:02:00"
