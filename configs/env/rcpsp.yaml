# A project: when each activity starts, under precedences and renewable resources.
defaults: [base]
name: rcpsp
generator_params:
  num_activities: 30
  num_resources: 4
  min_duration: 1
  max_duration: 10
  min_demand: 1
  max_demand: 10
  network_complexity: [1.5, 2.1]
  resource_factor: [0.25, 1.0]
  resource_strength: [0.1, 0.5]
