"""Resource-constrained project scheduling. Activities and resources count from 0 in file order."""

from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from reprlib import repr as brief
from typing import Any

import numpy as np

from rl4co_like.errors import InputError
from rl4co_like.limits import MAX_MATRIX_NODES, MAX_NUMBER
from rl4co_like.problems.fields import Integers, NodeError, freeze_array, is_integer, is_list, set_field
from rl4co_like.problems.instance import Instance, Verdict, verify


class ActivityError(NodeError):
    """An activity is a node of the precedence graph."""

    noun = "activity"


@dataclass(frozen=True, eq=False)
class ProjectInstance(Instance):
    """Activities that share renewable resources, whose makespan is minimised. A solution is each one's start.

    The arrays are read-only copies of those given.

    Attributes:
        name: What results call the instance.
        durations: int64 `[activities]`, with any dummies at the start and the end of the project.
        demands: int64 `[activities, resources]`, what each holds while it runs.
        capacities: int64 `[resources]`.
        precedences: int64 `[k, 2]`, an activity and one that may start only once it has ended.
        order: int64 `[activities]`, an order in which each comes after its predecessors.
    """

    family = "projects"
    problem = "rcpsp"
    objective = "makespan"

    name: str
    durations: Integers
    demands: Integers
    capacities: Integers
    precedences: Integers
    order: Integers = field(init=False, repr=False)

    def __post_init__(self) -> None:
        durations = freeze_array(self, "durations", "activities", whole=True, minimum=0)
        if not 1 <= self.size <= MAX_MATRIX_NODES:
            raise InputError(f"a project must have 1 to {MAX_MATRIX_NODES:,} activities, not {self.size:,}")
        if sum(durations.tolist()) > MAX_NUMBER:
            raise InputError(f"the durations add up to more than {MAX_NUMBER:.0e}")
        capacities = freeze_array(self, "capacities", "resources", whole=True, minimum=0)
        demands = freeze_array(self, "demands", self.size, len(capacities), whole=True, minimum=0)
        for activity, resource in np.argwhere((demands > capacities) & (durations[:, None] > 0))[:1]:
            amounts = f"{demands[activity, resource]} of a resource whose capacity is {capacities[resource]}"
            raise ActivityError("demands", activity, f"needs {amounts}")
        if is_list(self.precedences) and not len(self.precedences):
            set_field(self, "precedences", np.zeros((0, 2)))
        precedences = freeze_array(self, "precedences", "k", 2, whole=True, minimum=0)
        if (precedences >= self.size).any():
            raise InputError(f"precedences must join the activities 0 to {self.size - 1}")
        graph: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(self.size), ()))
        for earlier, later in precedences.tolist():
            graph.add(later, earlier)
        try:
            set_field(self, "order", np.array([*graph.static_order()], dtype=np.int64))
        except CycleError as error:
            raise ActivityError("precedences", max(error.args[1]), "is on a cycle of precedences") from error

    @property
    def size(self) -> int:
        """The number of activities, dummies included."""
        return len(self.durations)

    def describe_size(self) -> str:
        """The size in words."""
        count = len(self.capacities)
        return f"{self.size} activities, {count} resource{'s' * (count != 1)}"

    def from_numbers(self, numbers: list[int]) -> list[int]:
        """A solution file of bare numbers lists the starts."""
        return numbers

    def sort_by(self, times: Any) -> Integers:
        """The activities by rising `times` `[activities]`. Among equal times, predecessors come first."""
        return self.order[np.argsort(np.asarray(times)[self.order], kind="stable")]


@verify.register
def verify_project(instance: ProjectInstance, solution: Any) -> Verdict:
    """Judge each activity's start. Times are added as Python's integers, which cannot overflow."""
    if not is_list(solution) or len(solution) != instance.size:
        given = f"{len(solution)} values" if is_list(solution) else brief(solution)
        return Verdict(None, f"expected a start for each of {instance.size} activities, not {given}")
    for activity, start in enumerate(solution):
        if not is_integer(start):
            return Verdict(None, f"activity {activity} needs a whole number as its start, not {brief(start)}")
    starts = [int(start) for start in solution]
    ends = [start + duration for start, duration in zip(starts, instance.durations.tolist(), strict=True)]
    return Verdict(max(ends), _early_start(instance, starts, ends) or _overuse(instance, starts, ends))


def _early_start(instance: ProjectInstance, starts: list[int], ends: list[int]) -> str | None:
    if min(starts) < 0:
        return f"activity {starts.index(min(starts))} starts before time 0"
    for earlier, later in instance.precedences.tolist():
        if starts[later] < ends[earlier]:
            return (
                f"activity {later} starts at {starts[later]}, before its predecessor {earlier} "
                f"ends at {ends[earlier]}, counting activities from 0"
            )
    return None


def _overuse(instance: ProjectInstance, starts: list[int], ends: list[int]) -> str | None:
    for resource, capacity in enumerate(instance.capacities.tolist()):
        demands, changes, used = instance.demands[:, resource].tolist(), defaultdict[int, int](int), 0
        for start, end, demand in zip(starts, ends, demands, strict=True):
            changes[start] += demand
            changes[end] -= demand
        for time, change in sorted(changes.items()):
            if (used := used + change) > capacity:
                running = [
                    each for each, need in enumerate(demands) if need and starts[each] <= time < ends[each]
                ]
                return (
                    f"at time {time}, activities {brief(running)} use {used} of resource {resource}, "
                    f"whose capacity is {capacity}, counting both from 0"
                )
    return None
