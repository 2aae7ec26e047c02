"""The descent and the search for capacitated routes, which share their conventions."""

from functools import partial
from itertools import combinations, pairwise, permutations, product

import numpy as np
import pytest
from hypothesis import given, strategies as st

from rl4co_like.errors import InputError
from rl4co_like.problems import ROUNDINGS, RoutingInstance
from rl4co_like.solvers.cvrp import improve_routes
from rl4co_like.solvers.pyvrp_bridge import search_routes


def solve_cvrp(points, demands, capacity, *, seconds, rounding="exact", initial_routes=None):
    instance = RoutingInstance("", "cvrp", points, rounding, demands, capacity)
    return search_routes(instance, initial_routes, seconds=seconds)


def warm_start(points, demands, capacity, routes, **options):
    return solve_cvrp(points, demands, capacity, seconds=0.003, initial_routes=routes, **options)


both_solvers = pytest.mark.parametrize("solver", [improve_routes, warm_start])


@pytest.fixture(scope="session")
def total_length(cycle_length):
    return lambda points, routes, rounding="exact": sum(
        cycle_length(points, [0, *route], rounding) for route in routes
    )


def is_feasible(routes, demands, capacity):
    visits = sorted(node for route in routes for node in route)
    fits = all(sum(int(demands[node]) for node in route) <= capacity for route in routes)
    return fits and visits == list(range(1, len(demands)))


def random_instance(size, seed):
    random = np.random.default_rng(seed)
    return random.random((size, 2)), np.r_[0, random.integers(1, 10, size - 1)]


def one_route_each(size):
    return [[node] for node in range(1, size)]


