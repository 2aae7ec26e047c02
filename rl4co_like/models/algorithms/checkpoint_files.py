"""How a Trainer writes and reads the checkpoints of our modules."""

import io
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from rl4co_like.files import write_atomically
from rl4co_like.models.policies.weights import read_checkpoint


class CheckpointFiles(TorchCheckpointIO):
    """Lightning writes into the system's temporary folder and moves the file, which across disks is a copy.

    URLs are left to it. `loaded` holds checkpoints by path that need not be read again, once each.
    """

    def __init__(self, loaded: dict[str, dict[str, Any]] | None = None) -> None:
        self.loaded = loaded or {}

    @classmethod
    def install(cls, trainer: Trainer) -> None:
        """Take the place of the stock plugin, but of no other."""
        # Reading the property `checkpoint_io` would replace what a user's wrapping plugin wraps.
        if type(trainer.strategy._checkpoint_io) in (type(None), TorchCheckpointIO):
            trainer.strategy.checkpoint_io = cls()

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if storage_options is not None or "://" in str(path):
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        # In memory first, because torch reports a full disk as a failed assertion.
        torch.save(checkpoint, content := io.BytesIO())
        with write_atomically(path) as stream:
            stream.write(content.getbuffer())

    def load_checkpoint(
        self, path: Any, map_location: Any = "cpu", weights_only: bool | None = None
    ) -> dict[str, Any]:
        if weights_only is False or "://" in str(path):
            return super().load_checkpoint(path, map_location, weights_only is not False)
        return self.loaded.pop(str(path), None) or read_checkpoint(path)
