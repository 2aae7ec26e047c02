"""Routes by the names of their stops, as a CSV file with a row for each visit."""

from collections import defaultdict
from pathlib import Path
from unicodedata import normalize

from rl4co_like.files import PathLike
from rl4co_like.formats.tables import column_key, find_table, write_table
from rl4co_like.formats.text import Line, quote
from rl4co_like.problems import Solution, StopsInstance
from rl4co_like.problems.fields import printable
from rl4co_like.problems.stops import Visit

_KEYS = ("name", "id", "row", "arrival", "start", "departure", "demand", "load", "distance")


def visit_keys(routes: list[list[Visit]]) -> list[str]:
    """The keys that any visit has, in the order of a table's columns."""
    present = {key for route in routes for visit in route for key in visit}
    return [key for key in _KEYS if key in present | {"name"}]


def write_itinerary(path: PathLike, routes: list[list[Visit]]) -> None:
    """Write what `StopsInstance.itinerary` gives. The byte-order mark makes Excel read accents right."""
    keys = visit_keys(routes)
    rows = [
        [number, *(visit.get(key, "") for key in keys)]
        for number, route in enumerate(routes, start=1)
        for visit in route
    ]
    write_table(path, [["route", *keys], *rows], "utf-8-sig")


def read_itinerary(path: Path, text: str, instance: StopsInstance) -> Solution | None:
    """The solution in a table with the columns `route` and `name` or `id`; None if the text is no such table.

    `row` tells namesakes apart. Times and loads are not read, since they follow from the order.
    """
    table = find_table(path, text, lambda keys: "route" in keys and not keys.isdisjoint(("name", "id")))
    if table is None:
        return None
    keys, nodes = list(map(column_key, table.columns)), range(instance.size)
    labels = {"name": map(instance.name_of, nodes), "id": instance.ids or map(instance.name_of, nodes)}
    nodes_of: dict[tuple[str, str], set[int]] = defaultdict(set)
    for key, texts in labels.items():
        for node, label in enumerate(texts):
            nodes_of[key, _spelling(label)].add(node)

    walks: dict[str, list[int]] = defaultdict(list)
    firsts: dict[str, Line] = {}
    for line, row in table.rows:
        cells = dict(zip(keys, row, strict=False))
        given = [(key, cells[key]) for key in labels if cells.get(key)]
        found = sorted((nodes_of[key, _spelling(label)] for key, label in given), key=len) or [set()]
        number = line.part(cells["row"]).as_integer("the row") - 1 if cells.get("row") else None
        fitting = {number} if all(number in each for each in found) else set.intersection(*found)
        if len(fitting) != 1:
            stop = " with the id ".join(quote(label) for _, label in given) or "this row"
            raise line.error(f"{stop} names {'several stops' if fitting else 'no stop'} of {instance.name}")
        walks[cells.get("route", "")].extend(node for node in fitting if node is not None)
        firsts.setdefault(cells.get("route", ""), line)
    if instance.has_routes:
        return _assign_vehicles([(firsts[route], walk) for route, walk in walks.items()], instance)
    if len(walks) != 1:
        raise table.header.error(f"a {instance.problem} solution is one route, not {len(walks)}")
    [walk] = walks.values()
    return walk[:-1] if len(walk) > 1 and walk[0] == walk[-1] and instance.problem != "shpp" else walk


def _spelling(label: str) -> str:
    """Without what saving changes: odd spaces, our guard against formulas, and an id's leading zeros."""
    words = printable(normalize("NFKC", label)).replace("?", " ").casefold().split()
    return " ".join(words).lstrip("'").lstrip("0")


def _assign_vehicles(walks: list[tuple[Line, list[int]]], instance: StopsInstance) -> Solution:
    """Routes without depots. With several depots, each takes the next vehicle of its own depot."""
    depots = [vehicle.depot for vehicle in instance.vehicle_types]
    routes: list[list[list[int]]] = [[] for _ in depots]
    for line, walk in walks:
        if walk[0] not in depots and len(depots) > 1:
            raise line.error("this route must start with its depot")
        kind = depots.index(walk[0]) if walk[0] in depots else 0
        if route := walk[walk[0] == depots[kind] : len(walk) - (walk[-1] == depots[kind])]:
            routes[kind].append(route)
        if instance.fleet and len(routes[kind]) > instance.vehicle_counts[kind]:
            raise line.error("this depot has more routes than vehicles")
    for each, count in zip(routes[:-1], instance.vehicle_counts, strict=False):
        each += [[] for _ in range(count - len(each))]
    return [route for each in routes for route in each]
