"""Windows given as dates with times."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
from dateutil import parser

from rl4co_like.formats.text import Line, quote
from rl4co_like.problems.fields import Floats

_DATE = re.compile(
    r"(?i)\d[-/.]\d\d?[-/.]\d|\d{8}T\d|\b(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*\b"
)
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_HAS_TIME = re.compile(r"(?i)\d:\d|\dT\d|\dh|\d\s*[ap]\.?m")
_MAX_LENGTH = 60
_FIRST_YEAR = 1899  # Excel and pandas date a bare time of day in 1899 or 1900.
# For what a cell leaves out. A date without a year is refused by this one.
_DEFAULT = datetime(1600, 1, 1)


def is_date(text: str) -> bool:
    """Whether the text names a day."""
    return _DATE.search(text) is not None


def read_dates(
    earliest: list[Line], latest: list[Line], formats: list[str], settle: str
) -> tuple[Floats, Floats, datetime | None]:
    """Both bounds `[n]` in minutes from the first day's midnight, NaN where empty, and that midnight.

    The midnight is None where all is on one day that may be read in two ways. `formats` come from the
    columns' titles, and `settle` begins the option that gives one.
    """
    cells = {cell.text: cell for cell in (*earliest, *latest) if cell.text}
    day_first, is_known = _order_of_day_and_month(cells, formats, settle)
    moments = {text: _parse(cell, day_first) for text, cell in cells.items()}
    first = next(iter(moments.values()))
    for text, moment in moments.items():
        if (moment.tzinfo is None) != (first.tzinfo is None):
            raise cells[text].error(f"{quote(text)}: give a time zone with every time, or with none")
    epoch = min(moments.values()).replace(hour=0, minute=0, second=0, microsecond=0)
    minutes = {text: (moment - epoch) / timedelta(minutes=1) for text, moment in moments.items()}
    opens, closes = (
        np.array([minutes.get(cell.text, np.nan) for cell in each]) for each in (earliest, latest)
    )
    if not any(_HAS_TIME.search(text) or moment.hour or moment.minute for text, moment in moments.items()):
        closes += 24 * 60  # The last day counts whole.
    return opens, closes, epoch if is_known else None


def _order_of_day_and_month(cells: dict[str, Line], formats: list[str], settle: str) -> tuple[bool, bool]:
    """Whether the day comes first in dates such as 04/03/2025, and whether that is known."""
    matches = {text: match for text in cells if (match := _YEAR_LAST.search(text))}
    if not matches:
        return False, True
    if len({match[4] for match in matches.values() if len(match[4]) == 2}) > 1:
        raise cells[next(iter(matches))].error("write years with four digits, as in 2025-03-04")
    orders = {each[0] == "d" for each in formats if re.match("dm|ddmm|md|mmdd", each)}
    if not orders:
        orders = {True for match in matches.values() if int(match[1]) > 12 or match[2] == "."}
        orders |= {False for match in matches.values() if int(match[3]) > 12}
    if len(orders) == 1:
        return orders.pop(), True
    days = {tuple(map(int, match.group(1, 3, 4))) for match in matches.values()}
    if not orders and len(days) == 1 and len(matches) == len(cells):
        return False, False
    text = next(iter(matches))
    raise cells[text].error(f"{quote(text)} may have the day or the month first; give {settle}dmy', or mdy")


def _parse(cell: Line, day_first: bool) -> datetime:
    if not is_date(cell.text):
        raise cell.error(f"{quote(cell.text)} stands among dates; write it as in 2025-03-04 14:30")
    # dateutil would swap an ISO date's day and month too, and swaps others that do not fit without a word.
    text = _YEAR_LAST.sub(r"\4-\3-\1" if day_first else r"\4-\1-\3", cell.text)
    text = re.sub(r"(?<![\d:./-])(?=\d\d-\d\d?-\d\d?(?!\d))", "20", text)

    text = re.sub(r"(?<=\s)(\d\d?)\.(\d\d)(?![\d.])", r"\1:\2", text)
    with suppress(ValueError, ArithmeticError):
        moment = (
            parser.parse(text, default=_DEFAULT, tzinfos=_zone_offset) if len(text) <= _MAX_LENGTH else None
        )
        if (
            moment
            and abs(moment.utcoffset() or timedelta()) < timedelta(days=1)
            and _FIRST_YEAR <= moment.year < 9000
        ):
            return moment
    raise cell.error(f"{quote(cell.text)} is no date such as 2025-03-04 14:30, or 2025-03-04 14:30+01:00")


def _zone_offset(name: str | None, seconds: int | None) -> int | None:
    """A zone's abbreviation does not tell its offset, and dateutil would go by this computer's."""
    if name and seconds is None:
        raise ValueError(name)
    return seconds
