"""The search for routes: annealing by string removal, in rounds that share the work among threads."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.problems import Routes, RoutingInstance
from rl4co_like.problems.fields import Integers
from rl4co_like.solvers.checks import MEMORY_BUDGET
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.interrupts import until_interrupted
from rl4co_like.solvers.parallel import run_workers, worker_generators
from rl4co_like.solvers.routes.construction import first_trips, mend
from rl4co_like.solvers.routes.cooling import Cooling, Operator, string_removal
from rl4co_like.solvers.routes.model import Model
from rl4co_like.solvers.routes.state import Search
from rl4co_like.solvers.routes.trips import Trip, better_routes, to_trips

PART_CUSTOMERS, PART_ROUTES = 150, 8  # the least for each worker
MAX_ROUNDS = 30
ROUND_SECONDS_PER_CUSTOMER = 3e-5  # which is some twenty times what sharing them out takes
MEETINGS = (0.5, 0.65, 0.8, 0.9, 1.0)  # when workers with whole solutions all go on from the best one
# The next were chosen on generated instances whose only rule is capacity, and apply to those alone.
RUN_SECONDS_PER_CUSTOMER = 0.013  # At half of this, restarts gained as much as one longer run.
FLEET_PHASE, SETTLING = (0.1, 0.18), 0.02  # shares of a run in which routes are dropped, and for each
FLEET_SECONDS_PER_CUSTOMER, MAX_FLEET_CUSTOMERS = 1e-3, 1500
REMOTE_DEPOT = 7  # the nearest route's way out and home, in spacings of the customers
BYTES_PER_NODE = 1200
MENDING_SECONDS = 1  # A shorter search that has found nothing feasible may overrun, to try a little more.

Part = tuple[list[Trip], Integers, Integers]
"""A worker's routes, its customers, and its number of vehicles of each type."""


