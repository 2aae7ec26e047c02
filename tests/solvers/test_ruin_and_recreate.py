"""The compiled search under fleets, durations and other metrics, held to the verifier."""

import copy
from dataclasses import replace
from itertools import combinations_with_replacement, pairwise, permutations

import numpy as np
import pytest

from rl4co_like.errors import InputError
from rl4co_like.problems import RoutingInstance, VehicleType, verify
from rl4co_like.solvers import improve, initial_solution, search
from rl4co_like.solvers.routes import annealing, model, steps
from rl4co_like.solvers.routes.construction import first_trips, mend
from rl4co_like.solvers.routes.state import Search
from rl4co_like.solvers.routes.trips import to_routes, to_trips

VARIANTS = [
    "mixed",
    "mixed windows",
    "mixed limit open",
    "depots",
    "depots windows duration",
    "depots asymmetric penalties",
    "mixed backhauls linehaul",
    "mixed both",
    "min_max",
    "min_max windows",
]


def random_instance(customers, seed, variant, count):
    """With three types of `count` vehicles each."""
    random, parts = np.random.default_rng(seed), variant.split()
    depots = [0, 1, 1] if "depots" in parts else [0, 0, 0]
    size = customers + depots[-1] + 1
    points, is_customer = random.random((size, 2)), np.arange(size) > depots[-1]
    loads, is_pickup = random.integers(1, 10, size) * is_customer, np.arange(size) % 3 == 0
    opens = random.uniform(1.5, 4, size) * is_customer
    matrix = np.linalg.norm(points[:, None] - points, axis=2) * random.uniform(0.5, 1.5, (size, size))
    rules = {
        "windows": {
            "time_windows": np.c_[opens, np.where(is_customer, opens + random.random(size), 9)],
            "service_times": 0.1 * is_customer,
        },
        "open": {"open_routes": True},
        "asymmetric": {"metric": "explicit", "weights": matrix},
        "penalties": {"penalties": random.random(size) * is_customer},
        "backhauls": {"demands": loads * ~is_pickup, "pickups": loads * is_pickup},
        "linehaul": {"needs_linehaul": True},
        "both": {"pickups": random.integers(0, 9, size) * is_customer, "linehauls_first": False},
        "min_max": {"min_max": True},
    }
    limits = {
        "max_length": 1.3 if "limit" in parts else None,
        "max_duration": 2.5 if "duration" in parts else None,
    }
    fleet = [VehicleType(count, 12 + 5 * kind, depot, **limits) for kind, depot in enumerate(depots)]
    if "mixed" in parts:
        fleet = [
            replace(each, fixed_cost=0.2 * kind, unit_cost=1 + kind / 4) for kind, each in enumerate(fleet)
        ]
    if "min_max" in parts:
        fleet = [replace(each, speed=2 - kind / 2) for kind, each in enumerate(fleet)]
    fields = {"demands": loads} | {key: value for part in parts for key, value in rules.get(part, {}).items()}
    return RoutingInstance("", "vrp", points, fleet=tuple(fleet), **fields)


def cost(instance, routes):
    verdict = None if routes is None else verify(instance, routes)
    return verdict.cost if verdict and verdict.feasible else np.inf


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("seed", range(2))
def test_search_finds_the_brute_force_optimum(ticking_clock, variant, seed):
    instance = random_instance(4, seed, variant, count=1)
    customers = range(len(instance.depots), instance.size)
    optimum = min(
        cost(instance, [list(order[start:stop]) for start, stop in pairwise([0, *cuts, visits])])
        for visits in ([4] if instance.visits_all else range(5))
        for order in permutations(customers, visits)
        for cuts in combinations_with_replacement(range(visits + 1), 2)
    )
    assert cost(instance, search(instance, seconds=100)) == pytest.approx(optimum)


