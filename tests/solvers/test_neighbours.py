import math

import numpy as np
import pytest

from rl4co_like.problems import Distances
from rl4co_like.solvers.candidate_graph import candidates


@pytest.mark.parametrize(
    ("rounding", "length"), [("exact", 4.8284), ("nearest", 4), ("ceiling", 6), ("truncate1", 4.8)]
)
def test_each_rounding_rule(rounding, length):
    distances = Distances.of([[0, 0], [1, 1], [2, 0]], "euclidean", rounding)
    assert distances.tour_length(np.arange(3)) == pytest.approx(length, abs=1e-4)


@pytest.mark.parametrize(
    ("metric", "points", "length"),
    [
        ("geo", [[16.47, 96.10], [16.47, 94.44]], 153),
        ("att", [[0, 0], [10, 0]], 4),
        ("euclidean", [[0, 0, 0], [1, -2, 2]], 3),
        ("manhattan", [[0, 0, 0], [1, -2, 2]], 5),
        ("maximum", [[0, 0], [1, -2]], 2),
        ("great_circle", [[0, 135], [0, -135]], math.ceil(6371.0088 * math.pi / 2)),
        ("explicit", [[np.nan, 7], [9, np.inf]], 7),
    ],
)
def test_each_metric(metric, points, length):
    assert Distances.of(points, metric, "ceiling")(np.array([0]), np.array([1])) == length


@pytest.mark.parametrize("size", [2, 5, 100])
def test_a_duplicate_point_is_not_its_own_neighbour(size):
    distances = Distances.of(np.zeros((size, 2)), "euclidean", "exact")
    for node, neighbours in enumerate(candidates(distances, 8).tolist()):
        assert len(set(neighbours) - {node}) == len(neighbours) == min(8, size - 1)


@pytest.mark.parametrize("as_matrix", [False, True])
def test_candidates_link_distant_clusters(as_matrix):
    points = np.random.default_rng(0).random((200, 2)) + np.repeat([[0, 0], [50, 50]], 100, axis=0)
    distances = Distances.of(points, "euclidean", "exact")
    if as_matrix:
        distances = Distances.of(distances(*np.indices((200, 200))), "explicit", "exact")
    assert (candidates(distances, 8)[:100] >= 100).any()


@pytest.mark.parametrize("size", [9, 13, 97, 700])
def test_candidates_are_the_nearest_in_each_quadrant_and_then_of_all(size):
    points = np.random.default_rng(size).random((size, 2)) ** 3
    for node, found in enumerate(candidates(Distances.of(points), 8).tolist()):
        offsets = points - points[node]
        if np.sort(np.abs(offsets), axis=0)[1].min() < 1e-6:
            continue  # Noise decides the quadrant.
        others = np.argsort(np.hypot(*offsets.T))[1:]
        quadrants = (offsets[others] > 0) @ [1, 2]
        spread = [other for quadrant in range(4) for other in others[quadrants == quadrant][:2]]
        assert set(found) == set(list(dict.fromkeys([*spread, *others]))[:8])
