"""The capacitated vehicle routing problem with time windows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.base import class_or_env_method
from rl4co_like.envs.common.features import Hints, State
from rl4co_like.envs.common.solving import from_numpy, to_numpy
from rl4co_like.envs.common.tensors import FLOAT32_ROUNDING, pairwise_distances, rows_of
from rl4co_like.envs.common.validation import refuse_where, require_amount_range, require_non_negative
from rl4co_like.envs.routing.common import loads, numbering, windows
from rl4co_like.envs.routing.common.base import nodes_of, require_points
from rl4co_like.envs.routing.common.checks import allowed_lateness, require_in_time
from rl4co_like.envs.routing.common.depots import DepotTourFeatures, depot_last, unvisited, with_way_home
from rl4co_like.envs.routing.common.hints import Legs, SuccessorHints
from rl4co_like.envs.routing.common.windows import as_times
from rl4co_like.envs.routing.cvrp.env import CapacitatedEnv
from rl4co_like.envs.routing.cvrp.generator import CVRPGenerator
from rl4co_like.envs.routing.geometry import distances_from
from rl4co_like.errors import InputError, require_flag
from rl4co_like.kernels.masks import at_most
from rl4co_like.problems import Instance, RoutingInstance, Solution

NumberOrRange = float | Sequence[float]


class CVRPTWGenerator(CVRPGenerator):
    """Draws CVRP instances with `durations` `[N + 1]` and `time_windows` `[N + 1, 2]`, in whole numbers.

    By default a window lies between two uniform times at which the customer could be served. The horizon
    `max_time` and the three shares are numbers, or `[lowest, highest]` to draw one for each instance:

    - `service_share`: every customer's service time, as a share of the horizon;
    - `window_share`: the mean width of a window, as a share of the horizon, around a uniform time;
    - `unconstrained_share`: the chance that a customer's window is the whole horizon.

    Ranges of `max_time` and `window_share` are log-uniform. An instance's horizon is raised where its
    farthest customer needs that. `scale` divides times and coordinates by the horizon.
    """

    torch_rng_only = True

    def __init__(
        self,
        num_loc: int | Sequence[int] = 20,
        min_loc: float = 0.0,
        max_loc: float = 150.0,
        loc_distribution: Any = "uniform",
        depot_distribution: Any = "uniform",
        min_demand: int = 1,
        max_demand: int = 10,
        demand_distribution: Any = "uniform",
        vehicle_capacity: float = 1.0,
        capacity: float | None = None,
        max_time: NumberOrRange = 480,
        scale: bool = False,
        service_share: NumberOrRange = 0.0,
        window_share: NumberOrRange | None = None,
        unconstrained_share: NumberOrRange = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            num_loc,
            min_loc,
            max_loc,
            loc_distribution,
            depot_distribution,
            min_demand,
            max_demand,
            demand_distribution,
            vehicle_capacity,
            capacity,
            **kwargs,
        )
        self.max_time, self.scale = max_time, require_flag("scale", scale)
        self._horizons = require_amount_range("max_time", max_time, positive=True)
        self._services = require_amount_range("service_share", service_share, most=0.5)
        self._unconstrained = require_amount_range("unconstrained_share", unconstrained_share, most=1)
        self._widths = None
        if window_share is not None:
            self._widths = require_amount_range("window_share", window_share, most=1, positive=True)
        # Wherever the depot is, some corner is at least half a diagonal away.
        if self._horizons[1] < (round_trip := math.sqrt(2) * (max_loc - min_loc)):
            raise InputError(
                f"max_time is {max_time}, but a trip to the farthest corner and back takes at least "
                f"{round_trip:.4g}: raise max_time or lower max_loc"
            )

    def _draw(self, batch_size: list[int], size: int) -> dict[str, Tensor]:
        instances = self._draw_customers(batch_size, size)
        locs = nodes_of(instances).double()
        column = locs.new_empty(*batch_size, 1)
        horizon = _log_uniform(column, *self._horizons)
        horizon = horizon if self._horizons[0] == self._horizons[1] else horizon.round()
        service = (horizon * torch.empty_like(column).uniform_(*self._services)).floor()

        horizon, opens, closes = self._draw_day(locs, horizon, service)
        is_free = torch.rand_like(opens) < torch.empty_like(column).uniform_(*self._unconstrained)
        opens = pad(opens.masked_fill(is_free, 0), (1, 0))
        closes = torch.cat([horizon, closes.minimum(horizon).where(~is_free, horizon)], -1)
        durations = pad(service.expand_as(is_free), (1, 0))

        unit = horizon if self.scale else torch.ones_like(horizon)
        scaled = {
            "depot": instances["depot"] / unit,
            "locs": instances["locs"] / unit.unsqueeze(-1),
            "durations": durations / unit,
            "time_windows": torch.stack([opens / unit, closes / unit], -1),
        }
        return instances | {key: value.float() for key, value in scaled.items()}

    def _draw_customers(self, batch_size: list[int], size: int) -> dict[str, Tensor]:
        return super()._draw(batch_size, size)

    def _draw_day(self, locs: Tensor, horizon: Tensor, service: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The `horizon` `[*B, 1]`, raised if it is too short, and the two ends `[*B, N]` of the windows."""
        travel = (locs[..., 1:, :] - locs[..., :1, :]).norm(dim=-1)
        horizon = horizon.maximum((2 * travel.amax(-1, keepdim=True) + service).ceil())
        return horizon, *self._draw_windows(travel, horizon - service - travel, horizon)

    def _draw_windows(self, first: Tensor, last: Tensor, horizon: Tensor) -> tuple[Tensor, Tensor]:
        """Whole windows that each overlap the times from `first` to `last`, `[*B, N]`."""
        time = first.lerp(last, torch.rand_like(first))
        if self._widths is None:
            other = first.lerp(last, torch.rand_like(first))
            opens, closes = time.minimum(other), time.maximum(other)
        else:
            # From instances whose windows are all alike to those that mix narrow and wide ones.
            variation = torch.rand_like(horizon) * (2 * torch.rand_like(first) - 1)
            width = horizon * _log_uniform(horizon, *self._widths) * (1 + variation)
            opens, closes = (time - width / 2).clamp(min=0), time + width / 2
        return opens.floor(), closes.floor().maximum(opens.floor() + 1).maximum(first.ceil())


