"""Draw a tour, or a set of vehicle routes, in the plane."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from rl4co_like.plots.cost_matrix import draw_cost_matrix
from rl4co_like.plots.route_marks import mark_backhauls, mark_requests, node_diameter
from rl4co_like.plots.style import INK, UNVISITED, group_colour, index_array, styled_axes
from rl4co_like.problems import RoutingInstance, Solution, VehicleType
from rl4co_like.problems.distances import SPHERICAL
from rl4co_like.problems.fields import format_number, printable

# With more routes than this, solid legs to and from the depot would hide the customers around it.
MAX_ROUTES_WITH_SOLID_LEGS = 5
_MAX_LABELS = 40
_MAX_TYPES_IN_LEGEND = 12
_MAX_LABEL_LENGTH = 24
_BELOW: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.06)}


def draw_routes(
    coordinates: ArrayLike,
    routes: Iterable[ArrayLike] | None,
    *,
    depot: int | Sequence[int] | None = None,
    open_routes: bool = False,
    weights: ArrayLike | None = None,
    groups: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw route i in `group_colour(i)`, and return the axes.

    Args:
        coordinates: `[n, 2]` positions.
        routes: Sequences of nodes. With none, the instance is drawn alone.
        depot: The node that every route leaves from and returns to, if there is one; or one per route.
        open_routes: Whether routes end at their last node, with no leg home.
        weights: `[n]` amounts such as prizes, 0 or more, which the areas of the nodes follow.
        groups: For each route, the index of its colour in place of its own, such as its type of vehicle.
        ax: Where to draw; a new figure by default.
    """
    points = np.asarray(coordinates, dtype=np.float64)
    paths = [index_array("a route", route, len(points)) for route in (() if routes is None else routes)]
    depots = index_array("depot", [] if depot is None else np.atleast_1d(depot), len(points))
    homes = depots[:, None] if len(depots) > 1 else [depots] * len(paths)
    trips = {index: (homes[index], path) for index, path in enumerate(paths) if len(path)}
    ax = styled_axes(ax, None)

    # Ink shrinks with the typical spacing of nodes, so that large instances stay legible.
    spacing = 1 / np.sqrt(len(points))
    line_width = float(np.clip(5 * spacing**0.5, 0.4, 1.8))
    sizes = np.full(len(points), node_diameter(len(points)) ** 2)
    if weights is not None:
        # A node of weight 0 stays visible.
        sizes *= 0.2 + 2.3 * np.asarray(weights) / (np.max(weights) or 1)

    x, y = points.T
    unvisited = np.ones(len(points), dtype=bool)
    solid_legs = depot is None or len(trips) <= MAX_ROUTES_WITH_SOLID_LEGS
    for index, (home, path) in trips.items():
        colour = group_colour(index if groups is None else groups[index])
        unvisited[path] = False
        stops = np.r_[home, path]
        line = points[stops if open_routes else np.r_[stops, stops[0]]]
        ax.plot(*(line if solid_legs else points[path]).T, color=colour, linewidth=line_width, zorder=2)
        if not solid_legs:
            legs = [line[:2]] if open_routes else [line[:2], line[-2:]]
            ax.add_collection(LineCollection(legs, colors=[colour], linewidths=line_width / 2, alpha=0.3))
        node_colour = colour if len(trips) > 1 else INK
        ax.scatter(x[path], y[path], s=sizes[path], color=node_colour, linewidths=0, zorder=3)

    if depot is not None:
        unvisited[depots] = False
        are_owned = len(trips) > 1 and 1 < len(depots) == len(set(depots.tolist())) and groups is None
        colours = [group_colour(each) if are_owned and each in trips else INK for each in range(len(depots))]
        ax.scatter(x[depots], y[depots], s=90, marker="s", color=colours, edgecolors="white", zorder=4)
    if unvisited.any():
        ink = UNVISITED if trips else INK
        ax.scatter(x[unvisited], y[unvisited], s=sizes[unvisited], color=ink, linewidths=0)

    # Widening the limits, not shrinking the box, keeps points on one line from collapsing the picture.
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def draw(instance: RoutingInstance, solution: Solution, ax: Axes) -> None:
    """A map, or the cost matrix of an instance without coordinates."""
    routes, vehicles = _routes_and_vehicles(instance, solution)
    homes = [vehicle.depot for vehicle in vehicles] if instance.has_depot else []
    if (points := instance.points()) is None:
        walks = [[home, *route] for home, route in zip(homes, routes, strict=True)] if homes else routes
        _draw_matrix(instance, np.array([node for walk in walks for node in walk] or [instance.depot]), ax)
        return

    # Each depot once more, with an empty route, so that it shows even if no vehicle leaves it.
    depots = instance.depots.tolist()
    terms = list(dict.fromkeys(_describe_vehicle(instance, each) for each in instance.vehicle_types))
    groups = [terms.index(_describe_vehicle(instance, each)) for each in vehicles] if len(terms) > 1 else None
    draw_routes(
        points,
        routes + [[]] * len(depots),
        depot=homes + depots if len(depots) > 1 else depots or None,
        open_routes=instance.open_routes or instance.is_path,
        weights=instance.penalties if instance.scores is None else instance.scores,
        groups=groups,
        ax=ax,
    )
    if groups and len(counts := Counter(groups)) <= _MAX_TYPES_IN_LEGEND:
        keys = [
            Line2D([], [], color=group_colour(group), label=f"{counts[group]} with {terms[group]}")
            for group in sorted(counts)
        ]
        ax.legend(handles=keys, fontsize=7, handlelength=1, ncols=2, frameon=False, **_BELOW)
    if instance.pairs is not None:
        mark_requests(points[instance.pairs.T.ravel()], ax)
    elif instance.pickups is not None and instance.pickups.any():
        mark_backhauls(points, instance.pickups, ax)
    elif instance.penalties is not None and instance.scores is None:
        ax.set_xlabel("areas: prizes; grey: left out", color=UNVISITED, fontsize=8)
    if instance.metric in SPHERICAL:
        ax.set_xlabel("; ".join(filter(None, ["km east", ax.get_xlabel()])), color=INK)
        ax.set_ylabel("km north", color=INK)
    if instance.labels and instance.size <= _MAX_LABELS:
        style: dict[str, Any] = {"textcoords": "offset points", "color": INK, "fontsize": 8, "ha": "center"}
        for label, (x, y) in zip(instance.labels, points, strict=True):
            ax.annotate(printable(label)[:_MAX_LABEL_LENGTH], (x, y), (0, 7), parse_math=False, **style)


