"""The search for routes under each rule, against a plain simulation of the vehicles."""

import math
from itertools import combinations, pairwise, permutations

import numpy as np
import pytest

from rl4co_like.errors import InputError
from rl4co_like.problems import RoutingInstance, verify
from rl4co_like.solvers.pyvrp_bridge import descend_routes, search_routes
from rl4co_like.solvers.routes import annealing


def vrp(nodes, metric="euclidean", **rules):
    if metric == "explicit":
        return RoutingInstance("", "vrp", metric=metric, weights=nodes * (1 - np.eye(len(nodes))), **rules)
    return RoutingInstance("", "vrp", nodes, **rules)


def drive(matrix, route, rules):
    """The length of one route, or infinity if it breaks a rule."""
    nothing = [0] * len(matrix)
    demands, pickups, services = (rules.get(key, nothing) for key in ("demands", "pickups", "service_times"))
    windows = rules.get("time_windows", [(0, math.inf)] * len(matrix))
    loads, length, time = [sum(demands[node] for node in route)], 0, windows[0][0]
    for previous, node in pairwise([0, *route] + [0] * (not rules.get("open_routes"))):
        length += matrix[previous][node]
        time = max(time + services[previous] * (previous > 0) + matrix[previous][node], windows[node][0])
        loads.append(loads[-1] - demands[node] + pickups[node])
        if time > windows[node][1] or (pickups[previous] and demands[node] and rules["linehauls_first"]):
            return math.inf
    fits = max(loads) <= rules.get("capacity", 0) and length <= rules.get("max_length", math.inf)
    return length if fits else math.inf


def cost(matrix, routes, rules):
    visited = [node for route in routes for node in route]
    skipped = set(range(1, len(matrix))) - set(visited)
    assert len(visited) + len(skipped) == len(matrix) - 1
    length = sum(drive(matrix, route, rules) for route in routes)
    prize = sum(rules["scores"][node] for node in visited) if "scores" in rules else 0
    if (
        length == math.inf
        or len(routes) > rules.get("vehicles", math.inf)
        or prize < rules.get("min_score", 0)
    ):
        return math.inf
    if "penalties" in rules:
        return length + sum(rules["penalties"][node] for node in skipped)
    return -prize if "scores" in rules else math.inf if skipped else length


def every_solution(size, optional):
    yield []
    for count in range(1 if optional else size - 1, size):
        for order in permutations(range(1, size), count):
            for cuts in (
                cuts for num_cuts in range(count) for cuts in combinations(range(1, count), num_cuts)
            ):
                yield [list(order[start:stop]) for start, stop in pairwise([0, *cuts, count])]


def random_instance(size, seed, variant):
    random = np.random.default_rng(seed)
    points = random.random((size, 2))
    matrix = np.linalg.norm(points[:, None] - points, axis=2)
    if "asymmetric" in variant:
        matrix *= random.uniform(0.7, 1.3, matrix.shape)
    loads, is_pickup = np.r_[0, random.integers(1, 10, size - 1)], np.arange(size) % 3 == 1
    opens = np.r_[0.2, random.uniform(1.6, 3, size - 1)]
    closes = np.r_[6, opens[1:] + random.uniform(0, 1, size - 1)]
    prizes, penalties = random.random((2, size)) * (np.arange(size) > 0)
    backhauls = {"demands": loads * ~is_pickup, "pickups": loads * is_pickup, "capacity": 14}
    parts = {
        "asymmetric": {},
        "capacity": {"demands": loads, "capacity": 18},
        "windows": {
            "time_windows": np.c_[opens, closes],
            "service_times": random.uniform(0, 0.3, size) * (loads > 0),
        },
        "fleet": {"vehicles": 2},
        "open": {"open_routes": True},
        "limit": {"max_length": 1.01 * (matrix[0] + matrix[:, 0]).max()},
        "backhauls": backhauls | {"linehauls_first": True},
        "mixed": backhauls | {"linehauls_first": False},
        "orienteering": {"scores": prizes, "max_length": 1.7, "vehicles": 1},
        "penalties": {"penalties": penalties / 2},
        "quota": {"scores": prizes, "min_score": 0.6 * prizes[1:].sum(), "vehicles": 1},
    }
    return matrix, {key: value for part in variant.split() for key, value in parts[part].items()}


