"""What the routing readers share: rows of nodes, errors that name the line, and a safe rounding rule."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from rl4co_like.errors import InputError
from rl4co_like.formats.base import ReadOptions
from rl4co_like.formats.text import NUMBER, Line, read_numbers, require_width
from rl4co_like.limits import MAX_NODES, MAX_VEHICLE_TYPES
from rl4co_like.problems import Distances, RoutingInstance
from rl4co_like.problems.fields import Floats, Integers, NodeError, format_number, is_whole

MAX_ROUNDING_ERROR = 0.07
"""Of a solution's length. TSPLIB's and CVRPLIB's files stay below 0.04."""
_MAX_EXAMPLE_ERROR = 0.5
"""For a few points that are meant to be worked out on paper, by the format's rule."""
_MAX_SAMPLE = 2000
REQUEST_COLUMNS = ("a load", "earliest", "latest", "a service time", "a pickup", "a delivery")


def first_rows(text: str, count: int) -> list[list[str]]:
    """The words of the first lines that are no comments, by which a reader knows a file of bare numbers.

    Empty if any word is no number.
    """
    rows = [line[1].split() for line in islice(re.finditer(r"(?m)^[^\S\n]*+([^#\s].*)", text), count)]
    return rows if all(NUMBER.fullmatch(word) for row in rows for word in row) else []


def build_instance(
    problem: str,
    fields: dict[str, Any],
    places: Mapping[str, Sequence[Line]],
    options: ReadOptions,
    kind: type[RoutingInstance] = RoutingInstance,
) -> RoutingInstance:
    """`places` has, for a field, the line on which each node's entry stands."""
    if options.vehicles is not None:
        if "fleet" in fields:
            raise options.error("vehicles cannot replace this file's fleet, whose depots or vehicles differ")
        fields["vehicles"] = options.vehicles
    try:
        fields["rounding"] = options.rounding or _implied_rounding(fields)
        return kind(options.name, problem, **fields)
    except NodeError as error:
        numbers = fields.get("identifiers")
        subject = "this stop" if numbers is None else f"node {int(numbers[error.node])}"
        raise places[error.field][error.node].error(f"{subject} {error.cause}") from None
    except InputError as error:
        raise options.error(str(error)) from None


