"""Solomon's format for vehicle routing with time windows, which Gehring and Homberger use too."""

import re

from rl4co_like.formats.base import Reader, ReadOptions
from rl4co_like.formats.readers.routing import (
    accepted_problem,
    benchmark_loads,
    build_instance,
    read_node_rows,
    require_consecutive,
    require_few_nodes,
    require_whole_column,
)
from rl4co_like.formats.text import quote, require_width
from rl4co_like.problems import Instance

_COLUMNS = ("x", "y", "a demand", "a ready time", "a due date", "a service time")
# What follows the name, line by line; None is the fleet's two numbers.
_HEADINGS = (
    "VEHICLE",
    "NUMBER CAPACITY",
    None,
    "CUSTOMER",
    "CUST NO. XCOORD. YCOORD. DEMAND READY TIME DUE DATE SERVICE TIME",
)


class SolomonReader(Reader):
    problems = ("cvrptw", "mtvrp")
    priority = -3

    def matches(self, text: str) -> bool:
        return all(re.search(rf"(?im)^[^\S\n]*+{word}(?![^\s:])", text) for word in ("VEHICLE", "CUSTOMER"))

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        """The first row is the depot."""
        lines = options.lines(text)
        problem = accepted_problem("cvrptw", options)
        start = next((index for index, line in enumerate(lines) if line.letters() == "vehicle"), 0)
        head, rows = lines[start : start + len(_HEADINGS)], lines[start + len(_HEADINGS) :]
        for line, heading in zip(head, _HEADINGS, strict=False):
            if heading and line.letters() != line.part(heading).letters():
                raise line.error(f"expected Solomon's heading {heading!r}, not {quote(line.text)}")
        if not rows:
            raise lines[-1].error("the file ends before its first node")
        require_few_nodes(rows[-1], len(rows))
        require_width([head[2]], 2, "the number of vehicles and their capacity")
        vehicles, capacity = head[2].words()
        numbers, values = read_node_rows(rows, _COLUMNS, "the customer table")
        require_consecutive(numbers, rows)
        fields = benchmark_loads(capacity.as_integer("the capacity", minimum=1), options) | {
            "coordinates": values[:, :2],
            "rounding": "truncate1",
            "identifiers": numbers,
            "demands": require_whole_column(values[:, 2], rows, "a demand"),
            "vehicles": vehicles.as_integer("the number of vehicles", minimum=1),
            "time_windows": values[:, 3:5],
            "service_times": values[:, 5],
        }
        return [build_instance(problem, fields, dict.fromkeys(fields, rows), options)]
