"""Random flexible flow shops."""

from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDict

from rl4co_like.envs.common.generator import Count, CountRange, Generator, require_instance_size
from rl4co_like.errors import require_count, require_flag


class FFSPGenerator(Generator):
    """Draws `run_time` `[J, M]`, whole and below `max_time`, and gives `machine_stage` `[M]`.

    `num_machine` counts the machines of one stage. It and `num_job` may be `[lowest, highest]`, drawn once
    per call. `flatten_stages` changes no instance: without it, `MatNet` has a network for each stage.
    """

    torch_rng_only = True

    num_job, num_machine = Count("jobs"), Count("machines")

    def __init__(
        self,
        num_stage: int = 2,
        num_machine: int | Sequence[int] = 3,
        num_job: int | Sequence[int] = 4,
        min_time: int = 2,
        max_time: int = 10,
        flatten_stages: bool = True,
        **unknown: Any,
    ) -> None:
        super().__init__(**unknown)
        self.refuse_unused()
        self.num_stage = require_count("num_stage", num_stage)
        self.jobs, self.machines = CountRange("num_job", num_job), CountRange("num_machine", num_machine)
        self.num_machine_total = self.num_stage * self.machines.highest
        require_instance_size(self.jobs.highest, self.num_stage, self.machines.highest)
        self.min_time = require_count("min_time", min_time)
        self.max_time = require_count("max_time", max_time, minimum=min_time + 1)
        self.flatten_stages = require_flag("flatten_stages", flatten_stages)

    def _generate(self, batch_size: list[int]) -> TensorDict:
        stages = torch.arange(self.num_stage).repeat_interleave(self.machines.draw())
        times = torch.randint(self.min_time, self.max_time, (*batch_size, self.jobs.draw(), len(stages)))
        return TensorDict({"run_time": times, "machine_stage": stages.repeat(*batch_size, 1)}, batch_size)
