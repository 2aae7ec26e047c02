"""Projects in PSPLIB's format and in Patterson's.

The `psplib` package parses both. It names no line and passes over much, so each line is checked first.
"""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psplib

from rl4co_like.errors import InputError
from rl4co_like.formats.base import Reader, ReadOptions
from rl4co_like.formats.text import NUMBER, Line, quote, read_integers, require_width
from rl4co_like.limits import MAX_MATRIX_NODES
from rl4co_like.problems import Instance
from rl4co_like.problems.projects import ActivityError, ProjectInstance

_TITLES = ("PRECEDENCE RELATIONS", "REQUESTS/DURATIONS", "RESOURCE AVAILABILITIES")
_ROW = re.compile(r"(?m)^[^\S\n]*+([^#\s].*)")
_TIME_LAG = re.compile(r"\[-?\d+\]")


class PsplibReader(Reader):
    problems = ("rcpsp",)
    priority = -1

    def matches(self, text: str) -> bool:
        return bool(re.search(r"(?im)^[^\S\n]*+(precedence\s++relations|jobs\s*+\(incl)", text))

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        options.accept("rcpsp")
        lines = options.lines(text)
        _refuse_release_dates(lines)
        links, requests, resources = (_section(lines, title) for title in _TITLES)
        kinds, capacities = _resources(resources)
        link_rows, request_rows = ([row for row in each if row.is_numbers()] for each in (links, requests))
        _require_size(links[0], size := len(link_rows))
        successors = [_link(row, job, size) for job, row in enumerate(link_rows, start=1)]
        if len(request_rows) != size:
            raise requests[0].error(f"{len(request_rows)} rows follow, but there are {size} jobs")
        require_width(request_rows, 3 + len(kinds), f"a job, its mode, its duration and {len(kinds)} demands")
        table = read_integers(request_rows, "a duration or demand", minimum=0).reshape(size, -1)
        for job in np.flatnonzero(table[:, 0] != np.arange(1, size + 1))[:1]:
            raise request_rows[job].error(f"expected job {job + 1}, not {table[job, 0]}")
        # With one mode each, a nonrenewable resource suffices for every schedule or for none.
        for kind, capacity, demands in zip(kinds, capacities, table[:, 3:].T.tolist(), strict=True):
            if kind == "N" and sum(demands) > capacity:
                raise resources[0].error(
                    f"{sum(demands)} of a nonrenewable resource are needed, of {capacity}"
                )

        rule = ["-"]  # The parser counts on each section's headings and rulers.
        rows: list[Any] = [[_TITLES[0]], rule, *successors, rule, [_TITLES[1]], rule, rule, *table.tolist()]
        project = _parse(psplib.parse_psplib, [*rows, rule, [_TITLES[2]], kinds, capacities])
        return [_build(project, options, {"precedences": link_rows, "demands": request_rows})]


class PattersonReader(Reader):
    problems = ("rcpsp",)
    priority = -4
    suffixes = (".rcp",)

    def matches(self, text: str) -> bool:
        """`activities resources`, their capacities, and then a dummy or more rows than any shop has."""
        rows = [row[1].split(maxsplit=10_000) for row in islice(_ROW.finditer(text), 3)]
        if len(rows) < 3 or not all(NUMBER.fullmatch(word) for word in rows[0]):
            return False
        if _TIME_LAG.fullmatch(rows[1][-1]):
            return True
        if len(rows[0]) != 2 or not all(NUMBER.fullmatch(word) for word in rows[1] + rows[2]):
            return False
        (size, resources), second, third = ([*map(float, row)] for row in rows)
        if resources == 0:
            return second[0] == 0 and len(second) > 2 and len(second) == 2 + second[1]
        if len(second) != resources or len(third) < resources + 2:
            return False
        is_whole_row = len(third) == resources + 2 + third[len(second) + 1]
        return not any(third[: len(second) + 1]) or (is_whole_row and len(_ROW.findall(text)) == size + 2)

    def accepts(self, text: str, options: ReadOptions) -> bool:
        is_named = options.problem in self.problems or options.suffix in self.suffixes
        return self.matches(text) or (is_named and bool((row := _ROW.search(text)) and NUMBER.match(row[1])))

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        header, *rows = options.lines(text)
        if rows and _TIME_LAG.search(rows[0].text):
            raise rows[0].error("minimum and maximum time lags (RCPSP/max) are not supported")
        require_width([header], 2, "the numbers of activities and of resources")
        size, resources = read_integers([header], "a count", minimum=0).tolist()
        _require_size(header, size)
        require_width(rows[: min(resources, 1)], resources, f"{resources} capacities")
        values = read_integers(rows, "a capacity, duration, demand or successor", minimum=0).tolist()
        line_of_value = [row for row in rows for _ in range(row.width())]
        # An activity may wrap over lines.
        places, position = [], resources
        for activity in range(1, size + 1):
            first = position + resources + 2
            if first > len(values) or (end := first + values[first - 1]) > len(values):
                raise [header, *rows][-1].error(
                    f"the file ends before activity {activity} of {size} is complete"
                )
            places.append(line_of_value[position])
            # A wrong count of successors would shift all that follows.
            if end < len(values) and line_of_value[end] is line_of_value[end - 1]:
                raise places[-1].error(
                    f"the values of activity {activity} do not fit its number of successors"
                )
            _require_successors(places[-1], values[first:end], size)
            position = end
        if position < len(values):
            raise line_of_value[position].error(f"more values follow the last of {size} activities")
        project = _parse(psplib.parse_patterson, [[size, resources], values[:resources], values[resources:]])
        return [_build(project, options, {"precedences": places, "demands": places})]


