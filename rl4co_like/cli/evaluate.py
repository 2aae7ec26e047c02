"""Measure a policy on the instances of a dataset."""

import json
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from rl4co_like.cli.flags import add_imports_argument, import_modules
from rl4co_like.cli.messages import print_message
from rl4co_like.errors import InputError
from rl4co_like.pretrained import shipped_weights

_LEARNING_SEARCHES = ("active_search", "eas_emb", "eas_lay")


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
    add_decoding_arguments(parser)
    add("--json", action="store_true", help="print one JSON object")
    add_imports_argument(parser)


def add_decoding_arguments(parser: ArgumentParser) -> None:
    """Those that `compare` has too."""
    add = parser.add_argument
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


def decoding_options(arguments: Namespace) -> dict[str, Any]:
    """Those flags as keyword arguments for `Decoding`."""
    return {name: getattr(arguments, name) for name in ("samples", "augment", "rounds", "time_limit")}


def run(arguments: Namespace) -> int:
    import torch

    from rl4co_like.comparison.decodings import Decoding, load_instances
    from rl4co_like.comparison.progress import showing_progress
    from rl4co_like.comparison.runs import Run
    from rl4co_like.envs import get_env
    from rl4co_like.models.policies.evaluation import refuse_ignored_keys
    from rl4co_like.models.policies.weights import locate_weights

    decoding, path = Decoding(arguments.decode, **decoding_options(arguments)), arguments.data
    import_modules(arguments.imports)
    env = get_env(arguments.problem, seed=arguments.seed)
    instances, source = load_instances(env, path), arguments.policy or env.name
    if arguments.policy is None and env.name not in shipped_weights():
        raise InputError(f"no weights ship for {env.name}: train some, and pass them as --policy")
    policy, env = Run(source, locate_weights(source)).load(env, arguments.imports, arguments.device)
    options = {"seed": arguments.seed, "memory": arguments.memory}
    options["at_once"] = decoding.instances_at_once(env, instances, arguments.memory, path)
    if unknown := refuse_ignored_keys(env, instances, path):
        print_message(f"note: {path} holds {', '.join(unknown)}, which generated {env.name} instances lack")

    rewards: list[torch.Tensor] = []
    started, status = time.perf_counter(), 0
    try:
        with showing_progress("Evaluating", len(instances)) as advance:
            decoding.run(policy, env, instances, progress=advance, finished=rewards.append, **options)
    except KeyboardInterrupt:
        print_message(f"note: interrupted after {sum(map(len, rewards))} of {len(instances)} instances")
        status = 130
    if rewards:
        _report(env, instances, torch.cat(rewards).cpu(), time.perf_counter() - started, arguments.json)
    return status


def _report(env: Any, instances: Any, reward: Any, seconds: float, as_json: bool) -> None:
    """Print the results for the first `len(reward)` instances."""
    from rl4co_like.comparison.decodings import mean_gap
    from rl4co_like.models.policies.evaluation import cost_of

    costs = cost_of(env, reward.double())
    record: dict[str, Any] = {"mean_cost": costs.mean().item(), "seconds": seconds}
    if len(costs) < len(instances):
        record["interrupted"] = True
    try:
        if (mean := mean_gap(env, reward, instances)) is not None:
            record["gap"] = mean
    except InputError as error:
        record["mismatch"] = str(error)
        print_message(f"note: no gap, since {error}")
    if as_json:
        print(json.dumps(record | {"costs": costs.tolist()}))
    else:
        gap = f", mean gap {record['gap']:.2f}%" if "gap" in record else ""
        print(
            f"{len(costs)} {'checked ' * env.check_solution}solutions in {seconds:.1f} s: "
            f"mean {'score' if env.maximise else 'cost'} {record['mean_cost']:.4f}{gap}"
        )
