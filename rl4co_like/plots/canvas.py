"""What all pictures share: their axes, and checks of their arrays."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from rl4co_like.errors import InputError
from rl4co_like.plots.style import INK, quiet_frame


def styled_axes(ax: Axes | None, title: str | None, size: tuple[float, float] = (6, 6)) -> Axes:
    """The given axes, or those of a new figure, with a quiet frame and a title, shown as written."""
    if ax is None:
        _, ax = plt.subplots(figsize=size, layout="constrained")
    quiet_frame(ax)
    if title is not None:
        ax.set_title(title, color=INK, fontsize=10, parse_math=False)
    return ax


def finite_array(name: str, values: ArrayLike, shape: Sequence[int | str]) -> NDArray[np.float64]:
    """`values` if they are finite, not empty and of this shape, in which a name stands for any size."""
    array = np.asarray(values, dtype=np.float64)
    fits = array.ndim == len(shape) and all(
        isinstance(size, str) or size == actual for size, actual in zip(shape, array.shape, strict=True)
    )
    if not fits or not array.size or not np.isfinite(array).all():
        expected = ", ".join(map(str, shape))
        raise InputError(f"{name} must be finite and of shape [{expected}]; got shape {list(array.shape)}")
    return array


def index_array(name: str, indices: ArrayLike, count: int, first: int = 0) -> NDArray[np.int64]:
    """`indices` if they are a sequence of the `count` whole numbers from `first` on."""
    array = np.asarray(indices)
    rule = f"{name} must be a sequence of whole numbers from {first} to {first + count - 1}"
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iuf"):
        raise InputError(f"{rule}, not {indices!r:.60}")
    if (outside := array[(array < first) | (array >= first + count) | (array % 1 != 0)]).size:
        raise InputError(f"{rule}, but holds {outside[0]}")
    return array.astype(np.int64)


def marker_area(count: int, largest: float = 13) -> float:
    """An area in square points at which `count` markers stay apart."""
    return float(np.clip(6 * largest / np.sqrt(count), 1.5, largest)) ** 2
