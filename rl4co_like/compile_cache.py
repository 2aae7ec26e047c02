"""Keeping what numba compiles on disk, so that no state of the disk can break a run.

numba's own cache fails without a writable folder, on a full disk and on a damaged file. It notices changes
to a function's own file only. And it numbers its files, so two first runs on different processors that share
a folder can each be handed the other's machine code. Here a file's name says all that its code depends on.
"""

import hashlib
import pickle
import re
import sys
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from rl4co_like.errors import InputError
from rl4co_like.files import write_atomically

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def keep_on_disk(compiled: Any, function: Callable[..., Any]) -> Any:
    """Give a cache to `compiled`, which numba has made of `function` and not yet compiled."""
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:  # numba tried NUMBA_CACHE_DIR, `__pycache__` and the user's cache folder.
        _warn("no folder for it is writable")
    return compiled


class _Cache(FunctionCache):
    """numba's choice of a folder and its serialisation, with our files."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(Path(self.cache_path), function)

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except (OSError, InputError):
            _warn(f"{self.cache_path} is full or not writable")


class _Files:
    """One file for each key, which holds a signature and a processor. It begins with a checksum."""

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        package, _, module = function.__module__.rpartition(".")
        self._folder, self._name = folder, f"{module}.{function.__name__}"
        sources = [
            path.read_bytes() for path in sorted(_sources(Path(function.__code__.co_filename), package))
        ]
        settings = sys.version, numba.__version__, numba.config.BOUNDSCHECK
        self._origin = hashlib.sha256(b"".join(sources) + repr(settings).encode()).hexdigest()

    def load(self, key: Any) -> Any:
        """What was saved, or None if it is absent or damaged. numba then compiles and saves it again."""
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, data = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return pickle.loads(data) if hashlib.sha256(data).digest() == checksum else None

    def save(self, key: Any, compiled: Any) -> None:
        data = dumps(compiled)
        with write_atomically(self._path(key)) as stream:
            stream.write(hashlib.sha256(data).digest() + data)

    def _path(self, key: Any) -> Path:
        digest = hashlib.sha256(f"{self._origin}{key}".encode()).hexdigest()
        return self._folder / f"{self._name}-{digest[:20]}.nbc"


@cache
def _sources(path: Path, package: str) -> frozenset[Path]:
    """A module, and those of its package that it imports from, directly or not."""
    names = re.findall(rf"^from {re.escape(package)}\.(\w+) import", path.read_text("utf-8"), re.MULTILINE)
    return frozenset([path]).union(*(_sources(path.with_name(f"{name}.py"), package) for name in names))


def _warn(cause: str) -> None:
    message = f"compiled code is not kept, since {cause}. Set NUMBA_CACHE_DIR, or every run compiles again"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
