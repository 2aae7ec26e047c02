"""Items: Pisinger's knapsacks, OR-Library's and BPPLIB's bin packing, and tables.

The optima and optimal choices in these files are passed over.
"""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from rl4co_like.errors import require_known
from rl4co_like.formats.base import Reader, ReadOptions, first_line
from rl4co_like.formats.tables import Table, column_key, find_header, find_table
from rl4co_like.formats.text import (
    NUMBER,
    Line,
    quote,
    read_numbers,
    require_width,
    row_of_word,
    split_lines,
)
from rl4co_like.limits import MAX_NODES
from rl4co_like.problems import BinPackingInstance, Instance, KnapsackInstance
from rl4co_like.problems.fields import Floats, format_number, is_whole

_PROBLEMS = ("knapsack", "bin_packing")
_TITLES = {
    "weight": "weight weights size",
    "value": "value values profit profits",
    "quantity": "quantity qty count copies demand",
    "capacity": "capacity bincapacity binsize maxweight",
    "name": "name item label itemname",
    "ignore": "id itemid no nr number index unnamed0 sku",
}
_ROLES = {title: role for role, titles in _TITLES.items() for title in titles.split()}
_OR_LIBRARY = re.compile(r"\d++\n[a-zA-Z]\S*+\n[\d.]++ \d++(?: \d++)?\n")
_PISINGER = re.compile(r"(?i)\S++\nn \d++\nc \d")
_MAX_HEAD = 2000


class ItemListReader(Reader):
    """Bare numbers, which must have as many items as their header says, and the two layouts with names."""

    problems = _PROBLEMS
    priority = -4

    def matches(self, text: str) -> bool:
        if _OR_LIBRARY.match(head := _head(text)) or _PISINGER.match(head):
            return True
        words = first_line(text).text[:_MAX_HEAD].split()
        if not 1 <= len(words) <= 3 or not words[0].isdecimal() or not all(map(NUMBER.fullmatch, words)):
            return False
        return _is_complete(split_lines(Path(), text), int(words[0]))

    def accepts(self, text: str, options: ReadOptions) -> bool:
        is_named = options.suffix in (".kp", ".bpp") or options.name.lower().startswith("knappi_")
        is_asked = options.problem in _PROBLEMS or (is_named and options.problem is None)
        return self.matches(text) or (is_asked and first_line(text).is_numbers())

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        lines = options.lines(text)
        if _OR_LIBRARY.match(head := _head(text)):
            return _read_or_library(lines, options)
        if _PISINGER.match(head):
            return _read_pisinger(lines, options)
        count, capacity, rows = _split_header(lines)
        is_one_line = lines[0].width() > 1
        if lines[0].width() == 3 or rows[0].width() not in (2, 3) or _is_sizes(rows, count):
            if options.problem == "knapsack" and not _is_sizes(rows, count):
                require_width(rows, 2, "a value and a weight")
            return [_read_sizes(options.name, count, capacity, rows, options)]
        if not is_one_line and rows[0].width() == 3:  # Pisinger's generator numbers its rows.
            table = _read_rows(rows, count, "a number", "a value", "a weight")[1:]
        elif is_one_line or options.problem == "knapsack":
            table = _read_rows(_without_choice(rows, count), count, "a value", "a weight")
        elif options.problem == "bin_packing":
            weights, copies = _read_rows(rows, count, "a size", "a quantity")
            items = _repeat(rows, copies)
            return [_bin_packing(options.name, weights[items], capacity, [rows[i] for i in items], options)]
        else:
            raise lines[0].error("this file can be read as knapsack or as bin_packing; choose with --problem")
        limit = _read_capacity(capacity, options)
        if options.problem is None and table.max() <= limit == len(rows) and is_whole(table):
            raise lines[0].error("this file can be read as knapsack or as a graph; choose with --problem")
        return [KnapsackInstance(options.name, table[1], limit, table[0])]


