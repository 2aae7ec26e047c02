"""Between instances and the classical solvers: each family's simple rule, and its search."""

import os
import warnings
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rl4co_like.formats import (
    INELIGIBLE,
    FlowShopInstance,
    Instance,
    JobShopInstance,
    Routes,
    RoutingInstance,
    Solution,
    Tour,
)
from rl4co_like.solving.windows import windows_as_lengths

if TYPE_CHECKING:
    from rl4co_like.solvers.routing_problem import RoutingProblem

_MOST_WORKERS = 8
_RULES = {
    "tsp": "greedy edges",
    "atsp": "patched assignment",
    "cvrp": "savings",
    "cvrptw": "savings",
    "op": "cheapest insertion",
    "jssp": "most work remaining",
    "fjsp": "most work remaining",
    "pfsp": "NEH insertion",
    "smtwtp": "earliest due date",
}


def follow_rule(instance: Instance) -> tuple[str, Solution]:
    """The name of the solver's own first solution, and that solution. It may exceed a fleet limit."""
    if isinstance(instance, RoutingInstance) and instance.problem not in ("tsp", "atsp"):
        from rl4co_like.solvers.route_starts import first_routes

        return _RULES[instance.problem], _from_solver(instance, first_routes(_routing_problem(instance)))
    solution = improve(instance, None, 0, 0)
    assert solution is not None
    is_symmetric_atsp = (
        isinstance(instance, RoutingInstance) and instance.problem == "atsp" and _is_symmetric(instance)
    )
    return _RULES["tsp" if is_symmetric_atsp else instance.problem], solution


def improve(instance: Instance, solution: Any, seconds: float, seed: int) -> Solution | None:
    """Search from `solution` for `seconds`; None if nothing feasible is found. Even 0 mends fixed edges.

    Everything counts from 0 in file order, and a pfsp or smtwtp solution is an order of the jobs.
    """
    options: dict[str, Any] = {"seconds": seconds, "seed": seed, "workers": count_workers()}
    if isinstance(instance, RoutingInstance):
        search = _search_tour if instance.problem in ("tsp", "atsp") else _search_routes
        return search(instance, solution, options)
    if isinstance(instance, JobShopInstance):
        return _search_shop(instance, solution, options)
    if isinstance(instance, FlowShopInstance):
        from rl4co_like.solvers.flow_shop import search_flow_shop

        return search_flow_shop(instance.durations, solution, **options).tolist()
    from rl4co_like.solvers.tardiness import search_tardiness

    return search_tardiness(
        instance.durations, instance.weights, instance.due_dates, solution, **options
    ).tolist()


def count_workers() -> int:
    """A search's threads: `OMP_NUM_THREADS`, which torch obeys too, or else up to 8 of the usable cores."""
    if (wanted := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(wanted) > 0:
        return int(wanted)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_WORKERS)


def _is_symmetric(instance: RoutingInstance) -> bool:
    return instance.weights is None or np.array_equal(instance.weights, instance.weights.T)


def _search_tour(instance: RoutingInstance, tour: Tour | None, options: dict[str, Any]) -> Tour:
    from rl4co_like.solvers.tsp import search_tour

    nodes, metric = _geometry(instance, slice(None)), instance.metric
    edges = np.zeros((0, 2), dtype=np.int64) if instance.fixed_edges is None else instance.fixed_edges
    if instance.problem == "atsp" and len(edges) and instance.size > 2 and _is_symmetric(instance):
        # The search would take the edges either way round. A toll at one node tells the two directions
        # apart, and adds the same to every tour.
        nodes, metric = instance.matrix(), "explicit"
        nodes[0, 1:] += 1
    found = search_tour(nodes, tour, metric=metric, rounding=instance.rounding, fixed_edges=edges, **options)
    return found.tolist()


def _search_routes(instance: RoutingInstance, solution: Any, options: dict[str, Any]) -> Solution | None:
    from rl4co_like.solvers.pyvrp_bridge import search_routes

    swapped = _depot_first(instance)
    routes = [solution] if instance.problem == "op" else solution
    start = [[swapped[node] for node in route if node != instance.depot] for route in routes]
    found = search_routes(_routing_problem(instance), start, **options)
    return None if found is None else _from_solver(instance, found)


def _routing_problem(instance: RoutingInstance) -> "RoutingProblem":
    from rl4co_like.solvers.routing_problem import RoutingProblem

    order = _depot_first(instance)
    rules: dict[str, Any] = {}
    if instance.demands is not None:
        rules = {
            "demands": instance.demands[order],
            "capacity": instance.capacity,
            "num_vehicles": instance.vehicles,
        }
    if instance.scores is not None:
        rules = {"prizes": instance.scores[order], "max_length": instance.max_length, "num_vehicles": 1}
    if times := windows_as_lengths(instance):
        rules |= {"time_windows": times[0][order], "service_times": times[1][order]}
    return RoutingProblem(
        _geometry(instance, order), metric=instance.metric, rounding=instance.rounding, **rules
    )


def _geometry(instance: RoutingInstance, order: list[int] | slice) -> np.ndarray:
    """The coordinates or the matrix, with the nodes in this order."""
    if instance.weights is not None:
        return instance.weights[order][:, order]
    return cast(np.ndarray, instance.coordinates)[order]


def _depot_first(instance: RoutingInstance) -> list[int]:
    """The solvers want the depot first. A swap is its own inverse, so one table translates both ways."""
    swapped = list(range(instance.size))
    swapped[0], swapped[instance.depot] = instance.depot, 0
    return swapped


def _from_solver(instance: RoutingInstance, routes: Routes) -> Solution:
    swapped = _depot_first(instance)
    routes = [[swapped[node] for node in route] for route in routes]
    if instance.problem == "op":
        return [instance.depot, *(node for route in routes for node in route)]
    return routes


def shop_jobs(instance: JobShopInstance) -> list[list[list[tuple[int, int]]]]:
    """As the searches take them: for each job and operation, the `(machine, duration)` pairs."""
    return [
        [[(machine, time) for machine, time in enumerate(row) if time != INELIGIBLE] for row in job.tolist()]
        for job in instance.jobs()
    ]


def _search_shop(instance: JobShopInstance, schedule: Any, options: dict[str, Any]) -> Solution:
    from rl4co_like.solvers.shops import search_schedule

    jobs = shop_jobs(instance)
    if options["seconds"] > 0 and find_spec("ortools") is None:
        warnings.warn(
            "job shops get tabu search only, since CP-SAT needs OR-Tools: pip install 'rl4co-like[shops]'",
            RuntimeWarning,
            stacklevel=2,
        )
        return search_schedule(jobs, schedule, method="tabu", **options)
    return search_schedule(jobs, schedule, **options)
