"""Vehicle types, depots, durations, pairs and paths, on a rectangle whose sides are 3 and 4."""

import numpy as np
import pytest

from rl4co_like.errors import InputError
from rl4co_like.problems import RoutingInstance, VehicleType, Verdict, verify


def rectangle(problem, **rules):
    return RoutingInstance("rectangle", problem, [[0, 0], [3, 0], [3, 4], [0, 4]], **rules)


VAN, LORRY = VehicleType(2, 5, fixed_cost=10), VehicleType(1, 12, fixed_cost=30, unit_cost=2, speed=2)
MIXED = rectangle("hfvrp", demands=[0, 4, 4, 4], fleet=[VAN, LORRY])
LONGEST = rectangle("hfvrp", demands=[0, 4, 4, 4], fleet=[VAN, LORRY], min_max=True)
DEPOTS = rectangle("mtvrp", fleet=[VehicleType(depot=3, max_length=6), VehicleType(depot=0)])
SERVED = rectangle("mtvrp", service_times=[0, 1, 1, 1], max_duration=14)
# Node 1 closes at 10, so a vehicle leaves by 7, and it is back at 35 at the earliest.
WAITING = {"time_windows": [[0, 99], [0, 10], [30, 99], [0, 99]]}
LOADS = {"demands": [0, 4, 0, 3, 0], "capacity": 6, "pairs": [[1, 2], [3, 4]], "vehicles_first": True}
PAIRS = RoutingInstance("line", "pdptw", [[x, 0] for x in range(5)], **LOADS)
PATH = rectangle("shpp")


@pytest.mark.parametrize(
    ("instance", "solution", "cost", "broken"),
    [
        (MIXED, [[], [], [1, 2, 3]], 30 + 2 * 14, None),
        (MIXED, [[3], [], [1, 2], []], 10 + 8 + 30 + 2 * 12, None),
        (MIXED, [[1, 2], [3]], 40, "capacity 5"),
        (MIXED, [[1], [2], [], [3]], None, "no vehicle"),
        (LONGEST, [[3], [], [1, 2]], 8, None),
        (DEPOTS, [[2], [], [1]], 12, None),
        (DEPOTS, [[2], [1]], 16, "limit 6"),
        (DEPOTS, [[2], [], [1, 3]], 18, "is the depot"),
        (SERVED, [[1, 2], [3]], 20, None),
        (SERVED, [[1, 2, 3]], 14, "duration 17"),
        (rectangle("mtvrp", max_duration=28, **WAITING), [[1, 2], [3]], 20, None),
        (rectangle("mtvrp", max_duration=27.9, **WAITING), [[1, 2], [3]], 20, "duration 28"),
        (rectangle("mtvrp", max_duration=12, **WAITING), [[1], [3, 2]], 18, None),
        (PAIRS, [[1, 2, 3, 4]], 8, None),
        (PAIRS, [[1, 3, 2, 4]], 10, "reaches 7"),
        (PAIRS, [[2, 1], [3, 4]], 12, "before its pickup"),
        (PAIRS, [[1], [2, 3, 4]], 10, "has its pickup"),
        (PATH, [0, 2, 1, 3], 14, None),
        (PATH, [0, 1, 3, 2], 11, "ends at node 2"),
        (PATH, [3, 2, 1, 0], 10, "begins at node 3"),
    ],
)
def test_costs_and_violations_worked_out_on_paper(instance, solution, cost, broken):
    verdict = verify(instance, solution)
    assert verdict.cost == cost
    assert verdict.feasible if broken is None else broken in verdict.violation


@pytest.mark.parametrize("seed", range(20))
def test_a_duration_is_the_least_over_all_departures(seed):
    random = np.random.default_rng(seed)
    opens = np.append(0, np.sort(random.integers(10, 40, 3)))
    windows = np.column_stack([opens, opens + np.append(99, random.integers(12, 25, 3))])
    durations = []
    for departure in range(99):
        time, late = departure, False
        for node, leg in ((1, 3), (2, 4), (3, 3), (0, 4)):
            late |= time + leg > windows[node, 1]
            time = max(time + leg, windows[node, 0]) + 2 * (node > 0)
        durations += [] if late else [time - departure]
    instance = rectangle("vrp", time_windows=windows, service_times=[0, 2, 2, 2], min_max=True)
    assert verify(instance, [[1, 2, 3]]) == Verdict(min(durations))


@pytest.mark.parametrize(
    ("problem", "rules", "cause"),
    [
        ("hfvrp", {}, "needs fleet"),
        ("hfvrp", {"fleet": []}, "at least one"),
        ("hfvrp", {"fleet": [VAN], "vehicles": 2}, "no vehicles"),
        ("hfvrp", {"fleet": [VehicleType(10**7)]}, "at most"),
        ("hfvrp", {"fleet": [VehicleType(depot=4)]}, "depot 4"),
        ("hfvrp", {"fleet": [VAN, LORRY], "demands": [0, 9, 9, 9]}, "add up to 27"),
        ("hfvrp", {"fleet": [VAN, VehicleType()], "demands": [0, 1, 1, 1]}, "needs capacity"),
        ("mtvrp", {"fleet": [VAN, VehicleType(1, 5, 2)], "demands": [0, 1, 1, 1]}, "node 2 is the depot"),
        ("pdptw", {"pairs": [[1, 2]]}, "node 3"),
        ("pdptw", {"pairs": [[0, 1], [2, 3]]}, "node 0 is the depot"),
    ],
)
def test_bad_rules_are_refused(problem, rules, cause):
    with pytest.raises(InputError, match=cause):
        rectangle(problem, **rules)


def test_vehicles_are_numbered_type_by_type():
    assert (DEPOTS.type_of_vehicle.tolist(), DEPOTS.depots.tolist()) == ([0, 0, 1, 1], [0, 3])
    assert DEPOTS.solution_fields([[2], [], [1]]) == {"solution": [[2], [1]], "vehicles": [0, 2]}
    assert verify(DEPOTS.subset([0, 3, 2]), [[2]]) == Verdict(6)


def test_fewer_routes_beat_a_lower_cost_where_vehicles_come_first():
    assert PAIRS.rank([[3, 4, 1, 2], []], 99) < PAIRS.rank([[1, 2], [3, 4]], 12)


@pytest.mark.parametrize("tour", [[2, 0, 3, 1], [1, 3, 0, 2]])
def test_a_path_is_a_tour_without_the_edge_between_its_ends(tour):
    assert verify(PATH, PATH.to_path(tour)) == Verdict(verify(PATH.as_tour(), tour).cost - 4)
