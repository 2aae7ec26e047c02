"""Envs by name. A subclass of `RL4COEnvBase` that sets `name` enters itself."""

from typing import TYPE_CHECKING, Any

from rl4co_like.errors import require_known

if TYPE_CHECKING:
    from rl4co_like.envs.common.base import RL4COEnvBase

_CLASSES: dict[str, type["RL4COEnvBase"]] = {}


def register(name: str, env_class: type["RL4COEnvBase"]) -> None:
    """Enter a class. It replaces an earlier one (a notebook cell run again) unless that is built in."""
    if name not in _CLASSES or not _CLASSES[name].__module__.startswith("rl4co_like."):
        _CLASSES[name] = env_class


def env_names() -> list[str]:
    """The names that `get_env` knows, sorted."""
    return sorted(_CLASSES)


def get_env_class(name: str) -> type["RL4COEnvBase"]:
    """The class registered as `name`."""
    require_known("env", name, _CLASSES)
    return _CLASSES[name]


def get_env(name: str, *args: Any, **kwargs: Any) -> "RL4COEnvBase":
    """Build the env registered as `name`."""
    return get_env_class(name)(*args, **kwargs)
