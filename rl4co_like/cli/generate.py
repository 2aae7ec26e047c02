"""Write generated instances to an npz file: the standard test set, where a problem has one."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl4co_like.cli.flags import add_imports_argument, import_modules
from rl4co_like.cli.messages import print_message, printing_warnings
from rl4co_like.errors import InputError, require_count, require_number
from rl4co_like.files import require_writable
from rl4co_like.limits import MAX_DATASET_BYTES, MAX_INSTANCE_BYTES, MAX_NODES, require_bytes

if TYPE_CHECKING:
    from tensordict import TensorDict

    from rl4co_like.envs import RL4COEnvBase


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "problem", help="an env, such as cvrp, or a standard set, such as tsp100, op_unif50 or mtvrp:ovrptw50"
    )
    add("overrides", nargs="*", metavar="KEY=VALUE", help="an argument of the env's generator, or of the env")
    add("--size", type=int, help="nodes, jobs or items per instance (default: the generator's)")
    add(
        "--count",
        type=int,
        help="instances; fewer than a standard set has are its first (default: all, or 10000)",
    )
    add(
        "--seed",
        type=int,
        default=1234,
        help="1234 gives the standard test sets and 4321 the validation sets (default: %(default)s)",
    )
    add(
        "--reference",
        type=float,
        metavar="SECONDS",
        help="search each instance this long, and store its cost for gaps; goes on after an interruption",
    )
    add("--workers", type=int, metavar="N", help="instances searched at once (default: up to 8 cores)")
    add("--out", type=Path, required=True, help="the npz file to write")
    add("--force", action="store_true", help="also replace a file that has references or is not our dataset")
    add_imports_argument(parser)


def run(arguments: Namespace) -> int:
    if not 0 <= arguments.seed < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {arguments.seed}")
    for flag, value, most in (
        ("--size", arguments.size, MAX_NODES),
        ("--count", arguments.count, MAX_DATASET_BYTES),
    ):
        if value is not None and require_count(flag, value) > most:
            raise InputError(f"cannot draw {flag} {value}: it is above the limit of {most:,}")
    if arguments.reference is not None:
        require_number("--reference", arguments.reference, positive=True)
    _require_free(arguments.out, arguments.force)
    import_modules(arguments.imports)
    env, instances, description = _draw(arguments)
    if arguments.reference is None:
        env.save_data(instances, arguments.out)
    else:
        try:
            with printing_warnings():
                description += _save_with_references(env, instances, arguments)
        except KeyboardInterrupt:
            print_message("note: interrupted; the same command goes on from here")
            return 130
    print(f"Wrote {len(instances)} {description} to {arguments.out}")
    return 0


def _require_free(path: Path, force: bool) -> None:
    """Instances can be drawn again. Other files cannot, and references may have taken hours."""
    from rl4co_like.data.npz import keys_if_ours

    require_writable(path)
    if force or not path.exists() or not path.stat().st_size:
        return
    if (keys := keys_if_ours(path)) is None:
        raise InputError(f"{path}: rl4co-like did not write this file; pass --force to overwrite it")
    if references := [key for key in keys if key.startswith("reference")]:
        raise InputError(f"{path}: this dataset holds {references[0]}; pass --force to overwrite it")


def _draw(arguments: Namespace) -> tuple["RL4COEnvBase", "TensorDict", str]:
    """The env, its instances, and what they are."""
    from rl4co_like.envs import env_names, get_env_class
    from rl4co_like.envs.common.generator import STANDARD_COUNT
    from rl4co_like.envs.standard_sets import StandardSet

    problem, size, given = arguments.problem, arguments.size, _parse_overrides(arguments.overrides)
    if problem in env_names() or not problem[-1:].isdecimal():
        env_class = get_env_class(problem)
        if size is not None and given.get(env_class.size_key, size) != size:
            raise InputError(f"--size and {env_class.size_key}= both give the size: drop one of them")
        parameters = ({} if size is None else env_class.size_arguments(size)) | given
        standard = StandardSet.matching(problem, parameters)
    else:
        standard = StandardSet.named(problem)
        if given or size not in (None, standard.size):
            raise InputError(f"{problem} is a fixed set: give --size and KEY=VALUE to {standard.problem}")
        env_class, size = get_env_class(standard.problem), standard.size
        parameters = env_class.size_arguments(size)
    count = arguments.count or (STANDARD_COUNT if standard is None else standard.count)
    of_size = "" if size is None else f" of size {size}"
    try:
        env = _build_env(env_class, parameters)
        # A generator refuses a size past the limits before it draws.
        each = env.generate(1, arguments.seed).bytes()
        require_bytes("an instance", each, MAX_INSTANCE_BYTES)
        require_bytes("the dataset", each * count, MAX_DATASET_BYTES)
        instances = (
            env.generate(count, arguments.seed) if standard is None else standard.draw(count, arguments.seed)
        )
    except (MemoryError, ValueError, RuntimeError, TypeError) as error:
        # Within the limits too, memory may run out, which torch reports as a RuntimeError.
        raise InputError(f"cannot draw --count {count} instances{of_size}: {error}") from error
    is_published = standard is not None and arguments.seed == 1234 and count <= standard.count
    return env, instances, f"{env.name} instances{of_size}{' from the standard test set' * is_published}"


def _parse_overrides(words: list[str]) -> dict[str, Any]:
    """In the grammar of `train`, whose prefixes may stay."""
    given: dict[str, Any] = {}
    for word in words:
        from hydra.core.override_parser.overrides_parser import OverridesParser
        from hydra.errors import HydraException

        try:
            override = OverridesParser.create().parse_override(word)
        except HydraException as error:
            raise InputError(
                f"expected KEY=VALUE, as in capacity=40 or num_loc=[20,50], not {word!r}"
            ) from error
        if override.is_sweep_override() or override.is_delete():
            raise InputError(f"{word}: give one value, or a list in brackets")
        given[override.key_or_group.removeprefix("env.").removeprefix("generator_params.")] = override.value()
    return given


def _build_env(env_class: type["RL4COEnvBase"], parameters: dict[str, Any]) -> "RL4COEnvBase":
    """The env's own arguments matter too, since they may set the objective of the references."""
    from rl4co_like.config import keyword_names
    from rl4co_like.envs import RL4COEnvBase
    from rl4co_like.envs.common.generator import generator_keywords

    names = keyword_names(env_class, RL4COEnvBase) - keyword_names(RL4COEnvBase, RL4COEnvBase)
    names -= generator_keywords(env_class.generator_class)
    own = {key: value for key, value in parameters.items() if key in names}
    if rest := {key: value for key, value in parameters.items() if key not in names}:
        own["generator_params"] = rest
    return env_class(**own)


def _save_with_references(env: "RL4COEnvBase", instances: "TensorDict", arguments: Namespace) -> str:
    import torch

    from rl4co_like.comparison.baselines import Baseline
    from rl4co_like.comparison.journal import Journal, digest_code
    from rl4co_like.comparison.progress import showing_progress
    from rl4co_like.models.policies.evaluation import cost_of

    search = Baseline("search", env, arguments.seed, arguments.reference, arguments.workers)
    search.warm_up(instances)
    journal = Journal(arguments.out.with_name(f".{arguments.out.name[:50]}.unfinished"))
    with showing_progress("Searching", len(instances)) as advance:
        found = search.measure(instances, journal, advance, digest_code(imports=arguments.imports))
    costs = cost_of(env, torch.tensor(found.rewards, dtype=torch.float64))
    env.save_data(instances.set("reference_cost", costs), arguments.out)
    journal.clear()
    return f", with a mean reference {'score' if env.maximise else 'cost'} of {costs.mean():.4f},"
