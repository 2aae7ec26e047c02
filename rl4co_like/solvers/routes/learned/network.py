"""A perceptron with one hidden layer that ranks up to `WIDTH` customers at once, one in each SIMD lane.

A decision is a float32 table `[ROWS, WIDTH]` with a column for each candidate. Its first rows are the
inputs. Row `KEYS` holds the logits plus Gumbel noise, so that sorting it draws an order without replacement.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from rl4co_like.kernels.cpu.vectors import (
    ADJACENT,
    BLOCK,
    LANES,
    Pointer,
    Vector,
    add_products,
    at,
    fill,
    fill_block,
    load,
    multiply_add,
    store,
    where_greater,
)
from rl4co_like.solvers.compiled import inner, shared

WIDTH = 32
PARTS = WIDTH // LANES  # vectors in a row
KEYS, NOTES = 27, 28
ROWS = NOTES + 1
HEAD, COUNT, GAIN = range(3)  # the columns of `NOTES`
_LARGE = 1e6


@intrinsic
def address(_: Any, array: Any) -> Any:
    """A pointer to the first entry of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(signature.args[0])(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate


@shared
def lower(first: Vector, second: Vector) -> Vector:
    """The minimum in each lane, and `second` where either is NaN."""
    return where_greater(second, first, first, second)


@shared
def higher(first: Vector, second: Vector) -> Vector:
    return where_greater(first, second, first, second)


@inner
def add_logits(layers: Pointer, inputs: int, hidden: int, column: Pointer, noise: Pointer) -> None:
    """Bring the inputs of `LANES` candidates into (-1, 1) in place, and add logits and noise to their keys.

    `layers` holds each input's inverse unit, and then `[inputs + 2, hidden]`: the first layer's weights, its
    biases, and the second layer's weights.
    """
    for row in range(inputs):
        value = higher(lower(load(column, row * PARTS) * layers[row], fill(_LARGE)), fill(-_LARGE))
        store(column, row * PARTS, value / (higher(value, 0.0 - value) + np.float32(1)))
    keys = load(column, KEYS * PARTS) + load(noise, 0)
    for first in range(inputs, inputs + hidden, BLOCK):
        weights = at(layers, first)
        sums = add_products(fill_block(0.0), at(weights, inputs * hidden), ADJACENT, 1.0)
        for row in range(inputs):
            sums = add_products(sums, at(weights, row * hidden), ADJACENT, load(column, row * PARTS))
        for unit in range(BLOCK):
            keys = multiply_add(higher(sums[unit], fill(0.0)), weights[(inputs + 1) * hidden + unit], keys)
    store(column, KEYS * PARTS, keys)
