"""An instance as the tables of the compiled search. All but a small instance's matrix are linear in n."""

import math
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from rl4co_like.errors import InputError
from rl4co_like.problems import METRICS, ROUNDINGS, RoutingInstance
from rl4co_like.problems.fields import SLACK, Floats, Integers
from rl4co_like.solvers.checks import row_blocks
from rl4co_like.solvers.neighbours import nearest
from rl4co_like.solvers.routes.layout import FIRST_TYPE, NODE, ROUTE, SITE, STATE
from rl4co_like.solvers.scales import typical, usual_mean

NUM_NEIGHBOURS = 48
WINDOW_POOL = 160  # the nearest in space, among which those near in time too are the neighbours
WAIT_WEIGHT, LATENESS_WEIGHT = 0.03, 1.0
MAX_CACHED_NODES = 1500  # for the metrics that are slow to compute
UNLIMITED_LOAD = 2**61
TOLERANCE = 1 + SLACK / 20  # Sums of floats meet an exact limit, and stay well inside the verifier's slack.
# Chosen on generated instances. A rate is the chance for each step, string or place.
SETTINGS = {
    "mean_removed": 10,
    "max_string": 10,
    "blink_rate": 0.01,
    "split_rate": 0.5,
    "split_growth": 10,
    "cross_rate": 0.4,
    "open_rate": 0.01,
    "min_strings": 1.7,
    "max_scan": 30,
    "insertion_neighbours": 12,
    "num_strangers": 1,
}
SETTINGS_OF_CVRP = {"split_growth": 40}
SETTINGS_WITH_WINDOWS = {"insertion_neighbours": 36, "cross_rate": 0.9}
SETTINGS_OF_MIXED_FLEETS = {"open_rate": 0.1}
RETYPE_RATE = 0.15
FAN_WIDTH = 1.0  # in square roots of the number of nodes
# floor(length * factor + offset) * unit, for the rules that have this form
_ROUNDING_TERMS = {
    "exact": (0, 0, 0),
    "nearest": (1, 0.5, 1),
    "floor": (1, 0, 1),
    "truncate1": (10, 1e-9, 0.1),
}


