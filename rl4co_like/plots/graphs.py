"""Draw the graph problems: nodes in groups, facilities and their points, and sets of items."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from rl4co_like.plots.style import FAINT, INK, UNVISITED, group_colour, index_array, marker_area, styled_axes
from rl4co_like.problems import GraphInstance, IndependentSetInstance, MaxCutInstance, Solution
from rl4co_like.problems.fields import printable

_LAYOUT_STEPS = 120
_MAX_LABELS = 60
_MAX_EDGES = 20_000  # More would only darken the picture.
_MAX_PAIRS = 250_000  # of nodes that repel each other


def figure_size(instance: GraphInstance) -> tuple[float, float]:
    return 7, 7


def draw(instance: GraphInstance, solution: Solution, ax: Axes) -> None:
    weights, masses, groups = np.ones(len(instance.edges)), np.ones(instance.size), np.array(solution)
    if isinstance(instance, IndependentSetInstance):
        masses, groups = instance.weights, np.isin(np.arange(instance.size), solution) - 1
    if isinstance(instance, MaxCutInstance):
        weights = instance.weights
    cut = isinstance(instance, MaxCutInstance)
    draw_graph(instance.edges, weights, groups, masses, cut=cut, ax=ax, labels=instance.labels)


def draw_graph(
    edges: NDArray,
    weights: NDArray,
    group: NDArray,
    mass: NDArray,
    *,
    cut: bool,
    ax: Axes | None,
    labels: tuple[str, ...] | None = None,
) -> Axes:
    """Draw the graph as springs would lay it out, and return the axes.

    Args:
        edges: `[edges, 2]`. Of very many, an even sample is drawn.
        weights: `[edges]`. Heavier edges are wider, and negative ones are dashed.
        group: `[n]` numbers from 0, each of which gets a colour, or -1 for a node in no group.
        mass: `[n]`. Heavier nodes are larger.
        cut: Whether to set groups 0 and 1 side by side, and to stress the edges that join them.
        ax: Where to draw; a new figure by default.
        labels: The nodes' names, in place of their numbers.
    """
    count, (first, second), grouped = len(group), edges.T, group >= 0
    crosses = cut & grouped[first] & grouped[second] & (group[first] != group[second])

    title = f"{count} nodes, {len(weights)} edges"
    if grouped.any() and cut:
        title += f": a cut of weight {weights[crosses].sum():.6g}"
    elif grouped.all():
        title += f": {len(set(group))} colour{'s' * (len(set(group)) > 1)}"
    elif grouped.any():
        title += f": {grouped.sum()} chosen"
        if (mass != 1).any():
            title += f", of weight {mass[grouped].sum():.6g}"
    ax = styled_axes(ax, title)

    shown = slice(None, None, 1 + len(edges) // _MAX_EDGES)
    edges, weights, crosses = edges[shown], weights[shown], crosses[shown]
    points = spring_layout(count, edges)
    if cut:
        points[:, 0] = 0.5 * points[:, 0] + np.where(grouped, 1.5 * group - 0.75, 0)
    if weights.any():
        lines = LineCollection(
            list(points[edges]),
            colors=np.where(crosses, INK, UNVISITED).tolist(),
            linewidths=np.clip(12 / np.sqrt(len(weights)), 0.08, 1.5)
            * (0.3 + abs(weights) / abs(weights).max()),
            linestyles=["solid" if weight > 0 else "dashed" for weight in weights],
            alpha=0.5,
        )
        ax.add_collection(lines)
    rest = FAINT if grouped.any() else INK
    palette = {each: group_colour(each) if each >= 0 else rest for each in np.unique(group)}
    colours = [palette[each] for each in group]
    areas = marker_area(count, 16) * (0.6 + 0.6 * abs(mass) / (abs(mass).max() or 1))
    x, y = points.T
    ax.scatter(x, y, s=areas, color=colours, edgecolors="white", linewidths=min(0.5, 100 / count), zorder=3)
    if count <= _MAX_LABELS:
        for node in range(count):
            ink = INK if colours[node] == FAINT else "white"
            name = printable(labels[node][:20]) if labels else str(node)
            # A long name would not fit into its node.
            rise, ink = (9, INK) if len(name) > 2 else (0, ink)
            style: dict[str, Any] = {
                "ha": "center",
                "va": "center_baseline",
                "parse_math": False,
                "zorder": 4,
            }
            ax.annotate(
                name, points[node], (0, rise), textcoords="offset points", color=ink, size=6.5, **style
            )
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xticks=[], yticks=[])
    return ax


def spring_layout(count: int, edges: NDArray) -> NDArray[np.float64]:
    """Positions `[n, 2]` within the unit disc, by Fruchterman and Reingold's forces. They are not random."""
    # Points are complex numbers, and begin on a sunflower spiral, which has no symmetry to get stuck in.
    points = np.sqrt(np.arange(count) / count) * np.exp(2.4j * np.arange(count))
    spacing = 2 / np.sqrt(count)
    # In a large graph, a few nodes at a time repel for all.
    stride = min(1 + count**2 // _MAX_PAIRS, count)
    for turn, step in enumerate(np.linspace(0.2, 0, _LAYOUT_STEPS)):
        apart = points[:, None] - points[turn % stride :: stride]
        # The pull to the centre keeps nodes without edges in view.
        force = stride * (apart * (spacing / np.maximum(abs(apart), 1e-3)) ** 2).sum(1) - 3 * points
        along = points[edges[:, 1]] - points[edges[:, 0]]
        np.add.at(force, edges, (along * abs(along) / spacing)[:, None] * [1, -1])
        points += force * step / np.maximum(abs(force), 1)
    points -= points.mean()
    return np.stack([points.real, points.imag], 1) / (abs(points).max() or 1)


def draw_facilities(points: NDArray, served_by: NDArray | None, ax: Axes | None) -> Axes:
    """Draw `points` `[n, 2]`, each joined to the facility that it is `served_by` `[n]`, which is a square."""
    count, area = len(points), marker_area(len(points), 7)
    x, y = points.T
    if served_by is None:
        ax = styled_axes(ax, f"{count} points")
        ax.scatter(x, y, s=area, color=INK, linewidths=0)
    else:
        facilities, cluster = np.unique(served_by, return_inverse=True)
        palette = np.array([group_colour(index) for index in range(len(facilities))])
        ax = styled_axes(ax, f"{count} points, served from {len(facilities)}")
        links = list(np.stack([points, points[served_by]], 1))
        ax.add_collection(LineCollection(links, colors=palette[cluster], linewidths=0.9, alpha=0.6))
        ax.scatter(x, y, s=area, color=palette[cluster], linewidths=0, zorder=3)
        ax.scatter(
            x[facilities], y[facilities], s=4 * area, marker="s", color=palette, edgecolors=INK, zorder=4
        )
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def draw_coverage(members: list[NDArray], weight: NDArray, chosen: NDArray, ax: Axes | None) -> Axes:
    """Draw a dot for each of the sets' `members`, from 0, under a bar for each item's `weight` `[m]`.

    A `chosen` set has a colour, which it gives to the bars of the items that it is the first to cover.
    """
    picks = list(dict.fromkeys(index_array("chosen", chosen, len(members)).tolist()))
    covered_by = np.full(len(weight), -1)
    for rank in reversed(range(len(picks))):
        covered_by[members[picks[rank]]] = rank
    title = f"{len(members)} sets, {len(weight)} items"
    if picks:
        covered = weight[covered_by >= 0].sum()
        title += f": {len(picks)} chosen, covering weight {covered:.6g} of {weight.sum():.6g}"
    ax = styled_axes(ax, title, (8, 5))

    area = float(np.clip(300 / max(len(weight), 2 * len(members)), 1.5, 6)) ** 2
    rows = np.repeat(np.arange(len(members)), [len(items) for items in members])
    columns = np.concatenate([np.zeros(0), *members]) + 1
    ax.scatter(columns, rows, s=area, color=UNVISITED if picks else INK, linewidths=0)
    for rank, row in enumerate(picks):
        colour, items = group_colour(rank), members[row] + 1
        ax.axhline(row, color=colour, linewidth=0.6, alpha=0.5)
        ax.scatter(items, np.full(len(items), row), s=area + 14, color=colour, linewidths=0, zorder=3)
    heights = 0.15 * len(members) * weight / (weight.max() or 1)
    colours = [group_colour(rank) if rank >= 0 else FAINT for rank in covered_by]
    ax.bar(np.arange(len(weight)) + 1, -heights, bottom=-0.5 - 0.02 * len(members), color=colours)
    ax.set_ylim(1.02 * len(members) - 0.5, -0.5 - 0.19 * len(members))
    ticks = MaxNLocator(integer=True).tick_values(0, len(members))
    ax.set_yticks([tick for tick in ticks if tick < len(members)])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel("item, under a bar for its weight", color=UNVISITED)
    ax.set_ylabel("set", color=UNVISITED)
    return ax
