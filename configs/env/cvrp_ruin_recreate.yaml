# Capacitated vehicle routing, by removing customers from whole routes and inserting them again.
defaults:
  - cvrp
  - override /model@_global_.model: nds

name: cvrp_ruin_recreate
num_removed: 15
max_steps: 1000
