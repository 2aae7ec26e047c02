"""Compare speed and memory with RL4CO, or show how ours grow with the number of nodes.

Each figure is the median over rounds that alternate the packages, each in a process of its own.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

# Workload, problem, nodes, batch.
COMPARISON = [
    *(("pomo_training", problem, size, 64) for size in (50, 100) for problem in ("tsp", "cvrp")),
    *(("multistart_inference", problem, size, 64) for size in (50, 100) for problem in ("tsp", "cvrp")),
    *(("am_training", problem, 50, 512) for problem in ("tsp", "cvrp")),
    ("greedy_inference", "tsp", 100, 1),
    ("data_loading", "tsp", 50, 512),
]
SCALING = [
    (workload, "tsp", size, 2)
    for workload in ("pomo_training", "multistart_inference")
    for size in (100, 200, 500, 1000)
]


def measure(python: str, package: str, case: tuple, arguments: argparse.Namespace) -> dict[str, float]:
    script = Path(__file__).with_name("workloads.py")
    command = [python, str(script), package, *map(str, case), "--device", arguments.device]
    command += ["--seconds", str(arguments.seconds)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1])


def help_seconds() -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run(
            [Path(sys.executable).with_name("rl4co-like"), "--help"], capture_output=True, check=True
        )
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON", help="the Python of a venv with rl4co==0.7.0")
    parser.add_argument(
        "--scaling", action="store_true", help="100 to 1,000 nodes, in place of the comparison"
    )
    parser.add_argument(
        "--only", default="", help="cases whose name contains this, such as 'pomo_training tsp'"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2.0, help="timed work per round, at least")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    pythons = {"rl4co_like": sys.executable} | ({"rl4co": arguments.peer} if arguments.peer else {})

    columns = [
        f"{package} {figure}" for figure in ("s", "peak MB", "s to first result") for package in pythons
    ]
    print("| Work |", " | ".join(columns + ["Speed-up"] * bool(arguments.peer)), "|")
    print("|---" * (len(columns) + 1 + bool(arguments.peer)) + "|")
    for case in SCALING if arguments.scaling else COMPARISON:
        name = "{} {}{}, batch {}".format(*case)
        if arguments.only not in name:
            continue
        rounds = [
            {package: measure(python, package, case, arguments) for package, python in pythons.items()}
            for _ in range(arguments.rounds)
        ]
        seconds, peaks, firsts = (
            [statistics.median(each[package][figure] for each in rounds) for package in pythons]
            for figure in ("seconds", "peak_bytes", "first_result")
        )
        cells = [f"{value:.3g}" for value in seconds] + [f"{value / 1e6:.0f}" for value in peaks]
        cells += [f"{value:.1f}" for value in firsts] + [
            f"{value / seconds[0]:.1f}x" for value in seconds[1:]
        ]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    print(f"\nrl4co-like --help: {help_seconds():.2f} s")


if __name__ == "__main__":
    main()
