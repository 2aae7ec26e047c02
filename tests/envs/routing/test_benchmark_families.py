"""hfvrp, pcvrptw and pdptw against brute force, with the verifier of files as the judge."""

import math
from collections import Counter
from dataclasses import replace
from itertools import combinations, pairwise

import pytest
import torch

from rl4co_like.envs import HFVRPEnv, MTVRPEnv, PCVRPTWEnv, PDPTWEnv, get_env
from rl4co_like.errors import InputError, InvalidSolutionError
from rl4co_like.formats import read_instance, read_solution
from rl4co_like.problems import RoutingInstance, UnsupportedInstanceError, VehicleType, verify
from rl4co_like.testing import check_env

FLEET = {"depot": [0.0, 0.0], "locs": [[1.0, 0], [2, 0], [0, 3], [0, -1]], "demand": [5, 5, 5, 4]}


@pytest.fixture
def compare(all_solutions):
    """The costs of the `walks` that the checker accepts, and of those that the mask allows."""

    def compare(env, start, walks, expected):
        valid = {}
        for walk in walks:
            if (cost := expected(walk)) is None:
                with pytest.raises(InvalidSolutionError):
                    env.check_solution_validity(start, torch.tensor([walk]))
            else:
                valid[trimmed(walk)] = cost
                assert -env.get_reward(start, torch.tensor([walk])).item() == pytest.approx(cost, rel=1e-5)
        assert 0 < len(valid) < len(walks)
        return valid, {trimmed(walk) for walk in all_solutions(env, start)[1].tolist()}

    return compare


def trimmed(walk):
    """Without padding. No node here has two digits."""
    return str(walk).rstrip("0, ]")


def verified_cost(env, start, walk):
    verdict = verify(env.to_instance(start[0]), env.to_solution(start[0], torch.tensor(walk)))
    return verdict.cost if verdict.feasible else None


def typed_walks(plans):
    return [[node for kind, route in plan for node in (kind, *route)] for plan in plans]


def test_an_unlimited_fleet_allows_exactly_the_valid_routes(compare, every_plan):
    env = HFVRPEnv(num_loc=3, num_types=2, min_demand=3, capacity=[5, 14])
    start = env.reset(env.generate(1, seed=1))
    walks = typed_walks(every_plan(range(2, 5), 2))
    valid, allowed = compare(env, start, walks, lambda walk: verified_cost(env, start, walk))
    assert allowed == set(valid)


@pytest.mark.parametrize("cost_type", ["sum", "minmax"])
def test_a_fleet_without_room_to_spare_never_runs_out(one, compare, every_plan, cost_type):
    env = HFVRPEnv(cost_type=cost_type, reload=False)
    start = env.reset(
        one(**FLEET, capacity=[9, 10], num_vehicles=[1, 1], speed=[1.0, 2.0], fixed_cost=[3, 1])
    )
    plans = [plan for plan in every_plan(range(2, 6), 2) if len(plan) == 2]

    def expected(walk):
        is_spread = walk.count(0) == 1
        return verified_cost(env, start, walk) if is_spread else None

    valid, allowed = compare(env, start, typed_walks(plans), expected)
    assert allowed and allowed <= set(valid)


def test_vehicles_that_reload_reach_the_least_longest_time(one, all_solutions, every_plan):
    env, points, speeds = HFVRPEnv(cost_type="minmax"), [[0, 0]] * 2 + FLEET["locs"][:3], [1.0, 0.5]
    instances = one(depot=[0.0, 0.0], locs=points[2:], demand=[5, 5, 7], capacity=[10, 6], speed=speeds)
    times = []
    for plan in every_plan(range(2, 5), 2):
        if all(sum([0, 0, 5, 5, 7][node] for node in route) <= [10, 6][kind] for kind, route in plan):
            driven = Counter()
            for kind, route in plan:
                driven[kind] += sum(math.dist(points[a], points[b]) for a, b in pairwise([0, *route, 0]))
            times.append(max(length / speeds[kind] for kind, length in driven.items()))
            assert -env.get_reward(instances, torch.tensor(typed_walks([plan]))).item() == pytest.approx(
                times[-1]
            )
    found = -env.get_reward(*all_solutions(env, env.reset(instances)))
    assert {round(each, 4) for each in found.tolist()} == {round(each, 4) for each in times}


