"""Random episodes of every env, over varied sizes, distributions and options.

A fault is any error, an empty mask, an episode that does not end, a solution that the checker refuses, a
reward that is not finite, or step rewards that do not add up to it. Each is printed with the call that builds
its env, and makes the exit status 1. Results are appended to a file, one env at a time.
"""

import argparse
import faulthandler
import json
import random
import time
from pathlib import Path
from typing import Any

import torch

from rl4co_like.envs import ImprovementEnvBase, RL4COEnvBase, env_names, get_env, get_env_class
from rl4co_like.envs.common.generator import keyword_names
from rl4co_like.envs.routing.mtvrp.variants import PRESETS

MAX_SIZE, MAX_EXACT_FLEET = 50, 10
MOVES = 10
"""The length of an improvement env's episode."""
MAX_STEPS, MAX_SECONDS = 10_000, 600
"""For one batch. The second catches a hang inside a step, and ends the process with a traceback."""
NO_INSTANCES = "never packed into the fleet"
"""Some options leave `cvrpmvc` no solvable instance. Its generator rightly refuses, and a batch is added."""

Choice = list[dict[str, Any]]
"""Sets of arguments, of which each batch draws one."""


def one_of(name: str, *values: Any) -> Choice:
    return [{name: value} for value in values]


def bounds(name: str, *pairs: tuple[float, float]) -> Choice:
    """The defaults, or `min_<name>` and `max_<name>`."""
    return [{}, *({f"min_{name}": lowest, f"max_{name}": highest} for lowest, highest in pairs)]


def distributions(name: str, mean: float) -> Choice:
    key = f"{name}_distribution"
    return [
        *one_of(key, "uniform", "uniform", "center", "corner", mean),
        {key: "normal", f"{name}_mean": mean, f"{name}_std": mean},
        {key: "exponential", f"{name}_rate": 1 / mean},
        {key: "poisson", f"{name}_rate": mean},
    ]


PLACES = [
    *distributions("loc", 0.5),
    {"loc_distribution": "cluster", "n_cluster": 3},
    {"loc_distribution": "mixed", "n_cluster_mix": 2},
    {"loc_distribution": "gaussian_mixture", "num_modes": 3, "cdist": 10},
    {"loc_distribution": "mix_distribution", "n_cluster": 3, "n_cluster_mix": 1},
    {"loc_distribution": "mix_multi_distributions"},
]
PLANE = [PLACES, bounds("loc", (0, 1), (-500, 500), (100, 101), (0, 0.001))]
DEPOTS = one_of("depot_distribution", None, "uniform", "center", "corner")
LOADS = [
    one_of("capacity", None, 20, 27.5, [20, 200], 10**7),
    bounds("demand", (0, 3), (5, 10)),
    distributions("demand", 5),
    one_of("vehicle_capacity", 1, 1, 0.5, 2),
]
PRIZES = [*PLANE, DEPOTS, one_of("penalty_factor", 3, 0.1, 30), one_of("prize_required", 1, 0.1, 5)]
FIRST_TOURS = one_of("init_sol_type", "random", "greedy")
SHOP_MASKS = [*one_of("schedules", "non-delay", "active", "any"), {"mask_no_ops": False}]
SHOPS = [
    one_of("stepwise_reward", False, True),
    one_of("check_mask", False, True),
    one_of("num_machines", 1, 2, 3, 5),
    bounds("processing_time", (1, 1), (1, 3), (1, 10**7)),
]
GRAPHS = [
    *one_of("edge_probability", 0, 0.05, 0.15, 0.5, 1),
    *({"graph_type": "barabasi_albert", "edges_per_node": edges} for edges in (1, 4)),
]
WEIGHTS = distributions("weight", 0.5)

