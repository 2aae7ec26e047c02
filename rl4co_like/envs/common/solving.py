"""`solve` and `local_search`: the searches of `solvers` through an env's conversions, or the generic one."""

import math
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from tensordict import TensorDict
from torch import Tensor

import rl4co_like.envs.generic_search as generic_search
from rl4co_like import solvers
from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import as_rows
from rl4co_like.envs.common.validation import require_actions
from rl4co_like.errors import InputError, require_count, require_known, require_number
from rl4co_like.problems import Instance, UnsupportedInstanceError
from rl4co_like.solvers.interrupts import propagate_interrupts


def solve(
    env: Any,
    instances: TensorDict,
    max_runtime: float,
    num_procs: int = 1,
    seed: int = 0,
    *,
    solver: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Checked actions `[*B, T]` and minus their rewards `[*B]`, from `max_runtime` seconds on each.

    `solver` is RL4CO's argument. Our own search runs for `"pyvrp"` too, and its other choices are absent.
    """
    from rl4co_like.solvers.parallel import map_instances

    if solver is not None:
        require_known("solver", solver, ("pyvrp",))
        warnings.warn(
            "these costs are from rl4co_like's own search, not from PyVRP: drop solver=", stacklevel=2
        )
    env = _as_env(env)
    seconds = require_number("max_runtime", max_runtime, positive=True)
    seed = require_count("seed", seed, minimum=0)
    start, rows = _reset(env, instances)
    if (converted := _convert(env, rows, solvers.search)) is None:
        # One batch serves all rows, in the time that `num_procs` searches at once would take.
        share = math.ceil(len(rows) / require_count("num_procs", num_procs)) / len(rows)
        with propagate_interrupts():
            actions, rewards = generic_search.search(env, start.reshape(-1), seconds * share, seed)
        return actions.reshape(*start.batch_size, -1), -rewards.reshape(start.batch_size)
    search = partial(solvers.search, seconds=seconds, seed=seed)
    found = map_instances(search, [(each,) for each in converted], num_procs)
    # A search can miss a very tight fleet, or a bound that only the mask's tolerance meets.
    solutions = [
        env.greedy_solution(row[None])[0].tolist() if solution is None else env.to_actions(row, solution)
        for row, solution in zip(rows, found, strict=True)
    ]
    actions = _checked(env, start, solutions)
    return actions, -env.get_reward(start, actions)


def local_search(
    env: Any, td: State, actions: Tensor, *, max_iterations: int | None = None, rng: Any = None
) -> Tensor:
    """Checked actions `[*B, T]` that are no worse than the given ones. T may change.

    A descent gives the same result for any `rng`, which RL4CO's callers pass.
    """
    env = _as_env(env)
    start, rows = _reset(env, td if isinstance(td, TensorDict) else TensorDict(dict(td), actions.shape[:-1]))
    if (converted := _convert(env, rows, solvers.improve)) is None:
        steps = None if max_iterations is None else require_count("max_iterations", max_iterations, minimum=0)
        flat = require_actions(actions, start.batch_size, start["action_mask"].shape[-1]).reshape(
            len(rows), -1
        )
        return generic_search.descend(env, start.reshape(-1), flat, steps).reshape(*start.batch_size, -1)
    env.check_solution_validity(start, actions)
    solutions = []
    for row, instance, given in zip(rows, converted, actions.reshape(len(rows), -1).cpu(), strict=True):
        solution = solvers.improve(instance, env.to_solution(row, given), max_iterations=max_iterations)
        solutions.append(env.to_actions(row, solution))
    improved = _checked(env, start, solutions)
    # The search may have seen rounded numbers, or not have seen a subclass's objective.
    is_worse = env.get_reward(start, improved) < env.get_reward(start, actions)
    return env.replace_selected_actions(improved, actions.long(), is_worse) if is_worse.any() else improved


def search_from(env: Any, instances: TensorDict, actions: Tensor | None, seconds: float, seed: int) -> Tensor:
    """As `solve`, for a caller that has valid `actions` `[B, T]`, if any, and will keep the better ones."""
    if offers(env, "solve"):
        return env.solve(instances, seconds, seed=seed)[0]
    if env.is_stochastic and actions is not None:  # To choose between two episodes would be to peek.
        return env.local_search(instances, actions)
    return generic_search.search(env, env.reset(instances), seconds, seed, actions)[0]


def offers(env: Any, name: Literal["solve", "local_search"]) -> bool:
    """Whether that method is fast enough to train with: the env's own, or a search of `solvers`."""
    if getattr(getattr(env, name), "__func__", None) not in (solve, local_search):
        return True
    function = solvers.search if name == "solve" else solvers.improve
    try:
        return _convert(env, env.reset(env.generate(1, seed=0)).unbind(0), function) is not None
    except (NotImplementedError, InputError):
        return False


def to_numpy(tensor: Tensor) -> np.ndarray:
    """For `to_instance`: an entry as an array, with floating-point numbers as float64."""
    return as_rows(tensor, tensor.dim())[0]


def from_numpy(**entries: ArrayLike) -> TensorDict:
    """For `from_instance`: copies of arrays and numbers, as an instance without a batch dimension."""
    return TensorDict({key: torch.from_numpy(np.array(value)) for key, value in entries.items()}, [])


def require_problem(instance: Instance, *problems: str) -> Any:
    """For `from_instance`: the `instance`, if it is of one of these problems."""
    if instance.problem not in problems:
        raise UnsupportedInstanceError(f"the env solves {' and '.join(problems)}, not {instance.problem}")
    return instance


def _as_env(env: Any) -> Any:
    """RL4CO's methods are static. For a call on the class, a default env serves."""
    if not isinstance(env, type):
        return env
    with torch.random.fork_rng(devices=[]):
        return env()


def _convert(env: Any, rows: Sequence[TensorDict], function: Any) -> list[Instance] | None:
    """The rows as instances that `function` of `solvers` takes. None calls for the generic search."""
    try:
        converted = [env.to_instance(row) for row in rows]
    except (NotImplementedError, UnsupportedInstanceError):
        if hasattr(env, "choice_count"):  # An improvement env's actions are moves, and no solution.
            raise
        return None
    return converted if all(solvers.supports(function, each) for each in converted) else None


def _reset(env: Any, instances: TensorDict) -> tuple[TensorDict, Sequence[TensorDict]]:
    """The reset state, and its rows on the CPU."""
    if instances.is_empty():
        raise InputError("the instances are empty")
    start = env.reset(instances)
    return start, start.cpu().reshape(-1).unbind(0)


def _checked(env: Any, start: TensorDict, solutions: Sequence[Sequence[int]]) -> Tensor:
    length = max(map(len, solutions))
    padded = [env.pad_actions(torch.tensor(each, dtype=torch.int64), length) for each in solutions]
    actions = torch.stack(padded).reshape(*start.batch_size, length).to(start["done"].device)
    actions = env.under_mask(start, actions)
    env.check_solution_validity(start, actions)
    return actions
