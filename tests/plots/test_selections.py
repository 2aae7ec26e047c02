"""Pictures of graphs, facilities, covers and packings."""

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from numpy import array

from rl4co_like.envs import get_env, get_env_class
from rl4co_like.errors import InputError
from rl4co_like.plots.graphs import draw_coverage, draw_facilities, draw_graph, spring_layout
from rl4co_like.plots.packing import draw_bins, draw_knapsack

PATH = np.array([[0, 1], [1, 2]]), np.array([2, -3])


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_cut_sets_its_sides_apart_and_states_its_weight(ax):
    assert draw_graph(*PATH, array([0, 1, 1]), np.ones(3), cut=True, ax=ax) is ax
    edges, nodes = ax.collections
    x = nodes.get_offsets()[:, 0]
    assert len(edges.get_segments()) == 2 and x[0] < 0 < min(x[1:])
    assert ax.get_title() == "3 nodes, 2 edges: a cut of weight 2"


def test_nodes_look_alike_exactly_within_a_group(ax):
    draw_graph(*PATH, array([0, 1, 0]), np.ones(3), cut=False, ax=ax)
    first, middle, last = map(tuple, ax.collections[-1].get_facecolors())
    assert first == last != middle and ax.get_title().endswith("2 colours")


def test_the_layout_keeps_two_cliques_apart():
    same = np.arange(10)[:, None] % 2 == np.arange(10) % 2
    points = spring_layout(10, np.argwhere(np.triu(same, 1)))
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    assert np.take_along_axis(same, distances.argsort(1)[:, :3], 1).all()
    assert 2 * distances[same].mean() < distances[~same].mean()


def test_points_are_joined_to_their_facilities(ax):
    points = np.array([[0, 0], [1, 0], [5, 5]])
    links, _, squares = draw_facilities(points, array([1, 1, 2]), ax=ax).collections
    assert np.array_equal([link[1] for link in links.get_segments()], points[[1, 1, 2]])
    assert np.array_equal(squares.get_offsets(), points[1:])


def test_an_item_has_the_colour_of_the_first_set_to_cover_it(ax):
    draw_coverage([array([0, 1]), array([1, 2]), array([3])], array([1, 2, 4, 8]), array([1, 0, 0]), ax=ax)
    colours = [bar.get_facecolor() for bar in ax.patches]
    assert colours[1] == colours[2] and len(set(colours)) == 3
    assert ax.get_title().endswith("2 chosen, covering weight 7 of 15")


def test_packed_items_stand_out(ax):
    left, packed = draw_knapsack(array([1, 2, 3]), array([4, 5, 6]), 4, array([2, 0, 0]), ax=ax).collections
    assert left.get_offsets().tolist() == [[2, 5]] and packed.get_offsets().tolist() == [[1, 4], [3, 6]]
    assert ax.get_title().endswith("value 10 at weight 4")


def test_items_are_stacked_in_their_bins_and_loose_ones_stand_alone(ax):
    bars = draw_bins(array([3, 5, 6, 2]), 10, array([0, 1, 0, -1]), ax=ax).patches
    assert [(round(bar.get_center()[0]), bar.get_y()) for bar in bars] == [(0, 6), (1, 0), (0, 0), (2, 0)]


@pytest.mark.parametrize(
    "name", ["flp", "mcp", "mis", "max_cut", "graph_coloring", "knapsack", "bin_packing"]
)
def test_the_smallest_instances_are_drawn(name, ax):
    env = get_env(name, **get_env_class(name).size_arguments(1), seed=0)
    assert env.render(env.generate(1), torch.tensor([[0]]), ax).has_data() and np.isfinite(ax.axis()).all()


@pytest.mark.parametrize("name", ["mcp", "knapsack"])
def test_an_action_that_is_no_node_is_refused(name, ax):
    env = get_env(name, seed=0)
    with pytest.raises(InputError, match="holds -1"):
        env.render(env.generate(1), torch.tensor([[-1]]), ax)
