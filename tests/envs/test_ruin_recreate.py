"""The ruin-and-recreate envs, against cheapest insertion written out in plain Python."""

import math
from itertools import groupby, pairwise

import pytest
import torch

from rl4co_like.envs import CVRPRuinRecreateEnv, CVRPTWRuinRecreateEnv
from rl4co_like.errors import InputError, InvalidSolutionError
from rl4co_like.models import ImprovementPolicy
from rl4co_like.testing import check_env

both_envs = pytest.mark.parametrize("kind", [CVRPRuinRecreateEnv, CVRPTWRuinRecreateEnv])
LINE = {"depot": [0, 0], "locs": [[1, 0], [2, 0], [-3, 0]], "demand": [0.5, 0.5, 0.5]}


def routes_of(env, row):
    walk = env.get_current_solution(row).tolist()
    return [list(route) for is_route, route in groupby(walk, bool) if is_route]


def route_length(row, route):
    """Infinite if the route breaks a rule."""
    points, time = row["locs"].tolist(), 0
    legs = [math.dist(points[first], points[second]) for first, second in pairwise([0, *route, 0])]
    if sum(row["demand"].tolist()[node - 1] for node in route) > 1 + 1e-6:
        return math.inf
    for node, leg in zip([*route, 0], legs, strict=True) if "time_windows" in row else ():
        opens, closes = row["time_windows"][node].tolist()
        if time + leg > closes:
            return math.inf
        time = max(time + leg, opens) + row["durations"][node].item()
    return sum(legs)


def cheapest_insertion(row, routes, move):
    routes = [[node for node in route if node not in move] for route in routes]
    for customer in filter(None, move):
        routes = [*filter(None, routes), []]
        _, index, route = min(
            (route_length(row, longer) - route_length(row, route), index, longer)
            for index, route in enumerate(routes)
            for longer in ([*route[:at], customer, *route[at:]] for at in range(len(route) + 1))
        )
        routes[index] = route
    return sum(route_length(row, route) for route in routes)


@both_envs
def test_it_conforms(kind):
    check_env(kind(num_loc=7, num_removed=3, max_steps=4), batch_size=3)


@both_envs
def test_a_move_is_cheapest_insertion_in_its_order(kind):
    times = {"service_share": 0.02} if kind is CVRPTWRuinRecreateEnv else {}
    env = kind(num_loc=12, capacity=17, num_removed=4, seed=0, **times)
    state, changed = env.reset(batch_size=[6]), 0
    for _ in range(4):
        stepped = env.step(env.rand_action(state))
        for row, cost in zip(state, stepped["next", "cost_current"].tolist(), strict=True):
            move, routes = row["action"].tolist(), routes_of(env, row)
            # With windows, the two directions of a route of two tie, and later insertions differ.
            if times and any(len(set(route) - set(move)) < 2 for route in routes):
                continue
            assert cost == pytest.approx(cheapest_insertion(row, routes, move), rel=1e-5)
            changed += cost != row["cost_current"]
        state = stepped["next"]
        env.check_solution_validity(state)
    assert changed >= 3


def test_a_move_by_hand(one):
    env = CVRPRuinRecreateEnv(num_removed=2)
    state = env.reset(one(**LINE).set("rec_current", torch.tensor([[0, 0, 3, 0]])))
    assert (state["cost_current"].item(), state["visited_time"].tolist()) == (12, [[0, 1, 1, 2]])
    assert env.cost_changes(state, state["i"][:, :0])[0, 2] == -2
    after = env.step(state.set("action", torch.tensor([[2, 0]])))["next"]
    assert (after["reward"].item(), after["changed_at"].tolist()) == (2, [[0, 1, 1, 1]])
    assert sorted(map(sorted, routes_of(env, after[0]))) == [[1, 2], [3]]
    back = env.step_to_solution(after, state["rec_current"])
    assert (back["cost_current"].item(), back["cost_bsf"].item(), back["reward"].item()) == (12, 10, 0)


@pytest.mark.parametrize(
    ("move", "cause"), [([0, 1, 2], "must remove"), ([1, 1, 0], "only once"), ([1, 0, 2], "follow 0")]
)
def test_an_illegal_move_is_refused(one, move, cause):
    env = CVRPRuinRecreateEnv(num_removed=3)
    with pytest.raises(InputError, match=cause):
        env.step(env.reset(one(**LINE)).set("action", torch.tensor([move])))


@pytest.mark.parametrize(
    ("rec", "cause"),
    [
        ([0, 2, 1, 0], "from node"),
        ([0, 3, 3, 0], "from node"),
        ([1, 0, 0, 0], "node 0"),
        ([0, 2, 3, 0], "capacity"),
    ],
)
def test_successors_that_are_no_feasible_routes_are_refused(one, rec, cause):
    env = CVRPRuinRecreateEnv()
    with pytest.raises(InputError, match=cause):
        env.reset(one(**LINE).set("rec_current", torch.tensor([rec])))
    with pytest.raises(InvalidSolutionError, match=cause):
        env.step_to_solution(env.reset(one(**LINE)), torch.tensor([rec]))


def test_what_it_cannot_serve_is_refused():
    env = CVRPTWRuinRecreateEnv(num_loc=3)
    with pytest.raises(InputError, match="travel_times"):
        env.reset(env.generate(1).set("travel_times", 1 - torch.eye(4)[None]))
    with pytest.raises(InputError, match="model=nds"):
        ImprovementPolicy(env)(env.reset(batch_size=[1]), env)
