"""One transform for live episodes, datasets and replay buffers, which changes only what a policy sees."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torchrl.data import Composite
from torchrl.envs import Transform

from rl4co_like.envs.common.features import Features
from rl4co_like.envs.common.specs import SIGNALS, describe_state
from rl4co_like.envs.common.transforms import (
    StateTransform,
    attach_step,
    build_transforms,
    name_of,
    recipe_of,
)
from rl4co_like.envs.common.views import ORIGINAL, extend_features, restore
from rl4co_like.errors import InputError

if TYPE_CHECKING:
    from rl4co_like.envs.common.base import RL4COEnvBase

_RULES_OWN = (*SIGNALS, "action_mask", "action")
"""Entries that no transform may change."""


class Preprocessing(Transform):
    """Makes a view of a state by the steps of `transform`, in any form that `build_transforms` takes.

    It always starts from the instance's own units, so a second use changes nothing. Its inverse, which a
    `TransformedEnv` takes before each step and a replay buffer before storing, gives those back exactly.
    """

    def __init__(self, transform: Any, env: "RL4COEnvBase") -> None:
        super().__init__()
        steps = build_transforms(transform)
        steps = [each.clone() for step in steps for each in getattr(step, "_preprocessing_steps", [step])]
        self._preprocessing_steps = nn.ModuleList(steps).eval()
        self._device: torch.device | None = None
        self._written_in_place: list[str] = []
        self._replaced: list[str] = []
        self.added: list[str] = []
        self.drawn: list[str] = []
        """The entries in which random steps keep their draws."""
        for step in steps:
            if not is_function_of_state(step):
                raise InputError(f"the transform {name_of(step)} is no function of the state alone")
            if any(parameter.requires_grad for parameter in step.parameters()):
                raise InputError(
                    f"the transform {name_of(step)} has weights to train: put them in the policy"
                )
            if isinstance(step, StateTransform):
                attach_step(step, env)
        with torch.random.fork_rng(devices=[]):
            self._try_out(env._sample_state())

    @property
    def steps(self) -> list[Transform]:
        return list(self._preprocessing_steps)

    @property
    def names(self) -> list[str]:
        return [name_of(step) for step in self.steps]

    @property
    def is_static(self) -> bool:
        """Whether the changes to a reset state hold for its whole episode."""
        return all(getattr(step, "is_static", False) for step in self.steps)

    def describe(self) -> list[dict[str, Any] | None]:
        """For each step, the primitives that rebuild it, or None."""
        return [recipe_of(step) for step in self.steps]

    def extend(self, features: Features) -> Features:
        """An env's features, with the entries that the transform adds."""
        return extend_features(features, self._sample, self.added) if self.added else features

    def original(self, state: TensorDict) -> TensorDict:
        """The state from which a view was made, with its random draws."""
        return restore(state).exclude(*self.added)

    def with_draws(self, state: TensorDict) -> TensorDict:
        """A state `[*B]` in its own units, with the draws of random steps. Those that it has are kept."""
        state = state.copy()
        for step in self.steps:
            if isinstance(step, StateTransform):
                state.update({key: value for key, value in step.draw(state).items() if key not in state})
        return state

    def view(self, state: TensorDict, draw: bool = True) -> TensorDict:
        """What a policy sees of a state `[*B]`. With `draw`, random steps draw unless they have before."""
        state = self.with_draws(self.original(state)) if draw else self.original(state)
        changes = self.changes(state, state.batch_size)
        replaced = [key for key in {*changes, *self._replaced} if key in state]
        view = state.copy()
        for key, value in ({ORIGINAL + key: state.get(key) for key in sorted(replaced)} | changes).items():
            view.set(key, value)
        return view

    def changes(self, state: Mapping[str, Any], batch: torch.Size) -> dict[str, Any]:
        """The entries that the steps add to, or replace in, a state `[*batch]` in its own units."""
        entries = {key: value for key, value in state.items() if key != "next"}
        copies = {key: entries[key].clone() for key in self._written_in_place if key in entries}
        result = self._run(entries | copies, batch)
        return {
            key: value
            for key, value in result.items()
            if value is not entries.get(key) and key not in _RULES_OWN
        }

    def _run(self, entries: dict[str, Any], batch: torch.Size) -> TensorDict:
        device = next(value.device for value in entries.values() if isinstance(value, Tensor))
        if device != self._device:
            self._preprocessing_steps.to(device)
            self._device = device
        td = TensorDict._new_unsafe(dict(entries), batch)
        for step in self.steps:
            td = _apply(step, td)
        return td

    def _try_out(self, state: TensorDict) -> None:
        """Learn from a sample which entries the steps write, so that no transform has to declare specs."""
        name, before = f"the transform {', '.join(self.names)}", set(state.keys())
        state = self.with_draws(state)
        self.drawn = sorted(set(state.keys()) - before)
        given = dict(state.clone().items())
        try:
            result = self._run(given, state.batch_size)
        except (KeyError, RuntimeError, TypeError, AttributeError, NotImplementedError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{name} fails on a reset state: {type(error).__name__}: {cause}") from error
        for key in _RULES_OWN:
            if key in result and not (key in state and _same(result.get(key), state.get(key))):
                raise InputError(f"{name} writes {key!r}, which only the rules may")
        self._written_in_place = [key for key, value in given.items() if not _same(value, state.get(key))]
        changed = sorted(self.changes(state, state.batch_size))
        self._replaced = [key for key in changed if key in state]
        self.added = [key for key in changed if key not in state]
        self._sample = self.view(state).cpu()

    # TorchRL's hooks.

    def forward(self, tensordict: TensorDict) -> TensorDict:
        """The view of stored states, and of their `next` states where they have some."""
        view = self.view(tensordict)
        return view.set("next", self._step(view, view["next"])) if "next" in view else view

    def _reset(self, tensordict: TensorDict, tensordict_reset: TensorDict) -> TensorDict:
        return self.view(tensordict_reset)

    def _step(self, tensordict: TensorDict, next_tensordict: TensorDict) -> TensorDict:
        return self._call(next_tensordict.copy().update(tensordict.select(*self.drawn, strict=False)))

    def _call(self, next_tensordict: TensorDict) -> TensorDict:
        return self.view(next_tensordict, draw=False)

    def _inv_call(self, tensordict: TensorDict) -> TensorDict:
        state = self.original(tensordict)
        return state.set("next", self.original(state["next"])) if "next" in state else state

    def transform_observation_spec(self, observation_spec: Composite) -> Composite:
        keys = [*self.drawn, *self.added, *self._replaced, *(ORIGINAL + key for key in self._replaced)]
        shape, device = observation_spec.shape, observation_spec.device
        return observation_spec.update(describe_state(self._sample.select(*keys), shape, device))

    # The next step needs the originals and the draws, so TorchRL must hand them back.
    transform_state_spec = transform_observation_spec

    def __repr__(self) -> str:
        return f"Preprocessing({', '.join(self.names)})"


def _apply(step: Transform, td: TensorDict) -> TensorDict:
    if isinstance(step, StateTransform):
        return td.update(step.changes(td))
    # One that was written for replay buffers alone has only `forward`.
    return step.forward(td) if overrides(step, "forward") and not overrides(step, "_call") else step._call(td)


def is_function_of_state(step: Transform) -> bool:
    """False for a step that remembers the steps before, or that acts on actions, masks or rewards."""
    if isinstance(step, Preprocessing):
        return True
    reads, writes = {*step.in_keys, *step.in_keys_inv}, set(step.out_keys)
    acts_on_rules = reads & {"action", "reward"} or writes & set(_RULES_OWN)
    return not (acts_on_rules or overrides(step, "_step"))


def overrides(step: Transform, method: str) -> bool:
    """Whether the step's class has its own version of one of `Transform`'s methods."""
    return getattr(type(step), method) is not getattr(Transform, method)


def _same(first: Any, second: Any) -> bool:
    """Whether two entries hold equal tensors. Objects are not compared."""
    if isinstance(first, Tensor):
        return first.shape == second.shape and bool(first.isclose(second.to(first), 0, 0, True).all())
    if not isinstance(first, TensorDict):
        return True
    keys = set(first.keys())
    return keys == set(second.keys()) and all(_same(first.get(key), second.get(key)) for key in keys)
