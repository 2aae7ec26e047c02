"""Transforms that are known by name, so that a config or a file of weights can describe them."""

import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from tensordict import TensorDict
from torch import Tensor
from torchrl.envs import ClipTransform, Compose, ObservationNorm, Transform

from rl4co_like.envs.common import recipes
from rl4co_like.envs.common.coordinates import fit_points, join_points, random_turns, square_symmetries, turn
from rl4co_like.envs.common.fitted import are_alike, describe_buffers, set_buffers
from rl4co_like.errors import InputError, require_known

if TYPE_CHECKING:
    from rl4co_like.envs.common.base import RL4COEnvBase

__all__ = ["NormalizeCoordinates", "RandomSymmetry", "StateTransform", "register_transform"]

_CLASSES: dict[str, type[Transform]] = {"observation_norm": ObservationNorm, "clip": ClipTransform}
_BUFFERS = "_buffers"
"""A recipe's key for the buffers that have been fitted."""


def register_transform(name: str, transform_class: type[Transform]) -> None:
    """Let configs and stored weights name a class. It replaces an earlier one unless that is built in."""
    if name not in _CLASSES or not _CLASSES[name].__module__.startswith(("rl4co_like.", "torchrl.")):
        _CLASSES[name] = transform_class


def build_transforms(given: Any) -> list[Transform]:
    """New steps from a `Transform`, a function, a name, a mapping with `name`, or a list of these."""
    if isinstance(given, str):
        given = {"name": given}
    if isinstance(given, Mapping):
        return [_build_named(given)]
    if isinstance(given, Compose | Sequence):
        return [step for each in given for step in build_transforms(each)]
    if isinstance(given, Transform):
        return [given.clone()]
    if isinstance(given, type) or not callable(given):
        raise InputError(f"transform must be a Transform object, a name, or a list of them, not {given!r}")
    return [FunctionTransform(given)]


def recipe_of(transform: Transform) -> dict[str, Any] | None:
    """The name, arguments and fitted buffers that rebuild a step as it is now, if primitives can."""
    if (given := vars(transform).get("recipe")) is None:
        return None
    recipe = {key: value for key, value in given.items() if key != _BUFFERS}
    try:
        with torch.random.fork_rng(devices=[]):
            if buffers := describe_buffers(transform, _build_named(recipe)):
                recipe[_BUFFERS] = buffers
            rebuilt = _build_named(recipe).train(transform.training)
    except InputError:
        return None
    ignored = {*vars(Transform()), "recipe", "_from_env", *vars(transform).get("_from_env", ())}
    ignored -= {"_buffers", "_parameters", "_modules"}
    held, again = ({k: v for k, v in vars(each).items() if k not in ignored} for each in (transform, rebuilt))
    return recipe if are_alike(held, again) else None


def attach_step(step: "StateTransform", env: "RL4COEnvBase") -> None:
    """Call `attach`. The attributes that it sets need no recipe, and stored buffers outlast it."""
    before, is_stored = dict(vars(step)), _BUFFERS in (vars(step)["recipe"] or {})
    stored = describe_buffers(step, Transform()) if is_stored else {}
    step.attach(env)
    set_buffers(step, stored)
    written = {key for key, value in vars(step).items() if key not in before or value is not before[key]}
    step._from_env = written.union(before.get("_from_env", ()))


def _build_named(entries: Mapping[str, Any]) -> Transform:
    require_known("transform (import its module first)", name := entries.get("name"), _CLASSES)
    if objects := [key for key, value in entries.items() if not _is_primitive(value)]:
        raise InputError(f"transform {name}: {objects[0]} is no primitive, so pass a Transform object")
    arguments = recipes.keep_primitives(entries)
    transform_class, buffers = _CLASSES[arguments.pop("name")], arguments.pop(_BUFFERS, {})
    try:
        transform = transform_class(**arguments)
        set_buffers(transform, buffers)
    except (TypeError, ValueError, RuntimeError, KeyError, AttributeError) as error:
        raise InputError(f"transform {name}: {error}") from error
    transform.recipe = recipes.keep_primitives(entries)
    return transform


def _is_primitive(value: Any) -> bool:
    """All the way down: `keep_primitives` would drop or rename entries of a nested mapping."""
    if isinstance(value, Mapping):
        return all(isinstance(key, str) and _is_primitive(each) for key, each in value.items())
    if isinstance(value, Sequence) and not isinstance(value, str):
        return all(map(_is_primitive, value))
    return bool(recipes.keep_primitives({"value": value}))


