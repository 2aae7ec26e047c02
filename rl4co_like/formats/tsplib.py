"""TSP instances from TSPLIB, and CVRP instances from CVRPLIB, which uses the same keywords."""

import numpy as np
from numpy.typing import NDArray

from rl4co_like.errors import InputError, describe_unknown
from rl4co_like.formats.instance import RoutingInstance
from rl4co_like.formats.keywords import KeywordFile
from rl4co_like.formats.text import Line, quote

_PROBLEM_OF_TYPE = {"TSP": "tsp", "CVRP": "cvrp"}
_ROUNDING_OF_WEIGHT_TYPE = {"EUC_2D": "nearest", "CEIL_2D": "ceiling"}
_SUPPORTED_VALUES = {
    "TYPE": tuple(_PROBLEM_OF_TYPE),
    "EDGE_WEIGHT_TYPE": tuple(_ROUNDING_OF_WEIGHT_TYPE),
    "EDGE_WEIGHT_FORMAT": ("FUNCTION",),
    "NODE_COORD_TYPE": ("TWOD_COORDS",),
}
_LOAD_KEYWORDS = ("CAPACITY", "DEMAND_SECTION", "DEPOT_SECTION")
# These change neither what is feasible nor what it costs.
_DESCRIPTIVE_KEYWORDS = ("NAME", "DISPLAY_DATA_TYPE", "DISPLAY_DATA_SECTION")
_KEYWORDS = (*_SUPPORTED_VALUES, *_LOAD_KEYWORDS, *_DESCRIPTIVE_KEYWORDS, "DIMENSION", "NODE_COORD_SECTION")
_UNSUPPORTED_FEATURES = {
    "BACKHAUL_SECTION": "backhauls",
    "COST_LIMIT": "orienteering budgets",
    "DISTANCE": "limits on a route's length",
    "EDGE_DATA_FORMAT": "incomplete graphs",
    "EDGE_DATA_SECTION": "incomplete graphs",
    "EDGE_WEIGHT_SECTION": "distance matrices",
    "FIXED_EDGES_SECTION": "fixed edges",
    "NODE_SCORE_SECTION": "orienteering scores",
    "PICKUP_AND_DELIVERY_SECTION": "pickups and deliveries",
    "SERVICE_TIME": "service times",
    "SERVICE_TIME_SECTION": "service times",
    "TIME_WINDOW_SECTION": "time windows",
    "VEHICLES": "limits on the fleet",
}
_OTHER_TYPES = {
    "ATSP": "asymmetric TSP",
    "CVRPTW": "time windows",
    "VRPTW": "time windows",
    "OP": "orienteering",
}


def parse_tsplib(file: KeywordFile, name: str, problem: str | None, rounding: str | None) -> RoutingInstance:
    """Build the instance. A given `problem` must agree with the file; `rounding` replaces its rule."""
    _refuse_unsupported(file)
    problem = _problem(file, problem)
    rounding = rounding or _ROUNDING_OF_WEIGHT_TYPE[file.require("EDGE_WEIGHT_TYPE").first_word()]
    nodes = _rows_by_node(file, "NODE_COORD_SECTION", ("x", "y"))
    _require_consecutive(nodes)
    coordinates = np.array([[x.as_number("x"), y.as_number("y")] for x, y in nodes.values()])
    identifiers = np.array(list(nodes))
    if problem == "tsp":
        return RoutingInstance(name, problem, coordinates, rounding, identifiers=identifiers)
    capacity = file.require("CAPACITY").value.as_integer("CAPACITY", minimum=1)
    demands, depot = _demands_and_depot(file, list(nodes), capacity)
    return RoutingInstance(name, problem, coordinates, rounding, demands, capacity, depot, identifiers)


