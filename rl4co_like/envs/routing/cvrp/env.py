"""The rules, objective and checker of the CVRP."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.constructive import ConstructiveEnv
from rl4co_like.envs.common.features import Features, State
from rl4co_like.envs.common.samplers import require_number
from rl4co_like.envs.common.standard_sets import draw_standard
from rl4co_like.envs.common.tensors import first_true, name_instance
from rl4co_like.envs.common.validation import require_actions, require_one_visit_each
from rl4co_like.envs.routing.cvrp.generator import CVRPGenerator, standard_capacity
from rl4co_like.envs.routing.cvrp.instances import (
    capacity_of,
    check_instances,
    from_file,
    loads_of,
    nodes_of,
    to_file,
)
from rl4co_like.envs.routing.geometry import leg_length, tour_length
from rl4co_like.envs.routing.solutions import as_rows, join_routes, split_routes, stack_actions
from rl4co_like.errors import InvalidSolutionError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SOLVER_CAPACITY = 2**36
"""The capacity to which fractional demands are scaled for solvers that take integers."""


class CVRPFeatures(Features):
    """Coordinates and each demand's share of a vehicle; the current node; the vehicle's free share."""

    node_size = 3
    scalar_size = 1
    depots = 1
    coordinate_keys = ("locs", "depot")

    def nodes(self, state: State) -> Tensor:
        locs = state["locs"]
        share = torch.nn.functional.pad(state["demand"] / state["vehicle_capacity"], (1, 0))
        return torch.cat([locs, share.to(locs.dtype).unsqueeze(-1)], -1)

    def anchors(self, state: State) -> Tensor:
        return state["current_node"]

    def scalars(self, state: State) -> Tensor:
        return (1 - state["used_capacity"] / state["vehicle_capacity"]).to(state["locs"].dtype)


class CVRPEnv(ConstructiveEnv):
    """Action i serves customer i, and 0 returns to the depot. The reward is minus the length of all routes.

    Instance: `depot` `[2]`, `locs` `[N, 2]`, `demand` `[N]` as a fraction of `capacity` `[1]` (optional).

    In the state `locs` is `[N + 1, 2]`, depot first. It adds `visited` and `action_mask` `[N + 1]`;
    `current_node`, `used_capacity`, `vehicle_capacity` and the count `served` `[1]`; and for exact loads
    `demand_units` `[N + 1]`, `load` and `load_limit` `[1]`, in the units of `capacity`.

    An episode ends once every customer, and the depot, has been chosen. The last leg home is charged whether
    or not a final 0 appears. A finished row's one legal action is 0.
    """

    name = "cvrp"
    generator_class = CVRPGenerator
    features = CVRPFeatures()
    state_only_keys = (
        *("current_node", "used_capacity", "visited", "served", "action_mask"),
        *("demand_units", "load", "load_limit"),
    )

    check_instances = staticmethod(check_instances)
    _from_file = staticmethod(from_file)
    _to_file = staticmethod(to_file)

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        locs = nodes_of(instances)
        column = (*locs.shape[:-2], 1)
        units, limit = loads_of(instances)
        mask = locs.new_ones(locs.shape[:-1], dtype=torch.bool)
        mask[..., 0] = False
        return {
            "locs": locs.contiguous(),
            "capacity": capacity_of(instances, "capacity").contiguous(),
            "vehicle_capacity": capacity_of(instances, "vehicle_capacity").contiguous(),
            "demand_units": units.contiguous(),
            "load_limit": limit.contiguous(),
            "load": limit.new_zeros(column),
            "used_capacity": locs.new_zeros(column, dtype=torch.float32),
            "current_node": locs.new_zeros(column, dtype=torch.int64),
            "served": locs.new_zeros(column, dtype=torch.int64),
            "visited": torch.zeros_like(mask, dtype=torch.uint8),
            "action_mask": mask,
            "done": mask.new_zeros(column),
        }

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        units, finished = state["demand_units"], state["done"]
        node = action.unsqueeze(-1)
        at_customer = node.bool()
        load = units.gather(-1, node).add_(state["load"]).mul_(at_customer | finished)
        visited = state["visited"].scatter(-1, node, 1)
        served = state["served"] + at_customer
        all_served = served == units.shape[-1] - 1
        return {
            "current_node": torch.where(finished, state["current_node"], node),
            "load": load,
            "used_capacity": (load / state["capacity"]).float(),
            "visited": visited,
            "served": served,
            "action_mask": _mask(units, state["load_limit"] - load, visited, at_customer | all_served),
            "done": all_served.logical_and(visited.narrow(-1, 0, 1)),
        }

    def compute_mask(self, state: State) -> Tensor:
        units, visited = state["demand_units"], state["visited"]
        may_return = (state["current_node"] != 0) | visited[..., 1:].bool().all(-1, keepdim=True)
        return _mask(units, state["load_limit"] - state["load"], visited, may_return)

    def step_reward(self, state: State, next_state: State) -> Tensor:
        locs, node = state["locs"], next_state["current_node"]
        leg = leg_length(locs, state["current_node"], node)
        home = leg_length(locs, node, torch.zeros_like(node)) * next_state["done"]
        return torch.where(state["done"], 0.0, -(leg + home))

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        return -_routes_length(td, actions)

    @staticmethod
    def check_solution_validity(td: State, actions: Tensor) -> None:
        """Each customer is served once, and no route carries more than the capacity."""
        *batch, customers = td["demand"].shape
        actions = require_actions(actions, batch, customers + 1)
        require_one_visit_each(actions, customers + 1, first=1)
        units, limit = loads_of(td)
        route = (actions == 0).cumsum(-1)
        loads = units.new_zeros(*batch, int(route[..., -1].max()) + 1)
        overloaded = loads.scatter_add_(-1, route, units.gather(-1, actions)) > limit
        if overloaded.any():
            index = first_true(overloaded)
            row = index[:-1]
            nodes = [node for node in actions[row][route[row] == index[-1]].tolist() if node]
            raise InvalidSolutionError(
                f"{name_instance(row)}: the route from node {nodes[0]} to node {nodes[-1]} carries "
                f"{float(loads[index]):.12g}, above the capacity of {float(limit[row]):.12g}"
            )

    @classmethod
    def standard_instances(cls, size: int, count: int, random: np.random.RandomState) -> TensorDict:
        capacity = torch.full((count, 1), float(standard_capacity(size)))
        entries = {
            "depot": draw_standard(random.uniform, count, 2),
            "locs": draw_standard(random.uniform, count, size, 2),
            "demand": draw_standard(lambda size: random.randint(1, 10, size), count, size) / capacity,
            "capacity": capacity,
        }
        return TensorDict(entries, batch_size=[count])

    @classmethod
    def local_search(  # type: ignore[override]
        cls, td: State, actions: Tensor, *, max_iterations: int | None = None
    ) -> Tensor:
        """Feasible solutions `[*B, T]` that are no longer than the given ones. T may change."""
        from rl4co_like.solvers.cvrp import improve_routes

        cls.check_solution_validity(td, actions)
        improved = []
        for (coordinates, demands, capacity), row in zip(_for_solver(td), as_rows(actions, 1), strict=True):
            routes = split_routes(row.tolist())
            routes = improve_routes(coordinates, demands, capacity, routes, max_iterations=max_iterations)
            improved.append(join_routes(routes))
        return stack_actions(improved, actions.shape[:-1], actions.device)

    @classmethod
    def solve(  # type: ignore[override]
        cls, instances: TensorDict, max_runtime: float, num_procs: int = 1, *, seed: int = 0
    ) -> tuple[Tensor, Tensor]:
        """Solutions `[*B, T]` and their lengths `[*B]`, from `max_runtime` seconds of PyVRP on each."""
        from rl4co_like.solvers.parallel import map_instances
        from rl4co_like.solvers.pyvrp_bridge import solve_cvrp

        seconds = require_number("max_runtime", max_runtime, positive=True)
        checked = check_instances(instances)
        solutions = map_instances(
            partial(solve_cvrp, seconds=seconds, seed=seed), _for_solver(checked), num_procs
        )
        rows = [join_routes(routes) for routes in solutions]
        actions = stack_actions(rows, instances.batch_size, checked["locs"].device)
        cls.check_solution_validity(checked, actions)
        return actions, _routes_length(checked, actions)

    @staticmethod
    def render(td: State, actions: Tensor | None = None, ax: "Axes | None" = None) -> "Axes":
        from rl4co_like.plots.routes import draw_routes

        routes = [] if actions is None else split_routes(as_rows(actions, 1)[0].tolist())
        return draw_routes(as_rows(nodes_of(td), 2)[0], routes, depot=0, ax=ax)


def _mask(units: Tensor, room: Tensor, visited: Tensor, may_return: Tensor) -> Tensor:
    """The unserved customers that fit into `room`, and the depot where `may_return`.

    Every demand fits an empty vehicle, so staying at the depot is needed only once all are served.
    """
    mask = (units <= room).logical_and_(visited.logical_not())
    mask.narrow(-1, 0, 1).copy_(may_return)
    return mask


def _routes_length(td: State, actions: Tensor) -> Tensor:
    return tour_length(nodes_of(td), torch.nn.functional.pad(actions.long(), (1, 0)))


def _for_solver(td: State) -> list[tuple[np.ndarray, np.ndarray, int]]:
    """Each instance's coordinates, whole demands and whole capacity. What fits those fits the instance."""
    units, limit = loads_of(td)
    whole = (units == units.round()).all(-1, keepdim=True)
    # Rounding demands up can never admit an overload, and costs far less than the limit's own tolerance.
    demands = torch.where(whole, units, (units / limit * _SOLVER_CAPACITY).ceil()).long()
    capacity = torch.where(whole, limit, _SOLVER_CAPACITY).long()
    return list(zip(as_rows(nodes_of(td), 2), as_rows(demands, 1), capacity.flatten().tolist(), strict=True))
