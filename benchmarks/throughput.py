"""Compare speed and memory with RL4CO, or show how ours grow with the number of nodes.

Each side has a process of its own, and the sides take turns. Times and their ratios are medians over those
rounds, so a machine whose speed drifts moves both sides of a ratio alike.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice, repeat
from pathlib import Path
from typing import Any

# Workload, problem, nodes, batch.
COMPARISON = [
    *(("pomo_training", problem, size, 64) for size in (50, 100) for problem in ("tsp", "cvrp")),
    *(("pomo_training", problem, 50, 64) for problem in ("mtvrp", "cvrptw", "op", "pdp")),
    *((name, "tsp", 50, 64) for name in ("own_context", "own_decoder")),
    # With any dynamic embedding, RL4CO copies its cache for each start and step, so the batch is smaller.
    *((name, "tsp", 50, 8) for name in ("own_context_and_zeros", "own_env_and_encoder", "own_dynamic")),
    ("matnet_training", "atsp", 20, 64),
    ("l2d_training", "jssp", 10, 64),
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


def measure(side: str, case: tuple, arguments: argparse.Namespace) -> Iterator[dict[str, float]]:
    """Each round's figures of `rl4co_like`, `rl4co` or the `checkout`: NaN for what the last cannot run."""
    python, package = (arguments.peer, side) if side == "rl4co" else (sys.executable, "rl4co_like")
    script = Path(__file__).resolve().with_name("workloads.py")
    command = [python, str(script), package, *map(str, case), "--device", arguments.device]
    command += ["--seconds", str(arguments.seconds)]
    command += ["--bf16"] * arguments.bf16 + ["--processor-time"] * arguments.processor_time
    source = {"rl4co_like": script.parents[1], "checkout": arguments.checkout, "rl4co": ""}[side]
    environment = os.environ | {"PYTHONPATH": str(source)}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(command, stderr=errors, env=environment, **pipes) as worker:
            while worker.stdin and worker.stdout:
                print(file=worker.stdin, flush=True)
                if not (answer := next((line for line in worker.stdout if line.startswith('{"')), None)):
                    break
                yield json.loads(answer)
        errors.seek(0)
        message = errors.read()
    if side != "checkout":
        sys.exit(f"{' '.join(command)} failed:\n{message}")
    print("The checkout failed:", *message.splitlines()[-1:], file=sys.stderr)
    yield from repeat(dict.fromkeys(("seconds", "peak_bytes", "first_result"), math.nan))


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
    parser.add_argument("--checkout", type=Path, help="another checkout of this package, such as a release")
    parser.add_argument("--bf16", action="store_true", help="mixed precision on a CPU")
    parser.add_argument("--processor-time", action="store_true", help="on one thread, for a busy machine")
    arguments = parser.parse_args()
    if arguments.checkout and not (arguments.checkout / "rl4co_like").is_dir():
        parser.error(f"{arguments.checkout} holds no rl4co_like folder")
    sides = ["rl4co_like"] + ["rl4co"] * bool(arguments.peer) + ["checkout"] * bool(arguments.checkout)

    columns = [f"{side} {figure}" for figure in ("s", "peak MB", "s to first result") for side in sides]
    columns += [f"Speed-up over {side}" for side in sides[1:]]
    print("| Work |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for case in SCALING if arguments.scaling else COMPARISON:
        name = "{} {}{}, batch {}".format(*case)
        if arguments.only not in name:
            continue
        turns = zip(*(measure(side, case, arguments) for side in sides), strict=True)
        rounds = [dict(zip(sides, each, strict=True)) for each in islice(turns, arguments.rounds)]
        del turns  # Ends the processes.
        seconds, peaks, firsts = (
            [statistics.median(each[side][figure] for each in rounds) for side in sides]
            for figure in ("seconds", "peak_bytes", "first_result")
        )
        cells = [f"{value:.3g}" for value in seconds] + [f"{value / 1e6:.0f}" for value in peaks]
        cells += [f"{value:.1f}" for value in firsts]
        for side in sides[1:]:
            ratio = statistics.median(each[side]["seconds"] / each[sides[0]]["seconds"] for each in rounds)
            cells.append(f"{ratio:.2f}x")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    print(f"\nrl4co-like --help: {help_seconds():.2f} s")


if __name__ == "__main__":
    main()
