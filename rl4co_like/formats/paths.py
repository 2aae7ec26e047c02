"""What a path says about the instances in it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from rl4co_like.files import PathLike

# Instances have any extension or none, so we list what usually lies beside them instead.
_OTHER_SUFFIXES = {".tour", ".sol", ".json", ".jsonl", ".md", ".html", ".png", ".svg", ".pdf"}
# The last are OR-Library's lists of best values, which are bare numbers like its instances.
_OTHER_NAMES = re.compile(r"readme|licen[cs]e|wt(opt|best)\d+[a-z]?")
_TOUR_LINE = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*+[-+.\d][-+.\de \t]*+output\s")
_MAX_TOUR_LINE = 2**22


def without_gzip_suffix(path: PathLike) -> Path:
    """`a.tsp` for both `a.tsp` and `a.tsp.gz`."""
    file = Path(path)
    return file.with_suffix("") if file.suffix.lower() == ".gz" else file


def is_table(file: Path) -> bool:
    """Whether the name is that of a CSV file or a workbook."""
    return without_gzip_suffix(file).suffix.lower() in (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")


def is_dataset(file: Path) -> bool:
    """Whether this is a file for an env's `load_data`: an npz file, a pickle, or lines of tours."""
    return file.suffix.lower() in (".npz", ".pkl", ".pickle") or implied_problem(file) is not None


def implied_problem(file: Path) -> str | None:
    """`tsp` for a dataset of lines `x y ... output tour`. Other datasets do not say what they hold."""
    with suppress(OSError):
        if file.is_file():  # A pipe cannot be read again.
            with file.open("rb") as stream:
                return "tsp" if _TOUR_LINE.match(stream.read(_MAX_TOUR_LINE)) else None
    return None


def may_be_instance(file: Path, folder: Path) -> bool:
    """Whether this is a file in or below `folder` that is not hidden, nor named as a solution or a note."""
    if not file.is_file() or any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts):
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
