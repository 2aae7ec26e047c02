"""Tiny tours from depots whose answers can be worked out on paper, and bad input."""

import pytest
import torch

from rl4co_like.envs import ATSPEnv, MDCPDPEnv, MTSPEnv, OPEnv, PCTSPEnv, PDPEnv, SPCTSPEnv, SVRPEnv
from rl4co_like.errors import InputError, InvalidSolutionError
from rl4co_like.models.policies.edge_attention import EdgeAttentionPolicy


def cost(env, instance, *actions):
    return -env.get_reward(instance, torch.tensor([actions])).item()


def legal(state):
    return state["action_mask"][0].nonzero().flatten().tolist()


def on_a_line(*positions):
    return [[x, 0] for x in positions]


@pytest.mark.parametrize(("cost_type", "expected"), [("minmax", 10), ("sum", 12)])
def test_mtsp_costs_depend_on_neither_order_nor_padding_nor_the_batch(one, cost_type, expected):
    env, instance = MTSPEnv(cost_type=cost_type), one(locs=[[0, 0], [3, 4], [0, 1]], num_agents=2)
    batch = torch.cat([instance, instance, one(locs=[[0, 0], [9, 9], [5, 1]], num_agents=1)])
    actions = torch.tensor([[1, 0, 2, 0, 0], [2, 0, 1, 0, 0], [1, 2, 0, 0, 0]])
    assert env.get_reward(env.reset(batch), actions)[:2].tolist() == [-expected] * 2
    assert cost(env, instance, 1, 0, 2) == expected


def test_pctsp_pays_for_the_tour_and_the_skipped_node(one):
    instance = one(depot=[0, 0], locs=[[3, 4], [1, 1]], deterministic_prize=[1, 1], penalty=[5, 2])
    assert cost(PCTSPEnv(), instance, 1, 0) == 12


def test_the_required_prize_is_the_instances_or_else_the_generators(one, advance):
    instance = one(depot=[0, 0], locs=on_a_line(1, 2, 3), deterministic_prize=[0.7, 1.4, 1], penalty=[0] * 3)
    env = PCTSPEnv(generator_params={"prize_required": 2.1})
    assert legal(advance(env, env.reset(instance), [2])) == [1, 3]
    # In float32 these two prizes add up to a little less than 2.1.
    assert legal(advance(env, env.reset(instance), [2, 1])) == [0, 3] and cost(env, instance, 2, 1) == 4
    with pytest.raises(InvalidSolutionError, match=r"collects 1.4, below the required prize of 2.1"):
        cost(env, instance, 2, 0)
    assert cost(env, instance.set("prize_required", torch.tensor([1])), 2, 0) == 4


def test_one_unit_of_a_whole_prize_is_never_forgiven(one, advance):
    prizes, env = [10**9 - 1, 1, 1], PCTSPEnv(generator_params={"prize_required": 10**9})
    start = env.reset(one(depot=[0, 0], locs=on_a_line(1, 2, 3), deterministic_prize=prizes, penalty=[0] * 3))
    assert 0 not in legal(advance(env, start, [1])) and 0 in legal(advance(env, start, [1, 2]))


def test_stochastic_prizes_are_up_to_twice_their_expectation():
    env = SPCTSPEnv(generator_params={"num_loc": 100}, seed=0)
    instances = env.generate(200)
    ratio = instances["stochastic_prize"] / instances["deterministic_prize"]
    assert ratio.min() >= 0 and 1.99 < ratio.max() <= 2 and ratio.mean() == pytest.approx(1, abs=0.02)
    assert env.is_stochastic and not PCTSPEnv.is_stochastic
    expected = env.reset(env.expected_instances(instances))
    assert expected["real_prize"][:, 1:].equal(instances["deterministic_prize"])
    assert (env.expected_instances(env.reset(instances)) == expected).all()


def test_unrevealed_prizes_change_neither_features_nor_the_policy(advance):
    env = SPCTSPEnv(generator_params={"num_loc": 12}, seed=0)
    instance, tour = env.generate(1), list(range(1, 13))
    changed = instance.clone()
    changed["stochastic_prize"][:, 2:] += 0.5
    starts = [env.reset(each) for each in (instance, changed)]
    assert torch.equal(*map(env.features.nodes, starts))
    for read in (env.features.scalars, env.greedy_priorities):
        assert torch.equal(*(read(advance(env, start, tour[:2])) for start in starts))
    policy = EdgeAttentionPolicy(env, embed_dim=16, num_encoder_layers=1).eval()
    options = {"actions": torch.tensor([[*tour, 0]]), "return_sum_log_likelihood": False}
    first, second = (policy(start, env, **options)["log_likelihood"][0] for start in starts)
    assert first[:3].equal(second[:3]) and first[3] != second[3]


