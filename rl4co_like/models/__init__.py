"""Policies, and the algorithms that train them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rl4co_like.models.policies.attention_model import AttentionModelPolicy
from rl4co_like.models.policies.constructive import ConstructivePolicy
from rl4co_like.models.policies.edge_attention import EdgeAttentionPolicy

if TYPE_CHECKING:
    from rl4co_like.models.algorithms.module import RL4COLitModule
    from rl4co_like.models.algorithms.pomo import POMO
    from rl4co_like.models.algorithms.reinforce import REINFORCE, AttentionModel

__all__ = [
    "POMO",
    "REINFORCE",
    "AttentionModel",
    "AttentionModelPolicy",
    "ConstructivePolicy",
    "EdgeAttentionPolicy",
    "RL4COLitModule",
]

# Resolved on first use, so that solving with a policy does not wait for Lightning.
_ALGORITHMS = {
    "RL4COLitModule": "module",
    "REINFORCE": "reinforce",
    "AttentionModel": "reinforce",
    "POMO": "pomo",
}


def __getattr__(name: str) -> Any:
    if name not in _ALGORITHMS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.algorithms.{_ALGORITHMS[name]}"), name)
