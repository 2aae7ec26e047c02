"""A run's model and Trainer, from its config."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

from hydra.utils import instantiate
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig, OmegaConf
from torch import compiler, nn, set_float32_matmul_precision

from rl4co_like.cli.train.budget import resolve_auto
from rl4co_like.cli.train.overrides import key_of
from rl4co_like.data.archives import wrap_read_errors
from rl4co_like.envs import RL4COEnvBase, get_env
from rl4co_like.errors import InputError, require_count, require_known
from rl4co_like.models.nn.migration import upgrade_state_dict
from rl4co_like.models.policies.base import Policy
from rl4co_like.models.policies.weights import HEADER_KEY, build_policy, load_policy
from rl4co_like.models.training.checkpoints import require_same_env
from rl4co_like.models.training.module import ALGORITHMS, RL4COLitModule
from rl4co_like.models.training.requirements import require_keywords
from rl4co_like.models.training.trainer import RL4COTrainer

_DEFAULT_EPOCHS = 100
_POLICY_ARGUMENTS = ("policy", "policy_kwargs", "policy_params")
_REPLACED = {
    "env.generator": ("env.generator_params",),
    "model.policy": ("model.policy_kwargs", "model.policy_params"),
}
_EXTRAS = {"logger.tensorboard": "torch.utils.tensorboard:SummaryWriter", "logger.wandb": "wandb:init"}
"""The loggers that come with an extra, and where their further keywords go."""


def _plain(section: DictConfig) -> Any:
    return OmegaConf.to_container(section, resolve=True)


def _has_target(section: Any) -> bool:
    return isinstance(section, dict | DictConfig) and "_target_" in section


def _prepare(key: str, section: dict[str, Any], default: Callable[..., Any]) -> partial:
    """The section's `_target_`, or else `default`, with its arguments. Targets among those are built."""
    if _has_target(section):
        make = instantiate(section, _partial_=True, _convert_="all")
        require_keywords(key, make.keywords, make.func)
        return make
    return partial(
        default, **instantiate(section, _convert_="all") if "_target_" in str(section) else section
    )


def build_env(config: DictConfig) -> RL4COEnvBase:
    section = _plain(config.env)
    if _has_target(section):
        section.pop("name", None)  # Only a label, as the class has its own.
    if _has_target(section.get("generator")):
        section.pop("generator_params", None)
    return _prepare("env", section, get_env)()


def build_model(config: DictConfig, checkpoint: dict[str, Any] | None = None) -> RL4COLitModule:
    """The env and the algorithm that the config describes. `checkpoint` is what it will resume from."""
    env = build_env(config)
    resolve_auto(config, env, checkpoint)
    section, stored = _plain(config.model), {}
    algorithm, policy = section.pop("algorithm", None), section.get("policy")
    section.pop("name", None)
    if config.init_weights is not None or _has_target(policy):
        section = {key: value for key, value in section.items() if key not in _POLICY_ARGUMENTS}
    if config.init_weights is not None:
        parts = policy if _has_target(policy) else {}
        own = {name: instantiate(part, _convert_="all") for name, part in parts.items() if _has_target(part)}
        stored["policy"] = _stored_policy(config, env, checkpoint, own)
    elif _has_target(policy):
        make = _prepare("model.policy", policy, Policy)
        lacks_env = "env_name" in inspect.signature(make).parameters and "env_name" not in policy
        stored["policy"] = make(**{"env_name": env.name} if lacks_env else {})
    model = _prepare("model", section, RL4COLitModule if _has_target(section) else ALGORITHMS[algorithm])(
        env, **stored
    )
    if not isinstance(model, RL4COLitModule):
        raise InputError(f"model._target_ must be an RL4COLitModule, not {type(model).__name__}")
    return model


def compile_encoder(model: RL4COLitModule, backend: bool | str) -> None:
    """In place, so that the weights keep their names. Decoding has its own kernels and CUDA graphs."""
    if not isinstance(encoder := getattr(model.policy, "encoder", None), nn.Module):
        raise InputError(
            f"compile needs a policy with an encoder, and {type(model.policy).__name__} has none"
        )
    if backend is not True:
        require_known("backend in compile", backend, compiler.list_backends(exclude_tags=()))
    encoder.compile(backend="inductor" if backend is True else backend)


def _stored_policy(
    config: DictConfig, env: RL4COEnvBase, checkpoint: dict[str, Any] | None, own: dict[str, Any]
) -> Policy:
    """That of `init_weights`, with the user's `own` modules. An env's transform replaces the stored one."""
    objects = own | ({} if env.preprocessing is None else {"transform": env.preprocessing})
    if checkpoint is None:
        return load_policy(str(config.init_weights), env, **objects)
    # A resumed run has the architecture in its checkpoint, and the first weights may be gone.
    with wrap_read_errors(config.ckpt_path, "the checkpoint is damaged"):
        return build_policy(checkpoint[HEADER_KEY]["policy"], env, **objects)


