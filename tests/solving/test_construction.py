"""Real policies, mostly untrained, on every kind of instance."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch

from rl4co_like import load_policy, solve
from rl4co_like.cli import solve as solve_command
from rl4co_like.envs import get_env
from rl4co_like.errors import InputError
from rl4co_like.formats import JobShopInstance, RoutingInstance, read_instance
from rl4co_like.kernels import masks
from rl4co_like.kernels.cpu import masks as compiled_masks
from rl4co_like.kernels.cpu.launch import PreparedJob
from rl4co_like.models.policies.edge_attention import EdgeAttentionPolicy
from rl4co_like.models.policies.weights import save_policy
from rl4co_like.problems import VehicleType
from rl4co_like.solvers import initial_solution
from rl4co_like.solving import Solver, construction, policies, verify
from rl4co_like.solving.construction import decoder, parts, reconstruction, routes, tours


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    for module in (routes, tours):
        monkeypatch.setattr(module, "WORK", 4 * 10**5)
    monkeypatch.setattr(construction, "MAX_EPISODES", 32)
    monkeypatch.setattr(reconstruction, "MAX_ROUNDS", 4)
    monkeypatch.setattr(reconstruction, "NODES_PER_ROUND", 300)


def untrained(problem, distance_bias=False, **env_options):
    """Without the bias it samples widely, and so tries every solution of a tiny instance."""
    torch.manual_seed(0)
    return EdgeAttentionPolicy(
        get_env(problem, **env_options), num_encoder_layers=1, distance_bias=distance_bias
    )


def alone(instance, policy=None, seed=0):
    return Solver(policy=policy or untrained(instance.problem), time_limit=0, seed=seed).solve(instance)


def scattered(count, seed=0):
    return np.random.default_rng(seed).integers(1000, size=(count, 2))


def with_loads(points, problem="cvrp", depot=3, **fields):
    demands = np.random.default_rng(0).integers(1, 10, len(points)) * (np.arange(len(points)) != depot)
    return RoutingInstance("loads", problem, points, demands=demands, capacity=30, depot=depot, **fields)


def shortest_tour(instance):
    verdicts = (verify(instance, [0, *rest]) for rest in permutations(range(1, instance.size)))
    return min(verdict.cost for verdict in verdicts if verdict.feasible)


def test_a_policy_solves_each_example_repeatably(examples):
    for path in sorted(examples.iterdir()):
        instance = read_instance(path)
        policy = untrained(instance.env_names[0], distance_bias=True)
        state = torch.get_rng_state()
        result = alone(instance, policy, seed=1)
        assert (result.feasible, result.start) == (True, "policy EdgeAttentionPolicy"), path
        assert torch.equal(torch.get_rng_state(), state)
        torch.manual_seed(5)
        assert alone(instance, policy, seed=1).solution == result.solution, path


@pytest.mark.parametrize(
    "name", ["returns16.vrp", "depots18.txt", "vans16.vrp", "offers16.vrp", "couriers15.txt"]
)
def test_a_policy_never_starts_an_instance_whose_rules_it_lacks(examples, name):
    instance = read_instance(examples / name)
    assert not {"cvrp", "cvrptw"} & {*instance.env_names}
    for problem in ("cvrp", "cvrptw"):
        with pytest.raises(InputError, match="does not suit"):
            alone(instance, untrained(problem))


def test_a_tour_policy_starts_a_path():
    path = RoutingInstance("path", "shpp", scattered(6))
    shortest = min(verify(path, [0, *middle, 5]).cost for middle in permutations(range(1, 5)))
    assert alone(path, untrained("tsp")).cost == pytest.approx(shortest)


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("spread", [0, 1])
def test_tiny_instances_and_equal_points(size, spread):
    points, zeros = scattered(size) * spread, np.zeros(size, dtype=int)
    kinds = {
        "tsp": {},
        "atsp": {},
        "cvrp": {"demands": zeros, "capacity": 1},
        "cvrptw": {"demands": zeros, "capacity": 1, "time_windows": [[0, 9999 * spread]] * size},
        "op": {"scores": zeros + spread, "max_length": 9999 * spread},
    }
    for problem, fields in kinds.items():
        instance = RoutingInstance("tiny", problem, points, **fields)
        assert (
            Solver(policy=untrained(problem, distance_bias=True), time_limit=0.01).solve(instance).feasible
        ), problem


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "geo", "att"])
def test_the_best_episode_is_chosen_by_the_files_cost(metric):
    """Under coarse rounding, the shortest straight lines are often not the cheapest."""
    for seed in range(3):
        instance = RoutingInstance("few", "tsp", scattered(5, seed) / 300, "ceiling", metric=metric)
        assert alone(instance).cost == shortest_tour(instance)


@pytest.mark.parametrize("problem", ["tsp", "atsp"])
def test_fixed_edges_hold_in_the_start(problem):
    weights = np.random.default_rng(0).integers(1, 99, (6, 6)) * (1 - np.eye(6))
    fields = {"coordinates": scattered(6)} if problem == "tsp" else {"weights": weights, "metric": "explicit"}
    one = RoutingInstance("fixed", problem, fixed_edges=[[4, 1]], **fields)
    assert alone(one).cost == pytest.approx(shortest_tour(one))
    assert alone(replace(one, fixed_edges=[[4, 1], [0, 5], [5, 3]])).feasible


def test_a_symmetric_matrix_goes_to_the_atsp_policy_or_to_a_rule(monkeypatch, tmp_path):
    weights = RoutingInstance("points", "tsp", scattered(6), "nearest").matrix()
    instance = RoutingInstance("matrix", "tsp", None, "nearest", metric="explicit", weights=weights)
    monkeypatch.setattr(policies, "shipped_weights", lambda: shipped)
    shipped = {"tsp": tmp_path / "never read"}
    assert Solver(time_limit=0).solve(instance).start == "rule greedy edges"
    shipped["atsp"] = tmp_path / "atsp.safetensors"
    save_policy(untrained("atsp"), shipped["atsp"])
    result = Solver(time_limit=0).solve(instance)
    assert (result.start, result.cost) == ("policy atsp", shortest_tour(instance))
    monkeypatch.setattr(decoder, "MAX_SIZE", 5)
    assert Solver(time_limit=0).solve(instance).start == "rule greedy edges"
    with pytest.raises(InputError, match=r"at most 5 .*not 6"):
        Solver(policy=shipped["atsp"]).solve(instance)


def test_weights_for_another_problem_are_refused(towns):
    with pytest.raises(InputError, match=r"cvrp.*tsp"):
        solve(towns, policy="cvrp")


def test_fewer_routes_come_first_under_a_fleet_limit():
    points = [(0, 0), (1, 0), (1, 0), (-9, 0), (-9, 0)]
    free = RoutingInstance("fleet", "cvrp", points, "nearest", [0, 6, 6, 4, 4], 10)
    assert alone(free).cost == 22
    limited = alone(replace(free, vehicles=2))
    assert (limited.feasible, limited.cost) == (True, 40)


def test_windows_hold_under_the_files_rounding_and_speed():
    # Node 2 is reached at 100 + (1.4 + 1.4) / 2, but only with lengths cut to tenths.
    windows = [[100, 200], [0, 100.7], [0, 101.4]]
    fields = {"time_windows": windows, "speed": 2}
    instance = RoutingInstance(
        "tight", "cvrptw", [(0, 0), (1, 1), (2, 2)], "truncate1", [0, 1, 1], 2, **fields
    )
    assert alone(instance).solution == [[1, 2]]


def test_an_orienteering_tour_fits_the_files_own_lengths():
    points = scattered(30) / 100
    instance = RoutingInstance("up", "op", points, "ceiling", depot=7, scores=np.ones(30), max_length=15)
    result = alone(instance)
    assert result.feasible and result.solution[0] == 7 and result.cost > 2


def test_a_policy_keeps_the_rules_of_its_own_env(tmp_path):
    # The optimum, 13, leaves machine 0 idle while the long operation of job 0 could start.
    durations = [[10, -1, -1], [-1, 1, -1], [1, -1, -1], [-1, 0, -1], [-1, 11, -1]]
    instance = JobShopInstance("wait", "jssp", durations, [1, 4])
    for schedules_allowed, makespan in (("non-delay", 22), ("active", 13)):
        policy = untrained("jssp", schedules=schedules_allowed)
        save_policy(policy, tmp_path / "shop.safetensors", policy.env)
        assert alone(instance, tmp_path / "shop.safetensors").cost == makespan


def test_augmentations_keep_the_shape_fill_the_unit_square_and_differ():
    instance = RoutingInstance("far", "tsp", scattered(9) + 10**9)
    maps = np.array([parts.isometry(number) for number in range(32)])
    seen = decoder.Decoder(untrained("tsp"), "tsp", 0).reset([instance] * 32, maps)["locs"].numpy()
    for points in seen:
        assert (points.min(), points.max()) == pytest.approx((0, 1), abs=1e-6)
        lengths = RoutingInstance("seen", "tsp", points).matrix()
        assert lengths / lengths.max() == pytest.approx(instance.matrix() / instance.matrix().max(), abs=1e-5)
    assert len({points.round(5).tobytes() for points in seen}) == 32


def test_the_start_is_the_same_under_a_default_dtype_of_float64(examples):
    instances = [read_instance(path) for path in sorted(examples.iterdir())]
    expected = [Solver(time_limit=0).solve(instance).cost for instance in instances]
    torch.set_default_dtype(torch.float64)
    try:
        assert [Solver(time_limit=0).solve(instance).cost for instance in instances] == expected
    finally:
        torch.set_default_dtype(torch.float32)


def test_cells_are_even_and_their_tours_are_joined_at_the_border():
    points = np.array([(x, y) for x in range(12) for y in (0, 1)], dtype=float)
    cells = tours.split_into_cells(points, np.arange(24), 3)
    assert [sorted(cell) for cell in cells] == np.arange(24).reshape(3, 8).tolist()
    ring = np.array([0, 2, 4, 6, 7, 5, 3, 1])
    ladder = RoutingInstance("ladder", "tsp", points)
    assert verify(ladder, tours.join_tours(ladder, points, [ring, ring[::-1] + 8, ring + 16])).cost == 24


@pytest.mark.parametrize("problem", ["tsp", "cvrp", "cvrptw"])
def test_large_instances_are_solved_well_in_parts(monkeypatch, problem):
    points = scattered(1201)
    opens = np.random.default_rng(0).integers(3000, size=1201) * (np.arange(1201) != 3)
    windows = np.stack([opens, np.where(opens, opens + 1500, 9000)], -1)
    if problem == "tsp":
        instance = RoutingInstance("large", "tsp", points, "nearest")
    else:
        instance = with_loads(points, problem, **({"time_windows": windows} if problem == "cvrptw" else {}))
    policy = untrained(problem, distance_bias=True) if problem == "cvrptw" else load_policy(problem)
    sizes = []
    policy.register_forward_pre_hook(lambda _, given: sizes.append(given[0]["action_mask"].shape[-1]))
    result = alone(instance, policy)
    assert result.feasible and max(sizes) < 700
    if problem != "cvrptw":
        assert result.cost < 1.1 * verify(instance, initial_solution(instance)[1]).cost


def generated(problem, size, seed=0, **options):
    env = get_env(problem, generator_params={"num_loc": size, **options})
    return env.to_instance(env.reset(env.generate(1, seed=seed))[0])


@pytest.mark.parametrize("problem", ["tsp", "atsp"])
@pytest.mark.parametrize("keeps_ends", [False, True])
def test_rebuilding_shortens_a_poor_tour_and_never_lengthens_a_good_one(problem, keeps_ends):
    instance = generated(problem, 70)
    rebuild = reconstruction.rebuild_stretches if problem == "tsp" else reconstruction.reorder_segments
    length, best = instance.distances.tour_length, Solver(use_policy=False, time_limit=0.1).solve(instance)
    with torch.no_grad():
        for tour, share in ((np.arange(70), 0.6), (np.array(best.solution), 1 + 1e-12)):
            rebuilt = rebuild(instance, decoder.Decoder(load_policy(problem), problem, 0), tour, keeps_ends)
            assert sorted(rebuilt) == sorted(tour) and length(rebuilt) <= share * length(tour)
            assert not keeps_ends or (rebuilt[0], rebuilt[-1]) == (tour[0], tour[-1])


@pytest.mark.parametrize("variant", ["cvrp", "ovrp", "vrpbl", "ovrpmbtw"])
def test_rebuilding_improves_routes_and_keeps_their_rules(variant):
    instance = generated("mtvrp", 60, variant_preset=variant)
    each_alone = [[customer] for customer in range(1, 61)]
    best = Solver(use_policy=False, time_limit=0.1).solve(instance).solution
    with torch.no_grad():
        for start, share in ((each_alone, 0.8), (best, 1 + 1e-12)):
            policy = decoder.Decoder(load_policy("mtvrp"), "mtvrp", 0)
            verdict = verify(instance, reconstruction.rebuild_routes(instance, policy, start, 1.0))
            assert verdict.feasible and verdict.cost <= share * verify(instance, start).cost


@pytest.mark.parametrize("size", [1, 90, 450])
@pytest.mark.parametrize("variant", ["ovrpbl", "mdcvrp", "mdovrpmbltw"])
def test_the_generalist_starts_every_kind_of_variant(variant, size):
    instance = generated("mtvrp", size, variant_preset=variant)
    result = Solver(time_limit=0).solve(instance)
    assert (result.start, result.feasible) == ("policy mtvrp", True)
    assert result.cost < 1.15 * verify(instance, initial_solution(instance)[1]).cost


@pytest.mark.parametrize("seed", range(2))
def test_a_depot_that_is_short_of_vehicles_gets_a_feasible_start(seed):
    near = np.random.default_rng(seed).uniform(-20, 20, (50, 2))
    near[10:, 0] += 100
    fleet = tuple(VehicleType(count, 30, depot, max_length=150) for depot, count in enumerate((5, 14)))
    demands = [0, 0, *[9, 21] * 5, *[3] * 40]
    instance = RoutingInstance("two", "mtvrp", [(0, 0), (100, 0), *near], demands=demands, fleet=fleet)
    assert Solver(time_limit=0, seed=seed).solve(instance).feasible


def test_several_depots_with_windows_and_too_few_vehicles():
    instance = generated("mtvrp", 30, variant_preset="mdvrptw", capacity=200)
    instance = replace(instance, fleet=tuple(replace(each, count=1) for each in instance.fleet))
    assert Solver(time_limit=0).solve(instance).start == "rule savings"
    given = Solver(policy="mtvrp", time_limit=0).solve(instance)
    assert not given.feasible and sorted(np.concatenate(given.solution)) == list(range(3, 33))


def test_limits_hold_where_the_files_lengths_are_not_the_envs():
    loads = {"demands": [0, 1, 1, 1], "capacity": 9}
    rounded = RoutingInstance(
        "near", "mtvrp", [(0, 0), (10, 3), (2, 2), (3, 1)], "nearest", **loads, max_length=20
    )
    assert Solver(time_limit=0).solve(rounded).feasible
    for factor in (0.05, 100):
        lengths = {"metric": "explicit", "weights": factor * rounded.matrix(), "max_length": 20 * factor}
        assert Solver(time_limit=0).solve(replace(rounded, rounding="exact", **lengths)).feasible
    with pytest.raises(InputError, match=r"does not suit.*distance_limit"):
        Solver(policy="mtvrp").solve(rounded)


def test_a_policy_on_coordinates_refuses_a_matrix():
    rules = {"demands": [0, 1, 1], "capacity": 1, "metric": "explicit", "weights": 1 - np.eye(3)}
    with pytest.raises(InputError, match="coordinates"):
        Solver(policy="cvrp").solve(RoutingInstance("line", "cvrp", **rules))


@pytest.mark.parametrize("name", ["deliveries41.vrp", "appointments16.txt"])
def test_a_policy_for_the_variants_solves_files_with_loads_and_windows(name, examples):
    instance = replace(read_instance(examples / name), vehicles=None)
    assert Solver(policy=untrained("mtvrp"), time_limit=0).solve(instance).feasible


def test_the_command_launches_no_kernel_for_one_small_instance(run, deliveries, towns, monkeypatch):
    launches, launch = [], PreparedJob.__call__
    monkeypatch.setattr(PreparedJob, "__call__", lambda job, **kw: launches.append(job) or launch(job, **kw))
    with monkeypatch.context() as patch:
        patch.setattr(masks, "_MIN_NUMBERS", 1)
        patch.delattr(compiled_masks, "at_most")
        status, [alone], _ = run(solve_command, deliveries, "--json")
    assert (status, launches) == (0, [])
    _, [among_others, _], _ = run(solve_command, deliveries, towns, "--json")
    assert launches
    assert alone["cost"] == among_others["cost"]