def _routes_and_vehicles(
    instance: RoutingInstance, solution: Solution
) -> tuple[list[Any], list[VehicleType]]:
    """The routes that are driven, without depots, and the type of each one's vehicle."""
    types, depots = instance.vehicle_types, set(instance.depots.tolist())
    given = solution if instance.has_routes else [solution]
    routes = [[node for node in route if node not in depots] for route in given]
    used = [vehicle for vehicle, route in enumerate(routes) if route]
    kinds = instance.type_of_vehicle.take(used, mode="clip") if instance.fleet else [0] * len(used)
    return [routes[vehicle] for vehicle in used], [types[kind] for kind in kinds]


def _describe_vehicle(instance: RoutingInstance, vehicle: VehicleType) -> str:
    """What tells it from other types in a legend. Its depot shows by itself."""
    terms = [] if vehicle.capacity is None else [f"capacity {instance.describe_load(vehicle.capacity)}"]
    for name, usual in (("fixed_cost", 0), ("unit_cost", 1), ("speed", instance.speed)):
        if (value := getattr(vehicle, name)) != usual:
            terms.append(f"{name.replace('_', ' ')} {format_number(value)}")
    return ", ".join(terms)


def _draw_matrix(instance: RoutingInstance, walk: np.ndarray, ax: Axes) -> None:
    """The costs among the stops of `walk` in their order, with the depot once for each route."""
    draw_cost_matrix(instance.distances(walk[:, None], walk), np.arange(len(walk)), ax=ax)
    for axis in (ax.xaxis, ax.yaxis):
        ticks = axis.get_majorticklocs().astype(int)
        axis.set_ticks(ticks, walk[ticks].astype(str))


def figure_size(instance: RoutingInstance) -> tuple[float, float]:
    return 7, 7
