"""Check a solution file against its instance, and compute its cost."""

import argparse
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING

from rl4co_like.cli.flags import add_imports_argument, add_reading_arguments, import_modules, reading_options
from rl4co_like.cli.messages import printing_warnings

if TYPE_CHECKING:
    from rl4co_like.formats import Instance, SolutionFile
    from rl4co_like.solving import Verdict

# Files state unrounded costs to two decimals.
_STATED_COST_TOLERANCE = 0.01


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="an instance file or SET:NAME; FILE#name picks one of several in a file"
    )
    parser.add_argument(
        "solution", type=Path, metavar="SOLUTION", help="its .tour, .sol, .json or .routes.csv file"
    )
    add_reading_arguments(parser)
    add_imports_argument(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    from rl4co_like.formats import percent_gap, read_solution
    from rl4co_like.problems.fields import printable
    from rl4co_like.sets.names import only_member
    from rl4co_like.solving import read_instance, verify
    from rl4co_like.solving.result import format_cost

    import_modules(arguments.imports)
    options, best_known, gap = reading_options(arguments), None, None
    with printing_warnings():
        instance = read_instance(arguments.file, **options)
        submitted = read_solution(arguments.solution, instance)
        verdict = verify(instance, submitted.solution)
        if verdict.feasible and verdict.cost is not None and (member := only_member(arguments.file)):
            best_known = member.lookup(instance, cost=verdict.cost, **options)
            if best_known is not None:
                gap = percent_gap(verdict.cost, best_known, maximise=instance.maximise)

    if arguments.json:
        record = {"name": instance.name, "problem": instance.problem, "size": instance.size}
        record |= {"feasible": verdict.feasible, "cost": verdict.cost} | instance.conventions()
        details = {"violation": verdict.violation, "stated_cost": submitted.stated_cost}
        details |= {"best_known": best_known, "gap": gap}
        print(json.dumps(record | {key: value for key, value in details.items() if value is not None}))
    else:
        conventions = (f"{key} {value}" for key, value in instance.conventions().items())
        heading = ", ".join([instance.problem, instance.describe_size(), *conventions])
        finding = _finding(instance, submitted, verdict)
        if gap is not None:
            finding += f"; gap {gap:.2f}% to the best known {format_cost(best_known)}"
        print(printable(f"{instance.name} ({heading}): {finding}"))
    return 0 if verdict.feasible else 1


def _finding(instance: "Instance", submitted: "SolutionFile", verdict: "Verdict") -> str:
    from rl4co_like.solving.result import describe_cost, format_cost

    cost, stated = verdict.cost, submitted.stated_cost
    if cost is None or not verdict.feasible:
        return f"not feasible: {verdict.violation}"
    finding = f"feasible, {describe_cost(instance, cost)}"
    if stated is not None and not _agree(stated, cost):
        finding += f", although the file states {format_cost(stated)}"
    return f"{finding}; {remark}" if (remark := instance.remark(submitted.solution)) else finding


def _agree(stated: float, cost: float) -> bool:
    """PyVRP's files state a cost that is scaled by a power of ten, with each edge rounded at that scale."""
    is_scaled = any(math.isclose(stated, cost * 10**power, rel_tol=1e-4) for power in range(1, 5))
    return is_scaled or abs(stated - cost) <= _STATED_COST_TOLERANCE
