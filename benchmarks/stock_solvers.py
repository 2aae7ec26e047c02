"""PyVRP, HGS and CP-SAT with their default settings and no start: what `solve` is held against.

Each gives a solution for each of as many threads as our searches get. Reading the file is not timed.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rl4co_like.formats import Routes, Solution
from rl4co_like.solvers import count_workers, search


def run_pyvrp(file: Path, instance: Any, seconds: float, seed: int) -> list[Solution]:
    """On the data of PyVRP's own reader. Solutions that it finds infeasible are left out."""
    import pyvrp

    data = pyvrp.read(file, {"nearest": "round", "truncate1": "dimacs", "exact": "exact"}[instance.rounding])
    end = time.perf_counter() + seconds

    def solve(seed: int) -> Any:
        return pyvrp.solve(data, lambda _: time.perf_counter() > end, seed, collect_stats=False).best

    with ThreadPoolExecutor(count_workers()) as pool:
        found = pool.map(solve, range(seed, seed + count_workers()))
    return [_routes(instance, data, each) for each in found if each.is_feasible()]


def _routes(instance: Any, data: Any, solution: Any) -> Routes:
    routes = [
        [each.idx + data.num_depots for each in route if each.is_client()] for route in solution.routes()
    ]
    if instance.fleet is None:
        return routes
    free = [iter(kind.name.split(",")) for kind in data.vehicle_types()]  # The name lists its vehicles.
    vehicles = [int(next(free[route.vehicle_type()])) for route in solution.routes()]
    by_vehicle = dict(zip(vehicles, routes, strict=True))
    return [by_vehicle.get(vehicle, []) for vehicle in range(max(vehicles) + 1)]


def run_hgs(file: Path, instance: Any, seconds: float, seed: int) -> list[Solution]:
    """Vidal's HGS-CVRP. Its limit is in processor time, which all threads use up together."""
    import hygese

    x, y = (instance.coordinates - instance.coordinates.min(axis=0)).T.copy()
    data = {"x_coordinates": x, "y_coordinates": y, "demands": instance.demands}
    data |= {"vehicle_capacity": instance.capacity}

    def solve(seed: int) -> Any:
        settings = hygese.AlgorithmParameters(timeLimit=seconds * count_workers(), seed=seed)
        return hygese.Solver(settings, verbose=False).solve_cvrp(data, instance.rounding == "nearest").routes

    with ThreadPoolExecutor(count_workers()) as pool:
        return [routes for routes in pool.map(solve, range(seed, seed + count_workers())) if routes]


def run_cp_sat(file: Path, instance: Any, seconds: float, seed: int) -> list[Solution]:
    """The usual interval model. Where CP-SAT does worse than most work remaining, that rule stands in."""
    return [search(instance, seconds=seconds, seed=seed, workers=count_workers(), method="cp-sat")]


STOCK_SOLVERS = {"pyvrp": run_pyvrp, "hgs": run_hgs, "cp-sat": run_cp_sat}