def test_pdp_on_a_line(one, all_solutions):
    env = PDPEnv()
    start = env.reset(one(depot=[0, 0], locs=on_a_line(1, 2, 3, 4)))
    states, actions = all_solutions(env, start)
    assert len(actions) == 6 and env.get_reward(states, actions).max() == -8
    assert env.get_num_starts(start) == 2 and env.select_start_nodes(start, 4).tolist() == [1, 2, 1, 2]
    with pytest.raises(InvalidSolutionError, match="node 2 is visited after the tour has ended"):
        cost(env, start, 1, 0, 2, 4, 3)
    with pytest.raises(InvalidSolutionError, match="delivery 4 comes before its pickup, node 2"):
        cost(env, start, 1, 4, 2, 3)


def test_pdp_can_be_made_to_name_the_depot_first_and_rounds_its_size_up(advance):
    env = PDPEnv(generator_params={"num_loc": 3}, force_start_at_depot=True)
    start = env.reset(batch_size=[1])
    assert env.generator.num_loc == 4 and legal(start) == [0] and legal(advance(env, start, [0])) == [1, 2]


@pytest.mark.parametrize(("budget", "starts"), [(2, [1, 1]), (0.9, [0, 0]), (3, [1, 2])])
def test_op_starts_only_within_reach_and_at_the_depot_only_if_it_must(one, budget, starts):
    env = OPEnv()
    start = env.reset(one(depot=[0, 0], locs=on_a_line(0.5, 1.5), prize=[1, 1], max_length=budget))
    assert env.select_start_nodes(start, 2).tolist() == starts and env.get_num_starts(start) == len(
        set(starts)
    )


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_op_allows_an_exact_fit_over_many_legs_at_any_scale(one, scale):
    env, tour = OPEnv(), list(range(1, 301))
    instance = one(depot=[0, 0], locs=on_a_line(*(0.1 * scale * x for x in tour)), prize=[10**9 + 1] * 300)
    exact, short = (instance.copy().set("max_length", torch.tensor([b * scale * 1.0])) for b in (60, 59.999))
    assert env.greedy_solution(env.reset(exact)).tolist() == [[*tour, 0]]
    assert cost(env, exact, *tour) == -300 * (10**9 + 1)
    assert 300 not in legal(env.reset(short))
    with pytest.raises(InvalidSolutionError, match="above the budget"):
        cost(env, short, *tour)


def test_op_prize_types():
    const, unif, dist = (OPEnv(prize_type=kind, seed=0).generate(50) for kind in ("const", "unif", "dist"))
    assert (const["prize"] == 1).all()
    assert (unif["prize"] * 100).round().unique().tolist() == list(range(1, 101))
    outwards = (dist["locs"] - dist["depot"][:, None]).norm(dim=-1).argsort(-1)
    assert (dist["prize"].gather(-1, outwards).diff() >= 0).all() and (dist["prize"].amax(-1) == 1).all()
    scaled = OPEnv(generator_params={"min_prize": 5, "max_prize": 9}, prize_type="const").generate(5)["prize"]
    assert scaled.min() >= 5 and scaled.max() <= 9 and scaled.std() > 0


def test_op_draws_one_of_several_prize_types_for_each_batch():
    env = OPEnv(generator_params={"prize_type": ["const", "unif"]}, seed=0)
    are_constant = [(env.generate(4)["prize"] == 1).all(-1) for _ in range(20)]
    assert {int(each.sum()) for each in are_constant} == {0, 4}


def test_svrp_strands_no_customer_when_levels_do_not_rise(one, advance, all_solutions):
    env = SVRPEnv(allow_idle=True)
    start = env.reset(one(depot=[0, 0], locs=on_a_line(1, 2), techs=[[2], [9], [1]], skills=[[1], [5]]))
    assert legal(start) == [0, 1] and legal(advance(env, start, [0, 1])) == [2]
    states, actions = all_solutions(env, start)
    assert sorted((-env.get_reward(states, actions)).tolist()) == [8, 8, 10, 14]


def test_by_default_a_technician_who_can_serve_must(one):
    env = SVRPEnv()
    start = env.reset(one(depot=[0, 0], locs=on_a_line(1, 2), techs=[[2], [3], [9]], skills=[[1], [5]]))
    assert legal(start) == [1] and cost(env, start, 1, 0, 0, 2) == 14 and cost(env, start, 0, 0, 1, 2) == 12
    with pytest.raises(InvalidSolutionError, match="node 2 needs a skill of 5, but technician 1 has 3"):
        cost(env, start, 1, 0, 2)


