"""Solve capacitated vehicle routing with PyVRP, which works in integers, at any scale of the data."""

import math
from collections.abc import Iterable
from time import perf_counter
from typing import Any

import numpy as np
import pyvrp
from numpy.typing import ArrayLike
from pyvrp.search import OPERATORS, LocalSearch, compute_neighbours

from rl4co_like.errors import require_count, require_known
from rl4co_like.solvers.checks import check_coordinates, check_demands, check_routes, check_seconds
from rl4co_like.solvers.geometry import ROUNDINGS, Floats, Integers, distances_between, routes_length
from rl4co_like.solvers.interrupts import until_interrupted

DISTANCE_DIGITS = 9
LARGEST_SUM = 2**61  # PyVRP adds loads and costs in int64, unchecked
LARGEST_COARSE_LOAD = LARGEST_SUM // 10 ** (DISTANCE_DIGITS + 1)  # leaves room for the highest penalty
# The first price of overloading by the largest demand, in longest edges, and the iterations between its
# updates. Both were chosen on generated instances of 100 to 250 customers, in runs of a second.
PENALTY_START = 1.0
PENALTY_PERIOD = 100


def solve_cvrp(
    coordinates: ArrayLike,
    demands: ArrayLike,
    capacity: int,
    *,
    seconds: float,
    rounding: str = "exact",
    seed: int = 0,
    initial_routes: Iterable[ArrayLike] | None = None,
) -> list[list[int]]:
    """Run PyVRP's iterated local search. Ctrl-C ends it early, with the best routes so far.

    Args:
        coordinates: `[n, 2]` positions; node 0 is the depot. PyVRP needs `[n, n]` matrices of them.
        demands: `[n]` whole numbers, 0 at the depot.
        capacity: What one vehicle carries. The fleet is unlimited.
        seconds: Wall time, which setting up and a first descent may overrun. 0 returns the start.
        rounding: Applied to each distance: "exact", "nearest", "ceiling" or "truncate1".
        seed: Fixes the search's choices, but not how many of them fit in the time.
        initial_routes: A feasible solution to start from; by default, a sweep around the depot.

    Returns:
        Feasible routes without the depot, none empty, no longer in total than `initial_routes`.
    """
    deadline = perf_counter() + check_seconds(seconds)
    points = check_coordinates(coordinates)
    loads = check_demands(demands, capacity, len(points))
    require_known("rounding", rounding, ROUNDINGS)
    seed = require_count("seed", seed, minimum=0)
    sweep = _sweep_routes(points, loads, int(capacity))
    start = (
        sweep if initial_routes is None else check_routes("initial_routes", initial_routes, loads, capacity)
    )
    if len(points) <= 2 or seconds == 0:
        return start

    incumbent = _Incumbent()
    with until_interrupted():
        # Idle vehicles slow each iteration, and a good solution needs hardly more than the sweep does.
        num_vehicles = max(len(start), math.ceil(1.3 * len(sweep)) + 3)
        # Exact loads come first, since they allow exact fits. But when they are huge, no penalty that fits
        # an int64 deters a route from going a few units over, and only coarse loads give feasible routes.
        for largest_total in (LARGEST_SUM, LARGEST_COARSE_LOAD):
            deliveries, room = _coarsen(loads, int(capacity), largest_total)
            data = _build_problem(points, deliveries, room, rounding, num_vehicles)
            _search(data, start, seed, deadline, incumbent)
            if incumbent.solution is not None:
                break
    # PyVRP saw scaled distances, so the true ones decide.
    return min(start, incumbent.routes() or start, key=lambda routes: routes_length(points, routes, rounding))


class _Incumbent(pyvrp.IteratedLocalSearchCallbacks):
    """Holds the best feasible solution outside PyVRP's loop, where it outlives an interrupt."""

    solution: pyvrp.Solution | None = None

    def on_best(self, best: pyvrp.Solution) -> None:
        if best.is_feasible():
            self.solution = best

    def routes(self) -> list[list[int]]:
        # PyVRP numbers clients from 0, apart from depots.
        routes = [] if self.solution is None else self.solution.routes()
        return [[visit.idx + 1 for visit in route if visit.is_client()] for route in routes]


