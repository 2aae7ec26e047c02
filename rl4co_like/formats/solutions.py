"""Solution files: TSPLIB's `.tour` for TSP and CVRPLIB's `.sol` for CVRP.

A tour lists the instance file's own node numbers. Routes count from 0 instead, and leave the depot out.
"""

import re
from dataclasses import dataclass
from typing import cast

from rl4co_like.files import PathLike, write_atomically
from rl4co_like.formats import families
from rl4co_like.formats.instance import Routes, RoutingInstance, Solution, Tour
from rl4co_like.formats.keywords import parse_keywords, split_keyword
from rl4co_like.formats.text import Line, quote, read_lines

SOLUTION_SUFFIXES = {"tsp": ".tour", "cvrp": ".sol"}

_ROUTE_LINE = re.compile(r"route\s*(?:#\s*)?\d+\s*:(.*)", re.IGNORECASE)


@dataclass(frozen=True)
class SolutionFile:
    """A file's solution, with nodes from 0 in the instance's order, and the cost that it claims, if any."""

    solution: Solution
    stated_cost: float | None = None


def read_solution(path: PathLike, instance: RoutingInstance) -> SolutionFile:
    """Read a solution of `instance`. Whether it is feasible is left to the verifier."""
    lines = read_lines(path)
    numbers = instance.file_numbers()
    first = min(numbers)
    positions = {number: position for position, number in enumerate(numbers)}

    def position(number: int) -> int:
        # A number that the instance lacks lands outside 0 to n - 1, where the verifier finds it.
        return positions.get(number, number - first)

    if instance.problem == "tsp":
        return SolutionFile([position(number) for number in _parse_tour(lines)])
    routes, stated_cost = _parse_routes(lines)
    return SolutionFile([[position(node + first) for node in route] for route in routes], stated_cost)


def write_solution(path: PathLike, instance: RoutingInstance, solution: Solution, cost: float) -> None:
    """Write a solution in the usual format of its problem, whatever the path's extension."""
    numbers = instance.file_numbers()
    if instance.problem == "tsp":
        lines = [
            f"NAME : {' '.join(instance.name.split())}.tour",
            f"COMMENT : Length {cost}",
            "TYPE : TOUR",
            f"DIMENSION : {instance.size}",
            "TOUR_SECTION",
            *(str(numbers[node]) for node in cast(Tour, solution)),
            "-1",
            "EOF",
        ]
    else:
        first = min(numbers)
        lines = [
            f"Route #{index}: {' '.join(str(numbers[node] - first) for node in route)}"
            for index, route in enumerate(cast(Routes, solution), start=1)
        ]
        lines.append(f"Cost {cost}")
    with write_atomically(path) as stream:
        stream.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))


def _parse_tour(lines: list[Line]) -> list[int]:
    if families.recognise_family(lines) != families.TSPLIB:
        raise lines[0].error("a tsp solution must be a TSPLIB tour file, with a TOUR_SECTION")
    words = parse_keywords(lines).require("TOUR_SECTION").terminated_list("a node")
    return [word.as_integer("a node") for word in words]


def _parse_routes(lines: list[Line]) -> tuple[Routes, float | None]:
    routes = []
    stated_cost = None
    for line in lines:
        keyword, value = split_keyword(line) or ("", line)
        if match := _ROUTE_LINE.fullmatch(line.text):
            routes.append([word.as_integer("a customer") for word in line.part(match[1]).words()])
        elif keyword == "COST":
            stated_cost = value.as_number("the cost")
        elif not keyword or line.text.lower().startswith("route"):
            # Solvers add lines such as "Time 3.2", which are skipped, but never one that may hold customers.
            raise line.error(f"expected 'Route #1: customers' or 'Cost value', not {quote(line.text)}")
    if not routes and stated_cost is None:
        raise lines[0].error("a cvrp solution must have lines of the form 'Route #1: customers'")
    return routes, stated_cost
