"""The heatmap policy, the ant colony and DeepACO's loss."""

import pytest
import torch

from rl4co_like import load_policy
from rl4co_like.envs import TSPEnv, get_env
from rl4co_like.errors import InputError
from rl4co_like.models import (
    DeepACO,
    DeepACOPolicy,
    NARGNNPolicy,
    NonAutoregressiveDecoder,
    NonAutoregressivePolicy,
)
from rl4co_like.models.policies.heatmap.colony import AntColony, AntSystem
from rl4co_like.models.policies.weights import save_policy

TINY = {"embed_dim": 8, "num_layers_graph_encoder": 2}


def test_the_loss_mixes_advantages_before_and_after_the_search():
    rows = {"reward": [-4.0, -8.0], "ls_reward": [-4.0, -2.0], "log_likelihood": [-1.0, -3.0]}
    model = DeepACO(TSPEnv(), ls_reward_aug_W=0.75, policy_kwargs=TINY)
    # Advantages 2, -2 before and -1, 1 after mix to -0.25, 0.25.
    loss = model.calculate_loss(None, None, {key: torch.tensor([row]) for key, row in rows.items()})
    assert loss == pytest.approx(-(0.25 - 0.75) / 2)


@pytest.mark.parametrize(("Q", "forth", "back"), [(None, 0.8, 0.2), (2, 2, 0.5)])
def test_ants_lay_pheromone_on_their_own_edges_by_their_lead(Q, forth, back):
    class Scripted(AntSystem):
        def local_search(self, *_):
            return torch.stack([tour, tour.flip(0), tour]), torch.tensor([-1.0, -2.0, -3.0])

    env, tour = get_env("atsp", generator_params={"num_loc": 6}, seed=0), torch.arange(6)
    system = Scripted(torch.zeros(1, 6, 6), 3, decay=0.5, Q=Q, pheromone=4, use_local_search=True)
    actions, rewards = system.run(env.reset(batch_size=[1]), env, 1)
    assert actions[0].equal(tour) and rewards == {0: -1}
    expected = 2 + forth * torch.eye(6).roll(1, 1) + back * torch.eye(6).roll(-1, 1)
    torch.testing.assert_close(system.pheromone[0], expected)


@pytest.mark.parametrize("name", ["tsp", "cvrp"])
def test_perturbation_by_a_good_heatmap_gets_past_the_local_search(name):
    env = get_env(name, generator_params={"num_loc": 25}, seed=0)
    td, briefly = env.reset(batch_size=[4]), {"local_search_params": {"max_iterations": 1}}
    start = env.greedy_solution(td)
    walk = torch.nn.functional.pad(env.local_search(td, start), (int(name == "cvrp"), 0))
    heat = torch.zeros(4, *td["action_mask"].shape[1:] * 2)
    heat[torch.arange(4)[:, None], walk, walk.roll(-1, 1)] = 5
    system = AntSystem(heat, 1, use_local_search=True, use_nls=True, **briefly)
    actions, reward = system.local_search(td, env, start)
    torch.testing.assert_close(reward, env.get_reward(td, actions))
    twice = env.local_search(td, env.local_search(td, start, max_iterations=1), max_iterations=1)
    assert reward.mean() > env.get_reward(td, twice).mean()


@pytest.mark.parametrize("name", ["tsp", "cvrp", "op", "mtsp"])
def test_a_decoder_subclass_runs_and_agrees_with_the_fast_path(name):
    class Halved(NonAutoregressiveDecoder):
        def forward(self, td, heatmaps_logits, num_starts):
            return super().forward(td, heatmaps_logits / 2, num_starts)

    env = get_env(name, generator_params={"num_loc": 7}, seed=0)
    stock, td = NARGNNPolicy(env_name=name, **TINY), env.reset(batch_size=[2])
    out = stock(td, env, num_samples=3, temperature=2.0)
    own = NonAutoregressivePolicy(stock.encoder, Halved(), name)(td, env, actions=out["actions"])
    torch.testing.assert_close(own["log_likelihood"], out["log_likelihood"])


def test_training_ants_come_by_instance_and_begin_where_they_are_told():
    env = TSPEnv(generator_params={"num_loc": 6})
    td, policy = env.reset(batch_size=[2]), DeepACOPolicy(n_ants={"train": 5}, start_node=3, **TINY)
    out = policy(td, env)
    assert (out["actions"][:, 0] == 3).all() and out["hidden"].shape == (2, 6, 6)
    scored = policy(td, env, actions=out["actions"], multistart=True)
    for key in ("reward", "log_likelihood"):
        torch.testing.assert_close(out[key], scored[key].view(5, 2).T)
    assert policy(td, env, "val", n_iterations=2)["actions"][:, 0].tolist() == [3, 3]
    # With one choice at each step, all ants walk alike.
    assert len(policy(td, env, top_k=1)["actions"].unique(dim=0)) <= 2


