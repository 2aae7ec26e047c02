"""What a policy reads of a flexible flow shop."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.features import NO_NODE, Features, State, share_of_largest
from rl4co_like.envs.scheduling.scaling import ratio, saturate, saturate_signed, stack_features


def stage_tables(run_time: Tensor, stages: Tensor) -> dict[str, Tensor]:
    """For each job and machine, `[*B, J, M]`: its shortest time in that stage, and those of later stages."""
    index, times = stages.unsqueeze(-2).expand_as(run_time), run_time.float()
    shortest = torch.zeros_like(times).scatter_reduce(-1, index, times, "amin", include_self=False)
    work = shortest.cumsum(-1)
    return {
        "stage_shortest": shortest.gather(-1, index),
        "work_after": (work[..., -1:] - work).gather(-1, index),
        "time_unit": times.mean((-2, -1)).unsqueeze(-1),
    }


class FFSPFeatures(Features):
    """Nodes are jobs. Actions are described for the machine whose turn it is."""

    node_size = 4
    scalar_size = 4
    dynamic_size = 10
    matrix_size = 2
    starts_anywhere = False

    def nodes(self, state: State) -> Tensor:
        shortest, unit = state["stage_shortest"], state["time_unit"]
        return stack_features(
            share_of_largest(shortest[..., 0] + state["work_after"][..., 0]),
            saturate(shortest[..., 0], unit),
            saturate(shortest[..., -1], unit),
            saturate(state["run_time"].float().mean(-1), unit),
        )

    def matrix(self, state: State) -> Tensor:
        """Each job's time on each machine, and the machine's stage."""
        stages = state["machine_stage"].unsqueeze(-2)
        times = saturate(state["run_time"], state["time_unit"].unsqueeze(-1))
        return stack_features(times, stages / stages[..., -1:].clamp(min=1))

    def action_nodes(self, state: State) -> Tensor:
        location = state["job_location"]
        jobs = torch.arange(location.shape[-1], device=location.device)
        return pad(jobs, (0, 1), value=NO_NODE).expand(*location.shape[:-1], -1)

    def scalars(self, state: State) -> Tensor:
        """The stage's place, its open and its ready jobs per machine, and its share of idle machines."""
        stages, stage = state["machine_stage"], state["stage_idx"].unsqueeze(-1)
        peers = stages == stage
        count = peers.sum(-1, keepdim=True)
        idle = peers & (state["busy_until"] <= state["time_idx"].unsqueeze(-1))
        return stack_features(
            stage / stages[..., -1:].clamp(min=1),
            saturate((state["job_location"] <= stage).sum(-1, keepdim=True), 2 * count),
            saturate(state["action_mask"][..., :-1].sum(-1, keepdim=True), count),
            idle.sum(-1, keepdim=True) / count,
        ).squeeze(-2)

    def dynamic(self, state: State) -> Tensor:
        times, unit, location = state["run_time"], state["time_unit"], state["job_location"]
        now, stage, machine = (state[key].unsqueeze(-1) for key in ("time_idx", "stage_idx", "machine_idx"))
        column = machine.unsqueeze(-1).expand(*location.shape, 1)
        here, shortest, after = (
            state[key].gather(-1, column).squeeze(-1).float()
            for key in ("run_time", "stage_shortest", "work_after")
        )
        columns = torch.arange(times.shape[-1], device=times.device)
        # Idle machines before this one have let their turn pass, and get the next one time unit later.
        free_in = (state["busy_until"] - now).maximum(columns < machine).float()
        far = 100 * unit

        def soonest_end(delays: Tensor, machines: Tensor) -> Tensor:
            return (times + delays).where(machines.unsqueeze(-2), far.unsqueeze(-1)).amin(-1)

        others = (state["machine_stage"] == stage) & (columns != machine)
        elsewhere = soonest_end(free_in.unsqueeze(-2), others)
        onward = soonest_end(
            (free_in.unsqueeze(-2) - here.unsqueeze(-1)).relu(), state["machine_stage"] == stage + 1
        )
        ready, arrives_in = state["action_mask"][..., :-1], (state["job_ready"] - now).clamp(min=0)
        coming = (location == stage) & ~ready
        best_coming = (arrives_in + here).where(coming, far).amin(-1, keepdim=True)
        longest = (arrives_in + shortest + after).where(location <= stage, 0).amax(-1, keepdim=True)
        jobs = stack_features(
            saturate(here, unit),
            saturate(here - shortest, unit),
            saturate_signed(here - elsewhere, unit / 2),
            saturate(here - here.where(ready, far).amin(-1, keepdim=True), unit),
            saturate_signed(here - best_coming, unit / 2),
            saturate(onward, unit) * (after > 0),
            ratio(after, longest).clamp(max=1),
            saturate_signed(here + after - longest, unit),
            saturate(now - state["job_ready"], unit),
            torch.zeros_like(here),
        )
        # Waiting shows the least that any ready job has of each: it pays when even that is much.
        waiting = jobs[..., :-1].where(ready.unsqueeze(-1), 1).amin(-2, keepdim=True)
        return torch.cat([jobs, pad(waiting, (0, 1), value=1)], -2)
