"""Draw the items of a knapsack, or the bins of a packing."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from rl4co_like.plots.style import FAINT, INK, UNVISITED, group_colour, index_array, marker_area, styled_axes
from rl4co_like.problems import KnapsackInstance, PackingInstance, Solution

_MAX_LABELLED_BINS = 30


def figure_size(instance: PackingInstance) -> tuple[float, float]:
    return (7, 7) if isinstance(instance, KnapsackInstance) else (9, 4.5)


def draw(instance: PackingInstance, solution: Solution, ax: Axes) -> None:
    numbers = np.array(solution, dtype=np.int64)
    if isinstance(instance, KnapsackInstance):
        draw_knapsack(instance.weights, instance.values, instance.capacity, numbers, ax)
    else:
        draw_bins(instance.weights, instance.capacity, np.unique(numbers, return_inverse=True)[1], ax)


def draw_knapsack(weight: NDArray, value: NDArray, capacity: float, packed: NDArray, ax: Axes | None) -> Axes:
    """Draw each item's value over its weight, both `[n]`, with `packed` ones in colour; return the axes."""
    inside = np.isin(np.arange(len(weight)), index_array("packed", packed, len(weight)))
    title = f"{len(weight)} items, capacity {capacity:.6g}"
    if inside.any():
        title += f": value {value[inside].sum():.6g} at weight {weight[inside].sum():.6g}"
    ax = styled_axes(ax, title)
    area = marker_area(len(weight), 9)
    ax.scatter(weight[~inside], value[~inside], s=area, color=FAINT if inside.any() else INK, label="left")
    if inside.any():
        ax.scatter(weight[inside], value[inside], s=area, color=group_colour(0), label="packed")
        ax.legend(fontsize=8)
    ax.update_datalim([(0, 0)])
    ax.set_xlabel("weight", color=UNVISITED)
    ax.set_ylabel("value", color=UNVISITED)
    return ax


def draw_bins(weight: NDArray, capacity: float, bins: NDArray, ax: Axes | None) -> Axes:
    """Draw each bin as a stack of its items, heaviest first, and return the axes.

    `weight` and `bins` are `[n]`. An item whose bin is -1 stands alone, in grey, after the bins.
    """
    count, column = len(weight), bins.copy()
    loose, used = column < 0, len(set(column[column >= 0]))
    column[loose] = column.max() + 1 + np.arange(loose.sum())
    title = f"{count} items, capacity {capacity:.6g}"
    if used:
        title += f": {used} bin{'s' * (used > 1)}, {weight[~loose].sum() / (used * capacity):.1%} full"
    ax = styled_axes(ax, title, (8, 4))

    bottom, level = np.zeros(count), np.zeros(column.max() + 1)
    for item in np.argsort(-weight, kind="stable"):
        bottom[item] = level[column[item]]
        level[column[item]] += weight[item]
    colours = [UNVISITED if alone else group_colour(each) for alone, each in zip(loose, column, strict=True)]
    ax.bar(column, weight, bottom=bottom, color=colours, edgecolor="white", linewidth=min(1, 40 / len(level)))
    if len(level) <= _MAX_LABELLED_BINS:
        for item in np.flatnonzero(weight > 0.04 * capacity):
            middle = bottom[item] + weight[item] / 2
            ax.text(column[item], middle, str(item), color="white", fontsize=7, ha="center", va="center")
    ax.axhline(capacity, color=INK, linewidth=0.8, linestyle="dashed")
    ax.set_ylim(0, 1.05 * max(capacity, level.max()))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel("bin" if used else "item", color=UNVISITED)
    ax.set_ylabel("weight", color=UNVISITED)
    return ax
