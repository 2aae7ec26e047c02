"""Tables as spreadsheets save them: any delimiter, a title above the header, and either decimal mark."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import combining, normalize

from rl4co_like.files import PathLike, write_atomically
from rl4co_like.formats.text import NUMBER, Line, quote
from rl4co_like.limits import MAX_NODES, MAX_TABLE_CELLS, MAX_TABLE_LINES
from rl4co_like.problems.fields import printable

_DELIMITERS = (",", ";", "\t", "|")
_MAX_TITLE_LINES = 100
_MAX_HEADER_LENGTH = 10_000
_GRID_SAMPLE = 30
_FILLED = re.compile(r'[\s,;|"]*+[^#`]')
_SPACED_NUMBERS = re.compile(r"\d ++(?!\d{3}(?!\d))[-+]?\d| \t|\t ")
# The minus sign, and the full-width forms that East Asian keyboards type.
_NARROW = {0x2212: "-"} | {0xFEE0 + ord(each): each for each in "0123456789+-.,:"}
# Most cells need no respelling, and are not copied.
_PLAIN = re.compile(r"-?\d*(?:\.(?!\d{3}$)\d+)?", re.ASCII)
# 1,234 and 1.234 may each be one and a bit, or over a thousand.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_DECIMAL = re.compile(r"[+-]?\d*([.,])\d+(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,\s'\u2019])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d*)?")


@dataclass(frozen=True)
class Table:
    """A header and the rows below it that are not empty. A row may lack its last cells.

    Only `number_columns` have a say in another column's decimal mark: a note may hold a date such as 24.12.
    """

    header: Line
    delimiter: str
    columns: list[str]
    rows: list[tuple[Line, list[str]]]
    number_columns: tuple[int, ...] = ()

    def cells(self, column: int) -> list[Line]:
        """One column, top to bottom."""
        return [line.part(cells[column] if column < len(cells) else "") for line, cells in self.rows]

    def plain_numbers(self, column: int, *, small: bool = False) -> list[Line]:
        """A column respelled with decimal points and no thousands marks. `small` numbers are below 1000."""
        return self.respell(self.cells(column), small=small)

    def respell(self, cells: list[Line], *, small: bool = False) -> list[Line]:
        """As `plain_numbers`, for the numbers that were taken from a column."""
        return _respell(cells, self.delimiter, lambda: self._marks, small)

    @cached_property
    def _marks(self) -> set[str]:
        return _decimal_marks(cell.text for column in self.number_columns for cell in self.cells(column))


@dataclass(frozen=True)
class Grid:
    """Rows that may have no header, without their last cells if those are empty. `""` splits at spaces."""

    delimiter: str
    rows: list[tuple[Line, list[str]]]

    def respell(self, cells: list[Line], *, small: bool = False) -> list[Line]:
        """As `Table.plain_numbers`, for all of the grid's numbers."""
        return _respell(cells, self.delimiter, set, small)


def _respell(
    cells: list[Line], delimiter: str, other_marks: Callable[[], set[str]], small: bool
) -> list[Line]:
    marks = _decimal_marks(cell.text for cell in cells)

    def is_decimal(cell: Line, mark: str) -> bool:
        """Go by these numbers, then by the table's others, then by the custom for the delimiter."""
        if len(known := marks or other_marks()) == 1:
            return mark in known
        if mark == ("," if delimiter == ";" else "."):
            return True
        whole = cell.text.replace(mark, "")
        raise cell.error(
            f"{quote(cell.text)} is ambiguous: write {whole} for thousands, or {cell.text}0 for decimals"
        )

    def respell(cell: Line) -> str:
        text = narrow(cell.text)
        if match := _AMBIGUOUS.fullmatch(text):
            return text.replace(match[1], "." if small or is_decimal(cell, match[1]) else "")
        if match := _GROUPED.fullmatch(text):
            return text.replace(match[1], "").replace(",", ".")
        return text.replace(",", ".") if _DECIMAL.fullmatch(text) else text

    return [cell if _PLAIN.fullmatch(cell.text) else cell.part(respell(cell)) for cell in cells]


def narrow(text: str) -> str:
    """With the digits and signs of numbers in ASCII."""
    return text if text.isascii() else text.translate(_NARROW)


def is_numeral(text: str) -> bool:
    """Whether the text is a number, with any decimal and thousands marks."""
    text = narrow(text)
    return any(pattern.fullmatch(text) for pattern in (NUMBER, _DECIMAL, _GROUPED))


def _decimal_marks(cells: Iterator[str]) -> set[str]:
    """The decimal marks that these numbers leave no doubt about."""
    marks = set()
    for cell in {narrow(each) for each in cells}:
        if _AMBIGUOUS.fullmatch(cell):
            continue
        if match := _GROUPED.fullmatch(cell):
            marks.add(match[2] or {".": ",", ",": "."}.get(match[1], ""))
        elif match := _DECIMAL.fullmatch(cell):
            marks.add(match[1])
    return marks - {""}


def without_accents(text: str) -> str:
    """`Depot` for `Dépôt`, and `m3` for `m³`."""
    return (
        text if text.isascii() else "".join(each for each in normalize("NFKD", text) if not combining(each))
    )


