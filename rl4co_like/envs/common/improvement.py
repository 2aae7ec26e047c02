"""Envs whose state is a whole tour, and whose actions change it."""

import torch
from torch import Tensor

from rl4co_like.envs.common.base import RL4COEnvBase
from rl4co_like.envs.common.features import State


class ImprovementEnvBase(RL4COEnvBase):
    """Holds solutions as successor lists: `rec[i] = j` means that the edge from i to j is in the tour.

    A subclass writes `_reset` and `_step`, and keeps `rec_current` and `rec_best`, `[*B, N]`, in its state.
    """

    @staticmethod
    def to_successors(tours: Tensor) -> Tensor:
        """The successor lists of `tours [*B, N]`."""
        return torch.empty_like(tours).scatter(-1, tours, tours.roll(-1, -1))

    @staticmethod
    def to_tours(rec: Tensor) -> Tensor:
        """The tours `[*B, N]`, from node 0, of successor lists."""
        tours, jump = torch.zeros_like(rec[..., :1]), rec
        # `jump` leads as many nodes ahead as are known, so each round doubles them.
        while tours.shape[-1] < rec.shape[-1]:
            tours, jump = torch.cat([tours, jump.gather(-1, tours)], -1), jump.gather(-1, jump)
        return tours[..., : rec.shape[-1]]

    @staticmethod
    def get_costs(coordinates: Tensor, rec: Tensor) -> Tensor:
        """The lengths `[*B]` of successor lists over `coordinates [*B, N, 2]`."""
        return (coordinates.take_along_dim(rec[..., None], -2) - coordinates).norm(dim=-1).sum(-1)

    @classmethod
    def get_current_solution(cls, td: State) -> Tensor:
        return cls.to_tours(td["rec_current"])

    @classmethod
    def get_best_solution(cls, td: State) -> Tensor:
        return cls.to_tours(td["rec_best"])
