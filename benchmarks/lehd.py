"""A trained LEHD policy beside the shipped start of `solve`, on large uniform instances. Prints a table.

The reference is the search, from the rule.
"""

import argparse
import time
from functools import partial
from statistics import fmean
from typing import Any

import torch

from rl4co_like import load_policy
from rl4co_like.envs import get_env
from rl4co_like.problems import Instance, verify
from rl4co_like.solving import Solver


def lehd_cost(policy: Any, rounds: int, instance: Instance) -> float | None:
    env = policy.env
    state = env.reset(env.from_instance(instance)[None])
    actions = policy.improve(state, rounds=rounds)["actions"][0]
    return verify(instance, env.to_solution(state[0], actions)).cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="of experiment=routing/lehd_tsp or routing/lehd_cvrp")
    parser.add_argument("--size", type=int, default=1000)
    parser.add_argument("--count", type=int, default=6, help="instances")
    parser.add_argument("--rounds", type=int, default=100, help="of LEHD's reconstruction")
    parser.add_argument("--seconds", type=float, default=3, help="of search for each reference")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    policy, start = load_policy(arguments.run).eval(), Solver(time_limit=0)
    env = get_env(policy.env_name, generator_params={"num_loc": arguments.size})
    instances = [env.to_instance(row) for row in env.reset(env.generate(arguments.count, seed=0))]
    search = Solver(use_policy=False, time_limit=arguments.seconds)
    references = [search.solve(each).cost for each in instances]
    methods: dict[str, Any] = {
        "LEHD, greedy": partial(lehd_cost, policy, 0),
        f"LEHD, {arguments.rounds} rounds": partial(lehd_cost, policy, arguments.rounds),
        "The shipped start": lambda instance: start.solve(instance).cost,
    }
    print("| Method | Gap | Seconds for each |\n|---|---|---|")
    for name, cost in methods.items():
        cost(instances[0])  # Loads and compiles.
        began = time.process_time()
        gap = fmean(cost(each) / best - 1 for each, best in zip(instances, references, strict=True))
        print(f"| {name} | {gap:.2%} | {(time.process_time() - began) / len(instances):.1f} |", flush=True)


if __name__ == "__main__":
    main()
