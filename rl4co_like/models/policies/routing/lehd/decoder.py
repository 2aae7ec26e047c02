"""The heavy decoder: at every step, attention layers read what is left of the instance anew."""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rl4co_like.errors import require_count
from rl4co_like.models.nn.attention import EdgeBias
from rl4co_like.models.nn.encoder import MultiHeadAttentionLayer, layer_range
from rl4co_like.models.nn.geometry import closeness_of
from rl4co_like.models.policies.routing.lehd.pieces import Subproblem

_UNSEEN = -1e4
"""The logit of a node beyond the neighbours, and the attention bias of padding."""
_MAX_PAIRS = 2**21
"""Pairs of tokens in one pass, which bounds the memory of inference."""


class LEHDDecoder(nn.Module):
    """Its tokens are the current node, the destination, and the `num_neighbours` nearest remaining nodes.

    Places are relative to the current node, in units of the neighbours' mean distance and rotated towards the
    destination. So a step looks alike at any scale and on an instance of any size.
    """

    def __init__(
        self,
        has_depot: bool,
        embed_dim: int,
        num_layers: int,
        num_heads: int,
        feedforward_hidden: int,
        num_neighbours: int | None,
    ) -> None:
        super().__init__()
        self.num_neighbours = num_neighbours and require_count("num_neighbours", num_neighbours)
        self.embed = nn.Linear(6 + 3 * has_depot, require_count("embed_dim", embed_dim))
        self.roles = nn.Parameter(torch.randn(2, embed_dim))
        self.layers = nn.ModuleList(
            MultiHeadAttentionLayer(embed_dim, num_heads, feedforward_hidden, None)
            for _ in layer_range("num_decoder_layers", num_layers)
        )
        # Logarithms, as a negative scale would attend to padding.
        self.head_scales = nn.Parameter(torch.linspace(-1.0, 1.5, num_heads).repeat(len(self.layers), 1))
        self.score = nn.Linear(embed_dim, 1, bias=False)

    def forward(self, td: TensorDict, hidden: Any = None, num_starts: int = 0) -> tuple[Tensor, Tensor]:
        """Logits and the mask, both `[R, N]`, of a state `[R]`."""
        logits = self.logits(Subproblem.of_state(td))
        if "first_node" in td:
            logits = logits * (td["i"] > 0)  # Any city will do as the first.
        return logits, td["action_mask"]

    def logits(self, part: Subproblem) -> Tensor:
        """`[R, N]`, not masked. The destination's is that of a return to the depot."""
        count = max(1, int(part.remaining.sum(1).max()))
        count = min(count, self.num_neighbours or count)
        rows = max(1, _MAX_PAIRS // (count + 2) ** 2)
        starts = range(0, len(part.current), rows)
        return torch.cat([self._logits(part.rows(slice(first, first + rows)), count) for first in starts])

    def _logits(self, part: Subproblem, count: int) -> Tensor:
        offsets = part.locs - part.locs.take_along_dim(part.current[:, None, None], 1)
        distances, nearest = offsets.norm(dim=-1).where(part.remaining, torch.inf).topk(count, largest=False)
        nodes = torch.cat([part.current[:, None], part.destination[:, None], nearest], 1)
        is_real = nn.functional.pad(distances.isfinite(), (2, 0), value=True)
        unit = distances.nan_to_num(posinf=0).sum(1) / is_real[:, 2:].sum(1).clamp(min=1)
        points = offsets.take_along_dim(nodes[..., None], 1) * is_real[..., None]
        points = points / unit.where(unit > 0, 1)[:, None, None]
        points = _rotate(points, points[:, 1]).to(self.roles.dtype)
        lengths = (points[:, :, None] - points[:, None]).norm(dim=-1)

        hidden = self.embed(_describe(part, nodes, points, lengths, count))
        hidden = hidden + nn.functional.pad(self.roles, (0, 0, 0, count))
        edges = closeness_of(lengths).where(is_real[:, None], _UNSEEN)
        for layer, scales in zip(self.layers, self.head_scales.exp(), strict=True):
            hidden = layer(hidden, edge_bias=EdgeBias(edges, scales))
        # The distance term makes the untrained decoder a nearest neighbour rule.
        scores = (self.score(hidden).squeeze(-1).float() + 3 * edges[:, 0]).where(is_real, _UNSEEN)
        logits = scores.new_full(part.remaining.shape, _UNSEEN).scatter(1, nearest, scores[:, 2:])
        return logits if part.demand is None else logits.scatter(1, nodes[:, 1:2], scores[:, 1:2])


def _rotate(points: Tensor, towards: Tensor) -> Tensor:
    """`points [R, K, 2]` such that `towards [R, 2]` lies on the positive x axis."""
    angle = torch.atan2(towards[:, 1:], towards[:, :1])
    (x, y), cos, sin = points.unbind(-1), angle.cos(), angle.sin()
    return torch.stack([x * cos + y * sin, y * cos - x * sin], -1)


def _describe(part: Subproblem, nodes: Tensor, points: Tensor, lengths: Tensor, count: int) -> Tensor:
    """Features `[R, K, F]` of the tokens, which stay of unit size however far the destination is."""
    from_here, to_end = lengths[:, 0], lengths[:, 1]
    limit = (from_here / 2.5).clamp(min=1)
    left = part.remaining.sum(1, keepdim=True).clamp(max=count + 1)
    features = [*(points / limit[..., None]).unbind(-1), closeness_of(from_here.clamp(max=8))]
    features += [closeness_of(to_end.clamp(max=8)), (to_end - to_end[:, :1]).clamp(-2.5, 2.5)]
    features.append((left.clamp(min=1).log() / 2 - 1).expand_as(from_here))
    if part.demand is not None and part.load is not None and part.capacity is not None:
        demand, free = part.demand.gather(1, nodes), part.capacity - part.load
        features += [5 * demand / part.capacity, (4 * free / part.capacity - 2).expand_as(demand)]
        features.append(2 * (demand / free.maximum(1e-6 * part.capacity)).clamp(max=1) + (demand > free))
    return torch.stack([each.to(points.dtype) for each in features], -1)
