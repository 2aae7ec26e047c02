"""The public layers against their formulas, and the attention policy with parts of a user's own."""

import copy
import inspect
import math
from importlib import import_module

import pytest
import torch
from torch import nn

from rl4co_like.envs import TSPEnv, get_env
from rl4co_like.errors import InputError
from rl4co_like.models import (
    AttentionModelPolicy,
    AutoregressivePolicy,
    ConstructivePolicy,
    EdgeAttentionPolicy,
    MatNetPolicy,
    NARGNNPolicy,
)
from rl4co_like.models.nn import (
    MLP,
    AttentionModelDecoder,
    AttentionModelEncoder,
    AutoregressiveDecoder,
    ContextEmbedding,
    EdgeBias,
    MultiHeadAttention,
    MultiHeadCrossAttention,
    Normalization,
    PointerAttention,
    PositionalEncoding,
    RandomEncoding,
    StaticEmbedding,
    TransformerFFN,
    scaled_dot_product_attention_simple,
)
from rl4co_like.utils.paths import PATHS


def kernels_behind(tensor):
    nodes, seen = [tensor.grad_fn], set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [parent for parent, _ in node.next_functions]
    names = ("RecordedSteps", "Attention", "InstanceNorm")
    return {name for name in names if any(node.name().lstrip("_").startswith(name) for node in seen)}


@pytest.mark.parametrize("mask_shape", [None, (2, 5), (2, 5, 5)])
@pytest.mark.parametrize(("causal", "has_edges"), [(False, False), (True, False), (False, True)])
def test_self_attention_equals_torchs(mask_shape, causal, has_edges):
    ours, theirs = MultiHeadAttention(32, 2, causal=causal), nn.MultiheadAttention(32, 2, batch_first=True)
    theirs.in_proj_weight, theirs.in_proj_bias, theirs.out_proj = (
        ours.Wqkv.weight,
        ours.Wqkv.bias,
        ours.out_proj,
    )
    x, mask, edges, added = torch.randn(2, 5, 32), None, None, torch.zeros(2, 2, 5, 5)
    if has_edges:
        edges = EdgeBias(torch.randn(2, 5, 5), torch.tensor([1.0, -2.0]))
        added = torch.stack([edges.edges, -2 * edges.edges], 1)
    if mask_shape:
        mask = (torch.rand(mask_shape) < 0.5) | (torch.arange(5) == 0)
        added = added.masked_fill(~mask.view(2, 1, -1, 5), -math.inf)
    if causal:
        added = added + nn.Transformer.generate_square_subsequent_mask(5)
    torch.testing.assert_close(ours(x, mask, edges), theirs(x, x, x, attn_mask=added.flatten(0, 1))[0])


@pytest.mark.parametrize(
    ("kind", "axes", "correction"),
    [("batch", (0, 1), 0), ("instance", 1, 0), ("node", 2, 0), ("layer", (1, 2), 1)],
)
def test_normalizations_take_their_statistics_over_the_right_axes(kind, axes, correction):
    x = 3 * torch.randn(3, 5, 16) + 1
    variance, mean = torch.var_mean(x, axes, correction=correction, keepdim=True)
    torch.testing.assert_close(Normalization(16, kind)(x), (x - mean) / (variance + 1e-5).sqrt())


@pytest.mark.parametrize(
    ("widths", "activation"), [([], "ReLU"), ([6], "ReLU"), ([6], "Tanh"), ([6, 5], "ReLU")]
)
def test_the_perceptron_is_its_layers_in_order(widths, activation):
    mlp = MLP(4, 3, widths, hidden_act=activation, out_act="Sigmoid", input_norm="Layer", output_norm="Layer")
    hidden = [part for layer in mlp.lins[:-1] for part in (layer, getattr(nn, activation)())]
    plain, x = (
        nn.Sequential(nn.LayerNorm(4), *hidden, mlp.lins[-1], nn.Sigmoid(), nn.LayerNorm(3)),
        torch.randn(2, 4),
    )
    torch.testing.assert_close(mlp(x), plain(x))


