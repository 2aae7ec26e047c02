import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rl4co_like.formats import ROUNDINGS, RoutingInstance
from rl4co_like.solving import Verdict, verify

RECTANGLE = [[0, 0], [3, 0], [3, 4], [0, 4]]
TSP = RoutingInstance("rectangle", "tsp", RECTANGLE, "nearest")
CVRP = RoutingInstance("rectangle", "cvrp", RECTANGLE, "nearest", demands=[6, 4, 0, 5], capacity=10, depot=2)


def test_costs_worked_out_on_paper():
    assert verify(TSP, [0, 1, 2, 3]) == Verdict(14)
    assert verify(TSP, np.array([0, 2, 1, 3])) == Verdict(18)
    assert verify(CVRP, [[1, 0], [], [3]]) == Verdict(4 + 3 + 5 + 3 + 3)


@pytest.mark.parametrize(
    ("instance", "solution", "message"),
    [
        (TSP, [0, 1, 2], "node 3 (number 4 in the instance file) is never visited"),
        (TSP, [], "node 0 (number 1 in the instance file) is never visited"),
        (TSP, [0, 1, 2, 3, 0], "node 0 (number 1 in the instance file) is visited 2 times"),
        (TSP, [0, 1, 2, 4], "node 4 does not exist"),
        (TSP, [0, 1, 2, -1], "node -1 does not exist"),
        (TSP, [0, 1, 2, 3.5], "node 3.5 does not exist"),
        (CVRP, [0, 1, 3], "expected a list of nodes"),
        (CVRP, [[0, 1]], "node 3 (number 4 in the instance file) is never visited"),
        (CVRP, [[0, 1], [1, 3]], "node 1 (number 2 in the instance file) is visited 2 times"),
        (CVRP, [[0, 1, 2, 3]], "node 2 (number 3 in the instance file) is the depot"),
        (CVRP, [[1], [0, 3]], "route #2 exceeds the capacity 10: its load reaches 11 at node 3"),
    ],
)
def test_the_broken_rule_and_its_node_are_named(instance, solution, message):
    verdict = verify(instance, solution)
    assert not verdict.feasible
    assert message in verdict.violation


@pytest.mark.parametrize(
    ("demands", "capacity", "fits"),
    [([1] * 30, 30, True), ([500_000, 500_000], 10**6, True), ([500_000, 500_001], 10**6, False)],
)
def test_loads_are_exact(demands, capacity, fits):
    size = len(demands) + 1
    instance = RoutingInstance("x", "cvrp", np.zeros((size, 2)), demands=[0, *demands], capacity=capacity)
    assert verify(instance, [list(range(1, size))]).feasible is fits


POINTS = st.lists(st.tuples(st.integers(-999, 999), st.integers(-999, 999)), min_size=1, max_size=12)


@given(POINTS, st.sampled_from(ROUNDINGS), st.data())
def test_a_tours_cost_is_the_same_from_any_start_in_either_direction(points, rounding, data):
    instance = RoutingInstance("x", "tsp", points, rounding)
    tour = data.draw(st.permutations(range(len(points))))
    verdict = verify(instance, tour)
    assert verdict.feasible
    assert verdict == verify(instance, tour[::-1]) == verify(instance, tour[1:] + tour[:1])
    length = sum(math.dist(points[tour[step - 1]], points[node]) for step, node in enumerate(tour))
    assert verdict.cost == pytest.approx(length, abs=1e-6 if rounding == "exact" else len(points))
