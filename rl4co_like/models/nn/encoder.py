"""The transformer layers that embed an instance's nodes."""

import torch
from torch import Tensor, nn

from rl4co_like.errors import InputError, require_count, require_known
from rl4co_like.kernels.encoder import dense, instance_norm_of_sum, self_attention

NORMALIZATIONS = ("batch", "instance", "layer", "none")


class AddAndNormalize(nn.Module):
    """A residual connection followed by a normalisation."""

    def __init__(self, width: int, kind: str) -> None:
        super().__init__()
        require_known("normalization", kind, NORMALIZATIONS)
        self.kind = kind
        if kind == "batch":
            self.norm: nn.Module = nn.BatchNorm1d(width)
        elif kind == "instance":
            self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        else:
            self.norm = nn.LayerNorm(width) if kind == "layer" else nn.Identity()

    def forward(self, hidden: Tensor, update: Tensor, fused: bool) -> Tensor:
        """`[B, N, D]` from two such tensors."""
        if self.kind == "instance":
            return instance_norm_of_sum(hidden, update.to(hidden.dtype), self.weight, self.bias, fused=fused)
        return self.norm((hidden + update).flatten(0, 1)).view_as(hidden)


class EncoderLayer(nn.Module):
    """Self-attention, then a feed-forward block."""

    def __init__(self, width: int, heads: int, feedforward_width: int, normalization: str) -> None:
        super().__init__()
        self.heads = require_heads(width, heads)
        self.project = nn.Linear(width, 3 * width)
        self.combine = nn.Linear(width, width)
        self.after_attention = AddAndNormalize(width, normalization)
        self.expand = nn.Linear(width, require_count("feedforward_hidden", feedforward_width))
        self.contract = nn.Linear(feedforward_width, width)
        self.after_feedforward = AddAndNormalize(width, normalization)

    def forward(
        self,
        hidden: Tensor,
        edges: Tensor | None = None,
        edge_scales: Tensor | None = None,
        fused: bool = True,
    ) -> Tensor:
        """`[B, N, D]` to the same. Each head adds its `edge_scales` times `edges [B, N, N]` to its scores."""
        attended = self_attention(
            _through(hidden, fused, self.project), self.heads, edges, edge_scales, fused
        )
        hidden = self.after_attention(hidden, _through(attended, fused, self.combine), fused)
        return self.after_feedforward(hidden, _through(hidden, fused, self.expand, self.contract), fused)


class RelationLayer(nn.Module):
    """Adds to each node a map of what it hears along each kind of relation."""

    def __init__(self, width: int, relation_count: int) -> None:
        super().__init__()
        self.combine = nn.Linear(relation_count * width, width, bias=False)

    def forward(self, hidden: Tensor, relations: Tensor) -> Tensor:
        """`[B, N, D]` to the same, given the result of `normalize_relations`."""
        return hidden + self.combine((relations @ hidden).reshape(*hidden.shape[:2], -1))


def normalize_relations(relations: Tensor) -> Tensor:
    """`[B, R, N, N]` as `[B, N * R, N]`, with each node's weights cut down to a sum of at most 1."""
    return (relations / relations.sum(-1, keepdim=True).clamp(min=1)).transpose(1, 2).flatten(1, 2)


def require_heads(width: int, heads: int) -> int:
    """`heads`, if they can share `width` evenly."""
    if require_count("embed_dim", width) % require_count("num_heads", heads):
        raise InputError(f"embed_dim={width} must be a multiple of num_heads={heads}")
    return heads


def _through(hidden: Tensor, fused: bool, *layers: nn.Linear) -> Tensor:
    return dense(hidden, *(part for layer in layers for part in (layer.weight, layer.bias)), fused=fused)
