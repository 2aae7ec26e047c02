"""Compiled tabu search for job shops, which moves one operation of a critical path at a time.

It goes to either end of its block on the machine, or from an end into the block, or to another machine.
Moves are ranked by the longest path through what they shift, from heads and tails as they are.
"""

from typing import NamedTuple

import numpy as np

from rl4co_like.problems.fields import Integers
from rl4co_like.solvers.compiled import entry_point, inlined, inner
from rl4co_like.solvers.schedules.job_shop import FlatSchedule, JobShop

BEFORE, AFTER, OPTION, START = range(4)
STEPS, BEST, STEPS_AT_BEST, STEPS_AT_RESTART, RANDOM, RANK, MOVED, ANCHOR, NEW_OPTION, FROM, TO = range(11)
NEVER = 2**62
TABU_RANK = 2**61
ARC_SLOTS = 2**16
TENURE = 6
PATIENCE = 20_000  # steps without a new best before going back to it
RANDOM_STEPS = 8  # after going back


class Tabu(NamedTuple):
    """A machine's operations form a ring with node N + machine, which takes no time. Node N bounds jobs."""

    job_before: Integers  # [N]
    job_after: Integers  # [N]
    links: Integers  # [3, N + M] BEFORE and AFTER on the machine, and OPTION
    best: Integers  # [4, N + M] the same for the best schedule, and START
    duration: Integers  # [N + M]
    end: Integers  # [N + M] the longest path up to and including each operation
    rest: Integers  # [N + M] the longest path from its start on
    order: Integers  # [N + M] operations in topological order, then a critical path
    scratch: Integers  # [N + M]
    arc_tabu: Integers  # [ARC_SLOTS] the step until which a pair may not get back into this order
    option_tabu: Integers  # [K] likewise for a return to a machine
    counters: Integers  # by the names STEPS to TO; those from RANK on describe the best move on offer


def build_tabu(shop: JobShop, schedule: FlatSchedule, random: np.random.Generator) -> Tabu:
    size, num_machines = len(schedule.starts), len(shop.machine_names)
    # With room for the bounds of empty jobs at either end.
    job_before, job_after = np.arange(-1, size), np.arange(1, size + 2)
    job_before[shop.job_bounds], job_after[shop.job_bounds - 1] = size, size
    links = np.zeros((3, size + num_machines), dtype=np.int64)
    links[OPTION, :size] = schedule.options
    # Operations of no duration are ordered as in their jobs, which rules out a cycle.
    by_time = np.lexsort((schedule.starts + shop.durations[schedule.options], schedule.starts))
    hosts = shop.machines[schedule.options[by_time]]
    queues = np.split(
        by_time[np.argsort(hosts, kind="stable")], np.bincount(hosts, minlength=num_machines).cumsum()
    )
    for machine, queue in enumerate(queues[:-1]):
        ring = np.append(size + machine, queue)
        links[BEFORE, ring], links[AFTER, ring] = np.roll(ring, 1), np.roll(ring, -1)
    counters = np.zeros(TO + 1, dtype=np.int64)
    counters[[BEST, RANDOM, STEPS_AT_RESTART]] = NEVER, random.integers(2**62), -RANDOM_STEPS
    best, work = np.zeros((4, size + num_machines), np.int64), np.zeros((5, size + num_machines), np.int64)
    tabus = np.zeros(ARC_SLOTS, dtype=np.int64), np.zeros_like(shop.machines)
    return Tabu._make([job_before[:size], job_after[:size], links, best, *work, *tabus, counters])


def best_schedule(tabu: Tabu) -> FlatSchedule:
    """After at least one step."""
    return FlatSchedule(*tabu.best[[OPTION, START], : len(tabu.job_before)])


