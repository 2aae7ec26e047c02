"""The half of an env that calls a subclass's rules, for RL4CO's calling style and for TorchRL's."""

from collections.abc import Callable

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torchrl.envs import EnvBase

from rl4co_like.envs.common.instances import InstanceSource
from rl4co_like.envs.common.objects import deep_copy
from rl4co_like.envs.common.specs import SIGNALS, TRANSIENT
from rl4co_like.envs.common.stream import RandomStream
from rl4co_like.envs.common.tensors import BatchSize, as_batch_size
from rl4co_like.envs.common.views import restore
from rl4co_like.errors import InputError


class _TransformMethod:
    """RL4CO's `transform()`. TorchRL's batched envs take anything of that name for a `Transform`."""

    def __init__(self, method: Callable[[], EnvBase]) -> None:
        self._method = method

    def __call__(self) -> EnvBase:
        return self._method()

    def _check_batched_worker_compat(self) -> None:
        """Raise nothing: a bare env has no transform that could be unfit for a worker."""


class RuleAdapter(InstanceSource, EnvBase):
    """A base of `RL4COEnvBase`. A subclass's `_reset` and `_step` get one batch dimension, and a copy."""

    _supports_set_state = True

    def _adapt_methods(self, transformed: Callable[[], EnvBase]) -> None:
        # TransformedEnv calls `_reset` and `_step` directly, under TorchRL's conventions, while subclasses
        # write them under RL4CO's. Adapters on the instance come between, and leave `super()._step` alone.
        self._reset_rule, self._step_rule = self._reset, self._step
        self.__dict__.update(_reset=self._reset_for_torchrl, _step=self._step_for_torchrl)
        self.__dict__.update(transform=_TransformMethod(transformed))

    def _first_state(self, given: TensorDict | None, batch: torch.Size, stream: RandomStream) -> TensorDict:
        if given is not None:
            instances = restore(given).exclude(*TRANSIENT, *SIGNALS)
            instances.update(self.check_instances(instances))
        else:
            instances = None if self.generator is None else self._generate_from(stream, batch)
        state = self._apply_reset(instances, batch, stream)
        return _with_done_flags(state)

    def _apply_reset(
        self, instances: TensorDict | None, batch: torch.Size, stream: RandomStream
    ) -> TensorDict:
        flat = None if instances is None else self._working_copy(instances.reshape(-1))
        device = self.device if flat is None else _device_of(flat)
        with stream.as_global(device):
            state = self._reset_rule(flat, batch_size=[batch.numel()])
        merged = TensorDict(batch_size=[batch.numel()]) if flat is None else flat
        return merged.update(state).reshape(batch)

    def _next_state(self, td: TensorDict) -> TensorDict:
        flat = self._working_copy(td.exclude("next", "_step", "collector").reshape(-1))
        flat.update(self._step_rule(flat))
        state = flat.exclude(*TRANSIENT, "terminated").reshape(td.batch_size)
        if "done" not in state:
            raise InputError(f"{type(self).__name__}._step must set 'done'")
        reward = state.get("reward", None)
        reward = torch.zeros_like(state["done"]) if reward is None else reward
        reward = reward.reshape(*td.batch_size, 1)
        return _with_done_flags(state.set("reward", reward if reward.is_floating_point() else reward.float()))

    def _working_copy(self, flat: TensorDict) -> TensorDict:
        """What a subclass's rule gets, since it may write into the tensors and objects themselves."""
        return deep_copy(flat)

    def _sample_state(self) -> TensorDict:
        """A reset state that costs the env's stream nothing."""
        return self._first_state(None, torch.Size([2]), RandomStream(0))

    # TorchRL's hooks.

    def _reset_for_torchrl(
        self, td: TensorDict | None = None, batch_size: BatchSize | None = None, set_state: bool | None = None
    ) -> TensorDict:
        # `set_state` says what the keys say already: TorchRL passes instances only to have them used.
        known = set(self.full_observation_spec.keys())
        if td is not None and "_reset" not in td and not known.isdisjoint(td.keys()):
            return self._first_state(td, td.batch_size, self.stream).exclude("reward")
        batch = self.batch_size if batch_size is None else as_batch_size(batch_size)
        return self._first_state(None, batch, self.stream).exclude("reward")

    def _step_for_torchrl(self, td: TensorDict) -> TensorDict:
        state = self._next_state(td)
        if (moving := td.get("_step", None)) is not None:
            resting = td.select(*state.keys(), strict=False).set("reward", torch.zeros_like(state["reward"]))
            state.update(state.select(*resting.keys()).where(moving.reshape(td.batch_size), resting))
        return state

    def _assert_tensordict_shape(self, tensordict: TensorDictBase) -> None:
        if self.batch_size:
            super()._assert_tensordict_shape(tensordict)

    def _set_seed(self, seed: int | None) -> None:
        self.stream = RandomStream(seed)


def _with_done_flags(state: TensorDict) -> TensorDict:
    """Give the state `done` and `terminated` of shape `[*B, 1]`."""
    done = state.get("done", None)
    if done is None:
        done = torch.zeros(state.batch_size, dtype=torch.bool, device=_device_of(state))
    done = done.reshape(*state.batch_size, 1).bool()
    return state.set("done", done).set("terminated", done.clone())


def _device_of(td: TensorDict) -> torch.device:
    devices = (value.device for value in td.values(True, True) if isinstance(value, Tensor))
    return td.device or next(devices, torch.device("cpu"))
