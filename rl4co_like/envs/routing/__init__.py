"""Routing problems."""

from rl4co_like.envs.routing.cvrp import CVRPEnv, CVRPGenerator
from rl4co_like.envs.routing.tsp import TSPEnv, TSPGenerator

__all__ = ["CVRPEnv", "CVRPGenerator", "TSPEnv", "TSPGenerator"]
