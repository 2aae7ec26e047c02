"""Solution files of the routing problems: TSPLIB's and OPLib's tours, and CVRPLIB's and Cordeau's routes."""

import re
from itertools import groupby
from typing import Any

import numpy as np

from rl4co_like.formats.keywords import keywords_in, parse_keywords, split_keyword
from rl4co_like.formats.text import Line, quote, read_integers
from rl4co_like.problems import Routes, RoutingInstance, Solution, Tour
from rl4co_like.problems.fields import format_number

_ROUTE_LINE = re.compile(r"route\s*(?:#\s*)?(\d{1,9})\s*:(.*)", re.IGNORECASE)
_LINK = re.compile(r"[,;\u2192]|-{0,2}>|(?<=\d)-(?=\d)|\s-\s")
_VISIT_TIME = re.compile(r"\([^()]*\)")


def parse_routing(lines: list[Line], instance: RoutingInstance) -> tuple[Solution, float | None]:
    """The solution, counted from 0 in the instance's order, and the cost that the file states."""
    numbers = instance.file_numbers()
    first = min(numbers)
    positions = {number: position for position, number in enumerate(numbers)}

    def place(nodes: list[int], offset: int) -> list[int]:
        # A number that the instance lacks lands outside 0 to n - 1, where the verifier finds it.
        return [positions.get(node + offset, node + offset - first) for node in nodes]

    if instance.has_routes:
        if lines[0].is_numbers() and lines[0].width() == 1 and instance.fleet is not None:
            routes = [place(route, 0) for route in _parse_cordeau(lines, instance)]
            return routes, lines[0].as_number("the cost")
        routes, stated_cost = _parse_routes(lines, instance)
        # Routes count from 0, unless each is written from a depot's own number back to it.
        depots = {numbers[depot] for depot in instance.depots}
        has_own_numbers = all(len(route) > 1 and route[0] == route[-1] in depots for route in routes if route)
        from_zero = all(route[0] + first in depots for route in routes if route)
        offset = 0 if has_own_numbers and not from_zero else first
        return [place(route, offset) for route in routes], stated_cost
    if lines[0].is_numbers():
        nodes = _read_nodes(lines)
        # Concorde's files begin with the number of nodes, and count from 0.
        concorde = lines[0].width() == 1 and len(nodes) > instance.size == nodes[0] and 0 in nodes
        return place(nodes[concorde:], first if 0 in nodes else 0), None
    nodes, stated_cost = _parse_tour(lines, instance.problem)
    return place(nodes, 0), stated_cost


def _read_nodes(lines: list[Line], meaning: str = "a node") -> list[int]:
    """Numbers between spaces, commas or arrows, without the -1 that may close them."""
    spaced = [line.part(_LINK.sub(" ", line.text)) for line in lines]
    nodes: list[int] = read_integers(spaced, meaning).tolist()
    return nodes[:-1] if nodes[-1:] == [-1] else nodes


def _split_walk(walk: list[Any]) -> Routes:
    """The routes of a walk that begins at the depot, each with the depot at both ends."""
    runs = groupby(walk, lambda node: node == walk[0])
    return [[walk[0], *run, walk[0]] for is_depot, run in runs if not is_depot]


def without_returns(solution: list[Any], instance: RoutingInstance) -> Solution:
    """Drop a tour's first node from its end, and each route's own depot from both ends."""
    if not instance.has_routes:
        is_closed = not instance.is_path and len(solution) > 1 and solution[0] == solution[-1]
        return solution[:-1] if is_closed else solution
    if instance.fleet is None and solution[:1] == [instance.depot]:
        solution = _split_walk(solution)
    types, routes = instance.vehicle_types, list(solution)
    kinds = [0] * len(routes) if instance.fleet is None else instance.type_of_vehicle.tolist()
    for vehicle, (route, kind) in enumerate(zip(solution, kinds, strict=False)):
        if isinstance(route, list):
            home = [types[kind].depot]
            route = route[1:] if route[:1] == home else route
            routes[vehicle] = route[:-1] if route[-1:] == home else route
    return routes


def by_vehicle(entries: list[tuple[Line, int, Any]], instance: RoutingInstance) -> Routes:
    """Each route at its vehicle's place, given with its line and that vehicle, counted from 0."""
    count = sum(instance.vehicle_counts)
    routes: dict[int, Any] = {}
    for line, vehicle, route in entries:
        if route == []:
            continue
        if vehicle < 0 or vehicle in routes:
            raise line.error("each route needs a vehicle of its own")
        # Routes beyond the fleet follow it, where the verifier finds them.
        routes[vehicle if vehicle < count else count + len(routes)] = route
    return [routes.get(vehicle, []) for vehicle in range(max(routes, default=-1) + 1)]


