"""Gap against training time: the default recipe, its ablation, and RL4CO's POMO.

Each run is appended to a results file and not repeated, so an interrupted command can be given again.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from validation_sets import SETS, validation_set

from rl4co_like import load_policy
from rl4co_like.envs import get_env
from rl4co_like.models.policies.evaluation import best_solutions

POLICY = "model.policy_kwargs"
ABLATION = {
    "default": "",
    "no hints": f"{POLICY}.hints=false",
    "policy gradient": "model.preference_scale=null",
    "no distance bias": f"{POLICY}.distance_bias=false",
    "no skip query": f"{POLICY}.skip_query=false",
    "instance norm": f"{POLICY}.normalization=instance",
    "2 layers": f"{POLICY}.num_encoder_layers=2",
    "128 wide": f"{POLICY}.embed_dim=128 {POLICY}.num_heads=8 {POLICY}.feedforward_hidden=512",
    "batch 64": "model.batch_size=64",
    "learning rate 1e-3": "model.optimizer_kwargs.lr=1e-3",
    "AdamW at 1e-3": "model.optimizer=AdamW model.optimizer_kwargs.lr=1e-3",
    "self-labeling": "model.leader_weight=inf",
    "varied instances": "experiment=routing/varied_{problem}",
}


def run(command: list[Any], threads: int) -> str:
    variables = os.environ | {"OMP_NUM_THREADS": str(threads)}
    result = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return result.stdout


def test_set(problem: str) -> Path:
    return Path(os.environ.get("RL4CO_LIKE_SHARED", "../shared"), f"reference/uniform/{problem}50.npz")


def measure_gap(weights: Path, problem: str, data: Path) -> float:
    """Percent above the reference, by greedy multistart with no augmentation or search."""
    env = get_env(problem)
    instances = env.load_data(data)
    reward = best_solutions(load_policy(weights), env, instances, "multistart")[1]
    return 100 * (-reward / instances["reference_cost"] - 1).mean().item()


def train_ours(job: dict[str, Any], out: Path) -> dict[str, float]:
    problem, seconds = job["problem"], job["seconds"]
    folder = out / "-".join(str(value).replace(" ", "_") for value in job.values())
    command = [sys.executable, "-m", "rl4co_like", "train", f"env={problem}", f"seed={job['seed']}"]
    command += [f"trainer.max_time=00:00:{seconds // 60:02}:{seconds % 60:02}", f"output_dir={folder}"]
    run(
        [*command, "overwrite=true", *ABLATION[job["recipe"]].format(problem=problem).split()], job["threads"]
    )
    if job["study"] == "curve":
        return {"gap": measure_gap(folder, problem, test_set(problem))}
    names = [name for name in SETS if name.startswith(problem)]
    return {name: measure_gap(folder, problem, validation_set(name, out)) for name in names}


def train_peer(job: dict[str, Any], python: str) -> dict[str, float]:
    script = Path(__file__).with_name("peer_learning.py")
    command = [python, script, job["problem"], job["recipe"].split()[-1], job["seconds"], job["seed"]]
    return {"curve": json.loads(run([*command, test_set(job["problem"])], job["threads"]).splitlines()[-1])}


def report(results: list[dict[str, Any]], picture: Path | None) -> None:
    table: dict[tuple, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    curves: dict[tuple, list[float]] = defaultdict(list)
    for result in results:
        job = result["job"]
        if job["study"] == "ablation":
            for name, gap in result["gaps"].items():
                table[job["recipe"], job["seconds"]][name].append(gap)
        else:
            for seconds, gap in result["gaps"].get("curve") or [(job["seconds"], result["gaps"]["gap"])]:
                curves[job["problem"], job["recipe"], seconds, job["threads"]].append(gap)
    for (problem, recipe, seconds, threads), gaps in sorted(curves.items()):
        each = ", ".join(f"{gap:.2f}" for gap in gaps)
        print(
            f"{problem}50, {recipe}, {seconds} s on {threads} threads: {statistics.mean(gaps):.2f}% ({each})"
        )
    for (recipe, seconds), gaps in table.items():
        cells = (f"{statistics.mean(gaps[name]):.2f}" if gaps[name] else "" for name in SETS)
        print(f"| {recipe} ({seconds} s) |", " | ".join(cells), "|")
    if picture is not None:
        plot({key: statistics.mean(gaps) for key, gaps in sorted(curves.items())}, picture)


def plot(points: dict[tuple, float], picture: Path) -> None:
    import matplotlib.pyplot as plt
    from matplotlib.ticker import LogLocator

    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
    for ax, problem in zip(axes, ("tsp", "cvrp"), strict=True):
        for recipe in ("default", "RL4CO tuned", "RL4CO default"):
            line = {key[2]: gap for key, gap in points.items() if key[:2] == (problem, recipe)}
            label = "rl4co_like default" if recipe == "default" else recipe
            if line:
                ax.plot(list(line), list(line.values()), marker="o", label=label)
        ax.set(title=f"{problem.upper()}50", xlabel="Training time (s)", xscale="log", yscale="log")
        ax.set_xticks([10, 30, 100, 300, 600], ["10", "30", "100", "300", "600"])
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
        ax.minorticks_off()
        ax.grid(alpha=0.3)
    axes[0].set_ylabel("Gap (%), greedy multistart")
    axes[1].legend(frameon=False)
    figure.savefig(picture, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["curve", "ablation", "report"])
    parser.add_argument("--seconds", type=int, nargs="+", default=[100])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--threads", type=int, default=2, help="for each run")
    parser.add_argument("--jobs", type=int, default=1, help="runs side by side")
    parser.add_argument("--peer", metavar="PYTHON", help="train RL4CO, with this Python, in place of ours")
    parser.add_argument("--out", type=Path, default=Path("runs/learning"))
    parser.add_argument("--plot", type=Path, help="write the curves to this picture")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    log = arguments.out / "results.jsonl"
    results = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    own = ["RL4CO default", "RL4CO tuned"] if arguments.peer else ["default"]
    recipes = {"curve": own, "ablation": list(ABLATION), "report": []}[arguments.study]
    common = {"study": arguments.study, "threads": arguments.threads}
    jobs = [
        common | {"problem": problem, "recipe": recipe, "seconds": seconds, "seed": seed}
        for seconds in arguments.seconds
        for seed in arguments.seeds
        for recipe in recipes
        for problem in ("tsp", "cvrp")
    ]
    for name in SETS if arguments.study == "ablation" else ():
        validation_set(name, arguments.out)

    def work(job: dict[str, Any]) -> None:
        gaps = train_peer(job, arguments.peer) if arguments.peer else train_ours(job, arguments.out)
        results.append({"job": job, "gaps": gaps})
        with log.open("a") as stream:
            print(json.dumps({"job": job, "gaps": gaps}), file=stream)

    torch.set_num_threads(arguments.threads)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        list(pool.map(work, [job for job in jobs if all(job != result["job"] for result in results)]))
    report(results, arguments.plot)


if __name__ == "__main__":
    main()
