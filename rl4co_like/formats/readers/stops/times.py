"""The windows and service times of a table of stops: numbers, times of day, or dates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np

from rl4co_like.formats.base import ReadOptions
from rl4co_like.formats.readers.stops.dates import is_date, read_dates
from rl4co_like.formats.readers.stops.units import DURATIONS, Column, convert
from rl4co_like.formats.text import Line, quote
from rl4co_like.problems.fields import Floats

_DAY = 24 * 60
_CLOCK = re.compile(
    r"(?i)(\d{1,2})(?:\s?[:.,h]?\s?([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?\s*(?:([ap])\.?\s?m\.?|h|hrs|uhr)?",
    re.ASCII,
)
_PLAINLY_CLOCK = re.compile(r"(?i):|\d\s?h\s?\d|\d\s*([ap]\.?\s?m\.?|uhr)$|^[0-2]\d[0-5]\d\s?h(rs)?$")
_HHMM = re.compile(r"(([01]?\d|2[0-4])[0-5]\d|0)(\.0)?")  # pandas adds .0 where a column has gaps.
_DOTTED = re.compile(r"([01]?\d|2[0-4])([.,][0-5]\d?)?")
_HOURS_AND_MINUTES = re.compile(
    r"(?i)(\d{1,4})\s?(?::|h(?:(?:ou)?rs?)?\s?)([0-5]?\d)(?::([0-5]\d(?:\.\d+)?)|\s?m(?:in[a-z]*)?)?",
    re.ASCII,
)
_RANGE = re.compile(r"(?i)\s(?:-|to|bis)\s|\u2013|(?<!\s)-")


@dataclass(frozen=True)
class Times:
    """A table's times `[n]`, in one unit. A missing bound is NaN.

    Attributes:
        is_clock: Whether they are minutes from midnight.
        epoch: That midnight, if the table has dates.
    """

    opens: Floats
    closes: Floats
    services: Floats
    is_clock: bool
    epoch: datetime | None
    rows: list[Line]

    def spans_others(self) -> np.ndarray:
        """Whether each window is as long as the longest that has both bounds, `[n]`."""
        lengths = self.closes - self.opens
        lengths = np.where(self.is_clock & (lengths < 0), lengths + _DAY, lengths)
        is_open = np.isnan(self.opens) & np.isnan(self.closes)
        return is_open | (lengths >= lengths.max(initial=0, where=~np.isnan(lengths)))

    def contains_others(self) -> np.ndarray:
        """Whether each window reaches from the first opening to the last closing, or has no bounds, `[n]`."""
        first, last = np.fmin.reduce(self.opens), np.fmax.reduce(self.closes)
        passes_midnight = (self.closes < self.opens).any()
        return ~((self.opens > first) | (self.closes < last) | passes_midnight)

    def fields(self, depots: list[int], options: ReadOptions) -> dict[str, Any]:
        """The instance's fields. Depots past the table's last row are always open."""
        windows = np.stack([self.opens, self.closes], axis=1)
        added = sum(depot >= len(windows) for depot in depots)
        windows = np.pad(windows, ((0, added), (0, 0)), constant_values=np.nan)
        is_overnight = (windows[:, 1] < windows[:, 0]).any() or (windows[depots, 1] > _DAY).any()
        if self.is_clock and is_overnight and self.epoch is None:
            _pass_midnight(windows, depots, self.rows)
        return {
            "time_windows": np.where(np.isnan(windows), [0, np.inf], windows),
            "service_times": np.pad(self.services, (0, added)),
            "speed": (options.speed or 1.0) / (60 if self.is_clock else 1),
            "is_clock": self.is_clock,
            "epoch": self.epoch,
        }


def read_times(columns: dict[str, Column], options: ReadOptions) -> Times:
    """From the columns `earliest` and `latest`, or `window`, and any `service`."""
    given = [columns[role] for role in ("earliest", "latest", "window") if role in columns]
    rows = [line for line, _ in given[0].table.rows]
    if "window" in columns:
        if len(given) > 1:
            raise given[0].table.header.error("there is a column of windows, and one of their bounds")
        earliest, latest = map(list, zip(*map(_split_window, given[0].cells()), strict=True))
    else:
        earliest, latest = (
            columns[role].cells() if role in columns else rows for role in ("earliest", "latest")
        )
    filled = [cell for cell in (*earliest, *latest) if cell.text]
    units = [column.unit for column in given if column.unit]
    service, epoch = columns.get("service"), None
    settle = f"--column '{given[-1].title}={next(role for role in columns if columns[role] is given[-1])}:"

    unit, is_clock = "min", True
    if any(is_date(cell.text) for cell in filled):
        opens, closes, epoch = read_dates(earliest, latest, units, settle)
    elif _are_times_of_day(filled, units, settle):
        opens, closes = (np.array([_time_of_day(cell) for cell in cells]) for cells in (earliest, latest))
    else:
        is_clock = False
        bounds = [
            given[0].amounts("the earliest time", earliest),
            given[-1].amounts("the latest time", latest),
        ]
        found = {each for amounts in bounds for amount, each in amounts if amount and each in DURATIONS}
        if len({DURATIONS[each] for each in found}) > 1:
            raise given[0].table.header.error(f"the windows mix {' and '.join(sorted(found))}; use one unit")
        unit = min(found, default="")
        opens, closes = (np.array([amount for amount, _ in amounts], dtype=np.float64) for amounts in bounds)
    if is_clock and options.speed is None:
        raise filled[0].error(
            f"times of day such as {quote(filled[0].text)} need --speed, in distance per hour"
        )

    services = np.zeros(len(rows))
    if service is not None:
        amounts = _durations(service)
        if not unit:
            unit = _implied_unit(amounts, np.nanmax([0, *opens, *closes]), rows, settle)
        services[:] = [
            convert(amount or Decimal(0), each if each in DURATIONS else unit, unit, row, DURATIONS)
            for (amount, each), row in zip(amounts, rows, strict=True)
        ]
    return Times(opens, closes, services, is_clock, epoch, rows)


def _split_window(cell: Line) -> list[Line]:
    parts = _RANGE.split(cell.text) if cell.text else ["", ""]
    if len(parts) != 2:
        raise cell.error(f"expected one window such as 08:00-12:00, not {quote(cell.text)}")
    return list(map(cell.part, parts))


def _are_times_of_day(cells: list[Line], units: list[str], settle: str) -> bool:
    """Whether the bounds are times of day. 0850 and 09.10 are; 850 and 9.10 may also be plain numbers."""
    texts = [cell.text for cell in cells]
    if not texts:
        return False
    if any(unit.startswith(("hhmm", "hmm")) for unit in units):
        return True
    if any(map(_PLAINLY_CLOCK.search, texts)):
        for cell in cells:
            if not _PLAINLY_CLOCK.search(cell.text) and not re.fullmatch(
                r"(?i)0\d{3}|\d\d?(\.\d\d|\s?h)", cell.text
            ):
                raise cell.error(f"{quote(cell.text)} stands among times of day; write it as HH:MM")
        return True
    is_hhmm, is_dotted = (all(map(pattern.fullmatch, texts)) for pattern in (_HHMM, _DOTTED))
    if not (is_hhmm or is_dotted):
        return False
    is_padded = any(re.fullmatch(r"0[1-9][.,]?\d\d", text) for text in texts)
    if is_padded and not any(DURATIONS.get(unit, 3600) != 3600 for unit in units):
        return True
    if any(unit in DURATIONS for unit in units):
        return False
    hours = [float(text.replace(",", ".")) / (100 if is_hhmm else 1) for text in texts]
    # Plain numbers mostly count from 0, and decimal hours go by quarters.
    is_whole_day = 23.5 < max(hours) <= 24 or "0000" in texts
    in_daytime = min(filter(None, hours), default=0) >= 4 and (all(hours) or is_whole_day)
    has_minutes = is_hhmm or any(re.search(r"[.,](?!(0|00|25|5)$)", text) for text in texts)
    if in_daytime and has_minutes:
        cell = next(cell for cell in reversed(cells) if is_hhmm or not cell.text.isdigit())
        raise cell.error(
            f"{quote(cell.text)} may be a time of day or a number; give {settle}hhmm', "
            "or in place of hhmm its unit, such as min or h"
        )
    return False


def _time_of_day(cell: Line) -> float:
    """In minutes. A spreadsheet that takes 09.10 and 0030 for numbers shows them as 9.1 and 30."""
    if not cell.text:
        return np.nan
    text = cell.text + "0" if re.fullmatch(r"\d\d?[.,]\d", cell.text) else cell.text.removesuffix(".0")
    match = _CLOCK.fullmatch(text.zfill(4) if text.isdigit() and int(text[:4]) > 24 else text)
    if not match or (match[4] and not 1 <= int(match[1]) <= 12):
        raise cell.error(f"a window's bound must be a number or a time such as 14:30, not {quote(cell.text)}")
    hours = int(match[1]) % 12 + 12 * (match[4].lower() == "p") if match[4] else int(match[1])
    return 60 * hours + int(match[2] or 0) + float(match[3] or 0) / 60


def _durations(column: Column) -> list[tuple[Decimal | None, str]]:
    """Service times with their units. 1:30 and 1h30 are 90 minutes."""
    if column.unit not in DURATIONS and not re.fullmatch(r"[hms]*|optional|time|duration", column.unit):
        raise column.table.header.error(
            f"the unit of {quote(column.title)} is unknown; "
            f"give --column '{column.title}=service:min', or h or s"
        )
    cells = column.cells()
    matches = [_HOURS_AND_MINUTES.fullmatch(cell.text) for cell in cells]
    rest = [cell.part("") if match else cell for cell, match in zip(cells, matches, strict=True)]
    for cell in rest if re.fullmatch("h+mm(ss)?|mmss", column.unit) else ():
        if cell.text.strip("0.,"):
            raise cell.error(f"write {quote(cell.text)} under {quote(column.title)} with a colon, as in 1:30")
    unit = "s" if column.unit == "mmss" else "min"
    return [
        (60 * int(match[1]) + int(match[2]) + Decimal(match[3] or 0) / 60, unit) if match else amount
        for match, amount in zip(matches, column.amounts("a service time", rest), strict=True)
    ]


def _implied_unit(
    services: Sequence[tuple[Decimal | None, str]], horizon: float, rows: list[Line], settle: str
) -> str:
    """The service times' unit, if windows up to `horizon` that state none are plausibly in it too."""
    for (amount, unit), row in zip(services, rows, strict=True):
        if amount and unit in DURATIONS:
            if not horizon or DURATIONS[unit] == (
                3600 if horizon <= 24 else 60 if horizon <= 2 * _DAY else 1
            ):
                return unit
            raise row.error(
                f"the service time is in {quote(unit)}, but the windows have no unit; give {settle}min', "
                "or in place of min their unit"
            )
    return ""


def _pass_midnight(windows: Floats, depots: list[int], rows: list[Line]) -> None:
    """Where some windows `[n, 2]` pass midnight, move each to the day on which it meets the depots'."""
    wraps = windows[:, 1] < windows[:, 0]
    windows[wraps, 1] += _DAY
    start, end = windows[depots, 0].min(), windows[depots, 1].max()
    if np.isnan(start):
        raise rows[wraps.argmax() if wraps.any() else depots[0]].error(
            "this window passes midnight, so the depot needs an earliest time"
        )
    end = start + _DAY if np.isnan(end) else end
    for node in np.setdiff1d(np.flatnonzero(~np.isnan(windows).all(axis=1)), depots):
        opens, closes = windows[node]
        if not wraps[node] and end <= _DAY:
            continue
        if closes - opens >= _DAY - 1:
            windows[node] = np.nan
            continue
        first, last = np.nanmin(windows[node]), np.nanmax(windows[node])
        shifts = [shift for shift in (0, _DAY, -_DAY) if first + shift < end and last + shift > start]
        if len(shifts) > 1:
            raise rows[node].error("this window meets the depot's hours twice, around midnight; write dates")
        windows[node] = np.maximum(windows[node] + sum(shifts), 0)
