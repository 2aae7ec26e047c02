"""`solve` and `local_search`: what every env does around its bridge to a classical search."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from inspect import getattr_static
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Literal, ParamSpec, Protocol, TypeVar

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.base import RL4COEnvBase
from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import as_rows
from rl4co_like.errors import InputError, require_count, require_number

if TYPE_CHECKING:
    from rl4co_like.envs.common.constructive import ConstructiveEnv

Instance = Mapping[str, np.ndarray]
"""One row of a reset state, with floating-point numbers as float64."""
Actions = Sequence[int] | np.ndarray

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Bridge(Protocol):
    """One instance as a search in `rl4co_like.solvers` takes it. Solutions are the env's actions."""

    def search(self, seconds: float, seed: int) -> Actions | None:
        """The best solution found in the time, if any."""

    def improve(self, actions: list[int], max_iterations: int | None) -> Actions:
        """What local search makes of a valid solution, which may be padded."""


class OnClassOrEnv(Generic[_Arguments, _Result]):
    """A method that may also be called on the class, like RL4CO's static ones. A default env then serves."""

    def __init__(self, method: Callable[Concatenate[Any, _Arguments], _Result]) -> None:
        self._method = method

    def __get__(self, env: Any, owner: type) -> Callable[_Arguments, _Result]:
        if env is not None:
            return self._method.__get__(env)

        @wraps(self._method.__get__(owner))
        def on_class(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            with torch.random.fork_rng(devices=[]):
                default = owner()
            return self._method(default, *args, **kwargs)

        return on_class


def solve(
    env: "ConstructiveEnv", instances: TensorDict, max_runtime: float, num_procs: int = 1, seed: int = 0
) -> tuple[Tensor, Tensor]:
    """Checked actions `[*B, T]` and minus their rewards `[*B]`, from `max_runtime` seconds on each."""
    from rl4co_like.solvers.parallel import map_instances

    seconds = require_number("max_runtime", max_runtime, positive=True)
    seed = require_count("seed", seed, minimum=0)
    start, bridges = _bridges(env, instances)
    found = map_instances(lambda bridge: bridge.search(seconds, seed), [(b,) for b in bridges], num_procs)
    # A search can miss a very tight fleet, or a bound that only the mask's tolerance meets.
    rows = [
        env.greedy_solution(start.reshape(-1)[row : row + 1])[0].tolist() if actions is None else actions
        for row, actions in enumerate(found)
    ]
    actions = _checked(env, start, rows)
    return actions, _costs(env, start, actions)


def local_search(
    env: "ConstructiveEnv", td: State, actions: Tensor, *, max_iterations: int | None = None
) -> Tensor:
    """Checked actions `[*B, T]` that are no worse than the given ones. T may change."""
    instances = td if isinstance(td, TensorDict) else TensorDict(dict(td), actions.shape[:-1])
    start, bridges = _bridges(env, instances)
    env.check_solution_validity(start, actions)
    given = zip(bridges, as_rows(actions, 1).tolist(), strict=True)
    improved = _checked(env, start, [bridge.improve(row, max_iterations) for bridge, row in given])
    # The search may have seen rounded numbers, or not have seen a subclass's objective.
    is_worse = _costs(env, start, improved) > _costs(env, start, actions)
    return env.replace_selected_actions(improved, actions.long(), is_worse) if is_worse.any() else improved


def offers(env: Any, name: Literal["solve", "local_search"]) -> bool:
    """Whether the env has that method of its own, or else a bridge for its instances. It runs no search."""
    method = getattr_static(env, name)
    if not isinstance(method, OnClassOrEnv):
        return method is not getattr_static(RL4COEnvBase, name)
    try:
        _bridges(env, env.generate(1, seed=0))
    except NotImplementedError:
        return False
    return True


def _bridges(env: "ConstructiveEnv", instances: TensorDict) -> tuple[TensorDict, list[Bridge]]:
    """The reset state, and a bridge for each of its rows."""
    if instances.is_empty():
        raise InputError("the instances are empty")
    start = env.reset(instances)
    tensors = {key: value for key, value in start.items() if isinstance(value, Tensor)}
    arrays = {key: as_rows(value, value.dim() - start.batch_dims) for key, value in tensors.items()}
    rows = ({key: array[row] for key, array in arrays.items()} for row in range(start.batch_size.numel()))
    return start, [env.solver_bridge(row) for row in rows]


def _checked(env: "ConstructiveEnv", start: TensorDict, rows: Sequence[Actions]) -> Tensor:
    length = max(map(len, rows))
    padded = [env.pad_actions(torch.tensor(row, dtype=torch.int64), length) for row in rows]
    actions = torch.stack(padded).reshape(*start.batch_size, length).to(start["done"].device)
    actions = env.under_mask(start, actions)
    env.check_solution_validity(start, actions)
    return actions


def _costs(env: "ConstructiveEnv", start: TensorDict, actions: Tensor) -> Tensor:
    rewards = env._get_reward(start.reshape(-1), actions.reshape(-1, actions.shape[-1]))
    return -rewards.reshape(start.batch_size)
