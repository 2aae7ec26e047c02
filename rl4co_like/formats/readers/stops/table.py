"""A user's table with a row for each stop. Its columns say which problem it holds."""

import math
import re
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from rl4co_like.formats.base import Reader, ReadOptions
from rl4co_like.formats.readers.routing import build_instance
from rl4co_like.formats.readers.stops import depots as depot_rules
from rl4co_like.formats.readers.stops.columns import (
    GLOBE,
    PLANE,
    find_columns,
    is_header,
    with_number_columns,
    with_units_row,
)
from rl4co_like.formats.readers.stops.coordinates import place_points
from rl4co_like.formats.readers.stops.matrix import MatrixReader
from rl4co_like.formats.readers.stops.times import Times, read_times
from rl4co_like.formats.readers.stops.units import DEGREES, LENGTHS, MASSES, VOLUMES, Column, convert
from rl4co_like.formats.tables import Table, column_key, find_header, find_table, is_numeral, split_grid
from rl4co_like.formats.text import Line, quote
from rl4co_like.problems import Distances, Instance, StopsInstance, VehicleType
from rl4co_like.problems.fields import Floats, format_number

_MAX_LOAD_DECIMALS = 6
_SUMS = ("total", "totals", "grandtotal", "sum", "summe", "gesamt", "totale", "totaal")
_HEMISPHERE = re.compile(r"(?i)([\d.,]+)\s*\xb0?\s*([NESW])")

# Solomon's headings, or a remark in a TSPLIB file, can pass for the header of a table of stops.
_NO_TABLE = re.compile(r"NODE_COORD_SECTION|EDGE_WEIGHT_SECTION|VEHICLE[ \t]*+\n\s*+NUMBER", re.IGNORECASE)


class StopsReader(Reader):
    problems = ("tsp", "shpp", "cvrp", "cvrptw", "mtvrp")
    priority = -1

    def matches(self, text: str) -> bool:
        return self.accepts(text, ReadOptions(Path()))

    def accepts(self, text: str, options: ReadOptions) -> bool:
        is_wanted = partial(_is_header, options=options)
        if _NO_TABLE.search(text) or (found := find_header(_delimited(text), is_wanted)) is None:
            return False
        # The letters that label a matrix may include X and Y.
        corner, *titles = found[2]
        is_lettered = corner.casefold() not in ("id", "name") and all(len(title) == 1 for title in titles)
        return not (is_lettered and len(titles) > 2 and MatrixReader().matches(text))

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        table = find_table(options.path, _delimited(text), partial(_is_header, options=options))
        assert table is not None
        return [_read(_without_sums(with_units_row(table)), options)]


def _delimited(text: str) -> str:
    """With tabs in place of spaces, if those alone separate a header and the row below it."""
    grid = split_grid(Path(), text, 5)
    for (_, titles), (_, cells) in pairwise(grid.rows if not grid.delimiter else ()):
        if len(titles) == len(cells) and is_numeral(cells[-1]) and is_header(set(map(column_key, titles))):
            return re.sub(r"(?m)(?<=\S)[^\S\n]++", "\t", text)
    return text


def _is_header(keys: set[str], options: ReadOptions) -> bool:
    """`--column` may name the coordinates."""
    meanings = {column_key(title): meaning for title, meaning in (options.columns or {}).items()}
    return is_header(keys | {str(meanings[key]).partition(":")[0] for key in keys & meanings.keys()})


def _without_sums(table: Table) -> Table:
    """The table without a last row named Total, if its numbers do add up their columns."""
    cells = table.rows[-1][1] if table.rows else []
    if not any(column_key(cell) in _SUMS for cell in cells):
        return table
    for column in [column for column, cell in enumerate(cells) if is_numeral(cell)]:
        numbers = [cell for cell in table.cells(column) if is_numeral(cell.text)]
        *values, total = (cell.as_number("a value") for cell in table.respell(numbers))
        if not math.isclose(math.fsum(values), total, abs_tol=0.01):
            return table
    return replace(table, rows=table.rows[:-1])


