"""Resource-constrained project scheduling: the order in which a project's activities start."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.constructive import SELECTION_KEYS, SelectionEnv
from rl4co_like.envs.common.features import NO_NODE, Features, State, share_of_largest
from rl4co_like.envs.common.generator import Count, CountRange, Generator, require_instance_size
from rl4co_like.envs.common.solving import from_numpy, require_problem, to_numpy
from rl4co_like.envs.common.tensors import first_instance, row_of, rows_of, unexpand
from rl4co_like.envs.common.validation import (
    refuse_where,
    reject_where,
    require_amount_range,
    require_count_bounds,
    require_non_negative,
    require_order,
)
from rl4co_like.envs.scheduling.common import as_reward
from rl4co_like.envs.scheduling.scaling import ratio, saturate, stack_features, time_unit
from rl4co_like.errors import require_count
from rl4co_like.limits import MAX_NUMBER
from rl4co_like.problems import Instance, Solution
from rl4co_like.problems.projects import ProjectInstance


class RCPSPGenerator(Generator):
    """Draws projects after the parameters of PSPLIB, without dummies. Ranges are drawn per instance.

    Args:
        num_activities: A count, or `[lowest, highest]`, drawn once per call.
        num_resources: Renewable resources.
        min_duration: Durations are whole and uniform, from this
        max_duration: up to this.
        min_demand: The same for the demands that are not 0, from this
        max_demand: up to this.
        network_complexity: The mean number of precedences for each activity, as far as they fit.
        resource_factor: The share of the resources that an activity uses. It uses at least one.
        resource_strength: From 0, where a capacity is the largest demand, to 1, where it delays nothing.
    """

    torch_rng_only = True

    num_activities = Count("activities")

    def __init__(
        self,
        num_activities: int | Sequence[int] = 30,
        num_resources: int = 4,
        min_duration: int = 1,
        max_duration: int = 10,
        min_demand: int = 1,
        max_demand: int = 10,
        network_complexity: float | Sequence[float] = (1.5, 2.1),
        resource_factor: float | Sequence[float] = (0.25, 1.0),
        resource_strength: float | Sequence[float] = (0.1, 0.5),
        **unknown: Any,
    ) -> None:
        super().__init__(**unknown)
        self.refuse_unused()
        self.activities = CountRange("num_activities", num_activities)
        self.num_resources = require_count("num_resources", num_resources)
        require_instance_size(self.activities.highest, self.activities.highest + self.num_resources)
        self.min_duration, self.max_duration = require_count_bounds("duration", min_duration, max_duration)
        self.min_demand, self.max_demand = require_count_bounds("demand", min_demand, max_demand)
        self.network_complexity = require_amount_range("network_complexity", network_complexity)
        self.resource_factor = require_amount_range("resource_factor", resource_factor, most=1)
        self.resource_strength = require_amount_range("resource_strength", resource_strength, most=1)

    def _generate(self, batch_size: list[int]) -> TensorDict:
        size, count = self.activities.draw(), self.num_resources
        complexity, factor, strength = (
            torch.empty(*batch_size, 1, 1, dtype=torch.float32).uniform_(*bounds)
            for bounds in (self.network_complexity, self.resource_factor, self.resource_strength)
        )
        chance = (2 * complexity / max(size - 1, 1)).clamp(max=0.3)
        precedence = (torch.rand(*batch_size, size, size, dtype=torch.float32) < chance).triu(1)
        durations = torch.randint(self.min_duration, self.max_duration + 1, (*batch_size, size))
        demands = torch.randint(self.min_demand, self.max_demand + 1, (*batch_size, size, count))
        draws = torch.rand(demands.shape, dtype=torch.float32)
        demands *= (draws < factor) | (draws == draws.amin(-1, keepdim=True))
        # The peak use, if every activity starts as early as its predecessors allow.
        starts = _chain_lengths(precedence.mT, durations) - durations
        since = starts.unsqueeze(-1) - starts.unsqueeze(-2)
        peak = (((since >= 0) & (since < durations.unsqueeze(-2))).double() @ demands.double()).amax(-2)
        largest = demands.amax(-2)
        capacities = largest + (strength.squeeze(-1) * (peak - largest)).round().long()
        entries = {"durations": durations, "demands": demands, "capacities": capacities}
        return TensorDict(entries | {"precedence": precedence}, batch_size)


class RCPSPFeatures(Features):
    """Times in units of the mean duration or the longest chain, and demands as shares of the capacities."""

    node_size = 6
    scalar_size = 3
    dynamic_size = 7
    relation_count = 2
    starts_anywhere = False

    def nodes(self, state: State) -> Tensor:
        durations, unit, shares = state["durations"], _mean_duration(state), _shares(state)
        scarcity = (shares * durations.unsqueeze(-1)).sum(-2, keepdim=True)
        return stack_features(
            saturate(durations, unit),
            share_of_largest(state["tail"].float()),
            shares.mean(-1),
            shares.amax(-1),
            ratio((shares * scarcity).sum(-1), scarcity.sum(-1)),
            saturate(state["precedence"].sum(-1), unit.new_tensor(2)),
        )

    def relations(self, state: State) -> Tensor:
        links = torch.stack([state["precedence"], state["precedence"].mT], 1).float()
        return links / links.sum(-1, keepdim=True).clamp(min=1)

    def anchors(self, state: State) -> Tensor:
        return state["last_action"].where(state["i"] > 0, NO_NODE).unsqueeze(-1)

    def scalars(self, state: State) -> Tensor:
        """The share of activities that has started, of those that may, and the time until all have ended."""
        ahead = state["finish"].amax(-1, keepdim=True) - state["time"]
        shares = (state[key].float().mean(-1, keepdim=True) for key in ("chosen", "action_mask"))
        return stack_features(*shares, saturate(ahead, _mean_duration(state))).squeeze(-2)

    def dynamic(self, state: State) -> Tensor:
        mask, earliest, tail, unit = (
            state["action_mask"],
            state["earliest"],
            state["tail"],
            _mean_duration(state),
        )
        shares = _shares(state)

        def lead(values: Tensor) -> Tensor:
            """How far each value lies above the least of a legal action."""
            return values - values.where(mask, values.amax(-1, keepdim=True)).amin(-1, keepdim=True)

        delay = lead(earliest)
        work_left = (shares * (state["durations"] * ~state["chosen"]).unsqueeze(-1)).sum(-2, keepdim=True)
        return stack_features(
            delay > 0,
            saturate(delay, unit / 2),
            saturate(lead(state["durations"] - tail), 2 * unit),
            saturate(lead(-tail), 2 * unit),
            saturate(state["durations"], unit),
            ratio((shares * work_left).sum(-1), work_left.sum(-1)),
            ratio(tail, work_left.amax(-1) + tail),
        )


class RCPSPEnv(SelectionEnv):
    """Each action starts an activity whose predecessors have started. The reward is minus the makespan.

    It starts as early as precedences and resources allow, but not before the previous one. Every schedule,
    played in the order of its starts, ends no later than it did, so an optimum is reachable.

    Instance: whole `durations` `[N]`, `demands` `[N, R]` and `capacities` `[R]`, and `precedence` `[N, N]`,
    True where the row must end before the column starts. The state adds the last start `time` `[1]` and, all
    `[N]`: `finish`, which is 0 until chosen; the number of predecessors `waiting` to be chosen, and when the
    others are `ready`; the `earliest` start; and the `tail`, the longest chain that begins with the activity.
    """

    name = "rcpsp"
    generator_class = RCPSPGenerator
    size_key = "num_activities"
    features = RCPSPFeatures()
    greedy_rule = "earliest start, then latest finish time"
    state_only_keys = (*SELECTION_KEYS, "time", "finish", "waiting", "ready", "earliest", "tail")

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        def whole(key: str, *shape: int | str) -> Tensor:
            values = require_non_negative(td, key, td.batch_size, shape)
            refuse_where(values != values.long(), td.batch_dims, f"{key!r} is not a whole number")
            total = values.double().sum(td.batch_dims)
            refuse_where(total > MAX_NUMBER, td.batch_dims, f"{key!r} adds up to over {MAX_NUMBER:.0e}")
            return values.long()

        durations, capacities = whole("durations", "N"), whole("capacities", "R")
        size = durations.shape[-1]
        demands = whole("demands", size, capacities.shape[-1]) * (durations > 0).unsqueeze(-1)
        refuse_where(demands > capacities.unsqueeze(-2), td.batch_dims, "'demands' exceeds the capacity")
        precedence = require_non_negative(td, "precedence", td.batch_size, (size, size)).bool()
        depths = _chain_lengths(precedence, torch.ones_like(durations))
        refuse_where(depths > size, td.batch_dims, "'precedence' leads into a cycle")
        return {
            "durations": durations,
            "demands": demands,
            "capacities": capacities,
            "precedence": precedence,
        }

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        durations, precedence = instances["durations"], instances["precedence"]
        own = {key: torch.zeros_like(durations) for key in ("finish", "ready", "earliest")}
        own |= {"time": torch.zeros_like(durations[..., :1]), "waiting": precedence.sum(-2)}
        return self._begin(instances, durations, tail=_chain_lengths(precedence, durations), **own)

    def candidates(self, state: State) -> Tensor:
        return ~state["chosen"] & (state["waiting"] == 0)

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        activity, playing = action.unsqueeze(-1), ~state["done"]
        time = state["earliest"].gather(-1, activity).where(playing, state["time"])
        end = (time + state["durations"].gather(-1, activity)) * playing
        finish = state["finish"].scatter_reduce(-1, activity, end, "amax")
        successors = row_of(state["precedence"], action) & playing
        ready = state["ready"].maximum(successors * end)
        earliest = _first_fit(finish, state["demands"], state["capacities"]).maximum(ready).maximum(time)
        own = {"time": time, "finish": finish, "ready": ready, "earliest": earliest}
        return self._choose(state, action, waiting=state["waiting"] - successors.long(), **own)

    def step_reward(self, state: State, next_state: State) -> Tensor:
        return (state["finish"].amax(-1, keepdim=True) - next_state["finish"].amax(-1, keepdim=True)).float()

    def greedy_priorities(self, state: State) -> Tensor:
        after = (state["tail"] - state["durations"]).double()
        return after / (after.amax(-1, keepdim=True) + 1) - state["earliest"]

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        makespan = (_starts(td, actions) + td["durations"]).amax(-1)
        return as_reward(makespan, makespan)

    @staticmethod
    def check_solution_validity(td: State, actions: Tensor) -> None:
        """Each activity comes once, and after its predecessors. Any such order has a feasible schedule."""
        size = td["durations"].shape[-1]
        require_order(actions, td["durations"].shape, "activity")
        places = actions[..., :size].argsort(-1)
        is_early = td["precedence"].bool() & (places.unsqueeze(-1) > places.unsqueeze(-2))
        reject_where(
            is_early.flatten(-2),
            lambda at: f"activity {at[-1] % size} comes before its predecessor {at[-1] // size}",
        )

    def schedule(self, td: State, actions: Tensor) -> Tensor:
        """Each activity's start, int64 `[*B, N]`, under `actions`, `[*B, T]`, which are checked first."""
        self.check_solution_validity(td, actions)
        return _starts(td, actions)

    def to_instance(self, state: TensorDict) -> ProjectInstance:
        durations, demands, capacities = (
            to_numpy(state[key]) for key in ("durations", "demands", "capacities")
        )
        return ProjectInstance(
            self.name, durations, demands, capacities, np.argwhere(to_numpy(state["precedence"]))
        )

    def from_instance(self, instance: Instance) -> TensorDict:
        project = require_problem(instance, "rcpsp")
        precedence = np.zeros((project.size, project.size), dtype=bool)
        precedence[tuple(project.precedences.T)] = True
        spare = (0, int(not len(project.capacities)))  # A tensor needs a resource, if only an unused one.
        demands, capacities = np.pad(project.demands, ((0, 0), spare)), np.pad(project.capacities, spare)
        return from_numpy(
            durations=project.durations, demands=demands, capacities=capacities, precedence=precedence
        )

    def to_solution(self, state: TensorDict, actions: Tensor) -> Solution:
        return _starts(state, actions).tolist()

    def to_actions(self, state: TensorDict, solution: Solution) -> Sequence[int]:
        return self.to_instance(state).sort_by(solution).tolist()

    def render(self, td: TensorDict, actions: Tensor | None = None, ax: Any = None) -> Any:
        """The activities above the use of the resources. Without actions, the capacities are ignored."""
        from rl4co_like.plots.projects import draw
        from rl4co_like.plots.style import styled_axes

        instance, order = first_instance(td, actions)
        durations, title = instance["durations"], "Each activity as early as its predecessors allow"
        starts = _chain_lengths(instance["precedence"].bool().mT, durations) - durations
        if actions is not None:
            starts = self.schedule(instance, order)
            title = f"Makespan {(starts + durations).max():.10g}"
        return styled_axes(draw(self.to_instance(instance), starts.tolist(), ax), title)


