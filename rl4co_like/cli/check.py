"""Check a solution file against its instance, and compute its cost."""

import argparse
import json
from pathlib import Path

# Files state unrounded costs to two decimals.
_STATED_COST_TOLERANCE = 0.01


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rl4co_like.cli.solve import add_reading_arguments

    parser.add_argument("file", type=Path, metavar="FILE", help="a TSPLIB or CVRPLIB instance")
    parser.add_argument("solution", type=Path, metavar="SOLUTION", help="its .tour or .sol file")
    add_reading_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    from rl4co_like.formats import read_instance, read_solution
    from rl4co_like.solving import verify
    from rl4co_like.solving.result import format_cost

    instance = read_instance(arguments.file, problem=arguments.problem, rounding=arguments.rounding)
    submitted = read_solution(arguments.solution, instance)
    verdict = verify(instance, submitted.solution)
    cost, stated = verdict.cost, submitted.stated_cost

    heading = f"{instance.name} ({instance.problem}, {instance.size} nodes)"
    if arguments.json:
        record = {"name": instance.name, "problem": instance.problem, "size": instance.size}
        record |= {"feasible": verdict.feasible, "cost": cost}
        details = {"violation": verdict.violation, "stated_cost": stated}
        print(json.dumps(record | {key: value for key, value in details.items() if value is not None}))
    elif verdict.feasible:
        differs = stated is not None and cost is not None and abs(stated - cost) > _STATED_COST_TOLERANCE
        remark = f", although the file states {format_cost(stated)}" if differs else ""
        print(f"{heading}: feasible, cost {format_cost(cost)}{remark}")
    else:
        print(f"{heading}: not feasible: {verdict.violation}")
    return 0 if verdict.feasible else 1
