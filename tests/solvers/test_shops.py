import signal
import threading
from itertools import combinations, pairwise

import numpy as np
import pytest

from rl4co_like.errors import InputError
from rl4co_like.solvers.interrupts import propagate_interrupts
from rl4co_like.solvers.schedules import cp_sat
from rl4co_like.solvers.shops import improve_schedule, search_schedule


def makespan(jobs, schedule):
    """Fails unless the schedule is feasible."""
    spans = []
    for operations, steps in zip(jobs, schedule, strict=True):
        own = [
            (machine, start, start + dict(each)[machine])
            for each, (machine, start) in zip(operations, steps, strict=True)
        ]
        assert all(first[2] <= second[1] for first, second in pairwise([(None, 0, 0), *own]))
        spans += own
    for one, other in combinations(spans, 2):
        assert one[0] != other[0] or one[2] <= other[1] or other[2] <= one[1]
    return max((end for _, _, end in spans), default=0)


def brute_force(jobs, ready, free_at):
    ends = []
    for job, operations in enumerate(jobs):
        for machine, duration in operations[0] if operations else []:
            end = max(ready.get(job, 0), free_at.get(machine, 0)) + duration
            rest = [*jobs[:job], operations[1:], *jobs[job + 1 :]]
            ends.append(brute_force(rest, ready | {job: end}, free_at | {machine: end}))
    return min(ends, default=max(ready.values(), default=0))


def ragged_shop(seed, lengths, flexibility, longest=9):
    """With zero durations, machines that a job visits twice, and gaps in the machines' numbers."""
    random = np.random.default_rng(seed)

    def operation():
        machines = 2 * random.permutation(3)[: random.integers(flexibility) + 1]
        return [(machine, int(random.integers(longest))) for machine in machines.tolist()]

    return [[operation() for _ in range(length)] for length in lengths]


def square_shop(size):
    random = np.random.default_rng(0)
    return [
        [[(machine, random.integers(1, 99))] for machine in random.permutation(size)] for _ in range(size)
    ]


def one_at_a_time(jobs):
    slots = iter(range(0, 10**9, 100))
    return [[[choices[-1][0], next(slots)] for choices in operations] for operations in jobs]


@pytest.mark.parametrize("flexibility", [1, 2])
@pytest.mark.parametrize("seed", range(10))
def test_every_method_finds_the_brute_force_optimum(ticking_clock, seed, flexibility):
    jobs = ragged_shop(seed, [3, 0, 2, 2], flexibility)
    optimum, start = brute_force(jobs, {}, {}), one_at_a_time(jobs)
    assert makespan(jobs, search_schedule(jobs, start, seconds=8, method="tabu")) == optimum
    assert makespan(jobs, search_schedule(jobs, start, seconds=99, method="cp-sat")) == optimum
    assert makespan(jobs, search_schedule(jobs, seconds=99, method="cp-sat")) == optimum
    assert makespan(jobs, search_schedule(jobs, seconds=99, workers=2)) == optimum


@pytest.mark.parametrize("seed", range(40))
def test_moves_never_make_a_cycle(seed):
    lengths = np.random.default_rng(seed).integers(8, size=seed % 9)
    jobs = ragged_shop(seed, lengths, 1 + seed % 3, longest=2 + seed % 5)
    for start in (search_schedule(jobs, seconds=0), one_at_a_time(jobs)):
        assert makespan(jobs, improve_schedule(jobs, start)) <= makespan(jobs, start)


@pytest.mark.parametrize("seed", range(30))
def test_the_first_schedule_dispatches_by_most_work_remaining(seed):
    jobs = ragged_shop(seed, np.random.default_rng(seed).integers(6, size=9), 1 + seed % 3)
    expected, ready, free_at = [[] for _ in jobs], [0] * len(jobs), dict.fromkeys((0, 2, 4), 0)

    def rank(job):
        rest = jobs[job][len(expected[job]) :]
        start = max(ready[job], min(free_at[machine] for machine, _ in rest[0]))
        return start, -sum(min(time for _, time in choices) for choices in rest), job

    while waiting := [job for job, steps in enumerate(expected) if len(steps) < len(jobs[job])]:
        now, _, job = min(map(rank, waiting))
        machine, time = min(jobs[job][len(expected[job])], key=lambda on: max(now, free_at[on[0]]) + on[1])
        expected[job].append([machine, max(now, free_at[machine])])
        ready[job] = free_at[machine] = expected[job][-1][1] + time
    assert search_schedule(jobs, seconds=0) == expected


