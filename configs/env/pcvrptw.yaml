# Vehicle routing with time windows, in which a customer may be left out at a penalty.
defaults: [base]
name: pcvrptw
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
  max_time: 480
  scale: false
  service_share: 0.0
  window_share: null
  unconstrained_share: 0.0
  penalty_scale: [1.5, 3.0]
  num_vehicles: null
