"""LEHD (Luo et al., 2023): the cross-entropy of one step on each of many pieces of good solutions."""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.errors import require_count, require_number
from rl4co_like.kernels.encoder import use_kernels
from rl4co_like.models.algorithms.imitation import LABELS
from rl4co_like.models.policies.routing.lehd.pieces import draw_piece, next_nodes, to_subproblems, to_walk
from rl4co_like.models.policies.routing.lehd.policy import LEHDPolicy, numpy_random
from rl4co_like.models.training.module import RL4COLitModule

_MAX_LOSS = 1000.0
"""Only a step beyond the decoder's neighbours costs more, and no weights could learn it."""


class LEHD(RL4COLitModule):
    """Draws `num_pieces` of each instance's label, which is what `env.solve` finds in `solver_seconds`.

    Where the instances of `env.train_file` have `actions`, those are the labels. Validation decodes greedily.
    """

    name = "lehd"
    builds_solutions = True
    default_policy = policy_type = LEHDPolicy
    default_metrics = RL4COLitModule.default_metrics | {"train": ["loss", "reward", "accuracy"]}
    policy: LEHDPolicy

    def __init__(
        self,
        env: RL4COEnvBase,
        policy: nn.Module | str | None = None,
        solver_seconds: float = 0.006,
        num_pieces: int = 32,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, policy, **kwargs)
        self.solver_seconds = require_number("solver_seconds", solver_seconds, positive=True)
        self.num_pieces = require_count("num_pieces", num_pieces)

    def training_outputs(self, batch: TensorDict, batch_idx: int) -> dict[str, Any]:
        td = self.env.reset(batch.exclude(LABELS))
        if LABELS in batch:
            labels = batch[LABELS].long()
            self.env.check_solution_validity(td, labels)
        else:
            labels, _ = self.env.solve(batch, self.solver_seconds, torch.get_num_threads())
        return self.calculate_loss(td, labels) | {"reward": self.env.get_reward(td, labels)}

    def calculate_loss(self, td: TensorDict, labels: Tensor) -> dict[str, Tensor]:
        """The `loss` and the `accuracy` on pieces of `labels [B, T]`, from the reset state `td [B]`."""
        has_depot, locs, random = self.policy.has_depot, td["locs"].cpu().numpy(), numpy_random()
        walks = [to_walk(actions, has_depot) for actions in labels.cpu().numpy()]
        rows = [row for row in range(len(td)) for _ in range(self.num_pieces)]
        pieces = [draw_piece(walks[row], locs[row], has_depot, len(walks[row]), random) for row in rows]
        part = to_subproblems(td, rows, pieces)
        is_right = torch.zeros(part.remaining.shape, dtype=torch.bool)
        for row, piece in zip(is_right.numpy(), pieces, strict=True):
            row[next_nodes(piece, has_depot)] = True
        is_right = is_right.to(labels.device)

        with use_kernels(self.policy.fused):
            # A label's exact fit stays legal, whatever the rounding of a sum in another order.
            log_p = self.policy.decoder.logits(part).where(part.mask() | is_right, -torch.inf).log_softmax(1)
        losses = -log_p.where(is_right, -torch.inf).logsumexp(1)
        accuracy = is_right.gather(1, log_p.argmax(1, keepdim=True)).float().mean()
        return {"loss": losses.where(losses < _MAX_LOSS, 0).mean(), "accuracy": accuracy}

    def evaluation_outputs(self, batch: TensorDict, phase: str) -> dict[str, Any]:
        return super().evaluation_outputs(batch.exclude(LABELS), phase)
