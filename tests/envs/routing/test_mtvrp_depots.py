"""The variants beyond RL4CO's: several depots, mixed backhauls and a limit on duration."""

import csv
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from rl4co_like.envs import MTVRPEnv
from rl4co_like.envs.routing.mtvrp.paths import to_trips
from rl4co_like.envs.standard_sets import mtvrp_set
from rl4co_like.errors import InputError, InvalidSolutionError
from rl4co_like.models import EdgeAttentionPolicy
from rl4co_like.problems import RoutingInstance, UnsupportedInstanceError, VehicleType, verify
from rl4co_like.testing import check_env

ENV = MTVRPEnv(seed=0)
LINE = {"locs": [[0, 0], [10, 0], [1, 0], [8, 0]], "demand_linehaul": [0.5, 0.5], "num_depots": 2}


@pytest.mark.parametrize(
    ("variant", "duration", "seed"),
    [
        ("vrpmb", None, 1),
        ("vrptw", 2.2, 1),
        ("mdcvrp", 2.2, 1),
        ("mdovrpl", None, 2),
        ("mdvrpbl", None, 3),
        ("mdvrptw", None, 4),
        ("mdvrpmbltw", 2.3, 5),
        ("mdovrpmbtw", 1.2, 6),
    ],
)
def test_mask_and_checker_agree_with_the_verifier_on_every_plan(
    all_solutions, every_plan, variant, duration, seed
):
    depots, size = (2, 3) if "md" in variant else (1, 4)
    options = {"capacity": 11, "backhaul_ratio": 0.5, "max_time": 3.3, "max_distance_limit": 0.1}
    instances = MTVRPEnv(variant_preset=variant, num_loc=size, num_depots=depots, **options).generate(1, seed)
    if duration:
        instances["duration_limit"] = torch.tensor([[duration]])
    start, costs = ENV.reset(instances), {}
    instance, plans = ENV.to_instance(start[0]), list(every_plan(range(depots, depots + size), depots))
    for plan in plans:
        walk = torch.tensor([[node for home, route in plan for node in (home, *route, home)]])
        verdict = verify(instance, solution := ENV.to_solution(start[0], walk[0]))
        if verdict.feasible:
            costs[str(plan)] = verdict.cost
            again = torch.tensor([ENV.to_actions(start[0], solution)])
            assert -ENV.get_reward(instances, again).item() == pytest.approx(verdict.cost)
        else:
            with pytest.raises(InvalidSolutionError):
                ENV.check_solution_validity(instances, walk)
    states, actions = all_solutions(ENV, start)
    found = zip(actions, ENV.get_reward(states, actions).tolist(), strict=True)
    assert {str(to_trips(start[0], row)): -reward for row, reward in found} == pytest.approx(costs)
    assert 0 < len(costs) < len(plans)


@pytest.mark.parametrize(
    ("actions", "length"),
    [([2, 0, 3], 6), ([2, 0, 3, 0, 0], 6), ([2, 0, 0, 3], 18), ([1, 2, 3, 1], 18), ([3, 2], 18)],
)
def test_a_route_begins_at_the_nearest_depot_unless_one_is_named(one, actions, length):
    assert ENV.get_reward(one(**LINE), torch.tensor([actions])).item() == -length


def test_a_route_ends_at_its_own_depot(one):
    with pytest.raises(InvalidSolutionError, match="from depot 0 ends at depot 1"):
        ENV.check_solution_validity(one(**LINE), torch.tensor([[2, 1, 3]]))


def test_a_depot_that_can_serve_nobody_is_barred(one, advance):
    start = ENV.reset(one(**LINE, distance_limit=5.0))
    assert advance(ENV, start, [2, 0])["action_mask"].tolist() == [[False, True, False, True]]


def test_a_customer_may_have_both_hauls_where_they_mix(one):
    hauls = {"demand_linehaul": [0.6, 0.4], "demand_backhaul": [0.7, 0.1]}
    instances = one(locs=[[0, 0], [1, 0], [2, 0]], backhaul_class=2, **hauls)
    assert ENV.get_reward(instances, torch.tensor([[2, 1]])).item() == -4
    with pytest.raises(InvalidSolutionError, match=r"reaches 1\.1 at node 1"):
        ENV.check_solution_validity(instances, torch.tensor([[1, 2]]))


@pytest.mark.parametrize(
    ("entries", "key"),
    [
        ({"num_depots": 4}, "num_depots"),
        ({"num_depots": 1.5}, "num_depots"),
        ({"backhaul_class": 3}, "backhaul_class"),
        ({"duration_limit": 3.0}, "duration_limit"),
        ({"time_windows": [[0, 50], [0, 40], [0, 50], [0, 50]]}, "time_windows"),
    ],
)
def test_bad_instances(one, entries, key):
    with pytest.raises(InputError, match=key):
        ENV.reset(one(**LINE | entries))


