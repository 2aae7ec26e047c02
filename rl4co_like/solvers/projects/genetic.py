"""Serial schedule generation, forward-backward improvement, and a genetic algorithm on activity lists.

What is free of the resources is a linked list of the times at which it changes, so the work does not grow
with the durations. Several resources share a word, each under a guard bit that a shortage clears.
"""

from typing import NamedTuple

import numpy as np

from rl4co_like.problems.fields import Integers
from rl4co_like.problems.projects import ProjectInstance
from rl4co_like.solvers.compiled import draw, entry_point, inlined, inner

FORWARD, BACKWARD = range(2)
NEVER = 2**62
MUTATIONS = 2
_WORD_BITS = 62


class Project(NamedTuple):
    """`links[direction]` holds each activity's predecessors in that direction, between its `bounds`."""

    durations: Integers  # [n]
    demands: Integers  # [n, words]
    capacities: Integers  # [words], with the guard bits set
    guards: Integers  # [words]
    bounds: Integers  # [2, n + 1]
    links: Integers  # [2, k]


class Profile(NamedTuple):
    """A schedule under way. Event 0 is time 0, a + 1 may be the end of activity a, and the last is never."""

    times: Integers  # [n + 2]
    following: Integers  # [n + 2]
    free: Integers  # [n + 2, words], from each event to the following one
    end_events: Integers  # [n]
    ends: Integers  # [n]


class Population(NamedTuple):
    orders: Integers  # [members, n], by start
    starts: Integers  # [members, n]
    makespans: Integers  # [members]
    child: Integers  # [n]
    places: Integers  # [n], of the activities in the child
    profile: Profile
    random: Integers  # [1]


