"""What actions mean with several depots, which are the first nodes.

A depot after a customer ends the route. One more depot, or one as the first action, is where the next route
begins. Without that, a route begins at the depot nearest to its first customer.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import as_coordinates, pairwise_distances, rows_of, unexpand
from rl4co_like.envs.routing.common.numbering import Trips
from rl4co_like.envs.routing.geometry import leg_lengths
from rl4co_like.envs.routing.mtvrp.instances import count_depots

_TIE = 2.0**-18
"""Distances that differ by this share of the largest are equal, so that no rounding decides between them."""


def nearest_depots(locs: Tensor, depots: int) -> Tensor:
    """For each of `locs`, `[*B, N, 2]`, the first of the nearest depots, `[*B, N]`. A depot's is itself."""
    points = unexpand(locs, locs.dim() - 2).double()
    distances = pairwise_distances(points, points[..., :depots, :])
    is_nearest = distances <= distances.amin(-1, True) + _TIE * distances.amax((-2, -1), True)
    nearest = is_nearest.byte().argmax(-1)
    nearest[..., :depots] = torch.arange(depots, device=locs.device)
    return nearest.expand(locs.shape[:-1])


def route_depots(td: State, path: Tensor) -> Tensor:
    """The depot of the route that each leg of `path`, `[*B, T + 1]`, belongs to, `[*B, T]`."""
    depots = count_depots(td)
    nearest = td["nearest_depot"] if "nearest_depot" in td else nearest_depots(td["locs"], depots)
    origins, leaves_depot = path[..., :-1], path[..., :-1] < depots
    is_named = pad(leaves_depot, (1, 0))[..., :-1]
    first_legs = (torch.arange(origins.shape[-1], device=path.device) * leaves_depot).cummax(-1).values
    return origins.where(is_named, nearest.gather(-1, path[..., 1:])).gather(-1, first_legs)


def leg_costs(td: State, path: Tensor) -> Tensor:
    """The lengths `[*B, T]` of the legs of `path`. Those between depots, and open routes' last, are 0."""
    locs, depots = as_coordinates(td["locs"]), count_depots(td)
    origins, ends = path[..., :-1], path[..., 1:]
    if depots == 1:
        legs = leg_lengths(locs, path)
    else:
        home = route_depots(td, path)
        first, second = (rows_of(locs, nodes.where(nodes >= depots, home)) for nodes in (origins, ends))
        legs = (second - first).norm(dim=-1)
    if "open_route" not in td:
        return legs
    return legs.masked_fill(td["open_route"].reshape(*path.shape[:-1], 1).bool() & (ends < depots), 0)


def to_trips(td: State, actions: Tensor) -> Trips:
    """Each route's depot and customers, for one instance and its `actions` `[T]`."""
    path, depots = pad(actions.long(), (1, 1)), count_depots(td)
    trips: Trips = []
    for origin, node, home in zip(
        path.tolist(), path[1:].tolist(), route_depots(td, path).tolist(), strict=False
    ):
        if node >= depots:
            if origin < depots:
                trips.append((home, []))
            trips[-1][1].append(node)
    return trips
