"""When a run writes its files, and how a signal stops it."""

import signal
import threading
import time
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint
from omegaconf import DictConfig, OmegaConf
from torch.nn.parameter import is_lazy

from rl4co_like.cli.training.folder import CONFIG_FILE, is_resumed_in_place
from rl4co_like.cli.training.metrics_file import MetricsFile
from rl4co_like.cli.training.overrides import OVERRIDES_KEY
from rl4co_like.errors import InputError, require_number
from rl4co_like.files import write_atomically
from rl4co_like.models.policies.weights import CHECKPOINT_FILE, POLICY_FILE, save_policy

_ROWS_KEY = "rl4co_like_metric_rows"
"""Where a checkpoint keeps how many rows `metrics.csv` had. None means that the run wrote no later step's."""


class RunFiles(Checkpoint):
    """Saves at the start, after each epoch, every `checkpoint_seconds`, at the end, and on a signal.

    It waits for the start of the next step, when the last one has been learned, validated and logged.
    """

    def __init__(self, config: DictConfig, overrides: list[str]) -> None:
        self.folder, self.overrides = Path(config.output_dir), overrides
        self.seconds = require_number("checkpoint_seconds", config.checkpoint_seconds)
        if self.seconds < 0:
            raise InputError(f"checkpoint_seconds must not be negative, not {self.seconds}")
        self.has_started = False
        self.validated_step = -1
        self._config = OmegaConf.to_yaml(config, resolve=True)
        self._is_in_place = is_resumed_in_place(config)
        self._has_ended = False
        self._signal = 0
        self._rows: int | None = None
        self._saved_steps, self._saved_at = -1, time.monotonic()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._catch_signals()
        for metrics in _metrics_files(trainer):
            metrics.rewind(self._rows) if self._is_in_place else metrics.clear()
        if trainer.is_global_zero:
            with write_atomically(self.folder / CONFIG_FILE) as stream:
                stream.write(self._config.encode())
        # From now on the folder's files are all of this run, and it can resume.
        if not any(map(is_lazy, module.parameters())):
            self._save(trainer, module)
        self.has_started = True

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
        is_due = batch_idx == 0 or time.monotonic() - self._saved_at >= self.seconds
        self._save_or_stop(trainer, module, is_due and module.progress.steps > max(0, self._saved_steps))

    def on_validation_batch_start(
        self, trainer: Trainer, module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        # Ranks may have different numbers of these batches, and so cannot agree on anything here.
        if self.has_started and not self._has_ended and trainer.world_size == 1:
            self._save_or_stop(trainer, module, is_due=False)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if not trainer.sanity_checking:
            self.validated_step = trainer.global_step

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self._has_ended = True
        self._save_or_stop(trainer, module, is_due=True)

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        counts = [] if self._has_ended else [metrics.row_count for metrics in _metrics_files(trainer)]
        checkpoint[OVERRIDES_KEY], checkpoint[_ROWS_KEY] = self.overrides, max(counts, default=None)

    def on_load_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        self._rows = rows if isinstance(rows := checkpoint.get(_ROWS_KEY), int) else None

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        is_stopped = isinstance(exception, KeyboardInterrupt | SystemExit)
        if is_stopped and self.has_started and trainer.is_global_zero:
            print(f"Stopped. Resume with ckpt_path={self.folder / CHECKPOINT_FILE}")

    def _save_or_stop(self, trainer: Trainer, module: Any, is_due: bool) -> None:
        received = self._signal
        if trainer.world_size > 1:
            own = torch.tensor([is_due, received], device=module.device)
            is_due, received = trainer.strategy.reduce(own, reduce_op="max").tolist()
        if is_due or received:
            self._save(trainer, module)
        if received:
            raise SystemExit(128 + received)

    def _save(self, trainer: Trainer, module: Any) -> None:
        module.loss_watch.require_sound()
        module.loss_watch.require_finite(module)
        # The weights come first: a checkpoint at the run's limit would not be resumed to write them.
        if trainer.is_global_zero:
            save_policy(module.policy, self.folder / POLICY_FILE, module.env)
        trainer.save_checkpoint(self.folder / CHECKPOINT_FILE, weights_only=False)
        self._saved_steps, self._saved_at = module.progress.steps, time.monotonic()

    def _catch_signals(self) -> None:
        """In place of the handlers that Lightning has just set. It restores the process's own later."""
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) is not signal.SIG_IGN:
                    signal.signal(number, self._note_signal)

    def _note_signal(self, number: int, frame: object) -> None:
        if number == self._signal == signal.SIGINT:
            # The user will not wait. A step may be half done, so the last checkpoint stays.
            raise KeyboardInterrupt
        self._signal = number


def _metrics_files(trainer: Trainer) -> list[MetricsFile]:
    return [logger for logger in trainer.loggers if isinstance(logger, MetricsFile)]
