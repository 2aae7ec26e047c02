# @package _global_
# The shipped weights for independent sets: sparse to dense random graphs.
defaults:
  - override /env: mis

env:
  generator_params:
    num_nodes: [40, 100]
    edge_probability: [0.05, 0.5]
trainer:
  max_time: "00:00:01:00"
