"""The distances of a keyword file: coordinates under a weight type, or a matrix."""

from typing import Any

import numpy as np

from rl4co_like.formats.base import ReadOptions
from rl4co_like.formats.readers.routing import require_consecutive
from rl4co_like.formats.readers.tsplib.matrices import read_matrix
from rl4co_like.formats.readers.tsplib.nodes import Nodes
from rl4co_like.formats.text import Line
from rl4co_like.limits import MAX_MATRIX_NODES
from rl4co_like.problems import ROUNDINGS, RoutingInstance
from rl4co_like.problems.distances import SPHERICAL, round_lengths
from rl4co_like.problems.fields import Floats, format_number, is_whole

_PLANE, _SPACE, _GLOBE = ("x", "y"), ("x", "y", "z"), ("latitude", "longitude")
WEIGHT_TYPES = {
    "EUC_2D": ("euclidean", "nearest", _PLANE),
    "CEIL_2D": ("euclidean", "ceiling", _PLANE),
    "FLOOR_2D": ("euclidean", "floor", _PLANE),
    "EXACT_2D": ("euclidean", "exact", _PLANE),
    "EUC_3D": ("euclidean", "nearest", _SPACE),
    "CEIL_3D": ("euclidean", "ceiling", _SPACE),
    "FLOOR_3D": ("euclidean", "floor", _SPACE),
    "EXACT_3D": ("euclidean", "exact", _SPACE),
    "MAN_2D": ("manhattan", "nearest", _PLANE),
    "MAN_3D": ("manhattan", "nearest", _SPACE),
    "MAX_2D": ("maximum", "nearest", _PLANE),
    "MAX_3D": ("maximum", "nearest", _SPACE),
    "GEO": ("geo", "ceiling", _GLOBE),
    "GEOM": ("geom", "ceiling", _GLOBE),
    "ATT": ("att", "ceiling", _PLANE),
}
"""The metric, the rounding rule and the coordinates' names."""
_MAX_BAD_MINUTES = 0.1
"""Of a GEO file's values. Four in ten decimal degrees have a fraction from .60, and so may a few slips."""


def read_geometry(nodes: Nodes, options: ReadOptions) -> dict[str, Any]:
    """The fields that give the distances. This also settles the nodes' numbers."""
    file = nodes.file
    matrix = file.entries.get("EDGE_WEIGHT_SECTION")
    if matrix and file.word("EDGE_WEIGHT_TYPE") in ("", "EXPLICIT"):
        return _explicit_geometry(nodes)
    if (weight_type := file.require("EDGE_WEIGHT_TYPE").first_word()) == "EXPLICIT":
        file.require("EDGE_WEIGHT_SECTION")
    if matrix:
        raise matrix.value.error(f"EDGE_WEIGHT_SECTION needs EDGE_WEIGHT_TYPE EXPLICIT, not {weight_type}")
    metric, rounding, axes = WEIGHT_TYPES[weight_type]
    nodes.numbers, points, rows = nodes.read("NODE_COORD_SECTION", axes)
    require_consecutive(nodes.numbers, rows)
    nodes.places["coordinates"] = rows
    if metric in SPHERICAL:
        _require_latitudes(points, rows)
    if metric == "geo" and options.coordinates == "degrees":
        metric, rounding = "great_circle", "exact"
    elif metric == "geo":
        _require_minutes(points, rows)
    fields = {"coordinates": points, "metric": metric, "rounding": rounding}
    if (scale := file.entries.get("SCALE")) and rounding != "exact" and not options.rounding:
        fields |= _scaled(fields, scale.value)
    return fields


def _require_latitudes(points: Floats, rows: list[Line]) -> None:
    for index in np.flatnonzero(np.abs(points[:, 0]) > 90)[:1]:
        raise rows[index].error(
            f"latitude {format_number(points[index, 0])} is not on the globe: put the latitude first, "
            "or use EDGE_WEIGHT_TYPE EUC_2D for points in a plane"
        )


def _require_minutes(points: Floats, rows: list[Line]) -> None:
    """GEO's 50.30 is 50 degrees and 30 minutes, but many files hold decimal degrees."""
    minutes = np.round(np.abs(points) % 1 * 100, 6)
    is_decimal = (minutes >= 60) | (minutes % 1 > 0)
    if is_decimal.mean() > _MAX_BAD_MINUTES:
        node, axis = np.argwhere(is_decimal)[0]
        raise rows[node].error(
            f"GEO takes degrees and minutes as DDD.MM, which {format_number(points[node, axis])} is not; "
            "for decimal degrees, give --coordinates degrees"
        )


def _scaled(fields: dict[str, Any], line: Line) -> dict[str, Any]:
    """LKH rounds each length times `SCALE`. The result is brought back to the file's own units."""
    scale, rounding = line.as_integer("SCALE", minimum=1), fields["rounding"]
    if scale == 1:
        return {}
    if (scale, rounding) == (10, "floor"):
        return {"rounding": "truncate1"}
    if len(fields["coordinates"]) > MAX_MATRIX_NODES:
        raise line.error(f"SCALE takes at most {MAX_MATRIX_NODES:,} nodes; for more, give --round exact")
    lengths = RoutingInstance("", "tsp", fields["coordinates"], metric=fields["metric"]).matrix()
    weights = round_lengths(np.round(lengths * scale, 6), ROUNDINGS.index(rounding)) / scale
    return {"weights": weights, "metric": "explicit", "rounding": "exact"}


def _explicit_geometry(nodes: Nodes) -> dict[str, Any]:
    file = nodes.file
    weights = read_matrix(file, nodes.size, symmetric=file.word("TYPE") == "TSP")
    fields = {
        "weights": weights,
        "metric": "explicit",
        "rounding": "nearest" if is_whole(weights) else "exact",
    }
    nodes.count_from_zero_if_listed()
    if "DISPLAY_DATA_SECTION" in file.entries:
        fields["coordinates"] = nodes.section("coordinates", "DISPLAY_DATA_SECTION", *_PLANE)
    elif "NODE_COORD_SECTION" in file.entries:
        axes = _SPACE if file.word("NODE_COORD_TYPE") == "THREED_COORDS" else _PLANE
        fields["coordinates"] = nodes.section("coordinates", "NODE_COORD_SECTION", *axes)
    return fields
