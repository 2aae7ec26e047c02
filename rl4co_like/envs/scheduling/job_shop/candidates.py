"""The options of each job's next operation, `[*B, J, K]`: all that a step looks at."""

import torch
from torch import Tensor

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import rows_of


def at_options(state: State, by_machine: Tensor) -> Tensor:
    """Values `[*B, M]` for the machine of each option, in a shape that broadcasts to `[*B, J, K]`."""
    if state["op_times"].shape[-1] > 1:
        return by_machine.unsqueeze(-2)
    return by_machine.gather(-1, state["op_machine"].gather(-1, state["next_op"])).unsqueeze(-1)


def load_of(state: State, operations: Tensor) -> Tensor:
    """The work `[*B, M]` that `operations`, `[*B, n]`, are expected to bring each machine."""
    loads = rows_of(state["op_loads"], operations)
    if loads.shape[-1] > 1:
        return loads.sum(-2)
    machines = state["op_machine"].gather(-1, operations)
    return loads.new_zeros(state["busy_until"].shape).scatter_add_(-1, machines, loads.squeeze(-1))


def candidates(state: State) -> tuple[Tensor, Tensor]:
    """The earliest start and the duration of each option, `[*B, J, K]`. Ineligible ones last below 0."""
    ready = torch.maximum(state["job_ready"], state["time"].unsqueeze(-1)).unsqueeze(-1)
    starts = torch.maximum(ready, at_options(state, state["busy_until"]))
    return starts, rows_of(state["op_times"], state["next_op"])


def job_bounds(state: State) -> Tensor:
    """When each job would end if it never waited again and had its fastest machines, `[*B, J]`."""
    return state["job_ready"] + state["op_work_left"].gather(-1, state["next_op"])