class ItemTableReader(Reader):
    """A knapsack if there are values, and else bin packing."""

    problems = _PROBLEMS
    priority = -4

    def matches(self, text: str) -> bool:
        return self.accepts(text, ReadOptions(Path()))

    def accepts(self, text: str, options: ReadOptions) -> bool:
        if (found := find_header(text, lambda keys: _is_header(keys, options))) is None:
            return False
        # A comment may speak of weights, but `#` may also be the title of the rows' numbers.
        first, *titles = found[2]
        return not first.startswith("#") or (
            first == "#" and set(map(column_key, titles)) <= set(_roles(options))
        )

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        table = find_table(options.path, text, lambda keys: _is_header(keys, options))
        assert table is not None
        columns = _find_columns(table, options)
        if not table.rows:
            raise table.header.error("no items follow this header")
        rows, (last, last_cells) = [line for line, _ in table.rows], table.rows[-1]
        if {"total", "totals", "grandtotal", "sum"} & set(map(column_key, last_cells)):
            raise last.error("this row looks like a total, not an item; remove it")
        numeric = {role: column for role, column in columns.items() if role != "name"}
        table = Table(table.header, table.delimiter, table.columns, table.rows, tuple(numeric.values()))
        cells = {role: table.plain_numbers(column) for role, column in numeric.items()}
        limits = [cell for cell in cells.pop("capacity", ()) if cell.text]
        for cell, other in pairwise(limits):
            if cell.as_number("the capacity") != other.as_number("the capacity"):
                raise other.error(f"the capacity differs from that on line {cell.number}")
        if not limits and options.capacity is None:
            raise table.header.error("the items need a capacity: give --capacity, or add that column")
        capacity = (limits or [table.header])[0]
        numbers = {
            role: np.array([cell.as_number(f"the {role}", 0) for cell in cells[role]]) for role in cells
        }
        items = _repeat(rows, numbers.get("quantity", np.ones(len(rows))))
        labels = None
        if "name" in columns:
            labels = tuple(np.array([cell.text for cell in table.cells(columns["name"])], object)[items])
        weights = numbers["weight"][items]
        if options.problem == "bin_packing" or (options.problem != "knapsack" and "value" not in numbers):
            return [_bin_packing(options.name, weights, capacity, [rows[i] for i in items], options, labels)]
        if "value" not in numbers:
            raise table.header.error("a knapsack needs a column of values; --column TITLE=value names it")
        limit = _read_capacity(capacity, options)
        return [KnapsackInstance(options.name, weights, limit, numbers["value"][items], labels=labels)]


def _head(text: str) -> str:
    """The first lines, without comments, blank lines or extra spaces."""
    start = re.search(r"(?m)^[^\S\n]*+[^#\s]", text)
    lines = text[start.start() if start else 0 :][:_MAX_HEAD].split("\n")
    return "".join(" ".join(words) + "\n" for line in lines if (words := line.split()) and words[0][0] != "#")


def _is_complete(lines: list[Line], count: int) -> bool:
    """Whether the rows are `count` items under a header, and no shop of one or two machines."""
    header, widths = lines[0].text.split(), [line.width() for line in lines[1:]]
    if len(header) == 3:  # One of OR-Library's instances, on its own.
        return widths == [1] * len(widths) and header[1] == str(len(widths)) != "1"
    if len(header) == 1:
        is_sizes = widths[:1] == [1] and sum(widths) == count + 1 and count > 1
        return is_sizes or (len(widths) == count + 1 and widths in ([1] + [2] * count, [3] * count + [1]))
    if header[1] in ("1", "2") and not any("." in line.text for line in lines):
        return False
    if len(widths) == count + 1 and widths[-1] == count:
        widths.pop()
    return len(widths) == count > 1 and set(widths) in ({1}, {2})


def _split_header(lines: list[Line]) -> tuple[Line, Line, list[Line]]:
    """The number of items, the capacity, and the rows of items."""
    words, rows = list(lines[0].words()), lines[1:]
    if len(words) == 1 and rows:
        words.append(rows.pop(-1 if rows[0].width() == 3 else 0))
    if len(words) not in (2, 3) or not rows:
        raise lines[0].error("expected the number of items and the capacity, and then a row for each item")
    return (words[0], words[1], rows) if len(words) == 2 else (words[1], words[0], rows)


def _is_sizes(rows: list[Line], count: Line) -> bool:
    return sum(row.width() for row in rows) == _read_count(count)


def _without_choice(rows: list[Line], count: Line) -> list[Line]:
    """The rows without a last one that marks an optimal choice."""
    marks, items = rows[-1].text.split(), _read_count(count)
    is_choice = len(marks) == items and set(marks) <= {"0", "1"} and (items != 2 or len(rows) == 3)
    return rows[:-1] if is_choice else rows


def _read_count(count: Line, found: int | None = None) -> int:
    if (items := count.as_integer("the number of items", 1)) > MAX_NODES:
        raise count.error(f"{items:,} items are more than the limit of {MAX_NODES:,}")
    if found not in (None, items):
        raise count.error(f"the header announces {items} items, but there are {found}")
    return items


def _read_capacity(word: Line, options: ReadOptions) -> float:
    if (capacity := options.capacity or word.as_number("the capacity")) < 1e-9:
        raise word.error(f"the capacity must be above 0, not {quote(word.text)}")
    return capacity


def _read_amounts(rows: list[Line], *meanings: str) -> Floats:
    numbers = read_numbers(rows, *meanings)
    for index in np.flatnonzero(numbers < 0)[:1]:
        cause = f"{meanings[index % len(meanings)]} must be at least 0, not {format_number(numbers[index])}"
        raise row_of_word(rows, index).error(cause)
    return numbers


def _read_rows(rows: list[Line], count: Line, *meanings: str) -> Floats:
    """The columns `[meanings, items]`."""
    require_width(rows, len(meanings), " and ".join(meanings))
    _read_count(count, len(rows))
    return _read_amounts(rows, *meanings).reshape(len(rows), -1).T


def _repeat(rows: list[Line], copies: Floats) -> list[int]:
    """The row of each item."""
    for row in np.flatnonzero(copies % 1)[:1]:
        raise rows[row].error(f"the quantity must be a whole number, not {format_number(copies[row])}")
    if not 1 <= copies.sum() <= MAX_NODES:
        raise rows[-1].error(f"there must be 1 to {MAX_NODES:,} items, not {copies.sum():,.0f}")
    return np.repeat(np.arange(len(rows)), copies.astype(np.int64)).tolist()


