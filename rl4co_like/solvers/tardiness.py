"""Total weighted tardiness on one machine, by iterated local search with insertions and swaps."""

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.problems import TardinessInstance
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solvers.compiled import entry_point, inlined
from rl4co_like.solvers.scales import usual_mean
from rl4co_like.solvers.schedules.orders import improve_order, search_order

__all__ = ["improve_tardiness", "search_tardiness"]

RANDOM_SWAPS = 4
SWAP_REACH = 100  # a swap takes as long to judge as it is wide
TEMPERATURE = 0.2  # in mean durations times mean weights


def search_tardiness(
    durations: ArrayLike,
    weights: ArrayLike,
    due_dates: ArrayLike,
    order: ArrayLike | None = None,
    *,
    seconds: float,
    seed: int = 0,
    workers: int = 1,
) -> Integers:
    """Minimise the sum of weight times time overdue. Ctrl-C ends the search early, with the best so far.

    Args:
        durations: `[jobs]`.
        weights: `[jobs]`.
        due_dates: `[jobs]`.
        order: `[jobs]`, each once; `None` starts from the earliest due date.
        seconds: Wall time, without loading or compiling the search. 0 returns the start.
        seed: Fixes the search's choices, but not how many of them fit in the time.
        workers: Independent searches in threads; the best is kept.

    Returns:
        An order `[jobs]` that costs no more than the start.
    """
    instance = TardinessInstance("", *map(np.asarray, (durations, weights, due_dates)))
    return search_order(SingleMachine(instance), order, seconds, seed, workers)


def improve_tardiness(
    durations: ArrayLike,
    weights: ArrayLike,
    due_dates: ArrayLike,
    order: ArrayLike,
    *,
    max_iterations: int | None = None,
) -> Integers:
    """Move and swap jobs while that pays, in at most `max_iterations` rounds over all of them."""
    instance = TardinessInstance("", *map(np.asarray, (durations, weights, due_dates)))
    return improve_order(SingleMachine(instance), order, max_iterations)


class SingleMachine:
    lower_bound = 0.0

    def __init__(self, instance: TardinessInstance) -> None:
        columns = [instance.durations, instance.weights, instance.due_dates]
        self.jobs, self.size = np.column_stack(columns).astype(np.float64), instance.size
        self.num_operations = self.size
        self.temperature = TEMPERATURE * usual_mean(self.jobs[:, 0]) * usual_mean(self.jobs[:, 1])

    def cost(self, order: Integers) -> float:
        durations, weights, due_dates = self.jobs[order].T
        return float((weights * np.maximum(durations.cumsum() - due_dates, 0)).sum())

    def first_order(self) -> Integers:
        return np.argsort(self.jobs[:, 2], kind="stable")

    def place(self, order: Integers, jobs: Integers) -> float:
        return _place_jobs(self.jobs, order, jobs, np.zeros(self.size + 1))

    def perturb(self, order: Integers, random: np.random.Generator) -> None:
        for first, second in random.integers(self.size, size=(RANDOM_SWAPS, 2)).tolist():
            order[first], order[second] = order[second], order[first]


@inlined
def _change(data: Floats, job: int, end: float, new_end: float) -> float:
    return data[job, 1] * (max(new_end - data[job, 2], 0.0) - max(end - data[job, 2], 0.0))


@entry_point
def _place_jobs(data: Floats, order: Integers, jobs: Integers, starts: Floats) -> float:
    """Make the best insertion or swap for each of `jobs`, and return the cost.

    `data` `[n, 3]` holds duration, weight and due date, and `starts` `[n + 1]` is for each place's time.
    """
    size = len(order)
    for turn in range(len(jobs)):
        job, origin = jobs[turn], 0
        for index in range(size):
            starts[index + 1] = starts[index] + data[order[index], 0]
            origin = index if order[index] == job else origin
        best, target, is_swap = 0.0, origin, False
        for step in (1, -1):
            passed = 0.0  # what it does to the others if `job` jumps over them
            for place in range(origin + step, size if step == 1 else -1, step):
                other, end = order[place], starts[place + 1]
                passed += _change(data, other, end, end - step * data[job, 0])
                own = _change(
                    data, job, starts[origin + 1], end if step == 1 else starts[place] + data[job, 0]
                )
                if passed + own < best:
                    best, target, is_swap = passed + own, place, False
                if abs(place - origin) > SWAP_REACH:
                    continue
                swap = own + _change(data, other, end, starts[origin] + data[other if step == 1 else job, 0])
                shift = step * (data[other, 0] - data[job, 0])
                for between in range(origin + step, place, step):
                    if shift >= 0 and swap >= best:  # those between can only add to it
                        break
                    swap += _change(data, order[between], starts[between + 1], starts[between + 1] + shift)
                if swap < best:
                    best, target, is_swap = swap, place, True
        if is_swap:
            order[origin] = order[target]
        else:
            step = 1 if target > origin else -1
            for index in range(origin, target, step):
                order[index] = order[index + step]
        order[target] = job

    time = cost = 0.0
    for index in range(size):
        time += data[order[index], 0]
        cost += _change(data, order[index], 0.0, time)
    return cost
