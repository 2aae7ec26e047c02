"""The graph and packing searches, against brute force and known optima. No test waits on the clock."""

from itertools import combinations, islice, product

import numpy as np
import pytest

from rl4co_like import solvers
from rl4co_like.errors import InputError
from rl4co_like.problems import (
    BinPackingInstance,
    ColoringInstance,
    IndependentSetInstance,
    KnapsackInstance,
    MaxCutInstance,
    verify,
)
from rl4co_like.solvers import graphs, packing
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.parallel import run_steps

PROBLEMS = ["graph_coloring", "mis", "max_cut", "knapsack", "bin_packing"]


def random_edges(random, size, chance):
    return np.argwhere(np.triu(random.random((size, size)) < chance, 1))


def random_instance(problem, seed, size):
    random = np.random.default_rng(seed)
    edges, unit = random_edges(random, size, random.uniform(0.2, 0.7)), (1, 10, 2**0.5)[seed % 3]
    amounts, values = random.integers(0, 20, (2, size)) / unit
    return {
        "graph_coloring": lambda: ColoringInstance("", size, edges),
        "mis": lambda: IndependentSetInstance("", size, edges, amounts if seed % 2 else None),
        "max_cut": lambda: MaxCutInstance("", size, edges, random.integers(-5, 9, len(edges)) / unit),
        "knapsack": lambda: KnapsackInstance("", amounts, (3 * size + 0.5 * (seed % 3 == 2)) / unit, values),
        "bin_packing": lambda: BinPackingInstance("", amounts, (25 + 0.5 * (seed % 3 == 2)) / unit),
    }[problem]()


def partitions(size):
    found = [[0]]
    for _ in range(size - 1):
        found = [[*groups, group] for groups in found for group in range(max(groups) + 2)]
    return found


def brute_force(instance):
    marks = list(product((0, 1), repeat=instance.size))
    solutions = marks if instance.problem == "max_cut" else [np.flatnonzero(each) for each in marks]
    verdicts = [
        verify(instance, each) for each in (solutions if instance.maximise else partitions(instance.size))
    ]
    return (max if instance.maximise else min)(each.cost for each in verdicts if each.feasible)


def worst_solution(instance):
    if instance.problem == "max_cut":
        return [0] * instance.size
    return [] if instance.maximise else list(range(instance.size))


def search_slices(instance, slices, until=None):
    """The verified cost after so many slices from the worst start, and whether the search ended by itself."""
    family = graphs if instance.family == "graphs" else packing
    start = family._to_array(instance, worst_solution(instance))
    steps = family._SOLVERS[instance.problem](instance).steps(start, np.random.default_rng(0))
    for taken, (cost, found) in enumerate(islice(steps, slices), start=1):  # noqa: B007
        if until is not None and abs(cost) == pytest.approx(until):
            break
    verdict = verify(instance, family._to_solution(instance, found))
    assert verdict.feasible, verdict.violation
    return verdict.cost, taken < slices


@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_search_finds_the_optimum_of_tiny_instances(problem):
    for seed, size in enumerate([1, 2, 3, *[6] * 12]):
        instance = random_instance(problem, seed, size)
        assert search_slices(instance, 12)[0] == pytest.approx(brute_force(instance)), seed


@pytest.mark.parametrize("problem", PROBLEMS)
def test_every_entry_point_gives_a_feasible_solution_that_is_no_worse(problem):
    for seed in range(6):
        instance = random_instance(problem, seed, 40)
        worst, first = worst_solution(instance), solvers.initial_solution(instance)[1]
        assert solvers.search(instance, worst, seconds=0) == worst
        assert solvers.improve(instance, worst, max_iterations=0) == worst
        assert solvers.improve(instance, [-1]) == [-1]
        assert solvers.search(instance, [-1], seconds=0) == first
        descended = solvers.improve(instance, worst)
        searched = solvers.search(instance, descended, seconds=0.005, workers=2)
        verdicts = [verify(instance, each) for each in (worst, descended, searched, first)]
        ranks = [instance.rank(None, each.cost) for each in verdicts]
        assert (
            all(each.feasible for each in verdicts)
            and ranks[0] > ranks[1] >= ranks[2]
            and ranks[0] > ranks[3]
        )
    with pytest.raises(InputError, match="workers"):
        solvers.search(instance, seconds=0, workers=0)


