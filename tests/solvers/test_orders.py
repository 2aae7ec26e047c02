"""The flow shop and weighted tardiness, which share their search."""

from functools import partial
from itertools import combinations, permutations

import numpy as np
import pytest

from rl4co_like.errors import InputError
from rl4co_like.solvers.flow_shop import improve_flow_shop, search_flow_shop
from rl4co_like.solvers.tardiness import improve_tardiness, search_tardiness


def flow_shop(size, seed):
    durations = np.random.default_rng(seed).integers(99, size=(size, 4)).tolist()

    def makespan(order):
        ends = [0] * 5
        for job in order:
            for machine, duration in enumerate(durations[job], start=1):
                ends[machine] = max(ends[machine], ends[machine - 1]) + duration
        return ends[-1]

    return makespan, partial(search_flow_shop, durations), partial(improve_flow_shop, durations)


def one_machine(size, seed):
    data = (np.random.default_rng(seed).random((3, size)) * [[1], [1], [size / 3]]).tolist()

    def tardiness(order):
        time = total = 0
        for job in order:
            time += data[0][job]
            total += data[1][job] * max(time - data[2][job], 0)
        return total

    return tardiness, partial(search_tardiness, *data), partial(improve_tardiness, *data)


both_problems = pytest.mark.parametrize("problem", [flow_shop, one_machine])


@both_problems
@pytest.mark.parametrize("size", range(1, 8))
def test_search_finds_the_brute_force_optimum(ticking_clock, problem, size):
    cost, search, _ = problem(size, size)
    for start in (None, np.arange(size)):
        order = search(start, seconds=300, workers=1 + size % 2)
        assert sorted(order) == list(range(size))
        assert cost(order) == pytest.approx(min(map(cost, permutations(range(size)))))


@both_problems
@pytest.mark.parametrize("seed", range(5))
def test_local_search_leaves_no_improving_move(problem, seed):
    cost, _, improve = problem(15, seed)
    assert improve(range(15), max_iterations=0).tolist() == list(range(15))
    order = improve(range(15)).tolist()
    others = []
    for first, second in permutations(range(15), 2):
        others.append(moved := order.copy())
        moved.insert(second, moved.pop(first))
    for first, second in combinations(range(15), 2) if problem is one_machine else []:
        others.append(swapped := order.copy())
        swapped[first], swapped[second] = order[second], order[first]
    assert cost(order) <= min(map(cost, others)) + 1e-9


@both_problems
def test_ctrl_c_returns_the_best_so_far(ctrl_c_after, problem):
    cost, search, _ = problem(120, 0)
    ctrl_c_after(12)
    order = search(range(120), seconds=60, workers=2)
    assert sorted(order) == list(range(120))
    assert cost(order) < cost(range(120))


def test_a_flow_shop_that_is_too_large_for_one_insertion_pass_starts_from_batches(monkeypatch):
    cost, search, _ = flow_shop(120, 0)
    whole = search(seconds=0)
    monkeypatch.setattr("rl4co_like.solvers.flow_shop.MAX_FIRST_WORK", 20_000)
    order = search(seconds=0)
    assert sorted(order) == list(range(120))
    assert cost(whole) < cost(order) < cost(range(120))


def test_bad_input_is_named():
    with pytest.raises(InputError, match="durations"):
        search_flow_shop([1, 2], seconds=0)
    with pytest.raises(InputError, match="order: job 0"):
        search_flow_shop([[1], [2]], [0, 0], seconds=0)
    with pytest.raises(InputError, match="weights"):
        search_tardiness([1], [-1], [1], seconds=0)
    # Sums that overflow would make every cost NaN, and the descent endless.
    with pytest.raises(InputError, match="durations"):
        improve_flow_shop([[1e308, 1e308]] * 3, [0, 1, 2], max_iterations=5)
