"""Tables of best known objective values, and the gap to them."""

import re
import warnings
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rl4co_like.errors import InputError
from rl4co_like.files import PathLike
from rl4co_like.formats.instances import PROBLEMS, read_instances
from rl4co_like.formats.paths import split_selector, without_gzip_suffix
from rl4co_like.formats.tables import column_key, find_table
from rl4co_like.formats.text import Line, read_text, split_lines
from rl4co_like.problems import Instance, RoutingInstance
from rl4co_like.problems.fields import is_whole

_PROBLEM_OF_FAMILY = {"tsplib": "tsp", "cvrplib": "cvrp", "vrptw": "cvrptw", "oplib": "op", "smtwt": "smtwtp"}
_PROBLEM_OF_FAMILY |= {"belgium": "cvrp", "vrpb": "mtvrp", "mdvrp": "mtvrp", "mdvrptw": "mtvrp"}
_PROBLEM_OF_FAMILY |= {"coloring": "graph_coloring", "maxcut": "max_cut", "binpacking": "bin_packing"}
_PROBLEM_OF_FAMILY |= {problem: problem for problem in PROBLEMS}
_WITHOUT_FIXED_EDGES = "tsplib-nint-fixed-edge-excluded"
ROUNDING_OF_CONVENTION = {
    "tsplib-nint": "nearest",
    _WITHOUT_FIXED_EDGES: "nearest",
    "tsplib-ceil": "ceiling",
    "tsplib-att": "ceiling",
    "tsplib-geo": "ceiling",
    "dimacs-trunc1": "truncate1",
    "exact": "exact",
    "exact-vehicles-first": "exact",
}
# How many percent a result may beat a value by. Optima are published to two decimals.
_MAX_IMPROVEMENT, _MAX_IMPROVEMENT_ON_OPTIMUM = 10, 0.01


def percent_gap(cost: float, best_known: float, *, maximise: bool = False) -> float | None:
    """By how many percent `cost` is worse than `best_known`; None if that is 0 and `cost` is not."""
    if best_known == 0:
        return 0.0 if cost == 0 else None
    return 100 * (best_known - cost if maximise else cost - best_known) / abs(best_known)


@dataclass(frozen=True)
class _Row:
    line: Line
    value: float
    name: str
    file: tuple[str, ...]
    cells: dict[str, str]

    def suits(self, instance: Instance) -> bool:
        """False if the row says that it is for another problem, size or rounding rule."""
        family, convention = self.cells.get("family", ""), self.cells.get("convention", "")
        if _PROBLEM_OF_FAMILY.get(family, instance.problem) != instance.problem:
            return False
        # Some tables leave the depot out of the size.
        size = re.match(r"[0-9]{1,9}", self.cells.get("size", ""))
        if size and instance.size - int(size[0]) not in (0, 1):
            return False
        rounding = ROUNDING_OF_CONVENTION.get(convention)
        return rounding is None or not _is_rounded(instance) or rounding == instance.conventions()["rounding"]

    def holds_under(self, instance: Instance, option: str, value: Any) -> bool:
        """Whether the value is known to hold with this option of `read_instances`, for a suited instance."""
        if option == "rounding":
            return self.cells.get("convention") in ROUNDING_OF_CONVENTION or not _is_rounded(instance)
        if option == "vehicles":
            return value == getattr(instance, "assumed_routes", None)
        is_same_fleet = value == "mtvrp" and getattr(instance, "capacity", None) is not None
        return option == "problem" and (is_same_fleet or self.cells.get("family") in _PROBLEM_OF_FAMILY)

    def admits(self, instance: Instance, cost: float) -> bool:
        """False if `cost` is too good for the value to be this instance's."""
        is_optimum = self.cells.get("provenoptimal") == "true" or getattr(instance, "assumed_routes", None)
        gap = percent_gap(cost, self.value_for(instance), maximise=instance.maximise)
        return gap is None or gap >= -(_MAX_IMPROVEMENT_ON_OPTIMUM if is_optimum else _MAX_IMPROVEMENT)

    def value_for(self, instance: Instance | None) -> float:
        """The value as we count it: a tour's cost includes its fixed edges."""
        value = self.value
        excluded = self.cells.get("convention") == _WITHOUT_FIXED_EDGES
        if excluded and isinstance(instance, RoutingInstance) and instance.fixed_edges is not None:
            value += float(instance.distances(*instance.fixed_edges.T).sum())
        return int(value) if value.is_integer() else value


