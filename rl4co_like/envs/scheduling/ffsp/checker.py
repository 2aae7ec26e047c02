"""The checker of a flexible flow shop's actions."""

import torch
from torch import Tensor

from rl4co_like.envs.common.validation import reject_where, require_actions
from rl4co_like.envs.scheduling.checks import OVERLAP, PRECEDENCE, require_all_operations, require_in_turn
from rl4co_like.envs.scheduling.common import (
    Schedule,
)


def checked_schedule(run_time: Tensor, stages: Tensor, actions: Tensor) -> Schedule:
    """The schedule `[*B, J, S]`, if `actions` `[*B, T]` take each job through the stages without overlaps.

    Repeats of the last job, after the whole schedule, are padding. No code is shared with the rules.
    """
    *batch, job_count, _ = run_time.shape
    actions = require_actions(actions, batch, job_count + 1)
    stage_count = stages[..., -1:] + 1
    is_extra = (actions < job_count).cumsum(-1) > job_count * stage_count
    actions = actions.masked_fill(is_extra & (actions == actions.roll(1, -1)), job_count)
    jobs = actions.where(actions < job_count, -1)
    require_all_operations(jobs, stage_count.expand(*batch, job_count))
    machines, starts, ends, due_stages = _follow(run_time, stages, actions)
    reject_where(
        (jobs >= 0) & (stages.gather(-1, machines) != due_stages),
        lambda at: (
            f"job {int(jobs[at])} needs stage {int(due_stages[at])} at step {at[-1]}, "
            f"for which machine {int(machines[at])} is not eligible"
        ),
    )
    operations = jobs * stage_count + due_stages
    for groups, fault in ((jobs, PRECEDENCE), (machines.where(jobs >= 0, -1), OVERLAP)):
        require_in_turn(groups.argsort(dim=-1, stable=True), groups, operations, starts, ends, fault)
    steps = actions.argsort(dim=-1, stable=True)[..., : job_count * int(stage_count.max())]
    machines, starts = (each.gather(-1, steps).unflatten(-1, (job_count, -1)) for each in (machines, starts))
    return Schedule(machines, starts.double())


def _follow(run_time: Tensor, stages: Tensor, actions: Tensor) -> Tensor:
    """Each step's machine, start and end, and the stage that its job needs, `[4, *B, T]`.

    Machine m's turn at time t is slot `t * M + m`, and each step takes the first usable slot after the last.
    """
    *batch, job_count, machine_count = run_time.shape
    # Waits are the operations of one more job, which take no time and which no machine asks for.
    passed, left_at = actions.new_zeros(2, *batch, job_count + 1)
    free, slot = actions.new_zeros(*batch, machine_count), actions.new_full((*batch, 1), -1)
    unreached = actions.new_full((*batch, machine_count + 1), 2**62 // machine_count)
    columns, times, steps = torch.arange(machine_count, device=actions.device), run_time.flatten(-2), []
    for job in actions.split(1, -1):
        arrivals = unreached.scatter_reduce(-1, passed[..., :-1], left_at[..., :-1], "amin")
        first_times = arrivals.gather(-1, stages).maximum(free).maximum((slot - columns) // machine_count + 1)
        slot = (first_times * machine_count + columns).amin(-1, keepdim=True)
        start, machine, is_job = slot // machine_count, slot % machine_count, job < job_count
        end = (start + times.gather(-1, job * is_job * machine_count + machine)) * is_job
        steps.append(torch.stack([machine, start, end, passed.gather(-1, job)]))
        passed.scatter_add_(-1, job, torch.ones_like(job))
        left_at.scatter_(-1, job, end)
        free.scatter_reduce_(-1, machine, end, "amax")
    return torch.cat(steps, -1)
