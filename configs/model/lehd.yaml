# LEHD of Luo et al. (2023): a heavy decoder learns on pieces of the classical search's solutions.
name: lehd
algorithm: lehd
policy: null
policy_kwargs:
  embed_dim: 64
  num_decoder_layers: 4
  num_heads: 4
  feedforward_hidden: 128
  num_neighbours: 30 # null reads all remaining nodes, as in the paper.
solver_seconds: 0.006
num_pieces: 32
batch_size: 4
val_batch_size: 32
test_batch_size: null
train_data_size: 4_000
val_data_size: 64
test_data_size: 1_000
optimizer: Muon
optimizer_kwargs:
  lr: 3e-3
  weight_decay: 0.05
lr_scheduler: WarmupDecay
lr_scheduler_kwargs: null
