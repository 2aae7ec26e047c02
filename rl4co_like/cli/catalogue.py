"""List the envs, models, experiments, shipped policies and benchmark sets."""

from argparse import ArgumentParser, Namespace

from rl4co_like.files import config_folder
from rl4co_like.pretrained import shipped_weights


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "set", nargs="?", metavar="SET", help="list only this set's instances and their best known values"
    )


def run(arguments: Namespace) -> int:
    if arguments.set:
        _print_members(arguments.set)
    else:
        _print_configs()
        _print_sets()
    return 0


def _print_configs() -> None:
    for group in ("env", "model", "experiment", "transform", "trainer", "logger", "callbacks", "debug"):
        folder = config_folder() / group
        print(f"{group}=")
        for path in sorted(folder.rglob("*.yaml")):
            comments = (line[2:] for line in path.read_text().splitlines() if line.startswith("# "))
            summary = next((comment for comment in comments if not comment.startswith("@")), "")
            print(f"  {path.relative_to(folder).with_suffix('').as_posix():28} {summary}")
    print("--policy")
    for name, path in shipped_weights().items():
        print(f"  {name:28} Shipped weights, {path.stat().st_size / 1e6:.1f} MB.")


def _print_sets() -> None:
    from rl4co_like.sets import list_sets

    print("solve SET, or SET:NAME")
    for name, each in list_sets().items():
        print(f"  {name:28} {len(each.members)} {each.problem} instances. {each.credit}.")


def _print_members(name: str) -> None:
    from rl4co_like.sets import find_members, list_sets

    members = find_members(name)
    whole = list_sets()[members[0].set_name]
    print(f"{whole.credit}.\nFetched from github.com/{whole.repository} into {members[0].path.parent}")
    print(f"  {'Instance':28} {'Size':>7} {'Best known':>11}  Convention")
    for member in members:
        print(f"  {member!s:28} {member.size:>7} {member.best_known:>11}  {member.convention}")
