"""Searches that are generators of ever better solutions."""

from collections.abc import Callable, Iterator

import numpy as np

from rl4co_like.problems.fields import Integers
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.interrupts import until_interrupted
from rl4co_like.solvers.parallel import run_workers, worker_generators

Steps = Iterator[tuple[float, Integers]]
"""A search's best cost and solution, every few milliseconds. It ends when it can do no better."""


def run_steps(
    steps: Callable[[np.random.Generator], Steps], deadline: Deadline, seed: int, workers: int
) -> Integers:
    """The best solution of independent searches, each of which first yields the start."""
    searches = [steps(random) for random in worker_generators(seed, workers)]
    bests = [next(searches[0])] * workers

    def work(worker: int) -> None:
        while not deadline.passed():
            if (step := next(searches[worker], None)) is None:
                deadline.stopped = True
            elif step[0] < bests[worker][0]:
                bests[worker] = step[0], step[1].copy()

    bests = [(cost, solution.copy()) for cost, solution in bests]
    with until_interrupted():
        run_workers(work, workers, deadline)
    return min(bests, key=lambda best: best[0])[1]
