import math
import threading
from itertools import count, pairwise

import pytest

from rl4co_like.solvers import deadline
from rl4co_like.solvers.routes import annealing

RULES = {
    "exact": lambda length: length,
    "nearest": lambda length: int(length + 0.5),
    "ceiling": math.ceil,
    "floor": math.floor,
    "truncate1": lambda length: int(length * 10 + 1e-9) / 10,
}


@pytest.fixture(scope="session")
def cycle_length():
    """The length of a closed walk, by code that the solvers do not share."""

    def measure(points, nodes, rounding="exact"):
        steps = (points[first] - points[second] for first, second in pairwise([*nodes, nodes[0]]))
        return sum(RULES[rounding](math.sqrt(across**2 + up**2)) for across, up in steps)

    return measure


@pytest.fixture
def ticking_clock(monkeypatch):
    """Each look at the clock takes a second, so that `seconds` counts steps on a machine of any speed."""
    monkeypatch.setattr(deadline, "perf_counter", count().__next__)
    # On that clock, a run of the usual length would end before its first step.
    monkeypatch.setattr(annealing, "RUN_SECONDS_PER_CUSTOMER", 100)


@pytest.fixture
def ctrl_c_after(monkeypatch):
    """Let the clock stand still, and press Ctrl-C at the main thread's given look at it."""

    def press(looks):
        counter = count()

        def clock():
            if threading.current_thread() is threading.main_thread() and next(counter) == looks:
                raise KeyboardInterrupt
            return 0.0

        monkeypatch.setattr(deadline, "perf_counter", clock)

    return press
