"""The rules of a keyword file with vehicles: loads, times, prizes, pairs, depots and the fleet."""

import re
from itertools import groupby
from typing import Any

import numpy as np

from rl4co_like.formats.base import ReadOptions
from rl4co_like.formats.keywords import KeywordFile
from rl4co_like.formats.readers.routing import (
    REQUEST_COLUMNS,
    benchmark_loads,
    read_node_rows,
    read_requests,
    require_few_types,
    require_whole_column,
)
from rl4co_like.formats.readers.tsplib.nodes import Nodes
from rl4co_like.problems import VehicleType

TYPES = (
    *("CVRP", "ACVRP", "VRP", "DCVRP", "ADCVRP", "VRPTW", "CVRPTW", "OVRP", "OVRPTW", "VRPB", "VRPBTW"),
    *("VRPSPD", "VRPSPDTW", "VRPMPD", "VRPMPDTW", "MDVRP", "MDVRPTW", "HFVRP", "HFVRPTW", "PCVRPTW", "PDPTW"),
)
# Each gives one value for all vehicles or, with _SECTION, a row for each.
_FIELD_OF_KEYWORD = {
    "CAPACITY": "capacity",
    "VEHICLES_DEPOT": "depot",
    "VEHICLES_FIXED_COST": "fixed_cost",
    "VEHICLES_UNIT_DISTANCE_COST": "unit_cost",
    "VEHICLES_MAX_DISTANCE": "max_length",
    "VEHICLES_MAX_DURATION": "max_duration",
}
KEYWORDS = (
    *(keyword + ending for keyword in _FIELD_OF_KEYWORD for ending in ("", "_SECTION")),
    *("VEHICLES", "DISTANCE", "DEMAND_SECTION", "LINEHAUL_SECTION", "BACKHAUL_SECTION", "PRIZE_SECTION"),
    *("TIME_WINDOW_SECTION", "SERVICE_TIME", "SERVICE_TIME_SECTION", "PICKUP_AND_DELIVERY_SECTION"),
)
# What a part of a TYPE promises. A file that lacks it may have been cut short.
_SECTION_OF_PART = {"TW": "TIME_WINDOW_SECTION", "PC": "PRIZE_SECTION", "B": "BACKHAUL_SECTION"}
_SECTION_OF_PART["PD"] = "BACKHAUL_SECTION"
_DECIMAL = re.compile(r"\d+\.\d+")


def read_rules(nodes: Nodes, options: ReadOptions) -> dict[str, Any]:
    """The fields of a `RoutingInstance`, but for its distances."""
    file, kind = nodes.file, nodes.file.word("TYPE")
    if kind == "PDPTW" or "PICKUP_AND_DELIVERY_SECTION" in file.entries:
        fields = _requests(nodes)
    else:
        fields = _loads(nodes)
        for part, keyword in _SECTION_OF_PART.items():
            if part in kind:
                file.require(keyword)
    depots = nodes.depots() or [_implied_depot(nodes, fields)]
    fields |= _times(nodes, depots) | _prizes(nodes, depots)
    fields |= _vehicles(nodes, depots, _distance_limit(file, fields), options)
    is_timed = "time_windows" in fields or "fleet" in fields or "max_duration" in fields
    if not is_timed:
        fields.pop("service_times", None)  # Nothing depends on them.
    return fields | {"open_routes": kind.startswith("O")}


def name_problem(fields: dict[str, Any]) -> str:
    """The narrowest problem that has these rules."""
    if "pairs" in fields or "penalties" in fields:
        return "pdptw" if "pairs" in fields else "pcvrptw"
    fleet = fields.get("fleet", ())
    terms = {(each.capacity, each.fixed_cost, each.unit_cost) for each in fleet}
    if len(terms) > 1 or any(each[1:] != (0, 1) for each in terms):
        return "hfvrp"
    if fields["open_routes"] or fields.keys() & {"fleet", "pickups", "max_length", "max_duration"}:
        return "mtvrp"
    return "cvrptw" if "time_windows" in fields else "cvrp"


