"""The priority rule, the search and the descent for a `ProjectInstance`."""

import math

import numpy as np

from rl4co_like.problems import Solution, verify
from rl4co_like.problems.fields import Integers
from rl4co_like.problems.projects import ProjectInstance
from rl4co_like.solvers.checks import check_max_iterations
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.interrupts import until_interrupted
from rl4co_like.solvers.parallel import run_workers, worker_generators
from rl4co_like.solvers.projects import genetic
from rl4co_like.solvers.projects.genetic import BACKWARD, Population, Project

MIN_POPULATION, MAX_POPULATION = 8, 400
POPULATION_FACTOR = 100
"""The population is this times the square root of seconds, for 100 activities."""
FIRST_RADIUS = 0.4
"""As a share of the mean distance between the first members."""
ACTIVITIES_PER_SLICE = 10_000  # Python sees the clock and Ctrl-C only between compiled calls


def initial_solution(instance: ProjectInstance) -> tuple[str, Solution]:
    project = genetic.build_project(instance)
    order = instance.sort_by(-_tails(project, instance.order, instance.durations))
    return "latest finish time", genetic.schedule(project, order, passes=0).tolist()


def search(
    instance: ProjectInstance, start: Solution = None, *, seconds: float, seed: int = 0, workers: int = 1
) -> Solution:
    """A genetic algorithm on activity lists, in which every child gets forward-backward improvement."""
    deadline, randoms, project = (
        Deadline(seconds),
        worker_generators(seed, workers),
        genetic.build_project(instance),
    )
    with deadline.paused():
        genetic.schedule(project, instance.order, passes=0)
    if start is None or not verify(instance, start).feasible:
        start = initial_solution(instance)[1]
    bound = _lower_bound(instance, project)
    if seconds == 0 or _makespan(instance, start) <= bound:
        return start
    count = POPULATION_FACTOR * math.sqrt(seconds) * min(100 / instance.size, 1)
    count = int(np.clip(count, MIN_POPULATION, MAX_POPULATION))
    populations = [genetic.build_population(project, count, random) for random in randoms]

    def is_over() -> bool:
        return deadline.passed() or any(each.makespans.min() <= bound for each in populations)

    def work(worker: int) -> None:
        population, random = populations[worker], randoms[worker]
        for member in range(count):
            order = _random_order(instance, project, random) if member else instance.sort_by(start)
            genetic.set_member(project, population, member, order)
            if is_over():
                return
        spread = np.abs(population.starts[1:] - population.starts[:-1]).sum(axis=1, dtype=np.float64).mean()
        while not is_over():
            radius = FIRST_RADIUS * spread * (1 - deadline.progress())
            genetic.breed(project, population, ACTIVITIES_PER_SLICE // instance.size + 1, radius)

    with until_interrupted():
        with deadline.paused():
            genetic.breed(project, populations[0], 0, 0.0)
        run_workers(work, workers, deadline)
    return _best(instance, start, populations)


def improve(instance: ProjectInstance, solution: Solution, *, max_iterations: int | None = None) -> Solution:
    """Forward-backward improvement, until a pair of passes gains nothing."""
    passes = check_max_iterations(max_iterations)
    if not passes or not verify(instance, solution).feasible:
        return solution
    return genetic.schedule(genetic.build_project(instance), instance.sort_by(solution), passes).tolist()


def _makespan(instance: ProjectInstance, starts: Solution) -> int:
    return max(start + duration for start, duration in zip(starts, instance.durations.tolist(), strict=True))


def _best(instance: ProjectInstance, start: Solution, populations: list[Population]) -> Solution:
    filled = (each for each in populations if each.makespans.min() < genetic.NEVER)
    found = [each.starts[each.makespans.argmin()].tolist() for each in filled]
    return min([start, *found], key=lambda starts: _makespan(instance, starts))


def _tails(project: Project, order: Integers, durations: Integers) -> Integers:
    """For each activity, the length of the longest chain that must follow it."""
    bounds, links, lengths = (
        project.bounds[BACKWARD].tolist(),
        project.links[BACKWARD].tolist(),
        durations.tolist(),
    )
    for activity in order[::-1].tolist():
        successors = links[bounds[activity] : bounds[activity + 1]]
        lengths[activity] += max([lengths[each] for each in successors], default=0)
    return np.array(lengths) - durations


def _lower_bound(instance: ProjectInstance, project: Project) -> int:
    """The critical path, or the time that a resource needs for its work."""
    durations, capacities = instance.durations, instance.capacities.tolist()
    work = durations.astype(object) @ instance.demands.astype(object)
    busy = [-(-total // capacity) for total, capacity in zip(work, capacities, strict=True) if total]
    return max([int((_tails(project, instance.order, durations) + durations).max()), *busy])


def _random_order(instance: ProjectInstance, project: Project, random: np.random.Generator) -> Integers:
    """By latest finish time, as if the durations were uncertain."""
    durations = instance.durations * random.exponential(size=instance.size) * 1000 / instance.durations.max()
    return instance.sort_by(-_tails(project, instance.order, durations.astype(np.int64)))
