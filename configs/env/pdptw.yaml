# Pickups and deliveries with loads and time windows, on the fewest vehicles.
defaults: [base]
name: pdptw
max_on_board: 8
generator_params:
  num_loc: 20
  min_loc: 0.0
  max_loc: 150.0
  loc_distribution: uniform
  depot_distribution: uniform
  min_demand: 1
  max_demand: 10
  demand_distribution: uniform
  capacity: null
  max_time: 1000
  scale: false
  service_share: 0.0
  window_share: null
  unconstrained_share: 0.0
  pair_spread: [0.2, 1.0]
  vehicle_cost: null
