"""The first embedding of nodes, from an env's declared features."""

from typing import Any

import torch
from torch import Tensor, nn


def centre(features: Tensor) -> Tensor:
    """Features that fill the unit interval, at about zero mean and unit deviation."""
    return (features - 0.5) * 4


class NodeEmbedding(nn.Module):
    """A linear map of node features, with a separate one for the leading `depots` nodes."""

    def __init__(self, size: int, width: int, depots: int) -> None:
        super().__init__()
        self.depots = depots
        self.nodes = nn.Linear(size, width)
        self.depot = nn.Linear(size, width) if depots else None

    def forward(self, features: Tensor) -> Tensor:
        """`[B, N, size]` to `[B, N, D]`."""
        dtype = self.nodes.weight.dtype
        parts = [self.nodes(features[:, self.depots :].to(dtype))]
        if self.depot is not None:
            parts.insert(0, self.depot(features[:, : self.depots].to(dtype)))
        # Under autocast only the products are in half precision, and the residual stream is not.
        return torch.cat(parts, 1).to(dtype)


class StaticEmbedding(nn.Module):
    """The `dynamic_embedding` of a problem whose nodes do not change. It means the same as None."""

    def __init__(self, embed_dim: int | None = None) -> None:
        super().__init__()

    def forward(self, state: Any) -> tuple[int, int, int]:
        return 0, 0, 0
