import math
from itertools import pairwise

import pytest

RULES = {
    "exact": lambda length: length,
    "nearest": lambda length: int(length + 0.5),
    "ceiling": math.ceil,
    "truncate1": lambda length: int(length * 10) / 10,
}


@pytest.fixture(scope="session")
def cycle_length():
    """The length of a closed walk, by code that the solvers do not share."""

    def measure(points, nodes, rounding="exact"):
        steps = (points[first] - points[second] for first, second in pairwise([*nodes, nodes[0]]))
        return sum(RULES[rounding](math.sqrt(across**2 + up**2)) for across, up in steps)

    return measure
