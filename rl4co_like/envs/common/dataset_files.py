"""Which files hold an env's training, validation and test instances."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

from rl4co_like.errors import InputError, MissingFileError, require_known
from rl4co_like.files import PathLike

PHASES = ("train", "val", "test")
FileArgument = PathLike | Sequence[PathLike] | None
Files = Path | dict[str, Path] | None
"""No file, one file, or several by name."""


def name_files(phase: str, files: FileArgument, names: Sequence[str] | None, folder: PathLike) -> Files:
    """Join a phase's files to `folder`, and give each of several a name."""
    argument = f"{phase}_dataloader_names"
    if files is None or isinstance(files, str | os.PathLike):
        if names is not None:
            warnings.warn(f"{argument} is ignored, because {phase}_file is not a list", stacklevel=2)
        return None if files is None else Path(folder, files)
    is_list = isinstance(files, Sequence) and all(isinstance(file, str | os.PathLike) for file in files)
    if phase == "train" or not is_list or not files:
        expected = "one path" if phase == "train" else "a path or a list of paths"
        raise InputError(f"{phase}_file must be {expected}, not {files!r}")
    given = range(len(files)) if names is None else [names] if isinstance(names, str) else names
    labels = [str(name) for name in given]
    if len(labels) != len(files):
        raise InputError(f"{argument} has {len(labels)} names for {len(files)} files")
    if len(set(labels)) != len(labels):
        raise InputError(f"{argument} repeats a name: {labels}")
    return {label: Path(folder, file) for label, file in zip(labels, files, strict=True)}


def split_names(files: Files) -> tuple[Path | list[Path] | None, list[str] | None]:
    """The path or paths, and the names of several."""
    return (list(files.values()), list(files)) if isinstance(files, dict) else (files, None)


def require_missing_file_rule(on_missing_file: str) -> str:
    """Return the rule if it is a known one."""
    require_known("on_missing_file", on_missing_file, ("generate", "raise"))
    return on_missing_file


def is_available(path: Path, on_missing_file: str) -> bool:
    """Whether the file exists. A missing one is a warning or an error, as `on_missing_file` says."""
    if path.exists():
        return True
    if on_missing_file == "raise":
        raise MissingFileError(f"{path}: no such file")
    warnings.warn(
        f"{path}: no such file. USING GENERATED INSTANCES INSTEAD, so results are not comparable with "
        'those on that file. Pass on_missing_file="raise" to make this an error.',
        stacklevel=2,
    )
    return False