class BestKnown:
    """A CSV file with columns `name` and `best_known`.

    It may also have `file`, `family`, `size`, `convention` and `proven_optimal`.
    """

    def __init__(self, path: PathLike) -> None:
        text = read_text(path)
        table = find_table(Path(path), text, {"name", "bestknown"}.issubset)
        if table is None:
            raise split_lines(Path(path), text)[0].error(
                "expected a header with the columns name and best_known"
            )
        keys = list(map(column_key, table.columns))
        self._rows = []
        self._readings: dict[Path, dict[str, dict[str, Instance]]] = {}
        for value, (_, row) in zip(table.plain_numbers(keys.index("bestknown")), table.rows, strict=True):
            cells = dict(zip(keys, map(str.casefold, row), strict=False))
            if cells.get("name") and value.text:
                file = without_gzip_suffix(cells.get("file", "").replace("\\", "/")).parts
                self._rows.append(_Row(value, value.as_number("best_known"), cells["name"], file, cells))

    def lookup(
        self, path: PathLike, instance: Instance | None = None, *, cost: float | None = None, **options: Any
    ) -> float | None:
        """The value listed for an instance file or `FILE#name`, by the `file` column or else by name.

        Give the `instance` that was read from it, so that a namesake's value is never taken for its own.
        If the `options` that it was read with change it, or a feasible `cost` is far better than the value,
        the value is not this instance's: there is a warning, and the result is None.
        """
        if (row := self._find(path, instance)) is None or instance is None:
            return row.value_for(None) if row else None
        given = {option: value for option, value in options.items() if value is not None}
        doubtful = [option for option in given if not row.holds_under(instance, option, given[option])]
        if changed := [option for option in doubtful if self._changes(path, instance, given, option)]:
            cause = f"is for the file as it is, not with another {' and '.join(changed)} option"
        elif cost is not None and not row.admits(instance, cost):
            cause = f"does not match this instance, which has a solution of {cost:.10g}"
        else:
            return row.value_for(instance)
        warnings.warn(f"{path}: no gap: the best known value {row.value:.10g} {cause}", stacklevel=2)
        return None

    def _changes(self, path: PathLike, instance: Instance, options: dict[str, Any], option: str) -> bool:
        """Whether the file gives another instance without this option. One that it needs changes nothing."""
        file = split_selector(path)[0]
        if not file.is_file():
            return True  # A pipe cannot be read again.
        # The last file's readings are kept, since it may hold hundreds of instances.
        readings, others = self._readings.get(file, {}), options | {option: None}
        self._readings = {file: readings}
        if repr(others) not in readings:
            readings[repr(others)] = _read_by_name(file, **others)
        plain = readings[repr(others)]
        return bool(plain) and not _is_equal(plain.get(instance.name), instance)

    def _find(self, path: PathLike, instance: Instance | None) -> _Row | None:
        file, selector = split_selector(path)
        file = without_gzip_suffix(str(file.absolute()).casefold())
        name = (instance.name if instance else selector or file.stem).casefold()
        # Sets that reuse names in several folders are listed as in "la01_edata".
        names = (f"{name}_{file.parent.name}", name, f"{name}{file.suffix}")
        rows = [row for row in self._rows if instance is None or row.suits(instance)]
        in_file = [row for row in rows if row.file and file.parts[-len(row.file) :] == row.file]
        choices = [[row for row in pool if row.name == key] for pool in (in_file, rows) for key in names]
        if name == file.stem and len(in_file) == 1:
            choices.insert(0, in_file)
        if not any(choices):
            return None
        first, *others = next(filter(None, choices))
        for row in others:
            if row.value != first.value:
                raise row.line.error(f"{name} has another best_known on line {first.line.number}")
        return first


def _read_by_name(file: Path, **options: Any) -> dict[str, Instance]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return {instance.name: instance for instance in read_instances(file, **options)}
    except InputError:
        return {}


def _is_rounded(instance: Instance) -> bool:
    """Whether the rounding rule matters, as it does not for a matrix of whole numbers."""
    return isinstance(instance, RoutingInstance) and (
        instance.weights is None or not is_whole(instance.weights)
    )


def _is_equal(one: Any, other: Any) -> bool:
    if is_dataclass(one) and type(one) is type(other):
        return all(_is_equal(getattr(one, each.name), getattr(other, each.name)) for each in fields(one))
    return np.array_equal(one, other) if isinstance(one, np.ndarray) else one == other
