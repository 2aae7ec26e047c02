"""Li and Lim's format for pickups and deliveries with time windows."""

from rl4co_like.formats.base import Reader, ReadOptions
from rl4co_like.formats.readers.routing import (
    REQUEST_COLUMNS,
    benchmark_loads,
    build_instance,
    first_rows,
    read_node_rows,
    read_requests,
    require_consecutive,
    require_few_nodes,
)
from rl4co_like.problems import Instance


class LiLimReader(Reader):
    problems = ("pdptw",)
    priority = -4

    def matches(self, text: str) -> bool:
        head = first_rows(text, 2)
        return [len(row) for row in head] in ([3, 9], [2, 9]) and float(head[1][0]) == 0

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        """`vehicles capacity speed`, then a row for each node. The first is the depot."""
        header, *rows = options.lines(text)
        options.accept("pdptw")
        require_few_nodes(rows[-1], len(rows))
        vehicles, capacity, *speed = header.words()
        numbers, values = read_node_rows(rows, ("x", "y", *REQUEST_COLUMNS), "Li and Lim's table")
        require_consecutive(numbers, rows)
        fields = benchmark_loads(capacity.as_integer("the capacity", minimum=1), options)
        if speed and options.speed is None:
            # Published files have 0 for 1.
            fields["speed"] = speed[0].as_number("the speed", minimum=0) or 1.0
        fields |= read_requests(numbers, values[:, 2:], rows) | {
            "coordinates": values[:, :2],
            "identifiers": numbers,
            "vehicles": vehicles.as_integer("the number of vehicles", minimum=1),
        }
        return [build_instance("pdptw", fields, dict.fromkeys(fields, rows), options)]
