"""What the `solve` command draws in a terminal: its progress bar, its table, and routes by name."""

import shutil
import sys

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from rl4co_like.formats.itineraries import visit_keys
from rl4co_like.problems.fields import printable
from rl4co_like.problems.stops import Visit
from rl4co_like.solving.result import format_cost
from rl4co_like.solving.summary import TEXT_COLUMNS, Record, table_columns, table_notes

_DISPENSABLE_COLUMNS = ("Policy gap", "Size", "Problem", "Seconds")
"""Left out in this order on a narrow terminal."""
_MAX_VISITS = 500


def progress_bar(prints_json: bool) -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    return Progress(
        *columns,
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        # JSON lines and the bar would garble each other on one terminal.
        disable=not sys.stderr.isatty() or (prints_json and sys.stdout.isatty()),
    )


def print_table(records: list[Record]) -> None:
    columns = table_columns(records)
    console = _plain_console()
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else console.width
    for title in _DISPENSABLE_COLUMNS:
        if console.measure(_as_table(columns)).maximum > room:
            columns.pop(title, None)
    console.print(_as_table(columns))
    for note in table_notes(records):
        print(note)


def print_routes(name: str, routes: list[list[Visit]]) -> None:
    """A row for each visit. Times that only repeat the arrival are left out."""
    visits = [visit for route in routes for visit in route]
    if len(visits) > _MAX_VISITS:
        print(f"{printable(name)} has {len(visits):,} visits: --out DIR lists them by name.")
        return
    keys = [key for key in visit_keys(routes) if key != "row"]
    for key, other in (("id", "name"), ("start", "arrival")):
        if all(visit.get(key) in (None, visit.get(other)) for visit in visits) and key in keys:
            keys.remove(key)
    columns = {
        "Route": [
            str(number) * (not row) for number, route in enumerate(routes, 1) for row in range(len(route))
        ]
    }
    for key in keys:
        cells = (visit.get(key) for visit in visits)
        columns[key.capitalize()] = [
            printable(cell) if isinstance(cell, str) else format_cost(cell) for cell in cells
        ]
    if visits:
        print(f"\n{printable(name)}:")
        _plain_console().print(_as_table(columns))


def _plain_console() -> Console:
    # Names may hold brackets and colons, which are not markup. The width keeps cells from being cut.
    return Console(markup=False, emoji=False, highlight=False, width=10_000)


def _as_table(columns: dict[str, list[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in columns:
        table.add_column(
            title.replace(" ", "\n"), justify="left" if title in (*TEXT_COLUMNS, "Name", "Id") else "right"
        )
    for row in zip(*columns.values(), strict=True):
        table.add_row(*row)
    return table
