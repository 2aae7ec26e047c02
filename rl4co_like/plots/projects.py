"""A project's schedule: a bar for each activity, above what is used of each resource."""

import numpy as np
from matplotlib.axes import Axes

from rl4co_like.plots.gantt import draw_schedule
from rl4co_like.plots.style import FAINT, INK, UNVISITED, styled_axes
from rl4co_like.problems import Solution
from rl4co_like.problems.projects import ProjectInstance

MAX_RESOURCES = 8
RESOURCE_HEIGHT = 1.5
"""In rows of activities."""


def figure_size(instance: ProjectInstance) -> tuple[float, float]:
    return 9, 3.5 + 0.6 * min(len(instance.capacities), MAX_RESOURCES)


def draw(instance: ProjectInstance, solution: Solution, ax: Axes | None) -> Axes:
    """Activities that do not overlap share a row. A resource's band is as high as its capacity."""
    ax, order = styled_axes(ax, None, figure_size(instance)), instance.sort_by(solution)
    shown = order[instance.durations[order] > 0]
    starts, durations = np.asarray(solution)[shown], instance.durations[shown]
    rows, free_from = np.zeros_like(shown), np.full(len(shown), -np.inf)
    for index, start in enumerate(starts):
        rows[index] = (free_from <= start).argmax()
        free_from[rows[index]] = start + durations[index]
    count = rows.max(initial=0) + 1
    draw_schedule(rows, starts, durations, shown, count, row_name="", ax=ax)

    times, events = np.unique(np.r_[0, starts, starts + durations], return_inverse=True)
    demands, height = instance.demands[shown, :MAX_RESOURCES], RESOURCE_HEIGHT * max(count / 10, 1)
    changes = np.zeros((len(times), demands.shape[1]))
    np.add.at(changes, events[1:], np.r_[demands, -demands])
    ticks, bottom = {(count - 1) / 2: "activities"}, count - 0.5
    for resource, used in enumerate(changes.cumsum(axis=0).T):
        capacity, bottom = instance.capacities[resource], bottom + 1.25 * height
        ax.fill_between(times[[0, -1]], bottom, bottom - height, color=FAINT, alpha=0.4, linewidth=0)
        top = bottom - height * used / max(capacity, 1)
        ax.fill_between(times, bottom, top, step="post", color=UNVISITED, linewidth=0)
        ticks[bottom - height / 2] = f"resource {resource}\n{capacity} units"
    ax.set_yticks(list(ticks), list(ticks.values()), color=INK)
    ax.set_ylim(bottom + 0.1, -0.6)
    return ax
