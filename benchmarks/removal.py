"""The learned operator against string removal, at equal wall time on one core. Prints a markdown table.

Both search each instance from the savings routes with the same seeds, one run right after the other. With
FOLDER the instances are CVRPLIB's set X and those of Solomon and of Gehring and Homberger. Without it they
are new ones from the policy's own generator, on which settings may be chosen. Each result is added to
RESULTS at once, so a run that was stopped goes on where it was.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatch
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from rl4co_like import load_policy
from rl4co_like.envs import get_env
from rl4co_like.formats import BestKnown, read_instance
from rl4co_like.problems import verify
from rl4co_like.solvers import initial_solution
from rl4co_like.solvers.routes.annealing import anneal_routes
from rl4co_like.solving.inputs import list_instance_files

Row = dict[str, Any]
FILES = {"cvrp": ("cvrplib", "X-*"), "cvrptw": ("vrptw", "*")}
SIZES = ((100, 199), (200, 499), (500, 1000))
VARIANTS = {
    "order": {"grow_share": 0, "orders_strings": True},
    "grow": {"grow_share": 1},
    "both": {"grow_share": 0.3, "orders_strings": True},
    "seldom": {"grow_share": 0.15, "orders_strings": False},
}
"""Other uses of the same weights."""


def published(folder: Path, problem: str, count: int) -> Iterator[tuple[Any, float | None]]:
    """Up to `count` instances of each size class, evenly spread by size, with their best known costs."""
    subfolder, pattern = FILES[problem]
    files = [file for file in list_instance_files(folder / subfolder) if fnmatch(file.name, pattern)]
    table, read = (
        BestKnown(folder / "best_known.csv"),
        {file.stem: (file, read_instance(file)) for file in files},
    )
    ordered = sorted(read.values(), key=lambda each: (each[1].size, each[0].stem))
    for low, high in SIZES:
        members = [each for each in ordered if low < each[1].size <= high + 1]
        for index in (
            np.unique(np.linspace(0, len(members) - 1, count).round().astype(int)) if members else ()
        ):
            yield members[index][1], table.lookup(*members[index])


def generated(policy: Any, size: int, count: int) -> Iterator[tuple[Any, None]]:
    config = policy.env.recipe()
    env = get_env(**config | {"generator_params": config.get("generator_params", {}) | {"num_loc": size}})
    for row in env.reset(env.generate(count, seed=10**6)):
        yield env.to_instance(row), None


def print_table(rows: list[Row]) -> None:
    """An instance's difference is its mean over the seeds, and the interval is Student's over instances."""
    groups: dict[Any, dict[int, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        sizes = next((each for each in SIZES if row["size"] <= each[1] + 1), (SIZES[-1][1] + 1, "more"))
        groups[row["problem"], sizes, row["variant"]][row["number"]].append(row)
    print("| Problem | Customers | Policy | Instances | Gap of string removal | Learned minus that, 95% CI |")
    print("|---" * 6 + "|")
    for (problem, (low, high), variant), instances in groups.items():
        gaps, differences = np.transpose(
            [np.mean([points(row) for row in runs], axis=0) for runs in instances.values()]
        )
        margin = stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(differences) if len(gaps) > 1 else np.nan
        gap = f"{gaps.mean():.2f}%" if np.isfinite(gaps).all() else ""
        cells = (
            problem,
            f"{low} to {high}",
            variant,
            len(gaps),
            gap,
            f"{differences.mean():+.2f} ± {margin:.2f}",
        )
        print("| " + " | ".join(map(str, cells)) + " |")


def points(row: Row) -> tuple[float, float]:
    """The gap of string removal, and how much larger the learned operator's is."""
    best = row["best_known"]
    gap = np.nan if best is None else 100 * (row["strings"] / best - 1)
    return gap, 100 * (row["learned"] - row["strings"]) / (best or row["strings"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS", help="a jsonl file")
    parser.add_argument("--folder", type=Path, help="with best_known.csv, cvrplib and vrptw")
    parser.add_argument("--policies", nargs="+", default=[f"{name}_ruin_recreate" for name in FILES])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=[""], help="default: as trained")
    parser.add_argument("--size", type=int, default=500, help="of generated instances")
    parser.add_argument("--count", type=int, default=8, help="instances of each size class")
    parser.add_argument("--seconds", type=float, default=3, help="for 1,000 customers, and in proportion")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    arguments.results.touch()
    rows = [json.loads(line) for line in arguments.results.read_text().splitlines()]
    for name in arguments.policies:
        policy = load_policy(name)
        problem, operator = policy.env.problem_env.name, policy.operator()
        variants = {
            f"{name} {variant}".strip(): operator._replace(**VARIANTS.get(variant, {}))
            for variant in arguments.variants
        }
        if arguments.folder:
            instances = published(arguments.folder, problem, arguments.count)
        else:
            instances = generated(policy, arguments.size, arguments.count)
        for (number, (instance, best)), seed in product(enumerate(instances), range(arguments.seeds)):
            seconds = arguments.seconds * (instance.size - 1) / 1000
            task = {
                "problem": problem,
                "number": number,
                "size": instance.size,
                "seed": seed,
                "seconds": seconds,
            }
            if {row["variant"] for row in rows if task.items() <= row.items()} >= variants.keys():
                continue
            start, costs = initial_solution(instance)[1], {}
            arms = [("strings", {}), *((key, {"operator": each}) for key, each in variants.items())]
            for key, options in arms[:: -1 if (number + seed) % 2 else 1]:  # Neither always runs first.
                verdict = verify(
                    instance, anneal_routes(instance, start, seconds=seconds, seed=seed, **options)
                )
                assert verdict.feasible, verdict.violation
                costs[key] = verdict.cost
            task |= {"name": instance.name, "best_known": best, "strings": costs["strings"]}
            rows += (new := [task | {"variant": key, "learned": costs[key]} for key in variants])
            with arguments.results.open("a") as stream:
                stream.writelines(json.dumps(row) + "\n" for row in new)
    print_table(rows)


if __name__ == "__main__":
    main()
