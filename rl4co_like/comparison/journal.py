"""Results so far, on disk, so that the same command goes on after an interruption."""

import hashlib
import json
import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from rl4co_like.data.archives import wrap_read_errors
from rl4co_like.errors import InputError
from rl4co_like.files import write_atomically


@dataclass
class Measurement:
    """The rewards of a dataset's first instances, and the time that they took."""

    rewards: list[float] = field(default_factory=list)
    seconds: float = 0.0


class Journal:
    """A file for each measurement, named by a digest of all that it depends on.

    Finished work is cleared, so only an interrupted command is ever continued.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._is_writable = folder, True
        self._paths: set[Path] = set()

    def read(self, key: object) -> Measurement:
        """What was stored under `key`, which is of JSON's types. A damaged file counts as none."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(self._path(key).read_bytes())
            return Measurement([float(each) for each in stored["rewards"]], float(stored["seconds"]))
        return Measurement()

    def write(self, key: object, measurement: Measurement) -> None:
        if not self._is_writable:
            return
        try:
            with write_atomically(self._path(key)) as stream:
                stream.write(json.dumps(vars(measurement)).encode())
        except InputError as error:
            self._is_writable = False
            warnings.warn(f"an interruption would lose the results so far: {error}", stacklevel=2)

    def clear(self) -> None:
        """Remove what this object has read or written. Other commands may share the folder."""
        with suppress(OSError):
            for path in self._paths:
                path.unlink(missing_ok=True)
            self._folder.rmdir()

    def _path(self, key: object) -> Path:
        text = json.dumps([sys.modules["rl4co_like"].__version__, key], sort_keys=True, default=str)
        self._paths.add(path := self._folder / f"{hashlib.sha256(text.encode()).hexdigest()}.json")
        return path


def digest_file(path: Path) -> str:
    with wrap_read_errors(path, "cannot read"), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest_tensors(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for key, value in sorted(tensors.items()):
        digest.update(f"{key} {value.dtype} {list(value.shape)}".encode())
        digest.update(value.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def digest_code(*parts: nn.Module, imports: Iterable[str] = ()) -> list[str]:
    """Of the files that define the classes of an env or policy, and of the modules in `imports`."""
    classes = {kind for part in parts for module in part.modules() for kind in type(module).__mro__[:-1]}
    files, digests = {getattr(sys.modules.get(name), "__file__", None) for name in imports}, []
    for kind in classes:
        files.add(file := getattr(sys.modules.get(kind.__module__), "__file__", None))
        if file is None:  # A notebook's class is the same only until its cell runs again.
            digests.append(f"{os.getpid()} {id(kind)}")
    return sorted([*digests, *(digest_file(Path(file)) for file in files if file and Path(file).is_file())])
