"""Own context and dynamic embeddings, against the decoder's formula on a copy of everything per row."""

import pytest
import torch
from torch import nn

from rl4co_like.data.ops import batchify, gather_by_index
from rl4co_like.envs import CVRPEnv, TSPEnv
from rl4co_like.kernels.decoder import FusedDecoder
from rl4co_like.models import POMO, AttentionModelPolicy
from rl4co_like.models.decoding.choosers import FusedChooser
from rl4co_like.models.nn.decoder import AttentionModelDecoder
from rl4co_like.models.nn.env_embeddings.context import EnvContext
from rl4co_like.models.policies import choosers
from rl4co_like.models.policies.choosers import ContextChooser

WIDTH = 24  # The kernels pad its two heads.
SIZES = {"embed_dim": WIDTH, "num_heads": 2, "num_encoder_layers": 1, "normalization": "instance"}


class AnyShape(nn.Linear):
    def __init__(self):
        super().__init__(WIDTH, WIDTH)

    def forward(self, embeddings, td):
        return super().forward(gather_by_index(embeddings, td["current_node"]))


class FlatOnly(AnyShape):
    """With as many starts as instances, `[B, S]` would silently give another instance's nodes."""

    def forward(self, embeddings, td):
        return nn.Linear.forward(self, embeddings[torch.arange(len(td)), td["current_node"]])


class FlatLater(FlatOnly):
    def forward(self, embeddings, td):
        return super().forward(embeddings, td) if td["i"].max() > 2 else embeddings.mean(1)


class Recurrent(AnyShape):
    """Keeps its last query in the state."""

    def forward(self, embeddings, td):
        td["memory"] = (super().forward(embeddings, td) + td.get("memory", 0)).tanh()
        return td["memory"]


class Progress(EnvContext):
    def __init__(self):
        super().__init__(WIDTH, WIDTH + 1)

    def _state_embedding(self, embeddings, td):
        return td["action_mask"].float().mean(-1, keepdim=True)


class Zeros(nn.Module):
    def forward(self, td):
        return 0, 0.0, torch.zeros(len(td), 1, WIDTH)


class Nearness(nn.Linear):
    """Changes nothing at every third step."""

    def __init__(self):
        super().__init__(2, 3 * WIDTH)

    def forward(self, td):
        offsets = td["locs"] - gather_by_index(td["locs"], td["current_node"])[:, None]
        return super().forward(offsets).chunk(3, -1) if td["i"].max() % 3 else (0, 0, 0)


class Subclassed(AttentionModelDecoder):
    pass


def likelihood_by_formula(policy, env, td, actions):
    decoder, starts = policy.decoder, len(actions) // len(td)
    nodes, state = batchify(policy.encoder(td)[0], starts), batchify(td, starts)
    total, tables = 0, decoder.project_node_embeddings(nodes).chunk(3, -1)
    for previous, action in zip(actions.T, actions.T[1:], strict=False):
        state = env.step(state.set("action", previous))["next"]
        query = decoder.context_embedding(nodes, state) + decoder.project_fixed_context(nodes.mean(1))
        changed = map(torch.add, tables, decoder.dynamic_embedding(state))
        logits = 10 * decoder.pointer(query[:, None], *changed, state["action_mask"]).tanh()
        total += gather_by_index(logits.where(state["action_mask"], -torch.inf).log_softmax(-1), action)
    return total