def _log_uniform(like: Tensor, lowest: float, highest: float) -> Tensor:
    return lowest * (highest / lowest) ** torch.rand_like(like)


def _travel_times(state: State) -> Tensor:
    """`[B, N, N]`, of a reset state."""
    if "travel_times" in state:
        return state["travel_times"]
    return pairwise_distances(state["locs"], state["locs"])


class CVRPTWHints(SuccessorHints):
    def legs(self, state: State) -> Legs:
        travel = _travel_times(state)
        return Legs(travel, travel[:, 0], travel[:, :, 0], state["durations"])


class CVRPTWFeatures(DepotTourFeatures):
    """Demands and the free room as shares of a vehicle; windows and times as shares of the horizon."""

    node_size = 7
    scalar_size = 2
    has_lengths = True
    length_keys: tuple[str, ...] = ("durations", "time_windows", "travel_times", *windows.TIME_KEYS)
    hints: Hints | None = CVRPTWHints()

    def describe(self, state: State) -> list[Tensor]:
        times = windows.describe_windows(state, state["durations"], state["distances"])
        return [state["demand_units"] / state["load_limit"], *times]

    def edges(self, state: State) -> Tensor:
        costs = windows.timed_costs(state, _travel_times(state), state["durations"])
        return costs / state["extent"].unsqueeze(-1)

    def progress(self, state: State) -> list[Tensor]:
        return [
            1 - state["used_capacity"] / state["vehicle_capacity"],
            state["current_time"] / state["horizon"],
        ]


