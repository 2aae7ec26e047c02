"""Ruin and recreate for the CVRP, with and without time windows."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.improvement import ImprovementEnvBase, edge_lengths
from rl4co_like.envs.common.solving import to_numpy
from rl4co_like.envs.common.specs import TRANSIENT
from rl4co_like.envs.common.validation import reject_where, require_actions
from rl4co_like.envs.routing.common import loads, windows
from rl4co_like.envs.routing.common.base import nodes_of
from rl4co_like.envs.routing.common.depots import split_routes
from rl4co_like.envs.routing.cvrp.env import CapacitatedEnv, CVRPEnv, demands_of
from rl4co_like.envs.routing.cvrp.generator import CVRPGenerator
from rl4co_like.envs.routing.cvrptw import CVRPTWEnv, CVRPTWGenerator
from rl4co_like.errors import InputError, InvalidSolutionError, require_count
from rl4co_like.problems import RoutingInstance, Solution

_SCALED_CAPACITY = 2**36
"""To which fractional demands are scaled and rounded up, since the kernel adds integers."""


class CVRPRuinRecreateEnv(ImprovementEnvBase):
    """The action `[num_removed]` lists customers, which are removed and then reinserted in that order.

    Each goes to its cheapest feasible place, which may be a new route. A shorter list ends in zeros. Of the N
    nodes, 0 is the depot. In a successor list `[N]`, 0 ends a route, and `rec[0]` is 0. A solution is a list
    of the CVRP's actions.
    """

    name = "cvrp_ruin_recreate"
    torch_rng_only = True
    generator_class: ClassVar[Any] = CVRPGenerator
    problem_env: ClassVar[type[CapacitatedEnv]] = CVRPEnv
    """The constructive env whose instances, checker and picture this one shares."""
    has_routes = True
    state_only_keys = (*ImprovementEnvBase.state_only_keys, "demand_units", "load_limit")
    rule_keys = CVRPEnv.rule_keys

    coordinates = staticmethod(nodes_of)

    def __init__(
        self,
        generator: Any = None,
        generator_params: Mapping[str, Any] | None = None,
        num_removed: int = 15,
        **kwargs: Any,
    ) -> None:
        super().__init__(generator, generator_params, **kwargs)
        self.num_removed = self.choice_count = require_count("num_removed", num_removed)

    # Instances.

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        if "travel_times" in td:
            raise InputError(f"{cls.name} measures distances between 'locs': drop 'travel_times'")
        return cls.problem_env.check_instances(td) | cls.check_start(td)

    @classmethod
    def _from_file(cls, td: TensorDict) -> dict[str, Tensor]:
        return cls.problem_env._from_file(td)

    @classmethod
    def _to_file(cls, td: TensorDict) -> dict[str, Tensor]:
        return cls.problem_env._to_file(td)

    @classmethod
    def standard_instances(cls, size: int, count: int, random: Any) -> TensorDict:
        return cls.problem_env.standard_instances(size, count, random)

    def to_instance(self, state: TensorDict) -> RoutingInstance:
        rules = windows.solver_times(state, "durations") if "time_windows" in state else {}
        rules |= {"demands": state["demand_units"].tolist(), "capacity": int(state["load_limit"])}
        return RoutingInstance(self.name, "vrp", to_numpy(state["locs"]), **rules)

    # Solutions.

    def to_solution(self, state: TensorDict, actions: Tensor) -> Solution:
        return split_routes(actions.tolist())

    def to_actions(self, state: TensorDict, solution: Solution) -> Sequence[int]:
        return [node for route in solution if route for node in (*route, 0)]

    @staticmethod
    def to_successors(tours: Tensor) -> Tensor:
        """The successor lists `[*B, N]` of routes `[*B, T]`, between which stands 0."""
        rec = tours.new_zeros(*tours.shape[:-1], int(tours.max()) + 1)
        return rec.scatter_(-1, tours, pad(tours[..., 1:], (0, 1)) * (tours > 0))

    @staticmethod
    def to_tours(rec: Tensor) -> Tensor:
        """The routes `[*B, 2N - 2]` of successor lists, with 0 after each and as padding."""
        last, steps = _follow(rec)
        order = (last * rec.shape[-1] - steps)[..., 1:].argsort(dim=-1, stable=True) + 1
        ends = (rec.gather(-1, order) == 0).long()
        slots = (ends + 1).cumsum(-1) - ends - 1
        return rec.new_zeros(*rec.shape[:-1], 2 * order.shape[-1]).scatter_(-1, slots, order)

    _get_real_solution, _get_linked_list_solution = to_tours, to_successors

    @staticmethod
    def get_costs(coordinates: Tensor, rec: Tensor) -> Tensor:
        """The lengths `[*B]` of all routes."""
        outward = edge_lengths(coordinates, torch.zeros_like(rec)) * (_predecessors(rec) == 0)
        return (edge_lengths(coordinates, rec).double() + outward).sum(-1).to(outward.dtype)

    @classmethod
    def check_tours(cls, td: State, tours: Tensor) -> None:
        cls.problem_env.check_solution_validity(td, tours)

    @classmethod
    def _check_successors(cls, td: State, rec: Tensor, name: str) -> None:
        *batch, count, _ = cls.coordinates(td).shape
        try:
            if rec.shape != (*batch, count):
                raise InvalidSolutionError(f"its shape is {list(rec.shape)}, not {[*batch, count]}")
            tours = cls.to_tours(rec := require_actions(rec, batch, count))
            is_astray = cls.to_successors(tours) != rec
            reject_where(is_astray, lambda at: f"no route can lead from node {at[-1]} to node {int(rec[at])}")
            cls.check_tours(td, tours)
        except InvalidSolutionError as error:
            raise InvalidSolutionError(f"{name!r} is no valid successor list: {error}") from error

    @classmethod
    def render(cls, td: State, actions: Tensor | None = None, ax: Any = None) -> Any:
        """Draw the first instance with the routes `actions`, or else with the state's best."""
        if actions is None and "rec_best" in td:
            actions = cls.get_best_solution(td)
        return cls.problem_env.render(td, actions, ax)

    # Episodes.

    def initial_state(self, instances: TensorDict) -> dict[str, Tensor]:
        """Without `rec_current`, the first routes come of inserting the customers by their numbers."""
        units, limit = loads.exact_loads(*demands_of(instances))
        is_whole, locs = loads.are_whole(units), self.coordinates(instances)
        entries = {
            "demand_units": units.where(is_whole, (units / limit * _SCALED_CAPACITY).ceil()).long(),
            "load_limit": limit.where(is_whole, _SCALED_CAPACITY).clamp(min=1).long(),
        }
        if (rec := instances.get("rec_current", None)) is None:
            alone = torch.zeros_like(entries["demand_units"])
            everyone = alone[..., 1:] + torch.arange(1, alone.shape[-1], device=alone.device)
            state = {**instances, **entries, "locs": locs, "rec_current": alone}
            rec = _reinsert(state, everyone.unsqueeze(-2))[0].squeeze(-2)
        return entries | self._first_entries(locs, rec, _places(rec))

    def choice_rules(self, state: State, chosen: Tensor) -> dict[str, Tensor]:
        nodes = torch.arange(state["rec_current"].shape[-1], device=chosen.device)
        is_depot = (nodes == 0).expand_as(state["rec_current"])
        if chosen.shape[-1] == 0:
            return {"a move must remove a customer": ~is_depot}
        return {
            "a customer can be removed only once": is_depot
            | torch.ones_like(is_depot).scatter(-1, chosen, False),
            "only 0 may follow 0": is_depot | (chosen[..., -1:] > 0),
        }

    def transition(self, state: State, choices: Tensor) -> dict[str, Tensor]:
        moves = choices.masked_fill(state["done"], 0).unsqueeze(-2)
        return self._enter(state, *(each.squeeze(-2) for each in _reinsert(state, moves)))

    def step_to_solution(self, td: TensorDict, solution: Tensor) -> TensorDict:
        self._check_successors(td, solution, "solution")
        rec = td["rec_current"].where(td["done"], solution.long())
        return td.exclude(*TRANSIENT).update(self._enter(td, rec, _places(rec)))

    def _enter(self, state: State, rec: Tensor, places: Tensor) -> dict[str, Tensor]:
        old = state["rec_current"]
        return self._next_entries(
            state, rec, places, (rec != old) | (_predecessors(rec) != _predecessors(old))
        )

    def cost_changes(self, state: State, chosen: Tensor) -> Tensor:
        """It is exact for the move that ends with each option, and so takes time in N squared."""
        rec = state["rec_current"]
        options = torch.arange(rec.shape[-1], device=rec.device) * self.get_action_mask(state, chosen)
        moves = torch.cat([chosen.unsqueeze(-2).expand(*rec.shape, -1), options.unsqueeze(-1)], -1)
        results = _reinsert(state, moves)[0]
        changes = self.get_costs(state["locs"].unsqueeze(-3), results) - state["cost_current"].unsqueeze(-1)
        return changes.masked_fill((results == rec.unsqueeze(-2)).all(-1), torch.inf)


