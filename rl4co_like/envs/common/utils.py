"""What a generator is made of, under the import path that RL4CO's users know."""

from rl4co_like.envs.common.generator import Generator
from rl4co_like.envs.common.samplers import get_sampler
from rl4co_like.envs.common.tensors import batch_to_scalar

__all__ = ["Generator", "batch_to_scalar", "get_sampler"]
