"""The three problems on an adjacency matrix."""

from itertools import combinations, product

import pytest
import torch

from rl4co_like.envs.graph import GraphColoringEnv, MaxCutEnv, MISEnv
from rl4co_like.errors import InputError, InvalidSolutionError

ENVS = [MISEnv, MaxCutEnv, GraphColoringEnv]
TRIANGLE = [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
PATH = [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]]


def tiny(env_class, seed, num_nodes=6, **arguments):
    env = env_class(
        generator_params={"num_nodes": num_nodes, "edge_probability": 0.5, **arguments}, seed=seed
    )
    start = env.reset(batch_size=[1])
    matrix = start["adjacency"][0].tolist()
    return env, start, {(i, j): matrix[i][j] for i, j in combinations(range(num_nodes), 2) if matrix[i][j]}


def neighbours(edges, node):
    return {i + j - node for i, j in edges if node in (i, j)}


@pytest.mark.parametrize("env_class", ENVS)
@pytest.mark.parametrize(
    ("adjacency", "cause"),
    [
        ([[0, 1], [0, 0]], "is not symmetric in instance 0, entry 0"),
        ([[0, 0], [0, 1]], "has a loop in instance 0, entry 1"),
        ([[0, 1, 0], [1, 0, 0]], r"has shape \[1, 2, 3\]"),
    ],
)
def test_bad_graphs(env_class, adjacency, cause, one):
    with pytest.raises(InputError, match=f"'adjacency' {cause}"):
        env_class().reset(one(adjacency=adjacency))


@pytest.mark.parametrize("env_class", [MISEnv, GraphColoringEnv])
def test_edge_weights_are_refused_where_they_mean_nothing(env_class, one):
    with pytest.raises(InputError, match="neither 0 nor 1"):
        env_class().reset(one(adjacency=[[0, 2], [2, 0]]))


@pytest.mark.parametrize(("env_class", "reward"), [(MISEnv, 1), (MaxCutEnv, 2), (GraphColoringEnv, -3)])
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64, torch.float64])
def test_a_triangle_in_any_dtype(env_class, reward, dtype, one, play):
    env, raw = env_class(), one(adjacency=torch.tensor(TRIANGLE).to(dtype))
    assert env.get_reward(raw, play(env, env.reset(raw))[1]).item() == reward


def test_the_mask_of_a_triangle_is_recomputed_from_its_colours(one, advance):
    env = GraphColoringEnv()
    for actions, mask in [([], [1, 1, 1]), ([1], [1, 0, 1]), ([1, 2], [1, 0, 0]), ([1, 2, 0], [1, 0, 0])]:
        state = advance(env, env.reset(one(adjacency=TRIANGLE)), actions)
        assert (
            state["action_mask"].tolist()
            == env.get_action_mask(state.exclude("action_mask")).tolist()
            == [mask]
        )
    assert state["colors"].tolist() == [[2, 0, 1]]


def test_erdos_renyi_graphs_have_their_density():
    adjacency = MISEnv(generator_params={"edge_probability": 0.3}, seed=0).generate(64)["adjacency"]
    assert adjacency.sum() / (64 * 50 * 49) == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize("count", [1, 2, 3, 30])
def test_barabasi_albert_nodes_each_bring_their_edges(count):
    arguments = {"num_nodes": count, "graph_type": "barabasi_albert", "edges_per_node": 2}
    adjacency = MISEnv(generator_params=arguments, seed=0).reset(batch_size=[4])["adjacency"]
    assert adjacency.tril().sum(-1).tolist() == [[min(node, 2) for node in range(count)]] * 4


