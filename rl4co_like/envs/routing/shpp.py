"""The shortest Hamiltonian path problem: from the first city to the last, through all the others."""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.coordinates import in_unit_square
from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.solving import from_numpy, to_numpy
from rl4co_like.envs.common.tensors import as_rows
from rl4co_like.envs.common.validation import reject_where
from rl4co_like.envs.routing.common.base import require_points
from rl4co_like.envs.routing.common.depots import DepotTourFeatures
from rl4co_like.envs.routing.geometry import length_through
from rl4co_like.envs.routing.tsp import TSPGenerator, VisitOnceEnv
from rl4co_like.problems import Instance, RoutingInstance


class SHPPGenerator(TSPGenerator):
    """Draws `locs`, `[*B, N, 2]`, whose first and last rows are the ends of the path."""

    torch_rng_only = True


class SHPPFeatures(DepotTourFeatures):
    """Coordinates, which end a city is, and its distance from the goal; the current city and the goal."""

    node_size = 5
    anchor_count = 2
    scalar_size = 1
    depots = 0
    coordinate_keys = ("locs",)

    def describe(self, state: State) -> list[Tensor]:
        locs = in_unit_square(state["locs"])
        cities = torch.arange(locs.shape[-2], device=locs.device)
        return [cities == 0, cities == cities[-1], torch.linalg.vector_norm(locs - locs[:, -1:], dim=-1)]

    def anchors(self, state: State) -> Tensor:
        return torch.stack([state["current_node"], state["last_node"]], -1)

    def progress(self, state: State) -> list[Tensor]:
        return [state["i"].to(state["locs"].dtype) / state["action_mask"].shape[-1]]


class SHPPEnv(VisitOnceEnv):
    """Each action is the next city: first 0, and last N - 1. The reward is minus the length of the open path.

    Instance: `locs` `[N, 2]`. The state is the TSP's, with `last_node` `[]` and the cities `available` `[N]`.
    """

    name = "shpp"
    generator_class = SHPPGenerator
    features = SHPPFeatures()
    state_only_keys = (*VisitOnceEnv.state_only_keys, "last_node", "available")

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        state = super().initial_state(instances)
        available = state["action_mask"]
        mask = torch.zeros_like(available)
        mask[..., 0] = True
        last = torch.full_like(state["first_node"], mask.shape[-1] - 1)
        return state | {"last_node": last, "available": available, "action_mask": mask}

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        available = state["available"].scatter(-1, action.unsqueeze(-1), False)
        count = available.shape[-1]
        visited = (state["i"] + 1).clamp_(max=count)
        return {
            "current_node": action,
            "i": visited,
            "available": available,
            "action_mask": torch.cat([available[..., :-1], visited >= count - 1], -1),
            "done": visited == count,
        }

    def step_reward(self, state: State, next_state: State) -> Tensor:
        stops = (each["current_node"].unsqueeze(-1) for each in (state, next_state))
        return length_through(state["locs"], *stops).neg_()

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        return -self.path_cost(td, actions.long())

    @classmethod
    def check_solution_validity(cls, td: State, actions: Tensor) -> None:
        """Each city comes once, with city 0 first and city N - 1 last."""
        super().check_solution_validity(td, actions)
        first, last, goal = actions[..., :1], actions[..., -1:], td["locs"].shape[-2] - 1
        reject_where(first != 0, lambda at: f"the path begins at node {int(first[at])}, not at node 0")
        reject_where(last != goal, lambda at: f"the path ends at node {int(last[at])}, not at node {goal}")

    def to_instance(self, state: TensorDict) -> Instance:
        return RoutingInstance(self.name, "shpp", to_numpy(state["locs"]))

    def from_instance(self, instance: Instance) -> TensorDict:
        return from_numpy(locs=require_points(instance, "shpp")[1])

    @staticmethod
    def render(td: State, actions: Tensor | None = None, ax: Any = None) -> Any:
        from rl4co_like.plots.routes import draw_routes

        coordinates = as_rows(td["locs"], 2)[0]
        path = [] if actions is None else as_rows(actions, 1)[0, 1 : len(coordinates)].tolist()
        # The goal is drawn as a depot whose route is empty.
        return draw_routes(coordinates, [path, []], depot=[0, len(coordinates) - 1], open_routes=True, ax=ax)
