"""One training run, from its config to its folder."""

import logging
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from hydra.utils import instantiate
from lightning import Trainer, seed_everything
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig, OmegaConf

from rl4co_like.cli.imports import import_modules
from rl4co_like.cli.training.folder import holding_folder, settle_folder
from rl4co_like.cli.training.loggers import build_loggers, closing_runs
from rl4co_like.cli.training.overrides import key_of, overrides_to_store
from rl4co_like.cli.training.processes import SameSettings, require_all_processes_used
from rl4co_like.cli.training.resuming import require_fit
from rl4co_like.cli.training.saving import RunFiles
from rl4co_like.data.archives import naming_faults
from rl4co_like.envs import RL4COEnvBase, get_env
from rl4co_like.envs.common.base import UnknownArgumentWarning
from rl4co_like.errors import InputError, require_count
from rl4co_like.models import RL4COLitModule
from rl4co_like.models.algorithms import get_algorithm_class
from rl4co_like.models.algorithms.checkpoint_files import CheckpointFiles
from rl4co_like.models.algorithms.trainer import choose_precision
from rl4co_like.models.policies.base import Policy
from rl4co_like.models.policies.weights import (
    HEADER_KEY,
    POLICY_FILE,
    build_policy,
    load_policy,
    read_checkpoint,
)

_DEFAULT_EPOCHS = 100
_POLICY_ARGUMENTS = ("policy", "policy_kwargs", "policy_params")
_AT_LIMIT = "the run is at its limit already: raise trainer.max_time, max_steps or max_epochs"
_LIGHTNING_ADVICE = (
    ".*does not have many workers",
    ".*smaller than the logging interval",
    ".*LeafSpec.* is deprecated",
)
"""Warnings about things that are right for generated data and for a run folder."""


