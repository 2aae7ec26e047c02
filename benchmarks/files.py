"""Gaps of `solve` on published instance files, beside stock solvers. Prints a markdown table.

The columns are the `policy` alone, the `rule` alone, `solve` (the policy, then the search), `search` (the
rule, then the search), and `pyvrp`, `hgs` and `cp-sat` on the sets that they serve. Each result is added to
RESULTS at once, so a run that was stopped goes on where it was. Use a new file after changing the code.
"""

import argparse
import json
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from fnmatch import fnmatch
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from stock_solvers import STOCK_SOLVERS

from rl4co_like.formats import BestKnown, percent_gap, read_instance, read_instances, read_solution
from rl4co_like.solvers import count_workers
from rl4co_like.solving import Solver, verify
from rl4co_like.solving.inputs import list_instance_files

Row = dict[str, Any]
EXAMPLES = Path(__file__).parent.parent / "data/examples"
# Whether each of our columns uses the policy, and whether it searches.
OWN_COLUMNS = {
    "policy": (True, False),
    "rule": (False, False),
    "solve": (True, True),
    "search": (False, True),
}
COLUMNS = [*OWN_COLUMNS, *STOCK_SOLVERS]


class FileSet(NamedTuple):
    title: str
    files: str
    """A folder, and a pattern for the names in it."""
    example: str
    """Solved first, so that loading and compiling are not measured."""
    seconds: tuple[float, ...] = (5,)
    stock: tuple[str, ...] = ()
    holds: Callable[[Any], bool] = lambda instance: True


def is_small_euclidean(instance: Any) -> bool:
    plain = instance.is_plane and instance.rounding == "nearest" and instance.fixed_edges is None
    return plain and instance.size <= 1002


def sized(least: int, most: int) -> Callable[[Any], bool]:
    return lambda instance: least <= instance.size - 1 <= most


CVRP, VRPTW, PYVRP, BOTH = "deliveries41.vrp", "appointments16.txt", ("pyvrp",), ("pyvrp", "hgs")
SETS = {
    "tsplib": FileSet(
        "TSPLIB EUC_2D, up to 1,002 nodes", "tsplib/*", "towns60.tsp", (10,), (), is_small_euclidean
    ),
    "d18512": FileSet("d18512", "tsplib/d18512.*", "towns60.tsp", (120,)),
    "atsp": FileSet("TSPLIB ATSP", "atsp/*", "one_way10.atsp", (10,)),
    "x": FileSet("CVRPLIB X", "cvrplib/X-*", CVRP, (1, 10), BOTH),
    "solomon": FileSet("Solomon, 100 customers", "vrptw/*.vrp", VRPTW, (10,), PYVRP, sized(100, 100)),
    "homberger": FileSet("Gehring and Homberger", "vrptw/*.vrp", VRPTW, (10,), PYVRP, sized(200, 1000)),
    "belgium": FileSet("Belgium, up to 10,000 customers", "belgium/*", CVRP, (60,), BOTH, sized(1, 10_000)),
    "golden": FileSet("Golden and CMT", "golden/*", CVRP),
    "vrpb": FileSet("Backhauls", "vrpb/*", "returns16.vrp", stock=PYVRP),
    "mdvrp": FileSet("Several depots", "mdvrp/*", "depots18.txt"),
    "mdvrptw": FileSet("Several depots, with windows", "mdvrptw/*", "depots18.txt", stock=PYVRP),
    "hfvrp": FileSet("Mixed fleets", "hfvrp/*", "vans16.vrp", stock=PYVRP),
    "pcvrptw": FileSet("Optional customers", "pcvrptw/*", "offers16.vrp", stock=PYVRP),
    "pdptw": FileSet("Li and Lim", "pdptw/*", "couriers15.txt"),
    "oplib": FileSet("OPLib", "oplib/*", "sights15.oplib", (10,)),
    "taillard": FileSet("Taillard job shops", "jssp/ta*", "workshop6x4.txt", (10,), ("cp-sat",)),
    "brandimarte": FileSet("Brandimarte", "fjsp/brandimarte/*", "flexible5x4.fjs", (10,), ("cp-sat",)),
    "pfsp": FileSet("Taillard flow shops", "pfsp/*", "assembly8x4.txt", (10,)),
    "smtwt": FileSet("OR-Library tardiness", "smtwt/*", "orders10.txt", (10,)),
    "rcpsp": FileSet("PSPLIB", "rcpsp/*", "renovation12.sm"),
    "coloring": FileSet("DIMACS colouring", "coloring/*", "exams24.col"),
    "mis": FileSet("DIMACS independent sets", "mis/*", "masts30.mis"),
    "maxcut": FileSet("Gset", "maxcut/*", "rivals20.txt"),
    "knapsack": FileSet("Pisinger", "knapsack/*", "cargo20.txt"),
    "binpacking": FileSet("Falkenauer", "binpacking/*", "crates24.txt"),
}


def list_instances(folder: Path, chosen: FileSet, every: int) -> list[tuple[Path, str]]:
    """The file and name of each `every`-th instance of a set, from the smallest up."""
    where = folder / chosen.files
    files = [file for file in list_instance_files(where.parent) if fnmatch(file.name, where.name)]
    found = {
        each.name: (each.size, file) for file in files for each in read_instances(file) if chosen.holds(each)
    }
    return [(file, name) for name, (_, file) in sorted(found.items(), key=lambda item: item[::-1])[::every]]


