"""Amounts with units, which may stand in a column's title or after each number."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from rl4co_like.formats.tables import Table, column_key, narrow
from rl4co_like.formats.text import Line, quote

Units = Mapping[str, Decimal]
"""The size of each unit of one quantity, by its spellings."""


def _units(sizes: Mapping[str, str]) -> Units:
    return {word: Decimal(size) for words, size in sizes.items() for word in words.split()}


DURATIONS = _units(
    {
        "s sec secs second seconds sek sekunden secondes segundos": "1",
        "m mn min mins minute minutes minuten minutos minuti": "60",
        "h hr hrs hour hours std stunden heures horas ore uur": "3600",
        "d day days tage jours dias": "86400",
    }
)
LENGTHS = _units(
    {
        "m meter meters metre metres": "1",
        "km kilometer kilometers kilometre kilometres": "1000",
        "ft foot feet": "0.3048",
        "mi mile miles": "1609.344",
    }
)
MASSES = _units(
    {
        "g gram grams": "0.001",
        "kg kgs kilo kilos kilogram kilograms": "1",
        "t ton tons tonne tonnes tonnen toneladas": "1000",
        "lb lbs pound pounds": "0.45359237",
    }
)
VOLUMES = _units({"ml": "0.001", "l ltr liter liters litre litres": "1", "hl": "100", "m3 cbm": "1000"})
COUNTS = frozenset(
    (
        "units",
        "pcs",
        "pieces",
        "items",
        "boxes",
        "cartons",
        "cases",
        "crates",
        "parcels",
        "packages",
        "pallets",
    )
)
DEGREES = frozenset(("deg", "degree", "degrees", "dd", "wgs84"))

_WITH_UNIT = re.compile(r"(.*\d)\s*([^\W\d_]{1,10}[3\xb3]?)\.?")
_DASHES = ("-", "\u2013", "\u2014")


@dataclass(frozen=True)
class Column:
    """A column of a table, and the unit or format in its title as `column_key` spells it, or else `""`."""

    table: Table
    index: int
    unit: str = ""

    @property
    def title(self) -> str:
        """As the file spells it."""
        return self.table.columns[self.index]

    def cells(self) -> list[Line]:
        """Top to bottom. A lone dash is an empty cell."""
        cells = self.table.cells(self.index)
        return [cell.part("" if cell.text in _DASHES else narrow(cell.text)) for cell in cells]

    def amounts(self, meaning: str, cells: list[Line] | None = None) -> list[tuple[Decimal | None, str]]:
        """Each cell's number, or None if it is empty, with its own unit or else the column's."""
        numbers, units = [], []
        for cell in self.cells() if cells is None else cells:
            match = _WITH_UNIT.fullmatch(cell.text) if cell.text[-2:].strip("0123456789.") else None
            if match and is_unit(unit := column_key(match[2])):
                numbers.append(cell.part(match[1]))
                units.append(unit)
            else:
                numbers.append(cell)
                units.append(self.unit)
        # Fifteen digits, as spreadsheets show: they may save 0.3 as 0.30000000000000004.
        return [
            (Decimal(f"{cell.as_number(meaning):.15g}") if cell.text else None, unit)
            for cell, unit in zip(self.table.respell(numbers), units, strict=True)
        ]


def is_unit(word: str) -> bool:
    """Whether this is a known unit of any quantity."""
    return any(word in units for units in (DURATIONS, LENGTHS, MASSES, VOLUMES, COUNTS, DEGREES))


def convert(amount: Decimal, unit: str, target: str, place: Line, *quantities: Units) -> Decimal:
    """The amount in the `target` unit. Two different units must be of one of the `quantities`."""
    if not amount or unit == target:
        return amount
    for units in quantities:
        if unit in units and target in units:
            return amount * units[unit] / units[target]
    first, second = (quote(each) if each else "no unit" for each in (unit, target))
    raise place.error(f"cannot convert {first} to {second}; give these amounts in one unit")
