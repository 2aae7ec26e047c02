"""A policy's vehicle routes. A large instance is solved by sectors, and then groups of routes are rebuilt."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rl4co_like.envs.routing.common.numbering import by_type, by_vehicle
from rl4co_like.problems import Routes, RoutingInstance
from rl4co_like.problems.fields import Integers
from rl4co_like.solving.construction.decoder import Decoder, to_batch
from rl4co_like.solving.construction.parts import Effort, best_routes, points_of
from rl4co_like.solving.construction.reconstruction import rebuild_routes

WORK = 10**7
_WORK_PER_NODE = 40_000
"""On a small instance, rebuilding gains more from the time."""
SECTOR_CUSTOMERS = 400
_MIN_ROUTES = 4
"""In a sector, since its last vehicle leaves half empty."""
_MAX_SECTOR = 1000


def splits_into_sectors(instance: RoutingInstance) -> bool:
    """Whether equal vehicles serve single customers, at the cost of their length."""
    if not instance.has_routes or not instance.visits_all or instance.pairs is not None or instance.min_max:
        return False
    kinds = {replace(each, count=None, depot=0) for each in instance.fleet or ()}
    return not kinds or (len(kinds) == 1 and len(instance.depots) > 1 and not kinds.pop().fixed_cost)


def construct_routes(instance: RoutingInstance, decoder: Decoder) -> Routes:
    """Routes that keep every rule but the fleet limit, which they pass by as little as was found."""
    if instance.fleet is None:
        return _from_one_depot(instance, decoder, 1.0)
    # Each depot's customers are an instance of their own, once the policy has shared them out.
    trips = []
    for kind, (vehicle, routes) in enumerate(zip(instance.fleet, _share_out(instance, decoder), strict=True)):
        nodes = np.array([vehicle.depot, *(node for route in routes for node in route)])
        limits = {name: getattr(vehicle, name) for name in ("capacity", "max_length", "max_duration")}
        own = instance.subset(
            nodes, fleet=None, vehicles=vehicle.count, **limits, speed=vehicle.speed or instance.speed
        )
        share = len(nodes) / instance.size
        if instance.size > SECTOR_CUSTOMERS:
            routes = _from_one_depot(own, decoder, share)
        else:
            places = np.split(np.arange(1, len(nodes)), np.cumsum([len(route) for route in routes]))
            routes = _finish(own, decoder, [each.tolist() for each in places if len(each)], share)
        trips += [(kind, nodes[route].tolist()) for route in routes]
    routes, last = by_vehicle(trips, instance.vehicle_counts), sum(instance.vehicle_counts) - 1
    # A route without a vehicle would have no cost, so the last vehicle takes all that are left.
    return [*routes[:last], [node for route in routes[last:] for node in route]]


def _share_out(instance: RoutingInstance, decoder: Decoder) -> list[Routes]:
    """For each type of vehicle, the policy's routes. On a large instance: its depot's nearest customers."""
    depots = np.array([each.depot for each in instance.vehicle_types])
    if instance.size > SECTOR_CUSTOMERS:
        to_batch(decoder.env, [instance])  # A policy must suit the whole.
        customers = np.delete(np.arange(instance.size), depots)
        nearest = instance.distances(customers[:, None], depots).argmin(1)
        return [[customers[nearest == kind].tolist()] for kind in range(len(depots))]
    env, state = decoder.env, decoder.reset([instance], np.eye(2)[None])
    count = Effort.within(WORK, [np.arange(instance.size)], decoder).episodes
    best = decoder.best_episode(state, count)
    # With a vehicle for each customer at every depot, no route is moved to another.
    unlimited = [instance.size - len(depots)] * len(depots)
    trips = by_type(env.to_solution(state[0].exclude("fleet_sizes"), best), unlimited)
    return [[route for each, route in trips if each == kind] for kind in range(len(depots))]


def _from_one_depot(instance: RoutingInstance, decoder: Decoder, share: float) -> Routes:
    """With a `share` of the work that a whole instance gets."""
    customers = np.delete(np.arange(instance.size), instance.depot)
    if not len(customers):
        to_batch(decoder.env, [instance])  # There is no choice, but a policy must still suit.
        return []
    sectors = _sectors(instance, customers, decoder.env.name)
    vehicles = instance.vehicles or len(customers) ** 2
    counts = [vehicles * len(sector) // len(customers) for sector in sectors]
    effort = Effort.within(min(share * WORK, _WORK_PER_NODE * instance.size), sectors, decoder)
    found = best_routes(instance, decoder, sectors, counts, effort)
    return _finish(instance, decoder, [route for routes in found for route in routes], share)


def _finish(instance: RoutingInstance, decoder: Decoder, routes: Routes, share: float) -> Routes:
    routes = rebuild_routes(instance, decoder, routes, share)
    return _lead_with_deliveries(instance, routes) if instance.needs_linehaul else routes


def _sectors(instance: RoutingInstance, customers: Integers, env_name: str) -> Sequence[Integers]:
    """The customers by their direction from the depot, beginning after the widest gap."""
    points = points_of(instance, env_name)
    angles = np.arctan2(*(points[customers] - points[instance.depot]).T)
    order = np.argsort(angles, kind="stable")
    order = np.roll(order, -int(np.diff(angles[order], prepend=angles.max() - 2 * np.pi).argmax()))
    size = _MAX_SECTOR
    if instance.demands is not None and instance.capacity is not None:
        vehicle_loads = max(instance.demands.sum(dtype=float) / instance.capacity, 1)
        size = int(np.clip(_MIN_ROUTES * instance.size / vehicle_loads, SECTOR_CUSTOMERS, _MAX_SECTOR))
    return np.array_split(customers[order], -(-len(customers) // size))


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
