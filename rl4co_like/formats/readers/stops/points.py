"""Points or a matrix with no header, in a file or in an array."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.formats.base import Reader, ReadOptions
from rl4co_like.formats.readers.routing import build_instance, require_few_nodes
from rl4co_like.formats.readers.stops.coordinates import place_points
from rl4co_like.formats.readers.stops.depots import named_depots
from rl4co_like.formats.readers.stops.matrix import read_matrix
from rl4co_like.formats.tables import Grid, is_numeral, split_grid
from rl4co_like.formats.text import Line, quote
from rl4co_like.limits import MAX_NUMBER
from rl4co_like.problems import Instance, StopsInstance

_HEAD = 30
_MAX_OTHER_LINES = 3
"""A title, a count and `EOF`."""


class PointsReader(Reader):
    """Rows `x y` or `id x y`. Only the named problem tells them from other families' bare numbers."""

    problems = ("tsp", "atsp", "shpp")
    priority = -6

    def matches(self, text: str) -> bool:
        grid = split_grid(Path(), text, _HEAD)
        rows = _body(grid)[:3]
        are_points = len(rows) == 3 and {len(cells) for _, cells in rows} in ({2}, {3})
        return are_points and rows[0] is grid.rows[0] and not _may_be_header(rows[0][0])

    def accepts(self, text: str, options: ReadOptions) -> bool:
        if options.problem not in self.problems:
            return self.matches(text)
        grid = split_grid(Path(), text, _HEAD)
        rows = _body(grid)
        names = [tuple(cells[:-2]) for _, cells in rows if len(cells) > 2 and not is_numeral(cells[0])]
        # Other formats have long headings, or begin their lines with a keyword.
        if (
            len(rows) < 2
            or len(grid.rows) - len(rows) > _MAX_OTHER_LINES
            or len(set(names)) < 0.7 * len(names)
        ):
            return False
        return len(rows[0][1]) == len(rows[1][1]) or not _may_be_header(rows[0][0])

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        grid = split_grid(options.path, text)
        if not (rows := _body(grid)) or options.problem not in self.problems:
            raise grid.rows[0][0].error("there is no header: add one, or for points give --problem tsp")
        width = len(rows[0][1])
        if options.problem == "atsp" or (width > 3 and all(map(is_numeral, rows[0][1][1:]))):
            return [read_matrix(grid, options)]
        return [_read_points(grid, rows, options)]


def read_array(array: ArrayLike, options: ReadOptions) -> Instance:
    """Points `[n, 2]` or `[n, 3]`, or a matrix of distances `[n, n]`. `options.path` only names it."""
    try:
        values = np.array(array, dtype=np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise options.error(f"expected a path, or an array of numbers, not {array!r:.60}") from error
    is_square = values.ndim == 2 and len(values) == values.shape[1] > 2
    if is_square and (len(values) > 3 or not values.diagonal().any()):
        np.fill_diagonal(values, 0)
        problem = options.problem or ("tsp" if (values == values.T).all() else "atsp")
        fields: dict[str, Any] = {"metric": "explicit", "weights": values}
    # A data frame's third column is more likely an id or a demand than a height.
    elif values.ndim == 2 and len(values) and values.shape[1] in (2, 2 if hasattr(array, "columns") else 3):
        if not (np.abs(values) <= MAX_NUMBER).all():
            raise options.error(f"coordinates must be finite and at most {MAX_NUMBER:.0e} in size")
        problem, fields = options.problem or "tsp", place_points(values, options, latitude_axis=0)
    else:
        raise options.error(f"expected points [n, 2] or distances [n, n], not the shape {list(values.shape)}")
    options.accept(problem)
    places = [Line(options.path, row + 1, "") for row in range(len(values))]
    return build_instance(problem, fields, dict.fromkeys(fields, places), options)


def _may_be_header(line: Line) -> bool:
    """Whether the line begins with two counts, as the files of shops, graphs and items do."""
    return re.match(r"\s*0*[1-9]\d*\s+0*[1-9]", line.text) is not None


def _body(grid: Grid) -> list[tuple[Line, list[str]]]:
    """The rows from the first that ends in two numbers, without a closing `EOF`."""
    rows = grid.rows[:-1] if grid.rows and grid.rows[-1][0].letters() == "eof" else grid.rows
    starts = (row for row, (_, cells) in enumerate(rows[:_HEAD]) if sum(map(is_numeral, cells[-2:])) == 2)
    return rows[next(starts, len(rows)) :]


def _read_points(grid: Grid, rows: list[tuple[Line, list[str]]], options: ReadOptions) -> Instance:
    lines, width = [line for line, _ in rows], min(len(rows[0][1]), 3)
    require_few_nodes(lines[0], len(rows))
    if above := [row for row in grid.rows[:_HEAD] if row[0].number < lines[0].number]:
        line, cells = above[-1]
        if len(cells) == 1 and cells[0].isdecimal() and line.as_integer("the count") != len(rows):
            raise line.error(f"{cells[0]} points are announced, but {len(rows)} follow")
        if len(cells) == len(rows[0][1]) and grid.delimiter and cells[-2:] != ["0", "1"]:
            raise line.error("no columns are named x and y; name them, or give --column TITLE=x and TITLE=y")
    # Between spaces, a name may be several words.
    has_names = width == 3 and not grid.delimiter and not is_numeral(rows[0][1][0])
    for line, cells in rows:
        if len(cells) != width and not (has_names and len(cells) > 3 and not is_numeral(cells[-3])):
            raise line.error(f"expected '{'id ' * (width == 3)}x y', not {quote(line.text)}")
    small = options.coordinates == "degrees"
    cells_of_axes = grid.respell(
        [line.part(text) for line, cells in rows for text in cells[-2:]], small=small
    )
    points = np.array([cell.as_number("a coordinate") for cell in cells_of_axes]).reshape(-1, 2)
    fields = place_points(points, options, latitude_axis=0)
    ids = [line.part(" ".join(cells[:-2])) for line, cells in rows] if width == 3 else []
    fields |= _identify(ids) if ids else {}
    homes, places = named_depots([ids], options)
    if places or len(homes) > (options.problem == "tsp"):
        raise options.error("for bare points, --depot is the id of the one stop at which a tour starts")
    fields["home"] = sum(homes)
    return build_instance(
        options.problem or "tsp", fields, dict.fromkeys(fields, lines), options, StopsInstance
    )


def _identify(ids: list[Line]) -> dict[str, Any]:
    """The first of three columns, unless it may as well be a coordinate."""
    labels = {"labels": [cell.text for cell in ids]}
    if not all(is_numeral(cell.text) for cell in ids):
        return labels
    numbers = np.array([cell.as_number("an id") for cell in ids])
    if (numbers % 1 == 0).all():
        if (np.diff(np.sort(numbers)) == 1).all():
            return {"identifiers": numbers}
        if (np.diff(numbers) > 0).all():
            return labels
    raise ids[0].error("the first of three columns holds no ids in order; add a header such as id,x,y")
