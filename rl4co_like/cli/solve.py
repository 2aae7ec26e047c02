"""Solve instance files with a policy, improve the solutions by search, and check them."""

import argparse
import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rl4co_like.solving import Result

Record = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="FILE_OR_DIR",
        help="TSPLIB or CVRPLIB files, or folders of them",
    )
    parser.add_argument(
        "--policy",
        metavar="P",
        help="a .safetensors or .ckpt file, a run folder or a shipped name (default: the shipped policy)",
    )
    parser.add_argument(
        "--time-limit",
        type=float,
        default=3.0,
        metavar="S",
        help="seconds of search for each instance; 0 means the policy alone (default: %(default)g)",
    )
    add_reading_arguments(parser)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="random seed (default: %(default)s)")
    parser.add_argument(
        "--best-known",
        type=Path,
        metavar="CSV",
        help="show gaps to this table, with columns name and best_known",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="write NAME.tour or NAME.sol to this folder")
    parser.add_argument(
        "--plot", action="store_true", help="save NAME.png to --out, or to the current folder"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object for each instance")


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    """The options that say how to read an instance, which `check` shares."""
    parser.add_argument("--problem", metavar="NAME", help="tsp or cvrp (default: what the file holds)")
    parser.add_argument(
        "--round",
        dest="rounding",
        metavar="RULE",
        help="exact, nearest, ceiling or truncate1, for each edge's length (default: the file's own rule)",
    )


def run(arguments: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.text import Text

    from rl4co_like.errors import InputError
    from rl4co_like.formats import BestKnown
    from rl4co_like.solvers.interrupts import propagate_interrupts
    from rl4co_like.solving import solve
    from rl4co_like.solving.pipeline import check_options

    # What is wrong for every file is reported once, before any time is spent.
    options = {name: getattr(arguments, name) for name in ("time_limit", "problem", "rounding", "seed")}
    check_options(**options)
    best_known = BestKnown(arguments.best_known) if arguments.best_known else None
    if arguments.out and arguments.out.is_file():
        raise InputError(f"{arguments.out}: --out must be a folder, but this is a file")

    files, status = _find_files(arguments.paths)
    progress = Console(stderr=True, quiet=arguments.json or not sys.stderr.isatty())
    # Ctrl-C ends a lone search with its best so far, but must not take one press for each of many files.
    interrupts = propagate_interrupts if len(files) > 1 else nullcontext
    records: list[Record] = []
    used_names: set[str] = set()
    for number, file in enumerate(files, start=1):
        try:
            reference = best_known.lookup(file) if best_known else None
            with interrupts(), progress.status(Text(f"Solving {file.name} ({number} of {len(files)})")):
                result = solve(file, policy=arguments.policy, **options)
            records.append(_record(result, reference))
            if arguments.json:
                print(json.dumps(records[-1]), flush=True)
            if result.feasible:
                _save(result, _unused_name(result.name, used_names), arguments)
            else:
                _complain(f"{file}: no feasible solution: {result.violation}")
                status = max(status, 1)
        except InputError as error:
            # An error about the policy does not say which of several files it stopped.
            _complain(str(error) if str(error).startswith(str(file)) else f"{file}: {error}")
            status = 2
    if records and not arguments.json:
        _print_table(records)
    return status


def _complain(message: str) -> None:
    print(f"rl4co-like: error: {message}", file=sys.stderr)


def _find_files(paths: list[Path]) -> tuple[list[Path], int]:
    """The instance files, and the exit status so far."""
    from rl4co_like.errors import InputError
    from rl4co_like.solving.folders import list_instance_files

    files, status = [], 0
    for path in paths:
        try:
            files += list_instance_files(path)
        except InputError as error:
            _complain(str(error))
            status = 2
    return files, status


def _record(result: "Result", best_known: float | None) -> Record:
    keys = ("name", "problem", "size", "feasible", "cost", "policy_cost")
    record = {key: getattr(result, key) for key in keys} | {"seconds": round(result.seconds, 3)}
    if best_known is not None:
        record["best_known"] = best_known
        if best_known > 0 and result.feasible:
            record["gap"] = 100 * (result.cost - best_known) / best_known
    return record | {"solution": result.solution}


def _unused_name(name: str, used: set[str]) -> str:
    """Number repeated names, so that files from different folders do not overwrite each other's output."""
    candidate, count = name, 1
    while candidate.casefold() in used:
        count += 1
        candidate = f"{name}-{count}"
    used.add(candidate.casefold())
    return candidate


def _save(result: "Result", name: str, arguments: argparse.Namespace) -> None:
    from rl4co_like.formats import SOLUTION_SUFFIXES

    if arguments.out:
        solution = arguments.out / f"{name}{SOLUTION_SUFFIXES[result.problem]}"
        result.write(solution)
        if not arguments.json:
            print(f"Wrote {solution}")
    if arguments.plot:
        picture = (arguments.out or Path()) / f"{name}.png"
        result.plot(picture)
        if not arguments.json:
            print(f"Wrote {picture}")


def _print_table(records: list[Record]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from rl4co_like.solving.result import format_cost

    columns = {
        "Instance": [record["name"] for record in records],
        "Problem": [record["problem"] for record in records],
        "Nodes": [str(record["size"]) for record in records],
        "Policy cost": [format_cost(record["policy_cost"]) for record in records],
        "Final cost": [format_cost(record["cost"]) for record in records],
        "Best known": [format_cost(record.get("best_known")) for record in records],
        "Gap": [f"{record['gap']:.2f}%" if "gap" in record else "" for record in records],
        "Feasible": ["yes" if record["feasible"] else "NO" for record in records],
        "Seconds": [f"{record['seconds']:.1f}" for record in records],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in columns:
        # Folded, since an ellipsis would hide digits on a narrow terminal.
        table.add_column(
            title.replace(" ", "\n"),
            justify="left" if title in ("Instance", "Problem") else "right",
            overflow="fold",
        )
    for row in zip(*columns.values(), strict=True):
        table.add_row(*row)
    # File names may hold brackets and colons, which are not markup.
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    gaps = [record["gap"] for record in records if "gap" in record]
    if len(gaps) > 1:
        console.print(f"Mean gap {sum(gaps) / len(gaps):.2f}% over {len(gaps)} instances")
