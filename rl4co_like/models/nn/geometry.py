"""Features of edge costs that do not change with an instance's scale, size or density."""

import torch
from torch import Tensor

NEIGHBOURS = 6
_SOFTENING = 0.2
"""Keeps the closeness of coinciding nodes finite."""


def node_feature_count(has_depot: bool) -> int:
    return NEIGHBOURS + 2 + 2 * has_depot


def closeness_of(costs: Tensor) -> Tensor:
    """About minus the log of costs that are of unit size."""
    return -(costs + _SOFTENING).log()


def nearest_costs(costs: Tensor, count: int) -> Tensor:
    """Each node's `count` least of `costs [B, N, N]` to others. Too few others, and the last repeats."""
    size = costs.shape[-1]
    # The nearest of all is the node itself.
    nearest = costs.topk(min(size, count + 1), largest=False).values
    return nearest[..., torch.arange(1, count + 1, device=costs.device).clamp(max=size - 1)]


def describe_costs(costs: Tensor, depots: int) -> tuple[Tensor, Tensor]:
    """From `costs [B, N, N]`, each edge's closeness, and node features `[B, N, F]` of about unit size.

    Closeness is minus the log of a cost, in units of its origin's spacing: the mean cost to its neighbours.
    """
    costs = costs.clone()
    costs.diagonal(dim1=1, dim2=2).zero_()
    extent = costs.mean((1, 2), keepdim=True).clamp(min=1e-12)
    nearest = nearest_costs(costs, NEIGHBOURS)
    spacing = nearest.mean(-1, keepdim=True) + 1e-3 * extent
    closeness = closeness_of(costs / spacing)
    closeness.diagonal(dim1=1, dim2=2).zero_()

    log_spacing = spacing.log()
    nodes = [
        2 * closeness_of(nearest / spacing),
        2 * (log_spacing - log_spacing.mean(1, keepdim=True)),
        4 * (costs.mean(-1, keepdim=True) / extent - 1),
    ]
    if depots:
        home = costs[:, :, :depots].amin(-1, keepdim=True)
        nodes += [2 * (home / extent - 1), (home / spacing + 1).log() - 1]
    return closeness, torch.cat(nodes, -1)