def test_cross_attention_equals_torchs():
    ours, theirs = MultiHeadCrossAttention(8, 2), nn.MultiheadAttention(8, 2, bias=False, batch_first=True)
    theirs.in_proj_weight.data, theirs.out_proj = torch.cat([ours.Wq.weight, ours.Wkv.weight]), ours.out_proj
    x, y, mask = torch.randn(2, 3, 8), torch.randn(2, 4, 8), torch.tensor([[1, 0, 1, 1], [0, 1, 1, 0]]).bool()
    torch.testing.assert_close(ours(x, y, mask), theirs(x, y, y, key_padding_mask=~mask)[0])


@pytest.mark.parametrize(
    "options", [{"is_causal": True}, {"attn_mask": torch.ones(3, 3).triu(1) > 0}, {"attn_mask": torch.eye(3)}]
)
def test_the_simple_attention_equals_torchs(options):
    parts = torch.randn(3, 2, 3, 4)
    expected = nn.functional.scaled_dot_product_attention(*parts, **options)
    torch.testing.assert_close(scaled_dot_product_attention_simple(*parts, **options), expected)


def test_the_feedforward_block_is_the_second_half_of_torchs_transformer_layer():
    ours, theirs = TransformerFFN(8, 4, "node"), nn.TransformerEncoderLayer(8, 2, 4, 0.0, batch_first=True)
    (theirs.linear1, _, theirs.linear2), x = ours.ops["ffn"], torch.randn(2, 3, 8)
    torch.testing.assert_close(ours(theirs.self_attn(x, x, x)[0], x), theirs(x))


def test_encodings_tell_positions_and_classes_apart():
    waves = PositionalEncoding(4, 0.0)(torch.ones(1, 1, 4), torch.tensor([[3]])).flatten() - 1
    assert waves.tolist() == pytest.approx(
        [math.sin(3), math.cos(3), math.sin(0.03), math.cos(0.03)], abs=1e-6
    )
    first, second, third = RandomEncoding(4)(torch.zeros(1, 3, 4), torch.tensor([[5, 7, 5]]))[0]
    assert first.equal(third) and not first.equal(second)


def test_dropout_acts_in_training_only():
    x = torch.randn(2, 5, 16)
    for layer in (MLP(16, 16, [64], [0.5]), MultiHeadAttention(16, 1, attention_dropout=0.5)):
        assert not layer(x).equal(layer(x)) and layer.eval()(x).equal(layer(x))


