# Our default method, which learns the most per second. Its schedule follows the run's limit.
name: default
algorithm: pomo
policy: EdgeAttentionPolicy
policy_kwargs:
  embed_dim: 64
  num_encoder_layers: 4
  num_heads: 4
  feedforward_hidden: 128
  normalization: none
  distance_bias: true
  skip_query: true
  hints: true
  scorer_width: 32
num_starts: 32
force_starts: null # Where the env says that any start will do; else plain samples.
num_augment: 1
leader_weight: 1.0
preference_scale: 0.02 # null: POMO's policy gradient.
entropy_weight: 0.01
batch_size: 8
val_batch_size: 32
test_batch_size: null
train_data_size: 4_000
val_data_size: 64
test_data_size: 1_000
optimizer: Muon
optimizer_kwargs:
  lr: 4e-3
  weight_decay: 0.05
lr_scheduler: WarmupDecay
lr_scheduler_kwargs: null
