"""What the instance types use to check, freeze and print their fields."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl4co_like.errors import InputError
from rl4co_like.limits import MAX_NUMBER

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

SLACK = 1e-12
"""The share by which a sum of unrounded lengths may pass its bound: float64 cannot tell less apart."""


class NodeError(InputError):
    """A fault in one node's entry of a field. Readers catch it to name the line that gave the entry."""

    noun = "node"

    def __init__(self, field: str, node: int, cause: str) -> None:
        super().__init__(field, node, cause)
        self.field, self.node, self.cause = field, int(node), cause

    def __str__(self) -> str:
        return f"{self.noun} {self.node} {self.cause}"


def set_field(record: object, field: str, value: object) -> None:
    """Replace a field of a frozen dataclass with its checked form."""
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    object.__setattr__(record, field, value)


def freeze_array(
    record: object,
    field: str,
    *shape: int | str,
    whole: bool = False,
    minimum: int | None = None,
    finite: bool = True,
) -> NDArray[Any]:
    """Replace a field with a read-only float64 copy, or int64 if `whole`. A name in `shape` is any length."""
    try:
        numbers = np.array(getattr(record, field), dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{field} must be an array of numbers") from error
    if numbers.ndim != len(shape) or any(
        isinstance(expected, int) and expected != length
        for expected, length in zip(shape, numbers.shape, strict=True)
    ):
        raise InputError(f"{field} must have shape [{', '.join(map(str, shape))}], not {list(numbers.shape)}")
    lowest, highest = numbers.min(initial=0), numbers.max(initial=0, where=finite or numbers != np.inf)
    if not -MAX_NUMBER <= lowest <= highest <= MAX_NUMBER:
        raise InputError(f"{field} must be finite and at most {MAX_NUMBER:.0e} in size")
    if minimum is not None and (numbers < minimum).any():
        raise InputError(f"{field} must be at least {minimum}, not {format_number(numbers.min())}")
    if whole and not is_whole(numbers):
        raise InputError(f"{field} must be whole numbers")
    array = numbers.astype(np.int64) if whole else numbers
    set_field(record, field, array)
    return array


def freeze_amount(record: object, field: str, *, finite: bool = True) -> None:
    """Replace a field with a float, which must be at least 0."""
    set_field(record, field, float(freeze_array(record, field, minimum=0, finite=finite)))


def require_positive(name: str, value: object) -> float:
    """Return `value` if it is a number above 0, and not so small that a division by it could overflow."""
    if isinstance(value, bool) or not isinstance(value, Real) or value < 1e-9 or not value <= MAX_NUMBER:
        raise InputError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def is_list(value: object) -> bool:
    """Whether `value` is a list, a tuple or an array with at least one axis."""
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def is_integer(value: object) -> bool:
    """Whether `value` is a whole number of Python's or NumPy's, and not a truth value."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_whole(numbers: NDArray[Any]) -> bool:
    """Whether no number has a fraction."""
    return bool((numbers == np.floor(numbers)).all())


def format_number(value: Any) -> str:
    """A number for a message, without a trailing `.0` or the noise of binary fractions."""
    return str(int(value)) if float(value).is_integer() else f"{float(value):.12g}"


def printable(text: str) -> str:
    """Text from a file or its name, without what would steer a terminal or cannot be encoded."""
    return "".join(character if character.isprintable() else "?" for character in text)