class CVRPTWEnv(CapacitatedEnv):
    """As the CVRP, but a vehicle must reach each customer, and the depot, before its window ends.

    The instance adds `time_windows` `[N + 1, 2]` and the service times `durations` `[N + 1]`, depot first.
    The optional `travel_times` `[N + 1, N + 1]` (row = from) replaces the distances, as times and as costs.

    The state adds `current_time`, `horizon` and `extent` `[1]`; and `latest_arrival` and the `distances` from
    the current node `[N + 1]`.
    """

    name = "cvrptw"
    generator_class: ClassVar[Any] = CVRPTWGenerator
    features = CVRPTWFeatures()
    greedy_rule = "time-oriented nearest neighbour"
    state_only_keys: ClassVar[tuple[str, ...]] = (*CapacitatedEnv.state_only_keys, *windows.TIME_KEYS)

    @class_or_env_method
    def check_instances(self, td: TensorDict) -> dict[str, Tensor]:  # type: ignore[override]
        entries = self._check_entries(td)
        state = entries | start_day(entries)
        windows.refuse_unreachable(state, state["distances"])
        return entries

    @class_or_env_method
    def _check_entries(self, td: TensorDict) -> dict[str, Tensor]:
        entries, batch = super().check_instances(td), td.batch_size
        count = entries["demand"].shape[-1] + 1
        entries["durations"] = as_times(require_non_negative(td, "durations", batch, (count,)))
        entries["time_windows"] = windows.require_windows(td, batch, count)
        if "travel_times" in td:
            times = as_times(require_non_negative(td, "travel_times", batch, (count, count)))
            refuse_where(
                times.diagonal(0, -2, -1) != 0, len(batch), "the diagonal of 'travel_times' is not 0"
            )
            entries["travel_times"] = times.contiguous()
        return entries

    def extract_from_solomon(self, instance: Mapping[str, Any], batch_size: int = 1) -> TensorDict:
        """The reset state `[batch_size]` of a Solomon instance, as the `vrplib` package reads it."""
        points, capacity = torch.as_tensor(instance["node_coord"]).float(), float(instance["capacity"])
        entries = {"depot": points[0], "locs": points[1:], "capacity": torch.tensor([capacity])}
        entries["demand"] = torch.as_tensor(instance["demand"][1:]) / capacity
        entries["durations"] = torch.as_tensor(instance["service_time"]).float()
        entries["time_windows"] = torch.as_tensor(instance["time_window"]).float()
        return self.reset(TensorDict(entries, []).expand(batch_size).clone())

    @classmethod
    def _holds_fractions(cls, demand: Tensor, capacity: Tensor, vehicle: Tensor) -> bool:
        """RL4CO's files of this problem do, so only a demand above a vehicle shows that they are raw."""
        return bool((demand <= vehicle * (1 + FLOAT32_ROUNDING)).all())

    @classmethod
    def _to_file(cls, td: TensorDict) -> dict[str, Tensor]:
        return super()._to_file(td) if loads.are_whole(td["demand"]).all() else {}

    def _start(self, instances: State) -> dict[str, Tensor]:
        return super()._start(instances) | start_day(instances)

    def _drive(self, state: State, node: Tensor, on_route: Tensor) -> dict[str, Tensor]:
        travel = state["distances"].gather(-1, node)
        return super()._drive(state, node, on_route) | {
            "current_time": windows.advance_clock(state, node, travel, state["durations"]),
            "distances": _travel_from(state, torch.where(state["done"], state["current_node"], node)),
        }

    def _mask(self, state: State, may_return: Tensor) -> Tensor:
        fits = at_most(state["demand_units"], state["load_limit"] - state["load"])
        return unvisited(fits.logical_and_(windows.in_time(state, state["distances"])), state, may_return)

    @classmethod
    def _leg_costs(cls, td: State, path: Tensor) -> Tensor:
        if "travel_times" not in td:
            return super()._leg_costs(td, path)
        times = as_times(td["travel_times"])
        return times.flatten(-2).gather(-1, path[..., :-1] * times.shape[-1] + path[..., 1:])

    def step_reward(self, state: State, next_state: State) -> Tensor:
        return with_way_home(
            state["distances"].gather(-1, next_state["current_node"]), state, next_state
        ).neg_()

    def greedy_priorities(self, state: State) -> Tensor:
        return depot_last(-windows.greedy_costs(state, state["distances"]))

    def to_instance(self, state: TensorDict) -> Instance:
        # As a "cvrptw" it would be refused if a window is met only within the mask's tolerance.
        return self._timed_instance(state, "vrp")

    def from_instance(self, instance: Instance) -> TensorDict:
        return self._from_timed(require_points(instance, "cvrptw")[0])

    def to_solution(self, state: TensorDict, actions: Tensor) -> Solution:
        return numbering.to_file_nodes(super().to_solution(state, actions), state)

    def to_actions(self, state: TensorDict, solution: Solution) -> Sequence[int]:
        return super().to_actions(state, numbering.to_env_nodes(solution, state))

    def _timed_instance(self, state: TensorDict, problem: str, **rules: Any) -> RoutingInstance:
        rules |= windows.solver_times(state, "durations")
        if "travel_times" in state:
            rules |= {"metric": "explicit", "weights": to_numpy(state["travel_times"])}
        return numbering.in_file_order(self._routing_instance(state, problem, **rules), state)

    @classmethod
    def _from_timed(cls, routing: RoutingInstance) -> TensorDict:
        """The entries of an instance whose depot comes first. It need have no loads and no windows."""
        nodes, times, service = np.arange(routing.size), routing.time_windows, routing.service_times
        if routing.demands is None:
            routing = routing.subset(nodes, demands=0 * nodes, capacity=1)
        times = np.tile([0, np.inf], (routing.size, 1)) if times is None else times
        entries = from_numpy(
            # Times become distances, and policies have learnt on days that begin at 0.
            time_windows=(times - times[0, 0]).clip(min=0) * routing.speed,
            durations=(0 * nodes if service is None else service) * routing.speed,
            # With the instance's own rounded lengths, the mask allows what the instance allows.
            travel_times=routing.matrix(),
        )
        return cls._from_routing(routing, routing.problem).update(entries)

    @classmethod
    def _check_routes(cls, td: State, actions: Tensor) -> None:
        """The CVRP's rules hold, and no vehicle is late."""
        super()._check_routes(td, actions)
        path, locs = pad(actions.long(), (1, 1)), nodes_of(td)
        bounds, service = as_times(td["time_windows"]), td["durations"]
        travel = as_times(td["travel_times"]) if "travel_times" in td else locs
        tolerance = allowed_lateness(bounds, locs, 1.0, travel, service.double())
        require_in_time(path, cls._leg_costs(td, path), service, bounds, tolerance)


def _travel_from(td: State, node: Tensor) -> Tensor:
    """The travel times `[*B, N + 1]` from `node`, `[*B, 1]`."""
    if "travel_times" not in td:
        return distances_from(td["locs"], node)
    return rows_of(td["travel_times"], node).squeeze(-2)


def start_day(td: State) -> dict[str, Tensor]:
    """The clock, and the travel times from and to the depot, of a vehicle that is about to leave."""
    locs = nodes_of(td)
    outward = _travel_from({**td, "locs": locs}, locs.new_zeros(*locs.shape[:-2], 1, dtype=torch.int64))
    home = td["travel_times"][..., 0] if "travel_times" in td else outward
    clock = windows.start_clock(
        locs, td["time_windows"], td["durations"], home, 1.0, td.get("travel_times", locs)
    )
    return clock | {"distances": outward, "way_home": home.contiguous()}
