"""Published routing policies, each with the layers that only it uses."""

from rl4co_like.models.policies.routing.ham import HeterogeneousAttentionModelPolicy
from rl4co_like.models.policies.routing.lehd.policy import LEHDPolicy
from rl4co_like.models.policies.routing.mdam import MDAMPolicy
from rl4co_like.models.policies.routing.ptrnet import PointerNetworkPolicy

__all__ = ["HeterogeneousAttentionModelPolicy", "LEHDPolicy", "MDAMPolicy", "PointerNetworkPolicy"]
