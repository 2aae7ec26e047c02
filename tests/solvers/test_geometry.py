import numpy as np
import pytest

from rl4co_like.solvers.geometry import nearby_nodes, routes_length


@pytest.mark.parametrize(
    ("rounding", "length"), [("exact", 4.8284), ("nearest", 4), ("ceiling", 6), ("truncate1", 4.8)]
)
def test_each_rounding_rule(rounding, length):
    points = np.array([[0.0, 0], [1, 1], [2, 0]])
    assert routes_length(points, [[1, 2]], rounding) == pytest.approx(length, abs=1e-4)


@pytest.mark.parametrize("size", [2, 5, 100])
def test_a_duplicate_point_is_not_its_own_neighbour(size):
    for node, neighbours in enumerate(nearby_nodes(np.zeros((size, 2)), 8).tolist()):
        assert len(set(neighbours) - {node}) == len(neighbours) == min(8, size - 1)


def test_neighbours_reach_out_of_a_cluster():
    points = np.array([[-index, -index] for index in range(20)] + [[100, 100]], dtype=float)
    assert nearby_nodes(points, 8)[0].tolist() == [1, 2, 3, 4, 5, 6, 7, 20]
