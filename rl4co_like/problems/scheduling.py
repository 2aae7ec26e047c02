"""Scheduling instances. Jobs, operations and machines count from 0 in file order.

The arrays are read-only copies of those given.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl4co_like.errors import InputError, require_known
from rl4co_like.problems.fields import Integers, freeze_array, is_whole, set_field
from rl4co_like.problems.instance import Instance

Order = list[int]
"""All jobs, first to last (pfsp, smtwtp). These two may also be given a `Schedule`."""
Schedule = list[list[list[int]]]
"""For each job, the `[machine, start]` of each of its operations."""
INELIGIBLE = -1
"""In place of a duration, where a machine cannot do an operation. 0 is a real duration."""


class SchedulingInstance(Instance):
    """Jobs on machines, which take `durations`."""

    family = "schedules"

    durations: NDArray[Any]
    objective = "makespan"

    @property
    def size(self) -> int:
        """The number of jobs."""
        return len(self.durations)

    @property
    def num_decisions(self) -> int:
        """The number of jobs, or in a job shop of operations."""
        return len(self.durations)

    @property
    def num_machines(self) -> int:
        """The machines that the file declares, used or not."""
        return self.durations[0].size

    def describe_size(self) -> str:
        """The size in words."""
        return f"{self.size} jobs" + f", {self.num_machines} machines" * (self.durations.ndim > 1)


@dataclass(frozen=True, eq=False)
class JobShopInstance(SchedulingInstance):
    """A job shop, flexible or not, whose makespan is minimised.

    Attributes:
        name: What results call the instance.
        problem: `jssp`, where each operation has one machine, or `fjsp`.
        durations: int64 `[operations, machines]`, job after job; `INELIGIBLE` where a machine is no choice.
        operation_counts: int64 `[jobs]`, how many rows of `durations` each job has.
    """

    name: str
    problem: str
    durations: Integers
    operation_counts: Integers

    def __post_init__(self) -> None:
        require_known("job-shop problem", self.problem, ("jssp", "fjsp"))
        freeze_array(self, "durations", "operations", "machines", whole=True, minimum=INELIGIBLE)
        freeze_array(self, "operation_counts", "jobs", whole=True, minimum=1)
        _require_entries(self.durations)
        if (total := sum(self.operation_counts.tolist())) != len(self.durations):
            raise InputError(
                f"operation_counts add up to {total}, but durations has {len(self.durations)} rows"
            )
        choices = (self.durations != INELIGIBLE).sum(axis=1)
        for row in np.flatnonzero(choices != 1 if self.problem == "jssp" else choices == 0)[:1]:
            raise InputError(
                f"row {row} of durations has {choices[row]} machines, which {self.problem} forbids"
            )

    @property
    def size(self) -> int:
        """The number of jobs."""
        return len(self.operation_counts)

    def jobs(self) -> list[Integers]:
        """Each job's rows of `durations`, `[its operations, machines]`."""
        return np.split(self.durations, np.cumsum(self.operation_counts)[:-1])


class SequencingInstance(SchedulingInstance):
    """Every machine takes the jobs in one order. Times are int64 if they are whole, and else float64."""

    def schedule(self, order: Sequence[int]) -> Schedule:
        """The schedule that starts everything as early as this order of all jobs allows."""
        schedule: Schedule = [[] for _ in self.durations]
        free = [0] * self.num_machines
        for job in order:
            end = 0
            for machine, duration in enumerate(self.durations[job].reshape(-1).tolist()):
                start = max(end, free[machine])
                end = free[machine] = start + duration
                schedule[job].append([machine, start])
        return schedule

    def _freeze(self, field: str, *shape: int | str) -> None:
        if is_whole(values := freeze_array(self, field, *shape, minimum=0)):
            set_field(self, field, values.astype(np.int64))


@dataclass(frozen=True, eq=False)
class FlowShopInstance(SequencingInstance):
    """A permutation flow shop, whose makespan is minimised.

    Attributes:
        name: What results call the instance.
        durations: `[jobs, machines]`.
    """

    name: str
    durations: NDArray[Any]
    problem = "pfsp"

    def __post_init__(self) -> None:
        self._freeze("durations", "jobs", "machines")
        _require_entries(self.durations)


@dataclass(frozen=True, eq=False)
class TardinessInstance(SequencingInstance):
    """Jobs on one machine, whose total weighted tardiness is minimised.

    Attributes:
        name: What results call the instance.
        durations: `[jobs]`.
        weights: `[jobs]`, the cost of each unit of time by which a job ends late.
        due_dates: `[jobs]`.
    """

    name: str
    durations: NDArray[Any]
    weights: NDArray[Any]
    due_dates: NDArray[Any]
    problem = "smtwtp"
    objective = "weighted tardiness"

    def __post_init__(self) -> None:
        self._freeze("durations", "jobs")
        _require_entries(self.durations)
        self._freeze("weights", self.size)
        self._freeze("due_dates", self.size)


def _require_entries(durations: NDArray[Any]) -> None:
    if not durations.size:
        raise InputError(
            f"durations has shape {list(durations.shape)}, but there must be a job and a machine"
        )
