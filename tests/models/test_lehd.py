import numpy as np
import pytest
import torch

from rl4co_like.envs import get_env
from rl4co_like.errors import InputError
from rl4co_like.models import LEHD, LEHDPolicy
from rl4co_like.models.policies.routing.lehd.pieces import draw_piece, next_nodes, to_subproblems, to_walk
from rl4co_like.models.policies.weights import load_policy, save_policy

SMALL = {"embed_dim": 16, "num_decoder_layers": 1, "num_heads": 2, "feedforward_hidden": 16}
pytestmark = pytest.mark.parametrize("problem", ["tsp", "cvrp"])


def make(problem, size=12, count=6, **arguments):
    torch.manual_seed(0)
    env = get_env(problem, generator_params={"num_loc": size}, seed=0)
    return env, env.reset(batch_size=[count]), LEHDPolicy(env, **SMALL | arguments).eval()


def test_a_piece_keeps_the_solution_and_its_own_steps_are_legal(problem):
    env, td, policy = make(problem)
    actions, random = env.greedy_solution(td), np.random.default_rng(0)
    for row in list(range(len(td))) * 10:
        walk = to_walk(actions[row].numpy(), policy.has_depot)
        piece = draw_piece(walk, td["locs"][row].numpy(), policy.has_depot, 12, random)
        rewritten = env.get_reward(td[row : row + 1], torch.from_numpy(piece.walk[None, 1:]))
        assert rewritten.item() == pytest.approx(env.get_reward(td, actions)[row].item())
        edges = {frozenset(edge) for edge in zip(walk[:-1].tolist(), walk[1:].tolist(), strict=True)}
        assert all({piece.walk[piece.first], node} in edges for node in next_nodes(piece, policy.has_depot))
        part = to_subproblems(td, [row], [piece])
        for node in piece.inner:
            assert part.mask()[0, node]
            part = part.step(torch.tensor([node]))
        assert not part.remaining.any()


def test_reconstruction_improves_and_never_worsens(problem):
    env, td, policy = make(problem, size=20, num_neighbours=5)
    greedy, improved = policy(td, env, "test")["reward"], policy.improve(td, env, rounds=15)
    env.check_solution_validity(td, improved["actions"])
    assert (improved["reward"] >= greedy - 1e-5).all() and improved["reward"].mean() > greedy.mean() + 0.01


@pytest.mark.parametrize("size", [2, 3, 4])
def test_the_smallest_instances_are_solved(problem, size):
    env, td, policy = make(problem, size=size)
    env.check_solution_validity(td, policy.improve(td, env, rounds=5)["actions"])


def test_logits_depend_on_neither_scale_nor_place_nor_the_batch(problem):
    env, td, policy = make(problem)
    random, actions = np.random.default_rng(1), env.greedy_solution(td).numpy()
    walks = [to_walk(each, policy.has_depot) for each in actions]
    pieces = [
        draw_piece(walk, locs.numpy(), policy.has_depot, 8, random)
        for walk, locs in zip(walks, td["locs"], strict=True)
    ]
    part = to_subproblems(td, range(len(td)), pieces)
    logits = policy.decoder.logits(part)
    moved = policy.decoder.logits(part._replace(locs=part.locs * 64 + 8))
    alone = torch.cat([policy.decoder.logits(part.rows(slice(row, row + 1))) for row in range(len(td))])
    for other in (moved, alone):
        torch.testing.assert_close(other[part.mask()], logits[part.mask()], atol=1e-3, rtol=0)


def test_it_learns_from_given_labels_and_its_file_keeps_that(problem, tmp_path):
    env, td, policy = make(problem, size=10, count=128, embed_dim=32)
    instances = env.generate(32, seed=1)
    start = env.reset(instances)
    instances["actions"] = env.local_search(start, env.greedy_solution(start))
    untrained = policy(td, env, "test")["reward"].mean()
    model, optimizer = LEHD(env, policy, num_pieces=3), torch.optim.Adam(policy.parameters(), 5e-3)
    for _ in range(60):
        optimizer.zero_grad()
        model.training_outputs(instances, 0)["loss"].backward()
        optimizer.step()
    assert policy(td, env, "test")["reward"].mean() > 0.98 * untrained
    save_policy(policy, tmp_path / "lehd.safetensors")
    stored = load_policy(tmp_path / "lehd.safetensors")
    assert torch.equal(stored(td, env, "test")["actions"], policy.eval()(td, env, "test")["actions"])


def test_other_problems_are_refused(problem):
    with pytest.raises(InputError, match=r"cvrptw|atsp"):
        LEHDPolicy({"tsp": "atsp", "cvrp": "cvrptw"}[problem])
