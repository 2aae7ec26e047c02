"""Vehicle routing with split deliveries."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import as_rows, first_true, keep_rows
from rl4co_like.envs.common.validation import require_actions
from rl4co_like.envs.routing.cvrp import CVRPEnv, CVRPGenerator
from rl4co_like.envs.routing.cvrp.instances import capacity_of, loads_of
from rl4co_like.envs.routing.cvrp.rules import CapacitatedEnv
from rl4co_like.envs.routing.loads import carry, negligible, rounding_of_loads
from rl4co_like.envs.routing.route_checks import refuse
from rl4co_like.envs.routing.vehicles import with_depot

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SDVRPGenerator(CVRPGenerator):
    """As `CVRPGenerator`, but a demand may be above the capacity."""

    splits_demands = True


class SDVRPEnv(CapacitatedEnv):
    """As the CVRP, but a visit delivers as much as the vehicle still holds, and customers may be revisited.

    The state adds what is left to deliver, `[N + 1]`, as `demand_with_depot` (a fraction) and `units_left`,
    and `negligible` `[1]`. An episode ends when nothing is left. `served` counts the finished customers.
    """

    name = "sdvrp"
    generator_class = SDVRPGenerator
    splits_demands = True
    state_only_keys = (*CapacitatedEnv.state_only_keys, "demand_with_depot", "units_left", "negligible")

    @classmethod
    def standard_instances(cls, size: int, count: int, random: np.random.RandomState) -> TensorDict:
        """The literature splits the deliveries of the CVRP's test sets."""
        return CVRPEnv.standard_instances(size, count, random)

    def _start(self, instances: State) -> dict[str, Tensor]:
        entries = super()._start(instances)
        units = entries["demand_units"]
        return entries | {
            "units_left": units.clone(),
            "demand_with_depot": (units / entries["capacity"]).float(),
            "negligible": negligible(units, entries["load_limit"], _rounding(instances)),
            "served": (units[..., 1:] == 0).sum(-1, keepdim=True),
        }

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        node, finished, limit = action.unsqueeze(-1), state["done"], state["load_limit"]
        at_customer = node.bool()
        wanted = carry(state["units_left"], state["load"], node, at_customer | finished)
        load = wanted.minimum(limit)
        left = wanted - load
        is_short = left > state["negligible"]
        left *= is_short
        served = state["served"] + (at_customer & ~is_short)
        done = served == state["visited"].shape[-1] - 1
        current = torch.where(finished, state["current_node"], node)
        changes = {
            "current_node": current,
            "load": load,
            "used_capacity": (load / state["capacity"]).float(),
            "units_left": state["units_left"].scatter(-1, node, left),
            "demand_with_depot": state["demand_with_depot"].scatter(
                -1, node, (left / state["capacity"]).float()
            ),
            "visited": state["visited"].scatter(-1, current, 1),
            "served": served,
            "done": done,
        }
        return changes | {"action_mask": self._mask({**state, **changes}, at_customer | done)}

    def compute_mask(self, state: State) -> Tensor:
        return self._mask(state, (state["current_node"] != 0) | ~state["units_left"].any(-1, keepdim=True))

    def _mask(self, state: State, may_return: Tensor) -> Tensor:
        load = state["load"]
        has_room = (state["load_limit"] - load > state["negligible"]) | load.logical_not()
        return with_depot(keep_rows(state["units_left"].bool(), has_room), may_return)

    @classmethod
    def _check_routes(cls, td: State, actions: Tensor) -> None:
        """Every demand is met, and each visit to a customer who has one delivers something."""
        units, limit = loads_of(td)
        actions = require_actions(actions, units.shape[:-1], units.shape[-1])
        least, (delivered, owed) = negligible(units, limit, _rounding(td)), _deliver(units, limit, actions)
        if (idle := (delivered == 0) & (units.gather(-1, actions) > 0)).any():
            index = first_true(idle)
            refuse(
                index[:-1], f"the visit to node {int(actions[index])} at step {index[-1]} delivers nothing"
            )
        if (unmet := (owed > least) | ((owed == units) & (units > 0))).any():
            index = first_true(unmet)
            fault = f"is still owed {float(owed[index]):.12g} of its demand of {float(units[index]):.12g}"
            refuse(index[:-1], f"node {index[-1]} {fault}")

    @classmethod
    def render(cls, td: State, actions: Tensor | None = None, ax: "Axes | None" = None) -> "Axes":
        from rl4co_like.plots.route_marks import mark_splits

        ax = super().render(td, actions, ax)
        if actions is None:
            return ax
        points, nodes = as_rows(cls._nodes(td), 2)[0], as_rows(actions.long(), 1)[0]
        # As in the picture, a route without customers has no number. Column 0 is for steps before the first.
        routes = np.cumsum((nodes != 0) & (np.r_[0, nodes[:-1]] == 0))
        deliveries = np.zeros((len(points), routes[-1] + 1))
        np.add.at(deliveries, (nodes, routes), as_rows(_deliver(*loads_of(td), actions.long())[0], 1)[0])
        return mark_splits(points[1:], deliveries[1:, 1:], ax)


def _deliver(units: Tensor, limit: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    """What each visit delivers, `[*B, T]`, and what is then still owed, `[*B, N + 1]`."""
    owed, room = units.clone(), limit
    delivered = units.new_zeros(actions.shape)
    # What a visit delivers depends on all earlier ones, so only the batch is vectorised.
    for step, node in enumerate(actions.unsqueeze(-1).unbind(-2)):
        amount = owed.gather(-1, node).minimum(room)
        owed.scatter_add_(-1, node, -amount)
        room = torch.where(node == 0, limit, room - amount)
        delivered[..., step : step + 1] = amount
    return delivered, owed


def _rounding(td: State) -> Tensor:
    return rounding_of_loads(td["demand"], capacity_of(td, "vehicle_capacity"))
