"""Where RL4CO's scripts look for algorithms."""

from rl4co_like.models import REINFORCE, RL4COLitModule

__all__ = ["REINFORCE", "RL4COLitModule"]