def _read(table: Table, options: ReadOptions) -> Instance:
    columns, rows = find_columns(table, options), [line for line, _ in table.rows]
    if not rows:
        raise table.header.error("there are no stops below this header")
    if "demand" not in columns and (options.capacity is not None or "capacity" in columns):
        raise table.header.error("a capacity is given, but no column is named demand")
    is_timed = not columns.keys().isdisjoint(("earliest", "latest", "window"))
    problem = "cvrptw" if is_timed else "cvrp" if "demand" in columns else "tsp"
    if options.problem == "mtvrp" or (options.problem, problem) == ("shpp", "tsp"):
        problem = str(options.problem)
    options.accept(problem)

    axes = _axes(table, columns, options)
    used = [*axes, "demand", "earliest", "latest"]
    columns = with_number_columns(
        columns, used + ["service"] * is_timed + ["capacity"] * (not options.capacity)
    )
    fields = _coordinates([columns[axis] for axis in axes], axes, options)
    names = {
        role: columns[role].table.cells(columns[role].index) for role in ("name", "id") if role in columns
    }
    for last in [cells[-1] for cells in names.values() if cells[-1].letters() in _SUMS]:
        raise last.error(f"the row {quote(last.text)} looks like a sum, not a stop; remove it")
    if "demand" in columns:
        fields |= _loads(columns, options)
    elif problem == "cvrptw":
        fields |= {"demands": [0] * len(rows), "capacity": 1}
    times = read_times(columns, options) if is_timed else None

    depots, places = _find_depots(problem, columns, list(names.values()), fields, times, options)
    latitude_first = axes == GLOBE and columns["latitude"].index < columns["longitude"].index
    for place in places:
        depots.append(len(fields["coordinates"]))
        place = _ordered_like(place, fields, latitude_first) if "metric" in fields else place
        fields["coordinates"] = np.vstack([fields["coordinates"], place])
        fields |= {"demands": [*fields["demands"], 0]} if "demands" in fields else {}
    texts = {role: [normalize("NFC", " ".join(cell.text.split())) for cell in names[role]] for role in names}
    if "id" in texts:
        fields["ids"] = (*texts["id"], *[""] * len(places))
    if texts or places:
        labels = texts.get("name") or texts.get("id") or [""] * len(rows)
        fields["labels"] = (*labels, *(f"Depot {k + 1}" if k else "Depot" for k in range(len(places))))
    if times:
        fields |= times.fields(depots, options)
    if problem in ("tsp", "shpp"):
        fields["home"] = depots[0]
    elif len(depots) == 1:
        fields["depot"] = depots[0]
    else:
        problem, capacity = "mtvrp", fields.pop("capacity", None)
        fields["fleet"] = [VehicleType(capacity=capacity, depot=depot) for depot in depots]
    rows += [table.header] * len(places)
    return build_instance(problem, fields, dict.fromkeys(fields, rows), options, StopsInstance)


def _axes(table: Table, columns: dict[str, Column], options: ReadOptions) -> tuple[str, str]:
    pairs = [pair for pair in (PLANE, GLOBE) if columns.keys() >= set(pair)]
    if not pairs:
        raise table.header.error("x and y, or latitude and longitude, are needed")
    if len(pairs) > 1 and options.coordinates is None:
        raise table.header.error(
            "there are both x and y, and latitude and longitude; choose with --coordinates plane or degrees"
        )
    return pairs[-1] if options.coordinates == "degrees" else pairs[0]


def _coordinates(pair: list[Column], axes: tuple[str, str], options: ReadOptions) -> dict[str, Any]:
    """`coordinates`, and on the globe `metric`."""
    in_degrees = axes == GLOBE or all(column.unit in DEGREES for column in pair)
    small = in_degrees or options.coordinates == "degrees"
    cells = [[_signed(cell) for cell in column.cells()] if small else column.cells() for column in pair]
    points = np.transpose(
        [
            [cell.as_number(axis) for cell in pair[0].table.respell(each, small=small)]
            for axis, each in zip(axes, cells, strict=True)
        ]
    )
    if in_degrees and options.coordinates != "plane":
        return {"coordinates": points if axes == GLOBE else points[:, ::-1], "metric": "great_circle"}
    if axes == GLOBE:
        return {"coordinates": points[:, ::-1]}
    if all(column.unit in LENGTHS for column in pair) and options.coordinates != "degrees":
        return {"coordinates": points * [1, float(LENGTHS[pair[1].unit] / LENGTHS[pair[0].unit])]}
    return place_points(points, options, latitude_axis=1)


def _signed(cell: Line) -> Line:
    """3.7° W as -3.7."""
    if match := _HEMISPHERE.fullmatch(cell.text):
        return cell.part("-" * (match[2].upper() in "SW") + match[1])
    return cell.part(cell.text.removesuffix("\xb0"))


def _ordered_like(place: Floats, fields: dict[str, Any], latitude_first: bool) -> Floats:
    """Degrees from `--depot` as latitude and longitude: in the table's order, unless that is far off."""
    orders = np.array([place, place[::-1]] if latitude_first else [place[::-1], place])
    distances = Distances.of(np.vstack([orders, fields["coordinates"][:1]]), "great_circle")([0, 1], 2)
    return orders[int(10 * distances[1] < distances[0] or abs(orders[0, 0]) > 90)]


