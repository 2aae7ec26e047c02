"""The flexible flow shop: every job passes the same stages, each on one of that stage's machines."""

from collections.abc import Mapping
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import repeat_last, unexpand
from rl4co_like.envs.common.validation import refuse_where, require_entry
from rl4co_like.envs.scheduling.common import (
    Schedule,
    ShopEnv,
    as_reward,
    flow_shop_operations,
    generator_attribute,
)
from rl4co_like.envs.scheduling.ffsp.checker import checked_schedule
from rl4co_like.envs.scheduling.ffsp.derived import FFSPState, FlatFFSPState
from rl4co_like.envs.scheduling.ffsp.features import FFSPFeatures, stage_tables
from rl4co_like.envs.scheduling.ffsp.generator import FFSPGenerator
from rl4co_like.errors import InputError, require_known

_NEVER = 2**62


class FFSPEnv(ShopEnv):
    """At each whole time, the idle machines that have a job ready take turns, in the order of their columns.

    Action j starts job j on that machine, and action J lets the turn pass. The reward is minus the makespan.

    Instance: `run_time` `[J, M]`, and optionally `machine_stage` `[M]`. The state adds the turn's `time_idx`,
    `machine_idx` and `stage_idx` `[]`; `last_action` `[1]`; the next stage `job_location` and `job_ready`
    `[J]`; `busy_until` `[M]`; and the tables of `stage_tables`. Padding repeats the last job, or waits.

    Args:
        schedules: When a turn may pass. "eager": while a job has yet to reach the stage, which may exclude
            the optimum. "any": also while another machine of the stage is busy or has its turn to come.
    """

    name = "ffsp"
    generator_class = FFSPGenerator
    size_key = "num_job"
    features = FFSPFeatures()
    greedy_rule = "shortest processing time"
    state_only_keys = (
        *("time_idx", "machine_idx", "stage_idx", "job_location", "job_ready", "busy_until", "action_mask"),
        *("last_action", "stage_shortest", "work_after", "time_unit"),
    )
    num_stage, num_machine = generator_attribute("num_stage"), generator_attribute("num_machine")
    num_job, num_machine_total = generator_attribute("num_job"), generator_attribute("num_machine_total")
    flatten_stages = generator_attribute("flatten_stages")

    def __init__(
        self,
        generator: Any = None,
        generator_params: Mapping[str, Any] | None = None,
        schedules: str = "eager",
        **kwargs: Any,
    ) -> None:
        super().__init__(generator, generator_params, **kwargs)
        require_known("schedules", schedules, ("eager", "any"))
        self.schedules = schedules
        self.state_class = FlatFFSPState if getattr(self.generator, "flatten_stages", True) else FFSPState

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        times = require_entry(td, "run_time", td.batch_size, ("J", "M"))
        refuse_where((times < 1) | (times != times.long()), td.batch_dims, "'run_time' is not 1, 2, 3, ...")
        # The checker numbers each machine's turn at each time.
        turns = times.double().sum((-2, -1)) * times.shape[-1]
        refuse_where(turns > 2**61, td.batch_dims, "'run_time' adds up to more than the clock can count")
        if "machine_stage" not in td:
            return {"run_time": times.long()}
        stages = require_entry(td, "machine_stage", td.batch_size, times.shape[-1:])
        rises = stages.double().diff(prepend=stages.new_zeros(*td.batch_size, 1).double())
        faulty = ((rises != 0) & (rises != 1)) | (stages[..., :1] != 0)
        refuse_where(faulty, td.batch_dims, "'machine_stage' does not count up from 0")
        refuse_where(
            stages[..., -1] != stages.max(), td.batch_dims, "'machine_stage' has fewer stages than others"
        )
        return {"run_time": times.long(), "machine_stage": stages.long()}

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        state = self._first_turn(instances)
        return state | self._choices(state) | stage_tables(state["run_time"], state["machine_stage"])

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        changes = _take_turn(state, action)
        return changes | self._choices({**state, **changes})

    def _first_turn(self, td: State) -> dict[str, Tensor]:
        *batch, job_count, machine_count = td["run_time"].shape
        times = unexpand(td["run_time"], len(batch)).long().expand(*batch, -1, -1)
        return {
            "run_time": times,
            "machine_stage": self._stages(td).contiguous(),
            "time_idx": times.new_zeros(batch),
            "machine_idx": times.new_zeros(batch),
            "last_action": times.new_full((*batch, 1), job_count),
            "job_location": times.new_zeros(*batch, job_count),
            "job_ready": times.new_zeros(*batch, job_count),
            "busy_until": times.new_zeros(*batch, machine_count),
            "done": times.new_zeros(*batch, 1, dtype=torch.bool),
        }

    def _stages(self, td: State) -> Tensor:
        """`machine_stage`, or else the generator's number of stages, all of one size."""
        if "machine_stage" in td:
            return td["machine_stage"].long()
        times, count = td["run_time"], getattr(self.generator, "num_stage", None)
        if count is None or times.shape[-1] % count:
            raise InputError(
                f"'run_time' has {times.shape[-1]} machines, which num_stage={count} does not divide: "
                "set it in generator_params, or give the key 'machine_stage'"
            )
        stages = torch.arange(count, device=times.device).repeat_interleave(times.shape[-1] // count)
        return stages.expand(*times.shape[:-2], -1)

    def _choices(self, state: State) -> dict[str, Tensor]:
        time, machine = state["time_idx"].unsqueeze(-1), state["machine_idx"].unsqueeze(-1)
        stages, location = state["machine_stage"], state["job_location"]
        stage = stages.gather(-1, machine)
        ready = (location == stage) & (state["job_ready"] <= time)
        may_wait = ((location <= stage) ^ ready).any(-1, keepdim=True)
        if self.schedules == "any":
            is_later = torch.arange(stages.shape[-1], device=stages.device) > machine
            could_serve = (stages == stage) & (is_later | (state["busy_until"] > time))
            may_wait = may_wait | could_serve.any(-1, keepdim=True)
        mask = torch.cat([ready, may_wait > state["done"]], -1)
        mask.scatter_add_(-1, state["last_action"], state["done"])
        return {"stage_idx": stage.squeeze(-1), "action_mask": mask}

    def compute_mask(self, state: State) -> Tensor:
        return self._choices(state)["action_mask"]

    def pre_step(self, td: TensorDict) -> TensorDict:
        """`td` itself. RL4CO's policies call this for the first turn, which `reset` has found already."""
        return td

    def step_reward(self, state: State, next_state: State) -> Tensor:
        makespan = next_state["busy_until"].amax(-1, keepdim=True)
        return makespan.neg_().mul_(next_state["done"] > state["done"]).float()

    def greedy_priorities(self, state: State) -> Tensor:
        times = state["run_time"].take_along_dim(state["machine_idx"][..., None, None], -1).squeeze(-1)
        return pad(-times, (0, 1), value=-_NEVER).double()

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        state = self._first_turn(td)
        for action in actions.long().unbind(-1):
            state |= _take_turn(state, action)
        return as_reward(state["busy_until"].amax(-1), td["run_time"])

    def check_solution_validity(self, td: State, actions: Tensor) -> None:
        """Each job passes each stage once and in order, and no machine runs two at once."""
        self.schedule(td, actions)

    def pad_actions(self, actions: Tensor, length: int) -> Tensor:
        # Not the wait action: actions alone do not tell its number, J.
        return repeat_last(actions, length)

    def schedule(self, td: State, actions: Tensor) -> Schedule:
        """The machine and start of each job in each of the S stages, `[*B, J, S]`."""
        times = unexpand(td["run_time"], td["run_time"].dim() - 2).long().expand_as(td["run_time"])
        return checked_schedule(times, self._stages(td), actions)

    def _operations(self, instance: TensorDict) -> tuple[Tensor, Tensor]:
        return flow_shop_operations(instance["run_time"], self._stages(instance))


def _take_turn(state: State, action: Tensor) -> dict[str, Tensor]:
    """Start the job, or wait, and go straight to the next turn."""
    times, stages = state["run_time"], state["machine_stage"]
    job_count, machine_count = times.shape[-2:]
    time, machine = state["time_idx"].unsqueeze(-1), state["machine_idx"].unsqueeze(-1)
    chosen = action.unsqueeze(-1)
    places, job = (chosen < job_count) > state["done"], chosen.clamp(max=job_count - 1)
    places = places.long()
    # Waiting ends at time 0, which moves no clock.
    end = (time + times.flatten(-2).gather(-1, machine.add(job, alpha=machine_count))) * places
    location = state["job_location"].scatter_add(-1, job, places)
    ready = state["job_ready"].scatter_reduce(-1, job, end, "amax")
    busy = state["busy_until"].scatter_reduce(-1, machine, end, "amax")
    arrivals = busy.new_full((*action.shape, machine_count + 1), _NEVER)
    arrivals.scatter_reduce_(-1, location, ready, "amin")
    had_turn = torch.arange(machine_count, device=times.device) <= machine
    turns = arrivals.gather(-1, stages).maximum(busy).maximum(time + had_turn)
    next_time, next_machine = turns.min(-1, keepdim=True)
    done = next_time == _NEVER
    return {
        "time_idx": time.where(done, next_time).squeeze(-1),
        "machine_idx": machine.where(done, next_machine).squeeze(-1),
        "last_action": state["last_action"].where(state["done"], chosen),
        "job_location": location,
        "job_ready": ready,
        "busy_until": busy,
        "done": done,
    }
