"""Annealing in which requests may stay out, at a price that rises while they do.

That empties routes when the fleet must shrink, and lets a tight fleet's routes change at all.
"""

import math

import numpy as np

from rl4co_like.problems import Routes, RoutingInstance, Solution
from rl4co_like.problems.fields import Floats
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.routes.pairs.state import (
    BEST_LENGTH,
    BEST_ROUTES,
    FEWEST_ABSENT,
    NUM_ABSENT,
    State,
    build_requests,
    build_state,
    file_nodes,
    to_routes,
)
from rl4co_like.solvers.routes.pairs.steps import take_steps
from rl4co_like.solvers.scales import typical

# Temperatures and prices are in typical edges of the routes.
FLEET_TEMPERATURE, FIRST_TEMPERATURE, LAST_TEMPERATURE = 10.0, 8.0, 0.2
PRICE = 30.0
MAX_SURCHARGE = 10.0
"""The factor on all prices may rise to this while some request is out. Else one of many would always be."""
# The share of a request's absences that is left after a step for each request.
FLEET_MEMORY, MEMORY = 0.9995, 0.99
# Shares of the time. An attempt on the fleet has less patience the more requests it leaves out.
FIRST_SHARE, MAX_FLEET_SHARE, PATIENCE = 0.15, 0.65, 0.45
SPARE_ROUTES = 3
NODES_PER_SLICE = 20_000  # Python sees the clock and Ctrl-C only between compiled calls


class Annealing:
    """What the workers share: the instance, and the `best` feasible routes, in the search's numbers."""

    def __init__(self, instance: RoutingInstance) -> None:
        self.nodes, self.requests = file_nodes(instance), build_requests(instance)
        self.count, self.vehicles_first = len(self.nodes) // 2, instance.vehicles_first
        self.max_routes = min(instance.vehicles or self.count, self.count)
        self._found: list[tuple[tuple[int, float], Routes]] = []

    @property
    def best(self) -> Routes | None:
        return min(self._found)[1] if self._found else None

    def offer(self, routes: Routes) -> None:
        """Keep routes that serve all, fit the fleet and are the best. Threads may call this at once."""
        if len(routes) <= self.max_routes and sum(map(len, routes)) == 2 * self.count:
            rank = len(routes) * self.vehicles_first, math.fsum(self._legs(routes).tolist())
            if not self._found or rank < min(self._found)[0]:
                self._found.append((rank, routes))

    def from_solution(self, solution: Solution) -> Routes:
        ours = np.argsort(self.nodes)
        return [ours[list(route)].tolist() for route in solution if len(route)]

    def to_solution(self, routes: Routes) -> Solution:
        return [self.nodes[route].tolist() for route in routes]

    def compile(self) -> None:
        self._take_steps(build_state(self.requests, [], 1, np.random.default_rng(0)), 0, 0.0, 0.0)

    def construct(self, random: np.random.Generator) -> Routes:
        """Routes for the requests that fit, however many routes that takes."""
        state = build_state(self.requests, [], self.count, random)
        take_steps(self.requests, state, 1, 0.0, 0.0, self.vehicles_first, True)
        return to_routes(state, state.accepted)

    def descend(self, routes: Routes, steps: int) -> Routes:
        self.offer(routes)
        state = build_state(self.requests, routes, self._slots(routes), np.random.default_rng(0))
        self._take_steps(state, steps, 0.0, price=self._legs(routes).sum() + 1)
        self.offer(to_routes(state, state.best))
        return self.best or routes

    def run(self, first: Routes, random: np.random.Generator, deadline: Deadline) -> None:
        """One worker's search from routes that are on time, but may be too many or leave requests out."""
        if self.best is None:
            slots = min(len(first) + SPARE_ROUTES, self.max_routes)
            self._serve_all(first, slots, random, deadline)
        if self.best is not None and self.vehicles_first:
            self._shorten(self.best, random, deadline, FIRST_SHARE)  # Short routes leave room.
            while len(self.best) > 1 and self._serve_all(self.best, len(self.best) - 1, random, deadline):
                pass
        if self.best is not None:
            self._shorten(self.best, random, deadline, 1.0)

    def _serve_all(self, routes: Routes, slots: int, random: np.random.Generator, deadline: Deadline) -> bool:
        """Keep the largest `slots` routes. Returns whether some worker serves all with so few."""
        state = build_state(self.requests, sorted(routes, key=len, reverse=True)[:slots], slots, random)
        fewest, since, edge = self.count + 1, 0.0, typical(self._legs(routes))
        while (best := self.best) is None or len(best) > slots:
            progress = deadline.progress()
            if state.counts[FEWEST_ABSENT] < fewest:
                fewest, since = state.counts[FEWEST_ABSENT], progress
            if progress >= (
                min(since + PATIENCE / math.sqrt(max(fewest, 1)), MAX_FLEET_SHARE) if best else 1
            ):
                return False
            self._anneal(state, FLEET_TEMPERATURE * edge, MAX_SURCHARGE * PRICE * edge, FLEET_MEMORY)
            if state.totals[BEST_LENGTH] < math.inf:
                self.offer(to_routes(state, state.best))
        return True

    def _shorten(self, routes: Routes, random: np.random.Generator, deadline: Deadline, until: float) -> None:
        """Cool down until the deadline's progress reaches `until`."""
        state, began = build_state(self.requests, routes, self._slots(routes), random), deadline.progress()
        edge, surcharge = typical(self._legs(routes)), MAX_SURCHARGE
        try:
            while (progress := deadline.progress()) < until:
                cooling = (LAST_TEMPERATURE / FIRST_TEMPERATURE) ** ((progress - began) / (until - began))
                self._anneal(state, FIRST_TEMPERATURE * cooling * edge, surcharge * PRICE * edge, MEMORY)
                surcharge = min(
                    max(surcharge * (1.05 if state.counts[NUM_ABSENT] else 0.97), 0.3), MAX_SURCHARGE
                )
                if self.vehicles_first and state.counts[BEST_ROUTES] < len(state.sizes):
                    self.offer(routes := to_routes(state, state.best))
                    state = build_state(self.requests, routes, len(routes), random)
        finally:
            self.offer(to_routes(state, state.best))

    def _anneal(self, state: State, temperature: float, price: float, memory: float) -> None:
        """A slice of steps. Prices then fall, but compound for the absent, so that no detour is too long."""
        steps = NODES_PER_SLICE // len(self.nodes) + 1
        self._take_steps(state, steps, temperature, price)
        absent = state.absent[: state.counts[NUM_ABSENT]]
        grown = np.minimum(state.absences[absent] * 1.02, 1e15)
        state.absences[:] *= memory ** (steps / self.count)
        state.absences[absent] = grown

    def _take_steps(self, state: State, steps: int, temperature: float, price: float) -> None:
        take_steps(self.requests, state, steps, temperature, price, self.vehicles_first, False)

    def _slots(self, routes: Routes) -> int:
        """How many routes a search from these may use."""
        spare = 0 if self.vehicles_first else SPARE_ROUTES + len(routes) // 10
        return min(len(routes) + spare, self.max_routes)

    def _legs(self, routes: Routes) -> Floats:
        walk = np.array([node for route in routes for node in (2 * self.count, *route)], dtype=np.int64)
        return self.requests.lengths[walk, np.roll(walk, -1)]
