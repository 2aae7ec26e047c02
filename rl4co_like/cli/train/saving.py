"""When a run writes its files, and how a signal stops it."""

import math
import re
import signal
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint
from omegaconf import DictConfig, OmegaConf
from torch import Tensor
from torch.nn.parameter import is_lazy

from rl4co_like.cli.train.folder import is_resumed_in_place
from rl4co_like.cli.train.metrics_file import MetricsFile
from rl4co_like.cli.train.overrides import OVERRIDES_KEY, flatten
from rl4co_like.data.archives import wrap_read_errors
from rl4co_like.envs.common.validation import require_amount
from rl4co_like.files import write_atomically
from rl4co_like.models.policies.base import Policy
from rl4co_like.models.policies.weights import CHECKPOINT_FILE, CONFIG_FILE, POLICY_FILE, save_policy

_ROWS_KEY = "rl4co_like_metric_rows"
"""Where a checkpoint keeps how many rows `metrics.csv` had. None means that the run wrote no later step's."""
_BEST_KEY = "rl4co_like_best"
_NOT_IN_VALIDATION = re.compile(r"train_|test_|batch_size|optimizer|lr_scheduler|log_|metrics")


class Best(NamedTuple):
    """The policy of the best validation so far. Its reward compares only with others under its `settings`."""

    reward: float
    step: int
    settings: dict[str, Any]
    weights: dict[str, Tensor]


class RunFiles(Checkpoint):
    """Saves at the start, after each epoch, every `checkpoint_seconds`, at the end, and on a signal.

    It waits for the start of the next step, when the last one has been learned, validated and logged.
    The policy's file holds the best validated weights, or else the latest. The checkpoint holds both.
    """

    def __init__(self, config: DictConfig, overrides: list[str]) -> None:
        self.folder, self.overrides = Path(config.output_dir), overrides
        self.seconds = require_amount("checkpoint_seconds", config.checkpoint_seconds)
        self.best: Best | None = None
        self.has_started = False
        self.validated_step = -1
        self._config = OmegaConf.to_yaml(config, resolve=True)
        self._is_in_place = is_resumed_in_place(config)
        settings = flatten(config, "env", "model")
        self._settings = {key: value for key, value in settings.items() if not _NOT_IN_VALIDATION.search(key)}
        self._settings["limit_val_batches"] = config.trainer.get("limit_val_batches")
        self._has_ended = False
        self._signal = 0
        self._rows: int | None = None
        self._saved_steps, self._saved_at = -1, time.monotonic()

    def restore(self, checkpoint: dict[str, Any], module: Any) -> None:
        """Take over from the run that wrote the checkpoint."""
        self._rows = rows if isinstance(rows := checkpoint.get(_ROWS_KEY), int) else None
        if (stored := checkpoint.get(_BEST_KEY)) is not None:
            with wrap_read_errors("the checkpoint", "its best weights are damaged"):
                self.best = Best(float(stored[0]), int(stored[1]), *stored[2:])
                module.policy.load_state_dict(self.best.weights)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._catch_signals()
        for metrics in _metrics_files(trainer):
            if trainer.is_global_zero and not self._is_in_place:
                metrics.path.unlink(missing_ok=True)
            metrics.rewind(self._rows)
        if trainer.is_global_zero:
            with write_atomically(self.folder / CONFIG_FILE) as stream:
                stream.write(self._config.encode())
        if self.best is not None and self.best.settings != self._settings:
            self._save_policy(trainer, module, f"policy-step{self.best.step}.safetensors")
            self.best = None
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
        if trainer.sanity_checking:
            return
        self.validated_step, reward = trainer.global_step, module.validated_reward
        if reward is None or not reward >= (-math.inf if self.best is None else self.best.reward):
            return
        self.best = Best(reward, trainer.global_step, self._settings, _copy_weights(module))
        self._saved_at = -math.inf  # So the next step saves.
        if self._has_ended and trainer.is_global_zero:
            # The Trainer has dropped part of its state by now, so the last checkpoint is amended.
            self._save_policy(trainer, module, POLICY_FILE)
            checkpoint = torch.load(path := self.folder / CHECKPOINT_FILE, "cpu", weights_only=True)
            trainer.strategy.checkpoint_io.save_checkpoint(checkpoint | {_BEST_KEY: list(self.best)}, path)

    def on_test_start(self, trainer: Trainer, module: Any) -> None:
        if self.best is not None:
            module.policy.load_state_dict(self.best.weights)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self._has_ended = True
        self._save_or_stop(trainer, module, is_due=True)

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        counts = [] if self._has_ended else [metrics.row_count for metrics in _metrics_files(trainer)]
        checkpoint[OVERRIDES_KEY], checkpoint[_ROWS_KEY] = self.overrides, max(counts, default=None)
        checkpoint[_BEST_KEY] = self.best and list(self.best)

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
        module.nan_guard.require_sound()
        module.nan_guard.require_finite(module)
        # The weights come first: a checkpoint at the run's limit would not be resumed to write them.
        self._save_policy(trainer, module, POLICY_FILE)
        trainer.save_checkpoint(self.folder / CHECKPOINT_FILE, weights_only=False)
        self._saved_steps, self._saved_at = module.progress.steps, time.monotonic()

    def _save_policy(self, trainer: Trainer, module: Any, name: str) -> None:
        if trainer.is_global_zero and isinstance(module.policy, Policy):
            latest = _copy_weights(module)
            module.policy.load_state_dict(latest if self.best is None else self.best.weights)
            save_policy(module.policy, self.folder / name, module.env)
            module.policy.load_state_dict(latest)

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


def _copy_weights(module: Any) -> dict[str, Tensor]:
    return {name: weight.to("cpu", copy=True) for name, weight in module.policy.state_dict().items()}


def _metrics_files(trainer: Trainer) -> list[MetricsFile]:
    return [logger for logger in trainer.loggers if isinstance(logger, MetricsFile)]
