import gc
import random

import pytest
import torch
from tensordict import TensorDict
from torchrl.collectors import Collector
from torchrl.data import PrioritizedSampler, SamplerWithoutReplacement
from torchrl.envs import Compose, ObservationNorm, RewardScaling, StepCounter, TransformedEnv

from rl4co_like.envs import CVRPEnv, ImprovementEnvBase, RL4COEnvBase, TSPEnv, env_names, get_env_class
from rl4co_like.episodes import EpisodeStore
from rl4co_like.errors import InputError, InvalidSolutionError
from rl4co_like.models import AttentionModelPolicy

NAMES = [name for name in env_names() if get_env_class(name).__module__.startswith("rl4co_like.")]


def real(steps):
    return steps[~steps["done"].squeeze(-1)]


@pytest.mark.parametrize("name", NAMES)
def test_every_env_is_read_back_as_it_was_played(name, live, assert_same, tmp_path):
    env_class = get_env_class(name)
    limit = {"max_steps": 4} if issubclass(env_class, ImprovementEnvBase) else {}
    env = env_class(generator_params=env_class.size_arguments(4), seed=1, **limit)
    store, played = EpisodeStore(env, 1000), []
    for _ in range(2):
        start = env.reset(batch_size=3)
        played.append(live(env, start))
        store.add(start, played[-1]["action"])
    store.save(tmp_path / "store")
    store = EpisodeStore.load(tmp_path / "store", env, directory=tmp_path)
    assert_same(store.transitions()[:], torch.cat([real(steps) for steps in played]))
    assert_same(store.episodes()[3:], played[1])
    first, actions = store.solutions([0, 1, 2])
    assert_same(first, played[0][:, 0].exclude("action", "next"))
    assert actions.equal(played[0]["action"])


def test_samples_are_live_transitions_and_episodes(env, live, assert_same):
    instances = env.generate(6).apply(lambda value: value.double())
    steps, store = live(env, env.reset(instances)), EpisodeStore(env, 100)
    store.add(instances, env.pad_actions(steps["action"], 20).short())
    assert len(store) == len(real(steps)) < steps.numel() and store.num_episodes == 6
    sample = store.sample(200)
    assert sample["locs"].dtype == torch.float64 and len(sample["collector", "traj_ids"].unique()) == 6
    assert_same(sample, env.step(sample.exclude("next", "collector")))
    episodes = store.sample_episodes(40)
    assert_same(episodes, steps[episodes["collector", "traj_ids"][:, 0], : episodes.shape[1]])
    assert episodes["collector", "mask"].equal(~episodes["done"].squeeze(-1))


def test_a_policy_s_many_starts_and_a_solver_s_tours():
    env = TSPEnv(generator_params={"num_loc": 5}, seed=0)
    td, store = env.reset(batch_size=2), EpisodeStore(env, 100)
    policy = AttentionModelPolicy(env=env, embed_dim=16, num_heads=2, num_encoder_layers=1)
    with torch.no_grad():
        out = policy(td, env, decode_type="multistart_greedy", num_starts=3)
    tours, costs = env.solve(td, max_runtime=0.01)
    store.add(td, out["actions"])
    store.add(td, tours)
    returns = store.episodes()[:]["next", "reward"].sum((1, 2))
    torch.testing.assert_close(returns, torch.cat([out["reward"], -costs]))


def test_instances_are_stored_once_per_episode():
    env = TSPEnv(generator_params={"num_loc": 100}, seed=0)
    store = EpisodeStore(env, 1000, max_episodes=10)
    store.add(env.generate(10), torch.arange(100).expand(10, -1))
    coordinates_per_step = 1000 * 100 * 2 * 4
    assert 1000 * 100 < store.nbytes < coordinates_per_step / 4


