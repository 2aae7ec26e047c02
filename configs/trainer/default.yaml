# Lightning's Trainer on one device: a CUDA GPU if there is one, and else the CPU.
accelerator: auto
devices: 1
num_nodes: 1
precision: auto # bf16-mixed where it is native: on a GPU, and for model=am on a CPU. Else 32-true.
# The first limit to be reached ends the run. With none, it is 100 epochs.
max_time: null # DD:HH:MM:SS
max_steps: -1
max_epochs: null
gradient_clip_val: 1.0
accumulate_grad_batches: 1
check_val_every_n_epoch: 1
num_sanity_val_steps: 0
log_every_n_steps: 10
# The run's own callbacks do these jobs.
enable_progress_bar: false
enable_model_summary: false
