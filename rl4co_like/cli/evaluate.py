"""Measure a policy on the instances of a dataset."""

import json
import math
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rl4co_like.cli.flags import add_imports_argument, import_modules
from rl4co_like.errors import InputError, require_count
from rl4co_like.pretrained import shipped_weights

_LEARNING_SEARCHES = ("active_search", "eas_emb", "eas_lay")
_PROGRESS_SECONDS = 10


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="an npz file, with reference_cost for gaps, or one of Kool's")
    add("--problem", required=True, metavar="NAME", help="the env's name, such as tsp or cvrp")
    add(
        "--policy",
        metavar="P",
        help="a .safetensors or .ckpt file or a run folder (default: shipped weights)",
    )
    add(
        "--decode",
        choices=("greedy", "sampling", "multistart", "beam", *_LEARNING_SEARCHES),
        help="the last three learn on each instance (default: greedy, or a policy's own search)",
    )
    add(
        "--samples",
        "--beam-width",
        type=int,
        metavar="N",
        help="samples (default: 1280, or 64 a round), starts (default: all) or beams (default: as many)",
    )
    add("--rounds", type=int, metavar="N", help="rounds, colony iterations or moves (for learning: 200)")
    add("--time-limit", type=float, metavar="S", help="take rounds for S seconds per instance")
    add("--augment", type=int, default=1, metavar="N", help="up to 8 symmetries, or more random rotations")
    add("--memory", type=int, default=512, metavar="MB", help="working memory (default: %(default)s)")
    add("--device", default="cpu", help="(default: %(default)s)")
    add("--seed", type=int, default=0, metavar="N", help="random seed (default: %(default)s)")
    add("--json", action="store_true", help="print one JSON object")
    add_imports_argument(parser)


def run(arguments: Namespace) -> int:
    import torch

    from rl4co_like.models.policies.evaluation import least_memory, refuse_ignored_keys

    if arguments.samples is not None and arguments.decode in (None, "greedy"):
        raise InputError("--samples needs --decode sampling or multistart, a beam, or a search that learns")
    require_count("--augment", arguments.augment)
    require_count("--memory", arguments.memory)
    import_modules(arguments.imports)
    policy, env, instances = _load(arguments)
    needed = least_memory(env, instances, arguments.decode, arguments.samples, arguments.augment) / 2**20
    if needed > arguments.memory:
        raise InputError(
            f"{arguments.data}: one instance needs about {math.ceil(needed):,} MB, and --memory is "
            f"{arguments.memory:,}: raise it, or use solve, which splits large instances"
        )
    if unknown := refuse_ignored_keys(env, instances, arguments.data):
        _note(f"{arguments.data} holds {', '.join(unknown)}, which generated {env.name} instances lack")

    torch.manual_seed(arguments.seed % 2**64)
    rewards: list[torch.Tensor] = []
    started, status = time.perf_counter(), 0
    try:
        with _progress(len(instances)) as advance:
            max_batch = int(arguments.memory // needed)
            _solve(policy, env, instances, arguments, max_batch, advance, rewards.append)
    except KeyboardInterrupt:
        _note(f"interrupted after {sum(map(len, rewards))} of {len(instances)} instances")
        status = 130
    if rewards:
        _report(env, instances, torch.cat(rewards).cpu(), time.perf_counter() - started, arguments.json)
    return status


def _load(arguments: Namespace) -> tuple[Any, Any, Any]:
    """The policy on its device, its env, and the instances."""
    from rl4co_like.envs import get_env
    from rl4co_like.models.policies.weights import load_policy

    env = get_env(arguments.problem, seed=arguments.seed)
    instances = env.load_data(arguments.data)
    reference = instances.get("reference_cost", None)
    if reference is not None and (
        reference.numel() != len(instances) or not (reference.isfinite() & (reference != 0)).all()
    ):
        raise InputError(
            f"{arguments.data}: reference_cost must be one finite number per instance, and not 0"
        )
    if arguments.policy is None and env.name not in shipped_weights():
        raise InputError(f"no weights ship for {env.name}: train some, and pass them as --policy")
    # Without an env, the policy brings the one that it was trained on, with that env's rules and objective.
    policy = load_policy(arguments.policy or env.name)
    if policy.env_name != env.name:
        policy = load_policy(arguments.policy, env)
    else:
        env = policy.env
        env.set_seed(arguments.seed)
    try:
        return policy.to(arguments.device), env, instances
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"--device {arguments.device}: {error}") from error


def _solve(
    policy: Any,
    env: Any,
    instances: Any,
    arguments: Namespace,
    max_batch: int,
    progress: Callable[[float], None],
    finished: Callable[[Any], None],
) -> None:
    """Run the decoding that was asked for. `finished` gets the rewards of each batch, in order."""
    from rl4co_like.models.decoding.augmentation import augmentation_for
    from rl4co_like.models.policies.evaluation import best_solutions, own_search
    from rl4co_like.models.policies.search import search

    time_limit = arguments.time_limit or None  # As for solve, 0 means no search.
    decode, copies, rounds = arguments.decode or "greedy", arguments.augment, arguments.rounds
    options = {"count": arguments.samples, "num_augment": copies, "progress": progress}
    options["memory_budget"] = arguments.memory * 2**20
    if arguments.decode is None and policy.own_search_length:
        if copies > 1 or time_limit is not None:
            raise InputError(
                f"{type(policy).__name__}'s own search takes --rounds, not --augment or --time-limit"
            )
        for batch in instances.split(min(32, max_batch)):
            finished(own_search(policy, env, batch, rounds=rounds)[1])
            progress(len(batch))
    elif decode in _LEARNING_SEARCHES or rounds is not None or time_limit is not None:
        for batch in instances.split(1 if decode == "active_search" else min(8, max_batch)):
            finished(search(policy, env, batch, decode, rounds=rounds, time_limit=time_limit, **options)[1])
    else:
        options["augment_fn"] = augmentation_for(copies)
        best_solutions(policy, env, instances, decode, finished=finished, **options)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, and elsewhere a line now and then."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task, last_line = bar.add_task("Evaluating", total=total), time.monotonic()

        def advance(count: float) -> None:
            nonlocal last_line
            bar.advance(task, count)
            if bar.disable and time.monotonic() - last_line >= _PROGRESS_SECONDS:
                _note(f"{bar.tasks[0].percentage:.0f}% of {total} instances done")
                last_line = time.monotonic()

        yield advance


def _report(env: Any, instances: Any, reward: Any, seconds: float, as_json: bool) -> None:
    """Print the results for the first `len(reward)` instances."""
    from rl4co_like.models.policies.evaluation import cost_of, gaps_to

    costs = cost_of(env, reward.double())
    record: dict[str, Any] = {"mean_cost": costs.mean().item(), "seconds": seconds}
    if len(costs) < len(instances):
        record["interrupted"] = True
    try:
        if "reference_cost" in instances:
            record["gap"] = gaps_to(env, reward, instances["reference_cost"][: len(costs)]).mean().item()
    except InputError as error:
        record["mismatch"] = str(error)
        _note(f"no gap, since {error}")
    if as_json:
        print(json.dumps(record | {"costs": costs.tolist()}))
    else:
        gap = f", mean gap {record['gap']:.2f}%" if "gap" in record else ""
        print(
            f"{len(costs)} {'checked ' * env.check_solution}solutions in {seconds:.1f} s: "
            f"mean {'score' if env.maximise else 'cost'} {record['mean_cost']:.4f}{gap}"
        )


def _note(message: str) -> None:
    print(f"rl4co-like: note: {message}", file=sys.stderr)
