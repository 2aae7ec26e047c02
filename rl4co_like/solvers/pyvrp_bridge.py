"""Search and descent for vehicle routing, orienteering and prize collecting."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from rl4co_like.problems import Routes, RoutingInstance
from rl4co_like.solvers.routes.annealing import anneal_routes
from rl4co_like.solvers.routes.construction import improve_routes

__all__ = ["descend_routes", "search_routes"]


def search_routes(
    instance: RoutingInstance,
    routes: Iterable[ArrayLike] | None = None,
    *,
    seconds: float,
    seed: int = 0,
    workers: int = 1,
) -> Routes | None:
    """Anneal by ruin and recreate. Ctrl-C ends it early, with the best routes so far.

    Args:
        instance: Any instance with a depot, and without pairs.
        routes: Where to start, without the depot. They may break rules or exceed the fleet. The search
            starts from its own construction instead if that is better, or if they are `None`.
        seconds: Wall time, which the construction may overrun. 0 returns a feasible start.
        seed: Fixes the search's choices, but not how many of them fit in the time.
        workers: Threads. They share out the routes of a large problem, or else each search all of it.

    Returns:
        Feasible routes that are no worse than a feasible start; `None` if none were found. Only with a
        `fleet` may some be empty.
    """
    return anneal_routes(instance, routes, seconds=seconds, seed=seed, workers=workers)


def descend_routes(instance: RoutingInstance, routes: Iterable[ArrayLike], *, seed: int = 0) -> Routes:
    """From feasible routes to ones that are no worse, by only the improving steps of the search."""
    return improve_routes(instance, routes, seed, None)
