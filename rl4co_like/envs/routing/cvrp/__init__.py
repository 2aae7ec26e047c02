"""The capacitated vehicle routing problem."""

from rl4co_like.envs.routing.cvrp.env import CVRPEnv
from rl4co_like.envs.routing.cvrp.generator import CVRPGenerator

__all__ = ["CVRPEnv", "CVRPGenerator"]
