"""The errors that the package raises on purpose, and checks of arguments that raise them."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real

__all__ = ["InputError", "InvalidSolutionError", "MissingFileError"]


class InputError(ValueError):
    """A bad file or argument. The message is one line that names it and the cause."""


class MissingFileError(InputError, FileNotFoundError):
    """A named file does not exist."""


class InvalidSolutionError(AssertionError, ValueError):
    """A solution breaks a rule of its problem. RL4CO's scripts catch it as an `AssertionError`."""


def describe_unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """One line that says `name` is no known `kind`, with the nearest valid name and the choices."""
    choices = sorted(known)
    nearest = get_close_matches(str(name), choices, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return f"unknown {kind} {name!r}{hint}; choose from: {', '.join(choices)}"


def require_known(kind: str, name: object, known: Iterable[str]) -> None:
    """Raise unless `name` is one of `known`."""
    choices = list(known)
    if name not in choices:
        raise InputError(describe_unknown(kind, name, choices))


def require_count(name: str, value: object, minimum: int = 1) -> int:
    """Return `value` if it is a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    return int(value)


def require_number(name: str, value: object, *, positive: bool = False) -> float:
    """Return `value` if it is a finite number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if positive and value <= 0:
        raise InputError(f"{name} must be above 0, not {value!r}")
    return float(value)


def require_flag(name: str, value: object) -> bool:
    """Return `value` if it is True or False."""
    if not isinstance(value, bool):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return value
