"""Lightning modules that train a policy, and what they are made of."""
