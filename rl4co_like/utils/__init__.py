"""Where RL4CO's scripts look for the trainer."""

from rl4co_like.models.algorithms.trainer import RL4COTrainer

__all__ = ["RL4COTrainer"]
