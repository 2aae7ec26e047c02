"""POMO (Kwon et al., 2020): an episode from every start, each measured against their mean."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.envs.common.validation import require_amount
from rl4co_like.errors import InputError, require_count, require_known, require_number
from rl4co_like.models.algorithms.best_of_many import BestOfMany
from rl4co_like.models.decoding.augmentation import Augmentation
from rl4co_like.models.decoding.episodes import from_flat
from rl4co_like.models.policies.base import PHASES, ConstructivePolicy
from rl4co_like.models.policies.matnet import MatNetPolicy
from rl4co_like.models.training.requirements import overrides, refuse_unused

_TIE = 1e-6
"""Rewards that differ by less than this share are one solution's, summed in another order."""
_MIN_ENTROPY = 0.1
"""Keeps the slope of the root finite."""


class POMO(BestOfMany):
    """With `leader_weight` above 1, an instance's other episodes count that many times less than its best.

    Without `force_starts` the episodes are plain samples. None forces starts where any start will do.

    With `preference_scale` the loss is that of preference optimisation (Pan et al., 2025, their alpha): of
    each two episodes the better should be the likelier. Only the order of the rewards counts then.
    `entropy_weight` rewards the square root of an instance's mean entropy, which keeps its episodes apart.
    The spread of their rewards grows as that root does, so one weight suits every size.
    """

    name = "pomo"
    default_policy_kwargs: ClassVar[dict[str, Any]] = {
        "num_encoder_layers": 6,
        "normalization": "instance",
        "use_graph_context": False,
    }

    def __init__(
        self,
        env: RL4COEnvBase,
        policy: nn.Module | str | None = None,
        policy_kwargs: Mapping[str, Any] | None = None,
        baseline: str = "shared",
        num_augment: int | None = None,
        augment_fn: Augmentation = "dihedral8",
        first_aug_identity: bool = True,
        feats: Sequence[str] | None = None,
        num_starts: int | None = None,
        leader_weight: float = 1.0,
        force_starts: bool | None = True,
        preference_scale: float | None = None,
        entropy_weight: float = 0.0,
        **kwargs: Any,
    ) -> None:
        require_known("baseline of POMO", baseline, ["shared"])
        kwargs |= {"num_augment": num_augment, "augment_fn": augment_fn, "feats": feats}
        kwargs |= {"first_aug_identity": first_aug_identity, "policy_kwargs": policy_kwargs}
        super().__init__(env, policy, **kwargs)
        self.force_starts = force_starts
        self.num_starts = None if num_starts is None else require_count("num_starts", num_starts, minimum=2)
        if not (isinstance(leader_weight, int | float) and leader_weight >= 1):
            raise InputError(f"leader_weight must be at least 1, not {leader_weight}")
        self.leader_weight: float = leader_weight
        if preference_scale is not None:
            require_number("preference_scale", preference_scale, positive=True)
            refuse_unused("reward_scale", kwargs.get("reward_scale"), "preference_scale is set")
        self.preference_scale = preference_scale
        self.entropy_weight = require_amount("entropy_weight", entropy_weight)
        if overrides(self, POMO, "shared_step") and overrides(self.policy, ConstructivePolicy, "forward"):
            # Neither our step nor our loop is there to force the starts.
            for phase in PHASES if force_starts else ():
                self.set_decode_type_multistart(phase)

    def calculate_loss(
        self,
        td: TensorDict,
        batch: TensorDict,
        policy_out: dict[str, Any],
        reward: Tensor | None = None,
        log_likelihood: Tensor | None = None,
    ) -> dict[str, Any]:
        out = super().calculate_loss(td, batch, policy_out, reward, log_likelihood)
        if self.preference_scale is not None:
            reward = from_flat(out["reward"], len(td)) if reward is None else reward
            if log_likelihood is None:
                log_likelihood = from_flat(out["log_likelihood"], len(td))
            out["loss"] = preference_loss(reward, log_likelihood, self.preference_scale, self.leader_weight)
        if self.entropy_weight:
            if out.get("entropy") is None:
                raise InputError("entropy_weight needs a policy that returns its entropy")
            entropy = from_flat(out["entropy"], len(td)).mean(1)
            out["loss"] = out["loss"] - self.entropy_weight * (entropy + _MIN_ENTROPY).sqrt().mean()
        return out

    def entropy_option(self, phase: str) -> dict[str, bool]:
        is_needed = phase == "train" and self.entropy_weight and isinstance(self.policy, ConstructivePolicy)
        return {"return_entropy": True} if is_needed else super().entropy_option(phase)

    def shape_advantage(self, advantage: Tensor) -> Tensor:
        advantage = super().shape_advantage(advantage)
        if self.leader_weight == 1:
            return advantage
        is_leader = torch.zeros_like(advantage).scatter_(1, advantage.argmax(1, keepdim=True), 1.0)
        return advantage * (is_leader + (1 - is_leader) / self.leader_weight)


def preference_loss(reward: Tensor, log_likelihood: Tensor, scale: float, leader_weight: float = 1) -> Tensor:
    """The Bradley-Terry loss of all pairs among episodes `[B, S]`, over `scale`.

    A pair without the instance's best episode counts `leader_weight` times less.
    """
    margin = reward[:, :, None] - reward[:, None]
    is_better = margin > _TIE * reward.abs().amax(1)[:, None, None]
    weight = torch.where(is_better.mT.any(2, keepdim=True), 1 / leader_weight, 1.0)
    preference = logsigmoid(scale * (log_likelihood[:, :, None] - log_likelihood[:, None]))
    # The last term carries a NaN reward into the loss, which a comparison would hide.
    return -(is_better * weight * preference).mean() / scale + 0 * reward.sum()


class MatNet(POMO):
    """Kwon et al. (2021): POMO on a matrix encoder. `policy_params` is RL4CO's name for `policy_kwargs`."""

    name = "matnet"
    default_policy = MatNetPolicy
    default_policy_kwargs: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        env: RL4COEnvBase,
        policy: nn.Module | str | None = None,
        num_starts: int | None = None,
        policy_params: Mapping[str, Any] | None = None,
        policy_kwargs: Mapping[str, Any] | None = None,
        force_starts: bool | None = None,
        **kwargs: Any,
    ) -> None:
        refuse_unused("policy_params", policy_params and policy_kwargs, "policy_kwargs mean the same")
        kwargs |= {"num_starts": num_starts, "force_starts": force_starts}
        if policy is None and not getattr(env, "flatten_stages", True):
            policy = "MultiStageFFSPPolicy"
        super().__init__(env, policy, policy_params or policy_kwargs, **kwargs)