class CVRPTWRuinRecreateEnv(CVRPRuinRecreateEnv):
    """As `CVRPRuinRecreateEnv`, on the instances of `CVRPTWEnv`. Every insertion keeps the time windows."""

    name = "cvrptw_ruin_recreate"
    torch_rng_only = True
    generator_class = CVRPTWGenerator
    problem_env = CVRPTWEnv


def _reinsert(state: State, moves: Tensor) -> tuple[Tensor, Tensor]:
    """The successors and places `[*B, A, N]` after each of `moves`, `[*B, A, c]`. It runs on the CPU."""
    from rl4co_like.envs.routing.ruin_recreate.batch import reinsert

    rec, columns = state["rec_current"], [state["locs"]]
    if "time_windows" in state:
        columns += [state["time_windows"], state["durations"].unsqueeze(-1)]
    sites = torch.cat([column.double() for column in columns], -1)
    amounts = torch.cat([state["load_limit"], state["demand_units"][..., 1:]], -1)
    rows = (each.reshape(-1, *each.shape[rec.dim() - 1 :]) for each in (sites, amounts, rec, moves))
    successors, places = (
        torch.from_numpy(each).reshape(*moves.shape[:-1], -1).to(rec.device)
        for each in reinsert(*(each.numpy(force=True) for each in rows))
    )
    return successors, places


def _predecessors(rec: Tensor) -> Tensor:
    nodes = torch.arange(rec.shape[-1], device=rec.device)
    return torch.zeros_like(rec).scatter_(-1, rec, nodes * (rec > 0))


def _follow(links: Tensor) -> tuple[Tensor, Tensor]:
    """The last customer that `links`, `[*B, N]`, lead each node to, and in how many steps."""
    nodes = torch.arange(links.shape[-1], device=links.device)
    last, steps = links.where(links > 0, nodes), (links > 0).long()
    for _ in range(links.shape[-1].bit_length()):
        last, steps = last.gather(-1, last), steps + steps.gather(-1, last)
    return last, steps


def _places(rec: Tensor) -> Tensor:
    """Each customer's place `[*B, N]` in its route, from 1. The depot has 0."""
    return pad(_follow(_predecessors(rec))[1][..., 1:] + 1, (1, 0))
