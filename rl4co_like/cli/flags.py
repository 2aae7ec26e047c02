"""Flags that several commands share: how to read an instance, and which modules to import."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from rl4co_like.errors import InputError
from rl4co_like.registry import load_plugins


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags for the options of `read_instances`."""
    group = parser.add_argument_group("reading the instance")
    group.add_argument("--problem", metavar="NAME", help="such as tsp or jssp (default: what the file holds)")
    group.add_argument(
        "--round",
        dest="rounding",
        metavar="RULE",
        help="exact, nearest, floor, ceiling or truncate1, for each edge (default: the file's own rule)",
    )
    group.add_argument(
        "--capacity",
        type=float,
        metavar="C",
        help="what one vehicle, knapsack or bin holds (default: the file's own)",
    )
    group.add_argument(
        "--vehicles",
        type=int,
        metavar="K",
        help="the most routes allowed (default: the file's limit, if any)",
    )
    group.add_argument(
        "--speed",
        type=float,
        metavar="V",
        help="distance per unit of time (default: 1), or per hour where windows are times of day",
    )
    group.add_argument("--jobs", type=int, metavar="N", help="jobs in each instance of a tardiness file")
    group.add_argument(
        "--column",
        dest="columns",
        action="append",
        type=_split_column,
        metavar="TITLE=MEANING",
        help="what a column of stops means, such as demand, service:hours or ignore; may be repeated",
    )
    group.add_argument(
        "--depot",
        action="append",
        metavar="NAME|X,Y",
        help="the depot of a table of stops: a stop's name or id, or a place; may be repeated",
    )
    group.add_argument(
        "--coordinates",
        metavar="plane|degrees",
        help="whether coordinates are in a plane or on the globe, where the file leaves that in doubt",
    )


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """What those flags were given, as keyword arguments for `read_instances`."""
    names = ("problem", "rounding", "capacity", "vehicles", "speed", "jobs", "depot", "coordinates")
    columns = dict(arguments.columns) if arguments.columns else None
    return {name: getattr(arguments, name) for name in names} | {"columns": columns}


def _split_column(text: str) -> tuple[str, str]:
    title, _, meaning = text.rpartition("=")
    if not title or not meaning:
        raise argparse.ArgumentTypeError(f"expected TITLE=MEANING, as in kg=demand, not {text!r}")
    return title, meaning


def add_imports_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module of your own that defines an env, a policy or a reader; may be repeated",
    )


def import_modules(names: Sequence[str]) -> None:
    """Import the installed plugins, then these modules, which may lie in the working folder."""
    load_plugins()
    if names and "" not in sys.path:
        sys.path.append("")
    for name in names:
        if not name or name.startswith(".") or name.endswith(".py") or "/" in name:
            raise InputError(f"imports: {name!r} is no module's name: for ./mine.py, give mine")
        try:
            import_module(name)
        except ModuleNotFoundError as error:
            raise InputError(f"imports: {error}") from error