def refuse_replaced_settings(config: DictConfig, overrides: list[str]) -> None:
    """A config's settings give way to a `_target_`, but an override must not be dropped unseen."""
    for key in map(key_of, (each for each in overrides if not each.startswith("~"))):
        for target, settings in _REPLACED.items():
            if _has_target(OmegaConf.select(config, target)) and key.startswith(settings):
                raise InputError(
                    f"nothing reads {key}, because {target} has a _target_: give it as a key of that"
                )


def refuse_other_architecture(config: DictConfig, overrides: list[str], policy: Any) -> None:
    """A config's policy gives way to `init_weights`, but an override must not be dropped unseen."""
    stored = {f"policy_kwargs.{name}": value for name, value in policy.arguments.items()}
    stored["policy"] = type(policy).__name__
    for override in overrides:
        group, _, key = key_of(override).partition(".")
        is_policys = group == "model" and key.partition(".")[0] in _POLICY_ARGUMENTS
        if (
            is_policys
            and not key.startswith("policy.")
            and OmegaConf.select(config.model, key) != stored.get(key)
        ):
            raise InputError(f"init_weights sets the policy, which differs from {override}: drop one of them")


def require_fit(model: RL4COLitModule, checkpoint: dict[str, Any], path: str, is_resumed: bool) -> None:
    """Raise unless `model` can go on from the checkpoint, or else be tested with its weights."""
    with wrap_read_errors(path, "the checkpoint is damaged"):
        require_same_env(model, checkpoint[HEADER_KEY], is_resumed)
        ours, theirs = (
            {(name, value.shape) for name, value in state.items()}
            for state in (model.state_dict(), upgrade_state_dict(checkpoint["state_dict"], model))
        )
        if different := sorted(name for name, _ in ours ^ theirs):
            raise InputError(f"the checkpoint is of another model: {different[0]} differs")
        if is_resumed and "optimizer_states" not in checkpoint:
            raise InputError("the checkpoint has no optimiser to go on with: pass it as init_weights")
        # The optimiser's state is restored whole, which would undo a change to these.
        for name, stored in checkpoint[HEADER_KEY]["arguments"].items():
            if ("optimizer" in name or name == "lr_scheduler") and stored != model.arguments.get(name):
                raise InputError(f"a resumed run keeps its model.{name}, {stored}")


def build_trainer(config: DictConfig, *callbacks: Callback, model: Any = None) -> Trainer:
    """With the config's loggers, and its callbacks before `callbacks`. Nothing is written yet."""
    options = _plain(config.trainer)
    max_time = options.get("max_time")
    if not isinstance(max_time, dict | None) and not re.fullmatch(r"\d+(:\d\d){3}", str(max_time)):
        raise InputError(f"trainer.max_time must be DD:HH:MM:SS, such as 00:00:05:00, not {max_time}")
    if options.get("max_epochs") is None:
        is_limited = max_time is not None or options.get("max_steps", -1) != -1
        options["max_epochs"] = -1 if is_limited else _DEFAULT_EPOCHS
    for name in ("check_val_every_n_epoch", "accumulate_grad_batches"):
        if options.get(name) is not None:
            require_count(f"trainer.{name}", options[name])
    loggers = _build_group(config.get("logger"), "logger", model, _plain(config))
    given = instantiate_callbacks(config.get("callbacks"))
    own: dict[str, Any] = {"logger": loggers or False, "callbacks": [*given, *callbacks]}
    if config.matmul_precision is not None:
        require_known("matmul_precision", config.matmul_precision, ("highest", "high", "medium"))
        set_float32_matmul_precision(config.matmul_precision)
    try:
        return _prepare("trainer", {"default_root_dir": config.output_dir} | options, RL4COTrainer)(**own)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"trainer: {error}") from error


def instantiate_callbacks(callbacks_cfg: Mapping[Any, Any] | None) -> list[Callback]:
    """One for each entry that is not null."""
    return _build_group(callbacks_cfg, "callbacks")


def instantiate_loggers(logger_cfg: Mapping[Any, Any] | None, model: Any = None) -> list[Logger]:
    """One for each entry that is not null. One with `log_gradients: true` watches `model`."""
    return _build_group(logger_cfg, "logger", model)


def _build_group(
    entries: Mapping[Any, Any] | None, group: str, model: Any = None, config: Any = None
) -> list[Any]:
    built = []
    for name, section in (entries or {}).items():
        key = f"{group}.{name!s}"
        if section is None:
            continue
        if not _has_target(section):
            raise InputError(f"nothing reads {key}: each entry of `{group}` names its class in '_target_'")
        make = instantiate(section, _partial_=True, _convert_="all")
        if key == "logger.wandb" and config is not None:
            make.keywords.setdefault("config", config)
        watches = make.keywords.pop("log_gradients", False)
        try:
            further = [resolve_name(_EXTRAS[key])] if key in _EXTRAS else []
            require_keywords(key, make.keywords, make.func, *further)
            built.append(make())
            if watches and model is not None:
                built[-1].watch(model)
        except (ImportError, MisconfigurationException, TypeError, ValueError) as error:
            if key in _EXTRAS and isinstance(error, ImportError):
                raise InputError(f"{key} needs its extra: pip install 'rl4co-like[{name}]'") from error
            raise InputError(f"{key}: {error}") from error
    return built