@cache
def warm_solver(example: str, use_policy: bool, searches: bool, seed: int) -> Solver:
    solver = Solver(use_policy=use_policy, time_limit=0.2 * searches, seed=seed)
    solver.solve(read_instance(EXAMPLES / example))
    return solver


def measure(task: Row, file: Path, best_known: Path) -> Row:
    """One column of one instance. The cost is None without a feasible solution."""
    instance, extra = read_instance(f"{file}#{task['name']}"), {}
    if task["column"] in OWN_COLUMNS:
        solver = warm_solver(SETS[task["set"]].example, *OWN_COLUMNS[task["column"]], task["seed"])
        solver.time_limit = task["time_limit"]
        result = solver.solve(instance)
        costs, seconds = [result.cost] * result.feasible, result.seconds
        extra["by_rule"] = solver.policies is not None and result.start.startswith("rule")
        if getattr(instance, "vehicles_first", False) and (published := file.with_suffix(".sol")).exists():
            routes = read_solution(published, instance).solution
            extra["more_routes"] = sum(map(bool, result.solution)) - sum(map(bool, routes))
    else:
        began = time.perf_counter()
        found = STOCK_SOLVERS[task["column"]](file, instance, task["time_limit"], task["seed"])
        # Their own word on feasibility counts, as they round the data.
        seconds = time.perf_counter() - began
        costs = [cost for each in found if (cost := verify(instance, each).cost) is not None]
    cost, best = min(costs, default=None), BestKnown(best_known).lookup(file, instance)
    gap = None if cost is None or best is None else percent_gap(cost, best, maximise=instance.maximise)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )
    return task | extra | {"cost": cost, "gap": gap, "seconds": seconds, "peak_megabytes": round(peak)}


def run_column(arguments: argparse.Namespace, settings: Row, instances: list[tuple[Path, str]]) -> list[Row]:
    done = map(json.loads, arguments.results.read_text().splitlines())
    earlier = {row["name"]: row for row in done if settings.items() <= row.items()}
    rows = [earlier[name] for _, name in instances if name in earlier]
    # New processes, so that the peak memory is the column's own.
    pool = ProcessPoolExecutor(arguments.jobs, mp_context=get_context("spawn"))
    futures = [
        pool.submit(measure, settings | {"name": name}, file, arguments.folder / "best_known.csv")
        for file, name in instances
        if name not in earlier
    ]
    try:
        for future in as_completed(futures):
            rows.append(row := future.result())
            with arguments.results.open("a") as stream:
                print(json.dumps(row), file=stream)
            print(f"{row['column']}: {row['name']} ({len(rows)} of {len(instances)})", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)
    return rows


def describe(rows: list[Row]) -> str:
    """The mean gap of those that have one, the mean wall time and the peak memory."""
    # Where vehicles count first, a solution with more of them is worse however short it is.
    gaps = [row["gap"] for row in rows if row["gap"] is not None and row.get("more_routes", 0) <= 0]
    missing = sum(row["gap"] is None for row in rows)
    notes = [
        f"{fmean(row['seconds'] for row in rows):.1f} s",
        f"{max(row['peak_megabytes'] for row in rows)} MB",
    ]
    if missing:
        notes.append(f"{missing} infeasible or without a gap")
    if by_rule := sum(row.get("by_rule", False) for row in rows):
        notes.append(f"{by_rule} started by the rule")
    if more := sum(row.get("more_routes", 0) > 0 for row in rows):
        notes.append(f"{more} left out for more routes than published")
    return f"{f'{fmean(gaps):.2f}% ' if gaps else ''}({', '.join(notes)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with best_known.csv and a subfolder for each family")
    parser.add_argument("results", type=Path, metavar="RESULTS", help="a jsonl file")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS), help="default: all")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS, help="default: all")
    parser.add_argument("--every", type=int, default=1, metavar="K", help="take each K-th instance, by size")
    parser.add_argument("--seconds", nargs="+", type=float, help="of search; by default each set has its own")
    parser.add_argument(
        "--threads", type=int, help="for each instance; by default the jobs share out the cores"
    )
    parser.add_argument("--jobs", type=int, default=1, help="instances at a time")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if min(arguments.every, arguments.jobs, arguments.threads or 1) < 1:
        parser.error("--every, --jobs and --threads must be at least 1")

    threads = arguments.threads or max(1, count_workers() // arguments.jobs)
    os.environ["OMP_NUM_THREADS"] = str(threads)
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    arguments.results.touch()
    table = [["Set", "Instances", "Seconds", *arguments.columns], ["---"] * (3 + len(arguments.columns))]
    for key in arguments.sets:
        chosen = SETS[key]
        instances = list_instances(arguments.folder, chosen, arguments.every)
        for seconds in (arguments.seconds or chosen.seconds) if instances else ():
            table.append([chosen.title, str(len(instances)), f"{seconds:g}"])
            for column in arguments.columns:
                limit = seconds if column in STOCK_SOLVERS or OWN_COLUMNS[column][1] else 0
                settings = {"set": key, "column": column, "time_limit": limit}
                settings |= {"seed": arguments.seed, "threads": threads}
                applies = column in OWN_COLUMNS or column in chosen.stock
                table[-1].append(describe(run_column(arguments, settings, instances)) if applies else "")
    print(*(f"| {' | '.join(cells)} |" for cells in table), sep="\n")
    print(f"\nThreads for each instance: {threads}. In brackets: the mean wall time and the peak memory.")


if __name__ == "__main__":
    main()
