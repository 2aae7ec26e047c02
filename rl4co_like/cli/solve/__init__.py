"""Solve instance files with a policy, improve the solutions by search, and check them."""

import argparse
from pathlib import Path

from rl4co_like.cli.flags import add_imports_argument, add_reading_arguments, import_modules


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="FILE_OR_DIR",
        help="instance files, folders of them, or benchmark sets such as cvrplib-x and tsplib:berlin52 "
        "(see list); FILE#name picks one of several instances in a file",
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--policy",
        metavar="P",
        help="a .safetensors or .ckpt file, a run folder or a shipped name "
        "(default: the shipped policy, or a simple rule where none suits)",
    )
    start.add_argument("--no-policy", action="store_true", help="start from the simple rule in any case")
    parser.add_argument(
        "--time-limit",
        type=float,
        default=3.0,
        metavar="S",
        help="seconds of search for each instance; 0 means the policy alone (default: %(default)g)",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="random seed (default: %(default)s)")
    add_reading_arguments(parser)
    add_imports_argument(parser)

    output = parser.add_argument_group("output")
    output.add_argument(
        "--best-known",
        type=Path,
        metavar="CSV",
        help="show gaps to this table, with columns name and best_known",
    )
    output.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="write NAME.tour, NAME.sol or NAME.json to this folder, and for stops NAME.routes.csv",
    )
    output.add_argument(
        "--plot", action="store_true", help="save NAME.png to --out, or to the current folder"
    )
    output.add_argument(
        "--csv",
        type=Path,
        metavar="F.csv",
        help="write the table here (default for a folder: results.csv in --out, or in the current folder)",
    )
    output.add_argument(
        "--report", type=Path, metavar="F.html", help="write one web page with the table and the pictures"
    )
    output.add_argument(
        "--force",
        action="store_true",
        help="also replace a better solution, or a file that solve did not write",
    )
    output.add_argument("--json", action="store_true", help="print one JSON object for each instance")


def run(arguments: argparse.Namespace) -> int:
    from rl4co_like.cli.solve.runner import Run

    import_modules(arguments.imports)
    return Run(arguments).execute()
