"""Solution files: JSON for any problem, and the plain formats of routing and scheduling."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rl4co_like.errors import InputError
from rl4co_like.files import PathLike, write_atomically
from rl4co_like.formats.itineraries import read_itinerary
from rl4co_like.formats.route_solutions import by_vehicle, parse_routing, routing_lines, without_returns
from rl4co_like.formats.text import Line, quote, read_integers, read_text, split_lines
from rl4co_like.problems import Instance, SchedulingInstance, Solution, StopsInstance
from rl4co_like.problems.routing import RoutingInstance
from rl4co_like.problems.scheduling import JobShopInstance


@dataclass(frozen=True)
class SolutionFile:
    """A file's solution, counted from 0 in the instance's order, and the cost that it claims, if any."""

    solution: Solution
    stated_cost: float | None = None


def read_solution(path: PathLike, instance: Instance) -> SolutionFile:
    """Read a solution of `instance`. Whether it is feasible is left to the verifier."""
    text = read_text(path)
    lines = split_lines(Path(path), text)
    if lines[0].text.startswith(("[", "{")):
        return _parse_json(lines[0], text, instance)
    if isinstance(instance, SchedulingInstance):
        return SolutionFile(_parse_plain_schedule(lines, instance))
    if hasattr(instance, "from_numbers"):
        numbers = read_integers(lines, "an entry of the solution").tolist()
        try:
            return SolutionFile(instance.from_numbers(numbers))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    if not isinstance(instance, RoutingInstance):
        raise lines[0].error(f"a {instance.problem} solution must be JSON, as solve writes it")
    if (
        isinstance(instance, StopsInstance)
        and (named := read_itinerary(Path(path), text, instance)) is not None
    ):
        return SolutionFile(named)
    solution, stated_cost = parse_routing(lines, instance)
    return SolutionFile(without_returns(solution, instance), stated_cost)


def write_solution(path: PathLike, instance: Instance, solution: Solution, cost: float) -> None:
    """Write a solution in the usual format of its problem, whatever the path's extension."""
    if not isinstance(instance, RoutingInstance):
        record = {"name": instance.name, "problem": instance.problem, "cost": cost, "solution": solution}
        lines = [json.dumps(record, default=lambda value: np.asarray(value).tolist())]
    else:
        lines = routing_lines(instance, solution, cost)
    with write_atomically(path) as stream:
        stream.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))


def _parse_plain_schedule(lines: list[Line], instance: SchedulingInstance) -> Solution:
    """An order of the jobs, from 0 or from 1; or a line of pairs `machine start` for each job."""
    rows = [read_integers([line], "a job, machine or start") for line in lines]
    pairs_only = len(rows) == instance.size and all(len(row) == 2 * instance.num_machines for row in rows)
    if not isinstance(instance, JobShopInstance) and not pairs_only:
        order = np.concatenate(rows)
        return (order if 0 in order else order - 1).tolist()
    for line, row in zip(lines, rows, strict=True):
        if len(row) % 2:
            raise line.error(f"expected pairs 'machine start', but found {len(row)} values")
    return [row.reshape(-1, 2).tolist() for row in rows]


def _parse_json(first: Line, text: str, instance: Instance) -> SolutionFile:
    """A solution as `solve --json` prints it: the whole object, or only its `solution`."""

    def number(word: str) -> float:
        value = first.part(word).as_number("a value")
        return int(value) if value.is_integer() else value

    try:
        content = json.loads(text, parse_int=number, parse_float=number, parse_constant=number)
    except json.JSONDecodeError as error:
        raise Line(first.path, error.lineno, "").error(f"not valid JSON: {error.msg}") from error
    except RecursionError as error:
        raise first.error("the lists are nested too deeply") from error
    record: dict[str, Any] = content if isinstance(content, dict) else {"solution": content}
    solution, cost = record.get("solution"), record.get("cost")
    if not isinstance(solution, list):
        raise InputError(f"{first.path}: expected a list, or an object with a list under 'solution'")
    if cost is not None and type(cost) not in (int, float):
        raise InputError(f"{first.path}: 'cost' must be a number, not {quote(str(cost))}")
    if not isinstance(instance, RoutingInstance):
        return SolutionFile(solution, cost)
    if instance.fleet is not None and (vehicles := record.get("vehicles")) is not None:
        if not isinstance(vehicles, list) or list(map(type, vehicles)) != [int] * len(solution):
            raise InputError(f"{first.path}: 'vehicles' must list a whole number for each route")
        solution = by_vehicle([(first, *each) for each in zip(vehicles, solution, strict=True)], instance)
    return SolutionFile(without_returns(solution, instance), cost)
