"""numba's options for the compiled searches, and the small functions that they share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic, register_jitable

from rl4co_like.problems.fields import Integers

# The searches allocate nothing, so they can do without reference counts, which would dominate their time.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
# Only compiled code may call these: leaving out the Python wrappers shortens compilation.
inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
# A call copies every field of its named tuples, which costs more than the body of a small function.
inlined = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)
# Lets compiled code call a plain function, which stays as it is for other callers.
shared = register_jitable(forceinline=True, **_OPTIONS)
# numba compiles a function again for each type of index that it is given, and for each literal.
signed: Any = np.int64


def entry_point(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and keep it on disk."""
    compiled = njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # `cache=True` does the same, but fails the import if no folder is writable.
        compiled.enable_caching()
    return compiled


@intrinsic
def never_inline(_: Any) -> Any:
    """Keep the calling function out of its callers: a rare path slows a loop, and is compiled again there."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.discard("alwaysinline")  # which it inherits from an `inlined` caller
        builder.function.attributes.add("noinline")

    return types.void(), generate


@inlined
def larger(first: float, second: float) -> float:
    """One instruction, where `max` takes four to look for NaN."""
    return first if first > second else second


@inlined
def smaller(first: float, second: float) -> float:
    return first if first < second else second


def random_state(random: np.random.Generator) -> Integers:
    """The state `[1]` for `draw`."""
    return random.integers(2**62, size=1)


@inlined
def draw(state: Integers, bound: int) -> int:
    """A random number from 0 to `bound - 1`, by Knuth's linear congruential generator."""
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return ((state[0] >> 32 & 0x7FFFFFFF) * bound) >> 31
