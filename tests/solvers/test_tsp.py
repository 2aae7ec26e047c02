from itertools import combinations, pairwise, permutations

import numpy as np
import pytest
from hypothesis import given, strategies as st

from rl4co_like.errors import InputError
from rl4co_like.problems import METRICS, ROUNDINGS, Distances
from rl4co_like.problems.distances import SPHERICAL
from rl4co_like.solvers.parallel import map_instances
from rl4co_like.solvers.tsp import improve_tour, search_tour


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
    brief, long, again = (search_tour(points, None, seconds=slices, seed=3) for slices in (12, 70, 70))
    assert cycle_length(points, long) < 0.995 * cycle_length(points, brief)
    assert np.array_equal(long, again)


@pytest.mark.parametrize("moves", [0, 1, 3])
def test_max_iterations_bounds_the_moves(moves):
    points, start = np.random.default_rng(0).random((50, 2)), np.arange(50)
    new_edges = edges(improve_tour(points, start, max_iterations=moves)) - edges(start)
    assert moves <= len(new_edges) <= 3 * moves


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_returns_the_best_so_far_but_stops_a_batch(cycle_length, ctrl_c_after, workers):
    ctrl_c_after(10)
    points, start = np.random.default_rng(0).random((50, 2)), np.arange(50)
    tour = search_tour(points, start, seconds=60, workers=workers)
    assert cycle_length(points, tour) < cycle_length(points, start) / 2
    ctrl_c_after(10)
    with pytest.raises(KeyboardInterrupt):
        map_instances(lambda tour: search_tour(points, tour, seconds=60), [(start,)], 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tour": [0, 1, 2]}, "node 3 occurs 0 times"),
        ({"tour": [0, 1, 1, 3]}, "node 1 occurs 2 times"),
        ({"tour": [0, 1, 2, -1]}, "node -1"),
        ({"tour": [0, 1, 2, 3.5]}, "whole numbers"),
        ({"coordinates": np.full((4, 2), np.nan)}, "finite"),
        ({"coordinates": np.zeros((0, 2))}, "shape"),
        ({"rounding": "neerest"}, "did you mean 'nearest'"),
        ({"seconds": np.inf}, "seconds"),
        ({"seed": -1}, "seed"),
        ({"workers": 0}, "workers"),
        ({"metric": "explicit"}, r"the matrix must have shape \[n, n\]"),
        ({"fixed_edges": [[0, 4]]}, "0 to 3"),
        ({"fixed_edges": [[1, 1]]}, "node 1 "),
        ({"fixed_edges": [[0, 1], [0, 2], [0, 3]]}, "node 0 "),
        ({"fixed_edges": [[0, 1], [1, 2], [2, 0]]}, "cycle"),
        (
            {"coordinates": np.tri(4), "metric": "explicit", "fixed_edges": [[0, 1], [2, 1]]},
            "node 1 ",
        ),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        search_tour(**{"coordinates": np.zeros((4, 2)), "tour": [0, 1, 2, 3], "seconds": 0} | change)


def matrix_length(matrix, tour):
    return sum(matrix[first][second] for first, second in pairwise([*tour, tour[0]]) if first != second)


def holds(tour, fixed, directed):
    arcs = set(pairwise([*tour, tour[0]]))
    return all(arc in arcs or (not directed and arc[::-1] in arcs) for arc in fixed)


@pytest.mark.parametrize("metric", [metric for metric in METRICS if metric != "explicit"])
def test_each_metric_reaches_the_brute_force_optimum(ticking_clock, metric):
    width = 2 if metric in SPHERICAL else 3
    points = np.random.default_rng(1).uniform(-85, 85, (8, width)) * [1, 2, 1][:width]
    matrix = Distances.of(points, metric, "ceiling")(*np.indices((8, 8))).tolist()
    optimum = min(matrix_length(matrix, (0, *rest)) for rest in permutations(range(1, 8)))
    tour = search_tour(points, np.arange(8), seconds=20, metric=metric, rounding="ceiling")
    assert matrix_length(matrix, tour) == optimum


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_matrices_and_fixed_edges_reach_the_brute_force_optimum(ticking_clock, directed, seed):
    random = np.random.default_rng(seed)
    size = 3 + seed % 5
    matrix = random.integers(-5, 30, (size, size)).astype(float)
    matrix = matrix if directed else matrix + matrix.T
    np.fill_diagonal(matrix, np.inf)
    hidden = random.permutation(size).tolist()
    fixed = [arc for arc in pairwise([*hidden, hidden[0]]) if random.random() < [0, 0.3, 0.8][seed % 3]]
    tours = [(0, *rest) for rest in permutations(range(1, size))]
    optimum = min(matrix_length(matrix, tour) for tour in tours if holds(tour, fixed, directed))
    for start in (None, random.permutation(size)):
        tour = search_tour(matrix, start, seconds=20, metric="explicit", fixed_edges=fixed).tolist()
        assert sorted(tour) == list(range(size))
        assert holds(tour, fixed, directed)
        assert matrix_length(matrix, tour) == optimum


def test_asymmetric_search_matches_cp_sat(ticking_clock):
    from ortools.sat.python import cp_model

    matrix = np.random.default_rng(0).integers(1000, size=(30, 30))
    model, solver = cp_model.CpModel(), cp_model.CpSolver()
    arcs = [(*arc, model.new_bool_var("")) for arc in permutations(range(30), 2)]
    model.add_circuit(arcs)
    model.minimize(sum(int(matrix[first, second]) * used for first, second, used in arcs))
    solver.parameters.num_workers, solver.parameters.catch_sigint_signal = 1, False
    assert solver.solve(model) == cp_model.OPTIMAL
    descended = improve_tour(matrix, np.arange(30), metric="explicit")
    assert matrix_length(matrix, descended) < matrix_length(matrix, range(30)) / 3
    tour = search_tour(matrix, descended, seconds=100, metric="explicit")
    assert matrix_length(matrix, tour) == solver.objective_value


@pytest.mark.parametrize("cells", [1, 3, 10**6])
def test_the_greedy_start_is_short_even_among_duplicates(cycle_length, cells):
    points = np.random.default_rng(0).integers(cells, size=(2000, 2)).astype(float)
    tour = search_tour(points, seconds=0)
    assert sorted(tour) == list(range(2000))
    # An optimal tour of uniform points is about 0.72 sqrt(n) times the side.
    assert cycle_length(points, tour) <= 1.25 * 0.72 * 2000**0.5 * (cells - 1)


def test_a_descent_takes_its_coordinates_by_name(cycle_length):
    points = np.array([[0, 0], [3, 0], [3, 4], [0, 4]])
    assert cycle_length(points, improve_tour(coordinates=points, tour=[0, 2, 1, 3])) == 14