def train(config: DictConfig, overrides: list[str], checkpoint: dict[str, Any] | None = None) -> None:
    """Train, test or both. `overrides` made the config, and `checkpoint` spares reading `ckpt_path`."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    for message in _LIGHTNING_ADVICE:
        warnings.filterwarnings("ignore", message)
    if not config.train and not (config.test and config.ckpt_path):
        raise InputError("train=false needs test=true and a ckpt_path to test")
    _seed(config)
    folder = settle_folder(config)
    # Lightning starts further ranks by running sys.argv again, and they must agree on what was drawn here.
    sys.argv += [f"seed={config.seed}", f"output_dir='{folder}'"]
    import_modules([config.imports] if isinstance(config.imports, str) else config.imports)
    if config.ckpt_path and checkpoint is None:
        checkpoint = read_checkpoint(config.ckpt_path)
    model = build_model(config, checkpoint)
    if config.init_weights is not None:
        _refuse_other_architecture(config, overrides, model)
    files = RunFiles(config, overrides_to_store(overrides, config))
    trainer = _build_trainer(config, files)
    require_all_processes_used(trainer)
    if checkpoint is not None:
        require_fit(model, checkpoint, config.ckpt_path, is_resumed=config.train)
        if config.train and 0 <= (trainer.max_epochs or 0) < checkpoint["epoch"]:
            raise InputError(_AT_LIMIT)
        trainer.strategy.checkpoint_io = CheckpointFiles({config.ckpt_path: checkpoint})
        del checkpoint  # Lightning lets go of it once the run is restored.
    _prepare(config, model, trainer)
    holding = holding_folder(config) if trainer.is_global_zero else nullcontext()
    with holding, closing_runs(trainer), _usual_statuses():
        if config.train:
            _fit(config, model, trainer, files)
        if config.test:
            trainer.test(model, ckpt_path=None if config.train else config.ckpt_path, weights_only=True)


def _prepare(config: DictConfig, model: RL4COLitModule, trainer: Trainer) -> None:
    """Bad files, optimisers and schedules are refused before the folder is made."""
    if config.test:
        model.setup("test")
    if config.train:
        model.setup("fit")
        model.trainer = trainer
        model.configure_optimizers()
        model.warm_up(trainer.strategy.root_device)


def _fit(config: DictConfig, model: RL4COLitModule, trainer: Trainer, files: RunFiles) -> None:
    trainer.fit(model, ckpt_path=config.ckpt_path, weights_only=True)
    if not files.has_started:
        raise InputError(_AT_LIMIT)
    if files.validated_step != trainer.global_step and trainer.limit_val_batches:
        trainer.validate(model, verbose=False)
    if trainer.is_global_zero:
        print(f"Trained for {trainer.global_step} steps. The weights are {files.folder / POLICY_FILE}")


@contextmanager
def _usual_statuses() -> Iterator[None]:
    """Lightning exits with status 1 on Ctrl-C and 0 on SIGTERM, which mean other things here."""
    try:
        yield
    except MisconfigurationException as error:
        raise InputError(f"trainer: {error}") from error
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from stop
        raise SystemExit(stop.code or 128 + signal.SIGTERM) from stop


def _seed(config: DictConfig) -> None:
    if config.seed is None:
        config.seed = torch.seed() % 2**31
    if require_count("seed", config.seed, minimum=0) >= 2**32:
        raise InputError(f"seed must be below {2**32}, not {config.seed}")
    seed_everything(config.seed, verbose=False)


def _plain(section: DictConfig) -> dict[str, Any]:
    return {str(key): value for key, value in OmegaConf.to_container(section, resolve=True).items()}  # type: ignore[union-attr]


def build_model(config: DictConfig, checkpoint: dict[str, Any] | None = None) -> RL4COLitModule:
    """The env and the algorithm that the config describes. `checkpoint` is what it will resume from."""
    for group in ("env", "model"):
        _refuse_import_paths(group, _plain(config[group]))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnknownArgumentWarning)
        try:
            env = get_env(**_plain(config.env))
        except UnknownArgumentWarning as warning:
            raise InputError(str(warning)) from warning
    arguments = _plain(config.model)
    del arguments["name"]
    if config.init_weights is not None:
        arguments = {key: value for key, value in arguments.items() if key not in _POLICY_ARGUMENTS}
        arguments["policy"] = _stored_policy(config, env, checkpoint)
    return get_algorithm_class(arguments.pop("algorithm"))(env, **arguments)


def _refuse_import_paths(key: str, value: Any) -> None:
    if isinstance(value, dict) and "_target_" in value:
        raise InputError(
            f"{key}._target_: nothing in `{key.partition('.')[0]}` is built from an import path. "
            "Give its name, as in +env.transform.name=clip, and pass imports=[my_module] if it is your own"
        )
    parts = value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())
    for name, part in parts:
        _refuse_import_paths(f"{key}.{name}", part)


def _stored_policy(config: DictConfig, env: RL4COEnvBase, checkpoint: dict[str, Any] | None) -> Policy:
    """That of `init_weights`. A transform of the env takes the place of the stored one."""
    transform = {} if env.preprocessing is None else {"transform": env.preprocessing}
    if checkpoint is None:
        return load_policy(str(config.init_weights), env, **transform)
    # A resumed run has the architecture in its checkpoint, and the first weights may be gone.
    with naming_faults(config.ckpt_path, "the checkpoint is damaged"):
        return build_policy(checkpoint[HEADER_KEY]["policy"], env, **transform)


def _refuse_other_architecture(config: DictConfig, overrides: list[str], model: RL4COLitModule) -> None:
    """A recipe's policy gives way to `init_weights`, but an override must not be dropped unseen."""
    stored = {"policy": type(model.policy).__name__}
    stored |= {f"policy_kwargs.{name}": value for name, value in vars(model.policy)["arguments"].items()}
    for override in overrides:
        group, _, key = key_of(override).partition(".")
        is_policys = group == "model" and key.partition(".")[0] in _POLICY_ARGUMENTS
        if is_policys and OmegaConf.select(config.model, key) != stored.get(key):
            raise InputError(f"init_weights sets the policy, which differs from {override}: drop one of them")


def _build_trainer(config: DictConfig, files: RunFiles) -> Trainer:
    options = _plain(config.trainer)
    if not isinstance(options["max_time"], dict | None) and not re.fullmatch(
        r"\d+(:\d\d){3}", str(options["max_time"])
    ):
        raise InputError(
            f"trainer.max_time must be DD:HH:MM:SS, such as 00:00:05:00, not {options['max_time']}"
        )
    if options["max_epochs"] is None:
        is_limited = options["max_time"] is not None or options["max_steps"] != -1
        options["max_epochs"] = -1 if is_limited else _DEFAULT_EPOCHS
    if options["precision"] == "auto":
        options["precision"] = choose_precision(options["accelerator"])
    for name in ("check_val_every_n_epoch", "accumulate_grad_batches"):
        require_count(f"trainer.{name}", 1 if options[name] is None else options[name])
    loggers, callbacks = (
        build_loggers(config),
        [instantiate(each) for each in (config.get("callbacks") or {}).values()],
    )
    callbacks += [SameSettings(config), files]
    try:
        return Trainer(logger=loggers or False, callbacks=callbacks, default_root_dir=files.folder, **options)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"trainer: {error}") from error
