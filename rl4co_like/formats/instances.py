"""From a path to instances, by whichever reader fits the content."""

import re
import warnings
from itertools import groupby
from typing import Any

import rl4co_like.formats.readers as builtin_readers
from rl4co_like.errors import InputError, require_known
from rl4co_like.files import PathLike
from rl4co_like.formats.base import READERS, Reader, ReadOptions
from rl4co_like.formats.paths import split_selector
from rl4co_like.formats.text import quote, read_texts
from rl4co_like.problems import Instance, StopsInstance
from rl4co_like.problems.distances import SPHERICAL

_BUILT_IN = [kinds[0] for name, kinds in READERS.entries.items() if name.startswith(builtin_readers.__name__)]
PROBLEMS = tuple(sorted({problem for reader in _BUILT_IN for problem in reader.problems}))
"""What the built-in readers read."""


def read_instances(path: PathLike, **options: Any) -> list[Instance]:
    """Read every instance in a file, or raise an `InputError` that names the file, the line and the cause.

    Args:
        path: The file, gzipped or not, with any extension. `FILE#name` or `FILE#3` picks one instance,
            and `FILE#sheet` a workbook's sheet.
        **options: The fields of `ReadOptions`, such as `problem` and `rounding`.
    """
    file, selector = split_selector(path)
    checked = ReadOptions(file, **options)
    readers = [kind() for kind in READERS.values()]
    if checked.problem is not None and all(reader.problems for reader in readers):
        require_known("problem", checked.problem, {name for reader in readers for name in reader.problems})
    texts = read_texts(file)
    for sheet, text in texts.items():
        if selector and selector.casefold() == sheet.casefold():
            return _read(readers, text, checked)
    return select(_read(readers, _only_sheet(readers, texts, checked), checked), selector, checked)


def is_recognised(text: str, options: ReadOptions) -> bool:
    """Whether some reader takes the text for its format, even if it has faults."""
    return bool(_candidates([kind() for kind in READERS.values()], text, options))


def select(instances: list[Instance], selector: str | None, options: ReadOptions) -> list[Instance]:
    """All instances, or the one with this name or number."""
    if selector is None:
        return instances
    for number, instance in enumerate(instances, start=1):
        if selector.casefold() == instance.name.casefold() or selector.lstrip("0") == str(number):
            return [instance]
    raise options.error(f"no instance is named {quote(selector)}; the file holds {_list_names(instances)}")


def read_instance(path: PathLike, **options: Any) -> Instance:
    """Read a file's only instance, or the one that `FILE#name` picks. Options are as for `read_instances`."""
    return only_instance(path, read_instances(path, **options))


def only_instance(path: PathLike, instances: list[Instance]) -> Instance:
    """The one instance that was read from `path`."""
    first, *others = instances
    if others:
        raise InputError(
            f"{path}: the file holds {_list_names(instances)}; pick one, as in {path}#{first.name}"
        )
    return first


def _list_names(instances: list[Instance]) -> str:
    first, last = instances[0].name, instances[-1].name
    return f"only {first}" if len(instances) == 1 else f"{len(instances)} instances, {first} to {last}"


def _only_sheet(readers: list[Reader], texts: dict[str, str], options: ReadOptions) -> str:
    """The text of the one sheet that holds an instance."""
    if len(texts) == 1:
        return next(iter(texts.values()))
    sheet, *rivals = [name for name in texts if _candidates(readers, texts[name], options)] or list(texts)[:1]
    if rivals:
        raise options.error(
            f"the sheets {quote(sheet)} and {quote(rivals[0])} both hold an instance; "
            f"pick one, as in {options.path}#{sheet}"
        )
    unused = ", ".join(quote(name) for name in texts if name != sheet)
    warnings.warn(f"{options.path}: these sheets are not used: {unused}", stacklevel=3)
    return texts[sheet]


def _read(readers: list[Reader], text: str, options: ReadOptions) -> list[Instance]:
    if candidates := _candidates(readers, text, options):
        instances = _only_reading(candidates, text, options)
        _require_options_used(instances[0], options)
        return instances
    first = options.lines(text)[0]
    if first.text.startswith(("[", "{")) or re.search(r"(?im)^[^\S\n]*+route\b", text):
        raise first.error("this is a solution, not an instance")
    raise first.error(
        f"not a known kind of instance file: it begins {quote(first.text)}. A table of stops needs columns "
        "x and y, or lat and lon; bare points and lists of edges need --problem"
    )


def _require_options_used(instance: Instance, options: ReadOptions) -> None:
    if options.depots and not isinstance(instance, StopsInstance):
        raise options.error("depot applies to a table of stops")
    metric = getattr(instance, "metric", "explicit")
    if options.coordinates and (
        metric == "explicit" or (metric in SPHERICAL) != (options.coordinates == "degrees")
    ):
        raise options.error(f"coordinates {options.coordinates} does not apply to this file")


def _candidates(readers: list[Reader], text: str, options: ReadOptions) -> list[Reader]:
    """The accepting readers of the highest priority. Those that can hold the named problem come first."""

    def rank(reader: Reader) -> tuple[bool, int]:
        can_hold = not options.problem or not reader.problems or options.problem in reader.problems
        return not can_hold, -reader.priority

    for _, equals in groupby(sorted(readers, key=rank), key=rank):
        if accepting := [reader for reader in equals if reader.accepts(text, options)]:
            return [reader for reader in accepting if options.suffix in reader.suffixes] or accepting
    return []


def _only_reading(readers: list[Reader], text: str, options: ReadOptions) -> list[Instance]:
    """What the readers agree on. If none can read the text, the first one's error is raised."""
    readings: dict[str, list[Instance]] = {}
    errors = []
    for reader in readers:
        try:
            if not (instances := reader.read(text, options)):
                raise options.error("the file holds no instance")
            options.accept(instances[0].problem)
            readings.setdefault(instances[0].problem, instances)
        except InputError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    if len(readings) > 1:
        raise options.error(f"this file can be read as {' or as '.join(readings)}; choose with --problem")
    return next(iter(readings.values()))
