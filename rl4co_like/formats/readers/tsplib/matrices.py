"""TSPLIB's `EDGE_WEIGHT_SECTION`, in each of its layouts."""

import math

import numpy as np
from numpy.typing import NDArray

from rl4co_like.formats.keywords import INFINITY, KeywordFile
from rl4co_like.formats.text import Line, read_numbers, row_of_word
from rl4co_like.limits import MAX_MATRIX_NODES, MAX_NUMBER
from rl4co_like.problems.fields import Floats, format_number

# Whether a layout lists the lower triangle by rows, and whether with its diagonal. One triangle by columns
# is the other by rows.
_TRIANGLES = {
    "LOWER_ROW": (True, False),
    "UPPER_COL": (True, False),
    "LOWER_DIAG_ROW": (True, True),
    "UPPER_DIAG_COL": (True, True),
    "UPPER_ROW": (False, False),
    "LOWER_COL": (False, False),
    "UPPER_DIAG_ROW": (False, True),
    "LOWER_DIAG_COL": (False, True),
}
LAYOUTS = ("FULL_MATRIX", *_TRIANGLES)


def implied_size(file: KeywordFile) -> int:
    """The number of nodes that a matrix of this many weights has, or nearly has."""
    count = sum(row.width() for row in file.require("EDGE_WEIGHT_SECTION").rows)
    if (triangle := _TRIANGLES.get(file.word("EDGE_WEIGHT_FORMAT"))) is None:
        return math.isqrt(count)
    return math.isqrt(2 * count) + (not triangle[1])


def read_matrix(file: KeywordFile, size: int, *, symmetric: bool) -> Floats:
    """The weights `[n, n]`, with zeros for whatever stands on the diagonal, and inf for a missing road."""
    declared, section = file.require("EDGE_WEIGHT_FORMAT"), file.require("EDGE_WEIGHT_SECTION")
    layout = declared.first_word()
    if layout not in LAYOUTS:
        raise declared.value.error(f"EXPLICIT weights need one of the formats {', '.join(LAYOUTS)}")
    if size > MAX_MATRIX_NODES:
        raise section.value.error(f"a matrix may have at most {MAX_MATRIX_NODES:,} nodes, not {size:,}")
    full = layout == "FULL_MATRIX"
    lower, diagonal = _TRIANGLES.get(layout, (True, True))
    expected = size * size if full else size * (size + 1 if diagonal else size - 1) // 2
    values, is_missing = _read_weights(section.rows)
    if len(values) != expected:
        raise section.value.error(
            f"{layout} with DIMENSION {size} takes {expected} weights, but the section has {len(values)}"
        )

    listed = np.ones((size, size), bool) if full else np.tri(size, k=0 if diagonal else -1, dtype=bool)
    listed = listed if lower else listed.T
    on_diagonal = np.eye(size, dtype=bool)[listed]
    values[on_diagonal] = 0
    for index in np.flatnonzero((values < 0) | (values > MAX_NUMBER))[:1]:
        raise row_of_word(section.rows, int(index)).error(
            f"a weight must be from 0 to {MAX_NUMBER:.0e}, not {values[index]:g}"
        )
    values[is_missing & ~on_diagonal] = np.inf
    if not full:
        weights = np.zeros((size, size))
        weights[listed] = weights.T[listed] = values
        return weights
    weights = values.reshape(size, size)
    if symmetric and (differs := weights != weights.T).any():
        index = differs.argmax()
        there, back = format_number(weights.flat[index]), format_number(weights.T.flat[index])
        raise row_of_word(section.rows, int(index)).error(
            f"an edge weighs {there} one way and {back} the other, which needs TYPE ATSP, not TSP"
        )
    return weights


def _read_weights(rows: list[Line]) -> tuple[Floats, NDArray[np.bool_]]:
    """Every word as a number `[words]`, with 0 for `inf`, and where that stands."""
    if not any("n" in row.text.lower() or "∞" in row.text for row in rows):
        values = read_numbers(rows, "a weight", bounded=False)
        return values, np.zeros(len(values), bool)
    is_missing = np.array([bool(INFINITY.match(word)) for row in rows for word in row.text.split()])
    finite = [row.part(INFINITY.sub("0", row.text)) for row in rows]
    return read_numbers(finite, "a weight", bounded=False), is_missing
