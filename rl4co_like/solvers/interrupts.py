"""What Ctrl-C ends: a lone search returns its best so far, but a batch of searches stops altogether."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

__all__ = ["propagate_interrupts"]

_in_batch = ContextVar("in_batch", default=False)


@contextmanager
def until_interrupted() -> Iterator[None]:
    """Leave the block quietly on Ctrl-C, unless it runs inside `propagate_interrupts`."""
    try:
        yield
    except KeyboardInterrupt:
        if _in_batch.get():
            raise


@contextmanager
def propagate_interrupts() -> Iterator[None]:
    """Let Ctrl-C out of the searches in this block, or a loop over them would need one per instance."""
    token = _in_batch.set(True)
    try:
        yield
    finally:
        _in_batch.reset(token)


@contextmanager
def noting_interrupts() -> Iterator[threading.Event]:
    """As `until_interrupted`, with an event that is set by Ctrl-C, whoever catches it."""
    pressed, previous = threading.Event(), signal.getsignal(signal.SIGINT)
    # Signals reach the main thread only.
    listens = callable(previous) and threading.current_thread() is threading.main_thread()

    def note(number: int, frame: FrameType | None) -> None:
        pressed.set()
        assert callable(previous)
        previous(number, frame)

    if listens:
        signal.signal(signal.SIGINT, note)
    try:
        with until_interrupted():
            yield pressed
    finally:
        if listens:
            signal.signal(signal.SIGINT, previous)
