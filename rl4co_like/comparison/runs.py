"""Stored runs: finding them, their settings, their policies and their validation curves."""

import csv
import io
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import yaml  # type: ignore[import-untyped]
from torch import nn

from rl4co_like.data.archives import require_file, wrap_read_errors
from rl4co_like.envs import RL4COEnvBase
from rl4co_like.errors import InputError
from rl4co_like.files import PathLike
from rl4co_like.limits import MAX_DATASET_BYTES, MAX_HEADER_BYTES
from rl4co_like.models.policies.base import Policy
from rl4co_like.models.policies.weights import (
    CHECKPOINT_FILE,
    CONFIG_FILE,
    METRICS_FILE,
    POLICY_FILE,
    load_policy,
    locate_weights,
    read_weights,
    run_folders,
)

_SECTIONS = ("model", "env", "trainer", "callbacks", "init_weights", "matmul_precision")
"""Of a config, those that can change the weights."""
_INCIDENTAL = (
    *("callbacks.progress.", "callbacks.speed_monitor.", "trainer.enable_", "trainer.log_every_n_steps"),
    *("trainer.default_root_dir", "model.log_", "model.metrics.", "model.test_", "env.test_"),
)
_OUR_LAYERS = ("rl4co_like.models.nn", "torch.nn")
_REWARDS = ("max_aug_reward", "max_reward", "reward")
"""As a run ranks its weights: by the first that it logs."""


class Validation(NamedTuple):
    """One point of a curve. Older runs logged no `seconds`."""

    steps: int
    seconds: float | None
    reward: float


@dataclass(frozen=True)
class Run:
    """A file of weights. `source` is what the user named: this run, or its sweep."""

    source: str
    weights: Path

    @cached_property
    def config(self) -> dict[str, Any] | None:
        """What `train` wrote beside the weights. A user's script may keep a file of that name too."""
        if (path := self._beside(CONFIG_FILE)) is None:
            return None
        with suppress(InputError), wrap_read_errors(path, "not a run's config"):
            require_file(path, MAX_HEADER_BYTES)
            text = path.read_text("utf-8")
            # `train` writes no aliases, and a few nested ones would expand without bound.
            if not any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
                config = yaml.safe_load(text)
                return config if config.keys() >= {"env", "model", "trainer", "output_dir"} else None
        return None

    @cached_property
    def settings(self) -> dict[str, str] | None:
        """By dotted key, all that tells this run from one with another seed."""
        if self.config is None:
            return None
        leaves = (leaf for name in _SECTIONS for leaf in _leaves(name, self.config.get(name)))
        own_folder = f"{self.config.get('output_dir')}/"
        return {"weights": self.weights.name} | {
            key: value
            for key, value in leaves
            if not key.startswith(_INCIDENTAL)
            and not key.endswith(".seed")
            and not (key.startswith("callbacks.") and f"{value}/".startswith(own_folder))
        }

    @cached_property
    def curve(self) -> list[Validation]:
        """Each validation's mean reward over its sets."""
        if (path := self._beside(METRICS_FILE)) is None:
            return []
        points: dict[int, Validation] = {}
        with wrap_read_errors(path, "not a run's metrics"):
            require_file(path, MAX_DATASET_BYTES)
            text, steps, seconds = path.read_text("utf-8", "replace"), 0, None
            # A run that was killed may have left half a line.
            for row in csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1])):
                if row.get("train/instances_per_second"):  # Such a row comes before each validation.
                    steps, elapsed = int(row["step"]) + 1, row.get("train/elapsed_seconds")
                    seconds = float(elapsed) if elapsed else None
                if rewards := next(filter(None, (_validated(row, name) for name in _REWARDS)), None):
                    points[steps] = Validation(steps, seconds, fmean(rewards))
        return list(points.values())

    @property
    def has_no_validation_yet(self) -> bool:
        """Whether the run is set to log validations, and has none."""
        config = self.config or {}
        validates = (self.settings or {}).get("trainer.limit_val_batches") != "0"
        return "csv" in str(config.get("logger")) and validates and not self.curve

    def load(self, env: RL4COEnvBase, imports: Sequence[str], device: str) -> tuple[Policy, RL4COEnvBase]:
        """The policy on its device, and the env that it was trained on, with that env's rules and objective.

        Parts that the config names in a `_target_` are built again, if they are ours or from `imports`.
        """
        policy = load_policy(self.weights, **self._own_parts(imports))
        if policy.env_name == env.name:
            env = policy.env
        else:
            policy = load_policy(self.weights, env, **self._own_parts(imports))
        try:
            return policy.to(device), env
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"--device {device}: {error}") from error

    def _own_parts(self, imports: Sequence[str]) -> dict[str, Any]:
        if (config := self.config) is None:
            return {}
        needed = (read_weights(self.weights)[0]["policy"] or {}).get("objects", [])
        with wrap_read_errors(self.weights.with_name(CONFIG_FILE), "the policy's parts cannot be built"):
            model = config["model"]
            parts = model["policy"] if _has_target(model.get("policy")) else model.get("policy_kwargs") or {}
            return {name: _build(parts[name], imports) for name in needed if _has_target(parts.get(name))}

    def _beside(self, name: str) -> Path | None:
        path = self.weights.with_name(name)
        return path if self.weights.name in (POLICY_FILE, CHECKPOINT_FILE) and path.is_file() else None


def find_runs(source: PathLike) -> list[Run]:
    """The run of a file, a run folder or a shipped name, or else all runs below a folder."""
    places: Sequence[PathLike] = run_folders(source)
    return [Run(str(source), locate_weights(each)) for each in places or [source]]


def _validated(row: Mapping[str, str], name: str) -> list[float]:
    return [float(value) for key, value in row.items() if value and f"{key}/".startswith(f"val/{name}/")]


def _leaves(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _leaves(f"{key}.{name}", each)
    elif value is not None:
        yield key, _spell(value)


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_spell, value))}]"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _has_target(section: Any) -> bool:
    return isinstance(section, dict) and "_target_" in section


def _build(section: Any, imports: Sequence[str]) -> Any:
    """Unlike Hydra, this imports nothing, and calls only torch modules' classes that the user has allowed."""
    if isinstance(section, list):
        return [_build(each, imports) for each in section]
    if not _has_target(section):
        return section
    module, _, name = (target := str(section["_target_"])).rpartition(".")
    is_allowed = any(f"{module}.".startswith(f"{each}.") for each in (*imports, *_OUR_LAYERS))
    if not is_allowed or module not in sys.modules:
        raise InputError(f"the policy has a {target}: if you trust that, add --imports {module}")
    if not (isinstance(kind := getattr(sys.modules[module], name), type) and issubclass(kind, nn.Module)):
        raise InputError(f"{target} is no torch module's class, so a config may not call it")
    arguments = {key: _build(value, imports) for key, value in section.items() if not key.startswith("_")}
    return kind(*_build(section.get("_args_", []), imports), **arguments)