def _chain_lengths(links: Tensor, durations: Tensor) -> Tensor:
    """The longest chain `[*B, N]` that begins with each activity, along `links` `[*B, N, N]`.

    One that runs into a cycle is cut off after N + 1 activities.
    """
    lengths = flat = durations.flatten()
    rows, columns = links.reshape(len(flat), -1).nonzero(as_tuple=True)
    columns = columns + rows - rows % durations.shape[-1]
    for _ in range(durations.shape[-1]):
        before, lengths = lengths, flat.scatter_reduce(0, rows, flat[rows] + lengths[columns], "amax")
        if lengths.equal(before):
            break
    return lengths.reshape(durations.shape)


def _first_fit(finish: Tensor, demands: Tensor, capacities: Tensor) -> Tensor:
    """When enough has ended for each activity to fit, `[*B, N]`. After the last start, use only falls."""
    ends, order = finish.sort(-1, descending=True)
    used = rows_of(demands, order).mT.cumsum(-1).contiguous()
    room = (capacities.unsqueeze(-1) - demands.mT).contiguous()
    may_stay = torch.searchsorted(used, room, right=True).amin(-2)
    return pad(ends, (0, 1)).gather(-1, may_stay)


def _starts(td: State, actions: Tensor) -> Tensor:
    """Each activity's start `[*B, N]`, from the instance alone."""
    durations, capacities, precedence = (
        td["durations"].long(),
        td["capacities"].long(),
        td["precedence"].bool(),
    )
    demands = td["demands"].long() * (durations > 0).unsqueeze(-1)
    finish, time = durations.new_zeros(durations.shape), durations.new_zeros(*durations.shape[:-1], 1)
    for activity in actions[..., : durations.shape[-1]].long().unbind(-1):
        ends, order = finish.sort(-1, descending=True)
        room = (capacities - row_of(demands, activity)).unsqueeze(-2)
        must_end = (rows_of(demands, order).cumsum(-2) > room).any(-1)
        waits = (ends * must_end).maximum(finish * row_of(precedence.mT, activity))
        time, index = time.maximum(waits.amax(-1, keepdim=True)), activity.unsqueeze(-1)
        finish = finish.scatter(-1, index, time + durations.gather(-1, index))
    return finish - durations


def _shares(state: State) -> Tensor:
    """The demands as shares of the capacities, `[*B, N, R]`, with 1 for a batch dimension of starts."""
    dims = state["capacities"].dim() - 1
    demands, capacities = (unexpand(state[key], dims) for key in ("demands", "capacities"))
    return demands / capacities.clamp(min=1).unsqueeze(-2)


def _mean_duration(state: State) -> Tensor:
    return time_unit(state["durations"].sum(-1, keepdim=True), state["durations"].shape[-1])
