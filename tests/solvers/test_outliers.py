"""A few huge numbers must not blind a search to the rest. Each is held to a twin with moderate numbers."""

from itertools import chain

import numpy as np
import pytest

from rl4co_like.problems import RoutingInstance, verify
from rl4co_like.solvers import improve, search
from rl4co_like.solvers.tsp import improve_tour, search_tour

SIZE = 50
RANDOM = np.random.default_rng(1)
POINTS = RANDOM.random((SIZE, 2)) * 100
MATRIX = np.linalg.norm(POINTS[:, None] - POINTS, axis=2)
ONE_WAY = MATRIX * RANDOM.uniform(0.8, 1.2, MATRIX.shape)
LOADS = {"demands": np.r_[0, RANDOM.integers(1, 10, SIZE - 1)], "capacity": 40}
OPENS = np.r_[0, RANDOM.uniform(150, 600, SIZE - 1)]
WINDOWS = np.c_[OPENS, np.r_[np.inf, OPENS[1:] + 150]]
SCORES = np.r_[0, RANDOM.uniform(1, 20, SIZE - 1)]
MANY_ARCS = np.triu(RANDOM.random((SIZE, SIZE)) < 0.4, 2) & (np.arange(SIZE) > 0)[:, None]
MANY_ARCS |= MANY_ARCS.T
SINGLES = [[node] for node in range(1, SIZE)]


def changed(values, where, value):
    values = np.array(values, dtype=float)
    values[where] = value
    return values


def matrix_of(weights):
    return {"metric": "explicit", "weights": weights}


def far_node(big):
    return changed(POINTS, (7, 0), -big)


# For each case: the problem, its fields for a given huge number, and how many of those the objective holds.
CASES = {
    "one arc": ("cvrp", lambda big: LOADS | matrix_of(changed(MATRIX, (3, 9), big)), 0),
    "many arcs": ("cvrp", lambda big: LOADS | matrix_of(changed(MATRIX, MANY_ARCS, big)), 0),
    "far customer": ("cvrp", lambda big: LOADS | {"coordinates": far_node(big)}, 2),
    "arcs with windows": (
        "cvrptw",
        lambda big: LOADS | {"time_windows": WINDOWS} | matrix_of(changed(MATRIX, MANY_ARCS, big)),
        0,
    ),
    "late window": (
        "cvrptw",
        lambda big: LOADS | {"coordinates": POINTS, "time_windows": changed(WINDOWS, 7, [big - 9, big])},
        0,
    ),
    "penalty": ("vrp", lambda big: {"coordinates": POINTS, "penalties": changed(SCORES, 7, big)}, 0),
    "score": (
        "op",
        lambda big: {"coordinates": POINTS, "scores": changed(SCORES, 7, big), "max_length": 300},
        1,
    ),
    "far score": ("op", lambda big: {"coordinates": far_node(big), "scores": SCORES, "max_length": 300}, 0),
    "least score": (
        "vrp",
        lambda big: {
            "coordinates": POINTS,
            "scores": changed(SCORES, 7, big - 300),
            "penalties": SCORES / 9,
            "min_score": big,
        },
        0,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_routes(ticking_clock, case):
    problem, fields, count = CASES[case]

    def cost(big):
        instance = RoutingInstance(case, problem, **fields(big))
        start = SINGLES if instance.has_routes else [0]
        verdict = verify(instance, search(instance, start, seconds=60))
        assert verdict.feasible
        return verdict.cost - count * big

    moderate = cost(2000)
    assert [cost(1e12), cost(1e15)] == pytest.approx([moderate] * 2, rel=0.04)


def test_tiny_gaps_do_not_make_outliers_of_the_other_arcs(ticking_clock):
    def cost(gap):
        points = changed(POINTS, slice(2, None, 2), POINTS[1:-1:2] + gap)
        instance = RoutingInstance("twins", "cvrp", points, **LOADS)
        return verify(instance, search(instance, SINGLES, seconds=60)).cost

    assert cost(1e-10) == pytest.approx(cost(1e-2), rel=0.005)


def test_the_compiled_descent_sees_past_a_far_customer():
    def cost(big):
        instance = RoutingInstance("far", "cvrp", far_node(big), **LOADS)
        routes = improve(instance, SINGLES)
        assert sorted(chain(*routes)) == list(range(1, SIZE))
        return verify(instance, routes).cost - 2 * big

    assert cost(1e15) == pytest.approx(cost(2000), rel=0.08)


@pytest.mark.parametrize("matrix", [MATRIX / 100, ONE_WAY / 100], ids=["symmetric", "asymmetric"])
@pytest.mark.parametrize("where", [([3, 9], [9, 3]), MANY_ARCS, "node 7"], ids=["one", "many", "unavoidable"])
def test_tours_in_a_matrix(ticking_clock, matrix, where):
    if isinstance(where, str):
        where = (np.arange(SIZE) == 7) ^ (np.arange(SIZE) == 7)[:, None]

    def cost(big):
        costs = changed(matrix * 8, where, big)
        tour = search_tour(costs, np.arange(SIZE), seconds=60, metric="explicit")
        return np.sort(costs[tour, np.roll(tour, -1)] % big).sum()

    assert cost(1e15) == pytest.approx(cost(1000), rel=0.02)


def test_a_tour_with_a_far_city(ticking_clock):
    points = np.random.default_rng(0).random((300, 2)) * 100

    def costs(big):
        cities = changed(points, (7, 0), -big)
        for tour in (improve_tour(cities, np.arange(300)), search_tour(cities, np.arange(300), seconds=60)):
            yield np.sort(np.linalg.norm(cities[tour] - cities[np.roll(tour, 1)], axis=1))[:-2].sum()

    assert [*costs(1e15)] == pytest.approx([*costs(2000)], rel=0.04)
