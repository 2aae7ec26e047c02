"""A format's rounding rule gives way to exact lengths where it would swallow the distances."""

import math
from itertools import permutations

import numpy as np
import pytest

from rl4co_like.formats import read_instance
from rl4co_like.solving import solve, verify


def tsplib(points, weight_type="EUC_2D", more=""):
    rows = "".join(f"{number} {x} {y}\n" for number, (x, y) in enumerate(points, start=1))
    return f"DIMENSION : {len(points)}\nEDGE_WEIGHT_TYPE : {weight_type}\nNODE_COORD_SECTION\n{rows}{more}"


def length(points, tour):
    return sum(math.dist(points[a], points[b]) for a, b in zip(tour, [*tour[1:], tour[0]], strict=True))


@pytest.mark.parametrize("weight_type", ["EUC_2D", "CEIL_2D"])
@pytest.mark.parametrize("side", [0.01, 0.4, 1, 3])
def test_small_coordinates_are_solved_exactly(write, weight_type, side):
    points = (np.random.default_rng(0).random((7, 2)) * side).tolist()
    result = solve(write(tsplib(points, weight_type)), use_policy=False, time_limit=0.02)
    optimum = min(length(points, [0, *rest]) for rest in permutations(range(1, 7)))
    assert (result.instance.rounding, result.cost) == ("exact", pytest.approx(optimum))


def test_a_rule_that_is_asked_for_holds(read):
    assert verify(read(tsplib([(0.1, 0.1), (0.2, 0.3), (0.3, 0.1)]), rounding="nearest"), [0, 1, 2]).cost == 0


def test_a_grid_whose_diagonals_would_shrink_is_exact_until_it_is_scaled_up(read):
    grid = np.array([(x, y) for x in range(10) for y in range(10) if (x + y) % 2])
    assert [read(tsplib(grid * scale)).rounding for scale in (1, 100)] == ["exact", "nearest"]


def test_places_in_one_town_are_not_rounded_up_to_kilometres(read):
    places = 48.1 + np.random.default_rng(0).integers(0, 2, (30, 2)) / 100
    assert read(tsplib(places, "GEO")).rounding == "exact"


def test_a_window_is_not_met_by_cutting_travel_times(read):
    rules = "CAPACITY : 9\nDEMAND_SECTION\n1 0\n2 1\n3 1\nDEPOT_SECTION\n1\n-1\n"
    windows = "TIME_WINDOW_SECTION\n1 0 99\n2 0 99\n3 0 6.6\n"
    instance = read(tsplib([(0, 0), (3.09, 0), (3.09, 3.59)], more=rules + windows))
    assert not verify(instance, [[1, 2]]).feasible and verify(instance, [[2, 1]]).feasible


def test_golden_9_is_exact(shared):
    assert read_instance(shared / "instances/golden/Golden_9.vrp").rounding == "exact"