class Model:
    """What the searches of one instance share: an empty state, and the tables that no step changes."""

    def __init__(self, instance: RoutingInstance) -> None:
        if not instance.has_depot:
            raise InputError(f"a {instance.problem} has no routes: use search_tour")
        if instance.pairs is not None:
            raise InputError("this search keeps no pairs: use solvers.search")
        self.instance = instance
        self.customers: Integers = np.setdiff1d(np.arange(instance.size), instance.depots)
        self.state: Any = np.zeros(1, STATE)[0]
        self.sites = _sites(instance)
        self.types, self.depots = _vehicles(instance, self.sites)
        self.neighbours = _neighbours(instance, self.customers, self.sites)
        self.neighbour_lengths = _neighbour_lengths(instance, self.neighbours)
        self.sweep = _sweep(instance, self.customers)
        self.matrix = np.empty(0)
        self.min_routes: int | None = None
        """The routes that the demand needs, where capacity is the only rule."""
        self._set_distances()
        self._set_rules()

        homes = self.depots["site"].astype(np.int64)[:, None]
        trips = self.legs(homes, np.arange(instance.size)) + self.legs(np.arange(instance.size), homes)
        self.round_trips: Floats = trips
        """`[types, n]`, the length of a route to one customer."""
        alone = self.types["fixed_cost"][:, None] + self.types["unit_cost"][:, None] * trips
        self.sites["alone_cost"] = alone.min(axis=0)
        self.spacing = self._spacing()
        self.state["scale"] = self.spacing * float(self.types["unit_cost"].mean()) or 1.0
        if instance.visits_all:
            self.sites["penalty"] = 2 * (self.sites["alone_cost"] + self.state["scale"])
        self.fan = _fan(instance, homes[trips.argmin(axis=0), 0])
        self.sites["bearing"][self.fan] = np.arange(instance.size)
        self.order_keys = _order_keys(instance, self.sites, trips.min(axis=0))

    def legs(self, origins: Integers, targets: Integers) -> Floats:
        """Distances as a vehicle pays for them: the way home is free on open routes."""
        lengths = self.instance.distances(origins, targets)
        return (
            np.where(np.isin(targets, self.instance.depots), 0, lengths)
            if self.instance.open_routes
            else lengths
        )

    def _set_distances(self) -> None:
        instance, state = self.instance, self.state
        state["metric"], state["rounding"] = (
            METRICS.index(instance.metric),
            ROUNDINGS.index(instance.rounding),
        )
        state["is_symmetric"] = instance.distances.is_symmetric()
        state["has_shortcuts"] = instance.metric == "explicit"
        if instance.is_plane and instance.rounding in _ROUNDING_TERMS:
            state["is_plane"], state["is_rounded"] = True, instance.rounding != "exact"
            state["round_factor"], state["round_offset"], state["round_unit"] = _ROUNDING_TERMS[
                instance.rounding
            ]
        elif instance.metric == "explicit" or instance.size <= MAX_CACHED_NODES:
            state["has_matrix"] = True
            is_given = instance.metric == "explicit"
            self.matrix = np.ascontiguousarray(instance.distances.values) if is_given else instance.matrix()

    def _set_rules(self) -> None:
        instance, types, sites = self.instance, self.types, self.sites[self.customers]
        has_windows, has_pickups = instance.time_windows is not None, sites["pickup"].any()
        has_durations = instance.min_max or (types["max_duration"] < np.inf).any()
        linehauls_first = instance.linehauls_first and has_pickups and sites["demand"].any()
        is_one_way = (sites["demand"] > 0) != (sites["pickup"] > 0)
        # Where all deliveries come first, the load peaks at the depot, and neighbours show the order.
        has_peaks = has_pickups and sites["demand"].any() and not (linehauls_first and is_one_way.all())
        are_alike = all(len(set(types[key])) == 1 for key in ("pace", "max_length", "max_duration"))
        fields = SETTINGS | (SETTINGS_WITH_WINDOWS if has_windows else {})
        fields |= {
            "size": instance.size,
            "num_neighbours": self.neighbours.shape[1],
            "first_route": FIRST_TYPE + len(types),
            "retype_rate": RETYPE_RATE * (len(types) > 1),
            "fan_width": instance.size if instance.coordinates is None else FAN_WIDTH * instance.size**0.5,
            "prize_weight": 1,
            "greed": 1,
            "has_rules": has_windows or has_durations or has_pickups or (types["max_length"] < np.inf).any(),
            "has_times": has_windows or has_durations,
            "has_durations": has_durations,
            "has_pickups": has_pickups,
            "has_peaks": has_peaks,
            "linehauls_first": linehauls_first,
            "needs_linehaul": instance.needs_linehaul,
            "is_reversible": self.state["is_symmetric"] and not (has_windows or linehauls_first),
            "is_mixed": len(types) > 1 == len(instance.depots)
            and are_alike
            and not (has_peaks or instance.min_max),
            "visits_all": instance.visits_all,
            "maximise": instance.maximise,
            "min_max": instance.min_max,
            "score_tolerance": min(
                SLACK / 2 * (instance.min_score or np.inf), 1e-9 * typical(sites["score"], 0)
            ),
        }
        fields |= SETTINGS_OF_MIXED_FLEETS if fields["is_mixed"] else {}
        fields["is_plain"] = self.state["is_plane"] and not (fields["has_rules"] or instance.open_routes)
        is_cvrp = (
            len(types) == 1 and instance.visits_all and not (fields["has_rules"] or instance.open_routes)
        )
        if is_cvrp:
            self.min_routes = max(math.ceil(sites["demand"].sum(dtype=float) / types["capacity"][0]), 1)
            fields |= SETTINGS_OF_CVRP
        for key, value in fields.items():
            self.state[key] = value

    def _spacing(self) -> float:
        """The way to a customer's fifth neighbour, on average."""
        lengths = self.round_trips.min(axis=0)[self.customers]
        if self.neighbours.shape[1]:
            near = self.neighbours[self.customers, :5].astype(np.int64)
            spacings = self.instance.distances(self.customers[:, None], near).max(axis=1)
            lengths = np.minimum(spacings, lengths) + lengths / 1000
        return usual_mean(lengths)


def _sites(instance: RoutingInstance) -> Any:
    sites = np.zeros(instance.size, SITE)
    sites["closes"] = np.inf
    columns = {
        "demand": instance.demands,
        "pickup": instance.pickups,
        "service": instance.service_times,
        "score": instance.scores,
        "penalty": instance.scores if instance.maximise else instance.penalties,
    }
    if instance.time_windows is not None:
        columns |= {"opens": instance.time_windows[:, 0], "closes": instance.time_windows[:, 1] * TOLERANCE}
    if instance.metric != "explicit":
        columns |= dict(zip("xyz", instance.distances.values.T, strict=True))
    for key, values in columns.items():
        if values is not None:
            sites[key] = values
    return sites


