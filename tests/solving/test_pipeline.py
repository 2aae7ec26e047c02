import signal
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

from rl4co_like.errors import InputError, InvalidSolutionError
from rl4co_like.formats import ROUNDINGS, RoutingInstance, read_solution
from rl4co_like.solving import Solver, solve

pytestmark = pytest.mark.usefixtures("construction")

RECTANGLE = [(0, 0), (3, 0), (3, 4), (0, 4)]


def test_no_time_means_no_search(construction, write_instance):
    received = []
    construction.construct = lambda instance, policy, seed: received.append((policy, seed)) or [0, 2, 1, 3]
    result = solve(write_instance(RECTANGLE), policy="mine", time_limit=0, seed=5)
    assert (received, result.start) == ([("mine", 5)], "policy mine")
    assert (result.name, result.problem, result.size, result.feasible) == ("tiny", "tsp", 4, True)
    assert (result.solution, result.cost, result.policy_cost) == ([0, 2, 1, 3], 18, 18)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_search_uncrosses_a_tour(construction, write_instance, rounding):
    construction.construct = lambda *_: [0, 2, 1, 3]
    result = solve(write_instance(RECTANGLE), time_limit=0.05, rounding=rounding)
    assert (result.policy_cost, result.cost, result.feasible) == (18, 14, True)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_search_with_a_depot_that_is_not_first(construction, write_instance, rounding):
    construction.construct = lambda *_: [[0], [1], [3]]
    path = write_instance(RECTANGLE, demands=[6, 4, 0, 5], capacity=10, depot=2)
    result = solve(path, time_limit=0.2, rounding=rounding)
    assert (result.policy_cost, result.cost) == (24, 18)
    assert sorted(map(sorted, result.solution)) == [[0, 1], [3]]


@pytest.mark.parametrize("problem", ["tsp", "cvrp"])
@pytest.mark.parametrize(
    ("points", "cost"), [(RECTANGLE[:1], 0), (RECTANGLE[:2], 6), (RECTANGLE[:3], 12), ([(7, 7)] * 5, 0)]
)
def test_degenerate_instances(write_instance, tmp_path, problem, points, cost):
    demands = [0] + [1] * (len(points) - 1) if problem == "cvrp" else None
    result = solve(write_instance(points, demands, capacity=9), time_limit=0.02)
    assert (result.problem, result.feasible, result.cost) == (problem, True, cost)
    result.write(tmp_path / "answer")
    assert read_solution(tmp_path / "answer", result.instance).solution == result.solution


def test_a_worse_or_infeasible_search_result_is_dropped(construction, replace_search, write_instance):
    construction.construct = lambda *_: [0, 1, 2, 3]
    path = write_instance(RECTANGLE)
    replace_search(lambda *_, **__: [0, 2, 1, 3])
    assert solve(path).solution == [0, 1, 2, 3]
    replace_search(lambda *_, **__: [0, 1, 2])
    with pytest.warns(RuntimeWarning, match="node 3 .* never visited"):
        assert solve(path).solution == [0, 1, 2, 3]


def test_fewer_vehicles_beat_a_shorter_start_where_they_come_first(replace_search, monkeypatch):
    points, windows = [(0, 0), (1, 0), (2, 0), (-1, 0), (-2, 0)], [(0, 99)] * 5
    rules = {"demands": [0, 1, 0, 1, 0], "capacity": 2, "time_windows": windows, "pairs": [(1, 2), (3, 4)]}
    instance = RoutingInstance("line", "pdptw", points, vehicles_first=True, **rules)
    monkeypatch.setattr("rl4co_like.solving.pipeline.initial_solution", lambda _: ("apart", [[1, 2], [3, 4]]))
    replace_search(lambda *_, **__: [[1, 3, 2, 4]])
    result = Solver(use_policy=False).solve(instance)
    assert (result.policy_cost, result.cost, result.solution) == (8, 12, [[1, 3, 2, 4]])


