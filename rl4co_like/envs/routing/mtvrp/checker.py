"""The rules of all variants, tested on whole solutions."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.validation import reject_where
from rl4co_like.envs.routing.common import checks
from rl4co_like.envs.routing.mtvrp.instances import complete, count_depots, demands_of, mixes_hauls
from rl4co_like.envs.routing.mtvrp.paths import leg_costs, route_depots


def check_routes(td: State, actions: Tensor) -> None:
    """Each customer is served once, and each route keeps its depot, loads, length and times."""
    entries, depots = complete(td), count_depots(td)
    locs, speed = entries["locs"], entries["speed"]
    stops = pad(checks.require_visits(actions, locs.shape[:-1], depots), (1, 1))
    if depots > 1:
        _require_own_depots(stops, route_depots(td, stops), depots)
    # The depots are alike but for their places, which only the legs depend on.
    path, legs = stops.where(stops >= depots, 0), leg_costs(td, stops)
    _require_loads(entries, path)
    checks.require_lengths_within(path, legs, entries["distance_limit"], locs)
    times, service = entries["time_windows"], entries["service_time"]
    tolerance = checks.allowed_lateness(times, locs, speed, locs, service.double(), speed.double())
    if "duration_limit" in entries:
        checks.require_durations_within(
            path, legs / speed, service, times, entries["duration_limit"], locs, speed
        )
    tolerance[..., :1].masked_fill_(entries["open_route"], torch.inf)
    checks.require_in_time(path, legs / speed, service, times, tolerance)


def _require_own_depots(stops: Tensor, homes: Tensor, depots: int) -> None:
    origins, ends = stops[..., :-1], stops[..., 1:]
    served = (ends >= depots).cumsum(-1)
    is_padding = (ends == 0) & (served == served[..., -1:])
    reject_where(
        (origins >= depots) & (ends < depots) & (ends != homes) & ~is_padding,
        lambda at: f"a route from depot {int(homes[at])} ends at depot {int(ends[at])}",
    )


def _require_loads(entries: State, path: Tensor) -> None:
    units, limit, _ = checks.in_load_units(*demands_of(entries))
    linehaul, backhaul = units.chunk(2, -1)
    checks.require_loads_within(path, linehaul, limit, " of linehauls")
    checks.require_loads_within(path, backhaul, limit, " of backhauls")
    dropped, collected = linehaul.gather(-1, path), backhaul.gather(-1, path)
    route, mixes = (path == 0).cumsum(-1), mixes_hauls(entries)
    last_with_pickup = (route * (collected > 0)).cummax(-1).values
    reject_where(
        (last_with_pickup == route) & (dropped > 0) & ~mixes,
        lambda at: f"the linehaul at node {int(path[at])} follows a backhaul",
    )
    if "backhaul_class" in entries:
        still_to_drop = checks.running_sums(path.flip(-1), dropped.flip(-1)).flip(-1) - dropped
        on_board = still_to_drop + checks.running_sums(path, collected)
        checks.require_on_board_within(path, on_board * mixes, limit)
