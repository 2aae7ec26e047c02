"""What a picture adds for depots, vehicle types, backhauls, prizes and pairs."""

import matplotlib.pyplot as plt
import pytest

from rl4co_like.plots.routes import draw
from rl4co_like.problems import RoutingInstance, VehicleType

POINTS = [[0, 0], [3, 0], [3, 4], [0, 4], [1, 2]]


@pytest.fixture
def picture():
    figure, ax = plt.subplots()

    def picture(problem, solution, **rules):
        draw(RoutingInstance("five", problem, POINTS, **rules), solution, ax)
        return ax

    yield picture
    plt.close(figure)


def marked(ax):
    """The places in each group of markers."""
    return [each.get_offsets().tolist() for each in ax.collections]


def test_a_route_joins_its_own_depot_and_idle_depots_show(picture):
    ax = picture("mtvrp", [[], [1, 2, 4]], fleet=[VehicleType(1, depot=0), VehicleType(1, depot=3)])
    assert ax.lines[0].get_xydata().tolist() == [POINTS[node] for node in (3, 1, 2, 4, 3)]
    assert marked(ax)[-1] == [POINTS[3], POINTS[0], POINTS[3]]


def test_routes_share_the_colour_of_their_type(picture):
    ax = picture("hfvrp", [[1], [2], [3, 4]], fleet=[VehicleType(2, 5), VehicleType(1, 9, fixed_cost=7)])
    first, second, third = (line.get_color() for line in ax.lines)
    assert first == second != third
    texts = [text.get_text() for text in ax.get_legend().get_texts()]
    assert texts == ["2 with capacity 5", "1 with capacity 9, fixed cost 7"]


@pytest.mark.parametrize(
    ("problem", "rules"),
    [("mtvrp", {"pickups": [0, 0, 1, 1, 0], "capacity": 2}), ("pdptw", {"pairs": [[2, 1], [3, 4]]})],
)
def test_pickups_are_hollow(picture, problem, rules):
    assert marked(picture(problem, [[2, 1, 3, 4]], **rules))[-1] == [POINTS[2], POINTS[3]]


def test_customers_that_are_left_out_show_their_prizes(picture):
    ax = picture("pcvrptw", [[1, 2]], penalties=[0, 5, 5, 1, 9])
    small, large = ax.collections[-1].get_sizes()
    assert marked(ax)[-1] == POINTS[3:] and small < large


def test_a_path_does_not_return(picture):
    assert picture("shpp", [0, 1, 2, 3, 4]).lines[0].get_xydata().tolist() == POINTS
