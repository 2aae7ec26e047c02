"""Features of edge costs that do not change with an instance's scale, size or density."""

from typing import NamedTuple

import torch
from torch import Tensor

NEIGHBOURS = 6
_SOFTENING = 0.2
"""Keeps the closeness of coinciding nodes finite."""


class Geometry(NamedTuple):
    closeness: Tensor  # [B, N, N]: minus the log of a cost, in units of its origin's spacing
    nodes: Tensor  # [B, N, node_feature_count]
    edges: Tensor  # [B, N, N, edge_feature_count]


def node_feature_count(has_depot: bool) -> int:
    return NEIGHBOURS + 2 + 2 * has_depot


def edge_feature_count(has_depot: bool) -> int:
    return 3 + 2 * has_depot


def describe_costs(costs: Tensor, has_depot: bool) -> Geometry:
    """Describe `costs [B, N, N]`. A node's spacing is the mean cost to its nearest neighbours."""
    count = costs.shape[-1]
    costs = costs.clone()
    costs.diagonal(dim1=1, dim2=2).zero_()
    extent = costs.mean((1, 2), keepdim=True).clamp(min=1e-12)
    nearest = costs.topk(min(count, NEIGHBOURS + 1), largest=False).values
    nearest = nearest[..., torch.arange(1, NEIGHBOURS + 1, device=costs.device).clamp(max=count - 1)]
    spacing = nearest.mean(-1, keepdim=True) + 1e-3 * extent
    closeness = -(costs / spacing + _SOFTENING).log()
    closeness.diagonal(dim1=1, dim2=2).zero_()

    log_spacing = spacing.log()
    nodes = [
        -2 * (nearest / spacing + _SOFTENING).log(),
        2 * (log_spacing - log_spacing.mean(1, keepdim=True)),
        4 * (costs.mean(-1, keepdim=True) / extent - 1),
    ]
    edges = [closeness, closeness.mT, costs / extent]
    if has_depot:
        home, out = costs[:, :, :1], costs[:, :1, :]
        nodes += [2 * (home / extent - 1), (home / spacing + 1).log() - 1]
        # Whether an edge leads away from the depot, and what it saves over going through the depot.
        edges += [(out - home) / (costs + _SOFTENING * spacing), (home + out - costs) / extent]
    return Geometry(closeness, torch.cat(nodes, -1), torch.stack(edges, -1))