def test_the_policy_is_not_trusted(construction, write_instance):
    construction.construct = lambda *_: [0, 1, 2]
    result = solve(write_instance(RECTANGLE), policy="tsp", time_limit=0)
    assert not result.feasible
    assert "never visited" in result.violation
    shipped = solve(write_instance(RECTANGLE), time_limit=0)
    assert (shipped.feasible, shipped.start) == (True, "rule greedy edges")
    construction.construct = lambda *_: [0, 1, 2, 4]
    with pytest.raises(InvalidSolutionError, match="node 4 does not exist"):
        solve(write_instance(RECTANGLE), policy="tsp")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_limit": -1}, "time limit"),
        ({"time_limit": float("nan")}, "time limit"),
        ({"time_limit": float("inf")}, "time limit"),
        ({"time_limit": "3"}, "time limit"),
        ({"seed": -1}, "seed"),
        ({"seed": 2**32}, "seed"),
        ({"rounding": "neerest"}, "did you mean 'nearest'"),
        ({"policy": "tsp", "use_policy": False}, "use_policy is False"),
        ({"policy": 3}, "policy must be"),
        ({"capacity": 3}, "capacity applies to cvrp"),
        ({"problem": "jsp"}, "unknown problem 'jsp'"),
    ],
)
def test_bad_options(towns, options, message):
    with pytest.raises(InputError, match=message):
        solve(towns, **options)


def test_every_family_is_drawn(examples, tmp_path):
    figures = plt.get_fignums()
    for path in examples.iterdir():
        result = solve(path, time_limit=0)
        assert result.figure().axes[0].get_title().startswith(f"{path.stem}: ")
    result.plot(tmp_path / "new/picture.png")
    assert (tmp_path / "new/picture.png").read_bytes().startswith(b"\x89PNG")
    assert plt.get_fignums() == figures


def test_routes_on_a_matrix_start_from_a_rule_and_are_drawn_with_their_nodes():
    weights = np.abs(np.subtract.outer(*[[1.0, 0, -1]] * 2))
    instance = RoutingInstance(
        "line", "cvrp", None, "nearest", [1, 0, 1], 1, 1, metric="explicit", weights=weights
    )
    result = Solver(time_limit=0.02).solve(instance)
    assert (result.start, result.cost, result.solution) == ("rule savings", 4, [[0], [2]])
    assert [label.get_text() for label in result.figure().axes[0].get_xticklabels()] == list("1012")


def test_a_start_beyond_the_fleet_is_reported_or_mended_at_a_price(construction, write_instance):
    construction.construct = lambda *_: [[1], [2], [3, 4]]
    path = write_instance([(0, 0), (1, 0), (1, 0), (-9, 0), (-9, 0)], [0, 6, 6, 4, 4], capacity=10)
    alone = solve(path, vehicles=2, time_limit=0)
    assert (alone.feasible, alone.violation) == (False, "3 routes exceed the fleet of 2")
    mended = solve(path, vehicles=2, time_limit=0.2)
    assert (mended.feasible, mended.policy_cost, mended.cost) == (True, 22, 40)
    assert mended.start_violation == alone.violation


def test_a_fleet_that_cannot_do_it_is_infeasible(write_instance):
    path = write_instance(RECTANGLE, [0, 6, 6, 6], capacity=10)
    assert solve(path, vehicles=2, time_limit=0.05).violation == "3 routes exceed the fleet of 2"


def test_fixed_edges_keep_their_direction_on_a_symmetric_matrix():
    weights = np.abs(np.subtract.outer(*[np.arange(6.0)] * 2))
    edges = [[1, 0], [2, 3], [5, 4]]
    instance = RoutingInstance(
        "line", "atsp", None, "nearest", metric="explicit", weights=weights, fixed_edges=edges
    )
    assert Solver(time_limit=0).solve(instance).feasible
    assert Solver(time_limit=0.05).solve(instance).cost == 10


def test_the_search_knows_the_speed(tmp_path):
    (tmp_path / "stops.csv").write_text("x,y,latest\n0,0,99\n10,0,10\n10,4,6\n")
    assert solve(tmp_path / "stops.csv", speed=2, time_limit=0.05).solution == [[2, 1]]


def test_shops_without_ortools_are_still_searched(examples, monkeypatch):
    monkeypatch.setitem(sys.modules, "ortools", None)
    result = solve(examples / "workshop6x4.txt", time_limit=0.1)
    assert result.feasible and result.cost < result.policy_cost


def test_ctrl_c_before_the_search_has_begun_keeps_the_start(replace_search, towns, construction):
    construction.construct = lambda *_: list(range(60))
    replace_search(lambda *_, **__: signal.raise_signal(signal.SIGINT))
    result = solve(towns)
    assert (result.interrupted, result.solution) == (True, list(range(60)))


def test_plot_without_a_path_returns_pyplot_axes(towns):
    result = solve(towns, time_limit=0)
    axes = result.plot()
    assert axes.figure.number in plt.get_fignums()
    plt.close(axes.figure)
    with pytest.raises(InputError, match="unknown picture format 'doc'"):
        result.plot("picture.doc")


def test_importing_is_light():
    heavy = {"torch", "lightning", "hydra", "numba", "matplotlib", "pyvrp"}
    code = f"import sys, rl4co_like.solving; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
