"""Compare runs, sweeps and baselines on datasets: a table over seeds, and learning curves."""

import json
import os
from argparse import ArgumentParser, Namespace

from rl4co_like.cli.evaluate import add_decoding_arguments, decoding_options
from rl4co_like.cli.flags import add_imports_argument, import_modules
from rl4co_like.cli.messages import print_message, printing_warnings
from rl4co_like.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument

    def add_list(flag: str, metavar: str, text: str) -> None:
        add(flag, nargs="+", action="extend", default=[], metavar=metavar, help=text)

    add("data", nargs="+", metavar="DATA", help="npz files, with reference_cost for gaps, or Kool's")
    add("--problem", required=True, metavar="NAME", help="the env's name, such as tsp or cvrp")
    add_list("--policy", "P", "run or sweep folders, files of weights or shipped names; NAME=P names one")
    add_list("--baseline", "B", "random, rule (the env's greedy rule) or search (its classical search)")
    add_list("--decode", "D", "as for eval, each with its own options if you like: multistart:augment=8")
    add_decoding_arguments(parser)
    add(
        "--search-seconds",
        type=float,
        default=0.1,
        metavar="S",
        help="the search's time for each instance (default: %(default)s)",
    )
    add("--workers", type=int, metavar="N", help="instances searched at once (default: up to 8 cores)")
    add_list("--out", "FILE", "write the table as .md, .tex or .csv")
    add("--plot", metavar="FILE", help="draw the validation curves as .png, .pdf or .svg")
    add("--force", action="store_true", help="also replace files that compare did not write")
    add("--json", action="store_true", help="print a line of JSON for each method and dataset")
    add_imports_argument(parser)


def run(arguments: Namespace) -> int:
    from rl4co_like.comparison import Decoding, compare

    options = decoding_options(arguments)
    # Beside other decodings, --samples is meant for those.
    has_others = any(not text.startswith("greedy") for text in arguments.decode)
    for_greedy = options | {"samples": None} if has_others else options
    decodings = [
        Decoding.parse(text, **for_greedy if text.startswith("greedy") else options)
        for text in arguments.decode
    ]
    import_modules(arguments.imports)
    same = ("out", "plot", "force", "search_seconds", "workers", "memory", "device", "seed", "imports")
    try:
        with printing_warnings():
            comparison = compare(
                arguments.data,
                arguments.problem,
                _by_name(arguments.policy),
                baselines=arguments.baseline,
                decodings=decodings or Decoding(**options),
                **{name: getattr(arguments, name) for name in same},
            )
    except KeyboardInterrupt:
        print_message("note: interrupted; the same command goes on from here")
        return 130
    print("\n".join(json.dumps(row.to_dict()) for row in comparison.rows) if arguments.json else comparison)
    return 0


def _by_name(words: list[str]) -> dict[str, list[str]]:
    """The sources under each `NAME=`, or under no name. A name or a folder may have `=` in it too."""
    named: dict[str, list[str]] = {}
    for word in words:
        cuts = [index for index, character in enumerate(word) if character == "="]
        # The longest ending that exists, or else what follows the last sign, such as a shipped name.
        cut = next((cut for cut in (-1, *cuts) if os.path.lexists(word[cut + 1 :])), max(cuts, default=-1))
        if not word[cut + 1 :]:
            raise InputError(f"--policy {word!r} names no run")
        named.setdefault(word[: max(cut, 0)], []).append(word[cut + 1 :])
    return named
