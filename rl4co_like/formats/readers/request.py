"""What every reader is given besides the text, and how it turns an instance's complaint into the file's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl4co_like.errors import InputError, require_count, require_known
from rl4co_like.formats.fields import NodeError
from rl4co_like.formats.instance import PROBLEMS
from rl4co_like.formats.paths import without_gzip_suffix
from rl4co_like.formats.rounding import ROUNDINGS
from rl4co_like.formats.routing import RoutingInstance
from rl4co_like.formats.routing_checks import require_positive
from rl4co_like.formats.text import Line
from rl4co_like.limits import MOST_INSTANCES, MOST_NODES

_PROBLEMS_OF_OPTION = {
    "capacity": ("cvrp", "cvrptw"),
    "vehicles": ("cvrp", "cvrptw"),
    "speed": ("cvrptw",),
    "jobs": ("smtwtp",),
}


@dataclass(frozen=True)
class Request:
    """A file, and the options of `read_instances`."""

    path: Path
    problem: str | None = None
    rounding: str | None = None
    capacity: float | None = None
    vehicles: int | None = None
    speed: float | None = None
    jobs: int | None = None

    def __post_init__(self) -> None:
        if self.problem is not None:
            require_known("problem", self.problem, PROBLEMS)
        if self.rounding is not None:
            require_known("rounding", self.rounding, ROUNDINGS)
        for option in _PROBLEMS_OF_OPTION:
            if (value := getattr(self, option)) is not None:
                (require_count if option in ("vehicles", "jobs") else require_positive)(option, value)

    @property
    def name(self) -> str:
        """The file's name without its extension. Published files repeat one another's `NAME`."""
        return without_gzip_suffix(self.path).stem

    def names(self, count: int) -> list[str]:
        """What to call each of the file's instances, unless they are more than the limit."""
        if count > MOST_INSTANCES:
            raise self.error(f"{count:,} instances are more than the limit of {MOST_INSTANCES:,}")
        return [self.name] if count == 1 else [f"{self.name}_{number:03}" for number in range(1, count + 1)]

    def error(self, cause: str) -> InputError:
        """The error to raise for a fault that lies on no one line."""
        return InputError(f"{self.path}: {cause}")

    def accept(self, problem: str) -> None:
        """Raise unless the options suit a file that holds this problem."""
        if self.problem not in (None, problem):
            raise self.error(f"this is a {problem} file, but the problem {self.problem} was asked for")
        for option, problems in _PROBLEMS_OF_OPTION.items():
            if getattr(self, option) is not None and problem not in problems:
                raise self.error(
                    f"{option} applies to {' and '.join(problems)}, but this is a {problem} file"
                )

    def routing_instance(
        self, problem: str, fields: dict[str, Any], places: Mapping[str, Sequence[Line]]
    ) -> RoutingInstance:
        """Build an instance. `places` has, for a field, the line on which each node's entry stands."""
        overrides = {"rounding": self.rounding, "vehicles": self.vehicles}
        fields = fields | {field: value for field, value in overrides.items() if value is not None}
        try:
            return RoutingInstance(self.name, problem, **fields)
        except NodeError as error:
            numbers = fields.get("identifiers")
            subject = "this stop" if numbers is None else f"node {int(numbers[error.node])}"
            raise places[error.field][error.node].error(f"{subject} {error.cause}") from None
        except InputError as error:
            raise self.error(str(error)) from None

    def benchmark_options(self, capacity: int) -> dict[str, Any]:
        """The capacity and speed of a benchmark file, whose loads are whole numbers."""
        if self.capacity is not None and self.capacity != int(self.capacity):
            raise self.error(f"capacity must be a whole number for this kind of file, not {self.capacity}")
        return {"capacity": int(self.capacity or capacity), "speed": self.speed or 1.0}


def require_few_nodes(line: Line, size: int, subject: str = "the number of nodes") -> None:
    """Refuse more nodes than the limit."""
    if size > MOST_NODES:
        raise line.error(f"{subject} is {size}, above the limit of {MOST_NODES:,}")
