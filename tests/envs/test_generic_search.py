"""The search that serves envs without one of their own, against the best of all their episodes."""

from itertools import count

import pytest
import torch
from tensordict import TensorDict

from rl4co_like.envs import ConstructiveEnv, RL4COEnvBase, env_names, generic_search, get_env, get_env_class
from rl4co_like.envs.common.objects import per_row, row_objects
from rl4co_like.errors import InvalidSolutionError
from rl4co_like.solvers import deadline
from rl4co_like.solving import solve

CLASSES = {name: get_env_class(name) for name in env_names()}
NAMES = [
    name
    for name, kind in CLASSES.items()
    if issubclass(kind, ConstructiveEnv) and kind.__module__.startswith("rl4co_like.")
]


@pytest.fixture(autouse=True)
def steady_clock(monkeypatch):
    """A batch of candidates takes a second, whatever the machine."""
    monkeypatch.setattr(deadline, "perf_counter", count().__next__)


class Queue(RL4COEnvBase):
    """Written RL4CO's way: a reward that only the last state knows, and no action once finished."""

    name = "queue"

    def generator(self, batch_size):
        return TensorDict({"times": torch.rand(*batch_size, 6)}, batch_size)

    def _reset(self, td, batch_size):
        clock = torch.zeros(*batch_size)
        td.update({"clock": clock, "waited": clock.clone()})
        return td.set("action_mask", torch.ones_like(td["times"], dtype=torch.bool))

    def _step(self, td):
        td["clock"] += td["times"].gather(1, td["action"][:, None])[:, 0]
        td["waited"] += td["clock"]
        td["action_mask"].scatter_(1, td["action"][:, None], False)
        return td.set("done", ~td["action_mask"].any(1))

    def get_reward(self, td, actions):
        return -td["waited"]

    def check_solution_validity(self, td, actions):
        assert (actions.sort(1).values == torch.arange(6)).all(), "each job once"


@pytest.mark.parametrize("name", NAMES)
def test_every_env_is_searched_in_legal_actions(name, play):
    env = get_env(name, generator_params=CLASSES[name].size_arguments(5), seed=1)
    start = env.reset(batch_size=[3])
    actions, rewards = generic_search.search(env, start, 1.7, seed=0)
    state = start
    for action in actions.unbind(-1):
        assert state["action_mask"].gather(-1, action[:, None]).all()
        state = env.step(state.copy().set("action", action))["next"]
    assert state["done"].all() and rewards.equal(env.get_reward(start, actions))
    assert env.is_stochastic or (rewards >= env.get_reward(start, env.greedy_solution(start)) - 1e-5).all()
    random = play(env, start)[1]
    improved = generic_search.descend(env, start, random, 1)
    assert (env.get_reward(start, improved) >= env.get_reward(start, random)).all()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("svrp", {"num_loc": 5}),
        ("sdvrp", {"num_loc": 4, "capacity": 12}),
        ("ffsp", {"num_job": 3, "num_machine": 2}),
        ("flp", {"num_loc": 9, "to_choose": 3}),
    ],
)
def test_solve_finds_tiny_optima(all_solutions, name, parameters):
    env = get_env(name, generator_params=parameters, seed=2)
    instances = env.generate([2, 2])
    draws, random_state = env.stream.draws, torch.get_rng_state()
    actions, costs = env.solve(instances, 10)
    assert env.stream.draws == draws and torch.get_rng_state().equal(random_state)
    best = [
        env.get_reward(*all_solutions(env, row)).max() for row in env.reset(instances).reshape(-1).split(1)
    ]
    torch.testing.assert_close(costs, -torch.stack(best).reshape(2, 2))
    torch.testing.assert_close(costs, -env.get_reward(instances, actions))


def test_an_env_written_rl4cos_way_gets_both_methods():
    env = Queue(seed=0)
    instances = env.generate(2)
    shortest_first = instances["times"].sort(1)
    actions, costs = env.solve(instances, 8)
    assert actions.equal(shortest_first.indices)
    torch.testing.assert_close(costs, shortest_first.values.cumsum(1).sum(1))
    assert env.local_search(instances, actions.flip(1)).equal(actions)
    assert env.local_search(instances, actions.flip(1), max_iterations=0).equal(actions.flip(1))
    with pytest.raises(AssertionError, match="each job once"):
        env.local_search(instances, actions * 0)


def test_its_dataset_is_solved_from_the_file(tmp_path):
    Queue.save_data(TensorDict({"times": torch.tensor([[6.0, 5, 4, 3, 2, 1]])}, [1]), tmp_path / "jobs.npz")
    result = solve(tmp_path / "jobs.npz", problem="queue", time_limit=15)
    assert (result.solution, result.cost) == ([5, 4, 3, 2, 1, 0], 1 + 3 + 6 + 10 + 15 + 21)


def test_what_only_the_checker_or_a_dead_end_forbids_is_avoided(monkeypatch):
    monkeypatch.setattr(generic_search, "MAX_EPISODES", 32)  # Objects are copied one by one.

    class Picky(Queue):
        def _reset(self, td, batch_size):
            return super()._reset(td, batch_size).set("log", per_row([] for _ in range(len(td))))

        def _step(self, td):
            for log, job in zip(row_objects(td, "log"), td["action"].tolist(), strict=True):
                log.append(job)
            td = super()._step(td)
            td["action_mask"][[log == [1] for log in row_objects(td, "log")]] = False
            return td

        def check_solution_validity(self, td, actions):
            assert (actions[:, 0] > 0).all(), "job 0 may not be first"

    class Impossible(Queue):
        def check_solution_validity(self, td, actions):
            raise InvalidSolutionError("never")

    instances = TensorDict({"times": torch.arange(1.0, 7)[None]}, [1])
    assert Picky(seed=0).solve(instances, 25)[0].tolist() == [[2, 0, 1, 3, 4, 5]]
    with pytest.raises(InvalidSolutionError, match="never"):
        Impossible(seed=0).solve(instances, 1)


def test_a_stochastic_env_is_searched_without_its_hidden_values(play):
    env = get_env("spctsp", num_loc=12, seed=0)
    instances = env.generate(4)
    # Any one visit is enough here, which a search that peeked would exploit.
    lucky, luckier = (
        instances.clone().set("stochastic_prize", torch.full((4, 12), each)) for each in (0.5, 1.0)
    )
    actions = env.solve(lucky, 3)[0]
    assert actions.equal(env.solve(luckier, 3)[0])
    assert (
        torch.nn.functional.pad(instances["deterministic_prize"], (1, 0)).gather(1, actions).sum(1) > 0.999
    ).all()
    random = play(env, env.reset(instances))[1]
    improved = env.local_search(instances, random)
    assert improved.sort(1).values.equal(random.sort(1).values)
    assert env.get_reward(instances, improved).sum() > env.get_reward(instances, random).sum()