@pytest.mark.parametrize("fleet", [None, 1])
def test_optional_customers_allow_exactly_the_valid_routes(compare, every_plan, fleet):
    env = PCVRPTWEnv(num_loc=3, capacity=12, num_vehicles=fleet, service_share=0.1)
    start = env.reset(env.generate(1, seed=3))
    chosen = [each for size in (1, 2, 3) for each in combinations(range(1, 4), size)]
    walks = [
        [0],
        *([n for _, route in plan for n in (*route, 0)] for each in chosen for plan in every_plan(each)),
    ]
    valid, allowed = compare(env, start, walks, lambda walk: verified_cost(env, start, walk))
    assert allowed == set(valid)


def test_an_optional_customer_may_be_out_of_reach(one):
    env, times = PCVRPTWEnv(), {"time_windows": [[0, 9], [0, 9], [0, 1]], "durations": [0, 0, 0]}
    start = env.reset(
        one(depot=[0, 0], locs=[[1, 0], [2, 0]], demand=[0.1, 0.1], penalty=[5.0, 7.0], **times)
    )
    assert env.get_reward(start, env.greedy_solution(start)).item() == -9
    with pytest.raises(InvalidSolutionError, match="node 1 is visited 2 times"):
        env.check_solution_validity(start, torch.tensor([[1, 0, 1]]))


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_two_requests_allow_exactly_the_valid_routes(compare, every_plan, seed):
    env = PDPTWEnv(num_loc=4, capacity=12, window_share=0.6, service_share=0.05, vehicle_cost=0)
    start = env.reset(env.generate(1, seed))
    walks = [[node for _, route in plan for node in (*route, 0)] for plan in every_plan(range(1, 5))]
    valid, allowed = compare(env, start, walks, lambda walk: verified_cost(env, start, walk))
    assert allowed == set(valid)


def test_fewer_vehicles_win_whatever_the_length(one):
    times = {"time_windows": [[0, 99], [0, 5], [11, 15], [21, 25], [31, 35]], "durations": [0] * 5}
    instances = one(depot=[0, 0], locs=[[4, 0], [-4, 0], [5, 0], [-5, 0]], demand=[0.5, 0.5, 0, 0], **times)
    env, walks = PDPTWEnv(), torch.tensor([[1, 2, 3, 4, 0], [1, 3, 0, 2, 4]])
    assert env.get_reward(instances.expand(2), walks).argmax() == 0
    instances["vehicle_cost"] = torch.zeros(1, 1)
    assert env.get_reward(instances.expand(2), walks).tolist() == [-36, -20]
    instances["time_windows"][0, 3] = torch.tensor([0, 5])
    instances["durations"][0, 1] = 1
    with pytest.raises(InputError, match="time_windows"):
        env.reset(instances)


@pytest.mark.parametrize(
    "options",
    [
        {"name": "hfvrp", "cost_type": "minmax"},
        {"name": "hfvrp", "spare_capacity": 0.1, "capacity": [9, 14]},
        {"name": "pcvrptw", "num_vehicles": [1, 2]},
    ],
)
def test_the_contract_holds_under_other_options(options):
    check_env(get_env(**options, num_loc=8))


@pytest.mark.parametrize(
    ("entries", "options", "key"),
    [
        ({"capacity": [9, 9], "num_vehicles": [1, 1]}, {}, "num_vehicles"),
        ({"capacity": [9, 9], "num_vehicles": [1, 2]}, {"cost_type": "minmax"}, "num_vehicles"),
        ({"capacity": [9], "demand": [1, 1, 1, 0.5]}, {}, "demand"),
        ({"capacity": [9], "speed": [0]}, {}, "speed"),
        ({"capacity": [9], "time_windows": [[0, 1]] * 5}, {}, "time_windows"),
    ],
)
def test_bad_fleets(one, entries, options, key):
    with pytest.raises(InputError, match=key):
        HFVRPEnv(**options).reset(one(**FLEET | entries))