VARIANTS = [
    "asymmetric capacity",
    "capacity windows fleet",
    "open capacity windows",
    "limit",
    "backhauls",
    "mixed",
    "asymmetric open backhauls limit windows",
    "orienteering",
    "orienteering windows",
    "penalties",
    "penalties quota",
]


@pytest.mark.parametrize("variant", [*VARIANTS, "penalties quota windows"])
@pytest.mark.parametrize("seed", range(3))
def test_search_finds_the_brute_force_optimum(ticking_clock, variant, seed):
    matrix, rules = random_instance(6, seed, variant)
    problem = vrp(matrix, metric="explicit", **rules)
    solutions = list(every_solution(6, optional=not problem.visits_all))[problem.visits_all :]
    costs = [cost(matrix, routes, rules) for routes in solutions]
    routes = search_routes(problem, seconds=100)
    assert (math.inf if routes is None else cost(matrix, routes, rules)) == pytest.approx(min(costs))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("size", [1, 2, 3, 40])
def test_each_stage_is_feasible_and_no_worse(ticking_clock, variant, size):
    matrix, rules = random_instance(size, size, variant.replace(" fleet", ""))
    problem = vrp(matrix, metric="explicit", **rules)
    start = [] if problem.maximise else search_routes(problem, seconds=0)
    descended = descend_routes(problem, start)
    searched = search_routes(problem, descended, seconds=40, workers=2)
    costs = [cost(matrix, routes, rules) for routes in (start, descended, searched)]
    assert math.inf > costs[0] >= costs[1] - 1e-9 >= costs[2] - 2e-9
    assert size < 40 or costs[2] < costs[0]


@pytest.mark.parametrize("workers", [1, 2])
def test_parts_keep_to_the_fleet_from_a_start_that_exceeds_it(ticking_clock, monkeypatch, workers):
    monkeypatch.setattr(annealing, "PART_CUSTOMERS", 25)
    matrix, rules = random_instance(120, 0, "capacity windows")
    savings = search_routes(vrp(matrix, metric="explicit", **rules), seconds=0)
    rules["vehicles"] = len(savings) + 1
    problem = vrp(matrix, metric="explicit", **rules)
    singles = [[node] for node in range(1, 120)]
    assert search_routes(problem, singles, seconds=0) == savings
    split = [[node] for route in savings[:3] for node in route] + savings[3:]
    routes = search_routes(problem, split, seconds=100, workers=workers)
    assert cost(matrix, routes, rules) < cost(matrix, savings, rules)


def test_ctrl_c_keeps_what_the_parts_have_found(ctrl_c_after):
    random = np.random.default_rng(0)
    problem = vrp(random.random((900, 2)), demands=np.arange(900) % 2, capacity=5)
    singles = [[node] for node in range(1, 900)]
    ctrl_c_after(10)
    routes = search_routes(problem, singles, seconds=60, workers=2)
    assert verify(problem, routes).feasible
    assert len(routes) < 800


@pytest.mark.parametrize(("deadline", "expected"), [(0.3, [[1, 2]]), (0.299, None)])
def test_a_deadline_can_be_met_exactly(ticking_clock, deadline, expected):
    matrix, windows = [[0, 0.1, 1], [1, 0, 0.2], [1, 1, 0]], [[0, 9], [0, 9], [0, deadline]]
    problem = vrp(matrix, metric="explicit", time_windows=windows)
    assert search_routes(problem, [[2], [1]], seconds=20) == expected


@pytest.mark.parametrize("opening", [0, 1.7e9])
def test_windows_may_be_instants_or_endless(ticking_clock, opening):
    windows = opening + np.array([[0, np.inf], [math.pi, math.pi], [0, np.inf]])
    problem = vrp([[0, 0], [3, 0], [3, 1]], time_windows=windows)
    assert search_routes(problem, [[2], [1]], seconds=20) == [[1, 2]]


@pytest.mark.parametrize(("open_routes", "expected"), [(True, [[1]]), (False, None)])
def test_an_open_route_need_not_get_home(ticking_clock, open_routes, expected):
    problem = vrp([[0, 0], [3, 0]], time_windows=[[0, 4], [0, 4]], open_routes=open_routes)
    assert search_routes(problem, seconds=20) == expected


def test_what_cannot_be_searched_is_refused():
    with pytest.raises(InputError, match="search_tour"):
        search_routes(RoutingInstance("", "tsp", np.zeros((2, 2))), seconds=0)