@pytest.mark.parametrize("variant", VARIANTS)
def test_hot_steps_keep_every_rule_and_an_exact_account(variant):
    instance = random_instance(60, 0, variant, count=9)
    worker = Search(model.Model(instance), np.random.default_rng(0))
    worker.load(first_trips(worker))
    mend(worker)
    costs = [cost(instance, to_routes(instance, worker.best()))]
    for _ in range(15):
        assert steps.anneal(worker.state, 100, 3 * worker.state["scale"]) > 0
        costs.append(cost(instance, to_routes(instance, worker.current())))
        assert costs[-1] == pytest.approx(worker.rank()[-2 if instance.min_max else -1])
        assert cost(instance, to_routes(instance, worker.best())) <= min(costs) + 1e-9


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_stage_is_no_worse_with_workers_in_parts(ticking_clock, monkeypatch, variant):
    monkeypatch.setattr(annealing, "PART_CUSTOMERS", 10)
    monkeypatch.setattr(annealing, "PART_ROUTES", 2)
    instance = random_instance(60, 1, variant, count=9)
    _, first = initial_solution(instance)
    descended = improve(instance, first)
    searched = search(instance, descended, seconds=100, workers=3)
    assert np.inf > cost(instance, first) >= cost(instance, descended) >= cost(instance, searched)
    assert cost(instance, searched) < cost(instance, first)


@pytest.mark.parametrize("cached", [0, 100])
@pytest.mark.parametrize(
    ("metric", "rounding"),
    [("euclidean", "floor"), ("euclidean", "ceiling"), ("manhattan", "exact"), ("great_circle", "truncate1")],
)
def test_compiled_lengths_are_the_verifiers(monkeypatch, cached, metric, rounding):
    monkeypatch.setattr(model, "MAX_CACHED_NODES", cached)
    points = np.random.default_rng(0).random((40, 2)) * 60
    instance = RoutingInstance("", "cvrp", points, rounding, np.arange(40) % 5, 20, metric=metric)
    worker = Search(model.Model(instance), np.random.default_rng(0))
    routes = to_routes(instance, first_trips(worker))
    assert worker.rank()[-1] == pytest.approx(cost(instance, routes), rel=1e-12)


def test_a_route_of_thousands_is_improved(ticking_clock):
    instance = RoutingInstance("", "vrp", np.random.default_rng(0).random((2000, 2)), vehicles=1)
    start = search(instance, seconds=0)
    assert cost(instance, search(instance, start, seconds=30)) < 0.98 * cost(instance, start) < np.inf


def test_a_fleet_that_must_be_filled_exactly_is(ticking_clock):
    random = np.random.default_rng(0)
    cuts = np.sort([random.choice(np.arange(1, 50), 5, replace=False) for _ in range(12)])
    demands = np.r_[0, np.diff(cuts, prepend=0, append=50).ravel()]
    instance = RoutingInstance("", "cvrp", random.random((73, 2)), demands=demands, capacity=50, vehicles=12)
    assert not verify(instance, initial_solution(instance)[1]).feasible
    assert verify(instance, search(instance, seconds=30)).feasible


def test_max_iterations_bounds_the_improving_steps():
    instance = RoutingInstance("", "vrp", np.random.default_rng(0).random((200, 2)))
    singles = [[node] for node in range(1, 200)]
    counts = [len(improve(instance, singles, max_iterations=limit)) for limit in (0, 1, None)]
    assert counts[0] == 199 > counts[1] > 170 and counts[2] < 20


def test_a_path_keeps_its_ends(ticking_clock):
    instance = RoutingInstance("", "shpp", np.random.default_rng(0).random((7, 2)))
    optimum = min(cost(instance, [0, *order, 6]) for order in permutations(range(1, 6)))
    first = improve(instance, initial_solution(instance)[1])
    assert cost(instance, search(instance, first, seconds=20)) == pytest.approx(optimum)


def test_routes_beyond_the_fleet_and_copies_of_addresses_are_refused():
    instance = random_instance(4, 0, "mixed", count=1)
    with pytest.raises(InputError, match="3 vehicles"):
        to_trips(instance, [[1], [2], [3], [4]])
    with pytest.raises(TypeError, match="addresses"):
        copy.deepcopy(Search(model.Model(instance), np.random.default_rng(0)))
