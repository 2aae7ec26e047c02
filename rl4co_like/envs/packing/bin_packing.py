"""Bin packing: the fewest bins of one capacity that hold all items."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.constructive import SELECTION_KEYS, SelectionEnv
from rl4co_like.envs.common.features import Features, State, share_of, share_of_largest
from rl4co_like.envs.common.solving import require_problem
from rl4co_like.envs.common.tensors import first_instance, first_true
from rl4co_like.envs.common.validation import refuse_where, reject_where, require_labels, require_order
from rl4co_like.envs.packing import common
from rl4co_like.errors import require_count
from rl4co_like.problems import BinPackingInstance, Instance, Solution


class BinPackingGenerator(common.ItemGenerator):
    """Draws whole `weights` `[N]` and `capacity` `[1]`, by default as in Falkenauer's uniform class."""

    torch_rng_only = True

    def __init__(
        self,
        num_items: int | Sequence[int] = 50,
        min_weight: int = 20,
        max_weight: int = 100,
        weight_distribution: Any = "uniform",
        capacity: int = 150,
        **sampler_arguments: Any,
    ) -> None:
        super().__init__(num_items, max_weight, require_count("capacity", capacity), **sampler_arguments)
        self.weights = self.amounts("weight", weight_distribution, min_weight, max_weight, whole=True)
        self.refuse_unused()


class BinPackingFeatures(Features):
    """Each item's share of a bin; the room it would leave, alone and with the best item to follow it."""

    node_size = 1
    scalar_size = 2
    dynamic_size = 6

    def nodes(self, state: State) -> Tensor:
        return (state["weights"] / state["capacity"]).float().unsqueeze(-1)

    def scalars(self, state: State) -> Tensor:
        left = (~state["chosen"]).float().mean(-1, keepdim=True)
        return torch.cat([(_room(state) / state["capacity"]).float(), left], -1)

    def dynamic(self, state: State) -> Tensor:
        weights, capacity = state["weights"], state["capacity"]
        after = _room(state).to(weights.dtype) - weights
        follow_up = common.best_follow_up(weights, weights * ~state["chosen"], after)
        waste = (after - follow_up).clamp(min=0) / capacity
        # Wastes of a few percent decide the count of bins, so that is where this scale is steep.
        tightness, closes = 1 / (1 + 50 * waste), follow_up == 0
        columns = (
            share_of_largest(weights, state["action_mask"]),
            share_of(after, capacity).relu(),
            tightness,
            closes,
            tightness * closes,
            share_of(10 * waste, torch.ones_like(capacity)),
        )
        return torch.stack([column.float() for column in columns], -1)


