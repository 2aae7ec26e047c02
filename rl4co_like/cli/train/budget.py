"""What `auto` means in a config: a network, batch, rate and precision that suit the run's budget."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import torch
from omegaconf import DictConfig, OmegaConf, open_dict

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.models.algorithms.reinforce import AttentionModel
from rl4co_like.models.policies.attention_model import AttentionModelPolicy
from rl4co_like.models.policies.weights import HEADER_KEY

AUTO = "auto"


class Recipe(NamedTuple):
    least_budget: float
    """Seconds of one core, on 50 nodes with the fused kernels."""
    embed_dim: int
    num_encoder_layers: int
    feedforward_hidden: int
    batch_size: int
    num_starts: int
    lr: float


RECIPES = (
    Recipe(0, 64, 4, 128, 8, 32, 4e-3),
    Recipe(40, 64, 4, 128, 16, 16, 6e-3),
    Recipe(150, 64, 4, 128, 32, 16, 6e-3),
    Recipe(600, 64, 6, 128, 64, 16, 6e-3),
    Recipe(20_000, 128, 6, 512, 128, 32, 2e-3),
)
_KEYS = (*Recipe._fields[1:], "train_data_size", "hints", "preference_scale", "entropy_weight")
GPU_CORES = 50
"""What a GPU is taken to be worth. This, and the last recipe, are estimates."""
_SECONDS_WITHOUT_LIMIT = 15
_SCORER_COST = 8
"""Of an env with dynamic features, against one on the kernels."""
_MIN_BFLOAT16_BATCH = 256
_STEPS_PER_EPOCH, _MIN_EPOCH = 250, 4000


def resolve_auto(config: DictConfig, env: RL4COEnvBase, checkpoint: Mapping[str, Any] | None) -> None:
    """Replace each `auto` in `config.model`. A resumed run takes its checkpoint's, whatever the new limit.

    A key that is left without a value is removed, so that the constructor's default holds.
    """
    if checkpoint is None:
        values = _choose(config, env)
    else:
        header = checkpoint[HEADER_KEY]
        values = {**header["arguments"], "policy_kwargs": (header["policy"] or {}).get("arguments")}
    _fill(config.model, values)


def resolve_precision(config: DictConfig, model: Any) -> list[str]:
    """Choose bfloat16 where it wins on a CPU: for the stock attention model, which is mostly dense.

    Returns the overrides with which a resumed run goes on alike.
    """
    is_stock = type(model) is AttentionModel and type(model.policy) is AttentionModelPolicy
    if not is_stock or "_target_" in str(config.model) or model.train_batch_size < _MIN_BFLOAT16_BATCH:
        return []
    from rl4co_like.kernels.cpu.vectors import HAS_BFLOAT16

    if HAS_BFLOAT16 and config.trainer.get("precision") == AUTO and not _has_gpu(config.trainer):
        config.trainer.precision = "bf16-mixed"
        return ["trainer.precision=bf16-mixed"]
    return []


def _fill(section: DictConfig, values: Mapping[str, Any]) -> None:
    raw: Any = OmegaConf.to_container(section)
    with open_dict(section):
        for key, value in raw.items():
            if key in ("policy_kwargs", "optimizer_kwargs") and isinstance(value, dict):
                _fill(section[key], values.get(key) or {})
            elif value == AUTO and key in _KEYS:
                if key in values:
                    section[key] = values[key]
                else:
                    del section[key]


def _choose(config: DictConfig, env: RL4COEnvBase) -> dict[str, Any]:
    budget = _seconds(config.trainer) * _cores(config.trainer) / _cost(env)
    recipe = [each for each in RECIPES if each.least_budget <= budget][-1]
    policy: dict[str, Any] = {
        "embed_dim": recipe.embed_dim,
        "num_encoder_layers": recipe.num_encoder_layers,
        "feedforward_hidden": recipe.feedforward_hidden,
    }
    values: dict[str, Any] = {
        "policy_kwargs": policy,
        "optimizer_kwargs": {"lr": recipe.lr},
        "batch_size": recipe.batch_size,
        "num_starts": recipe.num_starts,
        "train_data_size": max(_MIN_EPOCH, _STEPS_PER_EPOCH * recipe.batch_size),
    }
    # A user's subclass knows nothing of these, and its own loss or encoder would not be the one that runs.
    model = config.model
    if model.get("policy") != "EdgeAttentionPolicy":
        return values
    policy["hints"] = True
    is_stock = model.get("algorithm") == "pomo" and not model.keys() & {"_target_", "reward_scale"}
    # They were tuned on routing, where rewards seldom tie.
    if is_stock and env.declares_features and env.features.has_edges and not env.features.dynamic_size:
        values |= {"preference_scale": 0.02}
        values |= {"entropy_weight": 0.12} if model.get("preference_scale") is not None else {}
    return values


def _seconds(trainer: DictConfig) -> float:
    """Of `max_time`. One that is malformed is refused when the Trainer is built."""
    limit = trainer.get("max_time")
    try:
        if isinstance(limit, str):
            limit = dict(
                zip(("days", "hours", "minutes", "seconds"), map(int, limit.split(":")), strict=True)
            )
        return max(0.0, timedelta(**limit).total_seconds())
    except (TypeError, ValueError):
        return _SECONDS_WITHOUT_LIMIT


def _has_gpu(trainer: DictConfig) -> bool:
    accelerator = trainer.get("accelerator", AUTO)
    return accelerator in ("gpu", "cuda") or (accelerator == AUTO and torch.cuda.device_count() > 0)


def _cores(trainer: DictConfig) -> int:
    """Of one process, as each takes a batch of its own. Ranks must agree, whatever threads they have."""
    if _has_gpu(trainer):
        return GPU_CORES
    is_alone = trainer.get("devices", 1) in (1, AUTO) and trainer.get("num_nodes", 1) == 1
    return torch.get_num_threads() if is_alone else 1


def _cost(env: RL4COEnvBase) -> float:
    """Of training on one instance, against one of 50 nodes on the kernels. Smaller ones cost no less."""
    size = getattr(getattr(env, "generator", None), env.size_key, None)
    size = size[-1] if isinstance(size, list) else size
    is_fused = env.declares_features and not env.features.dynamic_size
    return max(1, size / 50 if isinstance(size, int) else 1) ** 2 * (1 if is_fused else _SCORER_COST)