def test_the_queens_graph_gets_its_published_number_of_colours():
    squares = list(product(range(8), repeat=2))
    edges = [
        (8 * a + b, 8 * c + d)
        for (a, b), (c, d) in combinations(squares, 2)
        if a == c or b == d or abs(a - c) == abs(b - d)
    ]
    assert search_slices(ColoringInstance("", 64, edges), 5000, until=9)[0] == 9
    assert search_slices(IndependentSetInstance("", 64, edges), 50) == (8, True)


def test_colouring_does_without_tables_that_pass_the_memory_budget(monkeypatch):
    monkeypatch.setattr(graphs.coloring, "MAX_TABLE_ENTRIES", 0)
    instance = ColoringInstance("", 120, random_edges(np.random.default_rng(0), 120, 0.5))
    assert search_slices(instance, 300)[0] < verify(instance, solvers.initial_solution(instance)[1]).cost


def test_the_descent_swaps_one_node_for_two():
    assert solvers.improve(IndependentSetInstance("", 3, [[0, 1], [1, 2]]), [1]) == [0, 2]


def test_triplets_are_packed_within_a_bin_of_their_optimum():
    random = np.random.default_rng(0)
    first = random.integers(380, 491, 20)
    second = random.integers(250, (1000 - first) // 2)
    instance = BinPackingInstance("", np.r_[first, second, 1000 - first - second] / 10, 100)
    assert verify(instance, solvers.initial_solution(instance)[1]).cost > 22
    assert search_slices(instance, 200, until=21)[0] == 21


def test_a_large_packing_is_improved_in_parts(monkeypatch):
    monkeypatch.setattr(packing.bins, "BINS_PER_PART", 100)
    instance = BinPackingInstance("", np.random.default_rng(0).integers(25, 50, 1500), 100)
    assert search_slices(instance, 30)[0] < verify(instance, solvers.initial_solution(instance)[1]).cost - 3


@pytest.mark.parametrize("width", [2**10, 4])
@pytest.mark.parametrize("kind", ["uncorrelated", "strong", "inverse", "subset sum"])
def test_knapsacks_are_proved_optimal_as_by_bellmans_table(kind, width, monkeypatch):
    monkeypatch.setattr(packing.knapsack, "BEAM_WIDTHS", (width, 2**20))
    monkeypatch.setattr(packing.knapsack, "_BITS", 5)
    for seed in range(5):
        drawn, others = np.random.default_rng(seed).integers(1, 300, (2, 80))
        weights, values = {
            "uncorrelated": (drawn, others),
            "strong": (drawn, drawn + 30),
            "inverse": (drawn + 30, drawn),
            "subset sum": (2 * drawn, 2 * drawn),
        }[kind]
        table = np.zeros(2000 * seed + 402, dtype=np.int64)
        for weight, value in zip(weights, values, strict=True):
            table[weight:] = np.maximum(table[weight:], table[:-weight] + value)
        assert search_slices(KnapsackInstance("", weights, len(table) - 1, values), 1000) == (table[-1], True)


RING = [(node, (node + 1) % 50) for node in range(50)]


@pytest.mark.parametrize(
    ("instance", "optimum"),
    [
        (ColoringInstance("ring", 50, RING), 2),
        (ColoringInstance("clique", 9, list(combinations(range(7), 2))), 7),
        (IndependentSetInstance("ring", 50, RING), 25),
        (MaxCutInstance("ring", 50, RING), 50),
        (MaxCutInstance("negative", 50, RING, [-1] * 50), 0),
        (KnapsackInstance("tenths", [0.1, 0.2, 0.3, 7], 0.3, [2, 2, 3, 9]), 4),
        (KnapsackInstance("huge", [10**15 - 1, 1, 2], 10**15, [5, 1, 2]), 6),
        (KnapsackInstance("nothing fits", [2], 1, [5]), 0),
        (BinPackingInstance("over a half", [6] * 5 + [0], 10), 5),
        (BinPackingInstance("over a third", [34] * 9, 100), 5),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_a_search_ends_once_it_meets_its_bound(instance, optimum):
    assert search_slices(instance, 200) == (optimum, True)


def test_ctrl_c_gives_the_best_so_far():
    def steps(random):
        yield 2, np.array([2])
        yield 1, np.array([1])
        raise KeyboardInterrupt

    assert run_steps(steps, Deadline(600), seed=0, workers=1).tolist() == [1]
