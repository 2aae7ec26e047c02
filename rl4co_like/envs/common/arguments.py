"""Checks of the amounts and bounds that generators take."""

import math
from collections.abc import Sequence

from rl4co_like.errors import InputError, require_count, require_number


def require_amount(name: str, value: object) -> float:
    """Return `value` if it is a finite number, 0 or more."""
    if (number := require_number(name, value)) < 0:
        raise InputError(f"{name} must be at least 0, not {value!r}")
    return number


def require_chance(name: str, value: object) -> float:
    """Return `value` if it is a number from 0 to 1."""
    if not 0 <= (number := require_number(name, value)) <= 1:
        raise InputError(f"{name} must be from 0 to 1, not {value!r}")
    return number


def require_bounds(name: str, lowest: object, highest: object) -> tuple[float, float]:
    """The arguments `min_<name>` and `max_<name>`, if they are amounts in that order."""
    bounds = require_amount(f"min_{name}", lowest), require_amount(f"max_{name}", highest)
    if bounds[0] > bounds[1]:
        raise InputError(f"min_{name} is {lowest}, which is above max_{name}, {highest}")
    return bounds


def require_count_bounds(name: str, lowest: object, highest: object) -> tuple[int, int]:
    """The arguments `min_<name>` and `max_<name>`, if they are whole numbers from 1, in that order."""
    bounds = require_count(f"min_{name}", lowest), require_count(f"max_{name}", highest)
    require_bounds(name, *bounds)
    return bounds


def require_amount_range(
    name: str, value: object, *, most: float = math.inf, positive: bool = False
) -> tuple[float, float]:
    """The bounds of an amount that is given as a number, or as `[lowest, highest]` to draw from."""
    given = value if isinstance(value, Sequence) and not isinstance(value, str) else [value] * 2
    bounds = [require_number(name, bound, positive=positive) for bound in given]
    if len(bounds) != 2 or not 0 <= bounds[0] <= bounds[1] <= most:
        within = f"from 0 to {most:g}" if most < math.inf else "at least 0"
        raise InputError(f"{name} must be a number or [lowest, highest], {within}, not {value!r}")
    return bounds[0], bounds[1]
