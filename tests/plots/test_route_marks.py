"""What the envs' pictures show besides routes, on instances small enough to work out."""

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from tensordict import TensorDict

from rl4co_like.envs import get_env
from rl4co_like.plots.style import group_colour

PLACES = {"depot": [0.0, 0.0], "locs": [[1.0, 0.0], [0.0, 1.0]]}


def draw(name, actions, **entries):
    instance = TensorDict({key: torch.tensor([value]) for key, value in (PLACES | entries).items()}, [1])
    return get_env(name).render(instance, torch.tensor([actions]), Figure().subplots())


def turns(marks):
    """Where each arc begins and ends, in shares of a turn."""
    angles = [np.unwrap(np.arctan2(*path.vertices.T)) / (2 * np.pi) for path in marks.get_paths()]
    return np.array([(each[0] % 1, each[0] % 1 + each[-1] - each[0]) for each in angles])


def test_windows_are_arcs_of_the_depots_day():
    ax = draw("cvrptw", [1, 2, 0], demand=[0.1, 0.1], time_windows=[[100, 200], [110, 125], [160, np.inf]])
    assert turns(ax.collections[-1]) == pytest.approx(np.array([[0.1, 0.25], [0.6, 1]]))
    assert "100 to 200" in ax.get_xlabel()


def test_a_variant_without_windows_has_no_clocks():
    assert not draw("mtvrp", [1, 0], time_windows=[[0, np.inf]] * 2).get_xlabel()


def test_a_split_demand_is_shared_out_in_the_colours_of_its_routes():
    marks = draw("sdvrp", [0, 1, 2, 0, 0, 2], demand=[0.75, 1.0]).collections[-1]
    assert marks.get_offsets().tolist() == [[0, 1], [0, 1]]
    assert turns(marks) == pytest.approx(np.array([[0, 0.25], [0.25, 1]]))
    assert np.allclose(marks.get_edgecolor()[:, :3], [group_colour(0), group_colour(1)])


def test_technicians_keep_their_colours_when_one_is_idle():
    ax = draw("svrp", [1, 0, 0, 2], techs=[[2.0], [5.0], [9.0]], skills=[[2.0], [4.0]])
    assert [line.get_color() for line in ax.lines] == [group_colour(0), group_colour(2)]
    assert np.allclose(ax.collections[-1].get_edgecolor()[:, :3], [group_colour(0), group_colour(1)])
    assert ax.get_legend().get_texts()[2].get_text() == "level 9, cost 3"


def test_a_depot_has_the_colour_of_its_route():
    places = {"depot": [[0.0, 0.0], [3.0, 3.0]], "locs": [[1.0, 0.0], [2.0, 3.0], [0.0, 1.0], [3.0, 2.0]]}
    ax = draw("mdcpdp", [1, 3, 5, 1, 0, 2, 4], capacity=[1, 1], **places)
    depots, pickups = ax.collections[-2:]
    assert np.allclose(depots.get_facecolor()[:, :3], [line.get_color() for line in ax.lines])
    assert pickups.get_offsets().tolist() == places["locs"][:2]
