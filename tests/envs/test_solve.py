"""`solve` and `local_search`, against the best of all the episodes that an exact mask allows."""

import pytest
import torch

from rl4co_like.envs import JSSPEnv, TSPEnv, get_env
from rl4co_like.errors import InputError, InvalidSolutionError

SHOP = {"num_jobs": 3, "num_machines": 2}
FLEXIBLE = SHOP | {"min_ops_per_job": 1, "max_ops_per_job": 2}
TINY = [
    ("tsp", {"num_loc": 6}, {}),
    ("atsp", {"num_loc": 6}, {}),
    ("shpp", {"num_loc": 7}, {}),
    ("cvrp", {"num_loc": 5, "capacity": 12.5}, {}),
    ("cvrpmvc", {"num_loc": 5, "capacity": 15}, {}),
    ("cvrptw", {"num_loc": 5, "capacity": 15, "service_share": 0.05}, {}),
    ("mtvrp", {"num_loc": 5, "capacity": 15, "speed": 2.0, "backhaul_ratio": 0.4}, {}),
    ("op", {"num_loc": 6}, {}),
    ("pctsp", {"num_loc": 6}, {}),
    ("pctsp", {"num_loc": 4, "prize_required": 9}, {}),
    ("mtsp", {"num_loc": 5}, {"cost_type": "sum"}),
    ("jssp", SHOP, {"schedules": "active"}),
    ("jssp", SHOP, {"mask_no_ops": False}),
    ("fjsp", FLEXIBLE, {"schedules": "any"}),
    ("pfsp", {"num_jobs": 6}, {}),
    ("smtwtp", {"num_job": 6}, {}),
    ("rcpsp", {"num_activities": 7}, {}),
]
NAMES = sorted({name for name, _, _ in TINY} - {"mtsp"})


def replays(env, state, actions):
    """Whether the mask allows every action, and the episodes end."""
    for action in actions.unbind(-1):
        if not state["action_mask"].gather(-1, action[..., None]).all():
            return False
        state = env.step(state.copy().set("action", action))["next"]
    return bool(state["done"].all())


@pytest.mark.parametrize(("name", "parameters", "options"), TINY)
def test_solve_finds_the_optimum_in_legal_actions(all_solutions, name, parameters, options):
    env = get_env(name, generator_params=parameters, seed=5, **options)
    instances = env.generate(4)
    actions, costs = env.solve(instances, 0.03)
    start = env.reset(instances)
    assert replays(env, start, actions)
    torch.testing.assert_close(costs, -env.get_reward(instances, actions))
    best = torch.stack([env.get_reward(*all_solutions(env, row)).max() for row in start.split(1)])
    torch.testing.assert_close(costs, -best)


@pytest.mark.parametrize("name", NAMES)
def test_local_search_improves_random_solutions_in_legal_actions(play, name):
    env = get_env(name, seed=2, **{"schedules": "active"} if name in ("jssp", "fjsp") else {})
    start = env.reset(batch_size=[2, 2])
    end, actions = play(env, start)
    improved = env.local_search(end, actions)
    before, after = env.get_reward(start, actions), env.get_reward(start, improved)
    assert (after >= before).all() and after.sum() > before.sum()
    assert replays(env, start, improved)


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("name", NAMES)
def test_the_smallest_instances_are_solved_on_the_class(name, size):
    env_class = type(get_env(name, seed=0))
    env = env_class(generator_params=env_class.size_arguments(size), seed=size)
    instances, random_state = env.generate(1), torch.get_rng_state()
    actions, costs = env_class.solve(instances, 0.002)
    assert torch.get_rng_state().equal(random_state)
    assert (env.get_reward(instances, env_class.local_search(instances, actions)) >= -costs).all()


