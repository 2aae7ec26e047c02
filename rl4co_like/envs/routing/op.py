"""The orienteering problem: the most prize on one tour of limited length."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.generator import STANDARD_COUNT, CountRange
from rl4co_like.envs.common.solving import from_numpy, to_numpy
from rl4co_like.envs.common.tensors import chosen_by, keep_rows, rounding_of
from rl4co_like.envs.common.validation import require_amount_range, require_bounds, require_one_amount
from rl4co_like.envs.routing.common.base import (
    amounts_of,
    lists_depots,
    nodes_of,
    require_customer_amounts,
    require_locations,
    require_points,
)
from rl4co_like.envs.routing.common.checks import require_partial_tour, require_sums_within
from rl4co_like.envs.routing.common.depots import DepotTourEnv, DepotTourFeatures, depot_last, share
from rl4co_like.envs.routing.common.generator import DepotGenerator, half_tour_length
from rl4co_like.envs.routing.geometry import distances_from, leg_lengths
from rl4co_like.errors import require_known
from rl4co_like.kernels.masks import within
from rl4co_like.problems import Instance, RoutingInstance, Solution

PRIZE_TYPES = ("dist", "unif", "const")
_ROUNDINGS = 8
"""By how many roundings a tour may pass the budget, so that an exact fit is always allowed."""


class OPGenerator(DepotGenerator):
    """Draws `depot` `[2]`, `locs` `[N, 2]`, `prize` `[N]` and the budget `max_length` `[]`.

    A prize is 1 (`const`), or hundredths up to 1 that are uniform (`unif`) or grow with the distance from the
    depot (`dist`). It is multiplied by a draw from `prize_distribution`, which by default is 1.
    `max_length=[lowest, highest]` draws one budget per instance, and a list of types one type per call.
    """

    torch_rng_only = True

    def __init__(
        self,
        num_loc: int | Sequence[int] = 20,
        min_loc: float = 0.0,
        max_loc: float = 1.0,
        loc_distribution: Any = "uniform",
        depot_distribution: Any = None,
        min_prize: float = 1.0,
        max_prize: float = 1.0,
        prize_distribution: Any = "uniform",
        prize_type: str | Sequence[str] = "dist",
        max_length: float | Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_loc, min_loc, max_loc, loc_distribution, depot_distribution, **kwargs)
        _prize_types(prize_type)
        self.prize_type, self.max_length = prize_type, max_length
        self.min_prize, self.max_prize = require_bounds("prize", min_prize, max_prize)
        self._budgets = None if max_length is None else require_amount_range("max_length", max_length)
        self.prize_sampler = self.sampler("prize", prize_distribution, min_prize, max_prize)
        self.refuse_unused()
        if max_length is None and isinstance(self.num_loc, int):
            self.max_length = self._half_tour_length(self.num_loc)

    def _draw(self, batch_size: list[int], size: int) -> dict[str, Tensor]:
        entries = super()._draw(batch_size, size)
        prize = self.prize_sampler.sample((*batch_size, size)).float().clamp(min=0)
        kinds = _prize_types(self.prize_type)
        kind = kinds[CountRange("prize_type", [1, len(kinds)]).draw() - 1]
        if kind == "dist":
            prize = prize * _distance_prizes(entries["depot"], entries["locs"])
        elif kind == "unif":
            prize = prize * (torch.randint_like(prize, 1, 101) / 100)
        budgets = self._budgets or (self._half_tour_length(size),) * 2
        return entries | {"prize": prize, "max_length": prize.new_empty(batch_size).uniform_(*budgets)}


class OPFeatures(DepotTourFeatures):
    """Prizes as shares of the largest, and lengths as shares of the budget."""

    node_size = 4
    scalar_size = 2
    has_lengths = True
    length_keys = ("max_length", "tour_length", "exact_length")

    def describe(self, state: State) -> list[Tensor]:
        prize, limits = state["prize"], state["max_length"]
        round_trip = 2 * share(limits[:, :1] - limits, limits[:, :1])
        return [share(prize, prize.amax(-1, keepdim=True)), round_trip.clamp(max=1.5)]

    def progress(self, state: State) -> list[Tensor]:
        """The budget left, and what would remain of it after going home."""
        limits, length = state["max_length"], state["exact_length"]
        budget, limit = limits[..., :1], limits.gather(-1, state["current_node"])
        return [share(budget - length, budget), share(limit - length, budget)]


class OPEnv(DepotTourEnv):
    """Action i collects prize i, and 0 ends the tour. The reward is the sum of the prizes.

    Instance: `depot` `[2]`, `locs` `[N, 2]`, `prize` `[N]`, `max_length` `[]`. In the state `prize` and
    `max_length` are `[N + 1]`, the latter less each node's leg home. It adds `visited` and `action_mask`
    `[N + 1]`; `tour_length` and `current_total_prize` `[]`; `current_node`, the step count `i` and the
    float64 `exact_length` `[1]`.

    As in RL4CO, a first action of 0 is followed by a second.
    """

    name = "op"
    maximise = True
    generator_class = OPGenerator
    features = OPFeatures()
    greedy_rule = "highest prize per distance"
    drawn_amounts = "prize"
    state_only_keys = (
        *DepotTourEnv.state_only_keys,
        *("visited", "tour_length", "exact_length", "current_total_prize"),
    )

    def __init__(
        self,
        generator: Any = None,
        generator_params: Mapping[str, Any] | None = None,
        prize_type: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            generator, generator_params, **kwargs | ({"prize_type": prize_type} if prize_type else {})
        )
        self.prize_type = getattr(self.generator, "prize_type", prize_type)

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        entries = require_locations(td) | {"prize": require_customer_amounts(td, "prize")}
        given = td.copy().set("max_length", _budget(td)) if lists_depots(td) else td
        return entries | {"max_length": require_one_amount(given, "max_length", summed=True).squeeze(-1)}

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        state = super().initial_state(instances)
        locs, mask = state["locs"], state["action_mask"]
        home = distances_from(locs, state["current_node"])
        prize = amounts_of(instances, "prize", mask.shape[-1])
        limits, length = _budget(instances) - home, torch.zeros_like(state["i"], dtype=torch.float64)
        return state | {
            "prize": prize,
            "max_length": limits,
            "visited": torch.zeros_like(mask),
            "tour_length": locs.new_zeros(mask.shape[:-1]),
            "exact_length": length,
            "current_total_prize": prize.new_zeros(mask.shape[:-1]),
            "action_mask": _within_reach(home, length, limits),
        }

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        locs, node = state["locs"], action.unsqueeze(-1)
        at_customer = node.bool()
        distances = distances_from(locs, node)
        length = state["exact_length"] + distances.gather(-1, state["current_node"])
        visited = state["visited"].scatter(-1, node, True)
        reachable = _within_reach(distances, length, state["max_length"])
        mask = keep_rows(reachable.gt_(visited), at_customer)
        mask[..., 0] = True
        return {
            "current_node": node,
            "i": state["i"] + ~state["done"],
            "visited": visited,
            "tour_length": length.squeeze(-1).type_as(locs),
            "exact_length": length,
            "current_total_prize": state["current_total_prize"] + state["prize"].gather(-1, node).squeeze(-1),
            "action_mask": mask,
            "done": state["i"].bool() > at_customer,
        }

    def step_reward(self, state: State, next_state: State) -> Tensor:
        return state["prize"].gather(-1, next_state["current_node"])

    def greedy_priorities(self, state: State) -> Tensor:
        # The ratio as an angle has the same order, and is finite for a node at distance 0.
        distances = distances_from(state["locs"], state["current_node"])
        return depot_last(state["prize"].double().atan2(distances.double()))

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        count = nodes_of(td).shape[-2]
        return (amounts_of(td, "prize", count) * chosen_by(actions, count)).sum(-1)

    @classmethod
    def check_solution_validity(cls, td: State, actions: Tensor) -> None:
        """One tour, which visits no node twice, fits the budget."""
        locs, budget = nodes_of(td), _budget(td)
        require_partial_tour(actions, locs.shape[:-1])
        path = pad(actions.long(), (1, 1))
        # Twice the mask's tolerance, since the mask rounds too.
        tolerance = 2.0**-19 if torch.float32 in (locs.dtype, budget.dtype) else 2.0**-39
        legs, bound = leg_lengths(locs, path).double(), budget.double() * (1 + tolerance)
        require_sums_within(path, legs, bound, budget, "is {} long, above the budget of {}")

    def to_instance(self, state: TensorDict) -> Instance:
        rules = {"scores": to_numpy(state["prize"]), "max_length": state["max_length"][0].item()}
        return RoutingInstance(self.name, "op", to_numpy(state["locs"]), **rules)

    def from_instance(self, instance: Instance) -> TensorDict:
        """The env measures straight lines, so off the plane the budget is scaled by the legs home."""
        routing, points = require_points(instance, "op")
        straight = np.hypot(*(points - points[0]).T).sum()
        true = routing.distances(0, range(routing.size)).sum()
        budget = routing.max_length * (straight / true if true and not routing.is_plane else 1.0)
        prizes = routing.scores[1:] / (routing.scores[1:].max(initial=0) or 1)
        return from_numpy(depot=points[0], locs=points[1:], prize=prizes, max_length=budget)

    def to_solution(self, state: TensorDict, actions: Tensor) -> Solution:
        return [0, *actions[actions != 0].tolist()]

    def to_actions(self, state: TensorDict, solution: Solution) -> Sequence[int]:
        # An orienteer who stays at home chooses the depot twice.
        home = solution.index(0)
        return [*(solution[home + 1 :] + solution[:home] or [0]), 0]

    @classmethod
    def standard_instances(cls, size: int, count: int, random: np.random.RandomState) -> TensorDict:
        # The prizes are rounded down, so they must come from the coordinates in float64.
        depot = torch.from_numpy(random.uniform(size=(max(count, STANDARD_COUNT), 2))[:count])
        locs = torch.from_numpy(random.uniform(size=(count, size, 2)))
        entries = {"depot": depot, "locs": locs, "prize": _distance_prizes(depot, locs)}
        entries["max_length"] = torch.full((count,), half_tour_length(size))
        return TensorDict({key: value.float() for key, value in entries.items()}, batch_size=[count])


def _prize_types(given: Any) -> list[str]:
    kinds = list(given) if isinstance(given, list | tuple) and given else [given]
    for kind in kinds:
        require_known("prize_type", kind, PRIZE_TYPES)
    return kinds


def _distance_prizes(depot: Tensor, locs: Tensor) -> Tensor:
    distances = torch.linalg.vector_norm(locs - depot.unsqueeze(-2), dim=-1)
    return (1 + (share(distances, distances.amax(-1, keepdim=True)) * 99).floor()) / 100


def _budget(td: State) -> Tensor:
    """The budget `[*B, 1]` of instances, or of a state, where it is the depot's limit."""
    return td["max_length"].reshape(*td["locs"].shape[:-2], -1)[..., :1]


def _within_reach(distances: Tensor, length: Tensor, limits: Tensor) -> Tensor:
    """The nodes at `distances`, `[*B, N]`, from which a tour of `length` so far could still get home."""
    spent = length.sub(limits[..., :1], alpha=_ROUNDINGS * rounding_of(distances, limits))
    return within(distances, spent, limits)
