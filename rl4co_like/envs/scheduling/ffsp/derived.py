"""RL4CO's further entries of a flexible flow shop's state, which are computed when read."""

from collections.abc import Callable
from typing import ClassVar

from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.features import State
from rl4co_like.envs.scheduling.common import (
    ShopState,
)


def _stage_machine_idx(state: State) -> Tensor:
    """The place, within its stage, of the machine whose turn it is, `[*B]`."""
    return state["machine_idx"] - (state["machine_stage"] < state["stage_idx"].unsqueeze(-1)).sum(-1)


def _time_until(state: State, key: str) -> Tensor:
    return (state[key] - state["time_idx"].unsqueeze(-1)).clamp(min=0)


class FFSPState(ShopState):
    """With RL4CO's further entries. In those, job J stands for waiting."""

    derived: ClassVar[dict[str, Callable[[State], Tensor]]] = {
        "stage_machine_idx": _stage_machine_idx,
        "sub_time_idx": lambda state: state["machine_idx"],
        "machine_wait_step": lambda state: _time_until(state, "busy_until"),
        "job_wait_step": lambda state: pad(_time_until(state, "job_ready"), (0, 1)),
        "job_duration": lambda state: pad(state["run_time"], (0, 0, 0, 1)),
    }


class FlatFFSPState(FFSPState):
    """With `flatten_stages`, RL4CO numbers the machines of all stages through."""

    derived: ClassVar = FFSPState.derived | {"stage_machine_idx": lambda state: state["machine_idx"]}