@entry_point
def take_steps(shop: JobShop, tabu: Tabu, num_steps: int) -> None:
    """Each step records the schedule if it is the best so far, and then makes a move."""
    counters, size = tabu.counters, len(tabu.job_before)
    for _ in range(num_steps):
        counters[STEPS] += 1
        if counters[STEPS] - max(counters[STEPS_AT_BEST], counters[STEPS_AT_RESTART]) > PATIENCE:
            counters[STEPS_AT_RESTART] = counters[STEPS]
            _copy_links(tabu.best, tabu.links)
        makespan = _evaluate(shop, tabu)
        if makespan < counters[BEST]:
            counters[BEST], counters[STEPS_AT_BEST] = makespan, counters[STEPS]
            _copy_links(tabu.links, tabu.best)
            for operation in range(size):
                tabu.best[START, operation] = tabu.end[operation] - tabu.duration[operation]

        counters[RANK] = NEVER
        length, first = _critical_path(tabu, makespan), 0
        for last in range(length):
            _offer_other_machines(shop, tabu, tabu.order[last])
            if last + 1 < length and tabu.links[AFTER, tabu.order[last]] == tabu.order[last + 1]:
                continue
            # Only a block's new first or last operation can shorten the path, and not at the path's own ends.
            for index in range(first, last + 1):
                for edge in (first, last):
                    if index != edge and (first > 0 if edge == first else last + 1 < length):
                        _offer_shift(tabu, index, edge)
                        if abs(index - edge) > 1:
                            _offer_shift(tabu, edge, index)
            first = last + 1
        if counters[RANK] < NEVER:
            _make_move(tabu)


@inner
def _copy_links(source: Integers, target: Integers) -> None:
    for row in range(START):
        for node in range(source.shape[1]):
            target[row, node] = source[row, node]


@inlined
def _draw(tabu: Tabu, bound: int) -> int:
    tabu.counters[RANDOM] = tabu.counters[RANDOM] * 6364136223846793005 + 1442695040888963407
    return ((tabu.counters[RANDOM] >> 32 & 0x7FFFFFFF) * bound) >> 31


@inner
def _evaluate(shop: JobShop, tabu: Tabu) -> int:
    """Fill `duration`, `end` and `rest`, and return the makespan."""
    size, waiting, count, makespan = len(tabu.job_before), tabu.scratch, 0, 0
    for node in range(size):
        tabu.duration[node] = shop.durations[tabu.links[OPTION, node]]
        waiting[node] = (tabu.job_before[node] < size) + (tabu.links[BEFORE, node] < size)
        tabu.order[count] = node
        count += waiting[node] == 0
    for index in range(size):
        node = tabu.order[index]
        ready = max(tabu.end[tabu.job_before[node]], tabu.end[tabu.links[BEFORE, node]])
        tabu.end[node] = ready + tabu.duration[node]
        makespan = max(makespan, tabu.end[node])
        for successor in (tabu.job_after[node], tabu.links[AFTER, node]):
            # Written whether it counts or not, since a branch here would be mispredicted half the time.
            waiting[successor] -= 1
            tabu.order[count] = successor
            count += (waiting[successor] == 0) & (successor < size)
    for index in range(size - 1, -1, -1):
        node = tabu.order[index]
        after = max(tabu.rest[tabu.job_after[node]], tabu.rest[tabu.links[AFTER, node]])
        tabu.rest[node] = after + tabu.duration[node]
    return makespan


@inner
def _critical_path(tabu: Tabu, makespan: int) -> int:
    """Put a random longest path into `order`, and return its number of operations."""
    size, node, seen, length = len(tabu.job_before), 0, 0, 0
    for operation in range(size):
        if tabu.rest[operation] == makespan:
            seen += 1
            node = operation if _draw(tabu, seen) == 0 else node
    while node < size:
        tabu.order[length] = node
        length += 1
        in_job, on_machine = tabu.job_after[node], tabu.links[AFTER, node]
        lead = 2 * (tabu.rest[in_job] - tabu.rest[on_machine]) + _draw(tabu, np.int64(2))
        node = in_job if lead > 0 else on_machine
    return length


@inlined
def _may_reach(tabu: Tabu, source: int, target: int) -> bool:
    """False only if there is surely no path."""
    if max(source, target) >= len(tabu.job_before):
        return False
    return source == target or (
        tabu.rest[source] - tabu.duration[source] >= tabu.rest[target]
        and tabu.end[target] - tabu.duration[target] >= tabu.end[source]
    )


@inlined
def _arc(first: int, second: int) -> int:
    return (first * 40503 + second) % ARC_SLOTS


