"""The permutation flow shop, by the iterated greedy search of Ruiz and Stützle."""

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.problems import FlowShopInstance
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solvers.compiled import entry_point
from rl4co_like.solvers.scales import usual_mean
from rl4co_like.solvers.schedules.orders import improve_order, search_order

__all__ = ["improve_flow_shop", "search_flow_shop"]

JOBS_REMOVED = 4
MAX_FIRST_WORK = 2 * 10**8  # jobs times operations: about half a second
TEMPERATURE = 0.04  # in mean durations


def search_flow_shop(
    durations: ArrayLike, order: ArrayLike | None = None, *, seconds: float, seed: int = 0, workers: int = 1
) -> Integers:
    """Minimise the makespan. Ctrl-C ends the search early, with the best order so far.

    Args:
        durations: `[jobs, machines]`; every job passes the machines in this order.
        order: `[jobs]`, each once; `None` starts from the insertion rule of Nawaz, Enscore and Ham.
        seconds: Wall time, without loading or compiling the search. 0 returns the start.
        seed: Fixes the search's choices, but not how many of them fit in the time.
        workers: Independent searches in threads; the best is kept.

    Returns:
        An order `[jobs]` that ends no later than the start.
    """
    return search_order(FlowShop(FlowShopInstance("", np.asarray(durations))), order, seconds, seed, workers)


def improve_flow_shop(
    durations: ArrayLike, order: ArrayLike, *, max_iterations: int | None = None
) -> Integers:
    """Move single jobs while that pays, in at most `max_iterations` rounds over all of them."""
    return improve_order(FlowShop(FlowShopInstance("", np.asarray(durations))), order, max_iterations)


class FlowShop:
    def __init__(self, instance: FlowShopInstance) -> None:
        self.durations = instance.durations.astype(np.float64, order="C")
        self.size, self.num_operations = len(self.durations), self.durations.size
        self.temperature = TEMPERATURE * usual_mean(self.durations)
        through = self.durations.cumsum(axis=1)
        idle = (through - self.durations).min(axis=0) + (through[:, -1:] - through).min(axis=0)
        self.lower_bound = float((self.durations.sum(axis=0) + idle).max())

    def cost(self, order: Integers) -> float:
        ends = np.zeros(self.size)
        for times in self.durations[order].T:
            through = times.cumsum()
            ends = through + np.maximum.accumulate(ends - through + times)
        return float(ends[-1])

    def first_order(self) -> Integers:
        order = np.argsort(-self.durations.sum(axis=1), kind="stable")
        # The rule is quadratic in the jobs, so a huge shop is dealt into batches that run one after another.
        count = min(self.size * self.num_operations // MAX_FIRST_WORK + 1, self.size)
        batches = [order[first::count].copy() for first in range(count)]
        for batch in batches:
            self._insert(batch, batch.copy(), 0)
        return np.concatenate(batches)

    def place(self, order: Integers, jobs: Integers) -> float:
        return self._insert(order, jobs, self.size)

    def perturb(self, order: Integers, random: np.random.Generator) -> None:
        removed = random.permutation(self.size)[:JOBS_REMOVED]
        is_kept = np.ones(self.size, dtype=bool)
        is_kept[removed] = False
        order[:] = np.append(order[is_kept], jobs := order[removed])
        self._insert(order, jobs, self.size - len(jobs))

    def _insert(self, order: Integers, jobs: Integers, length: int) -> float:
        heads, tails = np.zeros((2, len(order) + 1, self.durations.shape[1]))
        return _insert_jobs(self.durations, order, jobs, length, heads, tails)


@entry_point
def _insert_jobs(
    durations: Floats, order: Integers, jobs: Integers, length: int, heads: Floats, tails: Floats
) -> float:
    """Put each of `jobs` at its best place in `order[:length]`, taking it out first if the order is full.

    Return the last makespan. With Taillard's heads and tails `[n + 1, machines]`, trying all places costs as
    much as trying three. Row i of these covers the first i jobs, and the last i.
    """
    num_machines, best, known_heads, known_tails = durations.shape[1], 0.0, 0, 0
    for turn in range(len(jobs)):
        job = jobs[turn]
        if length == len(order):
            length -= 1
            place = 0
            while order[place] != job:
                place += 1
            for index in range(place, length):
                order[index] = order[index + 1]
            known_heads, known_tails = min(known_heads, place), min(known_tails, length - place)
        for row in range(known_heads, length):
            time = 0.0
            for machine in range(num_machines):
                time = max(time, heads[row, machine]) + durations[order[row], machine]
                heads[row + 1, machine] = time
        for row in range(known_tails, length):
            time = 0.0
            for machine in range(num_machines - 1, -1, -1):
                time = max(time, tails[row, machine]) + durations[order[length - 1 - row], machine]
                tails[row + 1, machine] = time

        best, place = np.inf, 0
        for row in range(length + 1):
            time = makespan = 0.0
            for machine in range(num_machines):
                time = max(time, heads[row, machine]) + durations[job, machine]
                makespan = max(makespan, time + tails[length - row, machine])
                if makespan >= best:
                    break
            if makespan < best:
                best, place = makespan, row
        for index in range(length, place, -1):
            order[index] = order[index - 1]
        order[place] = job
        known_heads, known_tails = place, length - place
        length += 1
    return best
