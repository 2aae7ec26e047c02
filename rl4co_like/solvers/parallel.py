"""Run a solver on many instances at once, or several searches on one instance."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from rl4co_like.errors import require_count
from rl4co_like.problems.fields import Integers
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.interrupts import propagate_interrupts, until_interrupted

Result = TypeVar("Result")
Steps = Iterator[tuple[float, Integers]]
"""A search's best cost and solution, every few milliseconds. It ends when it can do no better."""
MAX_WORKERS = 8


def count_workers() -> int:
    """A search's threads: `OMP_NUM_THREADS`, which torch obeys too, or else up to 8 of the usable cores."""
    if (wanted := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(wanted) > 0:
        return int(wanted)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_WORKERS)


def map_instances(
    function: Callable[..., Result], arguments: Sequence[tuple[Any, ...]], num_procs: int
) -> list[Result]:
    """Return `[function(*each) for each in arguments]`, with up to `num_procs` calls running at a time.

    The workers are threads, since the compiled searches release the GIL. Forking can deadlock
    once OpenMP has run, and spawning would run a script without a `__main__` guard again.
    An error or Ctrl-C is raised as soon as the calls under way have ended; the rest never start.
    """
    if require_count("num_procs", num_procs) == 1:
        with propagate_interrupts():
            return [function(*each) for each in arguments]
    pool = ThreadPoolExecutor(num_procs)
    try:
        futures = [pool.submit(function, *each) for each in arguments]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def worker_generators(seed: int, workers: int) -> list[np.random.Generator]:
    """A stream of random numbers for each worker."""
    seed, workers = require_count("seed", seed, minimum=0), require_count("workers", workers)
    return [np.random.default_rng([seed, worker]) for worker in range(workers)]


def run_workers(work: Callable[[int], None], workers: int, deadline: Deadline) -> None:
    """Call `work(0)` here and `work(1)`... in threads. An error or Ctrl-C stops `deadline` for all."""
    with ThreadPoolExecutor(workers) as pool:
        try:
            futures = [pool.submit(work, worker) for worker in range(1, workers)]
            work(0)
            for future in futures:
                future.result()
        except BaseException:
            deadline.stopped = True
            raise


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
