"""`initial_solution`, `search` and `improve` on each instance type, judged by `verify`."""

import signal
import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest

from rl4co_like.problems import (
    FlowShopInstance,
    Instance,
    JobShopInstance,
    RoutingInstance,
    TardinessInstance,
    verify,
)
from rl4co_like.solvers import improve, initial_solution, search, supports
from rl4co_like.solvers.interrupts import noting_interrupts

RANDOM = np.random.default_rng(0)
POINTS, MATRIX = RANDOM.random((30, 2)) * 100, RANDOM.integers(1, 99, (30, 30)) * (1 - np.eye(30))
MATRIX += 3 * np.linalg.norm(POINTS[:, None] - POINTS, axis=2).round()
IS_CUSTOMER = np.arange(30) != 7
LOADS = {"demands": RANDOM.integers(1, 9, 30) * IS_CUSTOMER, "capacity": 30, "depot": 7}
OPENS = RANDOM.uniform(40, 100, 30) * IS_CUSTOMER
TIMES = {"time_windows": np.c_[OPENS, OPENS + np.where(IS_CUSTOMER, 20, 200)], "speed": 4.0}
SCORES = {"scores": RANDOM.integers(1, 9, 30), "depot": 7}
INSTANCES = [
    ("greedy edges", RoutingInstance("tsp", "tsp", POINTS, fixed_edges=[[3, 9]])),
    ("patched assignment", RoutingInstance("atsp", "atsp", metric="explicit", weights=MATRIX)),
    ("savings", RoutingInstance("cvrp", "cvrp", POINTS, "nearest", **LOADS)),
    ("savings", RoutingInstance("matrix", "cvrp", metric="explicit", weights=MATRIX, **LOADS)),
    ("savings", RoutingInstance("cvrptw", "cvrptw", POINTS, **LOADS, **TIMES)),
    ("cheapest insertion", RoutingInstance("op", "op", POINTS, max_length=300, **SCORES)),
    ("savings", RoutingInstance("pc", "vrp", POINTS, penalties=OPENS / 9, min_score=70, **SCORES)),
    ("most work remaining", JobShopInstance("fjsp", "fjsp", RANDOM.integers(1, 99, (9, 2)), [3, 2, 4])),
    ("NEH insertion", FlowShopInstance("pfsp", RANDOM.integers(1, 99, (15, 6)))),
    ("earliest due date", TardinessInstance("smtwtp", *RANDOM.integers(1, 99, (3, 15)))),
]


@pytest.mark.parametrize(("heuristic", "instance"), INSTANCES, ids=[each.name for _, each in INSTANCES])
def test_each_stage_is_feasible_and_the_last_beats_the_first(ticking_clock, heuristic, instance):
    name, first = initial_solution(instance)
    descended = improve(instance, first)
    verdicts = [
        verify(instance, each) for each in (first, descended, search(instance, descended, seconds=200))
    ]
    costs = [-each.cost if instance.maximise else each.cost for each in verdicts]
    assert name == heuristic and all(each.feasible for each in verdicts)
    assert costs[0] >= costs[1] >= costs[2] and costs[0] > costs[2]
    assert improve(instance, first + first) == first + first


def test_a_symmetric_atsp_keeps_the_direction_of_its_fixed_edges(ticking_clock):
    instance = RoutingInstance("a", "atsp", POINTS[:7], "nearest", fixed_edges=[[0, 1], [3, 2], [4, 5]])
    verdicts = [verify(instance, [0, 1, *rest]) for rest in permutations(range(2, 7))]
    assert verify(instance, search(instance, list(range(7)), seconds=0)).feasible
    best = min((each for each in verdicts if each.feasible), key=lambda each: each.cost)
    assert verify(instance, search(instance, seconds=20)) == best


def test_an_orienteering_tour_may_begin_anywhere():
    instance = RoutingInstance("op", "op", POINTS, max_length=300, **SCORES)
    _, tour = initial_solution(instance)
    assert search(instance, tour[3:] + tour[:3], seconds=0) == tour


def test_a_new_type_registers_its_own():
    class Puzzle(Instance):
        pass

    assert not supports(search, Puzzle())
    with pytest.raises(NotImplementedError, match=r"search\.register"):
        search(Puzzle(), seconds=1)
    search.register(Puzzle, lambda instance, start=None, **options: [1])
    assert supports(search, Puzzle()) and not supports(improve, Puzzle())
    assert search(Puzzle(), seconds=1) == [1]


def test_the_dispatch_loads_no_search():
    code = "import sys; from rl4co_like.solvers import *; assert not {'numba', 'pyvrp'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_both_signals_are_noted(number):
    previous = signal.signal(number, signal.default_int_handler)
    try:
        with noting_interrupts() as pressed:
            signal.raise_signal(number)
        assert pressed.is_set() and signal.getsignal(number) is signal.default_int_handler
    finally:
        signal.signal(number, previous)