def assert_same_gradients(policy, first, second):
    weights, inputs = torch.randn(len(first)), list(policy.parameters())
    torch.testing.assert_close(first, second, atol=1e-4, rtol=1e-4)
    gradients = [
        torch.autograd.grad(each, inputs, weights, materialize_grads=True) for each in (first, second)
    ]
    torch.testing.assert_close(*gradients, atol=3e-4, rtol=1e-3)


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize(
    ("parts", "path"),
    [
        (lambda: {"context_embedding": AnyShape()}, "with queries"),
        (lambda: {"context_embedding": AnyShape(), "dynamic_embedding": Zeros()}, "with queries"),
        (lambda: {"context_embedding": Progress()}, "with queries"),
        (lambda: {"decoder": AttentionModelDecoder(WIDTH, 2, "tsp", AnyShape())}, "with queries"),
        (lambda: {"context_embedding": FlatOnly()}, "flat rows"),
        (lambda: {"context_embedding": FlatLater()}, "flat rows"),
        (lambda: {"context_embedding": Recurrent()}, "flat rows"),
        (lambda: {"dynamic_embedding": Nearness()}, "dynamic embedding"),
        (lambda: {"decoder": Subclassed(WIDTH, 2, "tsp", FlatOnly(), Nearness())}, "Subclassed"),
    ],
)
def test_own_modules_give_the_formulas_values_and_gradients(parts, path, fused):
    torch.manual_seed(0)
    env = TSPEnv(generator_params={"num_loc": 7}, seed=0)
    policy, td = AttentionModelPolicy(env=env, fused=fused, **parts(), **SIZES), env.reset(batch_size=3)
    out = policy(td, env, decode_type="multistart_sampling", num_starts=3)
    assert path in policy.decoding_path if fused else "plain torch" in policy.decoding_path
    assert_same_gradients(
        policy, out["log_likelihood"], likelihood_by_formula(policy, env, td, out["actions"])
    )


def test_a_contexts_linear_layer_on_many_rows_gives_torchs_values_and_gradients():
    class Wide(nn.Sequential):
        def forward(self, embeddings, td):
            return super().forward(gather_by_index(embeddings, td["current_node"]))

    env, layers = TSPEnv(generator_params={"num_loc": 4}), (nn.Linear(128, 128, False), nn.ReLU(inplace=True))
    context = Wide(*layers, nn.Linear(128, 128))
    policy = AttentionModelPolicy(env=env, context_embedding=context, num_encoder_layers=0)
    td = env.reset(batch_size=128)
    out = policy(td, env, decode_type="multistart_sampling", num_starts=4)
    expected = likelihood_by_formula(policy, env, td, out["actions"])
    assert "with queries" in policy.decoding_path
    assert_same_gradients(policy, out["log_likelihood"], expected)


class Gathering(nn.Linear):
    """A linear layer of the `rows(embeddings, td)`, followed by `then(query, td)`."""

    def __init__(self, width, rows, then=lambda query, td: query):
        super().__init__(width, WIDTH)
        self.rows, self.then = rows, then

    def forward(self, embeddings, td):
        return self.then(super().forward(self.rows(embeddings, td)), td)


def current(embeddings, td):
    return gather_by_index(embeddings, td["current_node"])


def both_ends(embeddings, td):
    ends = torch.stack([td["first_node"], td["current_node"]], -1).reshape(len(td), -1)
    return gather_by_index(embeddings, ends).view(*td.shape, -1)


def between_numbers(embeddings, td):
    left = td["action_mask"].float().mean(-1, keepdim=True)
    return torch.cat([left, current(embeddings, td), left.square(), both_ends(embeddings, td)], dim=-1)


def with_mean(embeddings, td):
    mean = embeddings.mean((1, 2)).view(-1, *[1] * td.dim()).expand(*td.shape, 1)
    return torch.cat([current(embeddings, td), mean], -1)


def halving_data(embeddings, td):
    rows = current(embeddings, td)
    rows.data.mul_(0.5)
    return rows


def with_hook(query, td):
    if query.requires_grad:
        query.register_hook(lambda gradient: 2 * gradient)
    return query