def _read_sizes(name: str, count: Line, capacity: Line, rows: list[Line], options: ReadOptions) -> Instance:
    sizes = _read_amounts(rows, "a size")
    _read_count(count, len(sizes))
    return _bin_packing(name, sizes, capacity, [row for row in rows for _ in range(row.width())], options)


def _bin_packing(
    name: str,
    sizes: Floats,
    capacity: Line,
    rows: list[Line],
    options: ReadOptions,
    labels: tuple[str, ...] | None = None,
) -> Instance:
    """`rows` has each item's line."""
    options.accept("bin_packing")
    limit = _read_capacity(capacity, options)
    for item in np.flatnonzero(sizes > limit)[:1]:
        raise rows[item].error(
            f"an item of {format_number(sizes[item])} is above the capacity of {format_number(limit)}"
        )
    return BinPackingInstance(name, sizes, limit, labels=labels)


def _split_blocks(lines: list[Line], starts: list[int], options: ReadOptions) -> dict[str, list[Line]]:
    """The lines after each start, by the name on it if all of those are distinct and could name files."""
    names, own = options.names(len(starts)), [lines[start].text for start in starts]
    if len(set(map(str.casefold, own))) == len(own) > 1 and all(
        re.fullmatch(r"\w[\w.-]{0,99}", n) for n in own
    ):
        names = own
    blocks = [lines[start + 1 : end] for start, end in pairwise([*starts, len(lines)])]
    for start, block in zip(starts, blocks, strict=True):
        if len(block) < 2:
            raise lines[start].error(
                f"expected a number, or the name of an instance, not {quote(lines[start].text)}"
            )
    return dict(zip(names, blocks, strict=True))


def _read_or_library(lines: list[Line], options: ReadOptions) -> list[Instance]:
    """The count of instances; for each its name, `capacity items best`, and the sizes."""
    starts = [index for index, line in enumerate(lines) if not line.is_numbers()]
    instances = []
    for name, (header, *rows) in _split_blocks(lines, starts, options).items():
        if header.width() not in (2, 3):
            raise header.error(f"expected 'capacity items best' after a name, not {quote(header.text)}")
        capacity, count, *_ = header.words()
        instances.append(_read_sizes(name, count, capacity, rows, options))
    if (announced := lines[0].as_integer("the number of instances")) != len(instances):
        raise lines[0].error(f"the header announces {announced} instances, but there are {len(instances)}")
    return instances


def _read_pisinger(lines: list[Line], options: ReadOptions) -> list[Instance]:
    """For each instance its name; `n`, `c`, `z` and `time`; rows `number,value,weight,chosen`; dashes."""
    lines = [line for line in lines if line.text.strip("-")]
    starts = [index - 1 for index, line in enumerate(lines) if line.text.lower().split()[0] == "n"]
    instances: list[Instance] = []
    for name, (count, capacity, *rest) in _split_blocks(lines, starts, options).items():
        if capacity.text.lower().split()[0] != "c":
            raise capacity.error(f"expected 'c CAPACITY', not {quote(capacity.text)}")
        rows = [row for row in rest if row.text.lower().split()[0] not in ("z", "time")]
        rows = [row.part(row.text.replace(",", " ")) for row in rows]
        table = _read_rows(rows, count.part(count.text[1:]), "a number", "a value", "a weight", "a choice")
        limit = _read_capacity(capacity.part(capacity.text[1:]), options)
        instances.append(KnapsackInstance(name, table[2], limit, table[1]))
    return instances


def _roles(options: ReadOptions) -> dict[str, str]:
    return _ROLES | {column_key(title): meaning for title, meaning in (options.columns or {}).items()}


def _is_header(keys: set[str], options: ReadOptions) -> bool:
    """Whether a column gives weights, and none the ends of an edge or the best known value of an instance."""
    roles = _roles(options)
    is_other = keys & {"source", "from", "u", "node1", "bestknown", "file", "problem"}
    return not is_other and any(roles.get(key) == "weight" for key in keys)


def _find_columns(table: Table, options: ReadOptions) -> dict[str, int]:
    """The index of the column for each role. An unknown column of numbers may be a second limit."""
    roles, columns = _roles(options), dict[str, int]()
    for meaning in (options.columns or {}).values():
        require_known("meaning of a column", meaning, _TITLES)
    for index, title in enumerate(table.columns):
        role = roles.get(key := column_key(title), "ignore" if not key and not index else None)
        if role is None and any(cell.is_numbers() for cell in table.cells(index)):
            raise table.header.error(
                f"the column {quote(title)} is unknown, and holds numbers; give --column "
                f"{quote(title + '=ignore')}, or its meaning: {', '.join(list(_TITLES)[:-1])}"
            )
        if role not in (None, "ignore") and columns.setdefault(str(role), index) != index and role != "name":
            first = quote(table.columns[columns[str(role)]])
            raise table.header.error(
                f"the columns {first} and {quote(title)} both give the {role}; use --column TITLE=ignore"
            )
    return columns
