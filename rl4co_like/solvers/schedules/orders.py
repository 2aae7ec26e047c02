"""Iterated local search over orders of jobs, for any problem that supplies the two moves."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.problems.fields import Integers
from rl4co_like.solvers.checks import check_max_iterations, check_order
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.interrupts import until_interrupted
from rl4co_like.solvers.parallel import run_workers, worker_generators

# Python sees the clock and Ctrl-C only between compiled calls.
MAX_JOBS_PER_SLICE = 100
OPERATIONS_PER_SLICE = 10**7


class Sequencing(Protocol):
    """A problem whose solutions are orders `[n]`. Moves change an order in place."""

    size: int
    num_operations: int  # placing a job takes time in proportion
    temperature: float  # the mean worsening that is accepted
    lower_bound: float

    def cost(self, order: Integers) -> float: ...

    def first_order(self) -> Integers: ...

    def place(self, order: Integers, jobs: Integers) -> float:
        """Give each of `jobs` in turn its best place, and return the new cost."""

    def perturb(self, order: Integers, random: np.random.Generator) -> None: ...


def improve_order(problem: Sequencing, order: ArrayLike, max_iterations: int | None) -> Integers:
    """Place every job, round after round, until that no longer pays or `max_iterations` rounds are made."""
    best = check_order("order", order, problem.size, "job")
    for _ in range(check_max_iterations(max_iterations)):
        trial = best.copy()
        problem.place(trial, best)
        if problem.cost(trial) >= problem.cost(best):
            break
        best = trial
    return best


def search_order(
    problem: Sequencing, order: ArrayLike | None, seconds: float, seed: int = 0, workers: int = 1
) -> Integers:
    """The best order of independent searches, which perturb, descend, and accept as annealing does."""
    deadline, randoms = Deadline(seconds), worker_generators(seed, workers)
    start = None if order is None else check_order("order", order, problem.size, "job")
    with deadline.paused():
        problem.place(np.arange(problem.size), np.arange(0))
    start = problem.first_order() if start is None else start
    bests = [(problem.cost(start), start)] * workers
    at_once = min(OPERATIONS_PER_SLICE // problem.num_operations + 1, MAX_JOBS_PER_SLICE)

    def work(worker: int) -> None:
        random, (cost, current) = randoms[worker], bests[worker]
        trial = current.copy()
        while not deadline.passed() and min(each for each, _ in bests) > problem.lower_bound:
            trial_cost, improves = math.inf, True
            while improves and not deadline.passed():
                before, jobs = trial_cost, random.permutation(problem.size)
                for first in range(0, problem.size, at_once):
                    if first and deadline.passed():
                        break
                    trial_cost = problem.place(trial, jobs[first : first + at_once])
                improves = trial_cost < before
                if trial_cost < bests[worker][0]:
                    bests[worker] = trial_cost, trial.copy()
            if trial_cost <= cost + problem.temperature * random.exponential():
                cost, current = trial_cost, trial
            trial = current.copy()
            problem.perturb(trial, random)

    if problem.size > 1:
        with until_interrupted():
            run_workers(work, workers, deadline)
    return min([start, *(found for _, found in bests)], key=problem.cost)