class BinPackingEnv(SelectionEnv):
    """Each action puts an item into the open bin. When no item fits any more, the next bin is opened.

    The reward is minus the number of bins. An optimum is reachable, since moving an item into an earlier
    bin where it fits never costs a bin.

    Instance: `weights` `[N]`, and `capacity` `[1]` in their units. The state adds `bins` `[N]`, -1 for an
    item not yet packed; `num_bins` `[1]`; and `load` of the last bin and `load_limit` `[1]`, both float64.
    """

    name = "bin_packing"
    generator_class = BinPackingGenerator
    size_key = "num_items"
    features = BinPackingFeatures()
    greedy_rule = "first-fit decreasing"
    state_only_keys = (*SELECTION_KEYS, "bins", "num_bins", "load", "load_limit")

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        items = common.require_items(td)
        too_heavy = items["weights"] > common.load_limit(items)
        refuse_where(too_heavy, td.batch_dims, "'weights' is above the capacity")
        return items

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        weights, limit = instances["weights"], common.load_limit(instances)
        return self._begin(
            instances,
            weights,
            bins=weights.new_full(weights.shape, -1, dtype=torch.int64),
            num_bins=torch.zeros_like(limit, dtype=torch.int64),
            load=torch.zeros_like(limit),
            load_limit=limit,
        )

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        item = action.unsqueeze(-1)
        weight = state["weights"].gather(-1, item) * ~state["done"]
        opens = weight > state["load_limit"] - state["load"]
        load = state["load"].where(state["done"], state["load"] * ~opens + weight)
        count = (state["num_bins"] + (opens & ~state["done"])).clamp_(min=1)
        bins = state["bins"].scatter(-1, item, count - 1)
        return self._choose(state, action, bins=bins, num_bins=count, load=load)

    def candidates(self, state: State) -> Tensor:
        return ~state["chosen"] & (state["weights"] <= _room(state))

    def step_reward(self, state: State, next_state: State) -> Tensor:
        return (state["num_bins"] - next_state["num_bins"]).float()

    def greedy_priorities(self, state: State) -> Tensor:
        """Filling one bin at a time with the heaviest item that fits gives first-fit decreasing's bins."""
        return state["weights"]

    @staticmethod
    def bins_of(td: State, actions: Tensor) -> Tensor:
        """The bin, from 0, that `actions` `[*B, T]` give each item, `[*B, N]`, or -1 if they omit it.

        In any order, an item that does not fit into the last bin opens the next.
        """
        order, limit = actions.long(), common.allowed_load(td)
        weights = td["weights"].gather(-1, order).double()
        is_padding = torch.zeros_like(order, dtype=torch.bool)
        is_padding[..., 1:] = order.diff() == 0
        opens, load = torch.zeros_like(is_padding), torch.zeros_like(limit)
        for step, weight in enumerate(weights.masked_fill(is_padding, 0).unsqueeze(-2).unbind(-1)):
            opens[..., step : step + 1] = overflows = weight > limit - load
            load = weight.where(overflows, load + weight)
        return order.new_full(td["weights"].shape, -1).scatter_(-1, order, (opens & ~is_padding).cumsum(-1))

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        return -(self.bins_of(td, actions).amax(-1) + 1).float()

    @classmethod
    def check_solution_validity(cls, td: State, actions: Tensor) -> None:
        """Each item is packed once, and no bin that results holds more than the capacity."""
        require_order(actions, td["weights"].shape, "item")
        cls.check_bins(td, cls.bins_of(td, actions))

    @staticmethod
    def check_bins(td: State, bins: Tensor) -> None:
        """Raise `InvalidSolutionError` unless `bins` `[*B, N]`, from any source, are a valid packing."""
        bins = require_labels(bins, "bins", td["weights"].shape)
        reject_where(bins < 0, lambda at: f"item {at[-1]} has no bin")
        weights = td["weights"].double()
        loads = weights.new_zeros(*bins.shape[:-1], int(bins.max()) + 1).scatter_add_(-1, bins, weights)
        reject_where(
            loads > common.allowed_load(td),
            lambda at: (
                f"bin {at[-1]}, with item {first_true(bins[at[:-1]] == at[-1])[0]}, holds {loads[at]:.16g}, "
                f"above the capacity of {td['capacity'][at[:-1]].item():.16g}"
            ),
        )

    def to_instance(self, state: TensorDict) -> Instance:
        return BinPackingInstance(self.name, *common.to_items(state))

    def from_instance(self, instance: Instance) -> TensorDict:
        return common.from_items(require_problem(instance, "bin_packing"))

    def to_solution(self, state: TensorDict, actions: Tensor) -> Solution:
        return self.bins_of(state, actions).tolist()

    def to_actions(self, state: TensorDict, solution: Solution) -> Sequence[int]:
        """Bin by bin, each filled up from the later ones, as the mask requires."""
        (weights, limit), bins = common.to_items(state), np.array(solution)
        is_free, order = np.ones(len(bins), dtype=bool), list[int]()
        for number in np.unique(bins):
            if own := np.flatnonzero(is_free & (bins == number)).tolist():
                order += common.fill_up(weights, limit, own, is_free)
        return order

    @classmethod
    def render(cls, td: TensorDict, actions: Tensor | None = None, ax: Any = None) -> Any:
        from rl4co_like.plots.packing import draw_bins

        instance, order = first_instance(td, actions)
        bins = cls.bins_of(instance, order).numpy()
        return draw_bins(instance["weights"].numpy(), float(instance["capacity"]), bins, ax=ax)


def _room(state: State) -> Tensor:
    """The room `[*B, 1]` for the next item: in the last bin, or in a new one if no item fits into that."""
    limit = state["load_limit"]
    lightest = state["weights"].masked_fill(state["chosen"], torch.inf).amin(-1, keepdim=True)
    room = limit - state["load"]
    return room.where(lightest <= room, limit)
