"""Gaps of the shipped weights on the literature's uniform test sets, by multistart with 8 augmentations.

The references are read from the folder in RL4CO_LIKE_SHARED, by default ../shared. Prints a markdown table.
"""

import argparse
import os
import time
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from tensordict import TensorDict

from rl4co_like import load_policy
from rl4co_like.envs import get_env
from rl4co_like.envs.routing.mtvrp.variants import VARIANTS
from rl4co_like.envs.standard_sets import mtvrp_set
from rl4co_like.models.policies.evaluation import best_solutions, gaps_to

REFERENCES = Path(os.environ.get("RL4CO_LIKE_SHARED", "../shared"), "reference")
BASIC = [name for name in VARIANTS if not name.startswith("md") and "vrpm" not in name]
# Each row's problem, size and variants.
ROWS = {
    "tsp100": ("tsp", 100, []),
    "cvrp100": ("cvrp", 100, []),
    "basic50": ("mtvrp", 50, BASIC),
    "basic100": ("mtvrp", 100, BASIC),
    "others50": ("mtvrp", 50, [name for name in VARIANTS if name not in BASIC]),
}


def test_sets(problem: str, size: int, variants: list[str], count: int) -> dict[str, TensorDict]:
    """Each with its `reference_cost`. A uniform set is whole, and a variant's has its first `count`."""
    if not variants:
        return {problem: get_env(problem).load_data(REFERENCES / f"uniform/{problem}{size}.npz")}
    with np.load(REFERENCES / "mtvrp/reference_costs.npz") as stored:
        costs = {name: torch.from_numpy(stored[f"{name}{size}"][:count]) for name in variants}
    return {name: mtvrp_set(f"{name}{size}", count).set("reference_cost", costs[name]) for name in variants}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="default: all")
    parser.add_argument("--count", type=int, default=64, help="instances of each variant, up to 256")
    parser.add_argument("--policy", help="in place of the shipped weights")
    arguments = parser.parse_args()
    print("| Row | Instances | Gap | Seconds for each | By variant |\n|---|---|---|---|---|")
    for row in arguments.rows:
        problem = ROWS[row][0]
        env, policy = get_env(problem), load_policy(arguments.policy or problem)
        sets, began, gaps = test_sets(*ROWS[row], arguments.count), time.perf_counter(), {}
        for name, instances in sets.items():
            reward = best_solutions(policy, env, instances, "multistart", num_augment=8)[1]
            gaps[name] = gaps_to(env, reward, instances["reference_cost"]).mean().item()
        count = sum(map(len, sets.values()))
        each = ", ".join(f"{name} {gap:.2f}" for name, gap in gaps.items() if len(gaps) > 1)
        seconds = (time.perf_counter() - began) / count
        print(f"| {row} | {count} | {fmean(gaps.values()):.2f}% | {seconds:.2f} | {each} |", flush=True)


if __name__ == "__main__":
    main()
