"""Closed tours as orders of nodes, positions and successor lists, over any leading shape."""

import torch
from torch import Tensor

from rl4co_like.envs.common.tensors import first_true, name_instance
from rl4co_like.errors import InvalidSolutionError


def to_successors(tours: Tensor) -> Tensor:
    """The successor lists of `tours [*B, N]`."""
    return torch.empty_like(tours).scatter(-1, tours, tours.roll(-1, -1))


def to_tours(rec: Tensor) -> Tensor:
    """The tours `[*B, N]`, from node 0, of successor lists."""
    tours, jump = torch.zeros_like(rec[..., :1]), rec
    # `jump` leads as many nodes ahead as are known, so each round doubles them.
    while tours.shape[-1] < rec.shape[-1]:
        tours, jump = torch.cat([tours, jump.gather(-1, tours)], -1), jump.gather(-1, jump)
    return tours[..., : rec.shape[-1]]


def invert(permutations: Tensor) -> Tensor:
    """Positions from tours, tours from positions, or predecessors from successors, `[*B, N]`."""
    indices = torch.arange(permutations.shape[-1], device=permutations.device).expand_as(permutations)
    return torch.empty_like(indices).scatter_(-1, permutations, indices)


def steps_after(positions: Tensor, node: Tensor) -> Tensor:
    """How many edges `[*B, N]` lead from `node`, `[*B, 1]`, to each node: from 0 to N - 1."""
    ahead = positions - positions.gather(-1, node)
    return ahead + positions.shape[-1] * (ahead < 0)


def visited_time(positions: Tensor) -> Tensor:
    """Positions `[*B, N]` counted from node 0, which itself gets N: the time of the return."""
    ahead = positions - positions[..., :1]
    return ahead + positions.shape[-1] * (ahead <= 0)


def edge_lengths(coordinates: Tensor, rec: Tensor) -> Tensor:
    """The distance `[*B, N]` from each node to its successor, over `coordinates [*B, N, 2]`."""
    # An axis at a time: torch is several times slower along a last dimension of size 2.
    x, y = (axis.take_along_dim(rec, -1) - axis for axis in coordinates.unbind(-1))
    return (x * x + y * y).sqrt()


def successor_costs(coordinates: Tensor, rec: Tensor) -> Tensor:
    """The lengths `[*B]` of successor lists over `coordinates [*B, N, 2]`."""
    # Summing in float64 makes a tour and its mirror image cost the same.
    lengths = edge_lengths(coordinates, rec)
    return lengths.double().sum(-1).to(lengths.dtype)


def distance_matrix(coordinates: Tensor) -> Tensor:
    """The distances `[*B, N, N]` between `coordinates [*B, N, 2]`."""
    x, y = (axis.unsqueeze(-1) - axis.unsqueeze(-2) for axis in coordinates.movedim(-1, 0).contiguous())
    return x.square_().add_(y.square_()).sqrt_()


def shared_edges(rec: Tensor, other: Tensor) -> Tensor:
    """Whether the edge that leaves each node in `rec`, `[*B, N]`, is in `other`, in either direction."""
    return (rec == other) | (other.gather(-1, rec) == torch.arange(rec.shape[-1], device=rec.device))


def require_one_cycle(rec: Tensor) -> None:
    """Raise unless each of `rec`, `[*B, N]`, leads from node 0 through all nodes and back."""
    walk = to_tours(rec)
    reached = torch.zeros_like(rec, dtype=torch.bool).scatter_(-1, rec.gather(-1, walk), True)
    if not reached.all():
        *row, node = first_true(~reached)
        raise InvalidSolutionError(f"{name_instance(row)}: the path from node 0 never leads to node {node}")
