"""Add to a picture of routes what limits them: time windows, split deliveries, skills or pickups.

`points` are the `[n, 2]` positions of the customers. A caption under the picture explains the marks.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.path import Path
from numpy.typing import ArrayLike, NDArray

from rl4co_like.plots.style import FAINT, INK, UNVISITED, group_colour

_RING_RADIUS = 1.05
"""In diameters of a node."""
_SHORTEST_ARC = 0.03
"""As a share of a turn, so that a narrow window still shows."""
_MAX_ARROWS = 100
"""More would hide the routes."""


def node_diameter(num_nodes: int) -> float:
    """In points."""
    return float(np.clip(45 / np.sqrt(num_nodes), 0.9, 7))


def mark_windows(points: ArrayLike, windows: ArrayLike, ax: Axes) -> Axes:
    """A clock around each customer. `windows` `[n + 1, 2]` begins with the depot's. An end may be inf."""
    times = np.asarray(windows, dtype=np.float64)
    first, last = times[0, 0], times[np.isfinite(times)].max()
    if last > first:
        opens, closes = np.clip((times[1:] - first) / (last - first), 0, 1).T
        _draw_arcs(points, 0, 1, FAINT, len(opens), ax)
        _draw_arcs(points, opens, closes, INK, len(opens), ax)
        _caption(f"rings: time windows, clockwise from {first:.6g} to {last:.6g}", ax)
    return ax


def mark_splits(points: ArrayLike, deliveries: ArrayLike, ax: Axes) -> Axes:
    """Ring each customer whom several routes serve, in the shares of their `deliveries` `[n, routes]`."""
    amounts = np.asarray(deliveries, dtype=np.float64)
    customer, route = np.nonzero((amounts > 0) & ((amounts > 0).sum(1, keepdims=True) > 1))
    if len(customer):
        total, ends = amounts.sum(1)[customer], amounts.cumsum(1)[customer, route]
        starts, colours = ends - amounts[customer, route], [group_colour(int(each)) for each in route]
        _draw_arcs(np.asarray(points)[customer], starts / total, ends / total, colours, len(amounts), ax)
        _caption("rings: each route's share of a split demand", ax)
    return ax


def mark_skills(points: ArrayLike, skills: ArrayLike, levels: ArrayLike, costs: ArrayLike, ax: Axes) -> Axes:
    """Ring each customer by the lowest of the technicians' `levels` `[k]` that meets its `skills` `[n]`."""
    level = np.asarray(levels, dtype=np.float64)
    lowest_able = np.where(level >= np.asarray(skills)[:, None], level, np.inf).argmin(1)
    _draw_arcs(points, 0, 1, [group_colour(each) for each in lowest_able], len(lowest_able), ax)
    keys = [
        Line2D([], [], color=group_colour(index), label=f"level {each:.3g}, cost {cost:.3g}")
        for index, (each, cost) in enumerate(zip(level, np.asarray(costs), strict=True))
    ]
    ax.legend(handles=keys, fontsize=7, handlelength=1, framealpha=0.7)
    _caption("rings: the least skilled technician who can serve", ax)
    return ax


def mark_requests(points: ArrayLike, ax: Axes) -> Axes:
    """Hollow out the pickups, the first half of `points`, and draw an arrow from each to its delivery."""
    pickups, deliveries = np.asarray(points).reshape(2, -1, 2)
    _hollow_out(pickups, 2 * len(pickups), ax)
    if len(pickups) > _MAX_ARROWS:
        _caption("hollow: pickups", ax)
        return ax
    style = {"arrowstyle": "-|>", "color": UNVISITED, "alpha": 0.7, "linewidth": 0.7, "shrinkB": 4}
    for pickup, delivery in zip(pickups, deliveries, strict=True):
        ax.annotate("", tuple(delivery), tuple(pickup), arrowprops=style, zorder=1)
    _caption("arrows: from a pickup (hollow) to its delivery", ax)
    return ax


def mark_backhauls(points: ArrayLike, pickups: ArrayLike, ax: Axes) -> Axes:
    """Hollow out the customers who have `pickups` `[n]` for the depot."""
    places = np.asarray(points)
    _hollow_out(places[np.asarray(pickups) > 0], len(places), ax)
    _caption("hollow: goods to take back to the depot", ax)
    return ax


def _hollow_out(points: NDArray[np.float64], num_nodes: int, ax: Axes) -> None:
    # One size for all would snap the holes to pixels, and so off the centres of their nodes.
    areas = np.full(len(points), (0.6 * node_diameter(max(num_nodes, 1))) ** 2)
    ax.scatter(points[:, 0], points[:, 1], s=areas, color="white", linewidths=0, zorder=3.5)


def _draw_arcs(
    points: ArrayLike,
    starts: NDArray[np.float64] | float,
    ends: NDArray[np.float64] | float,
    colours: str | Sequence[Any],
    num_nodes: int,
    ax: Axes,
) -> None:
    """Arcs around `points`, clockwise from the top. `starts` and `ends` are shares of a turn."""
    x, y = np.asarray(points).T
    diameter = node_diameter(num_nodes)
    angles = 2 * np.pi * np.linspace(starts, np.maximum(ends, starts + _SHORTEST_ARC), 48, axis=-1)
    arcs = np.stack([np.sin(angles), np.cos(angles)], -1).reshape(-1, 48, 2)
    area = (_RING_RADIUS * diameter) ** 2
    marks = ax.scatter(
        x, y, s=area, facecolors="none", edgecolors=colours, linewidths=0.35 * diameter, zorder=3.5
    )
    marks.set_paths([Path(arc) for arc in arcs])
    marks.set_capstyle("butt")


def _caption(text: str, ax: Axes) -> None:
    ax.set_xlabel(text, color=UNVISITED, fontsize=8)
