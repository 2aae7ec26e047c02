# @package _global_
# The shipped weights for bin packing: Falkenauer's uniform class.
defaults:
  - override /env: bin_packing

env:
  generator_params:
    num_items: [30, 70]
trainer:
  max_time: "00:00:02:00"