def test_barabasi_albert_nodes_attach_in_proportion_to_degree():
    arguments = {"num_nodes": 4, "graph_type": "barabasi_albert", "edges_per_node": 1}
    adjacency = MISEnv(generator_params=arguments, seed=0).generate(4000)["adjacency"]
    # Three nodes are a path, whose middle holds half of all degree. Joining it makes a star.
    assert (adjacency.sum(-1).amax(-1) == 3).float().mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    "arguments",
    [
        {"graph_type": "barabasi"},
        {"edge_probability": 1.5},
        {"edges_per_node": 2},
        {"edge_probability": 0.5, "graph_type": "barabasi_albert"},
        {"min_weight": -1},
        {"max_weight": 0.5},
    ],
)
def test_bad_generator_arguments(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        MISEnv(generator_params=arguments)


@pytest.mark.parametrize("seed", range(6))
def test_the_mask_gives_all_maximal_independent_sets_and_so_the_best(seed, all_solutions):
    env, start, edges = tiny(MISEnv, seed, 7, min_weight=seed % 2)
    weights = start.get("node_weights", torch.ones(1, 7))[0].tolist()
    subsets = [set(each) for size in range(8) for each in combinations(range(7), size)]
    independent = [each for each in subsets if not any({i, j} <= each for i, j in edges)]
    maximal = {frozenset(each) for each in independent if not any(each < other for other in independent)}
    states, actions = all_solutions(env, start)
    assert set(map(frozenset, actions.tolist())) == maximal
    best = max(sum(weights[node] for node in each) for each in independent)
    assert env.get_reward(states, actions).max().item() == pytest.approx(best)


def test_the_checker_accepts_exactly_the_independent_sets():
    env, start, edges = tiny(MISEnv, 0)
    for nodes in (each for size in range(5) for each in combinations(range(6), size)):
        actions = torch.tensor([nodes], dtype=torch.int64)
        if clashes := [pair for pair in combinations(nodes, 2) if pair in edges]:
            with pytest.raises(
                InvalidSolutionError, match="nodes {} and {} are adjacent".format(*clashes[0])
            ):
                env.get_reward(start, actions)
        else:
            assert env.get_reward(start, actions).item() == len(nodes)


@pytest.mark.parametrize("seed", range(3))
def test_the_greedy_independent_set_follows_residual_degrees(seed):
    env, start, edges = tiny(MISEnv, seed, 20, edge_probability=0.2)
    left = set(range(20))
    for node in env.greedy_solution(start)[0].tolist():
        assert node == min(sorted(left), key=lambda each: len(neighbours(edges, each) & left))
        left -= {node} | neighbours(edges, node)
    assert not left


@pytest.mark.parametrize("seed", range(8))
def test_a_maximum_cut_is_reached_from_every_first_node(seed, all_solutions):
    # Odd seeds have weights of both signs, and even ones have equal weights, and so many ties.
    env, start, edges = tiny(MaxCutEnv, seed, min_weight=(-1) ** seed)

    def cut(sides):
        return sum(weight for (i, j), weight in edges.items() if sides[i] != sides[j])

    states, actions = all_solutions(env, start)
    rewards = env.get_reward(states, actions)
    assert rewards.tolist() == pytest.approx(list(map(cut, env.sides_of(states, actions).tolist())), abs=1e-5)
    best = max(map(cut, product((0, 1), repeat=6)))
    assert [rewards[actions[:, 0] == node].max().item() for node in range(6)] == pytest.approx([best] * 6)


def test_the_greedy_cut_starts_at_the_heaviest_edge_and_follows_margins(one):
    env = MaxCutEnv()
    start = env.reset(one(adjacency=[[0, 4, 3, 0], [4, 0, 9, 0], [3, 9, 0, 2], [0, 0, 2, 0]]))
    actions = env.greedy_solution(start)
    assert actions.tolist() == [[1, 2, 3, 0]] and env.sides_of(start, actions).tolist() == [[1, 0, 1, 0]]
    assert env.get_reward(start, actions).item() == 15


@pytest.mark.parametrize("seed", range(5))
def test_the_chromatic_number_is_reached_from_every_first_node(seed, all_solutions):
    env, start, edges = tiny(GraphColoringEnv, seed)

    def is_proper(colors):
        return all(colors[i] != colors[j] for i, j in edges)

    states, actions = all_solutions(env, start)
    colorings, rewards = env.colors_of(states, actions).tolist(), env.get_reward(states, actions)
    assert all(map(is_proper, colorings)) and rewards.tolist() == [-len(set(each)) for each in colorings]
    fewest = next(count for count in range(1, 7) if any(map(is_proper, product(range(count), repeat=6))))
    assert [rewards[actions[:, 0] == node].max().item() for node in range(6)] == [-fewest] * 6


@pytest.mark.parametrize("seed", range(3))
def test_the_greedy_colouring_is_dsatur(seed):
    env, start, edges = tiny(GraphColoringEnv, seed, 16)
    actions, colors = env.greedy_solution(start), {}

    def seen(node):
        return {colors[other] for other in neighbours(edges, node) & colors.keys()}

    for node in actions[0].tolist():
        left = set(range(16)) - colors.keys()
        assert node == max(
            sorted(left), key=lambda each: (len(seen(each)), len(neighbours(edges, each) & left))
        )
        colors[node] = min(set(range(16)) - seen(node))
    assert env.colors_of(start, actions)[0].tolist() == [colors[node] for node in range(16)]


@pytest.mark.parametrize(
    ("colors", "fault"),
    [([0, 1, 1, 0], "nodes 1 and 2 are adjacent, but both have colour 1"), ([0, 1, -1, 0], "node 2 has no")],
)
def test_the_checker_does_not_trust_the_derived_colours(colors, fault, one, monkeypatch):
    monkeypatch.setattr(GraphColoringEnv, "colors_of", lambda td, actions: torch.tensor([colors]))
    with pytest.raises(InvalidSolutionError, match=fault):
        GraphColoringEnv.check_solution_validity(one(adjacency=PATH), torch.arange(4)[None])


def test_a_range_of_edge_probabilities_gives_each_graph_its_own():
    adjacency = MISEnv(num_nodes=100, edge_probability=[0.2, 0.6], seed=0).generate(64)["adjacency"]
    density = adjacency.sum((1, 2)) / (100 * 99)
    assert 0.17 < density.min() < 0.25 and 0.55 < density.max() < 0.63
