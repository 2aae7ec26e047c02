"""A matrix of distances, from row to column, with labels on top, at the side, both or neither."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from rl4co_like.errors import InputError
from rl4co_like.formats.base import Reader, ReadOptions
from rl4co_like.formats.readers.routing import build_instance
from rl4co_like.formats.readers.stops.depots import named_depots
from rl4co_like.formats.tables import Grid, is_numeral, split_grid
from rl4co_like.formats.text import Line, quote
from rl4co_like.problems import Instance, StopsInstance
from rl4co_like.problems.fields import Floats

_NO_ROAD = re.compile(r"(?i)\+?inf(inity)?|\u221e")
_GAP = re.compile(r"(?i)|[-\u2013\u2014x*/]|n/?a|nan")
_HEAD = 30


@dataclass(frozen=True)
class Matrix:
    """The `rows` of a square matrix, which may lack their last cells, and any labels."""

    rows: list[tuple[Line, list[str]]]
    top: list[str] | None
    side: list[str] | None

    def diagonal(self) -> set[str]:
        """Its distinct cells."""
        return {"".join(cells[index : index + 1]) for index, (_, cells) in enumerate(self.rows)}


class MatrixReader(Reader):
    problems = ("tsp", "atsp", "shpp")
    priority = -5

    def matches(self, text: str) -> bool:
        head = split_grid(Path(), text, _HEAD)
        top, body = _split_header(head)
        if top and len(set(top) & {cells[0] for _, cells in body if not is_numeral(cells[0])}) > 1:
            return True
        # Most other files are far from square, and need not be split whole.
        widths = [len(cells) for _, cells in body]
        is_triangle = len(set(widths)) == len(widths)
        if not body or (not is_triangle and text.count("\n") > 8 * (max(widths) + _HEAD)):
            return False
        try:
            matrix = find_matrix(split_grid(Path(), text))
        except InputError:
            return True  # Reading will name the fault.
        return matrix is not None and len(matrix.rows) > 2 and all(map(_is_nothing, matrix.diagonal()))

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        return [read_matrix(split_grid(options.path, text), options)]


def find_matrix(grid: Grid) -> Matrix | None:
    """The one way to take labels off that leaves a square. The diagonal tells if numbers are labels."""
    header, body = _split_header(grid)
    has_names = any(not _is_value(cells[0]) for _, cells in body[1:])
    layouts = [(False, False), (False, True), (True, False), (True, True)]
    first = body[0][1] if body else [""]
    # NumPy writes 0 in the corner. Above labels from 1, that would also be a plausible row of distances.
    is_numpys = len(first) > 4 and first == ["0", *map(str, range(len(first) - 1))]
    counting = is_numpys or (not first[0] and first[1:3] in (["0", "1"], ["1", "2"]))
    for top, side in layouts[:: -1 if counting else 1]:
        if (has_names and not side) or (header and top):
            continue
        rows = [(line, cells[side:]) for line, cells in body[top:]]
        size, width = len(rows), max((len(cells) for _, cells in rows), default=0)
        if all(len(cells) == size - row for row, (_, cells) in enumerate(rows)):  # An upper triangle.
            rows = [(line, [""] * row + cells) for row, (line, cells) in enumerate(rows)]
        labels = body[0][1] if top and body else header
        is_square = width == size or all(len(cells) == row for row, (_, cells) in enumerate(rows))
        if size < 2 or not is_square or (labels and len(labels) not in (size, size + side)):
            continue
        matrix = Matrix(
            rows, labels and labels[-size:], [cells[0] for _, cells in body[top:]] if side else None
        )
        if has_names or len(diagonal := matrix.diagonal()) == 1 or all(map(_is_nothing, diagonal)):
            return matrix
    return None


def read_matrix(grid: Grid, options: ReadOptions) -> Instance:
    """A tsp if the distances are the same both ways, and else an atsp. One triangle is enough."""
    if (matrix := find_matrix(grid)) is None:
        body = _split_header(grid)[1] or grid.rows
        widths = " or ".join(map(str, sorted({len(cells) for _, cells in body})[:3]))
        raise body[0][0].error(f"expected a square matrix, but found {len(body)} rows of {widths} cells")
    lines = [line for line, _ in matrix.rows]
    weights = _weights(grid, matrix)
    labels = [normalize("NFC", label) for label in matrix.side or matrix.top or ()]
    if matrix.side and matrix.top and matrix.side != matrix.top:
        weights = weights[:, _column_order(matrix.side, matrix.top, lines)]
    np.fill_diagonal(weights, 0)
    gaps = np.isnan(weights)
    if not np.triu(~gaps, 1).any() or not np.tril(~gaps, -1).any():
        weights = np.where(gaps, weights.T, weights)
    elif not np.triu(weights, 1).any() or not np.tril(weights, -1).any():
        weights = weights + weights.T  # A triangle that is filled up with zeros.
    for row, column in np.argwhere(~(weights >= 0))[:1]:
        place = quote(labels[column]) if labels else f"column {column + 1}"
        raise lines[row].error(f"the distance to {place} must be a number from 0, or inf for no road")

    problem = "tsp" if (weights == weights.T).all() else "atsp"
    problem = options.problem if options.problem in ("atsp", "shpp") else problem
    options.accept(problem)
    fields: dict[str, Any] = {"metric": "explicit", "weights": weights, "labels": labels or None}
    homes, places = named_depots(
        [[line.part(label) for line, label in zip(lines, labels, strict=False)]], options
    )
    if places or len(homes) > (problem != "shpp"):
        raise options.error("for a matrix, --depot is the label of the one stop at which a tour starts")
    return build_instance(problem, fields | {"home": sum(homes)}, {"weights": lines}, options, StopsInstance)


def _is_value(text: str) -> bool:
    return is_numeral(text) or bool(_GAP.fullmatch(text) or _NO_ROAD.fullmatch(text))


def _is_nothing(text: str) -> bool:
    """Whether this is how people mark the way from a place to itself."""
    return _is_value(text) and (not is_numeral(text) or not text.strip("0.,+-eE"))


def _split_header(grid: Grid) -> tuple[list[str] | None, list[tuple[Line, list[str]]]]:
    """Any row of labels that are not numbers, and the rows of numbers below it, without titles."""
    header = None
    for index, (_, cells) in enumerate(grid.rows[:_HEAD]):
        if 2 * sum(map(_is_value, cells[1:6])) < len(cells[1:6]):
            header = cells
        elif _is_nothing(cells[0]) or (header and cells[0] in header):
            return header, grid.rows[index:]
        elif len(cells) > 1 and all(_is_value("".join(each[1:2])) for _, each in grid.rows[index:][:2]):
            is_title = header and len(header) < len(cells) - 1
            return None if is_title else header, grid.rows[index:]
    return None, []


def _weights(grid: Grid, matrix: Matrix) -> Floats:
    """`[n, n]`, with NaN for gaps. Each distinct spelling is read once."""
    size = len(matrix.rows)
    places = {text: line for line, cells in reversed(matrix.rows) for text in cells}
    values = {text: np.nan for text in places if _GAP.fullmatch(text)}
    values |= {text: np.inf for text in places if _NO_ROAD.fullmatch(text)}
    texts = [text for text in places if text not in values]
    numbers = grid.respell([places[text].part(text) for text in texts])
    values |= {text: cell.as_number("a distance") for text, cell in zip(texts, numbers, strict=True)}
    weights = np.full((size, size), np.nan)
    for row, (_, cells) in enumerate(matrix.rows):
        weights[row, : len(cells)] = [values[text] for text in cells]
    return weights


def _column_order(side: list[str], top: list[str], lines: list[Line]) -> list[int]:
    """The column of each row. Labels that differ go by position, unless others are out of order."""
    columns = {label.casefold(): column for column, label in enumerate(top)}
    order = [columns.pop(label.casefold(), None) for label in side]
    if all(column in (None, row) for row, column in enumerate(order)):
        return list(range(len(side)))
    for line, label, column in zip(lines, side, order, strict=True):
        if column is None:
            raise line.error(f"the row {quote(label)} has no column of its own")
    return [column for column in order if column is not None]