def test_tabu_search_matches_the_optimum_that_cp_sat_proves(ticking_clock):
    jobs = square_shop(8)
    optimum = makespan(jobs, search_schedule(jobs, seconds=600, method="cp-sat"))
    assert makespan(jobs, search_schedule(jobs, seconds=0)) > optimum
    assert makespan(jobs, search_schedule(jobs, seconds=60, method="tabu")) == optimum


def test_ctrl_c_ends_tabu_search_and_skips_cp_sat(ctrl_c_after, monkeypatch):
    monkeypatch.setattr(cp_sat, "solve", None)
    jobs = square_shop(10)
    start = one_at_a_time(jobs)
    ctrl_c_after(6)
    assert makespan(jobs, search_schedule(jobs, start, seconds=600, workers=2)) < makespan(jobs, start) / 4


def test_ctrl_c_ends_cp_sat_with_its_best_but_stops_a_batch(monkeypatch):
    from ortools.sat.python import cp_model

    class Impatient(cp_model.CpSolverSolutionCallback):
        has_pressed = False

        def on_solution_callback(self):
            if not self.has_pressed and self.objective_value < makespan(jobs, start):
                self.has_pressed = True
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    solve = cp_model.CpSolver.solve
    monkeypatch.setattr(cp_model.CpSolver, "solve", lambda solver, model: solve(solver, model, Impatient()))
    jobs = square_shop(14)
    start = one_at_a_time(jobs)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore the signal
    try:
        assert makespan(jobs, search_schedule(jobs, start, seconds=600, method="cp-sat")) < makespan(
            jobs, start
        )
        with pytest.raises(KeyboardInterrupt), propagate_interrupts():
            search_schedule(jobs, start, seconds=600, method="cp-sat")
    finally:
        signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize(("count", "workers", "cause"), [(2**13 + 1, 1, "64 bits"), (400, 99, "memory")])
def test_a_shop_that_cp_sat_cannot_take_is_left_to_tabu_search(ticking_clock, count, workers, cause):
    jobs, start = [[[(0, 1)]]] * count, [[[0, 2**48 - job]] for job in range(count)]
    with pytest.raises(InputError, match=cause):
        search_schedule(jobs, start, seconds=600, workers=workers, method="cp-sat")
    assert max(search_schedule(jobs, start, seconds=600, workers=workers)) == [[0, count - 1]]


def test_an_operation_of_no_duration_may_touch_another_but_not_interrupt_it():
    jobs = [[[(0, 10)]], [[(0, 0)]]]
    for time in (0, 10):
        assert search_schedule(jobs, [[[0, 0]], [[0, time]]], seconds=0) == [[[0, 0]], [[0, time]]]
    with pytest.raises(InputError, match="machine 0 runs two operations at time 5"):
        search_schedule(jobs, [[[0, 0]], [[0, 5]]], seconds=0)


def test_without_ortools_tabu_search_serves_or_the_extra_is_named(ticking_clock, monkeypatch):
    monkeypatch.setattr(cp_sat, "find_spec", lambda name: None)
    jobs = [[[(0, 3), (1, 5)]], [[(0, 4), (1, 6)]]]
    with pytest.raises(InputError, match=r"rl4co-like\[shops\]"):
        search_schedule(jobs, seconds=1, method="cp-sat")
    assert makespan(jobs, search_schedule(jobs, one_at_a_time(jobs), seconds=9)) == 5
    assert makespan(jobs, improve_schedule(jobs, one_at_a_time(jobs))) == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"jobs": [[[]]]}, "operation 0 of job 0 needs at least one machine"),
        ({"jobs": [[[(0, 1), (0, 2)]]]}, "none of them twice"),
        ({"jobs": [[[(0, 1.5)]]]}, "whole numbers"),
        ({"jobs": [[(0, 1)]]}, r"needs \(machine, duration\) pairs"),
        ({"schedule": [[[0, 0]], [[0, 5]]]}, "for each operation"),
        ({"schedule": [[[0, 0], [0, 2]], [[0, 5]]]}, "operation 1 of job 0 cannot run on machine 0"),
        ({"schedule": [[[0, 0], [1, 1]], [[0, 5]]]}, "the one before it ends at 2"),
        ({"schedule": [[[0, 0], [1, 2]], [[0, 1]]]}, "machine 0 runs two operations at time 1"),
        ({"method": "cpsat"}, "did you mean 'cp-sat'"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        search_schedule(**{"jobs": [[[(0, 2)], [(1, 2)]], [[(0, 2)]]], "seconds": 0} | change)
