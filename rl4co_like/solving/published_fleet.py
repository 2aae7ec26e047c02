"""Solving a benchmark instance with the fleet that its published value assumes."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace

from rl4co_like.problems import Instance, RoutingInstance
from rl4co_like.solving.result import Result


def solve_with_published_fleet(solve: Callable[[Instance], Result], instance: Instance) -> Result:
    """Keep to the k routes in a name such as `E-n30-k3`, since more can cost less than the optimum.

    The file itself sets no limit, so a search that finds no such solution is repeated without one.
    """
    if not isinstance(instance, RoutingInstance) or instance.vehicles or not instance.assumed_routes:
        return solve(instance)
    began = time.perf_counter()
    result = solve(replace(instance, vehicles=instance.assumed_routes))
    if not result.feasible and not result.interrupted:
        result = solve(instance)
        if remark := instance.remark(result.solution):
            warnings.warn(f"{instance.name}: {remark}; try a longer time limit", stacklevel=2)
    return replace(result, instance=instance, seconds=time.perf_counter() - began)
