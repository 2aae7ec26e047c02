"""A policy's weights as an operator of the route search, and searches whose length is a count of rounds."""

from typing import Any, NamedTuple

import numpy as np

from rl4co_like.errors import InputError
from rl4co_like.kernels.cpu.vectors import LANES
from rl4co_like.problems import Routes, RoutingInstance
from rl4co_like.solvers.routes.cooling import FIRST_TEMPERATURE, LAST_TEMPERATURE, MAX_SLICE
from rl4co_like.solvers.routes.learned.features import INPUTS
from rl4co_like.solvers.routes.learned.network import GAIN, NOTES, ROWS, WIDTH
from rl4co_like.solvers.routes.learned.steps import MAX_DECISIONS, NOISE_SIZE, Memory, advance
from rl4co_like.solvers.routes.model import Model
from rl4co_like.solvers.routes.state import Search
from rl4co_like.solvers.routes.trips import to_routes, to_trips
from rl4co_like.solvers.scales import usual_mean

MAX_RECORDED = 2048  # decisions of one call
SEEN_SLOTS = 2**18


class LearnedOperator(NamedTuple):
    """For `anneal_routes`, on instances in the plane.

    Attributes:
        layers: For each head, `[inputs + 2, hidden]`: the first layer's weights, its biases, and the second's
            weights. `hidden` is a multiple of 8.
        grow_share: Of the steps, in which the policy chooses the customers. The others remove strings.
        orders_strings: Whether the policy orders the reinsertion of those strings too.
    """

    layers: tuple[Any, Any]
    grow_share: float
    orders_strings: bool

    def __call__(self, search: Search) -> "Worker":
        return Worker(search, self)


class Worker:
    """Takes the steps of one search."""

    def __init__(self, search: Search, operator: LearnedOperator) -> None:
        self.search, model = search, search.model
        length, sites = float(model.state["scale"]), model.sites[model.customers]
        load = usual_mean(sites["demand"]) or 1.0
        units = {"count": 1.0, "length": length, "load": load, "time": length * model.types["pace"].mean()}
        self._inverse_units = [
            [1 / (half * units[unit]) for half, unit in inputs.values()] for inputs in INPUTS.values()
        ]
        self._noise = search.random.gumbel(size=NOISE_SIZE + LANES).astype(np.float32)
        self._decisions, self._seen = np.zeros((MAX_DECISIONS, ROWS, WIDTH), np.float32), np.zeros(0, bool)
        self.recorded = self._decisions[:0]
        """The decisions that the last call kept. The next one overwrites them."""
        self.use(operator)

    def use(self, operator: LearnedOperator) -> None:
        """Go on with these weights."""
        hidden = operator.layers[0].shape[1]
        shapes = [(len(units) + 2, hidden) for units in self._inverse_units]
        if hidden % 8 or [each.shape for each in operator.layers] != shapes:
            raise InputError(f"the layers must have the shapes {shapes}, with a width that 8 divides")
        grow, order = (
            np.append(units, layers).astype(np.float32)
            for units, layers in zip(self._inverse_units, operator.layers, strict=True)
        )
        scratch = np.zeros((ROWS, WIDTH), np.float32), np.zeros(2 * WIDTH, np.int64)
        settings = hidden, float(operator.grow_share), bool(operator.orders_strings)
        self._memory = Memory(grow, order, *settings, self._noise, *scratch)

    def start_recording(self) -> None:
        self._decisions = np.zeros((MAX_RECORDED, ROWS, WIDTH), np.float32)
        self._seen = np.zeros(SEEN_SLOTS, bool)

    def __call__(self, steps: int, temperature: float) -> None:
        count = advance(self.search.state, steps, temperature, self._memory, self._decisions, self._seen)
        self.recorded = self._decisions[:count]

    def gains(self) -> Any:
        """For each recorded decision, the improvement by its step, in temperatures."""
        return self.recorded[:, NOTES, GAIN]


class CountedSearch:
    """One worker's annealing from feasible routes, which repeats exactly as no clock bounds it."""

    def __init__(
        self, instance: RoutingInstance, routes: Routes, operator: LearnedOperator, seed: int
    ) -> None:
        self.search = Search(Model(instance), np.random.default_rng(seed))
        self.search.load(to_trips(instance, routes))
        self.worker = operator(self.search)

    def cool(self, first: float, last: float, rounds: int) -> None:
        """Go through this part of the temperature schedule, which runs from 0 to 1."""
        state = self.search.state
        for progress in np.linspace(first, last, rounds).tolist():
            temperature = FIRST_TEMPERATURE ** (1 - progress) * LAST_TEMPERATURE**progress
            self.worker(min(MAX_SLICE, 10 * int(state["num_customers"])), float(temperature * state["scale"]))

    def best(self) -> Routes | None:
        trips = self.search.best()
        return None if trips is None else to_routes(self.search.model.instance, trips)