def test_the_contract_holds_with_several_depots():
    check_env(MTVRPEnv(variant_preset="all24", num_depots=3, num_loc=6), batch_size=24)


def test_one_preset_draws_all_48_variants():
    env = MTVRPEnv(variant_preset="all48", seed=0)
    names = {name.lower() for _ in range(8) for name in env.get_variant_names(env.generate(200))}
    assert names == set(env.generator.available_variants()) and len(names) == 48


def test_weighted_presets_draw_their_shares_and_no_other_variant():
    env = MTVRPEnv(variant_preset={"single_feat": 5, "vrptw": 2, "mdovrp": 3}, num_loc=40, seed=0)
    names = Counter(name for _ in range(200) for name in env.get_variant_names(env.generate(20)))
    shares = {"CVRP": 0.1, "OVRP": 0.1, "VRPB": 0.1, "VRPL": 0.1, "VRPTW": 0.3, "MDOVRP": 0.3}
    assert {name: count / 4000 for name, count in names.items()} == pytest.approx(shares, abs=0.07)


@pytest.mark.parametrize(
    ("preset", "cause"), [({}, "no variant"), ({"cvrp": 0}, "weight of cvrp"), ({"vrpx": 1}, "vrpx")]
)
def test_bad_weights_of_presets_are_refused(preset, cause):
    with pytest.raises(InputError, match=cause):
        MTVRPEnv(variant_preset=preset)


@pytest.mark.parametrize("depots", [1, 5])
def test_one_policy_starts_from_every_customer_with_any_number_of_depots(depots):
    torch.manual_seed(0)
    policy, env = EdgeAttentionPolicy("mtvrp", fused=False), MTVRPEnv(num_loc=6, num_depots=depots, seed=0)
    actions = policy(env.reset(batch_size=[1]), env, decode_type="multistart_greedy")["actions"]
    assert actions[:, 0].tolist() == list(range(depots, depots + 6))


def test_a_file_keeps_its_numbers_for_nodes_and_vehicles():
    fleet = (VehicleType(2, 5, depot=3, max_duration=9), VehicleType(1, 5, depot=2, max_duration=9))
    points, rules = [[1, 0], [8, 0], [10, 0], [0, 0]], {"service_times": [4, 4, 0, 0], "fleet": fleet}
    instance = RoutingInstance("line", "mtvrp", points, demands=[1, 1, 0, 0], **rules)
    start = ENV.reset(ENV.from_instance(instance)[None])
    actions = ENV.greedy_solution(start)[0]
    assert ENV.to_solution(start[0], actions) == [[0], [], [1]]
    assert ENV.to_actions(start[0], [[0], [], [1]]) == actions.tolist()
    assert verify(ENV.to_instance(start[0]), [[0], [], [1]]).cost == 6
    with pytest.raises(UnsupportedInstanceError, match="differ"):
        ENV.from_instance(replace(instance, fleet=(fleet[0], replace(fleet[1], capacity=6))))


@pytest.mark.parametrize(("name", "cost"), [("mtvrp-keys", 2.0), ("routefinder", 2.8)])
def test_routefinders_files_have_their_known_optima(shared, all_solutions, name, cost):
    start = ENV.reset(ENV.load_data(shared / "inputs" / f"{name}.npz"))
    assert -ENV.get_reward(*all_solutions(ENV, start)).max().item() == pytest.approx(cost)


def test_the_standard_sets_have_their_published_sums(shared):
    with (shared / "reference" / "mtvrp" / "fingerprints.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 96
    for row in rows:
        td = mtvrp_set(row["set"])
        sums = {key[4:]: float(value) for key, value in row.items() if key.startswith("sum_") and value}
        assert {key: td[key].double().sum().item() for key in sums} == pytest.approx(sums, abs=0.06)
        assert ENV.get_variant_names(td[:1]) == [row["set"].rstrip("015").upper()]


@pytest.mark.parametrize("name", ["cvrp50", "mdvrpl50", "ovrpbltw50", "vrpmbtw50"])
def test_the_standard_sets_equal_routefinders_files(shared, name):
    theirs = ENV.load_data(shared / "reference" / "mtvrp" / f"file_{name}.npz")
    for key, value in mtvrp_set(name, 8).exclude("capacity_original").items():
        np.testing.assert_array_equal(value, theirs[key])


@pytest.mark.parametrize("name", ["vrp50", "cvrp", "cvrp0"])
def test_an_unknown_set_is_refused(name):
    with pytest.raises(InputError):
        mtvrp_set(name)
