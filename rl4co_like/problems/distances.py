"""Distances under each metric and rounding rule of the benchmark families.

`measure` and `round_lengths` take arrays or single numbers, so the compiled searches run these same formulas.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.errors import InputError, require_known
from rl4co_like.problems.fields import Floats, Integers, is_whole

METRICS = ("euclidean", "manhattan", "maximum", "att", "geo", "great_circle", "explicit", "geom")
EUCLIDEAN, MANHATTAN, MAXIMUM, ATT, GEO, GREAT_CIRCLE, EXPLICIT, GEOM = range(len(METRICS))
ROUNDINGS = ("exact", "nearest", "ceiling", "truncate1", "floor")
EXACT, NEAREST, CEILING, TRUNCATE1, FLOOR = range(len(ROUNDINGS))
SPHERICAL = ("geo", "geom", "great_circle")

EARTH_RADIUS = 6371.0088
"""The mean radius in kilometres."""
# TSPLIB's published lengths hold only with its own constants.
_TSPLIB_RADIUS, _TSPLIB_PI = 6378.388, 3.141592
MAX_VALUE = 1e150
"""Its square still fits a float64."""


def measure(x: Any, y: Any, z: Any, metric: int) -> Any:
    """The unrounded length of an edge between two `Distances.values`, which differ by `x`, `y` and `z`."""
    # TSPLIB's own formula. np.hypot can differ in the last bit, which decides how a half is rounded.
    squares = x * x + y * y + z * z
    if metric == EUCLIDEAN:
        return np.sqrt(squares)
    if metric == MANHATTAN:
        return np.abs(x) + np.abs(y) + np.abs(z)
    if metric == MAXIMUM:
        return np.maximum(np.maximum(np.abs(x), np.abs(y)), np.abs(z))
    if metric == ATT:
        return np.sqrt(squares / 10)
    # The chord stays accurate between neighbouring houses, where an arccosine does not.
    angle = 2 * np.arcsin(np.minimum(np.sqrt(squares) / 2, 1.0))
    if metric == GEO:
        # Never 0, since TSPLIB rounds two nodes in one place up to 1.
        return np.maximum(_TSPLIB_RADIUS * angle, 1e-300)
    if metric == GEOM:  # Concorde's metres, which it rounds up in the same way
        return np.maximum(1000 * _TSPLIB_RADIUS * angle, 1e-300)
    return EARTH_RADIUS * angle


def round_lengths(lengths: Any, rounding: int) -> Any:
    """Apply the rule with this index in `ROUNDINGS`."""
    if rounding == NEAREST:
        return np.floor(lengths + 0.5)  # TSPLIB rounds halves up, and np.rint to the even neighbour.
    if rounding == CEILING:
        return np.ceil(lengths)
    if rounding == FLOOR:
        return np.floor(lengths)
    if rounding == TRUNCATE1:
        # From 0.1 to 0.3 is 0.19999999999999998 in binary. Between whole coordinates up to ten million apart,
        # no length comes this close to a tenth without being one.
        return np.floor(10 * lengths + 1e-9) / 10
    return lengths


@dataclass(frozen=True, eq=False)
class Distances:
    """The distances among n nodes, computed on demand. `Distances.of` checks and builds them.

    Attributes:
        values: `[n, 3]` points, or the rounded `[n, n]` matrix with a zero diagonal. Places on the globe are
            points on the unit sphere, where near still means near.
        metric: One of `METRICS`.
        rounding: One of `ROUNDINGS`.
    """

    values: Floats
    metric: str
    rounding: str

    @classmethod
    def of(cls, nodes: ArrayLike, metric: str = "euclidean", rounding: str = "exact") -> "Distances":
        """From coordinates `[n, 2]` or `[n, 3]`, or with `metric="explicit"` from `[n, n]` costs."""
        require_known("metric", metric, METRICS)
        require_known("rounding", rounding, ROUNDINGS)
        values = np.asarray(nodes)
        name = "the matrix" if metric == "explicit" else "coordinates"
        widths = (2,) if metric in SPHERICAL else values.shape[:1] if metric == "explicit" else (2, 3)
        if values.ndim != 2 or values.shape[1] not in widths or len(values) == 0:
            shapes = "[n, n]" if metric == "explicit" else " or ".join(f"[n, {width}]" for width in widths)
            raise InputError(f"{name} must have shape {shapes} with n >= 1, not {list(values.shape)}")
        if values.dtype.kind not in "iuf":
            raise InputError(f"{name} must hold numbers, not {values.dtype}")
        values = np.ascontiguousarray(values, np.float64)
        if metric == "explicit" and values.diagonal().any():
            values = np.where(np.eye(len(values), dtype=bool), 0.0, values)
        if not -MAX_VALUE <= values.min() <= values.max() <= MAX_VALUE:
            raise InputError(f"{name} must be finite, and at most {MAX_VALUE:g} in size")

        if metric in SPHERICAL:
            values = _on_sphere(values, metric)
        elif metric != "explicit":
            values = np.pad(values, ((0, 0), (0, 3 - values.shape[1])))
        elif not is_whole(values):  # No rule changes whole numbers, and a large matrix is not copied.
            values = round_lengths(values, ROUNDINGS.index(rounding))
        return cls(values, metric, rounding)

    def __len__(self) -> int:
        return len(self.values)

    def __call__(self, origins: ArrayLike, destinations: ArrayLike) -> Floats:
        """Rounded lengths of the edges between two arrays of nodes, in their broadcast shape."""
        origins, destinations = np.asarray(origins), np.asarray(destinations)
        if self.metric == "explicit":
            return self.values[origins, destinations]
        x, y, z = (axis[origins] - axis[destinations] for axis in self.values.T)
        lengths = round_lengths(measure(x, y, z, METRICS.index(self.metric)), ROUNDINGS.index(self.rounding))
        return np.where(origins == destinations, 0.0, lengths) if self.metric in SPHERICAL else lengths

    def subset(self, nodes: Integers) -> "Distances":
        """The distances among these nodes, numbered in this order."""
        return replace(self, values=self.values[np.ix_(nodes, nodes) if self.metric == "explicit" else nodes])

    def is_symmetric(self) -> bool:
        """Whether every edge is as long both ways."""
        return self.metric != "explicit" or np.array_equal(self.values, self.values.T)

    def tour_length(self, tours: Integers) -> Any:
        """The length `[...]` of each of `tours`, `[..., T]`, with the way back to its first node."""
        return self(tours, np.roll(tours, -1, axis=-1)).sum(-1)

    def total(self, origins: ArrayLike, destinations: ArrayLike) -> int | float:
        """The exact sum of the edges `[m]`, whatever their order; an `int` under a rule that gives those."""
        lengths = self(origins, destinations).tolist()
        if self.rounding == "exact":
            return math.fsum(lengths)
        if self.rounding == "truncate1":
            # Tenths are not binary fractions: 1.4 + 1.4 + 2.0 is 4.8 only when added as integers.
            return sum(round(10 * length) for length in lengths) / 10
        return sum(map(int, lengths))


def _on_sphere(places: Floats, metric: str) -> Floats:
    degrees = np.trunc(places)  # TSPLIB writes DDD.MM
    radians = (
        _TSPLIB_PI * (degrees + 5 * (places - degrees) / 3) / 180 if metric == "geo" else np.radians(places)
    )
    latitude, longitude = radians.T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def project(points: Floats) -> Floats:
    """Points on the unit sphere `[n, 3]` as kilometres east and north of their centre, `[n, 2]`.

    The projection is azimuthal equidistant, so neither the date line nor a pole tears a region apart.
    """
    x, y, z = points.mean(0)
    up = _on_sphere(np.degrees([[np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]]), "great_circle")[0]
    eastward = np.array([-np.sin(np.arctan2(y, x)), np.cos(np.arctan2(y, x)), 0])
    east, north = points @ eastward, points @ np.cross(up, eastward)
    reach, bearing = EARTH_RADIUS * np.arctan2(np.hypot(east, north), points @ up), np.arctan2(north, east)
    return np.stack([reach * np.cos(bearing), reach * np.sin(bearing)], axis=-1)
