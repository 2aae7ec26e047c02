"""What `solve` is given: instance files, datasets, folders of them, and benchmark sets."""

import os
import re
import warnings
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from rl4co_like import formats
from rl4co_like.errors import InputError
from rl4co_like.files import PathLike
from rl4co_like.formats.instances import is_recognised, only_instance, select
from rl4co_like.formats.paths import implied_problem, is_dataset, is_table, may_be_instance, split_selector
from rl4co_like.formats.readers.stops.columns import is_header
from rl4co_like.formats.readers.stops.points import read_array
from rl4co_like.formats.tables import find_header
from rl4co_like.formats.text import read_texts
from rl4co_like.problems import Instance
from rl4co_like.sets import Member
from rl4co_like.sets.names import members_named, only_member

# Columns of best known values, bounds and sources. Our own results have the first.
_OTHER_COLUMNS = re.compile(r"bestknown|bks|optimum|(lower|upper)bound|[lu]b|source(repo|path|url)")


def read_instances(path: PathLike | Member | ArrayLike, **options: Any) -> list[Instance]:
    """As `formats.read_instances`. It also takes a dataset for the env named by `problem`, and an array.

    The array holds points `[n, 2]`, or the distances `[n, n]` from row to column. A string that is no
    file may name a benchmark set or its member, as in `tsplib:berlin52`.
    """
    if isinstance(path, Member):
        return [path.read(**options)]
    if members := members_named(path):
        return [member.read(**options) for member in members]
    if not isinstance(path, str | os.PathLike):
        return [read_array(path, formats.ReadOptions(Path("points"), **options))]
    file, selector = split_selector(path)
    if not is_dataset(file):
        return formats.read_instances(path, **options)
    from rl4co_like.solving.datasets import read_dataset

    options["problem"] = options.get("problem") or implied_problem(file)
    checked = formats.ReadOptions(file, **options)
    return select(read_dataset(checked), selector, checked)


def read_instance(path: PathLike | ArrayLike, **options: Any) -> Instance:
    """A file's only instance, the one that `FILE#name` or `SET:NAME` picks, or that of an array."""
    if member := only_member(path):
        return member.read(**options)
    instances = read_instances(path, **options)
    return only_instance(path, instances) if isinstance(path, str | os.PathLike) else instances[0]


def list_instance_files(path: Path, **options: Any) -> list[Path]:
    """A file itself, or the files in and below a folder, sorted, without solutions, results and notes."""
    try:
        if not path.is_dir():
            return [path]
        files = sorted(file for file in path.rglob("*") if _is_wanted(file, path, options))
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror or error}") from error
    if not files:
        raise InputError(f"{path}: no instance files in this folder")
    return files


def _is_wanted(file: Path, folder: Path, options: dict[str, Any]) -> bool:
    if not may_be_instance(file, folder):
        return False
    return not is_table(file) or _may_hold_instance(formats.ReadOptions(file, **options))


def _may_hold_instance(options: formats.ReadOptions) -> bool:
    """Whether a reader knows the table. One of no known kind is skipped with a warning."""
    try:
        texts = [
            text for text in read_texts(options.path).values() if not find_header(text, _is_about_instances)
        ]
        if any(is_recognised(text, options) for text in texts):
            return True
    except InputError:
        return True  # The reader will name the fault.
    if texts:
        message = "skipped: no known kind of table; stops need columns x and y, or latitude and longitude"
        warnings.warn(f"{options.path}: {message}", stacklevel=2)
    return False


def _is_about_instances(keys: set[str]) -> bool:
    """Whether these are the columns of best known values, of sources, or of what `solve` writes."""
    is_listing = any(map(_OTHER_COLUMNS.fullmatch, keys)) or {"file", "source"} <= keys
    return (is_listing or {"route", "name", "distance"} <= keys) and not is_header(keys)
