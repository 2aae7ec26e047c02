"""Train each method by its quick recipe on one thread, and follow its gap on instances that it never sees.

Runs are appended to a results file and not repeated, so an interrupted command can be given again.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from improvement import random_moves
from lightning import Callback, Trainer
from omegaconf import OmegaConf
from optima import reference_costs
from tensordict import TensorDict
from torch import Tensor
from training import ProcessorTimer, compose, train_for

from rl4co_like import load_policy
from rl4co_like.envs import ImprovementEnvBase, get_env
from rl4co_like.models.policies.evaluation import best_solutions, own_search
from rl4co_like.models.policies.search import search

TEST_SEED, POINTS, MOVES = 2024, 6, 200
Rewards = Callable[[Any, Any, TensorDict], Tensor]
"""From a policy, its env and instances."""


def decoding(kind: str, **options: Any) -> Rewards:
    return lambda policy, env, instances: best_solutions(policy, env, instances, kind, **options)[1]


def colony(policy: Any, env: Any, instances: TensorDict) -> Tensor:
    return own_search(policy, env, instances)[1]


def plain_colony(policy: Any, env: Any, instances: TensorDict) -> Tensor:
    td, counts = env.reset(instances), (policy.n_ants["test"], policy.n_iterations["test"])
    return policy.colony.run(td, env, policy.inverse_distance(td), *counts)[1]


def rule(policy: Any, env: Any, instances: TensorDict) -> Tensor:
    if isinstance(env, ImprovementEnvBase):
        return env.get_reward(instances, env.first_tours(instances, greedy=True))
    return env.get_reward(instances, env.greedy_solution(env.reset(instances)))


def moves(policy: Any, env: Any, instances: TensorDict, at_random: bool = False) -> Tensor:
    env = get_env(**env.recipe() | {"max_steps": MOVES})
    return (
        -random_moves(env, env.reset(instances)) if at_random else own_search(policy, env, instances, 128)[1]
    )


class Method(NamedTuple):
    experiment: str
    how: str = "greedy"
    rewards: Rewards = decoding("greedy")
    rival: str = "nearest neighbour"
    rival_rewards: Rewards = rule
    instances: int = 128
    seconds: float = 60


ANTS = "the same colony on inverse distance"
METHODS = {
    **{name: Method(f"quick/{name}", seconds=120) for name in ("am", "am_critic", "a2c")},
    **{name: Method(f"quick/{name}") for name in ("ppo", "self_labeling")},
    "ptrnet": Method("quick/ptrnet", seconds=120),
    "ham": Method("quick/ham", seconds=120),
    "ham_rollout": Method("quick/ham_rollout", seconds=360),
    "mdam": Method("quick/mdam", "greedy, best of 3 decoders"),
    "lehd": Method("quick/lehd"),
    "mvmoe": Method("quick/mvmoe", rival="nearest feasible customer", instances=32),
    "pomo": Method("quick/pomo", "every start, 8 symmetries", decoding("multistart", num_augment=8)),
    "reptile": Method("quick/reptile"),
    "symnco": Method(
        "quick/symnco",
        "4 starts, 4 turns",
        decoding("multistart", count=4, num_augment=4, augment_fn="symmetric"),
    ),
    "polynet": Method("quick/polynet", "64 samples of 16 strategies", decoding("sampling", count=64)),
    "deepaco": Method("quick/deepaco", "48 ants, 10 iterations", colony, ANTS, plain_colony),
    "gfacs": Method("quick/gfacs", "48 ants, 10 iterations", colony, ANTS, plain_colony),
    "glop": Method("quick/glop", "10 starts, insertion", decoding("multistart", count=10), instances=32),
    "improve": Method(
        "improvement/quick_tsp",
        f"{MOVES} moves",
        moves,
        "as many random moves",
        partial(moves, at_random=True),
    ),
    **{
        name: Method(f"quick/{name}", f"{MOVES} moves", moves, instances=32, seconds=seconds)
        for name, seconds in (("dact", 180), ("n2s", 90), ("neuopt", 150))
    },
    "matnet": Method("quick/matnet", "every start", decoding("multistart")),
    "l2d": Method("quick/l2d", rival="most work remaining"),
    **{name: Method(f"quick/{name}", rival="most work remaining") for name in ("l2d_ppo", "l2d_attention")},
    "matnet_stages": Method("quick/matnet_stages", rival="shortest processing time", instances=64),
    "self_labeling_jssp": Method("quick/self_labeling_jssp", rival="most work remaining"),
    "deepaco_search": Method(
        "quick/deepaco_search", "16 ants with local search, 3 iterations", colony, ANTS, plain_colony, 32
    ),
}
SEARCHES = ("sampling", "active_search", "eas_emb", "eas_lay")
SEARCH_SIZE, SEARCH_INSTANCES, SEARCH_BUDGET = 50, 32, {"rounds": 30, "count": 48}


class Judge:
    """The mean gap in percent on fixed instances, whose reference costs are kept in `folder`."""

    def __init__(self, env: Any, count: int, folder: Path) -> None:
        self.env, self.instances = env, env.generate(count, seed=TEST_SEED)
        data = next(
            self.instances[key]
            for key in ("locs", "cost_matrix", "proc_times", "run_time")
            if key in self.instances
        )
        self.problem = f"{env.name.removesuffix('_kopt')} {data.shape[1]}"
        # The sum tells apart instances that another generator drew.
        path = folder / f"reference {self.problem} {count} {data.double().sum():.4f}.json"
        if not path.exists():
            path.write_text(json.dumps(reference_costs(env, self.instances).tolist()))
        self.reference = torch.tensor(json.loads(path.read_text()))

    def __call__(self, rewards: Rewards, policy: Any) -> float:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return 100 * (-rewards(policy, self.env, self.instances) / self.reference - 1).mean().item()


class Curve(Callback):
    """Measures the untrained policy, and then at even intervals, with the run's clock stopped."""

    def __init__(self, measure: Callable[[Any], float], seconds: float) -> None:
        self.measure, self.interval = measure, seconds / POINTS
        self.points: list[tuple[float, float]] = []

    def on_train_batch_start(self, trainer: Trainer, module: Any, *rest: Any) -> None:
        timer = next(each for each in trainer.callbacks if isinstance(each, ProcessorTimer))
        if len(self.points) < POINTS and timer.time_elapsed() >= len(self.points) * self.interval:
            started = time.process_time()
            self.points.append((timer.time_elapsed(), self.measure(module.policy)))
            timer.excused += time.process_time() - started


