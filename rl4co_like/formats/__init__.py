"""Instance and solution files. Arrays in, arrays out: nothing here needs torch."""

from rl4co_like.formats.best_known import BestKnown
from rl4co_like.formats.instance import PROBLEMS, Routes, RoutingInstance, Solution, Tour
from rl4co_like.formats.reading import read_instance
from rl4co_like.formats.rounding import ROUNDINGS
from rl4co_like.formats.solutions import SOLUTION_SUFFIXES, SolutionFile, read_solution, write_solution

__all__ = [
    "PROBLEMS",
    "ROUNDINGS",
    "SOLUTION_SUFFIXES",
    "BestKnown",
    "Routes",
    "RoutingInstance",
    "Solution",
    "SolutionFile",
    "Tour",
    "read_instance",
    "read_solution",
    "write_solution",
]