def _implied_rounding(fields: dict[str, Any]) -> str:
    """The format's rule, or `exact` where that would swallow the distances."""
    rounding = fields.get("rounding", "exact")
    if rounding == "exact" or "weights" in fields:
        return rounding
    points, metric = fields["coordinates"], fields.get("metric", "euclidean")
    if not is_whole(points) and rounding == "truncate1":
        return "exact"  # Cut travel times would miss windows, and no published value needs them here.
    exact = Distances.of(points, metric)
    # A good solution is mostly edges to a node's two nearest neighbours, and trips to the depot.
    nodes = np.arange(0, len(points), -(-len(points) // _MAX_SAMPLE))
    near = _two_nearest(exact, nodes)
    lengths = exact(nodes[:, None], near)
    error = np.abs(Distances.of(points, metric, rounding)(nodes[:, None], near) - lengths).sum()
    trips = 0.0
    if "capacity" in fields:
        trips = 4 * exact(fields.get("depot", 0), nodes) @ fields["demands"][nodes] / fields["capacity"]
    is_example = len(points) < (20 if is_whole(points) else 4)
    allowed = (_MAX_EXAMPLE_ERROR if is_example else MAX_ROUNDING_ERROR) * (lengths.sum() + trips)
    return "exact" if error > allowed and np.ptp(points, axis=0).any() else rounding


def _two_nearest(distances: Distances, nodes: np.ndarray) -> np.ndarray:
    """For each of `nodes`, the nearest two at other places, `[nodes, 2]`, as far as there are any."""
    from scipy.spatial import KDTree

    places, firsts = np.unique(distances.values, axis=0, return_index=True)
    ranks = [min(rank, len(places)) for rank in (2, 3)]
    return firsts[KDTree(places).query(distances.values[nodes], ranks)[1]]


def accepted_problem(problem: str, options: ReadOptions) -> str:
    """The file's problem, or `mtvrp` if that is asked for and includes it."""
    if options.problem == "mtvrp" and problem in ("cvrp", "cvrptw"):
        problem = "mtvrp"
    options.accept(problem)
    return problem


def benchmark_loads(capacity: int, options: ReadOptions) -> dict[str, Any]:
    """The capacity and speed of a benchmark file, whose loads are whole numbers."""
    if options.capacity is not None and options.capacity != int(options.capacity):
        raise options.error(f"capacity must be a whole number for this kind of file, not {options.capacity}")
    return {"capacity": int(options.capacity or capacity), "speed": options.speed or 1.0}


def require_few_nodes(line: Line, size: int, subject: str = "the number of nodes") -> None:
    """Refuse more nodes than the limit."""
    if size > MAX_NODES:
        raise line.error(f"{subject} is {size}, above the limit of {MAX_NODES:,}")


def require_few_types(count: int, options: ReadOptions) -> None:
    """Refuse more types of vehicle than the limit."""
    if count > MAX_VEHICLE_TYPES:
        raise options.error(
            f"{count:,} depots or types of vehicle are above the limit of {MAX_VEHICLE_TYPES:,}"
        )


def read_requests(numbers: Integers, values: Floats, rows: list[Line]) -> dict[str, Any]:
    """The fields of a pdptw, from `REQUEST_COLUMNS` `[n, 6]`. A node names its partner in one column."""
    loads = np.sign(values[:, 0]) * require_whole_column(np.abs(values[:, 0]), rows, "a load")
    pickup_of, delivery_of = (require_whole_column(column, rows, "a partner") for column in values[:, 4:].T)
    position = {number: node for node, number in enumerate(numbers.tolist())}
    pairs = []
    for node in np.flatnonzero(pickup_of + delivery_of).tolist():
        is_pickup = bool(delivery_of[node])
        named, back = (delivery_of, pickup_of) if is_pickup else (pickup_of, delivery_of)
        partner = position.get(int(named[node]))
        if back[node] or partner is None or back[partner] != numbers[node]:
            raise rows[node].error(
                f"node {numbers[node]} and node {named[node]} must name each other, and no third"
            )
        if is_pickup:
            if loads[node] < 0 or loads[partner] != -loads[node]:
                raise rows[node].error(
                    f"a pickup's load must be at least 0 and its delivery's the opposite, "
                    f"not {loads[node]:g} and {loads[partner]:g}"
                )
            pairs.append((node, partner))
    return {
        "pairs": np.reshape(pairs, (-1, 2)),
        "demands": np.where(pickup_of > 0, 0, loads),
        "time_windows": values[:, 1:3],
        "service_times": values[:, 3],
        "vehicles_first": True,
    }


def read_node_rows(
    rows: list[Line], columns: tuple[str, ...], where: str, noun: str = "node"
) -> tuple[Integers, Floats]:
    """The nodes' numbers `[n]`, each once, and their other values `[n, columns]`, in file order."""
    titles = " ".join(column.removeprefix("a ").replace(" ", "_") for column in columns)
    require_width(rows, 1 + len(columns), f"'{noun} {titles}' in {where}")
    table = read_numbers(rows, f"a {noun}'s number", *columns).reshape(len(rows), 1 + len(columns))
    numbers = require_whole_column(table[:, 0], rows, f"a {noun}'s number")
    seen: dict[int, Line] = {}
    for number, row in zip(numbers.tolist(), rows, strict=True):
        if seen.setdefault(number, row) is not row:
            raise row.error(f"{noun} {number} was already given on line {seen[number].number}")
    return numbers, table[:, 1:]


def require_whole_column(values: Floats, rows: list[Line], meaning: str) -> Integers:
    """A column `[n]` that must hold whole numbers from 0."""
    for index in np.flatnonzero((values < 0) | (values != np.floor(values)))[:1]:
        rule = "at least 0" if values[index] < 0 else "a whole number"
        raise rows[index].error(f"{meaning} must be {rule}, not {format_number(values[index])}")
    return values.astype(np.int64)


def require_consecutive(numbers: Integers, rows: list[Line]) -> None:
    """Raise if distinct node numbers leave a gap."""
    first = numbers.min()
    last = first + len(numbers) - 1
    for index in np.flatnonzero(numbers > last)[:1]:
        raise rows[index].error(f"node {numbers[index]} leaves a gap: expected the numbers {first} to {last}")
