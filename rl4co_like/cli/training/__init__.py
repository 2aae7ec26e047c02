"""What `rl4co-like train` does, from overrides to a run folder."""
