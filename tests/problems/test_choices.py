"""The verifiers of graphs and packings, on instances worked out by hand."""

import pytest

from rl4co_like.errors import InputError
from rl4co_like.problems import (
    BinPackingInstance,
    ColoringInstance,
    IndependentSetInstance,
    KnapsackInstance,
    MaxCutInstance,
    verify,
)

PATH = "path", 4, [[0, 1], [1, 2], [2, 3]]
COLORING, SET = ColoringInstance(*PATH), IndependentSetInstance(*PATH, [0.1, 5, 0.2, 1])
CUT = MaxCutInstance(*PATH, [2, -3, 4])
KNAPSACK = KnapsackInstance("", [0.1, 0.2, 0.200000000000001], 0.3, [1, 2, 4], labels=["a", "b", "c"])
BINS = BinPackingInstance("", [10**15 - 1, 1, 2], 10**15)


@pytest.mark.parametrize(
    ("instance", "solution", "cost", "violation"),
    [
        (COLORING, [7, 2, 7, 2], 2, None),
        (COLORING, [0, 1, 1, 0], 2, "nodes 1 and 2"),
        (COLORING, [0, 1, 0], None, "4 nodes"),
        (COLORING, [0, 1, 0, -1], None, "node 3"),
        (COLORING, [0, 1, 0, [1]], None, "node 3"),
        (SET, [2, 0], 0.3, None),
        (SET, [], 0, None),
        (SET, [3, 2], 1.2, "nodes 2 and 3"),
        (SET, [1, 1], None, "twice"),
        (SET, [4], None, "node 4"),
        (SET, [True], None, "True"),
        (CUT, [0, 1, 1, 0], 6, None),
        (CUT, [1, 1, 0, 0], -3, None),
        (CUT, [0, 1, 2, 0], None, "side 2"),
        (KNAPSACK, [0, 1], 3, None),
        (KNAPSACK, [0, 2], 5, "capacity"),
        (KNAPSACK, None, None, "list"),
        (BINS, [5, 5, 0], 2, None),
        (BINS, [5, 0, 5], 2, "bin 5"),
        (BINS, [0, 1, 1.5], None, "item 2"),
    ],
)
def test_verdicts(instance, solution, cost, violation):
    verdict = verify(instance, solution)
    assert verdict.cost == cost
    assert verdict.feasible if violation is None else violation in verdict.violation


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ColoringInstance("", 2, [[0, 2]]), "0 to 1"),
        (lambda: ColoringInstance("", 2, [[1, 1]]), "itself"),
        (lambda: ColoringInstance("", 10**7, []), "limit"),
        (lambda: ColoringInstance("", 2, [], labels=["a"]), "labels"),
        (lambda: IndependentSetInstance(*PATH, [1, 1, 1, -1]), "at least 0"),
        (lambda: MaxCutInstance(*PATH, [1]), "shape"),
        (lambda: KnapsackInstance("", [], 1, []), "items"),
        (lambda: KnapsackInstance("", [1], 0, [1]), "capacity"),
        (lambda: BinPackingInstance("", [1, 3], 2), "item 1"),
    ],
)
def test_faulty_instances_are_refused(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


def test_plain_numbers_may_be_marks_or_spins():
    assert SET.from_numbers([1, 0, 1, 0]) == SET.from_numbers([0, 2]) == [0, 2]
    assert CUT.from_numbers([-1, 1, 1, -1]) == CUT.from_numbers([2, 1, 1, 2]) == [0, 1, 1, 0]
    with pytest.raises(InputError, match="JSON"):
        IndependentSetInstance("", 2, []).from_numbers([0, 1])


def test_json_names_what_the_file_named():
    assert KNAPSACK.solution_fields([2, 0]) == {"solution": [2, 0], "names": ["c", "a"]}
    assert SET.solution_fields([1]) == {"solution": [1]}