@pytest.mark.parametrize(
    ("context", "traced_steps"),
    [
        (AnyShape, 4),
        (Progress, 4),
        (lambda: Gathering(2 * WIDTH, both_ends), 4),
        (lambda: Gathering(3 * WIDTH + 2, between_numbers), 4),
        (lambda: Gathering(WIDTH, current, lambda query, td: query if td["i"].max() % 3 == 2 else -query), 1),
        (lambda: Gathering(WIDTH, current, lambda query, td: query.relu_()), 0),
        (lambda: Gathering(WIDTH, current, with_hook), 0),
        (lambda: Gathering(WIDTH, lambda embeddings, td: current(embeddings, td).detach()), 0),
        (lambda: Gathering(WIDTH, halving_data), 0),
        (lambda: Gathering(WIDTH + 1, with_mean), 0),
        (lambda: nn.utils.parametrizations.weight_norm(AnyShape()), 0),
    ],
)
def test_a_context_that_is_linear_in_nodes_and_numbers_keeps_no_queries(context, traced_steps, monkeypatch):
    monkeypatch.setattr(choosers, "_MIN_DENSE_ROWS", 0)
    torch.manual_seed(0)
    env, steps, attach = TSPEnv(generator_params={"num_loc": 5}, seed=0), [], FusedDecoder.attach_gradients

    def count_steps(decoder, queries, *rest):
        steps.append(0 if decoder.cache.takes_queries else len(queries.mask))
        return attach(decoder, queries, *rest)

    monkeypatch.setattr(FusedDecoder, "attach_gradients", count_steps)
    policy, td = AttentionModelPolicy(env=env, context_embedding=context(), **SIZES), env.reset(batch_size=3)
    out = policy(td, env, decode_type="multistart_sampling", num_starts=4)
    assert sum(steps) == traced_steps
    expected = likelihood_by_formula(policy, env, td, out["actions"])
    assert_same_gradients(policy, out["log_likelihood"], expected)


@pytest.mark.parametrize("kind", [TSPEnv, CVRPEnv])
@pytest.mark.parametrize("by_features", [False, True])
def test_a_subclassed_decoder_on_tables_and_the_attention_kernel_gives_the_formula(kind, by_features):
    env = kind(generator_params={"num_loc": 6}, seed=0)
    decoder = Subclassed(64, 4, env.name, features=env.features if by_features else None)
    policy = AttentionModelPolicy(env=env, decoder=decoder, embed_dim=64, num_encoder_layers=0)
    td, glimpses = env.reset(batch_size=2), []
    decoder.pointer.project_out.register_forward_pre_hook(lambda _, given: glimpses.append(given[0].grad_fn))
    out = policy(td, env, decode_type="multistart_sampling", num_starts=5)
    assert {each.name() for each in glimpses} == {"AttentionBackward"}
    expected = likelihood_by_formula(policy, env, td, out["actions"])
    assert_same_gradients(policy, out["log_likelihood"], expected)


def test_a_context_with_dropout_gets_the_embeddings_once_and_learns_alone():
    class Dropping(nn.Sequential):
        def forward(self, embeddings, td):
            assert not self.training or (len(embeddings), td.shape) == (2, (2, 5))
            return self[1](self[0](embeddings, td))

    env, context = TSPEnv(generator_params={"num_loc": 5}), Dropping(AnyShape(), nn.Dropout())
    policy = AttentionModelPolicy(env=env, context_embedding=context, **SIZES).requires_grad_(False)
    context.requires_grad_()
    policy(env.reset(batch_size=2), env, num_starts=5)["log_likelihood"].sum().backward()
    assert context[0].weight.grad.any()


@pytest.mark.parametrize("context", [None, Progress])
def test_spans_with_packed_masks_give_the_same_gradients(context, monkeypatch):
    env = CVRPEnv(generator_params={"num_loc": 34}, seed=0)
    policy = AttentionModelPolicy(env=env, context_embedding=context and context(), **SIZES)
    td, saved = env.reset(batch_size=3), []
    whole = policy(td, env, num_samples=3)
    for kind in (FusedChooser, ContextChooser):
        monkeypatch.setattr(kind, "span_bytes", 0)
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each):
        in_spans = policy(td, env, actions=whole["actions"])
    packed = [each.numel() for each in saved if each.dtype == torch.uint8]
    assert packed == [16 * 9 * 35 // 8] * (whole["actions"].shape[1] // 16)
    assert_same_gradients(policy, whole["log_likelihood"], in_spans["log_likelihood"])


def test_a_run_says_once_which_path_it_takes_and_why(make_trainer, capsys):
    env = TSPEnv(generator_params={"num_loc": 5})
    model = POMO(env, policy_kwargs=SIZES | {"mask_inner": False}, batch_size=2, train_data_size=4)
    make_trainer(max_epochs=2, limit_val_batches=0).fit(model)
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "plain torch" in line)
    assert "mask_inner" in line
