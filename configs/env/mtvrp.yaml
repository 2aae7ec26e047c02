# Vehicle routing with any mix of open routes, backhauls, distance limits, time windows and several depots.
defaults: [base]
name: mtvrp
generator_params:
  num_loc: 20
  min_loc: 0.0
  max_loc: 1.0
  loc_distribution: uniform
  capacity: null
  min_demand: 1
  max_demand: 10
  min_backhaul: 1
  max_backhaul: 10
  backhaul_ratio: 0.2
  max_time: 4.6
  distance_limit: 3.0
  speed: 1.0
  variant_preset: all
  num_depots: null
  max_distance_limit: null
