# Plain REINFORCE on the attention policy, with a moving average as its baseline.
defaults:
  - am

name: reinforce
algorithm: reinforce
baseline: exponential