@pytest.mark.parametrize("on_disk", [False, True])
def test_an_entry_that_changes_only_later_is_exact(on_disk, tmp_path):
    env = TSPEnv(generator_params={"num_loc": 3}, seed=0)
    store = EpisodeStore(env, 7, directory=tmp_path if on_disk else None)
    # Tours that begin at city 0 leave `first_node` as the reset set it.
    for tour in ([0, 1, 2], [0, 2, 1], [0, 1, 2], [2, 0, 1]):
        store.add(env.generate(1), [tour])
    assert store.transitions()[:]["next", "first_node"].tolist() == [0, 0, 0, 2, 2, 2]
    assert store.transitions()[:]["first_node"].tolist() == [0, 0, 0, 0, 2, 2]


@pytest.mark.parametrize(("capacity", "max_episodes"), [(10, 10), (23, 100), (40, 3), (31, 4)])
def test_a_full_store_keeps_the_newest_whole_episodes(capacity, max_episodes, env, live, assert_same):
    store, kept, draw = EpisodeStore(env, capacity, max_episodes=max_episodes), [], random.Random(capacity)
    for _ in range(12):
        start = env.reset(batch_size=draw.choice([1, 1, 2, 3, 7]))
        steps = live(env, start)
        store.add(start, steps["action"])
        kept += [real(episode) for episode in steps]
        while len(kept) > max_episodes or sum(map(len, kept)) > capacity:
            kept.pop(0)
        assert store.num_episodes == len(kept)
        assert_same(store.transitions()[:], torch.cat(kept))
        assert_same(real(store.episodes()[:]), torch.cat(kept))


def test_the_files_of_a_mapped_store_last_as_long_as_it_does(env, tmp_path):
    store, start = EpisodeStore(env, 10_000, directory=tmp_path), env.reset(batch_size=2)
    store.add(start, env.greedy_solution(start))
    assert sum(path.stat().st_size for path in tmp_path.glob("*/*")) == store.nbytes
    del store
    gc.collect()
    assert not list(tmp_path.iterdir())


def collect(env, frames, count):
    def policy(td):
        return env.rand_action(td).set("logits", td["action_mask"].float())

    collector = Collector(env, policy, frames_per_batch=frames, total_frames=count * frames)
    batches = [batch.clone() for batch in collector]
    collector.shutdown()
    return batches


@pytest.mark.parametrize("batch_size", [[], [3]])
def test_a_collector_s_episodes_are_joined_across_batches(batch_size, assert_same):
    env = CVRPEnv(generator_params={"num_loc": 5, "capacity": 12}, batch_size=batch_size, seed=0)
    store, batches = EpisodeStore(env, 500), collect(env, 6, 12)
    added = sum(store.extend(batch) for batch in batches)
    steps = torch.cat(batches, -1).reshape(-1).exclude("logits")
    ended = steps["collector", "traj_ids"][steps["next", "done"].squeeze(-1)]
    assert added == store.num_episodes == len(ended) > 5
    expected = [steps[steps["collector", "traj_ids"] == number] for number in ended]
    by_instance = {episode["locs"][0].sum().item(): episode for episode in expected}
    for episode in store.episodes()[:]:
        assert_same(real(episode), by_instance.pop(episode["locs"][0].sum().item()))


def test_a_gap_between_batches_is_refused_and_changes_nothing(env):
    store, batches = EpisodeStore(env, 100), collect(env, 2, 5)
    store.extend(batches[0])
    with pytest.raises(InputError, match=r"episode 0: .* not what the step before left"):
        store.extend(batches[2])
    assert sum(store.extend(batch) for batch in batches[1:]) == 1
    store.drop_unfinished()
    assert sum(store.extend(batch) for batch in collect(env, 2, 5)) == 1


def test_padding_of_rollouts_is_left_out(live, assert_same):
    env = CVRPEnv(generator_params={"num_loc": 5, "capacity": 12}, batch_size=[6], seed=0)
    rolled = env.rollout(50, break_when_any_done=False, break_when_all_done=True)
    is_real = rolled["next", "done"].squeeze(-1).cumsum(-1) <= 1
    stepped, store, copy = live(env, env.reset()), EpisodeStore(env, 200), EpisodeStore(env, 200)
    assert not is_real.all() and store.extend(rolled) == 6 and store.extend(stepped) == 6
    assert_same(store.transitions()[:], torch.cat([rolled[is_real], real(stepped)]))
    copy.extend(store.episodes()[:])
    assert_same(copy.transitions()[:], store.transitions()[:])