def test_an_env_given_first_is_no_object_of_the_stored_policy(tmp_path):
    save_policy(DeepACOPolicy(get_env("op"), n_ants=7, **TINY), path := tmp_path / "policy.safetensors")
    assert (load_policy(path).env_name, load_policy(path).n_ants["val"]) == ("op", 7)


def test_a_step_is_drawn_in_proportion_to_the_current_nodes_heat():
    env = get_env("tsp", generator_params={"num_loc": 4}, seed=0)
    policy, td = NARGNNPolicy(env=env, **TINY), env.reset(batch_size=[1])
    heat = policy.encode(td)[0][0].exp()
    chance = 1 / 4 * heat[2, 0] / heat[2, [0, 1, 3]].sum() * heat[0, 3] / heat[0, [1, 3]].sum()
    scored = policy(td, env, actions=torch.tensor([[2, 0, 3, 1]]))
    torch.testing.assert_close(scored["log_likelihood"][0].exp(), chance)


def test_the_colony_takes_and_refuses_what_any_policy_does():
    env = TSPEnv(generator_params={"num_loc": 5})
    policy, td = DeepACOPolicy(env, n_ants=2, n_iterations=1, **TINY), env.reset(batch_size=[2])
    out = policy(td, "tsp", "test")
    torch.testing.assert_close(out["reward"], env.get_reward(td, out["actions"]))
    with pytest.raises(InputError, match="reset state"):
        policy(env.generate(2), env, "test")
    with pytest.raises(InputError, match="n_iterations"):
        policy(td, env, "test", n_iterations=-1)


def test_only_neighbours_and_the_depot_are_in_the_graph():
    env = get_env("cvrp", generator_params={"num_loc": 12}, seed=0)
    td = env.reset(batch_size=[1])
    inside = NARGNNPolicy(env=env, k_sparse=3, **TINY).encode(td)[0][0] > -10
    nearest = torch.cdist(td["locs"][0, 1:], td["locs"][0, 1:]).argsort()[:, 1:4]
    assert inside[1:, 1:].equal(torch.zeros(12, 12, dtype=torch.bool).scatter(1, nearest, True))
    assert inside[1:, 0].all() and inside[0, 1:].all()


def test_pheromone_beats_as_many_ants_without_it():
    env = get_env("tsp", generator_params={"num_loc": 15}, seed=0)
    td = env.reset(batch_size=[8])
    heatmap = NARGNNPolicy(env=env, **TINY).inverse_distance(td)
    with_it, without = (AntColony(alpha=alpha).run(td, env, heatmap, 10, 25)[1].mean() for alpha in (1, 0))
    assert with_it > without


@pytest.mark.parametrize(
    ("name", "searches"), [("tsp", True), ("cvrp", True), ("op", False), ("spctsp", False)]
)
def test_it_trains_and_its_colony_returns_checked_solutions(name, searches, make_trainer):
    env = get_env(name, generator_params={"num_loc": 10}, seed=0)
    sizes = {"batch_size": 2, "train_data_size": 4, "val_data_size": 2}
    arguments = TINY | {"n_ants": 4, "n_iterations": 2}
    model = DeepACO(env, train_with_local_search=searches, policy_kwargs=arguments, **sizes)
    make_trainer(max_epochs=1).fit(model)
    assert model.policy.encoder.heatmap_generator.score.any()
    td = env.reset(batch_size=[3])
    out = model.policy(td, env, "test", return_actions=True)
    assert "log_likelihood" not in out
    torch.testing.assert_close(env.get_reward(td, out["actions"]), out["reward"])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: DeepACO(get_env("jssp")), "jssp has no such walk"),
        (lambda: DeepACOPolicy("op", aco_kwargs={"use_local_search": True, "use_nls": True}), "use_nls"),
        (lambda: DeepACOPolicy(aco_kwargs={"decay": 2}), "decay"),
        (lambda: DeepACOPolicy(act_fn="slu"), "act_fn"),
        (lambda: DeepACO(get_env("mdcpdp")), "no local search: set train_with_local_search=False"),
        (lambda: DeepACO(get_env("svrp"), DeepACOPolicy("svrp", **TINY)), "svrp has no local search"),
        (lambda: DeepACOPolicy("svrp", aco_kwargs={"use_local_search": True}), "use_local_search out of"),
        (lambda: DeepACO(get_env("tsp"), policy=NARGNNPolicy(**TINY)), "DeepACOPolicy"),
        (lambda: DeepACOPolicy(aco_kwargs={"alfa": 1}), "did you mean 'alpha'"),
        (lambda: DeepACOPolicy(n_ants={"training": 3}), "did you mean 'train'"),
    ],
)
def test_what_cannot_work_is_refused_at_construction(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_an_envs_own_local_search_is_accepted_without_being_run():
    class Own(TSPEnv):
        def local_search(self, td, actions):
            raise AssertionError("nothing is solved yet")

    for env in (Own(), get_env("mtsp", cost_type="sum")):
        assert DeepACO(env, policy_kwargs=TINY).policy.aco_kwargs["use_local_search"]
