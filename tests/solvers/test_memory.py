"""No search holds matrices of a large instance. NumPy reports its arrays to tracemalloc."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from rl4co_like.errors import InputError
from rl4co_like.problems import RoutingInstance, verify
from rl4co_like.solvers import checks, improve, initial_solution, search

SIZE = 1400
MATRIX_BYTES = 8 * SIZE**2
RANDOM = np.random.default_rng(0)
POINTS, DEMANDS = RANDOM.random((SIZE, 2)), np.r_[0, RANDOM.integers(1, 10, SIZE - 1)]


def with_peak(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("problem", "rules"),
    [
        ("cvrp", {"demands": DEMANDS, "capacity": 4000}),
        ("op", {"scores": DEMANDS, "max_length": 4}),
    ],
    ids=["few long routes", "optional visits"],
)
def test_large_instances_are_searched(ticking_clock, problem, rules):
    instance = RoutingInstance("large", problem, POINTS, **rules)
    _, start = initial_solution(instance)
    solution, peak = with_peak(lambda: search(instance, start, seconds=20))
    before, after = verify(instance, start), verify(instance, solution)
    assert peak < MATRIX_BYTES and after.feasible
    assert after.cost > before.cost if instance.maximise else after.cost < before.cost


def test_a_fleet_too_small_for_the_savings_routes_is_reached(ticking_clock):
    instance = RoutingInstance("large", "cvrp", POINTS, demands=DEMANDS, capacity=20)
    _, start = initial_solution(instance)
    instance = replace(instance, vehicles=len(start) - 2)
    routes, peak = with_peak(lambda: search(instance, start, seconds=30))
    assert peak < MATRIX_BYTES and verify(instance, routes).feasible


def test_a_large_descent_improves():
    instance = RoutingInstance("large", "vrp", POINTS, demands=DEMANDS, capacity=100, open_routes=True)
    _, start = initial_solution(instance)
    routes, peak = with_peak(lambda: improve(instance, start))
    assert peak < MATRIX_BYTES and verify(instance, routes).feasible
    assert verify(instance, routes).cost < 0.99 * verify(instance, start).cost


@pytest.mark.parametrize(("symmetric", "copies"), [(True, 0), (False, 1)])
def test_a_tour_copies_its_matrix_only_for_reduced_costs(ticking_clock, monkeypatch, symmetric, copies):
    matrix = RANDOM.integers(1, 999, (400, 400)).astype(float)
    matrix = matrix + matrix.T if symmetric else matrix
    instance = RoutingInstance("matrix", "atsp", metric="explicit", weights=matrix * (1 - np.eye(400)))
    in_one_block = search(instance, seconds=5)
    monkeypatch.setattr(checks, "BLOCK_ENTRIES", 4000)
    tour, peak = with_peak(lambda: search(instance, seconds=5))
    assert peak < (copies + 0.7) * matrix.nbytes and tour == in_one_block


def test_reduced_costs_beyond_the_budget_are_refused():
    points = np.random.default_rng(0).random((12_000, 2))
    with pytest.raises(InputError, match="12,000 cities"):
        search(RoutingInstance("one way", "atsp", points, fixed_edges=[[0, 1]]), seconds=1)
