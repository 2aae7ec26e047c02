"""Learning to dispatch (Zhang et al., 2020), in RL4CO's form."""

from rl4co_like.models.algorithms.reinforce import REINFORCE
from rl4co_like.models.policies.l2d import L2DPolicy


class L2DModel(REINFORCE):
    """`L2DPolicy` against a greedy rollout of its best self. `PPO` trains the same policy the paper's way."""

    name = "l2d"
    default_policy = L2DPolicy