def test_a_schedule_that_the_non_delay_mask_bars_is_still_returned(one, all_solutions):
    # Machine 1 does best to stay idle until the long job's first operation has ended.
    times = [[1, 0, 9, 0], [0, 1, 0, 5]]
    instances = one(proc_times=times, start_op_per_job=[0, 3], end_op_per_job=[2, 3])
    env, active = JSSPEnv(seed=0), JSSPEnv(schedules="active", seed=0)
    actions, costs = env.solve(instances, 0.05)
    assert costs.item() == 11 < -env.get_reward(*all_solutions(env, env.reset(instances))).max()
    assert not replays(env, env.reset(instances), actions)
    assert replays(active, active.reset(instances), active.solve(instances, 0.05)[0])


def test_fractional_times_and_due_times_before_0_are_searched(all_solutions):
    shop = get_env("fjsp", generator_params=FLEXIBLE, schedules="active", seed=1)
    machine = get_env("smtwtp", generator_params={"num_job": 5}, seed=1)
    for env, key, shift in (shop, "proc_times", 0), (machine, "job_due_time", 0.2):
        instances = env.generate(1)
        instances[key] = instances[key] / 70 - shift
        best = env.get_reward(*all_solutions(env, env.reset(instances))).max()
        assert env.solve(instances, 0.03)[1].item() == pytest.approx(-best.item())


def test_travel_times_replace_distances(one):
    ring = [[0, 9, 1], [1, 0, 9], [9, 1, 0]]
    entries = {"demand": [0.5, 0.5], "durations": [0] * 3, "time_windows": [[0, 99]] * 3}
    instances = one(depot=[0, 0], locs=[[1, 0], [2, 0]], travel_times=ring, **entries)
    actions, costs = get_env("cvrptw", seed=0).solve(instances, 0.02)
    assert (actions.tolist(), costs.item()) == ([[2, 1, 0]], 3)


def test_a_deadline_that_only_the_tolerance_meets_gives_a_valid_solution(one):
    entries = {"demand": [0.5], "durations": [0, 0], "time_windows": [[0, 9], [0, 1 - 1e-7]]}
    env, instances = get_env("cvrptw", seed=0), one(depot=[0, 0], locs=[[1, 0]], **entries)
    actions, costs = env.solve(instances, 0.01)
    assert costs.item() == 2 and env.local_search(instances, actions).equal(actions)


def test_costs_follow_a_subclass_that_overrides_get_reward():
    class Tolled(TSPEnv):
        def get_reward(self, td, actions):
            return super().get_reward(td, actions) - 100

    instances = TSPEnv(num_loc=5).generate(2, seed=0)
    actions, costs = Tolled().solve(instances, 0.01)
    torch.testing.assert_close(costs, 100 - TSPEnv().get_reward(instances, actions))


def test_local_search_is_never_worse_for_another_objective(play):
    class Longest(TSPEnv):
        def _get_reward(self, td, actions):
            return -super()._get_reward(td, actions)

    env = Longest(seed=0)
    start, actions = play(env, env.reset(batch_size=[3]))
    assert env.local_search(start, actions).equal(actions)


def test_an_improvement_env_says_that_it_has_no_solver():
    env = get_env("tsp_kopt", seed=0)
    for owner in (env, type(env)):
        with pytest.raises(NotImplementedError, match=rf"{type(env).__name__} has .*classical solver"):
            owner.solve(env.generate(1), 1)


def test_bad_arguments_are_refused():
    env = get_env("op", seed=0)
    instances = env.generate(1)
    for call, message in (
        (lambda: env.solve(instances, 0), "max_runtime must be above 0"),
        (lambda: env.solve(instances, 1, num_procs=0), "num_procs"),
        (lambda: env.solve(instances, 1, seed=-1), "seed"),
        (lambda: env.solve(instances.select(), 1), "empty"),
        (lambda: env.local_search(instances, torch.tensor([[0, 0]]), max_iterations=-1), "max_iterations"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    with pytest.raises(InvalidSolutionError, match="visited 2 times"):
        env.local_search(instances, torch.tensor([[1, 1, 0]]))
