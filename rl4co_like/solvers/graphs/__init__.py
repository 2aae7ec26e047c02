"""The construction heuristic, the search and the descent for colourings, independent sets and cuts."""

from functools import partial
from typing import Any

import numpy as np

from rl4co_like.problems import ColoringInstance, GraphInstance, IndependentSetInstance, Solution, verify
from rl4co_like.problems.fields import Integers
from rl4co_like.solvers.checks import check_max_iterations
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.graphs.coloring import Coloring
from rl4co_like.solvers.graphs.independent_set import IndependentSet
from rl4co_like.solvers.graphs.max_cut import MaxCut
from rl4co_like.solvers.parallel import run_steps

_SOLVERS: dict[str, Any] = {"graph_coloring": Coloring, "mis": IndependentSet, "max_cut": MaxCut}


def initial_solution(instance: GraphInstance) -> tuple[str, Solution]:
    solver = _SOLVERS[instance.problem](instance)
    return solver.rule, _to_solution(instance, solver.construct())


def search(
    instance: GraphInstance, start: Solution = None, *, seconds: float, seed: int = 0, workers: int = 1
) -> Solution:
    deadline, solver = Deadline(seconds), _SOLVERS[instance.problem](instance)
    with deadline.paused():
        solver.compile()
    first = _to_array(instance, start) if verify(instance, start).feasible else solver.construct()
    return _to_solution(instance, run_steps(partial(solver.steps, first), deadline, seed, workers))


def improve(instance: GraphInstance, solution: Solution, *, max_iterations: int | None = None) -> Solution:
    rounds = check_max_iterations(max_iterations)
    if not rounds or not verify(instance, solution).feasible:
        return solution
    solver = _SOLVERS[instance.problem](instance)
    return _to_solution(instance, solver.descend(_to_array(instance, solution), rounds))


def _to_array(instance: GraphInstance, solution: Solution) -> Integers:
    numbers = np.array(solution, dtype=np.int64)
    if isinstance(instance, IndependentSetInstance):
        return np.bincount(numbers, minlength=instance.size)
    return np.unique(numbers, return_inverse=True)[1] if isinstance(instance, ColoringInstance) else numbers


def _to_solution(instance: GraphInstance, array: Integers) -> Solution:
    return (np.flatnonzero(array) if isinstance(instance, IndependentSetInstance) else array).tolist()