@pytest.mark.parametrize(
    ("actions", "fault"),
    [
        ([2, 4, 3, 5], "node 2 is served before any depot"),
        ([0, 2, 4, 0, 3, 5], "depot 0 has 2 routes"),
        ([0, 2, 4, 1, 3, 5], "the route of depot 0 is closed at depot 1"),
        ([0, 2, 0, 1, 4, 3, 5], "the parcel from node 2 is delivered by another vehicle"),
        ([0, 2, 3, 4, 5], "at node 3 the vehicle of depot 0 carries 2 parcels, above its capacity of 1"),
    ],
)
def test_mdcpdp_names_the_broken_rule(one, actions, fault):
    instance = one(depot=on_a_line(0, 9), locs=on_a_line(1, 2, 3, 4), capacity=[1, 2], lateness_weight=[1])
    with pytest.raises(InvalidSolutionError, match=fault):
        cost(MDCPDPEnv(), instance, *actions)


def test_a_random_start_is_one_depot_drawn_from_the_envs_stream():
    first, second = (MDCPDPEnv(start_mode="random", seed=1).reset(batch_size=[64]) for _ in range(2))
    mask = first["action_mask"]
    assert (mask.sum(-1) == 1).all() and mask[:, :5].any(0).all() and mask.equal(second["action_mask"])
    depots = MDCPDPEnv(generator_params={"depot_mode": "single"}).generate(3)["depot"]
    assert depots.shape == (3, 5, 2) and (depots == depots[:, :1]).all()


@pytest.mark.parametrize(
    ("env_class", "key", "change", "cause"),
    [
        (OPEnv, "max_length", torch.neg, "negative"),
        (OPEnv, "prize", lambda value: value[:, 1:], "shape"),
        (PCTSPEnv, "penalty", torch.neg, "negative"),
        (SPCTSPEnv, "stochastic_prize", torch.neg, "negative"),
        (PDPEnv, "locs", lambda value: value[:, 1:], "pairs"),
        (MTSPEnv, "num_agents", torch.zeros_like, "below 1"),
        (MTSPEnv, "num_agents", lambda value: value + 0.5, "not whole"),
        (SVRPEnv, "skills", lambda value: value + 10, "above the level"),
        (SVRPEnv, "techs", lambda value: value[:, 1:], "2 rows, but tech_costs has 3"),
        (MDCPDPEnv, "capacity", torch.zeros_like, "below 1"),
        (MDCPDPEnv, "lateness_weight", lambda value: value + 1, "above 1"),
        (MDCPDPEnv, "depot", lambda value: value[:, 1:], "shape"),
    ],
)
def test_bad_instances_are_refused_with_the_cause(env_class, key, change, cause):
    env = env_class(seed=0)
    instances = env.generate(2)
    with pytest.raises(InputError, match=f"{key}.*{cause}"):
        env.reset(instances.copy().set(key, change(instances[key])))
    with pytest.raises(InputError, match=f"missing key '{key}'"):
        env.reset(instances.exclude(key))


@pytest.mark.parametrize(
    ("env_class", "generator_params", "arguments"),
    [
        (ATSPEnv, {"structures": ["euclid"]}, {}),
        (ATSPEnv, {"structures": []}, {}),
        (ATSPEnv, {"min_dist": -1}, {}),
        (OPEnv, {"max_length": [3, 2]}, {}),
        (OPEnv, {}, {"prize_type": "constant"}),
        (PCTSPEnv, {"prize_required": -1}, {}),
        (PDPEnv, {}, {"force_start_at_depot": "no"}),
        (MTSPEnv, {"min_num_agents": 6}, {}),
        (MTSPEnv, {}, {"cost_type": "max"}),
        (SVRPEnv, {"tech_costs": []}, {}),
        (MDCPDPEnv, {"min_capacity": 0}, {}),
        (MDCPDPEnv, {"max_lateness_weight": 2}, {}),
        (MDCPDPEnv, {}, {"problem_mode": "closed"}),
    ],
)
def test_bad_arguments_are_named(env_class, generator_params, arguments):
    with pytest.raises(InputError, match=next(iter(generator_params | arguments))):
        env_class(generator_params=generator_params, **arguments)


@pytest.mark.parametrize("env_class", [ATSPEnv, OPEnv, PCTSPEnv, PDPEnv, MTSPEnv, SVRPEnv, MDCPDPEnv])
def test_a_range_of_sizes_draws_one_per_call(env_class):
    env = env_class(generator_params={"num_loc": [4, 6]}, seed=0)
    sizes = {env.generate(2)["cost_matrix" if env.name == "atsp" else "locs"].shape[1] for _ in range(20)}
    assert {4, 6} <= sizes <= {4, 5, 6}


@pytest.mark.parametrize(("allow_idle", "starts"), [(False, [1, 2]), (True, [0, 1, 2])])
def test_multistart_may_leave_the_first_technician_idle(one, allow_idle, starts):
    env = SVRPEnv(allow_idle=allow_idle)
    start = env.reset(one(depot=[0, 0], locs=[[1, 0], [2, 0]], techs=[[1], [2], [3]], skills=[[1], [1]]))
    assert env.select_start_nodes(start, env.get_num_starts(start)).tolist() == starts
