import dataclasses

import numpy as np
import pytest

from rl4co_like.errors import InputError
from rl4co_like.formats import RoutingInstance
from rl4co_like.problems import Distances

TRIANGLE = [[0, 0], [1, 1], [2, 0]]


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [("exact", pytest.approx(4.8284, abs=1e-4)), ("nearest", 4), ("ceiling", 6), ("truncate1", 4.8)],
)
def test_rounding_rules(rounding, expected):
    instance = RoutingInstance("triangle", "tsp", TRIANGLE, rounding)
    assert instance.distances.total([0, 1, 2], [1, 2, 0]) == expected


def test_halves_round_up():
    instance = RoutingInstance("line", "tsp", [[0, 0], [0.5, 0], [2.5, 0]], "nearest")
    assert instance.distances(origins=0, destinations=[1, 2]).tolist() == [1, 3]


def test_tenths_add_up_exactly():
    assert Distances.of([[0, 0], [0.1, 0], [0.3, 0]], rounding="truncate1").total([0, 1], [1, 2]) == 0.3


def test_distances_broadcast():
    nodes = np.arange(3)
    matrix = RoutingInstance("triangle", "tsp", TRIANGLE, "ceiling").distances(nodes[:, None], nodes)
    assert matrix.tolist() == [[0, 2, 2], [2, 0, 2], [2, 2, 0]]


def test_an_instance_is_a_frozen_copy():
    points = np.array(TRIANGLE, dtype=np.float64)
    instance = RoutingInstance("triangle", "cvrp", points, demands=[1.0, 0, 2], capacity=2, depot=1)
    points[0] = 9
    assert instance.coordinates.tolist() == TRIANGLE
    assert instance.demands.dtype == np.int64
    with pytest.raises(ValueError, match="read-only"):
        instance.coordinates[0] = 9
    with pytest.raises(dataclasses.FrozenInstanceError):
        instance.capacity = 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problem": "cvpr"}, "did you mean 'cvrp'"),
        ({"problem": "tsp"}, "no demands"),
        ({"rounding": "down"}, "unknown rounding"),
        ({"coordinates": np.zeros((0, 2))}, "1 to 1,000,000 nodes"),
        ({"coordinates": np.zeros((3, 4))}, "shape"),
        ({"coordinates": [[0, 0], [1], [2, 0]]}, "array of numbers"),
        ({"coordinates": [[0, 0], [1, np.nan], [2, 0]]}, "finite"),
        ({"coordinates": [[0, 0], [1, np.inf], [2, 0]]}, "finite"),
        ({"demands": None}, "needs demands"),
        ({"demands": [0, 1]}, r"shape \[3\]"),
        ({"demands": [0, 1, 1.5]}, "whole numbers"),
        ({"demands": [0, 1, 3]}, "node 2 has demand 3"),
        ({"demands": [0, -1, 2]}, "node 1 has demand -1"),
        ({"capacity": 0}, "capacity"),
        ({"depot": 1}, "node 1 is the depot"),
        ({"depot": 3}, "depot 3"),
        ({"identifiers": [1, 2, 2]}, "consecutive"),
    ],
)
def test_bad_fields_are_refused(change, message):
    fields = {"name": "x", "problem": "cvrp", "coordinates": TRIANGLE, "demands": [0, 1, 2], "capacity": 2}
    with pytest.raises(InputError, match=message):
        RoutingInstance(**fields | change)
