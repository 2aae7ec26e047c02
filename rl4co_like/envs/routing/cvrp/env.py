"""The CVRP, with its standard test sets and classical solvers."""

import numpy as np
import torch
from tensordict import TensorDict

from rl4co_like.envs.common.solving import Bridge, Instance
from rl4co_like.envs.common.standard_sets import draw_standard
from rl4co_like.envs.routing.bridges import CapacityBridge
from rl4co_like.envs.routing.cvrp.generator import CVRPGenerator, standard_capacity
from rl4co_like.envs.routing.cvrp.rules import CapacitatedEnv


class CVRPEnv(CapacitatedEnv):
    """Serve every customer once, on routes of the least total length that each fit one vehicle.

    Action i serves customer i, and 0 returns to the depot. `CapacitatedEnv` lists the keys.
    """

    name = "cvrp"
    generator_class = CVRPGenerator

    @classmethod
    def standard_instances(cls, size: int, count: int, random: np.random.RandomState) -> TensorDict:
        capacity = torch.full((count, 1), float(standard_capacity(size)))
        entries = {
            "depot": draw_standard(random.uniform, count, 2),
            "locs": draw_standard(random.uniform, count, size, 2),
            "demand": draw_standard(lambda size: random.randint(1, 10, size), count, size) / capacity,
            "capacity": capacity,
        }
        return TensorDict(entries, batch_size=[count])

    def solver_bridge(self, instance: Instance) -> Bridge:
        return CapacityBridge(instance)
