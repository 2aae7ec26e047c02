"""Train RL4CO's POMO, and print `[seconds, gap]` pairs. Runs in RL4CO's venv, for `learning.py`."""

import json
import sys
import time

import numpy as np
import torch
from rl4co.envs import get_env
from rl4co.models import AttentionModelPolicy
from workloads import POMO_POLICY, pomo_loss

SIZE = 50
RECIPES = {"default": (64, 1e-4), "tuned": (8, 3e-4)}
"""Batch size and learning rate. The tuned one also has a warm-up and a linear decay."""


def main(problem: str, recipe: str, seconds: str, seed: str, data: str) -> None:
    env = get_env(problem, generator_params={"num_loc": SIZE}, seed=int(seed))
    policy = AttentionModelPolicy(env_name=problem, **POMO_POLICY)
    (batch, rate), budget = RECIPES[recipe], int(seconds)
    optimizer = torch.optim.Adam(policy.parameters(), rate, weight_decay=1e-6)
    instances, reference = env.load_data(data), torch.from_numpy(np.load(data)["reference_cost"])

    spent, curve = 0.0, []
    for mark in [mark for mark in (10, 30, 100, 300) if mark < budget] + [budget]:
        while spent < mark:
            start = time.perf_counter()
            if recipe == "tuned":
                optimizer.param_groups[0]["lr"] = rate * min(
                    1, (spent + 0.3) / (0.05 * budget), 2 * (1 - spent / budget)
                )
            optimizer.zero_grad()
            pomo_loss(policy, env, env.reset(batch_size=[batch]), SIZE).backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
            optimizer.step()
            spent += time.perf_counter() - start
        with torch.inference_mode():
            out = policy(env.reset(instances.clone()), env, decode_type="multistart_greedy", num_starts=SIZE)
        curve.append([mark, 100 * (-out["reward"].view(SIZE, -1).amax(0) / reference - 1).mean().item()])
    print(json.dumps(curve))


if __name__ == "__main__":
    main(*sys.argv[1:])
