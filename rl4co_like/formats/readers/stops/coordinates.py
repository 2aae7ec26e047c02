"""Whether pairs of numbers are places in a plane or on the globe."""

from typing import Any

import numpy as np

from rl4co_like.formats.base import ReadOptions
from rl4co_like.problems.fields import Floats


def place_points(points: Floats, options: ReadOptions, *, latitude_axis: int) -> dict[str, Any]:
    """The fields for points `[n, 2]` whose file does not say what they measure.

    As degrees, their latitude is along `latitude_axis`, unless only the other axis can hold one.
    """
    if options.coordinates == "degrees":
        if points.shape[1] != 2:
            raise options.error("points in degrees have two coordinates")
        fits = np.abs(points).max(axis=0) <= 90
        axis = 1 - latitude_axis if fits[1 - latitude_axis] and not fits[latitude_axis] else latitude_axis
        return {"coordinates": points[:, [axis, 1 - axis]], "metric": "great_circle"}
    if options.coordinates is None and _look_like_degrees(points):
        order = "longitude and latitude" if latitude_axis else "latitude and longitude"
        raise options.error(
            f"the coordinates look like degrees; give --coordinates degrees if they are {order}, "
            "or else --coordinates plane"
        )
    return {"coordinates": points}


def _look_like_degrees(points: Floats) -> bool:
    """Places have two decimals or more, and lie together far from (0, 0), or all over the globe."""
    sizes = np.abs(points)
    if len(points) < 2 or points.shape[1] != 2 or (np.sort(sizes.max(axis=0)) > [90, 180]).any():
        return False

    offset = np.maximum(points.min(axis=0), -points.max(axis=0)).max()
    spread = np.ptp(points, axis=0).max()
    is_town, is_country = offset > max(5 * spread, 2), offset > max(spread, 10)
    is_world = sizes.max() > 100 and points.min() < 0
    has_decimals = (np.abs(points - points.round(1)) > 1e-9).mean() >= 0.5
    return bool(has_decimals and (is_town or ((is_country or is_world) and len(points) >= 4)))
