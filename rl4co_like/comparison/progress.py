"""How far a long measurement is, on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rl4co_like.problems.fields import printable

SECONDS_BETWEEN_LINES = 10
Advance = Callable[[float], None]
"""Is told how many more instances are done."""


@contextmanager
def showing_progress(label: str, total: int, enabled: bool = True) -> Iterator[Advance]:
    """A bar on a terminal, and elsewhere a line now and then."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    label, has_bar = printable(label), enabled and sys.stderr.isatty()
    with Progress(console=Console(stderr=True), transient=True, disable=not has_bar) as bar:
        task, last_line = bar.add_task(escape(label), total=total), time.monotonic()

        def advance(count: float) -> None:
            nonlocal last_line
            bar.advance(task, count)
            if enabled and not has_bar and time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
                print(f"{label}: {bar.tasks[0].percentage:.0f}% of {total} instances", file=sys.stderr)
                last_line = time.monotonic()

        yield advance
