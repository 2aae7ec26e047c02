"""Shorten the schedule of a job shop or a flexible job shop."""

from collections.abc import Sequence

from rl4co_like.errors import InputError, require_known
from rl4co_like.problems import Schedule
from rl4co_like.solvers.checks import check_max_iterations
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.interrupts import until_interrupted
from rl4co_like.solvers.parallel import run_workers, worker_generators
from rl4co_like.solvers.schedules import cp_sat, job_shop
from rl4co_like.solvers.schedules.job_shop import FlatSchedule, Jobs, JobShop
from rl4co_like.solvers.schedules.tabu import (
    BEST,
    STEPS,
    STEPS_AT_BEST,
    Tabu,
    best_schedule,
    build_tabu,
    take_steps,
)

__all__ = ["improve_schedule", "search_schedule"]

METHODS = ("both", "tabu", "cp-sat")
STALLED_STEPS_PER_OPERATION = 2000  # after so many steps without a new best, CP-SAT takes over
OPTIONS_PER_SLICE = 100_000  # Python sees the clock and Ctrl-C only between compiled calls
IMPROVING_STEPS = 1000


def search_schedule(
    jobs: Jobs,
    schedule: Sequence[Sequence[Sequence[int]]] | None = None,
    *,
    seconds: float,
    seed: int = 0,
    workers: int = 1,
    method: str = "both",
) -> Schedule:
    """Minimise the makespan. It ends early at a proven optimum, and on Ctrl-C with the best so far.

    Args:
        jobs: For each job, for each operation in order, the `(machine, duration)` pairs to choose from, in
            whole numbers. A job shop has one pair for each.
        schedule: A feasible start: for each job, for each operation, `[machine, start]`. `None` starts from
            the most-work-remaining rule, or gives "cp-sat" no hint.
        seconds: Wall time, without loading or compiling the searches. 0 returns the start.
        seed: Fixes the search's choices, but not how many of them fit in the time.
        workers: Threads.
        method: "both" runs tabu search until it stalls, then CP-SAT with its result as the hint.
            Where CP-SAT is not installed or cannot take the shop, tabu search has all the time.
            "tabu" and "cp-sat" run one of them.

    Returns:
        A feasible schedule that ends no later than the start.
    """
    deadline = Deadline(seconds)
    return search_shop(job_shop.check_shop(jobs), schedule, deadline, seed, workers, method)


def search_shop(
    shop: JobShop,
    schedule: Sequence[Sequence[Sequence[int]]] | None,
    deadline: Deadline,
    seed: int = 0,
    workers: int = 1,
    method: str = "both",
) -> Schedule:
    """`search_schedule` on flat arrays."""
    randoms = worker_generators(seed, workers)
    require_known("method", method, METHODS)
    found = [
        job_shop.most_work_remaining(shop) if schedule is None else job_shop.check_schedule(shop, schedule)
    ]
    bound = job_shop.lower_bound(shop)
    if method != "tabu" and deadline.seconds > 0 and (obstacle := cp_sat.obstacle(shop, found[0], workers)):
        if method == "cp-sat":
            raise InputError(f"CP-SAT {obstacle}")
        method = "tabu"

    def best() -> FlatSchedule:
        return min(found, key=lambda each: each.makespan(shop))

    def is_open() -> bool:
        return best().makespan(shop) > bound and not deadline.passed()

    with until_interrupted():
        if method != "cp-sat" and is_open():
            tabus = [build_tabu(shop, best(), random) for random in randoms]
            try:
                _run_tabu(shop, tabus, bound, deadline, hands_over=method == "both")
            finally:
                found += [best_schedule(tabu) for tabu in tabus if tabu.counters[STEPS]]
        if method != "tabu" and is_open():
            hint = None if method == "cp-sat" and schedule is None else best()
            found.append(cp_sat.solve(shop, hint, deadline, int(seed), workers) or best())
    return job_shop.to_lists(shop, best())


def improve_schedule(
    jobs: Jobs,
    schedule: Sequence[Sequence[Sequence[int]]],
    *,
    max_iterations: int | None = None,
    seed: int = 0,
) -> Schedule:
    """A short tabu search, of 1,000 moves by default, that needs no OR-Tools. See `search_schedule`."""
    return improve_shop(job_shop.check_shop(jobs), schedule, max_iterations, seed)


def improve_shop(
    shop: JobShop, schedule: Sequence[Sequence[Sequence[int]]], max_iterations: int | None, seed: int = 0
) -> Schedule:
    """`improve_schedule` on flat arrays."""
    best, [random] = job_shop.check_schedule(shop, schedule), worker_generators(seed, 1)
    moves = check_max_iterations(IMPROVING_STEPS if max_iterations is None else max_iterations)
    if best.makespan(shop) > job_shop.lower_bound(shop):
        tabu = build_tabu(shop, best, random)
        take_steps(shop, tabu, moves + 1)  # the result of a move is recorded by the next step
        best = min(best, best_schedule(tabu), key=lambda each: each.makespan(shop))
    return job_shop.to_lists(shop, best)


def _run_tabu(shop: JobShop, tabus: list[Tabu], bound: int, deadline: Deadline, hands_over: bool) -> None:
    size = len(shop.option_bounds) - 1
    with deadline.paused():
        take_steps(shop, tabus[0], 0)

    def is_over() -> bool:
        stalled_for = min(tabu.counters[STEPS] - tabu.counters[STEPS_AT_BEST] for tabu in tabus)
        if hands_over and stalled_for > STALLED_STEPS_PER_OPERATION * size:
            return True
        return any(tabu.counters[BEST] <= bound for tabu in tabus) or deadline.passed()

    def work(worker: int) -> None:
        while not is_over():
            take_steps(shop, tabus[worker], OPTIONS_PER_SLICE // len(shop.machines) + 1)

    run_workers(work, len(tabus), deadline)