def published_rounding(file: KeywordFile, fields: dict[str, Any]) -> str:
    """All these files say `EUC_2D`, but each type's values are published under a rule of its own."""
    has_more_rules = fields.keys() & {"fleet", "pairs", "max_length", "max_duration"}
    if has_more_rules or file.word("TYPE").startswith(("O", "MD", "HF")):
        return "exact"
    if "time_windows" in fields:
        return "exact" if "pickups" in fields else "truncate1"
    # CVRPLIB's unrounded sets give their value as the comment, and whole lengths have no such sum.
    return "exact" if any(map(_DECIMAL.fullmatch, file.comments)) else "nearest"


def _loads(nodes: Nodes) -> dict[str, Any]:
    file, kind = nodes.file, nodes.file.word("TYPE")

    def loads(field: str, keyword: str, meaning: str) -> np.ndarray:
        return require_whole_column(
            nodes.section(field, keyword, meaning)[:, 0], nodes.places[field], meaning
        )

    file.one_of("DEMAND_SECTION", "LINEHAUL_SECTION")
    keyword = "LINEHAUL_SECTION" if "LINEHAUL_SECTION" in file.entries else "DEMAND_SECTION"
    demands = loads("demands", keyword, "a demand")
    if (backhauls := file.entries.get("BACKHAUL_SECTION")) is None:
        return {"demands": demands}
    if "B" not in kind and "PD" not in kind:
        raise backhauls.value.error(
            "BACKHAUL_SECTION needs TYPE VRPB (deliveries first) or VRPSPD (in any order)"
        )
    if backhauls.rows and backhauls.rows[-1].text.split()[-1] == "-1":  # LKH lists the nodes that send goods.
        pickups = demands * np.isin(np.arange(nodes.size), nodes.listed("BACKHAUL_SECTION", "node"))
        demands, nodes.places["pickups"] = demands - pickups, nodes.places["demands"]
    else:
        pickups = loads("pickups", "BACKHAUL_SECTION", "a pickup")
    ordered = "B" in kind
    return {"demands": demands, "pickups": pickups, "linehauls_first": ordered, "needs_linehaul": ordered}


def _requests(nodes: Nodes) -> dict[str, Any]:
    file, keyword = nodes.file, "PICKUP_AND_DELIVERY_SECTION"
    if file.word("TYPE") != "PDPTW":
        raise file.entries[keyword].value.error(f"{keyword} is supported only with TYPE PDPTW")
    for other in ("DEMAND", "LINEHAUL", "BACKHAUL", "TIME_WINDOW", "SERVICE_TIME"):
        file.one_of(keyword, other, f"{other}_SECTION")
    values = nodes.section("pairs", keyword, *REQUEST_COLUMNS)
    fields = read_requests(nodes.numbers, values, nodes.places["pairs"])
    nodes.places |= dict.fromkeys(fields, nodes.places["pairs"])
    return fields


def _implied_depot(nodes: Nodes, fields: dict[str, Any]) -> int:
    """The first node if it has no load, as is the custom, or else the only one that has none."""
    idle = np.flatnonzero(fields["demands"] + fields.get("pickups", 0) == 0)
    if nodes.file.word("TYPE").startswith("MD") or not (len(idle) == 1 or 0 in idle):
        raise nodes.file.error(
            "DEPOT_SECTION is missing, and the demands do not show which node is the depot"
        )
    return int(idle[0])


def _times(nodes: Nodes, depots: list[int]) -> dict[str, Any]:
    file, fields = nodes.file, {}
    if "TIME_WINDOW_SECTION" in file.entries:
        fields["time_windows"] = nodes.section("time_windows", "TIME_WINDOW_SECTION", "earliest", "latest")
    service = file.one_of("SERVICE_TIME", "SERVICE_TIME_SECTION")
    if "SERVICE_TIME_SECTION" in file.entries:
        fields["service_times"] = nodes.section("service_times", "SERVICE_TIME_SECTION", "a service time")[
            :, 0
        ]
    elif service:
        fields["service_times"] = np.full(nodes.size, service.value.as_number("SERVICE_TIME", minimum=0))
        fields["service_times"][depots] = 0
    return fields


def _prizes(nodes: Nodes, depots: list[int]) -> dict[str, Any]:
    if "PRIZE_SECTION" not in nodes.file.entries:
        return {}
    prizes = nodes.section("penalties", "PRIZE_SECTION", "a prize")[:, 0]
    for node in np.setdiff1d(np.flatnonzero(prizes <= 0), depots)[:1]:
        raise nodes.places["penalties"][node].error(
            "a customer's prize must be above 0: required customers among optional ones are not supported, "
            "but a large prize has that effect"
        )
    return {"penalties": prizes}


