"""Problems as TorchRL environments."""

from rl4co_like.envs.common.base import RL4COEnvBase
from rl4co_like.envs.common.constructive import ConstructiveEnv
from rl4co_like.envs.common.improvement import ImprovementEnvBase
from rl4co_like.envs.common.registry import env_names, get_env, get_env_class
from rl4co_like.envs.routing.cvrp import CVRPEnv, CVRPGenerator
from rl4co_like.envs.routing.tsp import TSPEnv, TSPGenerator

__all__ = [
    "CVRPEnv",
    "CVRPGenerator",
    "ConstructiveEnv",
    "ImprovementEnvBase",
    "RL4COEnvBase",
    "TSPEnv",
    "TSPGenerator",
    "env_names",
    "get_env",
    "get_env_class",
]