WINDOWS = [
    PLACES,
    DEPOTS,
    *LOADS,
    one_of("scale", False, True),
    one_of("max_time", 480, 213, [230, 3400]),
    one_of("service_share", 0, [0, 0.5]),
    one_of("window_share", None, [0.001, 1]),
    one_of("unconstrained_share", 0, [0, 1]),
]
CHOICES: dict[str, list[Choice]] = {
    "tsp": PLANE,
    "shpp": PLANE,
    "atsp": [
        one_of("structures", "random", "closed", "euclidean", "crane", ["random", "euclidean", "crane"]),
        one_of("tmat_class", False, True),
        bounds("dist", (1, 10**6)),
        distributions("dist", 0.5),
    ],
    "op": [
        *PLANE,
        DEPOTS,
        one_of("prize_type", "dist", "unif", "const"),
        one_of("max_length", None, None, 0, 2, [0, 20]),
        distributions("prize", 1),
    ],
    "pctsp": PRIZES,
    "spctsp": PRIZES,
    "pdp": [*PLANE, DEPOTS, one_of("force_start_at_depot", False, True)],
    "mpdp": [*PLANE, one_of("objective", "minmax", "minsum"), bounds("num_agents", (1, 1), (1, 60))],
    "mtsp": [*PLANE, one_of("cost_type", "minmax", "sum"), bounds("num_agents", (1, 1), (1, 60))],
    "svrp": [
        *PLANE,
        DEPOTS,
        one_of("allow_idle", False, True),
        one_of("tech_costs", [1, 2, 3], [1], [5, 0, 1, 1, 2.5]),
        bounds("skill", (0, 0), (4, 4)),
    ],
    "mdcpdp": [
        *PLANE,
        DEPOTS,
        one_of("reward_mode", "minmax", "minsum", "lateness", "lateness_square"),
        one_of("problem_mode", "open", "close"),
        one_of("dist_mode", "L1", "L2"),
        one_of("start_mode", "order", "random"),
        one_of("depot_mode", "single", "multiple"),
        one_of("num_agents", 1, 2, 5),
        bounds("capacity", (1, 1), (1, 30)),
        bounds("lateness_weight", (0, 1)),
    ],
    "cvrp": [*PLANE, DEPOTS, *LOADS],
    "sdvrp": [*PLANE, DEPOTS, *LOADS, [{}, {}, {"capacity": 7}]],
    "cvrpmvc": [*PLANE, DEPOTS, *LOADS, one_of("exact", False, False, False, True)],
    "cvrptw": WINDOWS,
    "pcvrptw": [*WINDOWS, one_of("penalty_scale", 0, [0, 9]), one_of("num_vehicles", None, [1, 3])],
    "pdptw": [
        *WINDOWS,
        one_of("max_on_board", 1, 3, 8),
        one_of("pair_spread", 0, [0, 1]),
        one_of("vehicle_cost", None, 0, 2),
    ],
    "hfvrp": [
        *PLANE,
        DEPOTS,
        one_of("num_types", 1, 3, 9),
        one_of("capacity", 9, [1, 12], [20, 40]),
        [
            {},
            {"spare_capacity": [0, 0.5]},
            {"cost_type": "minmax"},
            {"cost_type": "minmax", "reload": False, "spare_capacity": [0, 2]},
        ],
    ],
    "mtvrp": [
        PLACES,
        [*one_of("variant_preset", None, *PRESETS), {"use_combinations": False}, {"subsample": False}],
        one_of("scale_demand", False, True),
        one_of("num_depots", None, None, [1, 6]),
        one_of("max_distance_limit", None, 0.1, 2.8),
        one_of("capacity", None, 9, 27.5, 10**7),
        one_of("backhaul_ratio", 0.2, 0.5, 1),
        [{}, {"speed": 3}, {"speed": 0.3, "max_time": 10}, {"max_time": 3.21, "distance_limit": 2.83}],
    ],
    "jssp": [
        [*SHOP_MASKS, {"schedules": "giffler-thompson"}],
        *SHOPS,
        [{}, {"one2one_ma_map": False, "min_ops_per_job": 1, "max_ops_per_job": 4}],
    ],
    "fjsp": [
        SHOP_MASKS,
        *SHOPS,
        [{"min_ops_per_job": 1, "max_ops_per_job": most} for most in (1, 2, 4)],
        one_of("max_eligible_ma_per_op", None, 1),
        [{}, {"same_mean_per_op": False}, {"time_spread": [0, 1]}],
    ],
    "ffsp": [
        one_of("schedules", "eager", "any"),
        one_of("num_stage", 1, 2, 3),
        one_of("num_machine", 1, 2, 4),
        bounds("time", (1, 2), (1, 4)),
    ],
    "pfsp": [one_of("num_machines", 1, 2, 5, 20), bounds("processing_time", (1, 1), (1, 10**7))],
    "smtwtp": [
        bounds("time_span", (0, 0), (0, 1000)),
        bounds("job_weight", (0, 0), (1, 10)),
        bounds("process_time", (0, 0), (1, 100)),
    ],
    "rcpsp": [
        one_of("num_resources", 1, 4),
        one_of("network_complexity", 0, 2, 20),
        one_of("resource_strength", 0, 0.3, 1),
        bounds("duration", (1, 1), (1, 10**5)),
    ],
    "flp": PLANE,
    "mcp": [bounds("size", (1, 1), (1, 20)), bounds("weight", (0, 1), (1, 10**7)), distributions("size", 5)],
    "mis": [GRAPHS, bounds("weight", (0, 1), (1, 100)), WEIGHTS],
    "max_cut": [GRAPHS, bounds("weight", (1, 1), (-1, 1)), WEIGHTS],
    "graph_coloring": [GRAPHS],
    "knapsack": [one_of("capacity", None, 1, 3.3, 100), WEIGHTS, distributions("value", 0.5)],
    "bin_packing": [
        one_of("capacity", 150, 100, 1000),
        bounds("weight", (0, 100), (25, 50), (1, 1)),
        distributions("weight", 50),
    ],
    "tsp_kopt": [*PLANE, FIRST_TOURS, one_of("k_max", 2, 2, 3, 4, 6), one_of("max_steps", MOVES)],
    "cvrp_ruin_recreate": [*PLANE, DEPOTS, *LOADS, one_of("num_removed", 1, 4), one_of("max_steps", MOVES)],
    "cvrptw_ruin_recreate": [*WINDOWS, one_of("num_removed", 1, 4), one_of("max_steps", MOVES)],
    "pdp_ruin_repair": [*PLANE, DEPOTS, FIRST_TOURS, one_of("max_steps", MOVES)],
}


