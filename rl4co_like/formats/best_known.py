"""Tables of best known costs, against which a gap is reported."""

import csv
from pathlib import Path

from rl4co_like.files import PathLike
from rl4co_like.formats.reading import without_gzip_suffix
from rl4co_like.formats.text import Line, read_lines


class BestKnown:
    """A CSV file with the columns `name` and `best_known`, and `file` where names repeat."""

    def __init__(self, path: PathLike) -> None:
        lines = read_lines(path)
        start, delimiter, columns = _find_header(lines)
        self._rows: dict[str, list[tuple[str, float, Line]]] = {}
        for line in lines[start + 1 :]:
            cells = _cells(line, delimiter)
            if any(cells[len(columns) :]):
                raise line.error(f"{len(cells)} values, but the header has {len(columns)} columns")
            row = dict(zip(columns, cells, strict=False))
            if row.get("name") and row.get("best_known"):
                cost = line.part(row["best_known"]).as_number("best_known")
                entry = (row.get("file", ""), int(cost) if cost.is_integer() else cost, line)
                self._rows.setdefault(row["name"].casefold(), []).append(entry)

    def lookup(self, path: PathLike) -> float | None:
        """The cost listed for an instance file, under its name with or without the extension."""
        instance = without_gzip_suffix(path).absolute()
        rows = self._rows.get(instance.stem.casefold()) or self._rows.get(instance.name.casefold())
        if not rows:
            return None
        rows = [row for row in rows if _ends_with(instance, row[0])] or rows
        _, cost, first = rows[0]
        for _, other_cost, line in rows:
            if other_cost != cost:
                raise line.error(f"{instance.stem} has another best_known on line {first.number}")
        return cost


def _find_header(lines: list[Line]) -> tuple[int, str, list[str]]:
    """The header's index, delimiter and column names. Spreadsheets may put a title above it."""
    for index, line in enumerate(lines):
        for delimiter in ",;\t":
            columns = ["_".join(cell.lower().split()) for cell in _cells(line, delimiter)]
            if {"name", "best_known"} <= set(columns):
                return index, delimiter, columns
    raise lines[0].error("expected a header with the columns name and best_known")


def _cells(line: Line, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line.text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise line.error(str(error)) from error
    return [cell.strip() for cell in cells]


def _ends_with(path: Path, ending: str) -> bool:
    parts = without_gzip_suffix(ending).parts
    return bool(parts) and path.parts[-len(parts) :] == parts
