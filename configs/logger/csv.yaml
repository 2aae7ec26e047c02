# metrics.csv in output_dir.
csv:
  _target_: rl4co_like.cli.training.callbacks.MetricsFile
  folder: ${output_dir}
  resume: ${ckpt_path}