def column_key(title: str) -> str:
    """A column's title without case, accents, spacing, punctuation or a unit in brackets."""
    return re.sub(r"\([^()]*\)|\[[^][]*\]|[\W_]", "", without_accents(title).casefold())


def find_header(text: str, is_header: Callable[[set[str]], bool]) -> tuple[int, str, list[str]] | None:
    """The number, delimiter and titles of the first line whose column keys satisfy `is_header`."""
    for number, content in enumerate(islice(io.StringIO(text), _MAX_TITLE_LINES), start=1):
        for delimiter in _DELIMITERS if len(content) <= _MAX_HEADER_LENGTH else ():
            cells = next(csv.reader([content], delimiter=delimiter, skipinitialspace=True), [])
            if is_header(set(map(column_key, cells))):
                return number, delimiter, [cell.strip() for cell in cells]
    return None


def find_table(path: Path, text: str, is_header: Callable[[set[str]], bool]) -> Table | None:
    """The table under that line, if there is one."""
    if (found := find_header(text, is_header)) is None:
        return None
    (number, delimiter, columns), stream = found, io.StringIO(text)
    header = Line(path, number, list(islice(stream, number))[-1].strip())
    _require_few_rows(header, text, delimiter)
    return Table(header, delimiter, columns, list(_rows(header, stream, delimiter, columns)))


def _require_few_rows(header: Line, text: str, delimiter: str) -> None:
    """Counting rows is many times faster than keeping them."""
    lines = text.count("\n")
    if lines > MAX_TABLE_LINES:
        raise header.error(f"a table may have at most {MAX_TABLE_LINES:,} lines")
    if lines > MAX_NODES:
        below = islice(io.StringIO(text), header.number, None)
        with suppress(csv.Error):  # Reading the rows will name its line.
            if (rows := sum(map(any, csv.reader(below, delimiter=delimiter)))) > MAX_NODES:
                raise header.error(f"{rows:,} rows are more than the limit of {MAX_NODES:,}")


def _rows(
    header: Line, stream: io.StringIO, delimiter: str, columns: list[str]
) -> Iterator[tuple[Line, list[str]]]:
    # Strict, since a quote left open would swallow the rows below it. That also forbids space after a quote.
    spaced_quote = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
    lines = (spaced_quote.sub('"', line) for line in stream)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    width, keys = len(columns), list(map(column_key, columns))
    while True:
        line = Line(header.path, header.number + reader.line_num + 1, "")
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise line.error(f"{error}; check the quotation marks in this row") from error
        is_comment = bool(cells) and cells[0].startswith(("#", "```")) and not any(cells[1:])
        is_header_again = all(column_key(cell) == key for cell, key in zip(cells, keys, strict=False))
        if not any(cells) or is_comment or is_header_again:
            continue
        if any(cells[width:]):
            hint = "; put a value that holds a comma in quotes" if delimiter == "," else ""
            raise line.error(f"{len(cells)} values, but the header has {width} columns{hint}")
        yield line, cells[:width]


def split_grid(path: Path, text: str, count: int | None = None) -> Grid:
    """The first `count` rows that are neither empty nor `#` comments, or all of them."""
    numbered = (Line(path, number, line.rstrip()) for number, line in enumerate(io.StringIO(text), start=1))
    lines = list(islice((line for line in numbered if _FILLED.match(line.text)), count))
    delimiter = _grid_delimiter([line.text[:_MAX_HEADER_LENGTH] for line in lines[:_GRID_SAMPLE]])
    rows, total = [], 0
    for line in lines:
        content = line.text if count is None else line.text[:_MAX_HEADER_LENGTH]
        try:
            cells = (
                next(csv.reader([content], delimiter=delimiter, skipinitialspace=True))
                if delimiter
                else content.split()
            )
        except csv.Error as error:
            raise line.error(f"{error}; check the quotation marks in this row") from error
        if (total := total + len(cells)) > MAX_TABLE_CELLS:
            raise line.error(f"a table may have at most {MAX_TABLE_CELLS:,} cells")
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append((line, cells))
    margin = min((next(column for column, cell in enumerate(cells) if cell) for _, cells in rows), default=0)
    return Grid(delimiter, [(line, cells[margin:]) for line, cells in rows] if margin else rows)


def _grid_delimiter(lines: list[str]) -> str:
    """The delimiter that most lines have. A comma may also be a decimal mark between spaces."""
    for delimiter in (";", "|", "\t", ","):
        if 2 * sum(delimiter in line.strip(" ") for line in lines) > len(lines):
            is_spaced = 2 * sum(_SPACED_NUMBERS.search(line) is not None for line in lines) > len(lines)
            return "" if delimiter in "\t," and is_spaced else delimiter
    return ""


def write_table(path: PathLike, rows: Iterable[Iterable[Any]], encoding: str = "utf-8") -> None:
    """Write a CSV file. Text is quoted, and no spreadsheet takes it for a formula."""
    # Without quotes, a spreadsheet that splits at semicolons would find a formula in the middle of a name.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_as_cell, row) for row in rows)
    with write_atomically(path) as stream:
        stream.write(text.getvalue().encode(encoding))


def _as_cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
