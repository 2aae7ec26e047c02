"""A policy's vehicle routes. A large instance is solved by sectors, then once more across their borders."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from rl4co_like.problems import Routes, RoutingInstance
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solving.construction.decoder import Decoder, to_batch
from rl4co_like.solving.construction.parts import WORK, best_walks, points_of

MAX_IN_ONE_PASS = 140
SECTOR_CUSTOMERS = 400
GROUP_CUSTOMERS = 70
_MIN_ROUTES = 4
"""In a part, since its last vehicle leaves half empty."""
_MAX_PART = 1000


def splits_into_sectors(instance: RoutingInstance) -> bool:
    """Whether equal vehicles serve single customers on round trips, at the cost of their length."""
    if instance.open_routes or instance.min_max:
        return False
    return instance.has_routes and instance.visits_all and instance.fleet is None and instance.pairs is None


def construct_routes(instance: RoutingInstance, decoder: Decoder) -> Routes:
    """Routes that keep every rule but the fleet limit, which they pass by as little as was found."""
    routes = _solve_by_sectors(instance, decoder)
    return _lead_with_deliveries(instance, routes) if instance.needs_linehaul else routes


def _lead_with_deliveries(instance: RoutingInstance, routes: Routes) -> Routes:
    """No env knows `needs_linehaul`: a route of pickups takes the nearest delivery that can be spared."""
    if instance.demands is None or instance.pickups is None:
        return routes
    for route in routes:
        if instance.demands[route[0]] or not instance.pickups[route[0]]:
            continue
        donors = [other for other in routes if np.count_nonzero(instance.demands[other]) > 1]
        if donor_of := {node: other for other in donors for node in other if instance.demands[node]}:
            nodes = list(donor_of)
            node = nodes[
                (instance.distances(instance.depot, nodes) + instance.distances(nodes, route[0])).argmin()
            ]
            donor_of[node].remove(node)
            route.insert(0, node)
    return routes


def _solve_by_sectors(instance: RoutingInstance, decoder: Decoder) -> Routes:
    customers = np.delete(np.arange(instance.size), instance.depot)
    if not len(customers):
        to_batch(decoder.env, [instance])  # There is no choice, but a policy must still suit.
        return []
    fleet = _Fleet(instance, decoder)
    vehicles = instance.vehicles or len(customers) ** 2
    if len(customers) <= MAX_IN_ONE_PASS:
        return fleet.solve([customers], [vehicles], WORK)[0]

    around = customers[fleet.sweep(fleet.points[customers])]
    sectors = np.array_split(around, -(-len(customers) // _part_size(instance, SECTOR_CUSTOMERS)))
    shares = [vehicles * len(sector) // len(customers) for sector in sectors]
    routes = [route for found in fleet.solve(sectors, shares, WORK / 2) for route in found]

    groups = fleet.neighbouring(routes, _part_size(instance, GROUP_CUSTOMERS))
    shares = [len(group) + (vehicles - len(routes)) // len(groups) for group in groups]
    rebuilt = fleet.solve([np.concatenate(group) for group in groups], shares, WORK / 2)
    return [
        route
        for old, new, share in zip(groups, rebuilt, shares, strict=True)
        for route in fleet.better(old, new, share)
    ]


def _part_size(instance: RoutingInstance, usual: int) -> int:
    if instance.demands is None or instance.capacity is None:
        return _MAX_PART
    vehicle_loads = max(instance.demands.sum(dtype=float) / instance.capacity, 1)
    return int(np.clip(_MIN_ROUTES * instance.size / vehicle_loads, usual, _MAX_PART))


class _Fleet:
    def __init__(self, instance: RoutingInstance, decoder: Decoder) -> None:
        self.instance, self.decoder, self.depot = instance, decoder, instance.depot
        self.points = points_of(instance, decoder.env.name)

    def solve(self, parts: Sequence[Integers], vehicles: Sequence[int], work: float) -> list[Routes]:
        """The best routes for each array of customers, which should need no more than its `vehicles`."""
        with_depot = [np.append(self.depot, part) for part in parts]
        walks = best_walks(
            self.instance,
            self.decoder,
            with_depot,
            lambda index, walks: self._score(walks, vehicles[index]),
            work=work,
        )
        return [
            [list(route) for at_depot, route in groupby(walk.tolist(), self.depot.__eq__) if not at_depot]
            for walk in walks
        ]

    def better(self, first: Routes, second: Routes, vehicles: int) -> Routes:
        """By the same standard as in `solve`."""

        def rank(routes: Routes) -> list[float]:
            walk = np.array([[node for route in routes for node in (*route, self.depot)]])
            return [float(costs[0]) for costs in self._score(walk, vehicles)]

        return min(first, second, key=rank)

    def sweep(self, points: Floats) -> Integers:
        """The order of `points` around the depot, beginning after the widest gap."""
        angles = np.arctan2(*(points - self.points[self.depot]).T)
        order = np.argsort(angles, kind="stable")
        return np.roll(order, -int(np.diff(angles[order], prepend=angles.max() - 2 * np.pi).argmax()))

    def neighbouring(self, routes: Routes, customers: int) -> list[Routes]:
        """Groups of routes in one direction from the depot, of about so many `customers` each."""
        order = self.sweep(np.array([self.points[route].mean(0) for route in routes]))
        sizes = np.array([len(routes[index]) for index in order])
        count = max(1, round(sizes.sum() / customers))
        numbers = (sizes.cumsum() - sizes / 2) * count // sizes.sum()
        return [[routes[index] for index in order[numbers == number]] for number in np.unique(numbers)]

    def _score(self, walks: Integers, vehicles: int) -> tuple[Integers, Floats]:
        """The routes beyond `vehicles`, and the length."""
        walks = np.pad(walks, ((0, 0), (1, 0)), constant_values=self.depot)
        departures = ((walks[:, :-1] == self.depot) & (walks[:, 1:] != self.depot)).sum(-1)
        return np.maximum(departures - vehicles, 0), self.instance.distances.tour_length(walks)