def train_method(name: str, seconds: float | None, folder: Path) -> dict[str, Any]:
    method = METHODS[name]
    seconds = seconds or method.seconds
    config = compose([f"experiment={method.experiment}"])
    env = get_env(**OmegaConf.to_container(config.env, resolve=True) | {"seed": 0})
    judge = Judge(env, method.instances, folder)
    curve = Curve(partial(judge, method.rewards), seconds)
    model, steps = train_for(config, seconds, curve)
    return {
        "problem": judge.problem,
        "steps": steps,
        "curve": [*curve.points, (seconds, judge(method.rewards, model.policy))],
        "rival_gap": judge(method.rival_rewards, model.policy),
    }


def compare_searches(folder: Path) -> dict[str, Any]:
    env, policy = get_env("cvrp", generator_params={"num_loc": SEARCH_SIZE}, seed=0), load_policy("cvrp")
    judge, samples = Judge(env, SEARCH_INSTANCES, folder), SEARCH_BUDGET["rounds"] * SEARCH_BUDGET["count"]
    kinds = {"greedy": decoding("greedy"), "beam": decoding("beam", count=samples)}
    kinds |= {name: lambda *given, name=name: search(*given, name, **SEARCH_BUDGET)[1] for name in SEARCHES}
    kinds["eas_emb, step 0"] = lambda *given: search(*given, optimizer_kwargs={"lr": 0.0}, **SEARCH_BUDGET)[1]
    rows = {}
    for name, rewards in kinds.items():
        started = time.process_time()
        rows[name] = (judge(rewards, policy), (time.process_time() - started) / SEARCH_INSTANCES)
    return {"rows": rows}


def report(runs: dict[str, Any]) -> None:
    print(
        "| Recipe | Problem | Decoding | Seconds | Steps | Gap | Beside it | Its gap |\n" + "|---" * 8 + "|"
    )
    for name, method in METHODS.items():
        if run := runs.get(name):
            seconds, gap = run["curve"][-1]
            print(
                f"| `{method.experiment}` | {run['problem']} | {method.how} | {seconds:g} | "
                f"{run['steps']:,} | {gap:.2f}% | {method.rival} | {run['rival_gap']:.2f}% |"
            )
    if "search" in runs:
        print("\n| Search | Gap | Seconds per instance |\n|---|---|---|")
        for name, (gap, seconds) in runs["search"]["rows"].items():
            print(f"| `{name}` | {gap:.2f}% | {seconds:.2f} |")


def plot(runs: dict[str, Any], path: Path) -> None:
    import matplotlib.pyplot as plt

    trained = {name: runs[name] for name in METHODS if name in runs}
    problems = list(dict.fromkeys(run["problem"] for run in trained.values()))
    figure, (axes,) = plt.subplots(1, len(problems), figsize=(13, 4), squeeze=False, layout="constrained")
    for problem, ax in zip(problems, axes, strict=True):
        own = {name: run for name, run in trained.items() if run["problem"] == problem}
        for name, run in own.items():
            ax.plot(*zip(*run["curve"], strict=True), marker=".", label=name)
        name, run = next(iter(own.items()))
        ax.axhline(run["rival_gap"], color="grey", linestyle=":", label=METHODS[name].rival)
        ax.set(title=problem, xlabel="seconds of one core", xlim=0, ylim=0)
        ax.legend(fontsize=7, ncols=1 + len(own) // 6, loc=(0.1, 0.53) if len(own) > 5 else "best")
    axes[0].set_ylabel("gap, %")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", help=f"default: all of {', '.join(METHODS)}, search")
    parser.add_argument("--cpu-seconds", type=float, help="of training (default: 60 or 120, by method)")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/methods"))
    parser.add_argument("--plot", type=Path, help="a picture of the curves")
    arguments = parser.parse_args()
    if unknown := set(arguments.methods) - {*METHODS, "search"}:
        parser.error(f"unknown methods: {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)
    arguments.out.mkdir(parents=True, exist_ok=True)
    results = arguments.out / "results.jsonl"
    results.touch()

    def recorded() -> dict[str, Any]:
        return {run["name"]: run for run in map(json.loads, results.read_text().splitlines())}

    for name in arguments.methods or [*METHODS, "search"]:
        if name not in recorded():
            measure = (
                compare_searches if name == "search" else partial(train_method, name, arguments.cpu_seconds)
            )
            line = json.dumps({"name": name, **measure(arguments.out)})
            with results.open("a") as stream:
                print(line, file=stream)
    report(recorded())
    if arguments.plot:
        plot(recorded(), arguments.plot)


if __name__ == "__main__":
    main()