def _search(
    data: pyvrp.ProblemData, start: list[list[int]], seed: int, deadline: float, incumbent: _Incumbent
) -> None:
    """`pyvrp.solve`, but with our own penalties, and only if a first descent ends feasible."""
    random = pyvrp.RandomNumberGenerator(seed=seed % 2**32)
    local_search = LocalSearch(data, random, compute_neighbours(data))
    for operator in OPERATORS:
        if operator.supports(data):
            local_search.add_operator(operator(data))
    penalties = _build_penalties(data)

    solution = pyvrp.Solution(data, [[node - 1 for node in route] for route in start])
    solution = local_search(solution, penalties.max_cost_evaluator(), exhaustive=True)
    if not solution.is_feasible():
        return
    incumbent.on_best(solution)

    parameters = pyvrp.IteratedLocalSearchParams(callbacks=incumbent)
    search = pyvrp.IteratedLocalSearch(data, penalties, local_search, solution, parameters)
    search.run(lambda best_cost: perf_counter() >= deadline, collect_stats=False)


def _build_penalties(data: pyvrp.ProblemData) -> pyvrp.PenaltyManager:
    """Prices of a unit of excess load in the instance's own scale; PyVRP's defaults suit one scale only."""
    longest = max(int(data.distance_matrix(0).max()), 1)
    loads = [client.delivery[0] for client in data.clients()]
    # At the top, one unit over costs more than any move can save, as far as that cannot overflow.
    highest = min(10.0 * longest, LARGEST_SUM / max(sum(loads), 1))
    initial = min(PENALTY_START * longest / max(*loads, 1), highest)
    parameters = pyvrp.PenaltyParams(
        solutions_between_updates=PENALTY_PERIOD, min_penalty=initial / 1000, max_penalty=highest
    )
    return pyvrp.PenaltyManager(([initial], initial, initial), parameters)


def _coarsen(loads: Integers, capacity: int, largest_total: int) -> tuple[list[int], int]:
    """Loads and capacity in units that bound the total, rounded so that what fits in them truly fits."""
    unit = sum(loads.tolist()) // largest_total + 1
    room = capacity // unit
    return np.minimum(-(-loads // unit), room).tolist(), room


def _build_problem(
    points: Floats, deliveries: list[int], capacity: int, rounding: str, num_vehicles: int
) -> pyvrp.ProblemData:
    distances: Any = _whole_distances(points, rounding)  # PyVRP's stubs mistype arrays
    return pyvrp.ProblemData(
        locations=[pyvrp.Location(x, y) for x, y in points.tolist()],
        clients=[pyvrp.Client(node, delivery=[deliveries[node]]) for node in range(1, len(points))],
        depots=[pyvrp.Depot(0)],
        vehicle_types=[pyvrp.VehicleType(num_vehicles, capacity=[capacity])],
        distance_matrices=[distances],
        duration_matrices=[np.zeros_like(distances)],
    )


def _whole_distances(points: Floats, rounding: str) -> Integers:
    """`[n, n]` distances to `DISTANCE_DIGITS` digits. Scaling by a power of ten keeps rounded ones exact."""
    distances = distances_between(points[:, None], points[None], rounding)
    if (longest := distances.max()) > 0:
        distances *= 10.0 ** (DISTANCE_DIGITS - math.ceil(math.log10(longest)))
    return np.rint(distances).astype(np.int64)


def _sweep_routes(points: Floats, loads: Integers, capacity: int) -> list[list[int]]:
    """Fill one vehicle after another with the customers in order of their angle around the depot."""
    across, up = (points[1:] - points[0]).T
    routes: list[list[int]] = []
    room = -1
    for node in (np.argsort(np.arctan2(up, across), kind="stable") + 1).tolist():
        if loads[node] > room:
            routes.append([])
            room = capacity
        routes[-1].append(node)
        room -= int(loads[node])
    return routes
