"""The search for routes drops vehicles that plain annealing would keep, and restarts."""

from itertools import count

import numpy as np
import pytest

from rl4co_like.problems import RoutingInstance, verify
from rl4co_like.solvers import deadline
from rl4co_like.solvers.routes import annealing


@pytest.fixture(autouse=True)
def ticking_clock(monkeypatch):
    """A second is 400 looks at the clock, on any machine."""
    ticks = count()
    monkeypatch.setattr(deadline, "perf_counter", lambda: next(ticks) / 400)


def far_from_the_depot(demands, capacity, seed):
    """Another route costs more than any order of the visits can save."""
    points = np.vstack([[-10_000, 0], np.random.default_rng(seed).integers(0, 100, (len(demands), 2))])
    return RoutingInstance("far", "cvrp", points, "nearest", [0, *demands], capacity)


def count_routes(seed):
    """Of an instance whose demands fill nearly 98% of 12 vehicles, by construction."""
    shares = np.random.default_rng(seed).uniform(5, 10, (12, 4))
    demands = (shares / shares.sum(1, keepdims=True) * 980).astype(int).ravel()
    instance = far_from_the_depot(demands, 1000, seed)
    routes = annealing.anneal_routes(instance, seconds=1, seed=seed)
    assert verify(instance, routes).feasible
    return len(routes)


def test_a_tight_packing_is_found_only_by_dropping_a_route(monkeypatch):
    assert [count_routes(seed) for seed in range(4)] == [12] * 4
    monkeypatch.setattr(annealing, "MAX_FLEET_CUSTOMERS", 0)
    assert max(count_routes(seed) for seed in range(4)) > 12


@pytest.mark.parametrize("workers", [1, 2])
def test_a_route_that_cannot_be_dropped_comes_back(workers):
    instance = far_from_the_depot([4] * 20, 10, seed=0)
    routes = annealing.anneal_routes(instance, seconds=1, workers=workers)
    assert verify(instance, routes).feasible and len(routes) == 10


def test_restarts_share_the_time_and_keep_the_best(monkeypatch):
    instance, ends = far_from_the_depot(np.arange(20) % 5 + 1, 10, seed=0), []
    anneal = annealing._Rounds._anneal

    def noting(rounds, limit, end):
        anneal(rounds, limit, end)
        if end == 1:
            ends.append((limit.seconds, verify(instance, [trip.visits for trip in rounds.current]).cost))

    monkeypatch.setattr(annealing._Rounds, "_anneal", noting)
    routes = annealing.anneal_routes(instance, seconds=1)
    seconds, costs = zip(*ends, strict=True)
    assert seconds == pytest.approx([1 / 3] * 3, abs=0.03)
    assert verify(instance, routes).cost <= min(costs)
