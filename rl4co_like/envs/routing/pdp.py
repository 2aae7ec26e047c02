"""The pickup and delivery problem: the shortest tour that visits each pickup before its delivery.

Here and in the MDCPDP, nodes are the depots, then the pickups, then their deliveries in the same order.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.coordinates import in_unit_square
from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.generator import CountRange
from rl4co_like.envs.common.solving import to_numpy
from rl4co_like.envs.common.tensors import as_rows
from rl4co_like.envs.routing.common.base import nodes_of, require_locations
from rl4co_like.envs.routing.common.checks import require_one_tour, require_pickups_first, require_visits
from rl4co_like.envs.routing.common.depots import DepotTourEnv, DepotTourFeatures, with_depot
from rl4co_like.envs.routing.common.generator import DepotGenerator, standard_locations
from rl4co_like.errors import InputError, require_flag, require_known
from rl4co_like.problems import Instance, RoutingInstance, Solution


class PDPGenerator(DepotGenerator):
    """Draws `depot` `[2]` and `locs` `[N, 2]`: N/2 pickups, then their deliveries. An odd N is rounded up."""

    torch_rng_only = True

    def __init__(
        self,
        num_loc: int | Sequence[int] = 20,
        min_loc: float = 0.0,
        max_loc: float = 1.0,
        init_sol_type: str = "random",
        loc_distribution: Any = "uniform",
        depot_distribution: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_loc, min_loc, max_loc, loc_distribution, depot_distribution, **kwargs)
        require_known("init_sol_type", init_sol_type, ("random", "greedy"))
        self.init_sol_type = init_sol_type
        self.refuse_unused()
        if isinstance(self.num_loc, int):
            self.sizes = CountRange("num_loc", round_up_to_pairs(self.num_loc))

    def _draw(self, batch_size: list[int], size: int) -> dict[str, Tensor]:
        return super()._draw(batch_size, round_up_to_pairs(size))


class PDPFeatures(DepotTourFeatures):
    """Each node's kind and its partner, to which the encoder links it; the share of nodes visited."""

    node_size = 7
    scalar_size = 1
    relation_count = 1

    def describe(self, state: State) -> list[Tensor]:
        """Each node's partner and the distance to it; whether it is a pickup; a delivery."""
        locs, partners = in_unit_square(state["locs"]), self._partners(state)
        nodes = torch.arange(len(partners), device=locs.device)
        distance = torch.linalg.vector_norm(locs[:, partners] - locs, dim=-1)
        return [*locs[:, partners].unbind(-1), distance, partners > nodes, partners < nodes]

    def relations(self, state: State) -> Tensor:
        locs = state["locs"]
        links = torch.eye(locs.shape[-2], dtype=locs.dtype, device=locs.device)[self._partners(state)]
        return links.fill_diagonal_(0).expand(len(locs), 1, -1, -1)

    def progress(self, state: State) -> list[Tensor]:
        return [state["i"] / (state["action_mask"].shape[-1] - 1)]

    def _partners(self, state: State, depots: int = 1) -> Tensor:
        """The other end `[N]` of each node's request. A depot is its own partner."""
        nodes = torch.arange(state["locs"].shape[-2], device=state["locs"].device)
        return torch.cat([nodes[:depots], nodes[depots:].roll((len(nodes) - depots) // 2)])


class PDPEnv(DepotTourEnv):
    """Pickup i, from 1 to N/2, comes before delivery i + N/2. The reward is minus the length of the tour.

    Instance: `depot` `[2]`, `locs` `[N, 2]`. The state adds `available` (not yet visited), `to_deliver` (not
    waiting for a pickup) and `action_mask` `[N + 1]`; `current_node` and the number `i` of visits `[1]`.

    With `force_start_at_depot` the first action is 0. Otherwise 0 only pads.
    """

    name = "pdp"
    generator_class = PDPGenerator
    features = PDPFeatures()
    state_only_keys = (*DepotTourEnv.state_only_keys, "available", "to_deliver")

    def __init__(
        self,
        generator: Any = None,
        generator_params: Mapping[str, Any] | None = None,
        force_start_at_depot: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(generator, generator_params, **kwargs)
        self.force_start_at_depot = require_flag("force_start_at_depot", force_start_at_depot)

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        return require_pairs(require_locations(td))

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        state = super().initial_state(instances)
        available = state["action_mask"]
        to_deliver = torch.ones_like(available)
        to_deliver[..., available.shape[-1] // 2 + 1 :] = False
        mask = ~available if self.force_start_at_depot else available & to_deliver
        return state | {"available": available, "to_deliver": to_deliver, "action_mask": mask}

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        node = action.unsqueeze(-1)
        requests = state["available"].shape[-1] // 2
        available = state["available"].scatter(-1, node, False)
        # After the depot or a delivery this marks a node that waits for nothing anyway.
        to_deliver = state["to_deliver"].scatter(-1, node.where(node > requests, node + requests), True)
        visits = state["i"] + node.bool()
        done = visits == 2 * requests
        return {
            "current_node": torch.where(state["done"], state["current_node"], node),
            "i": visits,
            "available": available,
            "to_deliver": to_deliver,
            "action_mask": with_depot(available & to_deliver, done),
            "done": done,
        }

    @classmethod
    def check_solution_validity(cls, td: State, actions: Tensor) -> None:
        """One tour, which may name the depot first, visits each node once and each pickup in time."""
        actions = require_visits(actions, shape := nodes_of(td).shape[:-1])
        require_one_tour(actions[..., 1:])
        require_pickups_first(actions, shape[-1], 1)

    def to_instance(self, state: TensorDict) -> Instance:
        return paired_instance(self.name, state, 1)

    def to_actions(self, state: TensorDict, solution: Solution) -> Sequence[int]:
        return [0] * self.force_start_at_depot + [node for route in solution for node in route]

    @classmethod
    def standard_instances(cls, size: int, count: int, random: np.random.RandomState) -> TensorDict:
        return standard_locations(round_up_to_pairs(size), count, random)

    @classmethod
    def render(cls, td: State, actions: Tensor | None = None, ax: Any = None) -> Any:
        from rl4co_like.plots.route_marks import mark_requests

        return mark_requests(as_rows(nodes_of(td), 2)[0, 1:], super().render(td, actions, ax))


def request_pairs(state: TensorDict) -> np.ndarray:
    """Each pickup and its delivery, `[N / 2, 2]`, in one row of a state."""
    return np.arange(1, len(state["locs"])).reshape(2, -1).T


def paired_instance(name: str, state: TensorDict, vehicles: int) -> RoutingInstance:
    """One row of a state as pairs without loads or windows."""
    return RoutingInstance(
        name, "pdptw", to_numpy(state["locs"]), pairs=request_pairs(state), vehicles=vehicles
    )


def round_up_to_pairs(size: int) -> int:
    return size + size % 2


def require_pairs(locations: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the checked `depot` and `locs` if the customers come in pairs."""
    if (size := locations["locs"].shape[-2]) % 2:
        raise InputError(f"'locs' has {size} rows, but pickups and deliveries come in pairs")
    return locations
