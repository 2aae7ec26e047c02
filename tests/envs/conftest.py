import pytest
import torch
from tensordict import TensorDict

from rl4co_like.envs import get_env


@pytest.fixture(params=["tsp", "cvrp"])
def name(request):
    return request.param


@pytest.fixture
def env(name):
    return get_env(name, generator_params={"num_loc": 9}, seed=1)


@pytest.fixture(scope="session")
def play():
    """Random play from a state to the end: the last state and the actions."""

    def play(env, state):
        actions = []
        while not state["done"].all():
            state = env.rand_action(state.copy())
            actions.append(state["action"])
            state = env.step(state)["next"]
        return state, torch.stack(actions, -1)

    return play


@pytest.fixture(scope="session")
def advance():
    """The state of a batch of one after some actions."""

    def advance(env, state, actions):
        for action in actions:
            state = env.step(state.copy().set("action", torch.tensor([action])))["next"]
        return state

    return advance


@pytest.fixture(scope="session")
def every_episode(advance):
    """Every action sequence that the mask allows on a batch of one."""

    def every_episode(env, state):
        if state["done"].all():
            return [()]
        legal = state["action_mask"][0].nonzero().flatten().tolist()
        return [(a, *rest) for a in legal for rest in every_episode(env, advance(env, state, [a]))]

    return every_episode


@pytest.fixture(scope="session")
def one():
    """A batch of one instance, from plain lists."""

    def one(**entries):
        return TensorDict({key: torch.as_tensor(value)[None] for key, value in entries.items()}, [1])

    return one