@inlined
def _wins(tabu: Tabu, estimate: int, is_tabu: bool) -> bool:
    """Whether a move ranks first so far, with ties broken at random. If so its rank is kept."""
    counters = tabu.counters
    rank = 1024 * estimate
    is_restarting = counters[STEPS] < counters[STEPS_AT_RESTART] + RANDOM_STEPS
    if (is_tabu and estimate >= counters[BEST]) or is_restarting:
        rank = TABU_RANK
    if rank >= counters[RANK]:
        return False
    rank += _draw(tabu, np.int64(1024))
    counters[RANK] = min(rank, counters[RANK])
    return rank == counters[RANK]


@inlined
def _offer_shift(tabu: Tabu, origin: int, target: int) -> None:
    """Move the operation at one index of the critical path to another in its block."""
    path, counters = tabu.order, tabu.counters
    moved, passed = path[origin], path[target]
    # Moving backwards is the mirror image of moving forwards.
    if origin < target:
        step, heads, tails, behind, ahead = 1, tabu.end, tabu.rest, BEFORE, AFTER
        job_behind, job_ahead = tabu.job_before, tabu.job_after
        is_unsafe = _may_reach(tabu, tabu.job_after[moved], passed)
    else:
        step, heads, tails, behind, ahead = -1, tabu.rest, tabu.end, AFTER, BEFORE
        job_behind, job_ahead = tabu.job_after, tabu.job_before
        is_unsafe = _may_reach(tabu, passed, tabu.job_before[moved])
    if is_unsafe:
        return
    time, estimate, is_tabu = heads[tabu.links[behind, moved]], 0, False
    for index in range(origin + step, target + step, step):
        node = path[index]
        time = max(time, heads[job_behind[node]]) + tabu.duration[node]
        estimate = max(estimate, time + tails[job_ahead[node]])
        is_tabu |= tabu.arc_tabu[_arc(node, moved) if step == 1 else _arc(moved, node)] > counters[STEPS]
    time = max(time, heads[job_behind[moved]]) + tabu.duration[moved]
    estimate = max(estimate, time + max(tails[job_ahead[moved]], tails[tabu.links[ahead, passed]]))
    if _wins(tabu, estimate, is_tabu):
        counters[MOVED], counters[NEW_OPTION] = moved, tabu.links[OPTION, moved]
        counters[ANCHOR] = passed if step == 1 else tabu.links[BEFORE, passed]
        counters[FROM], counters[TO] = origin, target


@inlined
def _offer_other_machines(shop: JobShop, tabu: Tabu, moved: int) -> None:
    size, counters = len(tabu.job_before), tabu.counters
    job_before, job_after = tabu.job_before[moved], tabu.job_after[moved]
    for option in range(shop.option_bounds[moved], shop.option_bounds[moved + 1]):
        if option == tabu.links[OPTION, moved]:
            continue
        anchor = size + shop.machines[option]
        while not _may_reach(tabu, job_after, anchor):
            after = tabu.links[AFTER, anchor]
            estimate = max(tabu.end[job_before], tabu.end[anchor]) + shop.durations[option]
            estimate += max(tabu.rest[job_after], tabu.rest[after])
            is_tabu = tabu.option_tabu[option] > counters[STEPS]
            if not _may_reach(tabu, after, job_before) and _wins(tabu, estimate, is_tabu):
                counters[MOVED], counters[ANCHOR], counters[NEW_OPTION] = moved, anchor, option
            if after >= size:
                break
            anchor = after


@inner
def _make_move(tabu: Tabu) -> None:
    links, counters = tabu.links, tabu.counters
    moved, anchor = counters[MOVED], counters[ANCHOR]
    until = counters[STEPS] + TENURE + _draw(tabu, np.int64(2 * TENURE))
    if counters[NEW_OPTION] != links[OPTION, moved]:
        tabu.option_tabu[links[OPTION, moved]] = until + TENURE
        links[OPTION, moved] = counters[NEW_OPTION]
    else:
        for index in range(counters[FROM] + 1, counters[TO] + 1):
            tabu.arc_tabu[_arc(moved, tabu.order[index])] = until
        for index in range(counters[TO], counters[FROM]):
            tabu.arc_tabu[_arc(tabu.order[index], moved)] = until
    before, after = links[BEFORE, moved], links[AFTER, moved]
    links[AFTER, before], links[BEFORE, after] = after, before
    after = links[AFTER, anchor]
    links[AFTER, anchor], links[BEFORE, moved] = moved, anchor
    links[AFTER, moved], links[BEFORE, after] = after, moved
