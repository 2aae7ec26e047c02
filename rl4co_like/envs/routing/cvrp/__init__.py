"""The capacitated vehicle routing problem."""

from rl4co_like.envs.routing.cvrp.env import CVRPEnv, CVRPFeatures
from rl4co_like.envs.routing.cvrp.generator import CVRPGenerator

__all__ = ["CVRPEnv", "CVRPFeatures", "CVRPGenerator"]
