"""Embeddings of the nodes and of the state, from an env's declared features."""

from typing import Any

import torch
from torch import Tensor, nn

from rl4co_like.envs import RL4COEnvBase, get_env
from rl4co_like.envs.common.features import NO_NODE, Features, State
from rl4co_like.models.nn.ops import apply_linear


def centre(features: Tensor) -> Tensor:
    """Features that fill the unit interval, at about zero mean and unit deviation."""
    return (features - 0.5) * 4


def features_of(env: str | RL4COEnvBase) -> Features:
    """The features of an env, or of the default env of a name."""
    return (get_env(env, seed=0) if isinstance(env, str) else env).features


class NodeEmbedding(nn.Module):
    """A linear map of node features, with a separate one for the leading `depots` nodes."""

    def __init__(self, size: int, width: int, depots: int) -> None:
        super().__init__()
        self.depots = depots
        self.nodes = nn.Linear(size, width)
        self.depot = nn.Linear(size, width) if depots else None

    def forward(self, features: Tensor, depots: int | None = None) -> Tensor:
        """`[B, N, size]` to `[B, N, D]`. `depots` is these instances' number, if it is not the usual one."""
        dtype, depots = self.nodes.weight.dtype, self.depots if depots is None else depots
        parts = [self.nodes(features[:, depots:].to(dtype))]
        if self.depot is not None:
            parts.insert(0, self.depot(features[:, :depots].to(dtype)))
        # Under autocast only the products are in half precision, and the residual stream is not.
        return torch.cat(parts, 1).to(dtype)


class InitEmbedding(NodeEmbedding):
    """A policy's default `init_embedding`: it embeds the node features of a reset state as `[B, N, D]`."""

    def __init__(self, features: Features, embed_dim: int) -> None:
        super().__init__(features.node_size, embed_dim, features.depots)
        self.features = features

    def forward(self, td: Any) -> Tensor:  # type: ignore[override]
        return super().forward(self.features.nodes(td), self.features.count_depots(td))


class ContextEmbedding(nn.Module):
    """A policy's default `context_embedding`: a linear map of the anchors' embeddings and of the scalars."""

    fusable = True

    def __init__(
        self, features: Features, embed_dim: int, bias: bool = False, skip_query: bool = False
    ) -> None:
        super().__init__()
        self.features, count, size = features, features.anchor_count, features.scalar_size
        query_dim = embed_dim * (2 if skip_query else 1)
        self.anchors = nn.ModuleList(nn.Linear(embed_dim, query_dim, bias) for _ in range(count))
        self.no_node = nn.Parameter(torch.empty(embed_dim).uniform_(-1, 1))
        bound = 1.0 if skip_query else (count * embed_dim + size) ** -0.5
        self.scalar_queries = nn.Parameter(torch.empty(size, query_dim).uniform_(-bound, bound))

    def forward(self, embeddings: Tensor, td: State) -> Tensor:
        """The query `[B, Q]` or `[B, S, Q]` of a state `[B]` or `[B, S]`, from `embeddings [B, N, D]`."""
        query = self.features.scalars(td).to(self.scalar_queries.dtype) @ self.scalar_queries
        instance = torch.arange(len(embeddings), device=query.device).view(-1, *[1] * (query.dim() - 2))
        for layer, anchor in zip(self.anchors, self.features.anchors(td).unbind(-1), strict=True):
            query = query + layer(
                embeddings[instance, anchor].where(anchor[..., None] != NO_NODE, self.no_node)
            )
        return query

    def anchor_queries(self, embeddings: Tensor) -> list[Tensor]:
        """For each anchor, what each node adds to the query, `[B, N + 1, Q]`. The last row is `NO_NODE`'s."""
        rows = torch.cat([embeddings, self.no_node.expand(len(embeddings), 1, -1)], 1)
        return [apply_linear(layer, rows) for layer in self.anchors]


class StaticEmbedding(nn.Module):
    """The `dynamic_embedding` of a problem whose nodes do not change. It ignores its arguments."""

    fusable = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, td: State) -> tuple[Any, Any, Any]:
        """What to add to the keys, values and logit keys."""
        return 0, 0, 0