POINTS = [[3, 4], [6, 8], [0, 0], [-3, 4], [0, 5]]
TYPES = (VehicleType(2, 4, 2, fixed_cost=7), VehicleType(None, 9, 2, unit_cost=1.5))


@pytest.mark.parametrize(
    "rules",
    [
        {"problem": "hfvrp", "demands": [4, 4, 0, 3, 9], "fleet": TYPES},
        {"problem": "pcvrptw", "penalties": [20, 1, 0, 9, 9], "depot": 2, "vehicles": 1},
        {
            "problem": "pdptw",
            "pairs": [[4, 0], [1, 3]],
            "demands": [0, 2, 0, 0, 2],
            "capacity": 3,
            "depot": 2,
        },
    ],
)
def test_a_file_keeps_its_numbers_and_costs(play, rules):
    instance, env = RoutingInstance("a", coordinates=POINTS, **rules), get_env(rules["problem"], seed=0)
    start = env.reset(env.from_instance(instance).expand(8))
    actions = play(env, start)[1]
    for row, reward in zip(actions, env.get_reward(start, actions).tolist(), strict=True):
        solution = env.to_solution(start[0], row)
        for verdict in (verify(each, solution) for each in (instance, env.to_instance(start[0]))):
            assert verdict.feasible and verdict.cost == pytest.approx(-reward)
        again = torch.tensor([env.to_actions(start[0], solution)])
        assert env.get_reward(start[:1], again).item() == pytest.approx(reward)
    if instance.pairs is None:
        with pytest.raises(UnsupportedInstanceError, match="open routes"):
            env.from_instance(replace(instance, open_routes=True))


@pytest.mark.parametrize(
    "file", ["hfvrp/X200-HD.vrp", "pcvrptw/C1_10_1.vrp", "pdptw/lr101.txt", "mdvrptw/PR11A.vrp"]
)
def test_the_checkers_accept_published_solutions(shared, file):
    instance = read_instance(path := shared / "instances" / file)
    env, solution = get_env(instance.problem), read_solution(path.with_suffix(".sol"), instance).solution
    start = env.reset(env.from_instance(instance)[None])
    cost = -env.get_reward(start, torch.tensor([env.to_actions(start[0], solution)])).item()
    vehicles = len(solution) * 2 * instance.distances(0, range(instance.size)).sum() * instance.vehicles_first
    assert cost - vehicles == pytest.approx(verify(instance, solution).cost)


@pytest.mark.parametrize(
    "options",
    [
        {"name": "hfvrp", "num_loc": 4, "num_types": 2, "capacity": [9, 15]},
        {"name": "pcvrptw", "num_loc": 5},
        {"name": "pdptw", "num_loc": 6, "window_share": 0.5},
        {"name": "pdp", "num_loc": 8, "force_start_at_depot": True},
        {"name": "mpdp", "num_loc": 6, "objective": "minsum"},
        {"name": "mtsp", "num_loc": 6},
        {"name": "mtvrp", "num_loc": 4, "variant_preset": "mdvrpmbl", "num_depots": 2},
    ],
)
def test_solve_is_as_good_as_every_episode(all_solutions, options):
    env = get_env(**options)
    start = env.reset(env.generate(3, seed=1))
    best = torch.stack([env.get_reward(*all_solutions(env, row)).max() for row in start.split(1)])
    assert (env.solve(start, 0.05)[1] <= -best * (1 + 1e-5)).all()


@pytest.mark.parametrize("key", ["open_routes", "max_duration"])
def test_a_rule_under_its_name_in_a_routing_instance_is_not_ignored(key):
    env = MTVRPEnv(num_loc=4)
    with pytest.raises(InputError, match=key):
        env.reset(env.generator([1]).set(key, torch.ones(1, 1)))


@pytest.mark.parametrize("env_class", [PCVRPTWEnv, PDPTWEnv])
def test_generators_take_the_arguments_of_the_cvrptws(env_class):
    instances = env_class(num_loc=6, max_loc=10, max_time=77).generator([4])
    assert instances["locs"].max() <= 10 and (instances["time_windows"][:, 0, 1] == 77).all()
