"""The files that `solve` writes, none of which may replace an input or other work."""

import os
import re
from collections.abc import Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from rl4co_like.errors import InputError
from rl4co_like.files import require_writable, require_writable_folder, write_atomically, writing
from rl4co_like.formats import Instance, read_solution, write_solution
from rl4co_like.problems import Solution, StopsInstance
from rl4co_like.solving import Result, verify

# What stands near the start of each kind of file if `solve` wrote it.
TABLE_MARK = b'"name","problem","size","feasible","cost","policy_cost","start",'
REPORT_MARK = b"<title>rl4co-like solve</title>"
_ROUTES_MARK = b'"route","name",'
_PICTURE_MARK = b"Software\0rl4co-like"
_NUMBER = re.compile(rb"[0-9][0-9.]*(e[+-][0-9]+)?")


class Outputs:
    """Each file is checked before the search that it waits for, and again when it is written."""

    def __init__(
        self, instances: list[Path], other_inputs: list[Path], folder: Path | None, plot: bool, force: bool
    ) -> None:
        self.folder, self.writes_solutions = folder or Path(), folder is not None
        self.plot, self.force = plot, force
        self.written: list[Path] = []
        self._inputs = set(map(_identity, instances + other_inputs))
        # Beside an instance lies its published solution, which looks just like one of ours.
        homes = {
            _identity(each.parent) for path in instances for each in (path, Path(os.path.realpath(path)))
        }
        self._spares_solutions = folder is not None and not force and _identity(folder) in homes
        self._names: set[str] = set()
        if folder or plot:
            require_writable_folder(self.folder)

    def require_free(self, path: Path, mark: bytes) -> None:
        """Raise unless `path` can be written, and is new or has the `mark` of an earlier output."""
        self._require_free(path, lambda: _has_mark(path, mark), "solve did not write this file")

    def default_table(self) -> Path:
        """`results.csv`, numbered if need be, so that only an earlier run's table is replaced."""
        paths = (self.folder / f"results{f'-{number}' * (number > 1)}.csv" for number in count(1))
        return next(
            path
            for path in paths
            if _identity(path) not in self._inputs and (not path.exists() or _has_mark(path, TABLE_MARK))
        )

    def reserve(self, instance: Instance) -> Path:
        """The path of the instance's solution. It is numbered if this run has used it, or it is spared."""
        for number in count(1):
            name = instance.name + f"-{number}" * (number > 1)
            path = self.folder / f"{name}{instance.solution_suffix}"
            if name.casefold() not in self._names and not (self._spares_solutions and path.exists()):
                break
        self._names.add(name.casefold())
        self._require_all_free(path, instance)
        return path

    def save(self, path: Path, result: Result) -> float | None:
        """Write the solution and its picture. If a better one is there, keep it and return its cost."""
        self._require_all_free(path, result.instance)
        instance, picture = result.instance, path.with_suffix(".png")
        earlier = _read_earlier(path, instance) if self.writes_solutions and not self.force else None
        is_kept = earlier is not None and instance.rank(*earlier) < instance.rank(
            result.solution, result.cost
        )
        if self.writes_solutions and not is_kept:
            result.write(path)
            self.written.append(path)
            if _has_itinerary(result.instance):
                result.write_routes(routes := path.with_suffix(".routes.csv"))
                self.written.append(routes)
        if self.plot and not (is_kept and picture.exists()):
            with write_atomically(picture) as stream:
                metadata = {"Software": "rl4co-like"}
                result.figure().savefig(stream, format="png", dpi=150, bbox_inches="tight", metadata=metadata)
            self.written.append(picture)
        return earlier[1] if earlier and is_kept else None

    def _require_all_free(self, path: Path, instance: Instance) -> None:
        if self.writes_solutions:
            cause = "this file is not a solution that solve wrote for this instance"
            self._require_free(path, lambda: _read_earlier(path, instance) is not None, cause)
            if _has_itinerary(instance):
                self.require_free(path.with_suffix(".routes.csv"), _ROUTES_MARK)
        if self.plot:
            self.require_free(path.with_suffix(".png"), _PICTURE_MARK)

    def _require_free(self, path: Path, is_ours: Callable[[], bool], cause: str) -> None:
        require_writable(path)
        if _identity(path) in self._inputs:
            raise InputError(f"{path}: cannot overwrite an input of this run")
        if not self.force and path.exists() and path.stat().st_size and not is_ours():
            raise InputError(f"{path}: {cause}; pass --force to overwrite it")


def _has_itinerary(instance: Instance) -> bool:
    return isinstance(instance, StopsInstance) and instance.has_itinerary


def _identity(path: Path) -> object:
    """Equal for all spellings of one file, also where the file system ignores letter case."""
    try:
        return (status := path.stat()).st_dev, status.st_ino
    except OSError:
        return path.absolute()


def _has_mark(path: Path, mark: bytes) -> bool:
    if not path.is_file():
        return False
    with writing(path), path.open("rb") as stream:
        return mark in stream.read(1024)


def _read_earlier(path: Path, instance: Instance) -> tuple[Solution, float] | None:
    """The file's solution and its true cost, if it is feasible and laid out as we would write it."""
    try:
        solution = read_solution(path, instance).solution
    except InputError:
        return None
    verdict = verify(instance, solution)
    if verdict.cost is None or not verdict.feasible:
        return None
    with TemporaryDirectory() as folder:
        write_solution(copy := Path(folder, path.name), instance, solution, verdict.cost)
        # The cost that the file states may be under another rounding rule.
        is_ours = _NUMBER.sub(b"0", copy.read_bytes()) == _NUMBER.sub(b"0", path.read_bytes())
    return (solution, verdict.cost) if is_ours else None
