"""What problems share whose actions choose nodes one by one, each at most once: a subset, or an order."""

import torch
from torch import Tensor

from rl4co_like.envs.common.constructive import ConstructiveEnv
from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import any_in_row, first_true, name_instance, repeat_last
from rl4co_like.envs.common.validation import require_actions
from rl4co_like.errors import InvalidSolutionError

SELECTION_KEYS = ("chosen", "last_action", "i", "action_mask")


class SelectionEnv(ConstructiveEnv):
    """An episode ends when no candidate is left. A finished row's one legal action is its last.

    The state has `chosen` `[N]`, and `last_action` and the number `i` of choices so far, both `[]`.
    """

    def candidates(self, state: State) -> Tensor:
        """The nodes `[*B, N]` that may be chosen next: some of those not yet chosen, by default all."""
        return ~state["chosen"]

    def compute_mask(self, state: State) -> Tensor:
        return self._mask_and_done(state)["action_mask"]

    def pad_actions(self, actions: Tensor, length: int) -> Tensor:
        return repeat_last(actions, length)

    def _begin(self, instances: State, per_node: Tensor, **own: Tensor) -> dict[str, Tensor]:
        """A first state with the env's `own` entries. `per_node` is any tensor of shape `[*B, N]`."""
        entries = own | {
            "chosen": per_node.new_zeros(per_node.shape, dtype=torch.bool),
            "last_action": per_node.new_zeros(per_node.shape[:-1], dtype=torch.int64),
            "i": per_node.new_zeros(per_node.shape[:-1], dtype=torch.int64),
        }
        return entries | self._mask_and_done({**instances, **entries})

    def _choose(self, state: State, action: Tensor, **own: Tensor) -> dict[str, Tensor]:
        """The changes of a transition, given those to the env's `own` entries."""
        changes = own | {
            "chosen": state["chosen"].scatter(-1, action.unsqueeze(-1), True),
            "last_action": action,
            "i": state["i"] + ~state["done"].squeeze(-1),
        }
        return changes | self._mask_and_done({**state, **changes})

    def _mask_and_done(self, state: State) -> dict[str, Tensor]:
        legal, last = self.candidates(state), state["last_action"].unsqueeze(-1)
        done = ~any_in_row(legal)
        return {"action_mask": legal.scatter(-1, last, done | legal.gather(-1, last)), "done": done}


def chosen_by(actions: Tensor, count: int) -> Tensor:
    """Which of `count` nodes occur in `actions` `[*B, T]`, as bool `[*B, count]`."""
    return actions.new_zeros(*actions.shape[:-1], count, dtype=torch.bool).scatter_(-1, actions.long(), True)


def require_subset(actions: Tensor, shape: torch.Size, noun: str) -> Tensor:
    """The chosen nodes, bool of `shape` `[*B, N]`, if `actions` repeat none but their last, as padding."""
    actions = require_actions(actions, shape[:-1], shape[-1])
    # A step is padding if the step before it, and all steps from there on, hold the last action.
    in_last_run = (actions == actions[..., -1:]).flip(-1).cumprod(-1).flip(-1)
    counts = actions.new_zeros(shape).scatter_add_(-1, actions, 1 - in_last_run)
    counts.scatter_add_(-1, actions[..., -1:], in_last_run[..., -1:])
    if counts.max() > 1:
        index = first_true(counts > 1)
        raise InvalidSolutionError(
            f"{name_instance(index[:-1])}: {noun} {index[-1]} is chosen more than once"
        )
    return counts.bool()


def require_order(actions: Tensor, shape: torch.Size, noun: str) -> None:
    """Raise unless `actions` choose each of the nodes `[*B, N]` once."""
    chosen = require_subset(actions, shape, noun)
    if not chosen.all():
        index = first_true(~chosen)
        raise InvalidSolutionError(f"{name_instance(index[:-1])}: {noun} {index[-1]} is never chosen")


def require_subset_size(chosen: Tensor, sizes: Tensor, key: str) -> None:
    """Raise unless each row of `chosen` `[*B, N]` holds as many as the entry `key`, `sizes`, asks for."""
    counts = chosen.sum(-1)
    sizes = sizes.reshape(counts.shape)
    if (counts != sizes).any():
        row = first_true(counts != sizes)
        raise InvalidSolutionError(
            f"{name_instance(row)}: {int(counts[row])} chosen, but {key!r} is {int(sizes[row])}"
        )
