"""An instance as the graph of each node's nearest neighbours, with embeddings of its nodes and edges."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.envs.common.features import Features, State
from rl4co_like.errors import InputError, require_count
from rl4co_like.models.nn.embeddings import centre, features_of
from rl4co_like.models.nn.geometry import describe_costs, node_feature_count

OUTSIDE = -20.0
"""Added to the log score of an edge outside the graph, which is so taken only when no other is left."""


@dataclass
class Graph:
    """B graphs of N nodes as one, under the names of PyTorch Geometric's `Batch`."""

    x: Tensor  # [B * N, D]
    edge_index: Tensor  # [2, E], origins and targets, counted over the whole batch
    edge_attr: Tensor  # [E, D]
    num_graphs: int
    closeness: Tensor | None = None  # [B, N, N], about minus the log of each pair's cost
    depots: int = 0


def edge_costs(features: Features, td: State) -> Tensor:
    """`[B, N, N]`."""
    costs = features.edges(td)
    if costs is None:
        raise InputError(f"{type(features).__name__} gives no edges: pass an edge_embedding of your own")
    return costs


def nearest_neighbours(closeness: Tensor, k_sparse: int | None, depots: int) -> Tensor:
    """For each node, the leading `depots` and up to `k_sparse` others, `[B, N, K]`.

    `k_sparse=None` means a fifth of the nodes, from 10 to 20.
    """
    size, ranking = closeness.shape[-1], closeness.clone()
    ranking[..., :depots] = torch.finfo(ranking.dtype).max
    ranking.diagonal(dim1=1, dim2=2).fill_(-torch.inf)
    count = k_sparse or min(20, max(10, size // 5))
    return ranking.topk(max(1, min(count + depots, size - 1))).indices


def mirror_depots(heatmap: Tensor, depots: int) -> Tensor:
    """A route may begin anywhere, so a depot scores each node as that node scores the depot."""
    return torch.cat([heatmap[:, :, :depots].mT, heatmap[:, depots:]], 1)


class SurroundingsEmbedding(nn.Linear):
    """Embeds each node's features, and its costs to its neighbours and to the depot, as `[B, N, D]`."""

    def __init__(self, features: Features, embed_dim: int) -> None:
        described = node_feature_count(features.depots > 0) if features.has_edges else 0
        super().__init__(features.node_size + described, embed_dim)
        self.features = features

    def forward(self, td: Any) -> Tensor:
        features, dtype = self.features, self.weight.dtype
        parts = [centre(features.nodes(td).to(dtype))]
        if (costs := features.edges(td)) is not None:
            parts.append(describe_costs(costs.to(dtype), features.count_depots(td))[1])
        return super().forward(torch.cat(parts, -1))


class EdgeEmbedding(nn.Module):
    """Joins each node to its nearest neighbours, and embeds each edge's closeness both ways and its rank."""

    edge_size = 3

    def __init__(
        self,
        features: Features,
        embed_dim: int,
        linear_bias: bool = True,
        sparsify: bool = True,
        k_sparse: int | None = None,
    ) -> None:
        super().__init__()
        self.features, self.sparsify = features, sparsify
        self.k_sparse = None if k_sparse is None else require_count("k_sparse", k_sparse)
        self.edge_embed = nn.Linear(self.edge_size, embed_dim, linear_bias)

    def forward(self, td: State, init_embeddings: Tensor) -> Graph:
        """The graph of the reset state `td [B]`, whose nodes are `init_embeddings [B, N, D]`."""
        depots, (instances, size, _) = self.features.depots, init_embeddings.shape
        costs = edge_costs(self.features, td).to(self.edge_embed.weight.dtype)
        closeness = describe_costs(costs, depots > 0)[0]
        neighbours = nearest_neighbours(closeness, self.k_sparse if self.sparsify else size, depots)
        edges = self.edge_embed(torch.stack(self.describe(td, closeness, neighbours), -1))
        rows = torch.arange(instances * size, device=costs.device).view(instances, size, 1)
        ends = torch.stack([rows.expand_as(neighbours), rows[:, :1] + neighbours]).flatten(1)
        return Graph(init_embeddings.flatten(0, 1), ends, edges.flatten(0, 2), instances, closeness, depots)

    def describe(self, td: State, closeness: Tensor, neighbours: Tensor) -> list[Tensor]:
        """The `edge_size` features, each `[B, N, K]`, of the edges to `neighbours [B, N, K]`."""
        forth, back = closeness.gather(-1, neighbours), closeness.mT.gather(-1, neighbours)
        rank = torch.linspace(-1, 1, forth.shape[-1], device=forth.device, dtype=forth.dtype)
        return [2 * forth, 2 * back, rank.expand_as(forth)]


class PolarEdgeEmbedding(EdgeEmbedding):
    """Adds each edge's signed angle as the depot sees it, so that routes can sweep around the depot."""

    edge_size = 5

    def describe(self, td: State, closeness: Tensor, neighbours: Tensor) -> list[Tensor]:
        x, y = (td["locs"] - td["locs"][:, :1]).to(closeness.dtype).unbind(-1)
        bearing = torch.atan2(y, x)
        angle = (bearing[:, None] - bearing[..., None]).gather(-1, neighbours) * (neighbours > 0)
        angle[:, 0] = 0
        return [*super().describe(td, closeness, neighbours), 2 * angle.sin(), 2 * (angle.cos() - 1)]


def env_edge_embedding(env_name: str | RL4COEnvBase, config: Mapping[str, Any]) -> EdgeEmbedding:
    """The `EdgeEmbedding` of an env. `config` holds its other arguments."""
    return EdgeEmbedding(features_of(env_name), **config)
