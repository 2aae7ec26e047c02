"""Pictures of instances and solutions: arrays in, matplotlib axes out."""
