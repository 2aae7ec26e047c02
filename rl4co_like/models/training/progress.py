"""A run's place, from which its instances and random numbers follow, and how a run goes back there."""

import random
import sys
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities import move_data_to_device

from rl4co_like.models.nn.migration import upgrade_state_dict
from rl4co_like.models.training.batches import Cursor, derive_seed
from rl4co_like.models.training.internals import rewind_loop, set_logged_step
from rl4co_like.models.training.ranks import gather

_BATCH, _VALIDATION, _EPOCH_END = range(3)


@dataclass
class Progress:
    """What a module has finished. It is whole between any two hooks, unlike Lightning's counters."""

    seed: int | None = None
    """Of all random numbers but the instances. It is drawn when training first starts."""
    steps: int = 0
    """Calls of `training_step` by any Trainer. Gradient accumulation makes these more than `global_step`."""
    batches_used: int = 0
    """Of the module's own training data, by any Trainer."""
    epoch: int = 0
    steps_in_epoch: int = 0
    was_last_step: bool = False
    """Whether only the epoch's validation and end remain."""
    is_validated: bool = False
    """Whether a validation has followed the last step."""

    def between_epochs(self, epoch: int) -> None:
        self.epoch, self.steps_in_epoch, self.was_last_step = epoch, 0, False

    def is_accumulating(self, trainer: Trainer) -> bool:
        """Whether gradients are waiting for the optimiser."""
        return self.steps_in_epoch % trainer.accumulate_grad_batches != 0 and not self.was_last_step


def training_state(trainer: Trainer, module: Any) -> dict[str, Any]:
    """What Lightning leaves out of a checkpoint. All ranks must call this together."""
    gradients = {}
    if module.progress.is_accumulating(trainer):
        gradients = {name: each.grad for name, each in module.named_parameters() if each.grad is not None}
    own = move_data_to_device({"gradients": gradients, "batch": module.batch_state()}, torch.device("cpu"))
    ranks = gather(own, trainer.world_size)
    monitors = {config.monitor for config in trainer.lr_scheduler_configs if config.reduce_on_plateau}
    monitored = {name: float(each) for name, each in trainer.callback_metrics.items() if name in monitors}
    return {"progress": asdict(module.progress), "ranks": ranks, "monitored": monitored}


def resume(module: Any, header: dict[str, Any], fit_loop: dict[str, Any]) -> None:
    """Go back to a checkpoint's place. `ProgressKeeper` restores the rest of `training_state` later."""
    # The first release stored no `evaluation_seed`, and drew those sets from the env's seed.
    module.reseed(header["env"].get("seed", module.env.seed), header.get("evaluation_seed"))
    module.progress = place = Progress(**header["progress"])
    # `limit_train_batches` may end an epoch before the data does.
    module.cursor = Cursor(place.batches_used, sys.maxsize if place.was_last_step else place.steps_in_epoch)
    # Within an epoch of a dataloader that is not ours, only Lightning's way is open.
    if place.batches_used or not place.steps_in_epoch:
        rewind_loop(fit_loop, place.epoch, place.steps_in_epoch, place.was_last_step, place.is_validated)
    module.resumed_state = header["ranks"], header["monitored"]


class ProgressKeeper(Callback):
    """Keeps a module's `progress`, and seeds each step and validation by it.

    So no checkpoint needs a random state, each rank has numbers of its own, and validating changes no weight.
    """

    _has_resumed = _is_first_step = False

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        progress = module.progress
        if progress.seed is None:
            progress.seed = gather(int(torch.randint(2**31, (), device="cpu")))[0]
        self._has_resumed = self._is_first_step = module.resumed_state is not None
        if not self._has_resumed:
            progress.between_epochs(trainer.current_epoch)
            return
        # Lightning clears metrics and gradients after it has loaded a checkpoint.
        (ranks, monitored), module.resumed_state = module.resumed_state, None
        trainer.callback_metrics.update({name: torch.tensor(value) for name, value in monitored.items()})
        if len(ranks) == trainer.world_size:
            own = move_data_to_device(ranks[trainer.global_rank], module.device)
            gradients = upgrade_state_dict(own["gradients"], module)
            for name, weight in module.named_parameters():
                weight.grad = gradients.get(name)
            module.load_batch_state(own["batch"])
        set_logged_step(trainer, trainer.global_step - (not progress.is_accumulating(trainer)))

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        module.progress.between_epochs(trainer.current_epoch)
        module.cursor.steps_to_skip = 0

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
        if self._is_first_step:
            self._is_first_step = False
            set_logged_step(trainer, trainer.global_step)
        if self._has_resumed:
            _catch_up_plateaus(trainer)
        _seed(trainer, module, _BATCH)

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int) -> None:
        progress = module.progress
        progress.steps += 1
        progress.steps_in_epoch, progress.batches_used = index + 1, module.cursor.drawn
        progress.was_last_step, progress.is_validated = trainer.is_last_batch, False

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        if interrupts_training(trainer):
            _seed(trainer, module, _VALIDATION)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        module.progress.is_validated |= interrupts_training(trainer)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        _seed(trainer, module, _EPOCH_END)
        # Lightning also ends an epoch that a limit has cut short.
        if trainer.is_last_batch:
            module.progress.between_epochs(trainer.current_epoch + 1)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        module.nan_guard.require_finite(module)


def interrupts_training(trainer: Trainer) -> bool:
    """Whether the current validation is one between steps."""
    return trainer.state.fn == "fit" and not trainer.sanity_checking


def _seed(trainer: Trainer, module: Any, moment: int) -> None:
    progress = module.progress
    seed = derive_seed(module.env, "samples", progress.seed, trainer.global_rank, progress.steps, moment)
    # `torch.manual_seed` would visit every kind of accelerator, which takes far longer.
    torch.default_generator.manual_seed(seed)
    if module.device.type != "cpu":
        torch.get_device_module(module.device).manual_seed(seed)
    np.random.seed([seed, 1])
    random.seed(seed)
    module.env.stream.draws = seed


def _catch_up_plateaus(trainer: Trainer) -> None:
    """Lightning steps `ReduceLROnPlateau` after it has saved, and not at all in a resumed epoch."""
    for config in trainer.lr_scheduler_configs:
        if config.reduce_on_plateau and config.strict and config.frequency == 1:
            due = trainer.current_epoch if config.interval == "epoch" else trainer.global_step
            metric = trainer.callback_metrics.get(config.monitor or "")
            if metric is not None and config.scheduler.last_epoch < due:
                trainer.lightning_module.lr_scheduler_step(config.scheduler, metric)
