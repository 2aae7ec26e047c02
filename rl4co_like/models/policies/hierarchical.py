"""The default policy with a decoder for each level of a hierarchical action."""

import math
from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.envs.common.features import NO_NODE, Features
from rl4co_like.errors import InputError
from rl4co_like.models.decoding.options import DecodingOptions
from rl4co_like.models.nn.hierarchical import ActionTree, joint_log_probabilities
from rl4co_like.models.nn.scorer import ActionScorer, Observation
from rl4co_like.models.policies.choosers import Chooser, ObservingChooser
from rl4co_like.models.policies.edge_attention import EdgeAttentionPolicy, Encoding


class HierarchicalPolicy(EdgeAttentionPolicy):
    """Chooses along the `action_paths` that the env's features declare, with logits of its own at each level.

    The last level scores whole actions, which compete only with their siblings. Each level above has its own
    scorer, to which a choice looks like the mean of the legal actions below it.
    """

    def __init__(self, env_name: str | RL4COEnvBase = "fjsp", **kwargs: Any) -> None:
        super().__init__(env_name, **kwargs)
        features, width = self.features, self.scorer_width
        if features.level_count < 2 or not features.dynamic_size:
            raise InputError(
                f"HierarchicalPolicy needs action_paths and dynamic features, and {self.env_name} lacks them"
            )
        self.upper_scorers = nn.ModuleList(
            ActionScorer(features, width, width) for _ in range(features.level_count - 1)
        )

    def make_chooser(
        self, td: TensorDict, env: RL4COEnvBase, hidden: Encoding, starts: int, options: DecodingOptions
    ) -> Chooser:
        features, scorer = self.features, self.scorer
        assert scorer is not None
        tree = ActionTree(features.action_paths(td))
        if len(tree.sizes) != features.level_count or len(tree.branches[0]) != td["action_mask"].shape[-1]:
            expected = [td["action_mask"].shape[-1], features.level_count]
            raise InputError(
                f"action_paths must be {expected}, not {[len(tree.branches[0]), len(tree.sizes)]}"
            )
        cache = self._make_cache(hidden.embeddings, hidden.closeness)
        upper: list[Any] = list(self.upper_scorers)
        upper_caches = [each.prepare(cache.nodes[:, :-1], hidden.closeness) for each in upper]

        def level_logits(seen: Observation) -> list[Tensor]:
            with torch.autocast(seen.mask.device.type, enabled=False):
                levels = [
                    each(upper_caches[level], _choices_at(level, tree, seen))
                    for level, each in enumerate(upper)
                ]
                shaped = [each.unflatten(-1, tree.sizes[: level + 1]) for level, each in enumerate(levels)]
                return [*shaped, tree.to_grid(scorer(cache, seen))]

        return HierarchicalChooser(level_logits, tree, features, options)


class HierarchicalChooser(ObservingChooser):
    """For `level_logits(observation)` that give `[..., n1, ..., nk]` for each level k.

    Clipping and temperature apply to each level, and top-k and top-p to whole actions.
    """

    def __init__(
        self,
        level_logits: Callable[[Observation], list[Tensor]],
        tree: ActionTree,
        features: Features,
        options: DecodingOptions,
    ) -> None:
        super().__init__(level_logits, features, options)
        self.tree = tree

    def _distribution(self, seen: Observation) -> Tensor:
        clipping, temperature = self.options.tanh_clipping, self.options.temperature
        levels = [
            (clipping * each.tanh() if clipping > 0 else each) / temperature for each in self.logits(seen)
        ]
        joint = joint_log_probabilities(levels, self.tree.to_grid(seen.mask))
        return self.options.truncate(self.tree.to_flat(joint))


def _choices_at(level: int, tree: ActionTree, seen: Observation) -> Observation:
    """The branches of a level as actions. Each has the node that its legal actions share, if they do."""
    assert seen.dynamic is not None
    actions, size = seen.mask.shape[-1], math.prod(tree.sizes[: level + 1])
    shape = torch.Size([*seen.mask.shape[:-1], size])
    # Few actions are legal at a time, so only those are visited.
    row, action = seen.mask.reshape(-1, actions).nonzero(as_tuple=True)
    place, branch = row * actions + action, row * size + tree.branches[level][action]
    count = branch.bincount(minlength=shape.numel())
    shares = seen.dynamic.flatten(0, -2).index_select(0, place) / count[branch, None]
    mean = shares.new_zeros(len(count), shares.shape[-1]).index_add_(0, branch, shares)
    node = action if seen.action_nodes is None else seen.action_nodes.reshape(-1)[place]
    lowest, highest = (
        torch.full_like(count, NO_NODE).scatter_reduce_(0, branch, node, end, include_self=False)
        for end in ("amin", "amax")
    )
    return seen._replace(
        mask=(count > 0).view(shape),
        dynamic=mean.view(*shape, -1),
        action_nodes=highest.where(lowest == highest, NO_NODE).view(shape),
    )
