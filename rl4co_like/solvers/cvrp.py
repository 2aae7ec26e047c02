"""Shorten capacitated vehicle routes by local search. Memory is linear in the number of nodes."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.solvers.checks import check_max_iterations
from rl4co_like.solvers.graph import build_graph
from rl4co_like.solvers.route_search import build_fleet, descend, read_routes
from rl4co_like.solvers.routing_problem import RoutingProblem

__all__ = ["improve_routes"]

NUM_NEIGHBOURS = 24


def improve_routes(
    coordinates: ArrayLike,
    demands: ArrayLike,
    capacity: int,
    routes: Iterable[ArrayLike],
    *,
    rounding: str = "exact",
    max_iterations: int | None = None,
) -> list[list[int]]:
    """Descend to a local optimum of relocate, swap, 2-opt and 2-opt* moves between nearby customers.

    Args:
        coordinates: `[n, 2]` positions; node 0 is the depot.
        demands: `[n]` whole numbers, 0 at the depot.
        capacity: What one vehicle carries.
        routes: A feasible solution, without the depot.
        rounding: Applied to each distance: "exact", "nearest", "ceiling" or "truncate1".
        max_iterations: The most improving moves to make; no limit by default.

    Returns:
        Feasible routes that are no longer in total, and no more in number. None is empty.
    """
    problem = RoutingProblem(coordinates, rounding=rounding, demands=demands, capacity=capacity)
    start = problem.require_feasible("routes", routes)
    max_moves = check_max_iterations(max_iterations)
    if len(problem) <= 2:
        return start

    graph = build_graph(problem.distances, NUM_NEIGHBOURS)
    depot_copies = np.repeat(graph.values[:1], len(start), axis=0)
    fleet = build_fleet(start, problem.demands, problem.capacity)
    descend(graph._replace(values=np.concatenate([graph.values, depot_copies])), fleet, max_moves)
    return read_routes(fleet)
