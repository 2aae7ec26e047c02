"""Where RL4CO's scripts look for published models."""

from rl4co_like.models import POMO, AttentionModel, AttentionModelPolicy

__all__ = ["POMO", "AttentionModel", "AttentionModelPolicy"]
