"""Instance and solution files. Arrays in, arrays out: nothing here needs torch."""

from rl4co_like.formats.base import Reader, ReadOptions
from rl4co_like.formats.best_known import BestKnown, percent_gap
from rl4co_like.formats.instances import PROBLEMS, read_instance, read_instances
from rl4co_like.formats.solutions import SolutionFile, read_solution, write_solution
from rl4co_like.problems import (
    INELIGIBLE,
    METRICS,
    ROUNDINGS,
    FlowShopInstance,
    Instance,
    JobShopInstance,
    Order,
    Routes,
    RoutingInstance,
    Schedule,
    SchedulingInstance,
    Solution,
    TardinessInstance,
    Tour,
    VehicleType,
)

__all__ = [
    "INELIGIBLE",
    "METRICS",
    "PROBLEMS",
    "ROUNDINGS",
    "BestKnown",
    "FlowShopInstance",
    "Instance",
    "JobShopInstance",
    "Order",
    "ReadOptions",
    "Reader",
    "Routes",
    "RoutingInstance",
    "Schedule",
    "SchedulingInstance",
    "Solution",
    "SolutionFile",
    "TardinessInstance",
    "Tour",
    "VehicleType",
    "percent_gap",
    "read_instance",
    "read_instances",
    "read_solution",
    "write_solution",
]
