"""A construction heuristic, a search and a descent for each instance type. Each is imported on first use."""

from functools import singledispatch
from typing import Any

from rl4co_like.problems.instance import Instance, Solution, family_function

_SOLVERS = "rl4co_like.solvers"


@singledispatch
def initial_solution(instance: Instance) -> tuple[str, Solution]:
    """The name of a construction heuristic, and its solution, which may exceed a fleet limit."""
    return family_function(_SOLVERS, "initial_solution", instance)(instance)


@singledispatch
def search(
    instance: Instance, start: Solution = None, *, seconds: float, seed: int = 0, workers: int = 1
) -> Solution | None:
    """The best feasible solution found, if any. It is no worse than a feasible start."""
    searches = family_function(_SOLVERS, "search", instance)
    return searches(instance, start, seconds=seconds, seed=seed, workers=workers)


@singledispatch
def improve(instance: Instance, solution: Solution, *, max_iterations: int | None = None) -> Solution:
    """One descent, of at most `max_iterations` moves. An infeasible solution comes back unchanged."""
    return family_function(_SOLVERS, "improve", instance)(instance, solution, max_iterations=max_iterations)


def supports(function: Any, instance: Instance) -> bool:
    """Whether `initial_solution`, `search` or `improve` exists for the instance's type."""
    return bool(instance.family) or function.dispatch(type(instance)) is not function.dispatch(object)