def _refuse_unsupported(file: KeywordFile) -> None:
    """Stop at anything that we would otherwise ignore, and so solve another problem than the file's."""
    if tour := file.entries.get("TOUR_SECTION"):
        raise tour.value.error("this is a tour, not an instance")
    for keyword, supported in _SUPPORTED_VALUES.items():
        entry = file.entries.get(keyword)
        if entry is not None and (value := entry.first_word()) not in supported:
            gloss = f" ({_OTHER_TYPES[value]})" if value in _OTHER_TYPES else ""
            raise entry.value.error(
                f"{keyword} {quote(value)}{gloss} is not supported; supported: {', '.join(supported)}"
            )
    for keyword, feature in _UNSUPPORTED_FEATURES.items():
        if keyword in file.entries:
            raise file.entries[keyword].value.error(f"{feature} ({keyword}) are not supported")
    for keyword, entry in file.entries.items():
        if keyword not in _KEYWORDS:
            raise entry.value.error(describe_unknown("keyword", keyword, (*_KEYWORDS, "COMMENT", "EOF")))


def _problem(file: KeywordFile, requested: str | None) -> str:
    load_keywords = [keyword for keyword in _LOAD_KEYWORDS if keyword in file.entries]
    declared = file.entries.get("TYPE")
    implied = "cvrp" if load_keywords else "tsp"
    problem = _PROBLEM_OF_TYPE[declared.first_word()] if declared else implied
    if problem == "tsp" and load_keywords:
        raise file.entries[load_keywords[0]].value.error(f"{load_keywords[0]} needs TYPE CVRP, not TSP")
    if requested not in (None, problem):
        raise InputError(f"{file.path}: this is a {problem} file, but the problem {requested} was asked for")
    return problem


def _rows_by_node(file: KeywordFile, keyword: str, columns: tuple[str, ...]) -> dict[int, list[Line]]:
    """The values of a section that has one row for each node, by the node's number, in file order."""
    size = file.require("DIMENSION").value.as_integer("DIMENSION", minimum=1)
    section = file.require(keyword)
    rows: dict[int, list[Line]] = {}
    for row in section.rows:
        first, *values = row.words()
        if len(values) != len(columns):
            raise row.error(f"expected 'node {' '.join(columns)}' in {keyword}, not {quote(row.text)}")
        node = first.as_integer("a node's number", minimum=0)
        if node in rows:
            raise row.error(f"node {node} was already given on line {rows[node][0].number}")
        rows[node] = values
    if len(rows) != size:
        raise section.value.error(f"DIMENSION is {size}, but {keyword} lists {len(rows)}")
    return rows


def _require_consecutive(nodes: dict[int, list[Line]]) -> None:
    first = min(nodes)
    last = first + len(nodes) - 1
    for node, values in nodes.items():
        if node > last:
            raise values[0].error(f"node {node} leaves a gap: expected the numbers {first} to {last}")


def _demands_and_depot(file: KeywordFile, nodes: list[int], capacity: int) -> tuple[NDArray[np.int64], int]:
    """Demands `[n]` in the order of `nodes`, and the depot's position among them."""
    positions = {node: position for position, node in enumerate(nodes)}
    rows = _rows_by_node(file, "DEMAND_SECTION", ("demand",))
    section = file.require("DEPOT_SECTION")
    depots = section.terminated_list("a depot")
    if len(depots) != 1:
        raise section.value.error(f"DEPOT_SECTION lists {len(depots)} depots; exactly one is supported")
    depot = depots[0].as_integer("a depot")
    if depot not in positions:
        raise depots[0].error(f"depot {depot} is not in NODE_COORD_SECTION")

    demands = np.zeros(len(nodes), dtype=np.int64)
    for node, (word,) in rows.items():
        demand = word.as_integer("a demand", minimum=0)
        if node not in positions:
            raise word.error(f"node {node} is not in NODE_COORD_SECTION")
        if node == depot and demand:
            raise word.error(f"node {node} is the depot, so its demand must be 0, not {demand}")
        if demand > capacity:
            raise word.error(f"node {node} has demand {demand}, above the capacity {capacity}")
        demands[positions[node]] = demand
    return demands, positions[depot]