def test_truncated_episodes_keep_their_flags(env, assert_same):
    steps = TransformedEnv(env, StepCounter(3)).rollout(8, break_when_any_done=False)
    store = EpisodeStore(env, 100)
    assert store.extend(steps) == 2
    assert_same(store.transitions()[:], steps[:6])


def test_a_transform_gives_what_it_gives_live(env, assert_same):
    def transform():
        return Compose(ObservationNorm(1.0, 2.0, ["demand"], ["scaled"]), RewardScaling(0.0, 10.0))

    steps = TransformedEnv(env, transform()).rollout(20)
    store = EpisodeStore(env, 100, transform=transform())
    store.add(steps[:1].exclude("scaled"), steps["action"][None])
    for _ in range(2):
        assert_same(store.sample_episodes(1)[0], steps)
    assert_same(store.transitions()[:], steps)
    assert "scaled" not in store.solutions()[0]


def test_the_env_s_own_transform_applies_once_however_episodes_arrive(assert_same):
    sizes = {"num_loc": 4, "max_loc": 100.0}
    env = TSPEnv(generator_params=sizes, transform=["normalize_coordinates", "random_symmetry"], seed=0)
    steps, store = env.transform().rollout(10), EpisodeStore(env, 100)
    store.extend(steps)
    store.add(steps[:1], steps["action"][None])
    assert_same(store.episodes()[:], torch.stack([steps, steps]))
    assert store.sample(5)["locs"].max() < 1.001 < store.solutions()[0]["locs"].max()


def test_a_store_takes_the_transformed_env(assert_same, tmp_path):
    env = TSPEnv(generator_params={"num_loc": 4, "max_loc": 100.0}, transform="normalize_coordinates")
    live = env.transform()
    steps, store = live.rollout(10), EpisodeStore(live, 100)
    store.extend(steps)
    store.save(tmp_path / "store")
    assert_same(EpisodeStore.load(tmp_path / "store", live).transitions()[:], steps)
    with pytest.raises(InputError, match="would be lost"):
        EpisodeStore(live.append_transform(RewardScaling(0.0, 10.0)), 100)


@pytest.mark.parametrize("order", [("add", "live", "plain"), ("live", "add", "plain")])
def test_episodes_with_and_without_a_drawn_symmetry_mix(order):
    env = TSPEnv(generator_params={"num_loc": 4}, transform="random_symmetry", seed=0)
    store, played = EpisodeStore(env, 100), []
    for way in order:
        steps = (env.transform() if way == "live" else env).rollout(10)
        store.add(steps[:1], steps["action"][None]) if way == "add" else store.extend(steps)
        played.append(env.preprocessing.original(steps)["locs"])
    episodes = store.episodes()[:]
    locs, raw = episodes["locs"], episodes["untransformed_locs"]
    assert raw.equal(torch.stack(played)) and (episodes["next", "locs"] == locs[:, :1]).all()
    torch.testing.assert_close(torch.cdist(locs, locs), torch.cdist(raw, raw))
    assert ("symmetry" in store.solutions()[0]) == (order[0] == "live")


def test_a_transform_written_for_buffers_is_applied_as_it_is(env):
    start, transform = env.reset(batch_size=1), ObservationNorm(0.0, 2.0, in_keys=[("next", "locs")])
    store = EpisodeStore(env, 100, transform=transform)
    store.add(start, env.greedy_solution(start))
    sample = store.sample(3)
    assert (sample["locs"] == start["locs"]).all() and sample["next", "locs"].equal(2 * sample["locs"])