def routing_lines(instance: RoutingInstance, solution: Solution, cost: float) -> list[str]:
    """A solution in the usual format of its problem."""
    if not instance.has_routes:
        return _tour_lines(instance, solution, cost)
    numbers = instance.file_numbers()
    first = min(numbers)
    lines = [
        " ".join([f"Route #{index}:", *(str(numbers[node] - first) for node in route)])
        for index, route in enumerate(solution, start=1)
    ]
    return [*lines, f"Cost {cost}"]


def _tour_lines(instance: RoutingInstance, tour: Tour, cost: float) -> list[str]:
    numbers, name = instance.file_numbers(), " ".join(instance.name.split())
    nodes = [*(str(numbers[node]) for node in tour), "-1"]
    dimension = f"DIMENSION : {instance.size}"
    if instance.max_length is None:
        head = [f"NAME : {name}.tour", f"COMMENT : Length {cost}", "TYPE : TOUR", dimension]
        return [*head, "TOUR_SECTION", *nodes, "EOF"]
    stops = np.array(tour, dtype=np.int64)
    length = instance.distances.total(stops, np.roll(stops, -1))
    head = [f"NAME : {name}", "TYPE : OP", dimension, f"COST_LIMIT : {format_number(instance.max_length)}"]
    head += [f"ROUTE_NODES : {len(tour)}", f"ROUTE_SCORE : {cost}", f"ROUTE_COST : {length}"]
    return [
        *head,
        "NODE_SEQUENCE_SECTION",
        *nodes,
        "DEPOT_SECTION",
        str(numbers[instance.depot]),
        "-1",
        "EOF",
    ]


def _parse_tour(lines: list[Line], problem: str) -> tuple[list[int], float | None]:
    keywords = keywords_in(lines)
    if not keywords & {"TYPE", "TOUR_SECTION", "NODE_SEQUENCE_SECTION"}:
        raise lines[0].error(f"a {problem} solution must be a TSPLIB tour file, or a list of nodes")
    file = parse_keywords(lines)
    section = file.entries.get("NODE_SEQUENCE_SECTION") or file.require("TOUR_SECTION")
    score = file.entries.get("ROUTE_SCORE") if problem == "op" else None
    return section.terminated_list("a node"), score.value.as_number("ROUTE_SCORE") if score else None


def _parse_routes(lines: list[Line], instance: RoutingInstance) -> tuple[Routes, float | None]:
    if all(line.is_numbers() for line in lines) and instance.fleet is None:
        walk, depot = _read_nodes(lines), instance.file_numbers()[instance.depot]
        if walk and walk[0] == walk[-1] in (depot, depot - min(instance.file_numbers())):
            return _split_walk(walk), None
    entries = []
    stated_cost = None
    for line in lines:
        keyword, value = split_keyword(line) or ("", line)
        if match := _ROUTE_LINE.fullmatch(line.text):
            entries.append((line, int(match[1]), _read_nodes([line.part(match[2])], "a customer")))
        elif keyword == "COST":
            stated_cost = value.as_number("the cost")
        elif not keyword or line.text.lower().startswith("route"):
            # Solvers add lines such as "Time 3.2", which are skipped, but never one that may hold customers.
            raise line.error(f"expected 'Route #1: customers' or 'Cost value', not {quote(line.text)}")
    if not entries and stated_cost is None:
        raise lines[0].error("a solution must have lines of the form 'Route #1: customers'")
    if instance.fleet is None:
        return [route for _, _, route in entries], stated_cost
    first = int(all(number for _, number, _ in entries))
    return by_vehicle(
        [(line, number - first, route) for line, number, route in entries], instance
    ), stated_cost


def _parse_cordeau(lines: list[Line], instance: RoutingInstance) -> Routes:
    """After the cost, rows `depot vehicle duration load customers`, where 0 is the depot."""
    counts, entries = instance.vehicle_counts, []
    starts = np.cumsum([0, *counts]).tolist()
    for line in lines[1:]:
        words = _VISIT_TIME.sub(" ", line.text).split()
        numbers = read_integers([line.part(" ".join(words[:2] + words[4:]))], "a number").tolist()
        depot, vehicle = numbers[:2] if len(words) >= 4 else (0, 0)
        if not (1 <= depot <= len(counts) and 1 <= vehicle <= counts[depot - 1]):
            raise line.error(
                "expected 'depot vehicle duration load customers', for one of the fleet's vehicles"
            )
        entries.append((line, starts[depot - 1] + vehicle - 1, [node for node in numbers[2:] if node]))
    return by_vehicle(entries, instance)
