"""Cordeau's layout for vehicle routing with one depot or several, with or without time windows."""

import re
from typing import Any

import numpy as np

from rl4co_like.formats.base import Reader, ReadOptions
from rl4co_like.formats.readers.routing import (
    accepted_problem,
    benchmark_loads,
    build_instance,
    first_rows,
    read_node_rows,
    require_consecutive,
    require_few_nodes,
    require_few_types,
    require_whole_column,
)
from rl4co_like.formats.text import Line, read_numbers, require_width
from rl4co_like.problems import Instance, VehicleType

_UNSUPPORTED_TYPES = {1: "periodic routing (PVRP)", 3: "site-dependent routing (SDVRP)"}
_FIRST_WITH_WINDOWS = 4
"""The types from here on repeat those from 0, with time windows."""
_COLUMNS = ("x", "y", "a service time", "a demand")


class CordeauReader(Reader):
    problems = ("mtvrp", "cvrp", "cvrptw")
    priority = -4

    def matches(self, text: str) -> bool:
        head = first_rows(text, 2)
        return [len(row) for row in head] == [4, 2] and re.fullmatch("[0-7]", head[0][0]) is not None

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        """`type vehicles customers depots`, `duration capacity` for each depot, and a row for each node."""
        header, *lines = options.lines(text)
        kind, vehicles, customers, depots = (
            word.as_integer(meaning, minimum)
            for word, meaning, minimum in zip(
                header.words(), ("the type", "vehicles", "customers", "depots"), (0, 1, 0, 1), strict=True
            )
        )
        has_windows, kind = divmod(kind, _FIRST_WITH_WINDOWS)
        if kind in _UNSUPPORTED_TYPES or (kind == 0 and depots > 1):
            raise header.error(f"Cordeau's {_UNSUPPORTED_TYPES[kind or 1]} is not supported")
        require_few_nodes(header, customers + depots)
        require_few_types(depots, options)
        if len(lines) != customers + 2 * depots:
            raise header.error(
                f"{customers} customers and {depots} depots take {customers + 2 * depots} more lines in "
                f"Cordeau's layout, but there are {len(lines)}"
            )
        limits, rows = lines[:depots], lines[depots:]
        # A single depot comes before the customers, and several come after them.
        homes = range(customers, len(rows)) if kind else range(1)
        fields = _nodes(rows, homes, bool(has_windows))
        require_width(limits, 2, "a route's longest duration and a vehicle's capacity")
        fleet = [_vehicle(line, vehicles, home, options) for line, home in zip(limits, homes, strict=True)]
        problem, first = "mtvrp", fleet[0]
        if kind:
            fields["fleet"] = fleet
        else:
            fields |= {"capacity": first.capacity, "vehicles": vehicles, "max_duration": first.max_duration}
            if first.max_duration is None:
                problem = "cvrptw" if has_windows else "cvrp"
        if (problem := accepted_problem(problem, options)) == "cvrp":
            del fields["service_times"]
        fields["speed"] = options.speed or 1.0
        return [build_instance(problem, fields, dict.fromkeys(fields, rows), options)]


def _vehicle(line: Line, count: int, depot: int, options: ReadOptions) -> VehicleType:
    duration, load = line.words()
    capacity = benchmark_loads(load.as_integer("the capacity", minimum=1), options)["capacity"]
    return VehicleType(
        count, capacity, depot, max_duration=duration.as_number("the duration", minimum=0) or None
    )


def _nodes(rows: list[Line], depots: range, has_windows: bool) -> dict[str, Any]:
    """A row is `number x y service demand visits k`, then k choices of depot, then any window."""
    kept = []
    for node, row in enumerate(rows):
        words = row.text.split()
        end = len(words) - 2 * has_windows
        choices = read_numbers([row.part(" ".join(words[5:end]))], "a visit's entry")
        if end < 5 or (len(choices) and (len(choices) < 2 or choices[1] != len(choices) - 2)):
            window = " earliest latest" if has_windows else ""
            raise row.error(
                f"expected 'node x y service demand visits k', k choices,{window or ' and no more'}"
            )
        if node not in depots and len(choices) and (choices[0] > 1 or 0 < choices[1] < len(depots)):
            raise row.error(
                "customers with several visits, or with only some of the depots, are not supported"
            )
        kept.append(row.part(" ".join(words[:5] + words[end:])))
    numbers, values = read_node_rows(
        kept, _COLUMNS + ("earliest", "latest") * has_windows, "Cordeau's layout"
    )
    require_consecutive(numbers, rows)
    is_misplaced = (numbers - numbers.min() >= depots[0]) != (np.arange(len(rows)) >= depots[0])
    for node in np.flatnonzero(is_misplaced)[:1]:
        raise rows[node].error(f"node {numbers[node]} is out of order: the depots come last")
    fields = {"coordinates": values[:, :2], "identifiers": numbers, "service_times": values[:, 2]}
    fields["demands"] = require_whole_column(values[:, 3], rows, "a demand")
    return fields | ({"time_windows": values[:, 4:]} if has_windows else {})
