"""Kill training runs at random moments, resume them, and compare their results with an uninterrupted run's.

    python benchmarks/kills.py [--kills 20] [--in-writes 5] [--seed 0] [KEY=VALUE...]

The reference is the command in a process of its own. The others are forked with the imports done.
"""

import argparse
import csv
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUN = [
    *("env=cvrp", "env.generator_params.num_loc=[8,12]", "transform=symmetry", "model=am", "seed=1"),
    *(
        "model.batch_size=8",
        "model.train_data_size=40",
        "model.val_data_size=16",
        "+model.log_pictures=false",
    ),
    *(
        "trainer=cpu",
        "trainer.max_epochs=3",
        "trainer.accumulate_grad_batches=2",
        "trainer.log_every_n_steps=1",
    ),
    "checkpoint_seconds=0",
]
"""The attention model against its rollout baseline, which saves before every step."""


def train(words: list[str]) -> None:
    from rl4co_like.cli import main

    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(main(["train", *words]))


def start(words: list[str]) -> multiprocessing.process.BaseProcess:
    process = multiprocessing.get_context("forkserver").Process(target=train, args=(words,))
    process.start()
    return process


def row_count(folder: Path) -> int:
    """-1 until training has begun."""
    if not (folder / "config.yaml").exists():
        return -1
    metrics = folder / "metrics.csv"
    return metrics.read_bytes().count(b"\n") - 1 if metrics.exists() else 0


def results(folder: Path) -> tuple[dict[str, bytes], list[dict[str, str]]]:
    """The bytes of the weights, baseline and optimiser, and the metrics that do not depend on the clock."""
    import torch
    from safetensors.torch import load_file

    checkpoint = torch.load(folder / "last.ckpt")
    tensors = load_file(folder / "policy.safetensors") | checkpoint["state_dict"]
    for index, state in checkpoint["optimizer_states"][0]["state"].items():
        tensors |= {f"optimizer.{index}.{name}": value for name, value in state.items()}
    with (folder / "metrics.csv").open(newline="") as stream:
        rows = [
            row | {"train/instances_per_second": "", "train/elapsed_seconds": ""}
            for row in csv.DictReader(stream)
        ]
    return {name: tensor.numpy().tobytes() for name, tensor in tensors.items()}, rows


def kill(words: list[str], folder: Path, rows: int, delay: float, awaited: str | None) -> bool:
    """Kill a new run `delay` seconds after it has logged `rows`, or in the next write of the file `awaited`.

    False means that the run was over by then.
    """
    process = start([*words, f"output_dir={folder}"])
    while process.is_alive() and row_count(folder) < rows:
        time.sleep(0.01)
    process.join(delay)
    # A write is a small part of a step, so that few random moments would meet one.
    while awaited and process.is_alive() and not any(folder.glob(f".{awaited}.*.partial")):
        time.sleep(0.001)
    process.kill()
    process.join()
    if process.exitcode not in (0, -signal.SIGKILL):
        sys.exit(f"the run failed with status {process.exitcode}")
    return process.exitcode != 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--in-writes", type=int, default=5, help="further kills, in a checkpoint's write")
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="in place of the built-in run's")
    arguments = parser.parse_args()
    words, moments = arguments.overrides or RUN, random.Random(arguments.seed)
    multiprocessing.set_forkserver_preload(["rl4co_like.cli.train.composing", "rl4co_like.cli.train.job"])
    with tempfile.TemporaryDirectory() as root:
        whole = Path(root, "whole")
        command = [sys.executable, "-m", "rl4co_like", "train", *words, f"output_dir={whole}"]
        subprocess.run(command, check=True)
        weights, rows = results(whole)
        seconds = (whole / "last.ckpt").stat().st_mtime - (whole / "config.yaml").stat().st_mtime
        exact, in_write, total = 0, 0, arguments.kills + arguments.in_writes
        print("kill  rows logged  being written        resumed by  weights  metrics  files")
        for index in range(total):
            while True:
                folder = Path(tempfile.mkdtemp(dir=root))
                moment = moments.randrange(len(rows)), moments.uniform(0, seconds / len(rows))
                if kill(words, folder, *moment, "last.ckpt" if index >= arguments.kills else None):
                    break
            logged = row_count(folder)
            partial = ", ".join(Path(path.stem).stem[1:] for path in folder.glob(".*.partial"))
            if (folder / "last.ckpt").exists():
                way, again = "ckpt_path", [f"ckpt_path={folder / 'last.ckpt'}"]
            else:
                way, again = "overwrite", [*words, f"output_dir={folder}", "overwrite=true"]
            start(again).join()
            own_weights, own_rows = results(folder)
            names, own_names = ({path.name for path in each.iterdir()} for each in (whole, folder))
            checks = (own_weights == weights, own_rows == rows, own_names == names)
            exact, in_write = exact + all(checks), in_write + bool(partial)
            verdicts = "".join(f"{'same' if check else 'DIFFER':9}" for check in checks)
            print(f"{index + 1:<6}{logged:<13}{partial or '-':21}{way:12}{verdicts.rstrip()}", flush=True)
    print(f"{exact} of {total} ended as the uninterrupted run. {in_write} were killed within a write.")
    return int(exact < total)


if __name__ == "__main__":
    sys.exit(main())
