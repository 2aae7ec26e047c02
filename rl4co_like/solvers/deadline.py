"""The time limit of a search."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from time import perf_counter

from rl4co_like.errors import InputError


def require_seconds(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)


class Deadline:
    """`seconds` from now. All workers of a search share one, so that stopping it stops them all."""

    def __init__(self, seconds: float) -> None:
        self.seconds: float = require_seconds("seconds", seconds)
        self.stopped: bool = False
        self._start: float = perf_counter()

    def progress(self) -> float:
        """The share of the time that is spent, from 0 to 1."""
        if self.stopped or self.seconds == 0:
            return 1.0
        return min((perf_counter() - self._start) / self.seconds, 1.0)

    def passed(self) -> bool:
        return self.progress() == 1

    def seconds_left(self) -> float:
        return (1 - self.progress()) * self.seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For loading or compiling code, which a process does once: the first search is no worse for it."""
        began = perf_counter()
        yield
        self._start += perf_counter() - began
