"""Keeping freed memory in the process."""

import ctypes
import os
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning up to a gigabyte of freed memory to the system, unless the user has tuned it.

    Every training step frees its activations and allocates them again. Taking each page from the system anew
    costs up to a quarter of the step.
    """
    is_tuned = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        library = ctypes.CDLL(None)
        library.mallopt(_MMAP_THRESHOLD, 2**27)
        library.mallopt(_TRIM_THRESHOLD, 2**30)
