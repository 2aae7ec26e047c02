"""A job shop, flexible or not, as flat arrays."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from heapq import heappop, heappush
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rl4co_like.errors import InputError
from rl4co_like.problems import INELIGIBLE, JobShopInstance, Schedule
from rl4co_like.problems.fields import Integers

Jobs = Sequence[Sequence[Sequence[Sequence[int]]]]
"""For each job, for each of its operations, the `(machine, duration)` pairs to choose from."""

MAX_TIME = 2**48


class JobShop(NamedTuple):
    """N operations, job after job, with K options in all."""

    job_bounds: Integers  # [jobs + 1] job j has the operations from entry j up to entry j + 1
    option_bounds: Integers  # [N + 1] likewise the options of an operation
    machines: Integers  # [K] counting the machines in use only
    durations: Integers  # [K]
    machine_names: Integers  # [M] the caller's number for each

    def owners(self) -> Integers:
        """The operation `[K]` of each option."""
        return np.repeat(np.arange(len(self.option_bounds) - 1), np.diff(self.option_bounds))


class FlatSchedule(NamedTuple):
    """A feasible schedule."""

    options: Integers  # [N] indices below K
    starts: Integers  # [N]

    def makespan(self, shop: JobShop) -> int:
        return int((self.starts + shop.durations[self.options]).max(initial=0))


def flatten(instance: JobShopInstance) -> JobShop:
    is_option = instance.durations != INELIGIBLE
    machines = np.flatnonzero(is_option) % instance.num_machines
    return _build(
        _bounds(instance.operation_counts), _bounds(is_option.sum(1)), machines, instance.durations[is_option]
    )


def check_shop(jobs: Jobs) -> JobShop:
    operations = [choices for job in jobs for choices in job]
    job_bounds, option_bounds = _bounds(list(map(len, jobs))), _bounds(list(map(len, operations)))

    def describe(option: int) -> str:
        operation = int(np.searchsorted(option_bounds, option, "right")) - 1
        return f"jobs: {_name(job_bounds, operation)} needs (machine, duration) pairs"

    pairs = _whole_pairs([choice for choices in operations for choice in choices], describe)
    shop = _build(job_bounds, option_bounds, *pairs)
    width = max(len(shop.machine_names), 1)
    distinct = np.bincount(
        np.unique(shop.owners() * width + shop.machines) // width, minlength=len(operations)
    )
    for operation in np.flatnonzero(distinct < np.maximum(np.diff(option_bounds), 1))[:1]:
        raise InputError(
            f"jobs: {_name(job_bounds, operation)} needs at least one machine, and none of them twice"
        )
    return shop


def check_schedule(shop: JobShop, schedule: Sequence[Sequence[Sequence[int]]]) -> FlatSchedule:
    if [len(steps) for steps in schedule] != np.diff(shop.job_bounds).tolist():
        raise InputError("schedule must have one [machine, start] for each operation of each job")

    def where(operation: int) -> str:
        return f"schedule: {_name(shop.job_bounds, operation)}"

    machines, starts = _whole_pairs(
        [entry for steps in schedule for entry in steps],
        lambda operation: f"{where(operation)} needs a [machine, start] pair",
    )
    owners = shop.owners()
    options = np.flatnonzero(shop.machine_names[shop.machines] == machines[owners])
    for wrong in np.flatnonzero(np.bincount(owners[options], minlength=len(starts)) == 0)[:1]:
        raise InputError(f"{where(wrong)} cannot run on machine {machines[wrong]}")
    ends = starts + shop.durations[options]
    for early in np.setdiff1d(np.flatnonzero(starts[1:] < ends[:-1]) + 1, shop.job_bounds)[:1]:
        raise InputError(
            f"{where(early)} starts at {starts[early]}, but the one before it ends at {ends[early - 1]}"
        )
    # As in CP-SAT, an operation of no duration may touch another, but not interrupt it.
    order = np.lexsort((ends, starts, machines))
    before, after = order[:-1], order[1:]
    for clash in after[(machines[before] == machines[after]) & (starts[after] < ends[before])][:1]:
        raise InputError(f"schedule: machine {machines[clash]} runs two operations at time {starts[clash]}")
    return FlatSchedule(options, starts)


def to_lists(shop: JobShop, schedule: FlatSchedule) -> Schedule:
    entries = np.column_stack([shop.machine_names[shop.machines[schedule.options]], schedule.starts]).tolist()
    return [entries[first:stop] for first, stop in pairwise(shop.job_bounds.tolist())]


def most_work_remaining(shop: JobShop) -> FlatSchedule:
    """Next is what can start first, on the machine that ends it first. Most work remaining breaks ties."""
    machines, durations, bounds = shop.machines.tolist(), shop.durations.tolist(), shop.option_bounds.tolist()
    work_before, size = _bounds(_shortest(shop)), len(bounds) - 1
    stops = np.repeat(shop.job_bounds[1:], np.diff(shop.job_bounds))
    priorities, is_last = (work_before[:-1] - work_before[stops]).tolist(), np.diff(stops, append=0).tolist()
    free_at, options, starts = [0] * len(shop.machine_names), [-1] * size, [0] * size
    # An operation whose machines are all busy waits in the queue of each. While a queue is not empty, its
    # machine has one event: to look at the queue (operation -1), or to offer the first in it.
    queues: list[list[tuple[int, int]]] = [[] for _ in free_at]
    events: list[tuple[int, float, int, int]] = sorted(
        (0, priorities[first], first, -1)
        for first, stop in pairwise(shop.job_bounds.tolist())
        if first < stop
    )
    while events:
        time, _, operation, caller = heappop(events)
        if operation < 0:
            queue = queues[caller]
            while queue and options[queue[0][1]] >= 0:
                heappop(queue)
            if queue:
                heappush(events, (time, *queue[0], caller))
            continue
        choices = range(bounds[operation], bounds[operation + 1])
        if options[operation] < 0 and any(free_at[machines[option]] <= time for option in choices):
            end, option = min(
                (max(time, free_at[machines[option]]) + durations[option], option) for option in choices
            )
            options[operation], starts[operation] = option, end - durations[option]
            free_at[machines[option]] = end
            if not is_last[operation]:
                heappush(events, (end, priorities[operation + 1], operation + 1, -1))
        elif caller < 0:
            for machine in machines[choices.start : choices.stop]:
                if not queues[machine]:
                    heappush(events, (free_at[machine], -math.inf, -1, machine))
                heappush(queues[machine], (priorities[operation], operation))
        if caller >= 0:
            heappush(events, (max(time, free_at[caller]), -math.inf, -1, caller))
    return FlatSchedule(np.array(options, dtype=np.int64), np.array(starts, dtype=np.int64))


def lower_bound(shop: JobShop) -> int:
    """The longest job, the mean load, or a machine's own load with the least time before and after it."""
    shortest = _shortest(shop)
    work_before = _bounds(shortest)
    firsts, stops = (
        np.repeat(each, np.diff(shop.job_bounds)) for each in (shop.job_bounds[:-1], shop.job_bounds[1:])
    )
    heads, tails = work_before[:-1] - work_before[firsts], work_before[stops] - work_before[1:]
    bounds = [(heads + shortest).max(initial=0), -(-work_before[-1] // max(len(shop.machine_names), 1))]
    own = np.flatnonzero(np.diff(shop.option_bounds) == 1)
    own = own[np.argsort(shop.machines[shop.option_bounds[own]])]
    edges = np.flatnonzero(np.diff(shop.machines[shop.option_bounds[own]], prepend=-1))
    idle = np.minimum.reduceat(heads[own], edges) + np.minimum.reduceat(tails[own], edges)
    bounds.append((np.add.reduceat(shortest[own], edges) + idle).max(initial=0))
    return int(max(bounds))


def _shortest(shop: JobShop) -> Integers:
    return np.minimum.reduceat(shop.durations, shop.option_bounds[:-1])


def _bounds(counts: Any) -> Integers:
    return np.append(0, np.cumsum(counts, dtype=np.int64))


def _build(job_bounds: Integers, option_bounds: Integers, labels: Integers, durations: Integers) -> JobShop:
    if durations.sum(dtype=np.float64) > MAX_TIME:
        raise InputError(f"jobs: the durations must add up to at most {MAX_TIME}")
    names, machines = np.unique(labels, return_inverse=True)
    return JobShop(job_bounds, option_bounds, machines, durations, names)


def _name(job_bounds: Integers, operation: int) -> str:
    job = np.searchsorted(job_bounds, operation, "right") - 1
    return f"operation {operation - job_bounds[job]} of job {job}"


def _whole_pairs(pairs: list[Any], describe: Callable[[int], str]) -> Integers:
    """The pairs as `[2, n]`. They are looked at one by one only if they are not plainly right."""
    with suppress(ValueError):  # They differ in length.
        array = np.array(pairs)
        is_plain = array.shape[1:] == (2,) and array.dtype.kind == "i"
        if is_plain and 0 <= array.min() <= array.max() <= MAX_TIME:
            return array.T.astype(np.int64, order="C")
    for index, pair in enumerate(pairs):
        values = list(pair) if isinstance(pair, Sequence | np.ndarray) else []
        is_whole = (
            isinstance(each, Real) and 0 <= float(each) <= MAX_TIME and each % 1 == 0 for each in values
        )
        if len(values) != 2 or not all(is_whole):
            raise InputError(f"{describe(index)} of whole numbers from 0 to {MAX_TIME}, not {pair}")
    return np.array(pairs, dtype=np.int64).reshape(-1, 2).T.copy()
