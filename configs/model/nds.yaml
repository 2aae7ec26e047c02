# Learned ruin and recreate, after NDS (Hottung et al., 2025): settings for a minute or two of CPU.
name: nds
algorithm: nds
policy: null
policy_kwargs:
  hidden_size: 16
  grow_share: 0.1
  orders_strings: true
T_train: 25
T_test: 50
allowance: 2.0
divergence_lambda: 0.12
batch_size: 8
val_batch_size: null
test_batch_size: null
train_data_size: 400
val_data_size: 8
test_data_size: 64
optimizer: Adam
optimizer_kwargs:
  lr: 2e-2
lr_scheduler: WarmupDecay
lr_scheduler_kwargs: null
