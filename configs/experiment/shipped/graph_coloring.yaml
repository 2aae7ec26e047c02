# @package _global_
# The shipped weights for colouring: sparse to dense random graphs.
defaults:
  - override /env: graph_coloring

env:
  generator_params:
    num_nodes: [35, 60]
    edge_probability: [0.15, 0.6]
trainer:
  max_time: "00:00:02:00"
