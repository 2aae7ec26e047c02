"""An env's constructor arguments as primitives, which a checkpoint can hold without pickling."""

import inspect
import os
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from rl4co_like.envs.common.generator import Generator
from rl4co_like.envs.common.samplers import DISTRIBUTION_NAMES

if TYPE_CHECKING:
    from rl4co_like.envs.common.base import RL4COEnvBase


def write_recipe(env: "RL4COEnvBase") -> dict[str, Any]:
    """See `RL4COEnvBase.recipe`."""
    skipped, generator = ("name", "device", *env._unknown_keywords), env.generator
    arguments = {key: value for key, value in env._arguments.items() if key not in skipped}
    # A generator of the env's own class can be built again from the arguments that it was given.
    is_own = type(env).generator_class is type(generator) and isinstance(generator, Generator)
    has_call = is_own and not arguments.get("generator_params") and any(generator.call)
    if has_call and _accepts(type(env), "generator_params", named=True):
        arguments["generator_params"] = name_arguments(type(generator), *generator.call)
    recipe = keep_primitives(arguments)
    for keyword in getattr(generator, "callable_arguments", ()):
        (recipe.get("generator_params") or {}).pop(keyword, None)
    if _accepts(type(env), "seed"):
        recipe["seed"] = env.seed
    return {"name": env.name, **recipe}


def name_arguments(env_class: type, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a call to the class, all by keyword."""
    parameters = list(_parameters(env_class).values())[1:]
    names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    return {**dict(zip(names, args, strict=False)), **kwargs}


def _accepts(env_class: type, keyword: str, named: bool = False) -> bool:
    """Whether the class's constructor takes this keyword. Unless `named`, `**kwargs` counts."""
    parameters = _parameters(env_class)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return keyword in parameters or (takes_any and not named)


def keep_primitives(entries: Mapping[Any, Any]) -> dict[str, Any]:
    """The entries that can be written as None, bool, int, float, str, list and dict."""
    converted = {str(key): _as_primitive(value) for key, value in entries.items()}
    return {key: value for key, value in converted.items() if value is not NotImplemented}


def _parameters(env_class: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(inspect.getattr_static(env_class, "__init__")).parameters


def _as_primitive(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Mapping):
        return keep_primitives(value)
    if isinstance(value, Sequence):
        items = [_as_primitive(item) for item in value]
        return NotImplemented if any(item is NotImplemented for item in items) else items
    return DISTRIBUTION_NAMES.get(value, NotImplemented) if isinstance(value, type) else NotImplemented
