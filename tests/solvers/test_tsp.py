from itertools import combinations, pairwise, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rl4co_like.errors import InputError
from rl4co_like.solvers import tsp
from rl4co_like.solvers.geometry import ROUNDINGS
from rl4co_like.solvers.parallel import map_instances
from rl4co_like.solvers.tsp import improve_tour, search_tour


@pytest.fixture
def ticking_clock(monkeypatch):
    """Each look at the clock takes a second, so that `seconds` counts slices on a machine of any speed."""
    monkeypatch.setattr(tsp, "perf_counter", iter(range(10**9)).__next__)


@st.composite
def instances(draw):
    """Coarse grids give duplicate points and ties in plenty."""
    size = draw(st.integers(1, 60))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    cells, scale = draw(st.sampled_from([1, 2, 5, 1000])), draw(st.sampled_from([1e-9, 0.37, 1, 1e9]))
    return random.integers(cells, size=(size, 2)) * float(scale), random.permutation(size)


def edges(tour):
    return {frozenset(edge) for edge in pairwise([*tour, tour[0]])}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@given(instance=instances())
def test_tours_are_valid_and_never_worse(cycle_length, rounding, instance):
    points, start = instance
    given_start = start.copy()
    improved = improve_tour(points, start, rounding=rounding)
    searched = search_tour(points, improved, seconds=0.002, rounding=rounding)
    assert np.array_equal(start, given_start)
    for before, after in pairwise([start, improved, searched]):
        assert after.dtype == np.int64
        assert sorted(after) == list(range(len(points)))
        assert after[0] == start[0]
        assert cycle_length(points, after, rounding) <= cycle_length(points, before, rounding) * (1 + 1e-12)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("size", range(1, 9))
def test_search_finds_the_brute_force_optimum(cycle_length, ticking_clock, size, rounding):
    points = np.random.default_rng(size).random((size, 2)) * 5
    optimum = min(cycle_length(points, (0, *rest), rounding) for rest in permutations(range(1, size)))
    tour = search_tour(points, None, seconds=20, rounding=rounding)
    assert cycle_length(points, tour, rounding) == pytest.approx(optimum)


@pytest.mark.parametrize("seed", range(10))
def test_no_two_opt_or_or_opt_move_is_left(cycle_length, seed):
    points = np.random.default_rng(seed).random((15, 2))
    tour = improve_tour(points, np.arange(15)).tolist()
    others = []
    for start, stop in combinations(range(16), 2):
        path, rest = tour[start:stop], tour[:start] + tour[stop:]
        others += [rest[:at] + way + rest[at:] for at in range(len(rest) + 1) for way in (path, path[::-1])]
    assert min(cycle_length(points, other) for other in others) == pytest.approx(cycle_length(points, tour))


def test_search_solves_a_grid(cycle_length, ticking_clock):
    points = np.random.default_rng(0).permutation(np.indices((20, 20)).reshape(2, -1).T)
    assert cycle_length(points, search_tour(points, None, seconds=100)) == 400


def test_kicks_get_past_a_local_optimum_and_follow_the_seed(cycle_length, ticking_clock):
    points = np.random.default_rng(0).random((500, 2))
    brief, long, again = (search_tour(points, None, seconds=slices, seed=3) for slices in (6, 60, 60))
    assert cycle_length(points, long) < 0.995 * cycle_length(points, brief)
    assert np.array_equal(long, again)


@pytest.mark.parametrize("moves", [0, 1, 3])
def test_max_iterations_bounds_the_moves(moves):
    points, start = np.random.default_rng(0).random((50, 2)), np.arange(50)
    new_edges = edges(improve_tour(points, start, max_iterations=moves)) - edges(start)
    assert moves <= len(new_edges) <= 3 * moves


def test_ctrl_c_returns_the_best_so_far_but_stops_a_batch(cycle_length, monkeypatch):
    def interrupt(graph, tour, search, depth, draws):
        if len(draws):
            raise KeyboardInterrupt

    monkeypatch.setattr(tsp, "kick_and_repair", interrupt)
    points, start = np.random.default_rng(0).random((50, 2)), np.arange(50)
    assert cycle_length(points, search_tour(points, start, seconds=60)) < cycle_length(points, start) / 2
    with pytest.raises(KeyboardInterrupt):
        map_instances(lambda tour: search_tour(points, tour, seconds=60), [(start,)], 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tour": [0, 1, 2]}, "node 3 is visited 0 times"),
        ({"tour": [0, 1, 1, 3]}, "node 1 is visited 2 times"),
        ({"tour": [0, 1, 2, -1]}, "node -1"),
        ({"tour": [0, 1, 2, 3.5]}, "whole numbers"),
        ({"coordinates": np.full((4, 2), np.nan)}, "finite"),
        ({"coordinates": np.zeros((0, 2))}, "shape"),
        ({"rounding": "neerest"}, "did you mean 'nearest'"),
        ({"seconds": np.inf}, "seconds"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        search_tour(**{"coordinates": np.zeros((4, 2)), "tour": [0, 1, 2, 3], "seconds": 0} | change)
