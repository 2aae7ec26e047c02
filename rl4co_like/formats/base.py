"""The base of all readers, and the options that each is given beside the text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from rl4co_like.errors import InputError, require_count, require_known
from rl4co_like.formats.paths import without_gzip_suffix
from rl4co_like.formats.text import Line, split_lines
from rl4co_like.limits import MAX_INSTANCES
from rl4co_like.problems import ROUNDINGS, Instance
from rl4co_like.problems.fields import is_list, require_positive
from rl4co_like.registry import Registry

READERS: Registry[type["Reader"]] = Registry("reader", builtin=["rl4co_like.formats.readers"])
_TIMED_FLEETS = ("cvrptw", "mtvrp", "hfvrp", "pcvrptw", "pdptw", "vrp")
_PROBLEMS_OF_OPTION = {
    "capacity": ("cvrp", *_TIMED_FLEETS, "knapsack", "bin_packing"),
    "vehicles": ("cvrp", *_TIMED_FLEETS),
    "speed": _TIMED_FLEETS,
    "jobs": ("smtwtp",),
}
# Users call a file by the problem that it extends, as its own TYPE does. Its further rules hold all the same.
_EXTENSIONS = {"tsp": "atsp", "cvrp": "mtvrp", "cvrptw": "mtvrp"}


@dataclass(frozen=True)
class ReadOptions:
    """A file, and the options of `read_instances` and `solve`.

    Attributes:
        path: The file.
        problem: The problem that the file must hold, or extend. By default, whichever it holds.
        rounding: One of `ROUNDINGS`, in place of the file's own rule. No rule changes a schedule's times.
        capacity: What one vehicle carries, for a table of stops or in place of the file's own.
        vehicles: The most routes allowed, in place of the file's own limit.
        speed: Distance for each unit of time, by default 1; for each hour where windows are times of day.
        jobs: The number of jobs in each instance of a tardiness file, which has no header.
        columns: For titles in a table of stops, what those columns mean, such as `demand`, or `ignore`.
        depot: For a table of stops, the name or id of the depot, or its place as `"X,Y"`; or a list of these.
        coordinates: `plane` or `degrees`, where the file leaves that in doubt.
    """

    path: Path
    problem: str | None = None
    rounding: str | None = None
    capacity: float | None = None
    vehicles: int | None = None
    speed: float | None = None
    jobs: int | None = None
    columns: Mapping[str, str] | None = None
    depot: str | Sequence[str] | None = None
    coordinates: str | None = None

    def __post_init__(self) -> None:
        if self.coordinates is not None:
            require_known("kind of coordinates", self.coordinates, ("plane", "degrees"))
        if self.rounding is not None:
            require_known("rounding", self.rounding, ROUNDINGS)
        for option in _PROBLEMS_OF_OPTION:
            if (value := getattr(self, option)) is not None:
                (require_count if option in ("vehicles", "jobs") else require_positive)(option, value)

    @property
    def name(self) -> str:
        """The file's name without its extension. Published files repeat one another's `NAME`."""
        return without_gzip_suffix(self.path).stem

    @property
    def suffix(self) -> str:
        """The file's extension in lower case, such as `.tsp` for `A.TSP.gz`."""
        return without_gzip_suffix(self.path).suffix.lower()

    @property
    def depots(self) -> list[str]:
        """`depot` as a list. A pair of numbers is one place."""
        given = [] if self.depot is None else list(self.depot) if is_list(self.depot) else [self.depot]
        is_place = len(given) == 2 and not any(isinstance(each, str) for each in given)
        return [",".join(map(str, given))] if is_place else list(map(str, given))

    def names(self, count: int) -> list[str]:
        """What to call each of the file's instances, unless they are more than the limit."""
        if count > MAX_INSTANCES:
            raise self.error(f"{count:,} instances are more than the limit of {MAX_INSTANCES:,}")
        return [self.name] if count == 1 else [f"{self.name}_{number:03}" for number in range(1, count + 1)]

    def lines(self, text: str) -> list[Line]:
        """The file's lines without blank ones and `#` comments. Each can name its place in an error."""
        return split_lines(self.path, text)

    def error(self, cause: str) -> InputError:
        """The error to raise for a fault that lies on no one line."""
        return InputError(f"{self.path}: {cause}")

    def accept(self, problem: str) -> None:
        """Raise unless the options suit a file that holds this problem."""
        if self.problem not in (None, problem) and _EXTENSIONS.get(str(self.problem)) != problem:
            raise self.error(f"this is a {problem} file, but the problem {self.problem} was asked for")
        for option, problems in _PROBLEMS_OF_OPTION.items():
            if getattr(self, option) is not None and problem not in problems:
                raise self.error(f"{option} applies to {', '.join(problems)}, but this is a {problem} file")


class Reader:
    """A file format. A subclass registers itself.

    Attributes:
        problems: The problems that such a file can hold.
        priority: Of the readers that match a text, the highest reads it. The built-in ones are below 0.
            Equals all try, and a file that they read as different problems is refused as ambiguous.
        suffixes: The format's own extensions, such as `.col`, which decide between equals.
    """

    problems: ClassVar[tuple[str, ...]] = ()
    priority: ClassVar[int] = 0
    suffixes: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        READERS.register(f"{cls.__module__}.{cls.__qualname__}", cls)

    def matches(self, text: str) -> bool:
        """Whether the text is in this format, even if it has faults."""
        raise NotImplementedError(f"{type(self).__name__} must define matches(text)")

    def accepts(self, text: str, options: ReadOptions) -> bool:
        """As `matches`, for a format that needs `options.problem` or `options.suffix` to be recognised."""
        return self.matches(text)

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        """The file's instances. A fault raises `options.error(cause)`, or a line's `error(cause)`."""
        raise NotImplementedError(f"{type(self).__name__} must define read(text, options)")


def first_line(text: str) -> Line:
    """The first line that is neither blank nor a `#` comment, by which a reader may know its format."""
    match = re.search(r"(?m)^[^\S\n]*+([^#\s].*)", text)
    return Line(Path(), 1, match[1].strip() if match else "")
