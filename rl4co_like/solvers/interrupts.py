"""What Ctrl-C ends: a lone search returns its best so far, but a batch of searches stops altogether."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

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
