"""The construction heuristic, the search and the descent for job shops and job orders."""

from typing import Any

from rl4co_like.problems import (
    FlowShopInstance,
    JobShopInstance,
    SchedulingInstance,
    Solution,
    verify,
)
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.schedules.job_shop import flatten


def initial_solution(instance: SchedulingInstance) -> tuple[str, Solution]:
    if isinstance(instance, JobShopInstance):
        name = "most work remaining"
    else:
        name = "NEH insertion" if isinstance(instance, FlowShopInstance) else "earliest due date"
    return name, search(instance, seconds=0)


def search(
    instance: SchedulingInstance, start: Solution = None, *, seconds: float, **options: Any
) -> Solution:
    if isinstance(instance, JobShopInstance):
        from rl4co_like.solvers.shops import search_shop

        deadline = Deadline(seconds)
        return search_shop(flatten(instance), start, deadline, **options)
    from rl4co_like.solvers.schedules.orders import search_order

    return search_order(_sequencing(instance), start, seconds, **options).tolist()


def improve(
    instance: SchedulingInstance, solution: Solution, *, max_iterations: int | None = None
) -> Solution:
    if not verify(instance, solution).feasible:
        return solution
    if isinstance(instance, JobShopInstance):
        from rl4co_like.solvers.shops import improve_shop

        return improve_shop(flatten(instance), solution, max_iterations)
    from rl4co_like.solvers.schedules.orders import improve_order

    return improve_order(_sequencing(instance), solution, max_iterations).tolist()


def _sequencing(instance: Any) -> Any:
    from rl4co_like.solvers.flow_shop import FlowShop
    from rl4co_like.solvers.tardiness import SingleMachine

    return FlowShop(instance) if isinstance(instance, FlowShopInstance) else SingleMachine(instance)