def anneal_routes(
    instance: RoutingInstance,
    routes: Iterable[ArrayLike] | None = None,
    *,
    seconds: float,
    seed: int = 0,
    workers: int = 1,
    operator: Operator = string_removal,
) -> Routes | None:
    """See `search_routes`. `operator` gives the steps of each worker."""
    deadline, randoms, model = Deadline(seconds), worker_generators(seed, workers), Model(instance)
    start = None if routes is None else to_trips(instance, routes)
    workers = max(min(workers, MEMORY_BUDGET // (BYTES_PER_NODE * model.instance.size)), 1)
    coolings = [Cooling(Search(model, random), operator) for random in randoms[:workers]]
    with deadline.paused():
        coolings[0].search.load([])
        coolings[0].advance(0, 0.0)
    rounds = _Rounds(coolings, Search(model, randoms[0]))
    if start is not None:
        rounds.offer(start)
    if start is None or rounds.best is None or deadline.seconds:
        rounds.offer(first_trips(rounds.judge))
    with until_interrupted():
        if model.customers.size:
            rounds.run(deadline)
    rounds.collect()
    if rounds.best is None and seconds < MENDING_SECONDS:
        rounds.judge.load(rounds.current)
        mend(rounds.judge)
        rounds.offer(rounds.judge.current())
    return better_routes(instance, start, rounds.best)


class _Rounds:
    """The routes between rounds. `judge` only ranks them."""

    def __init__(self, coolings: list[Cooling], judge: Search) -> None:
        self.coolings, self.judge = coolings, judge
        self.best: list[Trip] | None = None
        self.current: list[Trip] = []
        self._best_rank: tuple[float, ...] = (np.inf,)
        self._running: list[Search] = []
        self._in_parts = False

    def offer(self, trips: Sequence[Trip]) -> None:
        """Keep these routes if they are the best so far, or nearest to being feasible."""
        self.judge.load(trips)
        if (rank := self.judge.rank()) < self._best_rank:
            self._best_rank, self.best, self.current = rank, self.judge.best(), self.judge.current()

    def run(self, deadline: Deadline) -> None:
        """One annealing or, on a small instance with much time, several from the same start."""
        model, start = self.judge.model, self.current
        # A restart would throw away the progress towards a first feasible solution.
        if model.min_routes is None or self.best is None:
            return self._anneal(deadline, 1)
        runs = max(int(deadline.seconds / RUN_SECONDS_PER_CUSTOMER / len(model.customers)), 1)
        while runs and not deadline.passed():
            self.current, own = start, Deadline(deadline.seconds_left() / runs)
            if _may_drop_routes(model, model.min_routes, own.seconds):
                self._anneal(own, FLEET_PHASE[0])
                self._drop_routes(own, model.min_routes)
            self._anneal(own, 1)
            runs -= 1

    def _drop_routes(self, deadline: Deadline, min_routes: int) -> None:
        """Take away the emptiest vehicle for as long as the others find room for its customers.

        Annealing seldom closes a remote route, as that pays only with its last customer.
        """
        model = self.judge.model
        while deadline.progress() < FLEET_PHASE[1] and len(self.current) > min_routes and self._is_complete():
            before = self.current
            _, *kept = sorted(before, key=lambda trip: model.sites["demand"][trip.visits].sum())
            parts = [(kept, model.sweep, np.array([len(kept)]))] * len(self.coolings)
            self._in_parts = False
            self._round(parts, deadline, FLEET_PHASE[1], SETTLING)
            if not self._is_complete():
                self.current = before

    def _is_complete(self) -> bool:
        return sum(len(trip.visits) for trip in self.current) == len(self.judge.model.customers)

    def _anneal(self, deadline: Deadline, end: float) -> None:
        model, workers = self.judge.model, len(self.coolings)
        while (progress := deadline.progress()) < end:
            is_large = (
                len(model.customers) >= PART_CUSTOMERS * workers
                and len(self.current) >= PART_ROUTES * workers
            )
            is_separable = not (model.instance.min_max or model.instance.min_score or model.instance.maximise)
            share = max(ROUND_SECONDS_PER_CUSTOMER * len(model.customers) / deadline.seconds, 1 / MAX_ROUNDS)
            until = progress + (1 - progress) / max(round((1 - progress) / share), 1)
            parts = [(self.current, model.sweep, model.types["spare"])] * workers
            self._in_parts = workers > 1 and is_large and is_separable and self._is_complete()
            if self._in_parts:
                parts = _share_out(model, self.current, workers, self.judge.random)
            elif workers == 1 or not (is_large and is_separable and model.instance.visits_all):
                until = next(each for each in MEETINGS if each > progress) if workers > 1 else 1
            self._round(parts, deadline, min(until, end))

    def _round(self, parts: list[Part], deadline: Deadline, until: float, settling: float = 1.0) -> None:
        """Each worker anneals its part. See `Cooling.run`."""
        for cooling, (trips, customers, vehicles) in zip(self.coolings, parts, strict=True):
            cooling.search.load(trips, customers=customers, vehicles=vehicles)
        self._running = [cooling.search for cooling in self.coolings]
        run_workers(lambda worker: self.coolings[worker].run(deadline, until, settling), len(parts), deadline)
        self.collect()

    def collect(self) -> None:
        """Take in what the workers have found."""
        found = [search.best() for search in self._running]
        if self._in_parts and self._running:
            if None not in found:
                self.offer([trip for trips in found for trip in trips or ()])
            self.current = [trip for search in self._running for trip in search.current()]
        elif self._running:
            for trips in found:
                if trips is not None:
                    self.offer(trips)
            self.current = min(self._running, key=Search.rank).current()
        self._running = []


def _may_drop_routes(model: Model, min_routes: int, seconds: float) -> bool:
    """Near the depot a spare route costs little, and annealing closes it unaided."""
    nearest = np.quantile(model.round_trips[0, model.customers], 0.5 / min_routes)
    affordable = min(seconds / FLEET_SECONDS_PER_CUSTOMER, MAX_FLEET_CUSTOMERS)
    return len(model.customers) <= affordable and nearest > REMOTE_DEPOT * model.spacing


def _share_out(model: Model, trips: list[Trip], count: int, random: np.random.Generator) -> list[Part]:
    """For each worker some nearby routes, their customers, and their vehicles with a share of the spare."""
    # A random customer stands for each route, so that routes which pass each other can meet in a group.
    delegates = np.array([trip.visits[random.integers(len(trip.visits))] for trip in trips])
    sizes, kinds = np.array([(len(trip.visits), trip.kind) for trip in trips]).T
    groups, pending = [], [(np.arange(len(trips)), count)]
    while pending:  # Cut across a random direction, again and again.
        members, shares = pending.pop()
        if shares == 1:
            groups.append(members)
            continue
        poles = random.choice(delegates[members], (2, 1), replace=False)
        one, other = model.instance.distances(poles, delegates[members])
        members, half = members[np.argsort(one**2 - other**2)], shares // 2
        totals = np.cumsum(sizes[members])
        cut = np.clip(
            np.searchsorted(totals, totals[-1] * half / shares) + 1, half, len(members) - shares + half
        )
        pending += [(members[:cut], half), (members[cut:], shares - half)]
    spare = model.types["spare"] - np.bincount(kinds, minlength=len(model.types))
    parts = []
    for turn, members in zip(random.permutation(count), groups, strict=True):
        own = [trips[member] for member in members]
        customers = model.sweep[np.isin(model.sweep, [node for trip in own for node in trip.visits])]
        parts.append(
            (own, customers, np.bincount(kinds[members], minlength=len(spare)) + (spare + turn) // count)
        )
    return parts
