"""Envs that build a solution action by action, with rules written once as pure functions."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common import solving
from rl4co_like.envs.common.base import RL4COEnvBase
from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.specs import TRANSIENT
from rl4co_like.envs.common.stream import RandomStream
from rl4co_like.envs.common.tensors import assemble
from rl4co_like.envs.common.validation import require_tensor
from rl4co_like.envs.common.views import restore
from rl4co_like.errors import InputError

RULE_MASK = "rule_mask"
"""Where the state keeps the mask that `transition` gave, when a subclass overrides `get_action_mask`."""
# Private to torch, and only a saving of time, so a torch without it does without.
_below_autograd = getattr(torch._C, "_AutoDispatchBelowADInplaceOrView", nullcontext)


class ConstructiveEnv(RL4COEnvBase):
    """An env defined by `initial_state`, `transition` and `step_reward`.

    They take any leading shape `*B`, expanded tensors included, and never write into their input. They
    use no `.item()` and no branch or shape that depends on data, so a step can be compiled or captured.
    `_get_reward` and `check_solution_validity` take any leading shape too.

    If the state holds Python objects, the rules instead get one batch dimension, and decode through `step`.
    """

    greedy_rule: ClassVar[str | None] = None
    """The name of the textbook rule that `greedy_priorities` follows."""

    def __init__(
        self, generator: Any = None, generator_params: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._set_generator(generator, generator_params)

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        """The entries to add to checked instances, with `action_mask` `[*B, N]` and `done` `[*B, 1]`."""
        raise NotImplementedError(f"{type(self).__name__} must define initial_state(instances)")

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        """The entries that a legal `action`, `[*B]`, changes, always with `action_mask` and `done`.

        Entries keep their shape and dtype. A finished row has one legal action, which changes nothing.
        """
        raise NotImplementedError(f"{type(self).__name__} must define transition(state, action)")

    def step_reward(self, state: State, next_state: State) -> Tensor:
        """The reward of one step, `[*B, 1]`: zero on finished rows, and summing to `get_reward`."""
        raise NotImplementedError(f"{type(self).__name__} must define step_reward(state, next_state)")

    def greedy_priorities(self, state: State) -> Tensor:
        """Finite numbers `[*B, A]`, of which the legal action with the highest is the greedy rule's."""
        raise NotImplementedError(f"{type(self).__name__} has no greedy rule")

    def greedy_solution(self, td: TensorDict) -> Tensor:
        """The actions `[*B, T]` of the greedy rule, from a reset state."""
        state, actions = td, []
        while not state["done"].all():
            priorities = self.greedy_priorities(state).double().where(state["action_mask"], -torch.inf)
            actions.append(priorities.argmax(-1))
            state = self.step(state.copy().set("action", actions[-1]))["next"]
        return torch.stack(actions, -1)

    solve = solving.OnClassOrEnv(solving.solve)  # type: ignore[assignment]
    local_search = solving.OnClassOrEnv(solving.local_search)  # type: ignore[assignment]

    def solver_bridge(self, instance: solving.Instance) -> solving.Bridge:
        """One instance for a classical search. This gives the env `solve` and `local_search`."""
        raise NotImplementedError(f"{type(self).__name__} has no classical solver or local search")

    def under_mask(self, start: TensorDict, actions: Tensor) -> Tensor:
        """A bridge's `actions`, `[*B, T]`, rewritten at no cost so that the mask allows them, if it can."""
        return actions

    @property
    def has_pure_rules(self) -> bool:
        if self.holds_objects or any(map(self._overrides, ("_step", "step", "get_action_mask"))):
            return False
        # A subclass that only changes the objective, RL4CO's way, may handle only a flat batch.
        objective = {"get_reward", "_get_reward", "check_solution_validity"}
        for ancestor in type(self).__mro__:
            if "transition" in vars(ancestor):
                break
            if objective & vars(ancestor).keys():
                return False
        return True

    def get_action_mask(self, td: TensorDict) -> Tensor:
        return self.compute_mask(td)

    def compute_mask(self, state: State) -> Tensor:
        """The mask that the rules give for a state. By default the one that `transition` left in it."""
        return state[RULE_MASK if RULE_MASK in state else "action_mask"]

    def get_reward(self, td: TensorDict, actions: Tensor) -> Tensor:
        require_tensor(actions, "actions")
        td = restore(td)
        if self.check_solution:
            self.check_solution_validity(td, actions)
        return self._get_reward(td, actions)

    def _reset(self, td: TensorDict, batch_size: Sequence[int] | None = None) -> TensorDict:
        td = self._require_instances(td)
        return self._with_own_mask(td.copy().update(self.initial_state(td)))

    def _step(self, td: TensorDict) -> TensorDict:
        state = dict(td.items())
        action = state.get("action")
        for key in TRANSIENT:
            state.pop(key, None)
        if action is None or action.shape != td.batch_size:
            found = "none" if action is None else list(action.shape)
            raise InputError(f"step needs an 'action' of shape {list(td.batch_size)}, but found {found}")
        if RULE_MASK in state:
            state["action_mask"] = state[RULE_MASK]
        with self._autograd_if_needed(state):
            following = state | self.transition(state, action.long())
            following["reward"] = self.step_reward(state, following)
            following["terminated"] = following["done"].clone()
        if self.holds_objects:
            # Lists and non-tensor data take their batch shape from the constructor.
            return self._with_own_mask(TensorDict(following, td.batch_size, td.device))
        return self._with_own_mask(assemble(following, td))

    def _autograd_if_needed(self, state: State) -> AbstractContextManager[Any]:
        """Skips autograd's layers, a tenth of a step. Training cannot use the tensors of `inference_mode`.

        The package's own rules read nothing but the state. A user's might read parameters.
        """
        is_own = type(self).__module__.startswith("rl4co_like.") and not torch.compiler.is_compiling()
        if is_own and not any(getattr(value, "requires_grad", False) for value in state.values()):
            return _below_autograd()
        return nullcontext()

    def _with_own_mask(self, state: TensorDict) -> TensorDict:
        if self._overrides("get_action_mask"):
            # The rules may read their last mask, so an action that the subclass bars once must not be lost.
            state[RULE_MASK] = state["action_mask"].clone()
            own_mask = self.get_action_mask(state.clone())
            state["action_mask"] = torch.where(state["done"], state[RULE_MASK], own_mask)
        return state

    def _apply_reset(
        self, instances: TensorDict | None, batch: torch.Size, stream: RandomStream
    ) -> TensorDict:
        if self.holds_objects or self._overrides("_reset"):
            return super()._apply_reset(instances, batch, stream)
        return self._reset_rule(instances, batch)

    def _next_state(self, td: TensorDict) -> TensorDict:
        # Pure rules need neither the copy nor the flat batch that protect against a subclass's `_step`.
        is_general = self.holds_objects or self._overrides("_step")
        return super()._next_state(td) if is_general else self._step_rule(td)

    def _working_copy(self, flat: TensorDict) -> TensorDict:
        may_write = self._overrides("_reset") or self._overrides("_step")
        return super()._working_copy(flat) if may_write else flat.copy()

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(ConstructiveEnv, method)
