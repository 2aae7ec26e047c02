"""One training run, from its config to its folder."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from lightning import Trainer, seed_everything
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig

from rl4co_like.cli.flags import import_modules
from rl4co_like.cli.train.budget import resolve_precision
from rl4co_like.cli.train.building import (
    build_model,
    build_trainer,
    compile_encoder,
    refuse_other_architecture,
    refuse_replaced_settings,
    require_fit,
)
from rl4co_like.cli.train.folder import holding_folder, settle_folder
from rl4co_like.cli.train.overrides import overrides_to_store, spell
from rl4co_like.cli.train.processes import SameSettings, own_process_group, require_all_processes_used
from rl4co_like.cli.train.saving import RunFiles
from rl4co_like.errors import InputError, require_count
from rl4co_like.models.policies.base import Policy
from rl4co_like.models.policies.weights import CHECKPOINT_FILE, POLICY_FILE, read_checkpoint
from rl4co_like.models.training.module import RL4COLitModule

_AT_LIMIT = "the run is at its limit already: raise trainer.max_time, max_steps or max_epochs"
_LIGHTNING_ADVICE = (
    ".*does not have many workers",
    ".*smaller than the logging interval",
    ".*LeafSpec.* is deprecated",
)
"""Warnings about things that are right for generated data and for a run folder."""


def train(
    config: DictConfig, overrides: list[str], flags: list[str] | None, is_sweep: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Train, test or both, and return the last metrics and the run's objects.

    `overrides` and `flags` are the command's words that made the config. A user's script has no `flags`.
    """
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    for message in _LIGHTNING_ADVICE:
        warnings.filterwarnings("ignore", message)
    if not config.train and not (config.test and config.ckpt_path):
        raise InputError("train=false needs test=true and a ckpt_path to test")
    if config.seed is None:
        config.seed = torch.seed() % 2**31
    if require_count("seed", config.seed, minimum=0) >= 2**32:
        raise InputError(f"seed must be below {2**32}, not {config.seed}")
    settle_folder(config)
    # Further ranks must agree on what was drawn here.
    drawn = [f"++seed={config.seed}", f"++output_dir={spell(config.output_dir)}"]
    with nullcontext() if flags is None else own_process_group([*flags, *overrides, *drawn], is_sweep):
        model, trainer, files = _prepare(config, overrides)
        with holding_folder(config) if trainer.is_global_zero else nullcontext(), _finishing(trainer):
            metrics = _fit(config, model, trainer, files) if config.train else {}
            if config.test:
                trainer.test(model, ckpt_path=None if config.train else config.ckpt_path, weights_only=True)
    objects = {"cfg": config, "model": model, "trainer": trainer, "logger": trainer.loggers}
    return metrics | trainer.callback_metrics, objects | {"callbacks": vars(trainer)["callbacks"]}


def _prepare(config: DictConfig, overrides: list[str]) -> tuple[RL4COLitModule, Trainer, RunFiles]:
    """Bad settings, files, optimisers and schedules are refused here, before the folder is made."""
    seed_everything(config.seed, verbose=False)
    import_modules([config.imports] if isinstance(config.imports, str) else config.imports)
    checkpoint = read_checkpoint(config.ckpt_path) if config.ckpt_path else None
    refuse_replaced_settings(config, overrides)
    model = build_model(config, checkpoint)
    if config.init_weights is not None:
        refuse_other_architecture(config, overrides, model.policy)
    chosen = resolve_precision(config, model) if checkpoint is None else []
    files = RunFiles(config, overrides_to_store([*overrides, *chosen], config))
    trainer = build_trainer(config, SameSettings(config), files, model=model)
    require_all_processes_used(trainer)
    if checkpoint is not None:
        require_fit(model, checkpoint, config.ckpt_path, is_resumed=config.train)
        if config.train and 0 <= (trainer.max_epochs or 0) < checkpoint["epoch"]:
            raise InputError(_AT_LIMIT)
        files.restore(checkpoint, model)
    if config.compile:
        compile_encoder(model, config.compile)
    if config.test:
        model.setup("test")
    if config.train:
        model.setup("fit")
        model.trainer = trainer
        model.configure_optimizers()
        model.warm_up(trainer.strategy.root_device)
    return model, trainer, files


def _fit(config: DictConfig, model: RL4COLitModule, trainer: Trainer, files: RunFiles) -> dict[str, Any]:
    trainer.fit(model, ckpt_path=config.ckpt_path, weights_only=True)
    if not files.has_started:
        raise InputError(_AT_LIMIT)
    metrics = dict(trainer.callback_metrics)
    if files.validated_step != trainer.global_step and trainer.limit_val_batches:
        trainer.validate(model, verbose=False)
    if trainer.is_global_zero:
        which = f"best validated weights, of step {files.best.step}," if files.best else "latest weights"
        place = (
            files.folder / POLICY_FILE
            if isinstance(model.policy, Policy)
            else f"in {files.folder / CHECKPOINT_FILE}"
        )
        print(f"Trained for {trainer.global_step} steps. The {which} are {place}")
    return metrics | trainer.callback_metrics


@contextmanager
def _finishing(trainer: Trainer) -> Iterator[None]:
    """End with the usual statuses. Lightning exits with 1 on Ctrl-C and 0 on SIGTERM."""
    status = 1
    try:
        yield
        status = 0
    except MisconfigurationException as error:
        raise InputError(f"trainer: {error}") from error
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from stop
        raise SystemExit(stop.code or 128 + signal.SIGTERM) from stop
    finally:
        # Lightning leaves a Weights & Biases run open, and a sweep's next job would write into it.
        if any(isinstance(logger, WandbLogger) for logger in trainer.loggers):
            import wandb

            wandb.finish(status)
