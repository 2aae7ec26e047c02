"""What a path says about the instances in it."""

import os
import re
from pathlib import Path

from rl4co_like.files import PathLike

# Instances have any extension or none, so we list what usually lies beside them instead.
_OTHER_SUFFIXES = {".tour", ".sol", ".json", ".jsonl", ".md", ".html", ".png", ".svg", ".pdf"}
# The last are OR-Library's lists of best values, which are bare numbers like its instances.
_OTHER_NAMES = re.compile(r"readme|licen[cs]e|wt(opt|best)\d+[a-z]?")


def without_gzip_suffix(path: PathLike) -> Path:
    """`a.tsp` for both `a.tsp` and `a.tsp.gz`."""
    file = Path(path)
    return file.with_suffix("") if file.suffix.lower() == ".gz" else file


def is_table(file: Path) -> bool:
    """Whether the name is that of a CSV file."""
    return without_gzip_suffix(file).suffix.lower() == ".csv"


def may_be_instance(file: Path, folder: Path) -> bool:
    """Whether this is a file in or below `folder` that is not hidden, nor named as a solution or a note."""
    if not file.is_file() or any(part.startswith(".") for part in file.relative_to(folder).parts):
        return False
    name = without_gzip_suffix(file.name.lower())
    return name.suffix not in _OTHER_SUFFIXES and not _OTHER_NAMES.fullmatch(name.stem)


def split_selector(path: PathLike) -> tuple[Path, str | None]:
    """The two parts of `FILE#name`. A file that has a `#` in its own name is left whole."""
    whole = Path(path)
    file, _, selector = whole.name.rpartition("#")
    if file and selector and not os.path.lexists(whole):
        return whole.parent / file, selector
    return whole, None