class StateTransform(Transform):
    """A TorchRL transform of which a subclass writes only `changes`. One that sets `name` is registered.

    It goes through an env's `transform`, which keeps its results from the rules and declares their specs.
    """

    name: ClassVar[str]
    is_static: ClassVar[bool] = False
    """Whether `changes` reads only entries that no step rewrites, so that decoding calls it once."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if isinstance(vars(cls).get("name"), str):
            register_transform(cls.name, cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        transform = super().__new__(cls)
        given = recipes.name_arguments(cls, args, kwargs)
        is_known = "name" in vars(cls) and _is_primitive(given)
        vars(transform)["recipe"] = recipes.keep_primitives({"name": cls.name, **given}) if is_known else None
        return transform

    def __init__(self) -> None:
        super().__init__()

    def attach(self, env: "RL4COEnvBase") -> None:
        """Read what is needed of the env, or raise `InputError` if the transform does not suit it."""

    def draw(self, state: TensorDict) -> dict[str, Tensor]:
        """Random entries `[*B, ...]` that stay for an episode. A policy in evaluation mode draws none."""
        return {}

    def changes(self, state: TensorDict) -> dict[str, Tensor]:
        """The entries to add or replace, for a state with any leading shape `*B`."""
        raise NotImplementedError(f"{type(self).__name__} must define changes(state)")

    def _call(self, *_: TensorDict) -> TensorDict:
        raise InputError(
            f"{type(self).__name__} goes through an env: pass it as the env's transform, and then use "
            "env.transform() for episodes and env.preprocessing for stored data"
        )

    forward = _reset = _call


class FunctionTransform(StateTransform):
    """A plain function from a state to a state."""

    def __init__(self, function: Any) -> None:
        super().__init__()
        self.function = function

    def changes(self, state: TensorDict) -> dict[str, Tensor]:
        return self.function(state)


def name_of(transform: Transform) -> str:
    """How messages and stored weights refer to a step."""
    function = getattr(transform, "function", None) or getattr(transform, "func", None)
    return function.__name__ if inspect.isfunction(function) else type(transform).__name__


class _CoordinateTransform(StateTransform):
    is_static = True
    keys: tuple[str, ...] = ()

    def attach(self, env: "RL4COEnvBase") -> None:
        has_features = env.declares_features or "action_mask" in env._sample_state()
        self.keys = env.features.coordinate_keys if has_features else ()
        if not self.keys:
            raise InputError(f"the transform {self.name} needs coordinates, and {env.name} declares none")

    def _keys_in(self, state: TensorDict) -> list[str]:
        return [key for key in self.keys if key in state]


class NormalizeCoordinates(_CoordinateTransform):
    """Centres each instance in the unit square and makes it fill that. One scale serves both axes."""

    name = "normalize_coordinates"

    def attach(self, env: "RL4COEnvBase") -> None:
        super().attach(env)
        if env.features.has_lengths:
            raise InputError(
                f"the transform {self.name} cannot serve {env.name}, where other entries are in the "
                "coordinates' units too"
            )

    def changes(self, state: TensorDict) -> dict[str, Tensor]:
        return fit_points(state, self._keys_in(state), state.batch_size)


class RandomSymmetry(_CoordinateTransform):
    """Turns and mirrors each episode about the centre of the unit square, by its entry `symmetry`.

    `kind` is `dihedral8` for the symmetries of the square, or `symmetric` for any angle.
    """

    name = "random_symmetry"

    def __init__(self, kind: str = "dihedral8") -> None:
        super().__init__()
        require_known("kind of symmetry", kind, ("dihedral8", "symmetric"))
        self.kind = kind

    def draw(self, state: TensorDict) -> dict[str, Tensor]:
        # One draw for each instance, so that stored steps of one episode agree when sampled together.
        points = join_points(state, self._keys_in(state), state.batch_size)
        distinct, instance = points.reshape(state.numel(), -1).unique(dim=0, return_inverse=True)
        if self.kind == "dihedral8":
            maps = square_symmetries()[torch.randint(8, (len(distinct),))]
        else:
            maps = random_turns(len(distinct))
        return {"symmetry": maps.to(points)[instance].view(*state.batch_size, 2, 2)}

    def changes(self, state: TensorDict) -> dict[str, Tensor]:
        if "symmetry" not in state:
            return {}
        return {key: turn(state[key], state["symmetry"]) for key in self._keys_in(state)}
