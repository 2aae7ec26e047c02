# Our default method, which learns the most per second. Its schedule follows the run's limit.
# `auto` is chosen from trainer.max_time, the device and the env. A run's config.yaml has the values.
name: default
algorithm: pomo
policy: EdgeAttentionPolicy
policy_kwargs:
  embed_dim: auto
  num_encoder_layers: auto
  num_heads: 4
  feedforward_hidden: auto
  normalization: none
  distance_bias: true
  skip_query: true
  hints: auto
  scorer_width: 32
num_starts: auto
force_starts: null # Where the env says that any start will do; else plain samples.
num_augment: 1
leader_weight: 1.0
preference_scale: auto # null is POMO's policy gradient.
entropy_weight: auto
batch_size: auto
val_batch_size: 32
test_batch_size: null
train_data_size: auto
val_data_size: 64
test_data_size: 1_000
optimizer: Muon
optimizer_kwargs:
  lr: auto
  weight_decay: 0.05
lr_scheduler: WarmupDecay
lr_scheduler_kwargs: null
