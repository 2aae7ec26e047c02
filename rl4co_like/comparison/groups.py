"""Runs that differ only by their seed, named by what tells them from the others."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rl4co_like.comparison.journal import digest_file
from rl4co_like.comparison.runs import Run, find_runs
from rl4co_like.files import PathLike

Sources = PathLike | Sequence[PathLike]
Settings = Mapping[str, str]
_MODEL = "model.name"
_MAX_KEYS = 4
"""In a name, unless it takes more to tell groups apart."""


@dataclass
class Group:
    """A row of the table. `label` is the name that the user gave its runs, if any."""

    runs: list[Run]
    label: str = ""
    name: str = ""


def group_runs(policies: Sources | Mapping[str, Sources], taken: Sequence[str] = ()) -> list[Group]:
    """The groups in the order given, with names that differ from one another and from those `taken`.

    Nothing says how a lone file was trained, so it joins only files under the same label.
    """
    groups: dict[object, Group] = {}
    seen: dict[object, Run] = {}
    for label, sources in (policies if isinstance(policies, Mapping) else {"": policies}).items():
        for run in (run for source in as_list(sources) for run in find_runs(source)):
            if run.settings is not None:
                key: object = label, frozenset(run.settings.items())
            else:
                key = label or run.weights.resolve()
            if (first := seen.setdefault((key, digest_file(run.weights)), run)) is run:
                groups.setdefault(key, Group([], label)).runs.append(run)
            elif not first.weights.samefile(run.weights):
                warnings.warn(f"{run.weights} is a copy of {first.weights}, and counts once", stacklevel=3)
    for label in dict.fromkeys(group.label for group in groups.values()):
        _name([group for group in groups.values() if group.label == label])
    names = set(taken)
    for group in groups.values():
        _warn_of_short_runs(group.runs)
        while group.name in names:
            group.name += "'"
        names.add(group.name)
    return list(groups.values())


def as_list(sources: Sources) -> list[PathLike]:
    return [sources] if isinstance(sources, str | os.PathLike) else list(sources)


def _warn_of_short_runs(runs: Sequence[Run]) -> None:
    """Finished seeds agree in their steps or in their time. One that was stopped would spoil the mean."""
    for run in runs:
        if run.has_no_validation_yet:
            warnings.warn(f"{run.weights.parent} has logged no validation: it may have failed", stacklevel=4)
    ends = {run: run.curve[-1] for run in runs if run.curve}
    steps = max((end.steps for end in ends.values()), default=0)
    seconds = max((end.seconds or 0 for end in ends.values()), default=0)
    for run, end in ends.items():
        is_timed = "trainer.max_time" in (run.settings or {})
        if end.steps < steps and (not is_timed or (end.seconds or seconds) < 0.8 * seconds):
            message = f"{run.weights.parent} ends at step {end.steps}, and another of its seeds at {steps}"
            warnings.warn(message, stacklevel=4)


def _name(groups: Sequence[Group]) -> None:
    """For groups under one label."""
    trained = [settings for group in groups if (settings := group.runs[0].settings) is not None]
    differences = iter(_describe_differences(trained))
    for group in groups:
        first = group.runs[0]
        if first.settings is None:
            is_whole = len(find_runs(first.source)) == 1
            group.name = group.label or (first.source if is_whole else str(first.weights.parent))
        elif len(trained) > 1:
            group.name = f"{group.label} {next(differences)}".strip()
        elif all(run.source == first.source for run in group.runs):
            group.name = group.label or first.source
        else:
            group.name = group.label or first.settings.get(_MODEL, first.source)


def _describe_differences(settings: Sequence[Settings]) -> list[str]:
    """Each one's model if that varies, and its other values that vary."""
    models = [each.get(_MODEL, "") for each in settings]
    kinds = [[each for each in settings if each.get(_MODEL, "") == model] for model in dict.fromkeys(models)]
    # Two models differ in most of their keys, which their names stand for.
    varying = [
        key
        for key in dict.fromkeys(key for each in settings for key in each)
        if any(
            _count_distinct(among, [key]) > 1 for among in (kinds if key.startswith("model.") else [settings])
        )
    ]
    shown = [_MODEL]
    for key in varying:
        if len(varying) <= _MAX_KEYS or _count_distinct(settings, [*shown, key]) > _count_distinct(
            settings, shown
        ):
            shown.append(key)
    names = []
    for model, each in zip(models, settings, strict=True):
        own = [key for key in shown[1:] if key in each or len(kinds) == 1]
        words = [f"{_shorten(key, varying)}={each.get(key, 'null')}" for key in own]
        names.append(" ".join([model] * (len(kinds) > 1) + words + ["..."] * (len(shown) <= len(varying))))
    return names


def _count_distinct(settings: Sequence[Settings], keys: Sequence[str]) -> int:
    return len({tuple(map(each.get, keys)) for each in settings})


def _shorten(key: str, keys: Sequence[str]) -> str:
    """The fewest last parts of `key` that no other of `keys` ends in."""
    parts = key.split(".")
    for first in reversed(range(len(parts) - (parts[-1] in ("name", "_target_")))):
        ending = ".".join(parts[first:])
        if not any(f".{other}".endswith(f".{ending}") for other in keys if other != key):
            break
    return ending.removesuffix("._target_")