def _distance_limit(file: KeywordFile, fields: dict[str, Any]) -> dict[str, float]:
    """`DISTANCE` counts service times too, and 0 is no limit."""
    if (entry := file.entries.get("DISTANCE")) is None:
        return {}
    for keyword in ("VEHICLES_MAX_DISTANCE", "VEHICLES_MAX_DURATION"):
        file.one_of("DISTANCE", keyword, f"{keyword}_SECTION")
    if not (limit := entry.value.as_number("DISTANCE", minimum=0)):
        return {}
    if not np.any(fields.get("service_times", 0)):
        return {"max_length": limit}
    if "time_windows" in fields:
        raise entry.value.error(
            "beside time windows, DISTANCE may or may not count service and waiting; "
            "write VEHICLES_MAX_DISTANCE or VEHICLES_MAX_DURATION"
        )
    return {"max_duration": limit}


def _vehicles(
    nodes: Nodes, depots: list[int], limit: dict[str, float], options: ReadOptions
) -> dict[str, Any]:
    """One type's fields or, where vehicles differ or have costs, a `fleet`."""
    file = nodes.file
    count = (
        file.entries["VEHICLES"].value.as_integer("VEHICLES", minimum=1)
        if "VEHICLES" in file.entries
        else None
    )
    shared: dict[str, Any] = {"depot": depots[0], **limit}
    own: dict[str, list[Any]] = {}
    for keyword, field in _FIELD_OF_KEYWORD.items():
        if (entry := file.one_of(keyword, f"{keyword}_SECTION")) is None:
            continue
        if keyword in file.entries:
            rows, values = [entry.value], np.array([entry.value.as_number(keyword)])
        else:
            rows, values = _vehicle_section(file, f"{keyword}_SECTION", count)
            count = len(rows)
        lowest = int(field == "capacity")
        for index in np.flatnonzero(values < lowest)[:1]:
            raise rows[index].error(f"{keyword} must be at least {lowest}, not {values[index]:g}")
        column = require_whole_column(values, rows, keyword) if field in ("capacity", "depot") else values
        if field == "depot":
            column = nodes.positions(column, rows, "depot", stride=rows[0].width())
        if (column == column[0]).all():
            shared[field] = column[0].item()
        else:
            own[field] = column.tolist()
    if "capacity" not in own:
        if "capacity" not in shared and options.capacity is None:
            file.require("CAPACITY")
        shared["capacity"] = benchmark_loads(shared.get("capacity", 0), options)["capacity"]
    elif options.capacity is not None:
        raise options.error("capacity cannot replace the several capacities of this file's vehicles")

    if count is None and len(depots) > 1:
        own["depot"] = depots
    if sorted(set(own.get("depot", [shared["depot"]]))) != depots:
        raise file.error("VEHICLES_DEPOT_SECTION must give each vehicle a depot, and each depot a vehicle")
    speed = {"speed": options.speed or 1.0}
    if not own and not shared.keys() & {"fixed_cost", "unit_cost"}:
        return shared | speed | {"vehicles": count}
    # Only neighbours share a type, so that each vehicle keeps its number.
    runs = [(key, len(list(run))) for key, run in groupby(zip(*own.values(), strict=True))] or [
        ((), count or 0)
    ]
    require_few_types(len(runs), options)
    fleet = [VehicleType(count and size, **shared | dict(zip(own, key, strict=True))) for key, size in runs]
    return speed | {"fleet": fleet}


def _vehicle_section(file: KeywordFile, keyword: str, count: int | None) -> tuple[list[Any], np.ndarray]:
    """The rows and their values `[vehicles]`, in the order of the vehicles' numbers."""
    section = file.entries[keyword]
    if not section.rows or count not in (None, len(section.rows)):
        raise section.value.error(f"{keyword} lists {len(section.rows)} of {count or 'the'} vehicles")
    numbers, values = read_node_rows(section.rows, ("a value",), keyword, noun="vehicle")
    order = np.argsort(numbers)
    if np.ptp(numbers) >= len(numbers):
        raise section.rows[order[-1]].error(f"vehicle {numbers.max()} leaves a gap in the vehicles' numbers")
    return [section.rows[index] for index in order], values[order, 0]