def _section(lines: list[Line], title: str) -> list[Line]:
    """The line of this title, and those below it up to the next title."""
    keys = [lines[0].part(each).letters() for each in _TITLES]
    starts = {index: key for index, line in enumerate(lines) if (key := line.letters()) in keys}
    found = [index for index, key in starts.items() if key == keys[_TITLES.index(title)]]
    if len(found) != 1:
        raise lines[found[1] if found else -1].error(f"expected one section {title}, but found {len(found)}")
    if lines[found[0]].is_numbers():
        raise lines[found[0]].error(f"the title {title} must begin a line of its own")
    section = lines[found[0] : min((index for index in starts if index > found[0]), default=None)]
    for line in section[2:]:
        if not line.is_numbers() and line.text.strip("*-"):
            raise line.error(f"expected a row of numbers, not {quote(line.text)}")
    return section


def _refuse_release_dates(lines: list[Line]) -> None:
    """The rows under `pronr.` give each project's number, jobs and release date."""
    for index in [index for index, line in enumerate(lines) if line.letters().startswith("pronr")][:1]:
        projects = [line for line in lines[index + 1 : index + 3] if line.is_numbers()]
        if len(projects) > 1:
            raise projects[1].error("several projects in one file are not supported")
        if read_integers(projects, "a value of the project")[2:3].any():
            raise projects[0].error("a release date is not supported")


def _resources(section: list[Line]) -> tuple[list[str], list[int]]:
    """Each resource's kind, R for renewable or N, and its capacity."""
    rows = [line for line in section if line.is_numbers()]
    if len(rows) != 1 or section[1] is rows[0]:
        raise section[0].error("expected a row of the resources' names, and one of their capacities")
    kinds = re.findall("[A-Z]", section[1].text.upper())
    if not kinds or set(kinds) - {"R", "N"}:
        raise section[1].error("only renewable (R) and nonrenewable (N) resources are supported")
    require_width(rows, len(kinds), f"{len(kinds)} capacities")
    return kinds, read_integers(rows, "a capacity", minimum=0).tolist()


def _link(row: Line, job: int, size: int) -> list[int]:
    """A job's number, its number of modes, its number of successors, and those."""
    values: list[int] = read_integers([row], "a job or a count", minimum=0).tolist()
    if len(values) < 3 or values[0] != job or len(values) != 3 + values[2]:
        raise row.error(
            f"expected job {job}, its number of modes, its number of successors, and that many jobs"
        )
    if values[1] != 1:
        raise row.error(f"job {job} has {values[1]} modes, but multi-mode projects are not supported")
    _require_successors(row, values[3:], size)
    return values


def _require_size(line: Line, size: int) -> None:
    if not 1 <= size <= MAX_MATRIX_NODES:
        raise line.error(f"a project must have 1 to {MAX_MATRIX_NODES:,} activities, not {size:,}")


def _require_successors(row: Line, successors: list[int], size: int) -> None:
    for successor in successors:
        if not 1 <= successor <= size:
            raise row.error(f"the successor {successor} is not among the activities 1 to {size}")


def _parse(parser: Callable[[Path], Any], rows: Sequence[Sequence[object]]) -> Any:
    """The parsers open a path, where they expect plain ASCII."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "project")
        path.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows), "ascii")
        return parser(path)


def _build(project: Any, options: ReadOptions, places: dict[str, list[Line]]) -> ProjectInstance:
    """`places` has each activity's line, for each field that can be at fault."""
    modes = [activity.modes[0] for activity in project.activities]
    renewable = [index for index, resource in enumerate(project.resources) if resource.renewable]
    links = [(index, later) for index, each in enumerate(project.activities) for later in each.successors]
    try:
        return ProjectInstance(
            options.name,
            np.array([mode.duration for mode in modes]),
            np.array([mode.demands for mode in modes])[:, renewable],
            np.array([project.resources[index].capacity for index in renewable]),
            np.array(links),
        )
    except ActivityError as error:
        line = places[error.field][error.node]
        raise line.error(f"activity {error.node + 1} {error.cause}") from error
    except InputError as error:
        raise options.error(str(error)) from error
