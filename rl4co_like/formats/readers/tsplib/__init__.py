"""TSPLIB's TSP and ATSP files, and those of CVRPLIB, VRPLIB, OPLib, LKH and PyVRP, which add keywords."""

import re
from typing import Any

import numpy as np

from rl4co_like.errors import describe_unknown
from rl4co_like.formats.base import Reader, ReadOptions
from rl4co_like.formats.keywords import KeywordFile, parse_keywords
from rl4co_like.formats.readers.routing import accepted_problem, build_instance
from rl4co_like.formats.readers.tsplib import vehicles
from rl4co_like.formats.readers.tsplib.geometry import WEIGHT_TYPES, read_geometry
from rl4co_like.formats.readers.tsplib.matrices import LAYOUTS
from rl4co_like.formats.readers.tsplib.nodes import Nodes
from rl4co_like.formats.text import Line, quote
from rl4co_like.problems import Instance

_MARKS = re.compile(
    r"(?im)^[^\S\n]*+(TYPE|DIMENSION|EDGE_WEIGHT_TYPE|(NODE_COORD|EDGE_WEIGHT|TOUR)_SECTION)(?![^\s:])"
)
_SUPPORTED_VALUES = {
    "TYPE": ("TSP", "ATSP", "SHPP", "OP", *vehicles.TYPES),
    "EDGE_WEIGHT_TYPE": (*WEIGHT_TYPES, "EXPLICIT"),
    "EDGE_WEIGHT_FORMAT": ("FUNCTION", *LAYOUTS),
    "NODE_COORD_TYPE": ("TWOD_COORDS", "THREED_COORDS", "NO_COORDS"),
}
# In a file with no TYPE, the first of these that it has decides. CVRP stands for any type with vehicles.
_TYPES_OF_KEYWORD = {
    **dict.fromkeys(("COST_LIMIT", "NODE_SCORE_SECTION"), ("OP",)),
    **dict.fromkeys(vehicles.KEYWORDS, ("CVRP",)),
    **dict.fromkeys(("DEPOT_SECTION", "DEPOT"), ("CVRP", "OP")),
    "FIXED_EDGES_SECTION": ("TSP", "ATSP"),
}
_KEYWORDS = (
    *_SUPPORTED_VALUES,
    *_TYPES_OF_KEYWORD,
    *("NAME", "COMMENT", "DIMENSION", "NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "SCALE", "EOF"),
    *("DISPLAY_DATA_TYPE", "DISPLAY_DATA_SECTION"),
)
_UNSUPPORTED_FEATURES = {
    "EDGE_DATA_FORMAT": "incomplete graphs",
    "EDGE_DATA_SECTION": "incomplete graphs",
    "MUTUALLY_EXCLUSIVE_GROUP_SECTION": "groups of customers",
    "RELEASE_TIME_SECTION": "release times",
    "VEHICLES_ALLOWED_CLIENTS_SECTION": "site-dependent vehicles",
    "VEHICLES_MAX_RELOADS": "multiple trips",
    "VEHICLES_RELOAD_DEPOT_SECTION": "multiple trips",
}


class TSPLIBReader(Reader):
    problems = ("tsp", "atsp", "shpp", "cvrp", "cvrptw", "op", "mtvrp", "hfvrp", "pcvrptw", "pdptw")
    priority = -2

    def matches(self, text: str) -> bool:
        return _MARKS.search(text) is not None

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        file = parse_keywords(lines := options.lines(text))
        _refuse_unsupported(file)
        kind, nodes = _kind(file), Nodes(file)
        fields = read_geometry(nodes, options)
        if kind == "CVRP":
            fields |= vehicles.read_rules(nodes, options)
            problem = vehicles.name_problem(fields)
            if file.word("EDGE_WEIGHT_TYPE") == "EUC_2D" and fields["rounding"] == "nearest":
                fields["rounding"] = vehicles.published_rounding(file, fields)
        elif kind == "OP":
            problem, fields = "op", fields | _orienteering(nodes)
        else:
            problem, fields = _tour_problem(file, fields, options), fields | _fixed_edges(nodes)
        problem = accepted_problem(problem, options)
        if kind in ("CVRP", "OP") and not nodes.depots():
            _require_whole(lines, file, text)
        return [build_instance(problem, fields | {"identifiers": nodes.numbers}, nodes.places, options)]


def _refuse_unsupported(file: KeywordFile) -> None:
    """Stop at anything that we would otherwise ignore, and so solve another problem than the file's."""
    if tour := file.entries.get("TOUR_SECTION") or file.entries.get("NODE_SEQUENCE_SECTION"):
        raise tour.value.error("this is a tour, not an instance")
    for keyword, entry in file.entries.items():
        if keyword in _UNSUPPORTED_FEATURES:
            declared = f"TYPE {quote(file.word('TYPE'))}: " if file.word("TYPE") else ""
            raise entry.value.error(
                f"{declared}{_UNSUPPORTED_FEATURES[keyword]} ({keyword}) are not supported"
            )
    for keyword, supported in _SUPPORTED_VALUES.items():
        if keyword in file.entries and (value := file.word(keyword)) not in supported:
            raise file.entries[keyword].value.error(
                f"{keyword} {quote(value)} is not supported; supported: {', '.join(supported)}"
            )
    for keyword, entry in file.entries.items():
        if keyword not in _KEYWORDS:
            raise entry.value.error(describe_unknown("keyword", keyword, _KEYWORDS))


def _require_whole(lines: list[Line], file: KeywordFile, text: str) -> None:
    """A file that names no depot and stops within a row may have lost the rest of a number too."""
    if "DEPOT_SECTION" in file.entries:
        raise file.entries["DEPOT_SECTION"].value.error("DEPOT_SECTION is empty")
    if lines[-1].is_numbers() and text[-1].isdigit():
        raise lines[-1].error("the file may be cut short here: end it with a DEPOT_SECTION or a line EOF")


def _kind(file: KeywordFile) -> str:
    present = {keyword: fits for keyword, fits in _TYPES_OF_KEYWORD.items() if keyword in file.entries}
    declared = file.word("TYPE") or next(iter(present.values()), ("TSP",))[0]
    kind = "CVRP" if declared in vehicles.TYPES else declared
    for keyword, fits in present.items():
        if kind not in fits:
            raise file.entries[keyword].value.error(
                f"{keyword} needs TYPE {' or '.join(fits)}, not {declared}"
            )
    return kind


def _tour_problem(file: KeywordFile, fields: dict[str, Any], options: ReadOptions) -> str:
    if options.problem == "shpp":
        return "shpp"
    is_one_way = "weights" in fields and (fields["weights"] != fields["weights"].T).any()
    return file.word("TYPE").lower() or ("atsp" if is_one_way or options.problem == "atsp" else "tsp")


def _fixed_edges(nodes: Nodes) -> dict[str, Any]:
    if (section := nodes.file.entries.get("FIXED_EDGES_SECTION")) is None:
        return {}
    ends = nodes.listed("FIXED_EDGES_SECTION", "node")
    if len(ends) % 2:
        raise section.value.error("FIXED_EDGES_SECTION must list pairs of nodes")
    nodes.places["fixed_edges"] = [section.value] * nodes.size
    return {"fixed_edges": np.reshape(ends, (-1, 2))}


def _orienteering(nodes: Nodes) -> dict[str, Any]:
    depot, *others = nodes.depots() or [0]
    if others:
        raise nodes.file.error(f"an OP has one depot, not {1 + len(others)}")
    return {
        "scores": nodes.section("scores", "NODE_SCORE_SECTION", "a score")[:, 0],
        "max_length": nodes.file.require("COST_LIMIT").value.as_number("COST_LIMIT", minimum=0),
        "depot": depot,
    }