def test_torchrl_s_samplers_serve(env):
    store, start = EpisodeStore(env, 100), env.reset(batch_size=5)
    epoch = store.episodes(sampler=SamplerWithoutReplacement(), batch_size=2)
    store.add(start, env.greedy_solution(start))
    numbers = torch.cat([batch["collector", "traj_ids"][:, 0] for batch in epoch])
    assert sorted(numbers.tolist()) == [0, 1, 2, 3, 4]
    draws = [store.transitions(generator=torch.Generator().manual_seed(1)).sample(9) for _ in range(2)]
    assert draws[0]["action"].equal(draws[1]["action"])
    with pytest.raises(InputError, match="priorities"):
        store.transitions(sampler=object.__new__(PrioritizedSampler))  # Its constructor needs C++ parts.
    with pytest.raises(InputError, match="only reads"):
        store.transitions().extend(draws[0])
    with pytest.raises(IndexError, match="outside the 5 items"):
        epoch[5]


class Countdown(RL4COEnvBase):
    """Written RL4CO's way, in place, with a nested entry and a Python object."""

    def _reset(self, td, batch_size):
        td["action_mask"] = torch.ones(*batch_size, 2, dtype=torch.bool)
        return td.set_non_tensor("note", {"any": "thing"})

    def _step(self, td):
        td["clock", "left"].sub_(1).clamp_(min=0)
        return td.set("done", td["clock", "left"] == 0)


def test_nested_entries_are_stored_and_python_objects_must_be_excluded(tmp_path):
    env, actions = Countdown(), torch.ones(2, 3, dtype=torch.int64)
    clock = {"left": torch.tensor([1, 3], dtype=torch.int8), "size": torch.ones(2, dtype=torch.bfloat16)}
    instances = TensorDict({"clock": clock}, [2])
    with pytest.raises(InputError, match="'note' holds Python objects"):
        EpisodeStore(env, 10).add(instances, actions)
    store = EpisodeStore(env, 10, exclude=["note"])
    store.add(instances, actions)
    store.save(tmp_path / "store")
    steps = EpisodeStore.load(tmp_path / "store", env).transitions()[:]
    assert steps["clock", "left"].tolist() == [1, 3, 2, 1]
    assert steps["next", "clock", "left"].tolist() == [0, 2, 1, 0]
    assert steps["next", "clock", "size"].dtype == torch.bfloat16


def test_bad_input_is_refused_and_changes_nothing(assert_same):
    env = TSPEnv(generator_params={"num_loc": 3}, seed=0)
    store, td = EpisodeStore(env, 4), env.generate(1)
    with pytest.raises(InputError, match="no finished episode"):
        store.sample(1)
    store.add(td, [[0, 1, 2]])
    before, other = (
        store.transitions()[:],
        lambda size: TensorDict(locs=torch.rand(1, size, 2), batch_size=[1]),
    )
    for instances, actions, error, message in [
        (td, [[0, 1, 1]], InvalidSolutionError, "row 0: action 1 is not allowed at step 2"),
        (td, [[0, 1, 7]], InvalidSolutionError, "action 7 is not allowed"),
        (td, [[0, 1]], InvalidSolutionError, "end before the episode"),
        (td, [[0.0, 1.0, 2.0]], InputError, "actions must be integers"),
        (other(2), [[0, 1]], InputError, r"'action_mask' is bool \[2\] here, but bool \[3\]"),
        (other(5), [[0, 1, 2, 3, 4]], InputError, "5 steps, but the store's capacity is 4"),
        (td.double(), [[0, 1, 2]], InputError, "'locs' is float64"),
    ]:
        with pytest.raises(error, match=message):
            store.add(instances, actions)
    with pytest.raises(InputError, match="has no 'action'"):
        store.extend(td)
    assert_same(store.transitions()[:], before)
    for arguments, message in [
        ({"capacity": 0}, "capacity"),
        ({"capacity": 1, "transform": abs}, "Transform"),
    ]:
        with pytest.raises(InputError, match=message):
            EpisodeStore(env, **arguments)