def _loads(columns: dict[str, Column], options: ReadOptions) -> dict[str, Any]:
    """Loads in the demands' unit, as whole multiples of their last decimal: 0.1 and 0.2 exactly fill 0.3."""
    column = columns["demand"]
    cells, amounts = column.cells(), column.amounts("a demand")
    unit = column.unit or next((unit for _, unit in amounts if unit), "")
    loads = [
        convert(amount or Decimal(0), each, unit, cell, MASSES, VOLUMES).normalize()
        for (amount, each), cell in zip(amounts, cells, strict=True)
    ]
    capacity = Decimal(f"{options.capacity:.15g}") if options.capacity else _capacity(columns, unit)
    loads.append(capacity.normalize())
    decimals = [-int(load.as_tuple().exponent) for load in loads]
    for index in np.flatnonzero(np.array(decimals) > _MAX_LOAD_DECIMALS)[:1]:
        raise [*cells, column.table.header][index].error(
            f"demands and the capacity may have {_MAX_LOAD_DECIMALS} decimals at most, "
            f"not {float(loads[index])}"
        )
    scale = 10 ** max(0, *decimals)
    *demands, room = (int(load * scale) for load in loads)
    return {"demands": demands, "capacity": room, "load_scale": scale}


def _capacity(columns: dict[str, Column], unit: str) -> Decimal:
    """The one value of the column `capacity`, in the demands' `unit`."""
    column = columns.get("capacity")
    amounts = zip(column.cells(), column.amounts("the capacity"), strict=True) if column else ()
    given = [(cell, amount, each) for cell, (amount, each) in amounts if amount is not None]
    if not given:
        raise columns["demand"].table.header.error(
            "demands need a vehicle's capacity: give --capacity, or add a column named capacity"
        )
    for cell, amount, each in given:
        if (amount, each) != given[0][1:] or amount <= 0:
            raise cell.error(f"the capacity must be one number above 0, not {format_number(amount)}")
    cell, amount, each = given[0]
    if not (unit and each) or each == unit:
        return amount
    # No load has more decimals, so cutting there changes nothing.
    step = 10**_MAX_LOAD_DECIMALS
    return Decimal(int(convert(amount, each, unit, cell, MASSES, VOLUMES) * step)) / step


def _find_depots(
    problem: str,
    columns: dict[str, Column],
    names: list[list[Line]],
    fields: dict[str, Any],
    times: Times | None,
    options: ReadOptions,
) -> tuple[list[int], list[Floats]]:
    """The rows that are depots, or where a tour starts, and the depots that are in no row."""
    rows = [line for line, _ in next(iter(columns.values())).table.rows]
    marked = depot_rules.marked_depots(columns, is_path=problem == "shpp")
    if problem == "shpp":
        if options.depots:
            raise options.error("a path goes from the first row to the last, so --depot does not apply")
        return [0], []
    loaded = np.array(fields.get("demands", [0] * len(rows)), dtype=np.float64) != 0
    possible = ~loaded & (times.services == 0 if times else True)
    if options.depots:
        depots, places = depot_rules.named_depots(names, options)
        others = marked or [row for row in depot_rules.plainly_named_depots(names) if possible[row]]
        depot_rules.warn_of_other_depots([rows[row] for row in others if row not in depots])
        if problem == "tsp" and len(depots) + len(places) > 1:
            raise options.error("a tour has one depot; for routes from several, give --problem mtvrp")
        return depots, places
    if problem == "tsp":
        depots = marked or depot_rules.plainly_named_depots(names) or [0]
        if options.problem is None and np.ptp(fields["coordinates"][depots], axis=0).any():
            raise rows[depots[1]].error(
                "this is a second depot; give --problem mtvrp for routes from each, or tsp for one tour"
            )
        return depots, []
    likely = possible & (loaded.any() or (times.spans_others() if times else False))
    depots = marked or depot_rules.infer_depots(names, depot_rules.Evidence(possible, likely))
    if not depots and not possible[0]:
        raise rows[0].error(
            "no row is marked as the depot, and the first has a demand or a service time; "
            "give --depot NAME, or --depot X,Y"
        )
    # Beside a marked depot, only the lack of a demand speaks for another.
    idle = possible & loaded.any() if depots else ~loaded
    rivals = [row for row in depot_rules.called_depots(names, columns.get("type")) if idle[row]]
    rivals += [] if depots else _rivals_of_first(names, loaded, possible, times)
    for row in [row for row in rivals if row not in (depots or [0])][:1]:
        raise rows[row].error("this row may be a depot or a customer; give --depot NAME for each depot")
    return depots or [0], []


def _rivals_of_first(
    names: list[list[Line]], loaded: np.ndarray, possible: np.ndarray, times: Times | None
) -> list[int]:
    """Other rows that may be depots: by their names or, where no row has a demand, by their hours."""
    if loaded.any() or times is None:
        return depot_rules.namesakes_of_first(names, loaded)[1:]
    widest = np.flatnonzero(possible & times.contains_others()).tolist()
    return widest if len(widest) == 1 and widest != [0] else []
