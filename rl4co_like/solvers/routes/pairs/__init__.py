"""The construction heuristic, the search and the descent for a `RoutingInstance` with `pairs`."""

import numpy as np

from rl4co_like.problems import RoutingInstance, Solution, verify
from rl4co_like.solvers.checks import check_max_iterations
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.interrupts import until_interrupted
from rl4co_like.solvers.parallel import run_workers, worker_generators
from rl4co_like.solvers.routes.pairs.annealing import Annealing

IMPROVING_STEPS = 1000


def initial_solution(instance: RoutingInstance) -> tuple[str, Solution]:
    """A request that fits nowhere gets a route of its own, which is late."""
    if instance.size == 1:
        return "cheapest insertion", []
    annealing = Annealing(instance)
    routes, count = annealing.construct(np.random.default_rng(0)), annealing.count
    served = {node for route in routes for node in route}
    routes += [[request, request + count] for request in range(count) if request not in served]
    return "cheapest insertion", annealing.to_solution(routes)


def search(
    instance: RoutingInstance, start: Solution = None, *, seconds: float, seed: int = 0, workers: int = 1
) -> Solution | None:
    """Take routes away while that is needed or may succeed, and then shorten the others."""
    deadline, randoms = Deadline(seconds), worker_generators(seed, workers)
    if instance.size == 1:
        return []
    annealing = Annealing(instance)
    with deadline.paused():
        annealing.compile()
    is_feasible = start is not None and verify(instance, start).feasible
    first = annealing.from_solution(start) if is_feasible else annealing.construct(randoms[0])
    annealing.offer(first)
    with until_interrupted():
        run_workers(lambda worker: annealing.run(first, randoms[worker], deadline), workers, deadline)
    return None if annealing.best is None else annealing.to_solution(annealing.best)


def improve(instance: RoutingInstance, solution: Solution, *, max_iterations: int | None = None) -> Solution:
    """Steps of ruin and recreate, by default 1,000, of which only those that shorten the routes are kept."""
    steps = check_max_iterations(IMPROVING_STEPS if max_iterations is None else max_iterations)
    if instance.size == 1 or not verify(instance, solution).feasible:
        return solution
    annealing = Annealing(instance)
    return annealing.to_solution(annealing.descend(annealing.from_solution(solution), steps))