def draw_arguments(name: str, index: int, seed: int) -> dict[str, Any]:
    """For `get_env`. Sizes take turns, and every option is drawn."""
    chance, env_class, drawn = random.Random(f"{name} {index} {seed}"), get_env_class(name), {}
    for choice in CHOICES[name]:
        drawn |= chance.choice(choice)
    size = 1 + index % (MAX_EXACT_FLEET if drawn.get("exact") else MAX_SIZE)
    own = {key: drawn.pop(key) for key in sorted(keyword_names(env_class, RL4COEnvBase) & drawn.keys())}
    return own | {"generator_params": env_class.size_arguments(size) | drawn, "seed": chance.getrandbits(31)}


def play(env: RL4COEnvBase, count: int) -> int:
    """Play and check `count` episodes, and return how many steps they took in all."""
    makes_moves = isinstance(env, ImprovementEnvBase)
    start = state = env.reset(env.generate(count))
    actions, rewards, steps = [], [], 0
    while not state["done"].all():
        assert len(actions) < MAX_STEPS, f"an episode has not ended after {MAX_STEPS} steps"
        steps += int((~state["done"]).sum())
        state = env.rand_action(state.copy())
        # An empty mask makes the drawn action illegal. An improvement env's `step` refuses such a move.
        assert makes_moves or state["action_mask"].gather(-1, state["action"][:, None]).all(), "empty mask"
        actions.append(state["action"])
        state = env.step(state)["next"]
        rewards.append(state["reward"])
    if makes_moves:
        env.check_solution_validity(state)
        reward = env.get_reward(start, env.get_best_solution(state))
        rewards.append(env.get_reward(start, env.get_best_solution(start))[:, None])
    else:
        assert state["action_mask"].any(-1).all(), "empty mask in a finished row"
        reward = env.get_reward(start, torch.stack(actions, -1))
    assert reward.isfinite().all(), "a reward is not finite"
    parts = torch.cat(rewards, -1).double()
    error, size = (parts.sum(-1) - reward).abs(), parts.abs().sum(-1)
    # A small tardiness is a difference of large times, so it rounds as the batch's larger rewards do.
    assert (error <= 1e-5 * size + 1e-6 * size.max()).all(), f"step rewards are off by {error.max():.3g}"
    return steps


def soak(name: str, batches: int, batch_size: int, seed: int) -> dict[str, Any]:
    result = {"env": name, "seed": seed, "episodes": 0, "steps": 0, "refusals": 0, "faults": []}
    started = time.process_time()
    index = 0
    while index < batches + min(result["refusals"], batches):
        arguments, index = draw_arguments(name, index, seed), index + 1
        faulthandler.dump_traceback_later(MAX_SECONDS, exit=True)
        try:
            result["steps"] += play(get_env(name, **arguments), batch_size)
            result["episodes"] += batch_size
        except Exception as error:
            if NO_INSTANCES in str(error):
                result["refusals"] += 1
            else:
                result["faults"].append(f"get_env({name!r}, **{arguments}): {type(error).__name__}: {error}")
        finally:
            faulthandler.cancel_dump_traceback_later()
    return result | {"cpu_seconds": round(time.process_time() - started, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", help="default: all")
    parser.add_argument("--batches", type=int, default=200, help="for each env, each with its own options")
    parser.add_argument("--batch-size", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/soak.jsonl"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    print("| Env | Episodes | Steps | Faults | CPU seconds |\n" + "|---" * 5 + "|")
    faults = []
    for name in arguments.envs or env_names():
        result = soak(name, arguments.batches, arguments.batch_size, arguments.seed)
        with arguments.out.open("a") as stream:
            print(json.dumps(result), file=stream)
        counts = " | ".join(f"{count:,}" for count in (result["episodes"], result["steps"]))
        print(f"| `{name}` | {counts} | {len(result['faults'])} | {result['cpu_seconds']} |", flush=True)
        faults += result["faults"]
    raise SystemExit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
