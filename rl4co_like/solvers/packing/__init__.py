"""The construction heuristic, the search and the descent for knapsacks and bin packing."""

from functools import partial
from typing import Any

import numpy as np

from rl4co_like.errors import require_count
from rl4co_like.problems import KnapsackInstance, PackingInstance, Solution, verify
from rl4co_like.problems.fields import Integers
from rl4co_like.solvers.checks import check_max_iterations
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.packing.bins import BinPacking
from rl4co_like.solvers.packing.knapsack import Knapsack
from rl4co_like.solvers.parallel import run_steps

_SOLVERS: dict[str, Any] = {"knapsack": Knapsack, "bin_packing": BinPacking}


def initial_solution(instance: PackingInstance) -> tuple[str, Solution]:
    solver = _SOLVERS[instance.problem](instance)
    return solver.rule, _to_solution(instance, solver.construct())


def search(
    instance: PackingInstance, start: Solution = None, *, seconds: float, seed: int = 0, workers: int = 1
) -> Solution:
    deadline, solver = Deadline(seconds), _SOLVERS[instance.problem](instance)
    with deadline.paused():
        solver.compile()
    first = _to_array(instance, start) if verify(instance, start).feasible else solver.construct()
    workers = workers if solver.is_parallel else min(require_count("workers", workers), 1)
    return _to_solution(instance, run_steps(partial(solver.steps, first), deadline, seed, workers))


def improve(instance: PackingInstance, solution: Solution, *, max_iterations: int | None = None) -> Solution:
    moves = check_max_iterations(max_iterations)
    if not moves or not verify(instance, solution).feasible:
        return solution
    solver = _SOLVERS[instance.problem](instance)
    return _to_solution(instance, solver.descend(_to_array(instance, solution), moves))


def _to_array(instance: PackingInstance, solution: Solution) -> Integers:
    numbers = np.array(solution, dtype=np.int64)
    if isinstance(instance, KnapsackInstance):
        return np.bincount(numbers, minlength=instance.size)
    return np.unique(numbers, return_inverse=True)[1]


def _to_solution(instance: PackingInstance, array: Integers) -> Solution:
    return (np.flatnonzero(array) if isinstance(instance, KnapsackInstance) else array).tolist()
