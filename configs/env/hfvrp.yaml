# Vehicle routing with a mixed fleet: the least cost, or with cost_type=minmax the earliest end.
defaults: [base]
name: hfvrp
cost_type: sum
reload: true
generator_params:
  num_loc: 20
  min_loc: 0.0
  max_loc: 1.0
  loc_distribution: uniform
  min_demand: 1
  max_demand: 10
  num_types: 3
  capacity: [20, 40]
  speed: [0.5, 1.0]
  fixed_cost: [0.0, 1.0]
  cost_exponent: [0.0, 1.0]
  spare_capacity: null
