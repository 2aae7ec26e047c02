"""The search for pickups and deliveries, against every set of routes of tiny instances."""

from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pytest

from rl4co_like.problems import RoutingInstance, verify
from rl4co_like.solvers.routes import pairs


def random_instance(seed, count=3, **rules):
    """Each request can be served alone. The depot is any node."""
    random, size = np.random.default_rng(seed), 2 * count + 1
    depot, *nodes = random.permutation(size).tolist()
    pickups, deliveries = nodes[:count], nodes[count:]
    demands, windows = np.zeros(size), np.tile([0.0, 1000], (size, 1))
    demands[pickups] = random.integers(1, 8, count)
    windows[pickups] = 15 + random.integers(0, 8 * count, (count, 1)) + [0, 6]
    windows[deliveries, 1] = windows[pickups, 0] + 20 + random.integers(0, 20, count)
    rules = {"coordinates": random.integers(0, 20, (size, 2)), "time_windows": windows} | rules
    return RoutingInstance(
        "a",
        "pdptw",
        demands=demands,
        capacity=10,
        depot=depot,
        pairs=np.c_[pickups, deliveries],
        service_times=3 * (np.arange(size) != depot),
        speed=2,
        **rules,
    )


def rank(instance, routes):
    verdict = verify(instance, routes)
    return instance.rank(routes, verdict.cost) if verdict.feasible else None


def best_rank(instance):
    found = []
    for order in permutations(instance.pairs.ravel().tolist()):
        if all(order.index(pickup) < order.index(delivery) for pickup, delivery in instance.pairs.tolist()):
            for cuts in (each for count in range(3) for each in combinations((2, 4), count)):
                found.append(rank(instance, [each.tolist() for each in np.split(np.array(order), cuts)]))
    return min(filter(None, found), default=None)


def one_way_costs(seed):
    """Far from the triangle inequality."""
    weights = np.random.default_rng(seed).choice([1, 2, 3, 25], (7, 7)) * (1 - np.eye(7))
    return {"coordinates": None, "metric": "explicit", "weights": weights}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["vehicles first", "length", "one vehicle", "matrix", "no windows"])
def test_the_search_finds_the_optimum(kind, seed):
    rules = {
        "vehicles first": {"vehicles_first": True},
        "length": {"rounding": "truncate1"},
        "one vehicle": {"vehicles": 1},
        "matrix": one_way_costs(seed),
        "no windows": {"time_windows": None},
    }
    instance = random_instance(seed, **rules[kind])
    routes, best = pairs.search(instance, seconds=0.03), best_rank(instance)
    assert routes is None if best is None else rank(instance, routes) == pytest.approx(best)


def test_each_stage_is_feasible_and_no_worse_with_many_routes():
    instance = random_instance(0, count=60, vehicles_first=True)
    windows = instance.time_windows.copy()
    windows[instance.pairs.T] = [[[0, 40]], [[0, 60]]]
    instance = replace(instance, time_windows=windows)
    first = pairs.initial_solution(instance)[1]
    improved = pairs.improve(instance, first, max_iterations=50)
    found = pairs.search(instance, improved, seconds=0.1, workers=2)
    assert rank(instance, first) > rank(instance, improved) >= rank(instance, found) and len(found) > 8
    assert (
        pairs.search(instance, first, seconds=0) == first == pairs.improve(instance, first, max_iterations=0)
    )
    tight = replace(instance, vehicles=len(first) - 1, vehicles_first=False)
    assert verify(tight, pairs.search(tight, first, seconds=0.2)).feasible


def test_a_request_that_nobody_can_serve_gives_no_solution():
    windows = [[0, 99], [10, 10], [0, 11]]
    late = RoutingInstance("a", "pdptw", [[0, 0], [5, 0], [0, 5]], pairs=[[1, 2]], time_windows=windows)
    assert pairs.initial_solution(late)[1] == [[1, 2]] and pairs.search(late, seconds=0.01) is None
