"""Learning what to remove inside the search, after neural deconstruction search (Hottung et al., 2025)."""

from typing import Any, ClassVar

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.errors import require_count, require_number
from rl4co_like.models.policies.improvement.nds import NDSPolicy
from rl4co_like.models.training.module import RL4COLitModule

COOLED_SHARE = 0.85
"""Of the schedule, over which a batch's searches are spread. After it few steps are accepted."""
WARM_UP_ROUNDS = 0.05
"""For each customer, before the hottest search. Colder ones get up to three times as many."""


class NDS(RL4COLitModule):
    """REINFORCE on single steps of annealing, with a search for each instance at a temperature of its own.

    A step earns its improvement plus `allowance` temperatures, floored at zero, if it changes edges in a way
    that is new to its search. Steps that earn nothing have no gradient, and so are not even recorded.

    Args:
        env: A `CVRPRuinRecreateEnv` or `CVRPTWRuinRecreateEnv`.
        policy: An `NDSPolicy`.
        T_train: The rounds of search on each batch. Each is followed by one step of the Trainer.
        T_test: The rounds of a search in validation and tests.
        allowance: With 0, only improvements earn, as in the paper.
        divergence_lambda: The weight of the divergence from an untrained policy, which keeps steps varied.
    """

    name = "nds"
    default_policy = policy_type = NDSPolicy
    default_metrics: ClassVar[dict[str, list[str]]] = {
        "train": ["loss", "reward", "divergence"],
        "val": ["reward"],
        "test": ["reward"],
    }
    policy: NDSPolicy

    def __init__(
        self,
        env: RL4COEnvBase,
        policy: nn.Module | str | None = None,
        T_train: int = 25,
        T_test: int = 50,
        allowance: float = 2.0,
        divergence_lambda: float = 0.12,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, policy, **kwargs)
        self.policy.require_fit(self.env)
        self.steps_per_batch, self.T_test = require_count("T_train", T_train), require_count("T_test", T_test)
        self.allowance = require_number("allowance", allowance)
        self.divergence_lambda = require_number("divergence_lambda", divergence_lambda)
        self._searches: list[Any] = []
        self._progress: list[float] = []

    def warm_up(self, device: torch.device) -> None:
        with torch.random.fork_rng(devices=[]):
            self.policy(self.env.reset(self.env.generate(1, seed=0)), self.env, rounds=1)

    def training_outputs(self, batch: TensorDict, batch_idx: int) -> dict[str, Any]:
        # A run that resumes within a batch starts its searches again.
        if batch_idx % self.steps_per_batch == 0 or len(self._searches) != len(batch):
            self._start(batch)
        operator, decisions, rewards = self.policy.operator(), [], []
        for search, progress in zip(self._searches, self._progress, strict=True):
            search.worker.use(operator)
            search.cool(progress, progress, 1)
            decisions.append(search.worker.recorded)
            rewards.append((torch.from_numpy(search.worker.gains()).to(self.device) + self.allowance).relu())
        return self.calculate_loss(torch.from_numpy(np.concatenate(decisions)).to(self.device), rewards)

    def calculate_loss(self, decisions: Tensor, rewards: list[Tensor]) -> dict[str, Tensor]:
        """From the decisions `[D, ROWS, WIDTH]` of all searches, and each search's rewards for its own."""
        # The gradient of the logarithm of each search's mean reward: cold searches count as much as hot ones.
        weights = torch.cat([each / each.sum().clamp(min=1e-9) for each in rewards]) / len(rewards)
        likelihood, divergence = self.policy.score(decisions)
        divergence = (weights * divergence).sum()
        loss = self.divergence_lambda * divergence - (weights * likelihood).sum()
        # A round without a reward still needs a loss that has gradients.
        loss = loss + 0 * sum(weight.sum() for weight in self.policy.parameters())
        return {
            "loss": loss,
            "divergence": divergence,
            "reward": torch.stack([each.sum() for each in rewards]),
        }

    def evaluation_outputs(self, batch: TensorDict, phase: str) -> dict[str, Any]:
        return self.policy(self.env.reset(batch), self.env, phase, rounds=self.T_test)

    def _start(self, instances: TensorDict) -> None:
        """Cool each search down to its own point of the schedule, where it then stays."""
        td = self.env.reset(instances)
        self._searches = self.policy.start_searches(td, self.env)
        self._progress = (COOLED_SHARE * (torch.arange(len(td)) + torch.rand(len(td))) / len(td)).tolist()
        rounds = WARM_UP_ROUNDS * td["rec_current"].shape[-1]
        for search, progress in zip(self._searches, self._progress, strict=True):
            search.cool(0, progress, int(rounds * (1 + 2 * progress)) + 1)
            search.worker.start_recording()
