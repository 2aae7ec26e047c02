"""The layouts in which shops are written, each a header `jobs machines` and rows of numbers."""

import re
from dataclasses import dataclass

import numpy as np

from rl4co_like.errors import InputError
from rl4co_like.formats.text import Line, quote, read_integers, read_numbers, require_width
from rl4co_like.limits import MAX_MACHINES, MAX_SHOP_ENTRIES
from rl4co_like.problems.fields import Integers
from rl4co_like.problems.scheduling import INELIGIBLE, FlowShopInstance, JobShopInstance

_FILLING = re.compile(r"(?<!\S)-1(?!\S)")


@dataclass(frozen=True)
class ShopRows:
    """One instance's header and rows, with a method that reads them for each layout."""

    name: str
    header: Line
    rows: list[Line]
    entries_before: int = 0
    """What the file's earlier shops have taken of the limit."""

    def sizes(self) -> tuple[int, int]:
        """The numbers of jobs and machines. What follows them in the header is no constraint."""
        if len(read_numbers([self.header], "a value in the header")) < 2:
            raise self.header.error("expected the number of jobs and the number of machines")
        words = self.header.words()
        jobs = next(words).as_integer("the number of jobs", minimum=1)
        machines = next(words).as_integer("the number of machines", minimum=1)
        self._require_room(jobs, machines)
        if machines > MAX_MACHINES:
            raise self.header.error(f"{machines} machines are above the limit of {MAX_MACHINES:,}")
        return jobs, machines

    def from_pairs(self) -> JobShopInstance:
        """A row for each job, with a machine and a time for each operation."""
        pairs = self._pairs().reshape(-1, 2)
        return self._job_shop(pairs[:, 0], pairs[:, 1], self.rows, [self.sizes()[1]] * len(self.rows))

    def from_uneven_pairs(self) -> JobShopInstance:
        """As `from_pairs`, but a job has any number of operations. Pairs of -1 may fill its row up."""
        self._require_rows(self.sizes()[0], "job")
        rows = [
            row.part(_FILLING.split(row.text)[0]) if row.text.endswith("-1") else row for row in self.rows
        ]
        for row, whole in zip(rows, self.rows, strict=True):
            if row.width() % 2 or not row.text or set(whole.text[len(row.text) :].split()) - {"-1"}:
                raise row.error(f"expected pairs 'machine time', but found {quote(whole.text)}")
        pairs = read_integers(rows, "a machine or time", minimum=0).reshape(-1, 2)
        return self._job_shop(pairs[:, 0], pairs[:, 1], rows, [row.width() // 2 for row in rows])

    def from_two_matrices(self) -> JobShopInstance:
        """Taillard's job shops: a row of times for each job, then a row of machines for each job."""
        jobs, machines = self.sizes()
        self._require_rows(2 * jobs, "job's times and one for its machines")
        require_width(self.rows, machines, f"{machines} values, one for each operation")
        times = read_integers(self.rows[:jobs], "a time", minimum=0)
        numbers = read_integers(self.rows[jobs:], "a machine", minimum=0)
        return self._job_shop(numbers, times, self.rows[jobs:], [machines] * jobs)

    def from_alternatives(self) -> JobShopInstance:
        """A row for each job: its number of operations and, for each, a count and that many pairs."""
        jobs, machines = self.sizes()
        self._require_rows(jobs, "job")
        parsed = [_operations(row) for row in self.rows]
        operations = [(row, pairs) for row, job in zip(self.rows, parsed, strict=True) for pairs in job]
        self._require_room(len(operations), machines)
        places = [row for row, pairs in operations for _ in pairs]
        pairs = np.concatenate([pairs for _, pairs in operations])
        durations = np.full((len(operations), machines), INELIGIBLE)
        owners = np.repeat(np.arange(len(operations)), [len(pairs) for _, pairs in operations])
        durations[owners, self._from_zero(pairs[:, 0], places)] = pairs[:, 1]
        return JobShopInstance(self.name, "fjsp", durations, np.array([len(job) for job in parsed]))

    def from_machine_rows(self) -> FlowShopInstance:
        """Taillard's flow shops: a row for each machine, with a time for each job."""
        jobs, machines = self.sizes()
        self._require_rows(machines, "machine")
        require_width(self.rows, jobs, f"{jobs} times, one for each job")
        return FlowShopInstance(self.name, read_integers(self.rows, "a time", minimum=0).reshape(-1, jobs).T)

    def from_ordered_pairs(self) -> FlowShopInstance:
        """OR-Library's flow shops: as `from_pairs`, with the machines in order in every job."""
        pairs = self._pairs()
        order = np.arange(pairs.shape[1]) + min(pairs[0, 0, 0], 1)
        for job in np.flatnonzero((pairs[..., 0] != order).any(axis=1))[:1]:
            raise self.rows[job].error("in a flow shop, every job must visit all machines in their order")
        return FlowShopInstance(self.name, pairs[..., 1])

    def is_in_order(self) -> bool:
        """Whether the rows are also those of a flow shop, for `from_ordered_pairs`."""
        try:
            self.from_ordered_pairs()
        except InputError:
            return False
        return True

    def _pairs(self) -> Integers:
        jobs, machines = self.sizes()
        self._require_rows(jobs, "job")
        hint = "jobs of unequal length need --problem jssp"
        require_width(self.rows, 2 * machines, f"{machines} pairs 'machine time' ({hint})")
        return read_integers(self.rows, "a machine or time", minimum=0).reshape(jobs, machines, 2)

    def _job_shop(
        self, numbers: Integers, times: Integers, rows: list[Line], counts: list[int]
    ) -> JobShopInstance:
        machines = self.sizes()[1]
        self._require_room(len(times), machines)
        durations = np.full((len(times), machines), INELIGIBLE)
        places = [row for row, count in zip(rows, counts, strict=True) for _ in range(count)]
        durations[np.arange(len(times)), self._from_zero(numbers, places)] = times
        return JobShopInstance(self.name, "jssp", durations, np.array(counts))

    def _from_zero(self, numbers: Integers, places: list[Line]) -> Integers:
        """Machine numbers from 0. Where neither 0 nor the last is used, the custom for the header decides."""
        machines = self.sizes()[1]
        from_one = numbers.min() > 0 and (numbers.max() >= machines or self.header.width() > 2)
        for index in np.flatnonzero(numbers - from_one >= machines)[:1]:
            raise places[index].error(
                f"machine {numbers[index]} does not exist: "
                f"there are {machines}, numbered from {int(from_one)} in this file"
            )
        return numbers - from_one

    def _require_rows(self, count: int, subject: str) -> None:
        if len(self.rows) != count:
            raise self.header.error(
                f"this header calls for {count} rows, one for each {subject}, but {len(self.rows)} follow"
            )

    def _require_room(self, operations: int, machines: int) -> None:
        if self.entries_before + operations * machines > MAX_SHOP_ENTRIES:
            raise self.header.error(f"operations times machines is above the limit of {MAX_SHOP_ENTRIES:,}")


def _operations(row: Line) -> list[Integers]:
    """For each operation of a flexible job, its pairs of machine and time `[choices, 2]`."""
    values = read_integers([row], "a count, machine or time", minimum=0)
    if values[0] == 0:
        raise row.error("a job must have at least one operation")
    operations, position = [], 1
    for number in range(1, values[0] + 1):
        if position >= len(values) or (end := position + 1 + 2 * values[position]) > len(values):
            raise row.error(f"the row ends before operation {number} of {values[0]} is complete")
        pairs = values[position + 1 : end].reshape(-1, 2)
        if not len(pairs) or len(set(pairs[:, 0].tolist())) < len(pairs):
            raise row.error(f"operation {number} must list at least one machine, and none twice")
        operations.append(pairs)
        position = end
    if position < len(values):
        raise row.error(f"{len(values) - position} more values follow the last of {values[0]} operations")
    return operations
