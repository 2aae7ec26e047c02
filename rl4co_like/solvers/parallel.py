"""Run a solver on many instances at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from rl4co_like.errors import require_count
from rl4co_like.solvers.interrupts import propagate_interrupts

Result = TypeVar("Result")


def map_instances(
    function: Callable[..., Result], arguments: Sequence[tuple[Any, ...]], num_procs: int
) -> list[Result]:
    """Return `[function(*each) for each in arguments]`, with up to `num_procs` calls running at a time.

    The workers are threads, since our compiled searches and PyVRP's release the GIL. Forking can deadlock
    once OpenMP has run, and spawning would run a script without a `__main__` guard again.
    An error or Ctrl-C is raised as soon as the calls under way have ended; the rest never start.
    """
    if require_count("num_procs", num_procs) == 1:
        with propagate_interrupts():
            return [function(*each) for each in arguments]
    pool = ThreadPoolExecutor(num_procs)
    try:
        futures = [pool.submit(function, *each) for each in arguments]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)