@pytest.mark.parametrize("is_called", [False, True])
def test_the_decoder_is_the_papers_formula(is_called, small):
    """Kool et al., equations 4 to 8, with nothing folded or cached."""
    env = TSPEnv(generator_params={"num_loc": 6}, seed=0)
    policy = AttentionModelPolicy(env=env, linear_bias_decoder=True, out_bias_pointer_attn=is_called, **small)
    out = policy.eval()(env.reset(batch_size=1), env, return_hidden=True, return_sum_log_likelihood=False)
    assert ("RecordedSteps" not in kernels_behind(out["log_likelihood"])) == is_called
    nodes, decoder, tour = out["hidden"][0], policy.decoder, out["actions"][0].tolist()
    context = decoder.context_embedding
    for step in range(6):
        last, first = (nodes[tour[step - 1]], nodes[tour[0]]) if step else (context.no_node,) * 2
        query = (
            decoder.project_fixed_context(nodes.mean(0))
            + context.anchors[0](last)
            + context.anchors[1](first)
        )
        keys, values, logit_keys = decoder.project_node_embeddings(nodes[tour[step:]]).split(32, -1)
        attention = ((keys * query).view(-1, 2, 16).sum(-1) / math.sqrt(16)).softmax(0)
        glimpse = decoder.pointer.project_out(
            (attention[..., None] * values.view(-1, 2, 16)).sum(0).flatten()
        )
        expected = (10 * torch.tanh(logit_keys @ glimpse / math.sqrt(32))).log_softmax(0)[0]
        torch.testing.assert_close(out["log_likelihood"][0, step], expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("decoding", [{}, {"num_samples": 3}])
@pytest.mark.parametrize("name", ["tsp", "cvrp", "fjsp"])
def test_calling_the_decoder_at_each_step_gives_the_same_likelihood_and_gradients(name, decoding, small):
    env = get_env(name, generator_params={"num_jobs": 3} if name == "fjsp" else {"num_loc": 8}, seed=0)
    stock, td, calls = AttentionModelPolicy(env=env, **small), env.reset(batch_size=2), []
    called = copy.deepcopy(stock)
    called.decoder.register_forward_hook(lambda *_: calls.append(1))
    out = stock(td, env, **decoding)
    again = called(td, env, actions=out["actions"])
    assert len(calls) == out["actions"].shape[1]
    results = [
        (
            each["log_likelihood"],
            *torch.autograd.grad(
                each["log_likelihood"].sum(), list(policy.parameters()), materialize_grads=True
            ),
        )
        for policy, each in ((stock, out), (called, again))
    ]
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


def test_the_stock_policy_runs_on_the_kernels_unless_it_is_told_not_to(env, small):
    sizes = small | {"embed_dim": 64, "num_heads": 4}
    policy, td = AttentionModelPolicy(env=env, normalization="instance", **sizes), env.reset(batch_size=2)
    assert isinstance(policy.encoder, AttentionModelEncoder) and isinstance(
        policy.decoder, AttentionModelDecoder
    )
    assert kernels_behind(policy(td, env)["log_likelihood"]) == {
        "RecordedSteps",
        "Attention",
        "InstanceNorm",
    }
    policy.fused = False
    assert not kernels_behind(policy(td, env)["log_likelihood"])


METHODS = [
    *(
        ("decoder", name)
        for name in ("forward", "pre_decoder_hook", "_precompute_cache", "_compute_q", "_compute_kvl")
    ),
    *(("decoder.pointer", name) for name in ("forward", "_inner_mha", "_make_heads", "_project_out")),
]


@pytest.mark.parametrize("way", ["subclass", "instance"])
def test_every_method_that_is_overridden_runs(way, env, small):
    stock, td = AttentionModelPolicy(env=env, normalization="instance", **small), env.reset(batch_size=2)
    # Lists are never called, and a dropout of 0 need not be.
    parts = [name for name, module in stock.named_modules() if name and not isinstance(module, nn.ModuleList)]
    forwards = [(name, "forward") for name in parts if "dropouts" not in name]
    for part, method in [*METHODS, *forwards]:
        policy, calls = copy.deepcopy(stock), []
        original = getattr(module := policy.get_submodule(part), method)

        def override(*args, original=original, calls=calls, **kwargs):
            calls.append(1)
            return original(*args, **kwargs)

        if way == "subclass":
            module.__class__ = type("Own", (type(module),), {method: staticmethod(override)})
        else:
            setattr(module, method, override)
        with torch.no_grad():
            policy(td, env)
        assert calls, f"{part}.{method}"


def test_a_subclass_that_says_it_is_fusable_stays_on_the_kernels(env, small):
    class Initialized(AttentionModelDecoder):
        fusable = True

    class Derived(Initialized):
        pass

    for kind, is_fused in ((Initialized, True), (Derived, False)):
        policy = AttentionModelPolicy(env=env, decoder=kind(32, 2, env, features=env.features), **small)
        assert (
            "RecordedSteps" in kernels_behind(policy(env.reset(batch_size=2), env)["log_likelihood"])
        ) == is_fused


def test_a_given_decoders_own_settings_count(env, small):
    decoder, td = (
        AttentionModelDecoder(32, 2, mask_inner=False, features=env.features),
        env.reset(batch_size=2),
    )
    policies = [
        AttentionModelPolicy(env=env, decoder=decoder, **small),
        AttentionModelPolicy(env=env, mask_inner=False, **small),
    ]
    policies[1].load_state_dict(policies[0].state_dict())
    torch.testing.assert_close(*(policy(td, env, decode_type="greedy") for policy in policies))


@pytest.mark.parametrize(("is_dynamic", "rows"), [(False, (2, 3)), (True, (6,))])
def test_a_decoders_context_sees_the_starts_side_by_side_unless_nodes_change(is_dynamic, rows, env, small):
    class Context(ContextEmbedding):
        def forward(self, embeddings, td):
            assert (len(embeddings), td.shape) == (rows[0], rows)
            return super().forward(embeddings, td)

    class Zero(StaticEmbedding):
        def forward(self, td):
            return (torch.zeros(6, 1, 32),) * 3

    stock, td = AttentionModelPolicy(env=env, **small), env.reset(batch_size=2)
    decoder = AttentionModelDecoder(32, 2, env, Context(env.features, 32), Zero() if is_dynamic else None)
    decoder.load_state_dict(stock.decoder.state_dict())
    own = AttentionModelPolicy(stock.encoder, decoder, env=env)
    outputs = (policy(td, env, decode_type="multistart_greedy", num_starts=3) for policy in (stock, own))
    torch.testing.assert_close(*outputs, rtol=1e-4, atol=1e-4)


def test_a_context_given_to_the_policy_sees_flat_rows_and_shares_the_keys(env, small):
    class Context(ContextEmbedding):
        def forward(self, embeddings, td):
            assert (len(embeddings), td.shape) == (6, (6,))
            return super().forward(embeddings, td)

    stock, td, rows = AttentionModelPolicy(env=env, **small), env.reset(batch_size=2), set()
    own = AttentionModelPolicy(env=env, context_embedding=Context(env.features, 32), **small)
    own.load_state_dict(stock.state_dict())
    own.decoder.pointer.register_forward_pre_hook(lambda _, args: rows.add(len(args[1])))
    outputs = (policy(td, env, decode_type="multistart_greedy", num_starts=3) for policy in (stock, own))
    torch.testing.assert_close(*outputs, rtol=1e-4, atol=1e-4)
    assert rows == {2}


def test_an_action_that_a_decoder_masks_has_no_chance():
    class InOrder(AutoregressiveDecoder):
        def forward(self, td, hidden=None, num_starts=0):
            return torch.full(td["action_mask"].shape, -9.0), td["action_mask"].cumsum(-1) <= 1

    env = TSPEnv(generator_params={"num_loc": 5})
    out = AttentionModelPolicy(decoder=InOrder(), num_encoder_layers=0)(env.reset(batch_size=8), env)
    assert (out["actions"] == torch.arange(5)).all() and (out["log_likelihood"] == 0).all()


@pytest.mark.parametrize("kind", [ConstructivePolicy, AutoregressivePolicy])
def test_a_base_policy_of_an_encoder_and_a_decoder_is_the_attention_model_unclipped(kind, env, small):
    stock, td = AttentionModelPolicy(env=env, tanh_clipping=0, **small), env.reset(batch_size=2)
    policies = (stock, kind(stock.encoder, stock.decoder, env.name))
    outputs = (each(td, env, decode_type="multistart_greedy", num_starts=3) for each in policies)
    torch.testing.assert_close(*outputs, rtol=1e-4, atol=1e-4)


def test_a_subclass_may_skip_the_attention_policys_constructor(env, small):
    class Direct(AttentionModelPolicy):
        def __init__(self):
            super(AttentionModelPolicy, self).__init__(encoder=stock.encoder, decoder=stock.decoder, env=env)

    stock, td = AttentionModelPolicy(env=env, tanh_clipping=0, **small), env.reset(batch_size=2)
    stock.decoder.register_forward_hook(lambda *_: None)
    torch.testing.assert_close(*(each(td, env, "test", num_starts=2) for each in (stock, Direct())))


@pytest.mark.parametrize("options", [{"num_starts": 3}, {"decode_type": "beam_search", "beam_width": 3}])
def test_what_a_decoder_adds_to_the_state_follows_its_episode(options, picking):
    class Remembering(AutoregressiveDecoder):
        def pre_decoder_hook(self, td, env, hidden=None, num_starts=0):
            assert td["action_mask"].all() == ("num_starts" not in options)
            return td.set("earlier", td["action_mask"].clone()), env, hidden

        def forward(self, td, hidden=None, num_starts=0):
            taken = td["earlier"] != td["action_mask"]
            assert (taken.sum(-1) <= 1).all() and not (taken & td["action_mask"]).any()
            counts.append(int(taken.sum()))
            td["earlier"] = td["action_mask"].clone()
            return torch.randn(taken.shape), td["action_mask"]

    for env in (TSPEnv(generator_params={"num_loc": 5}), picking):
        td, counts = env.reset(batch_size=2), []
        if env is picking:
            td["picks"].fill_(4)
        AutoregressivePolicy(None, Remembering(), env.name)(td, env, **options)
        assert counts[:3] == [0, 6, 6]


def test_a_policy_that_cannot_call_its_decoder_refuses_a_changed_one(env, small):
    policy = EdgeAttentionPolicy(env=env, **small)
    policy.decoder.pointer = type("Own", (PointerAttention,), {})(32, 2, skip_query=True)
    with pytest.raises(InputError, match="decoder"):
        policy(env.reset(batch_size=2), env)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: MLP(2, 2, dropout_probs=[0.1]), "dropout_probs"),
        (lambda: MultiHeadCrossAttention(2, 1)(*torch.ones(2, 1, 1, 2), dmat=torch.ones(1)), "dmat"),
        (lambda: RandomEncoding(2, 2)(torch.ones(1, 3, 2)), "max_classes"),
        (lambda: AutoregressivePolicy(nn.Identity()), "decoder"),
        (lambda: AttentionModelPolicy(embeddings="own"), "embeddings"),
        (lambda: AttentionModelPolicy(env_name="jssp", moe_kwargs={"decoder": {}}), "moe_kwargs"),
        (lambda: MLP(2, 2, hidden_act="relu"), "activation"),
        (lambda: Normalization(2, "group"), "normalization"),
        (lambda: MultiHeadAttention(6, 4), "num_heads"),
        (lambda: PointerAttention(4, 2, sdpa_fn="flash"), "sdpa_fn"),
        (lambda: AttentionModelEncoder(moe_kwargs={"k": 5}), "num_experts"),
        (lambda: AttentionModelPolicy(num_encoder_layers=10**9), "num_encoder_layers"),
        (lambda: MatNetPolicy(num_encoder_layers=10**9), "num_encoder_layers"),
        (lambda: NARGNNPolicy(num_layers_graph_encoder=10**9), "num_layers_graph_encoder"),
    ],
)
def test_bad_arguments_are_refused(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


def test_rl4cos_paths_lead_to_our_own_names():
    from rl4co_like.models.zoo.am.decoder import AttentionModelDecoder as Decoder
    from rl4co_like.models.zoo.am.policy import AttentionModelPolicy as Policy
    from rl4co_like.tasks.eval import evaluate_policy

    from rl4co_like.utils import RL4COTrainer, trainer

    assert (Decoder, Policy, trainer.RL4COTrainer) == (
        AttentionModelDecoder,
        AttentionModelPolicy,
        RL4COTrainer,
    )
    assert callable(evaluate_policy)
    for target, paths in PATHS.items():
        real = import_module(f"rl4co_like.{target}")
        # A module on disk wins over the table.
        for path in (each for each in paths if not import_module(f"rl4co_like.{each}").__spec__.has_location):
            assert all(
                getattr(import_module(f"rl4co_like.{path}"), name) is getattr(real, name)
                for name in dir(real)
                if not name.startswith("_") and not inspect.ismodule(getattr(real, name))
            )
    with pytest.raises(ModuleNotFoundError, match="absent"):
        import_module("rl4co_like.models.zoo.absent")
    with pytest.raises(ImportError, match="Absent"):
        from rl4co_like.models.zoo import Absent  # noqa: F401
