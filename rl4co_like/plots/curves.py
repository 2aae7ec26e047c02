"""Draw learning curves against time and steps, with a band over seeds."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rl4co_like.plots.style import FAINT, INK, group_colour, styled_axes
from rl4co_like.problems.fields import printable

Curve = Sequence[tuple[float | None, float, float]]
"""Each point's seconds, if they are known, its steps and its value."""
_MAX_MARKERS = 25
_LEGEND_WIDTH = 110
"""Characters in a line."""


def draw_curves(groups: Mapping[str, Sequence[Curve]], label: str) -> Figure:
    """Each group's mean and deviation. A group whose times are unknown is drawn against steps only."""
    runs = {name: [np.array(curve, dtype=np.float64) for curve in each] for name, each in groups.items()}
    timed = [name for name, each in runs.items() if not any(np.isnan(run[:, 0]).any() for run in each)]
    panels = [(0, "training time, s", timed)] * bool(timed) + [(1, "training steps", list(runs))]
    names = [f"{printable(name)} ({len(each)} seed{'s' * (len(each) > 1)})" for name, each in runs.items()]
    columns = int(np.clip(_LEGEND_WIDTH // (max(map(len, names)) + 8), 1, len(names)))
    size = (9, 3.4 + 0.22 * -(-len(names) // columns))
    figure, axes = plt.subplots(
        1, len(panels), figsize=size, sharey=True, squeeze=False, layout="constrained"
    )
    for each in runs.values():
        # Seeds that validate at the same steps are averaged there, each point at their mean time.
        if all(np.array_equal(run[:, 1], each[0][:, 1]) for run in each):
            seconds = np.mean([run[:, 0] for run in each], 0)
            for run in each:
                run[:, 0] = seconds
    colours = {name: group_colour(index) for index, name in enumerate(runs)}
    for ax, (column, title, shown) in zip(axes[0], panels, strict=True):
        styled_axes(ax, None).set_xlabel(title, color=INK)
        ax.tick_params(labelcolor=INK)
        ax.grid(color=FAINT, linewidth=0.5)
        for name in shown:
            x, mean, std = mean_curve([run[:, [column, 2]] for run in runs[name]])
            ax.plot(x, mean, color=colours[name], marker="o" * (len(x) <= _MAX_MARKERS), markersize=3)
            # The edge shows the band of a single point.
            ax.fill_between(
                x, mean - std, mean + std, color=colours[name], alpha=0.2, linewidth=4 * (len(x) == 1)
            )
        ax.set_xlim(left=0)
    axes[0, -1].xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes[0, 0].set_ylabel(label, color=INK)
    lines = [Line2D([], [], color=colour) for colour in colours.values()]
    legend = figure.legend(
        lines, [" "] * len(names), loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )
    # Set afterwards, since matplotlib reads a label's dollar signs and its first underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)
    return figure


def mean_curve(curves: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The x, mean and sample deviation, `[K]` each, of curves `[n, 2]`, over the range that all cover.

    Curves without a common range give one point: the mean of their ends.
    """
    low, high = max(curve[0, 0] for curve in curves), min(curve[-1, 0] for curve in curves)
    if low > high:
        x, values = (
            np.mean([curve[-1:, 0] for curve in curves], 0),
            np.array([curve[-1:, 1] for curve in curves]),
        )
    else:
        x = np.unique(np.concatenate([curve[:, 0] for curve in curves]).clip(low, high))
        values = np.array([np.interp(x, *curve.T) for curve in curves])
    return x, values.mean(0), values.std(0, ddof=min(1, len(curves) - 1))
