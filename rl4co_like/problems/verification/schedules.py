"""The rules of the scheduling problems. Whole times are added as Python's integers, which cannot overflow."""

import math
from collections import Counter
from itertools import pairwise
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np

from rl4co_like.problems.fields import is_integer, is_list
from rl4co_like.problems.instance import Verdict
from rl4co_like.problems.scheduling import (
    INELIGIBLE,
    FlowShopInstance,
    JobShopInstance,
    SchedulingInstance,
    SequencingInstance,
    TardinessInstance,
)


class _Operation(NamedTuple):
    machine: int
    start: float
    end: float
    job: int
    step: int

    def __str__(self) -> str:
        return f"operation {self.step} of job {self.job} ({self.start} to {self.end})"


class _MalformedError(Exception):
    """The solution does not say when each operation runs, so it has no cost."""


def verify_schedule(instance: SchedulingInstance, solution: Any) -> Verdict:
    """Judge a list for each job of `[machine, start]`; for pfsp and smtwtp, also an order of the jobs."""
    try:
        if not is_list(solution):
            raise _MalformedError(f"expected a list, not {brief(solution)}")
        if isinstance(instance, SequencingInstance) and not any(map(is_list, solution)):
            _require_order(solution, instance.size)
            return Verdict(_cost(instance, _ends(instance, solution)), None)
        jobs = _operations(instance, solution)
    except _MalformedError as error:
        return Verdict(None, str(error))
    violation = _early_start(jobs) or _overlap(jobs)
    if isinstance(instance, FlowShopInstance):
        violation = violation or _overtaking(jobs)
    return Verdict(_cost(instance, [max(operation.end for operation in job) for job in jobs]), violation)


def _cost(instance: SchedulingInstance, ends: list[float]) -> float:
    if isinstance(instance, TardinessInstance):
        terms = zip(ends, instance.weights.tolist(), instance.due_dates.tolist(), strict=True)
        return sum(weight * max(0, end - due) for end, weight, due in terms)
    return max(ends)


def _ends(instance: SequencingInstance, order: Any) -> list[float]:
    """When each job ends, if everything starts as early as the order allows. No order breaks a rule."""
    rows = instance.durations.reshape(instance.size, -1).tolist()
    ends: list[float] = [0] * instance.size
    free_at = [0] * instance.num_machines
    for job in order:
        end = 0
        for machine, duration in enumerate(rows[job]):
            end = free_at[machine] = max(end, free_at[machine]) + duration
        ends[job] = end
    return ends


def _require_order(order: Any, size: int) -> None:
    for job in order:
        if not is_integer(job) or not 0 <= job < size:
            shown = job if is_integer(job) else brief(job)
            raise _MalformedError(f"job {shown} does not exist: counting from 0, the last is {size - 1}")
    counts = Counter(order)
    for job in range(size):
        if counts[job] != 1:
            raise _MalformedError(f"job {job} appears {counts[job]} times in the order, counting jobs from 0")


def _choices(instance: SchedulingInstance) -> list[list[dict[int, int]]]:
    """For each operation of each job, its duration on each machine that can do it."""
    if isinstance(instance, JobShopInstance):
        entries = np.flatnonzero(instance.durations != INELIGIBLE)
        columns = *np.divmod(entries, instance.num_machines), instance.durations.flat[entries]
        choices: list[dict[int, int]] = [{} for _ in range(len(instance.durations))]
        for operation, machine, duration in zip(*(each.tolist() for each in columns), strict=True):
            choices[operation][machine] = duration
        return [choices[first:stop] for first, stop in pairwise([0, *instance.operation_counts.cumsum()])]
    rows = instance.durations.reshape(instance.size, -1).tolist()
    return [[{machine: duration} for machine, duration in enumerate(row)] for row in rows]


def _operations(instance: SchedulingInstance, schedule: Any) -> list[list[_Operation]]:
    if len(schedule) != instance.size:
        raise _MalformedError(f"the schedule has {len(schedule)} jobs, but the instance has {instance.size}")

    def is_time(value: Any) -> bool:
        has_fractions = instance.durations.dtype.kind == "f"
        return is_integer(value) or (has_fractions and isinstance(value, float) and math.isfinite(value))

    jobs: list[list[_Operation]] = []
    for job, (entries, choices) in enumerate(zip(schedule, _choices(instance), strict=True)):
        if not is_list(entries) or len(entries) != len(choices):
            raise _MalformedError(
                f"job {job} needs {len(choices)} operations as [machine, start], not {brief(entries)}"
            )
        jobs.append([])
        for index, (entry, durations) in enumerate(zip(entries, choices, strict=True)):
            is_plain = type(entry) is list and len(entry) == 2 and type(entry[0]) is type(entry[1]) is int
            if not is_plain and not (
                is_list(entry) and len(entry) == 2 and is_integer(entry[0]) and is_time(entry[1])
            ):
                raise _MalformedError(
                    f"operation {index} of job {job} needs [machine, start] in whole numbers, "
                    f"not {brief(entry)}"
                )
            machine, start = int(entry[0]), entry[1] if isinstance(entry[1], float) else int(entry[1])
            if machine not in durations:
                raise _MalformedError(
                    f"operation {index} of job {job} cannot run on machine {machine}, only on "
                    f"{', '.join(map(str, durations))}, counting from 0"
                )
            jobs[-1].append(_Operation(machine, start, start + durations[machine], job, index))
    return jobs


def _early_start(jobs: list[list[_Operation]]) -> str | None:
    for job in jobs:
        if job[0].start < 0:
            return f"{job[0]} starts before time 0"
        for before, after in pairwise(job):
            if after.start < before.end:
                return f"{after} starts before the job's previous operation ends at {before.end}"
    return None


def _overlap(jobs: list[list[_Operation]]) -> str | None:
    """An operation of length 0 may touch another's start or end, but not interrupt it."""
    for before, after in pairwise(sorted(operation for job in jobs for operation in job)):
        if before.machine == after.machine and after.start < before.end:
            return f"{before} and {after} overlap on machine {after.machine}"
    return None


def _overtaking(jobs: list[list[_Operation]]) -> str | None:
    # Later machines break the ties that operations of length 0 leave on the first.
    ordered = sorted(jobs, key=lambda job: [(operation.start, operation.end) for operation in job])
    for leader, follower in pairwise(ordered):
        for before, after in zip(leader, follower, strict=True):
            if after.start < before.end:
                return (
                    f"job {after.job} overtakes job {before.job} on machine {after.machine}, "
                    "but all machines must take the jobs in one order"
                )
    return None