def build_project(instance: ProjectInstance) -> Project:
    size, demands = instance.size, instance.demands * (instance.durations[:, None] > 0)
    width = int(instance.capacities.max(initial=0)).bit_length() + 1
    words, fields = np.divmod(np.arange(len(instance.capacities)), _WORD_BITS // width)
    packed = np.zeros((words.max(initial=0) + 1, size + 2), dtype=np.int64)
    guard = np.full_like(instance.capacities, 1 << (width - 1))
    np.add.at(
        packed, words, np.c_[demands.T, instance.capacities + guard, guard] << (width * fields[:, None])
    )
    arcs = [pairs[np.argsort(pairs[:, 1])] for pairs in (instance.precedences, instance.precedences[:, ::-1])]
    return Project(
        instance.durations.copy(),
        packed[:, :size].T.copy(),
        packed[:, size].copy(),
        packed[:, size + 1].copy(),
        np.array([np.searchsorted(pairs[:, 1], np.arange(size + 1)) for pairs in arcs]),
        np.array([pairs[:, 0] for pairs in arcs]),
    )


def build_population(project: Project, count: int, random: np.random.Generator) -> Population:
    """Members whose makespans are `NEVER`, until each is set."""
    orders, starts = np.zeros((2, count, len(project.durations)), dtype=np.int64)
    child, places = np.zeros_like(orders[0]), np.zeros_like(orders[0])
    state = random.integers(NEVER, size=1)
    return Population(orders, starts, np.full(count, NEVER), child, places, _build_profile(project), state)


def set_member(project: Project, population: Population, member: int, order: Integers) -> None:
    population.orders[member] = order
    makespan = _justify(project, population.profile, population.orders[member], NEVER)
    population.starts[member] = population.profile.ends - project.durations
    population.makespans[member] = makespan


def schedule(project: Project, order: Integers, passes: int) -> Integers:
    """The starts `[n]` of an order that respects the precedences, after at most so many pairs of passes."""
    _justify(project, profile := _build_profile(project), order.copy(), passes)
    return profile.ends - project.durations


def _build_profile(project: Project) -> Profile:
    size, words = project.demands.shape
    shapes = (size + 2, size + 2, (size + 2, words), size, size)
    return Profile(*(np.zeros(shape, dtype=np.int64) for shape in shapes))


@inner
def _generate(project: Project, profile: Profile, order: Integers, direction: int) -> int:
    """Start each activity in turn as early as it fits, and return the makespan."""
    durations, demands, capacities, guards, bounds, links = project
    times, following, free, end_events, ends = profile
    last, words, makespan = len(order) + 1, len(guards), 0
    times[0], times[last], following[0] = 0, NEVER, last
    for word in range(words):
        free[0, word] = capacities[word]
    for activity in order:
        first, ready = 0, 0
        for link in range(bounds[direction, activity], bounds[direction, activity + 1]):
            before = links[direction, link]
            if ends[before] > ready:
                first, ready = end_events[before], ends[before]
        duration, event, previous = durations[activity], first, first
        end, demand, guard = ready + duration, demands[activity, 0], guards[0]
        while times[event] < end:
            shortage = ~(free[event, 0] - demand) & guard
            for word in range(1, words):
                shortage |= ~(free[event, word] - demands[activity, word]) & guards[word]
            previous, event = event, following[event]
            if shortage:
                first, end = event, times[event] + duration
        if times[event] > end:
            added = activity + 1
            times[added], following[added], following[previous] = end, event, added
            for word in range(words):
                free[added, word] = free[previous, word]
            event = added
        end_events[activity], ends[activity], makespan = event, end, max(makespan, end)
        while first != event:
            free[first, 0] -= demand
            for word in range(1, words):
                free[first, word] -= demands[activity, word]
            first = following[first]
    return makespan


@inner
def _sort(order: Integers, keys: Integers) -> None:
    """Insertion sort, which is stable, and quick on an order that is nearly right."""
    for index in range(1, len(order)):
        activity, place = order[index], index
        while place > 0 and keys[order[place - 1]] > keys[activity]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = activity


@inner
def _mirror(order: Integers, ends: Integers) -> None:
    """The order for a pass in the other direction: by falling end."""
    _sort(order, ends)
    for index in range(len(order) // 2):
        other = len(order) - 1 - index
        order[index], order[other] = order[other], order[index]


@entry_point
def _justify(project: Project, profile: Profile, order: Integers, passes: int) -> int:
    """Schedule `order`, then push everything to the end and back to the start while that gains."""
    makespan = _generate(project, profile, order, np.int64(FORWARD))
    for _ in range(passes):
        before = makespan
        for direction in range(BACKWARD, FORWARD - 1, -1):
            _mirror(order, profile.ends)
            makespan = _generate(project, profile, order, direction)
        if makespan == before:
            break
    return makespan


@inlined
def _cross(population: Population, father: int, mother: int) -> None:
    """A stretch of the father's list stays. What he has before it, and after it, takes the mother's order."""
    orders, child, places, size = (
        population.orders,
        population.child,
        population.places,
        len(population.child),
    )
    length = size // 4 + draw(population.random, size // 2 + 1)
    first = max(min(draw(population.random, size + 1) - length // 2, size - length), 0)
    for place in range(size):
        child[place] = orders[father, place]
        places[child[place]] = place
    front, back = 0, first + length
    for place in range(size):
        activity = orders[mother, place]
        if places[activity] < first:
            child[front] = activity
            front += 1
        elif places[activity] >= first + length:
            child[back] = activity
            back += 1
    for place in range(size):
        places[child[place]] = place


@inlined
def _mutate(project: Project, population: Population) -> None:
    """Move an activity anywhere between its last predecessor and its first successor."""
    child, places, bounds, links = population.child, population.places, project.bounds, project.links
    activity, lowest, highest = draw(population.random, len(child)), 0, len(child) - 1
    for link in range(bounds[FORWARD, activity], bounds[FORWARD, activity + 1]):
        lowest = max(lowest, places[links[FORWARD, link]] + 1)
    for link in range(bounds[BACKWARD, activity], bounds[BACKWARD, activity + 1]):
        highest = min(highest, places[links[BACKWARD, link]] - 1)
    target = lowest + draw(population.random, highest - lowest + 1)
    step = 1 if target > places[activity] else -1
    for place in range(places[activity], target, step):
        child[place] = child[place + step]
        places[child[place]] = place
    child[target], places[activity] = activity, target


@inlined
def _rival(population: Population, starts: Integers, makespan: int, radius: float) -> int:
    """Whom a child replaces: the worst within `radius`, or else of all. -1 if a near one is better."""
    makespans, worst, near = population.makespans, 0, -1
    for member in range(len(makespans)):
        if makespans[member] > makespans[worst]:
            worst = member
    if makespan > makespans[worst]:
        return -1
    for member in range(len(makespans)):
        distance = 0
        for activity in range(len(starts)):
            distance += abs(population.starts[member, activity] - starts[activity])
        if distance <= radius:
            if makespans[member] < makespan:
                return -1
            if near < 0 or makespans[member] > makespans[near]:
                near = member
    return worst if near < 0 else near


@entry_point
def breed(project: Project, population: Population, children: int, radius: float) -> None:
    """Members stay about `radius` apart, in the sum of their starts' differences, to keep variety."""
    orders, _, makespans, child, starts, profile, random = population
    for _child in range(children):
        father, other = draw(random, len(orders)), draw(random, len(orders))
        _cross(
            population, father if makespans[father] <= makespans[other] else other, draw(random, len(orders))
        )
        for _mutation in range(1 + draw(random, 2 * MUTATIONS)):
            _mutate(project, population)
        makespan = _justify(project, profile, child, np.int64(1))
        for activity in range(len(child)):
            starts[activity] = profile.ends[activity] - project.durations[activity]
        member = _rival(population, starts, makespan, radius)
        if member >= 0:
            _sort(child, starts)
            makespans[member] = makespan
            for place in range(len(child)):
                orders[member, place], population.starts[member, place] = child[place], starts[place]