@st.composite
def instances(draw):
    """Coarse grids give duplicate points and ties in plenty. The routes are random, and some are empty."""
    size = draw(st.integers(1, 40))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    cells, scale = draw(st.sampled_from([1, 2, 5, 1000])), draw(st.sampled_from([1e-9, 0.37, 1, 1e9]))
    capacity = draw(st.sampled_from([1, 30, 2**49]))
    demands = np.r_[0, random.integers(capacity // draw(st.sampled_from([1, 3, 10])) + 1, size=size - 1)]
    routes = [[], []]
    for node in random.permutation(np.arange(1, size)):
        if demands[routes[-1]].sum() + demands[node] > capacity:
            routes.append([])
        routes[-1].append(node)
    return random.integers(cells, size=(size, 2)) * float(scale), demands, capacity, routes


@both_solvers
@pytest.mark.parametrize("rounding", ROUNDINGS)
@given(instance=instances())
def test_routes_are_feasible_and_never_worse(total_length, solver, rounding, instance):
    points, demands, capacity, start = instance
    routes = solver(points, demands, capacity, start, rounding=rounding)
    assert is_feasible(routes, demands, capacity)
    assert all(routes)
    assert total_length(points, routes, rounding) <= total_length(points, start, rounding) * (1 + 1e-12)


@both_solvers
@pytest.mark.parametrize("capacity", [2, 10**6, 2**49])
@pytest.mark.parametrize(("excess", "num_routes"), [(0, 1), (1, 2)])
def test_an_exact_fit_is_allowed_and_one_unit_over_is_not(solver, capacity, excess, num_routes):
    demands = [0, capacity // 2, capacity // 2 + excess]
    assert len(solver([[0, 0], [9, 0], [9, 1]], demands, capacity, [[1], [2]])) == num_routes


def nearby_solutions(routes):
    """Every result of one relocation, swap, 2-opt or 2-opt* move, feasible or not."""
    walk = [node for route in routes for node in (*route, 0)][:-1]
    for first, second in permutations(range(len(walk)), 2):
        moved, swapped = walk.copy(), walk.copy()
        moved.insert(second, moved.pop(first))
        swapped[first], swapped[second] = walk[second], walk[first]
        for changed in [moved] * bool(walk[first]) + [swapped] * bool(walk[first] and walk[second]):
            depots = [-1, *(index for index, node in enumerate(changed) if node == 0), len(walk)]
            yield [changed[start + 1 : stop] for start, stop in pairwise(depots)]
    for route in routes:
        rest = [other for other in routes if other != route]
        for start, stop in combinations(range(len(route) + 1), 2):
            yield [*rest, route[:start] + route[start:stop][::-1] + route[stop:]]
    for one, other in combinations(routes, 2):
        rest = [route for route in routes if route not in (one, other)]
        for way, cut, other_cut in product((other, other[::-1]), range(len(one) + 1), range(len(other) + 1)):
            yield [*rest, one[:cut] + way[other_cut:], way[:other_cut] + one[cut:]]


@pytest.mark.parametrize("seed", range(10))
def test_local_search_leaves_no_improving_move(total_length, seed):
    points, demands = random_instance(18, seed)
    routes = improve_routes(points, demands, 30, one_route_each(18))
    feasible = filter(partial(is_feasible, demands=demands, capacity=30), nearby_solutions(routes))
    assert min(total_length(points, other) for other in feasible) > total_length(points, routes) - 1e-9


@pytest.mark.parametrize("moves", [0, 1, 4])
def test_max_iterations_bounds_the_moves(moves):
    points, demands = random_instance(30, 0)
    routes = improve_routes(points, demands, 30, one_route_each(30), max_iterations=moves)
    assert 29 - moves <= len(routes) <= 29 - min(moves, 1)


@pytest.mark.parametrize(("scale", "load_scale"), [(1, 1), (1e-7, 2**46), (1e12, 1)])
def test_the_search_finds_the_brute_force_optimum_at_any_scale(
    total_length, ticking_clock, scale, load_scale
):
    points, demands = random_instance(7, 4)
    solutions = (
        [order[start:stop] for start, stop in pairwise([0, *cuts, 6])]
        for order in permutations(range(1, 7))
        for num_cuts in range(6)
        for cuts in combinations(range(1, 6), num_cuts)
    )
    optimum = min(total_length(points, routes) for routes in solutions if is_feasible(routes, demands, 16))
    routes = solve_cvrp(points * scale, demands * load_scale, 16 * load_scale, seconds=100)
    assert is_feasible(routes, demands, 16)
    assert total_length(points, routes) == pytest.approx(optimum)


@pytest.mark.parametrize("seconds", [0, 1e-9])
@given(instance=instances())
def test_the_search_is_feasible_with_no_time_and_no_start(seconds, instance):
    points, demands, capacity, _ = instance
    assert is_feasible(solve_cvrp(points, demands, capacity, seconds=seconds), demands, capacity)


@both_solvers
@pytest.mark.parametrize("capacity", [2**49])
def test_huge_loads_that_just_miss_a_fit_are_still_merged(solver, capacity):
    points, _ = random_instance(41, 0)
    demands = np.r_[0, np.full(40, capacity // 4 + 1)]
    routes = solver(points, demands, capacity, one_route_each(41))
    assert is_feasible(routes, demands, capacity)
    assert len(routes) < 20


def test_ctrl_c_returns_the_best_so_far(total_length, ctrl_c_after):
    ctrl_c_after(5)
    points, demands = random_instance(30, 0)
    routes = solve_cvrp(points, demands, 30, seconds=60, initial_routes=one_route_each(30))
    assert is_feasible(routes, demands, 30)
    assert total_length(points, routes) < total_length(points, one_route_each(30)) / 2


@both_solvers
@pytest.mark.parametrize(
    ("demands", "capacity", "routes", "message"),
    [
        ([0, 1, 6], 5, [[1], [2]], "node 2 has demand 6, above the capacity 5"),
        ([0, 1, -1], 5, [[1], [2]], "below 0"),
        ([1, 1, 1], 5, [[1], [2]], "depot"),
        ([0, 0.5, 0.5], 5, [[1], [2]], "whole numbers"),
        ([0, 1], 5, [[1], [2]], "demands must have shape \\[3\\]"),
        ([0, 1, 1], 2.5, [[1], [2]], "capacity"),
        ([0, 1, 1], 5, [[1]], "node 2 occurs 0 times"),
        ([0, 1, 1], 5, [[1, 0, 2]], "node 0 occurs 2"),
    ],
)
def test_bad_input_is_named(solver, demands, capacity, routes, message):
    with pytest.raises(InputError, match=message):
        solver(np.zeros((3, 2)), demands, capacity, routes)


def test_a_descent_refuses_an_infeasible_start():
    with pytest.raises(InputError, match="capacity 5"):
        improve_routes(np.zeros((3, 2)), [0, 3, 3], 5, [[1, 2]])
