"""Shortening a process's one solve, which is mostly importing torch and, after an install, compiling."""

import gc
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rl4co_like import solvers
from rl4co_like.problems import Instance

MAX_DECISIONS = 2000
"""On a larger instance, a second process would take long to set its search up."""
_GC_THRESHOLD = 100_000
"""Imports and compilers make a million objects that last, which the default of 700 scans many times."""
_COMPILE = f"""
import gc, pickle, sys
gc.set_threshold({_GC_THRESHOLD})
sys.path[:] = pickle.load(sys.stdin.buffer)
from rl4co_like.solvers import search
search(pickle.load(sys.stdin.buffer), seconds=0.05)
"""


@contextmanager
def loading_torch(searched: Instance | None) -> Iterator[None]:
    """Wraps a block that imports torch, and meanwhile compiles a search for `searched` in another process.

    That process only fills numba's cache. If it fails, the search compiles as usual, and reports the fault.
    """
    thresholds, compiler = gc.get_threshold(), None
    try:
        gc.set_threshold(_GC_THRESHOLD)
        if searched is not None and _is_worth_a_process(searched):
            with tempfile.TemporaryFile() as arguments:
                arguments.write(pickle.dumps(sys.path) + pickle.dumps(searched))
                arguments.seek(0)
                # With -P, the working folder cannot shadow a module.
                command, silent = [sys.executable, "-P", "-c", _COMPILE], subprocess.DEVNULL
                compiler = subprocess.Popen(command, stdin=arguments, stdout=silent, stderr=silent)
        yield
        if compiler is not None:
            compiler.wait()
    finally:
        gc.set_threshold(*thresholds)
        if compiler is not None:
            compiler.kill()
            compiler.wait()


def _is_worth_a_process(instance: Instance) -> bool:
    """Whether no search is compiled yet, and a core is free while torch is imported."""
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(solvers.__file__).parent)
    return (
        "torch" not in sys.modules
        and solvers.count_workers() > 1
        and type(instance).__module__.startswith("rl4co_like.")
        and instance.num_decisions <= MAX_DECISIONS
        and os.access(folder if folder.exists() else folder.parent, os.W_OK)
        and not any(folder.rglob("*.nbi"))
    )
