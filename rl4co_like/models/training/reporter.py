"""Collects a run's metrics, pools them over ranks, and hands them to the Trainer's loggers."""

import time
import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from itertools import chain
from statistics import fmean
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor

from rl4co_like.errors import InputError
from rl4co_like.metrics import MetricAggregator, MetricState, Scope, Summary, set_scope, summarize
from rl4co_like.models.policies.evaluation import gaps_to
from rl4co_like.models.training.internals import run_first
from rl4co_like.models.training.loggers import Pictures, write_summary
from rl4co_like.models.training.progress import ProgressKeeper, interrupts_training
from rl4co_like.models.training.ranks import RankAgreement, gather

_REWARDS = ("max_aug_reward", "max_reward", "reward")
_SOLUTIONS = ("best_aug_actions", "best_multistart_actions", "actions")
"""A step's results, best first."""


class Reporter(Callback):
    """Every `RL4COLitModule` adds one to its Trainer.

    All ranks flush at the same places, whatever they have to report, and only a flush reads from the device.
    """

    _elapsed = 0.0
    """Seconds in training steps, also before a resume."""

    def setup(self, trainer: Trainer, module: Any, stage: str) -> None:
        # Users' callbacks read the metrics that these log.
        run_first(trainer, (RankAgreement, ProgressKeeper, Reporter))
        self._training, self._evaluation, self._pictures = MetricAggregator(), MetricAggregator(), Pictures()
        self._instances = self._seconds = 0.0
        self._resumed: list[dict[str, MetricState]] = []
        self._has_told_path = False

    def state_dict(self) -> dict[str, Any]:
        """What all ranks have collected since the last flush, so that a resumed run logs the same means."""
        parts = [
            {name: [*each[:2], torch.from_numpy(each.samples), *each[3:]] for name, each in part.items()}
            for part in (*self._resumed, *gather(deepcopy(self._training).drain()))
            if part
        ]
        return {"unlogged": parts, "elapsed": self._elapsed}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._elapsed = float(state.get("elapsed", 0))
        self._resumed = [
            {name: MetricState(*each)._replace(samples=each[2].numpy()) for name, each in part.items()}
            for part in state["unlogged"]
        ]

    def teardown(self, trainer: Trainer, module: Any, stage: object) -> None:
        set_scope(None)

    # Training.

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        # A resumed run logs at the same steps as an uninterrupted one.
        interval = max(1, trainer.log_every_n_steps)  # type: ignore[attr-defined]
        self._flushed_step = trainer.global_step - trainer.global_step % interval
        self.on_train_epoch_start(trainer, module)

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        set_scope(Scope(self._training, "train"))
        self._clock = time.perf_counter()

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
        set_scope(Scope(self._training, "train", instances=len(batch)))

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int) -> None:
        if not self._has_told_path and (path := getattr(module.policy, "decoding_path", None)):
            self._has_told_path = True
            if trainer.is_global_zero:
                print(f"Decoding with {path}")
        before, self._clock = self._clock, time.perf_counter()
        self._seconds += self._clock - before
        self._elapsed += self._clock - before
        self._instances += len(batch) * trainer.world_size / module.steps_per_batch
        interval = trainer.log_every_n_steps  # type: ignore[attr-defined]
        if 0 < interval <= trainer.global_step - self._flushed_step:
            if module.log_on_step:
                self._flush_training(trainer, module)
            else:
                module.nan_guard.require_sound()
            self._flushed_step = trainer.global_step

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self._flush_training(trainer, module)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self._flush_training(trainer, module)
        self._pictures.draw(trainer, module.env)

    def _flush_training(self, trainer: Trainer, module: Any) -> None:
        module.nan_guard.require_sound()
        if self._instances:
            self._training.add("train/instances_per_second", self._instances / self._seconds)
            self._training.add("train/elapsed_seconds", self._elapsed)
            self._instances = self._seconds = 0.0
        _flush(trainer, module, [*self._resumed, *gather(self._training.drain())])
        self._resumed = []

    # Validation and tests.

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        if interrupts_training(trainer):
            self._flush_training(trainer, module)
        sets = getattr(type(module), f"{_phase(trainer)}_dataset").held(module)
        module.dataloader_names = list(sets) if isinstance(sets, dict) else None
        self._results: list[tuple[str, Tensor, Tensor | None]] = []
        """Each batch's set, rewards and references."""
        set_scope(None if trainer.sanity_checking else Scope(self._evaluation, _phase(trainer)))

    def on_validation_batch_start(
        self, trainer: Trainer, module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        loaders: Any = trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders
        loader = loaders[dataloader_idx] if isinstance(loaders, list | tuple) else loaders
        is_idle = getattr(getattr(loader, "sampler", None), "is_idle", False)
        phase = _phase(trainer)
        scope = Scope(self._evaluation, phase, module.set_suffix(phase, dataloader_idx), len(batch))
        self._scope = None if is_idle or trainer.sanity_checking else scope
        set_scope(self._scope)

    def on_validation_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        results, module.evaluated = module.evaluated, {}
        if (scope := self._scope) is None:
            return
        reward, actions = _first_tensor(results, _REWARDS), _first_tensor(results, _SOLUTIONS)
        if reward is not None and reward.numel() % len(batch) == 0:
            # A flat result is start-major. RL4CO's subclasses give `[B, A]` or `[B, A, S]`.
            rows = reward.movedim(0, -1) if reward.dim() > 1 and len(reward) == len(batch) else reward
            reward = rows.detach().reshape(-1, len(batch)).mean(0)
            self._results.append((scope.suffix, reward, batch.get("reference_cost", None)))
        if actions is not None and batch_idx == 0 and scope.phase == "val" and module.log_pictures:
            self._pictures.keep(scope.suffix, batch, actions, _step(trainer))
        set_scope(Scope(self._evaluation, scope.phase))

    def on_validation_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self._score_sets(trainer, module)
        summary = summarize(gather(self._evaluation.drain()))
        _write(trainer, replace(summary, scalars={}))
        # Through Lightning, so that `trainer.test` returns them. Ranks agree already, and it need not warn.
        for name, value in summary.scalars.items():
            module.log(name, value, prog_bar=_is_headline(module, name), sync_dist=True, batch_size=1)
        set_scope(None if trainer.sanity_checking else Scope(self._evaluation, _phase(trainer)))

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        # The module's own hook at the epoch's end comes after ours, and may have reported more.
        _flush(trainer, module, gather(self._evaluation.drain()))
        if self._pictures.is_due or trainer.state.fn != "fit":
            self._pictures.draw(trainer, module.env)
        if interrupts_training(trainer):
            self.on_train_epoch_start(trainer, module)

    def _score_sets(self, trainer: Trainer, module: Any) -> None:
        """Each set is judged whole, since the sign of its references may show only in some batches."""
        ranks = gather(move_data_to_device(self._results, torch.device("cpu")))
        means = []
        for suffix in dict.fromkeys(each[0] for each in chain(*ranks)):
            _, rewards, references = zip(*(each for each in chain(*ranks) if each[0] == suffix), strict=True)
            means.append(float((reward := torch.cat(rewards)).double().mean()))
            if references[0] is None:
                continue
            name = f"{_phase(trainer)}/gap{suffix}"
            try:
                gaps = gaps_to(module.env, reward, torch.cat(references))
                self._evaluation.add(name, gaps[~gaps.isnan()], histogram=False)
            except InputError as error:
                trainer.callback_metrics.pop(name, None)
                warnings.warn(f"{name} is not logged: {error}", stacklevel=2)
        module.validated_reward = fmean(means) if means else None

    on_exception: Any = teardown
    on_test_start: Any = on_validation_start
    on_test_batch_start: Any = on_validation_batch_start
    on_test_batch_end: Any = on_validation_batch_end
    on_test_epoch_end: Any = on_validation_epoch_end
    on_test_end: Any = on_validation_end


def _first_tensor(results: Mapping[str, Any], keys: tuple[str, ...]) -> Tensor | None:
    return next((results[key] for key in keys if isinstance(results.get(key), Tensor)), None)


def publish(trainer: Trainer, summary: Summary) -> None:
    """Past `module.log`, which takes only numbers, and would read the progress bar's again at every step."""
    tensors = {name: torch.tensor(value) for name, value in summary.scalars.items()}
    trainer.callback_metrics.update(tensors)
    trainer.logged_metrics.update(tensors)
    _write(trainer, summary)


def _flush(trainer: Trainer, module: Any, states: list[dict[str, MetricState]]) -> None:
    publish(trainer, summary := summarize(states))
    headlines = {name: value for name, value in summary.scalars.items() if _is_headline(module, name)}
    trainer.progress_bar_metrics.update(headlines)


def _write(trainer: Trainer, summary: Summary) -> None:
    if trainer.is_global_zero:
        for logger in trainer.loggers:
            write_summary(logger, summary, _step(trainer), trainer.current_epoch)


def _is_headline(module: Any, name: str) -> bool:
    phase, key = name.split("/")[:2]
    return key == "gap" or key in module.metric_names(phase)


def _step(trainer: Trainer) -> int:
    """As Lightning counts in its logs: during training, the last step's index."""
    return max(0, trainer.global_step - (trainer.state.fn == "fit"))


def _phase(trainer: Trainer) -> str:
    return "test" if trainer.testing else "val"