def _vehicles(instance: RoutingInstance, sites: Any) -> tuple[Any, Any]:
    """An empty route of each vehicle type, and its depot."""
    vehicles = instance.vehicle_types
    routes, depots = np.zeros(len(vehicles), ROUTE), np.zeros(len(vehicles), NODE)
    for route, vehicle, count in zip(routes, vehicles, instance.vehicle_counts, strict=True):
        route["capacity"] = min(vehicle.capacity or UNLIMITED_LOAD, UNLIMITED_LOAD)
        route["spare"], route["pace"] = min(count, instance.size), 1 / (vehicle.speed or instance.speed)
        costs = (0, route["pace"]) if instance.min_max else (vehicle.fixed_cost, vehicle.unit_cost)
        route["fixed_cost"], route["unit_cost"] = (0, 1) if instance.maximise else costs
        for key in ("max_length", "max_duration"):
            route[key] = math.inf if (limit := getattr(vehicle, key)) is None else limit * TOLERANCE
    routes["kind"] = depots["route"] = FIRST_TYPE + np.arange(len(vehicles))
    depots["next"] = depots["previous"] = instance.size + depots["route"]
    depots["site"] = [vehicle.depot for vehicle in vehicles]
    homes = sites[depots["site"]]
    depots["x"], depots["y"], depots["ready"] = homes["x"], homes["y"], homes["opens"]
    depots["latest"] = np.inf if instance.open_routes else homes["closes"]
    depots["is_open_end"], depots["leave_by"], depots["finish"] = instance.open_routes, np.inf, -np.inf
    return routes, depots


def _neighbours(instance: RoutingInstance, customers: Integers, sites: Any) -> Any:
    """`[n, k]` customers near each customer. With windows, near in time too (Vidal et al. 2013)."""
    count = max(min(NUM_NEIGHBOURS, len(customers) - 1), 0)
    neighbours = np.zeros((instance.size, count), np.uint32)
    if count and instance.time_windows is None:
        neighbours[customers] = customers[nearest(instance.distances, customers, count)]
    elif count:
        pool = nearest(instance.distances, customers, WINDOW_POOL)
        opens, closes, service = (sites[key] * instance.speed for key in ("opens", "closes", "service"))
        for rows in row_blocks(np.arange(len(customers)), 8 * WINDOW_POOL):
            own, others = customers[rows, None], customers[pool[rows]]
            lengths, delays = instance.distances(own, others), []
            for first, second in ((own, others), (others, own)):
                busy = service[first] + lengths
                waiting = np.maximum(opens[second] - busy - closes[first], 0)
                lateness = np.maximum(opens[first] + busy - closes[second], 0)
                delays.append(WAIT_WEIGHT * waiting + LATENESS_WEIGHT * lateness)
            ranking = np.argsort(lengths + np.minimum(*delays), axis=1)[:, :count]
            neighbours[own[:, 0]] = np.take_along_axis(others, ranking, axis=1)
    return neighbours


def _neighbour_lengths(instance: RoutingInstance, neighbours: Any) -> Any:
    lengths = np.empty(neighbours.shape, np.float32)
    for rows in row_blocks(np.arange(instance.size), 4 * NUM_NEIGHBOURS):
        block = instance.distances(rows[:, None], neighbours[rows])
        if instance.metric == "explicit":
            block = np.minimum(block, instance.distances(neighbours[rows], rows[:, None]))
        # A customer at the end of an open route adds one leg, not two.
        lengths[rows] = np.minimum(block, 1e38) * (0.5 if instance.open_routes else 1 - 1e-6)
    return lengths


def _sweep(instance: RoutingInstance, customers: Integers) -> Integers:
    if instance.metric == "explicit" or not customers.size:
        return customers
    return customers[KDTree(instance.distances.values[customers]).indices]


def _fan(instance: RoutingInstance, homes: Integers) -> Any:
    if (points := instance.points()) is None:
        return np.arange(instance.size, dtype=np.uint32)
    return np.lexsort((np.arctan2(*(points - points[homes]).T), homes)).astype(np.uint32)


def _order_keys(instance: RoutingInstance, sites: Any, remoteness: Floats) -> Any:
    """`[n, NUM_ORDERS]` ranks. An order that is listed more often is drawn more often."""
    shuffled, heavy = np.zeros(instance.size), -np.maximum(sites["demand"], sites["pickup"])
    orders = [shuffled] * 4 + [heavy] * 4 + [-remoteness] * 2 + [remoteness]
    if instance.time_windows is None:
        orders += [shuffled, shuffled, heavy, heavy, -remoteness]
    else:
        orders += [sites["closes"] - sites["opens"]] * 2 + [sites["opens"], -sites["closes"], shuffled]
    if not instance.visits_all:
        orders[4:7] = [-sites["penalty"]] * 3
    return np.column_stack([np.searchsorted(np.sort(each), each) for each in orders]).astype(np.float32)
