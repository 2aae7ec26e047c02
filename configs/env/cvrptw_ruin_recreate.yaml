# Vehicle routing with time windows, by removing customers from whole routes and inserting them again.
defaults:
  - cvrptw
  - override /model@_global_.model: nds

name: cvrptw_ruin_recreate
num_removed: 15
max_steps: 1000
