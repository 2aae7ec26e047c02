"""The fused decoder against the torch reference in float64."""

import math

import pytest
import torch
from hypothesis import given, strategies as st
from scipy.stats import chisquare

from rl4co_like.errors import InputError
from rl4co_like.kernels import reference
from rl4co_like.kernels.cache import Choice, DecoderCache, Queries
from rl4co_like.kernels.decoder import CERTAIN
from rl4co_like.kernels.fused import make_fused_decoder
from rl4co_like.kernels.gpu.comparison import Layout, find_mismatches

pytestmark = pytest.mark.usefixtures("guarded_memory")


def random_cache(batch=2, nodes=11, heads=2, head_width=16, anchors=2, scalars=1, skip=False, edges=False):
    width = heads * head_width
    query_width = width * (1 + skip)
    shapes = {
        "keys": (batch, nodes, width),
        "values": (batch, nodes, width),
        "logit_keys": (batch, nodes, width),
        "anchor_queries": (batch, anchors, nodes + 1, query_width),
        "scalar_queries": (scalars, query_width),
    }
    if edges:
        shapes |= {
            "edges": (batch, nodes, nodes),
            "edge_scales": (heads,),
            "logit_bias": (batch, nodes, nodes),
        }
    return DecoderCache(
        heads, **{name: (0.4 * torch.randn(shape)).requires_grad_() for name, shape in shapes.items()}
    )


def random_queries(cache, starts):
    batch, nodes, _ = cache.keys.shape
    # Densities from 0 to 1 give forced rows, sparse tiles and full ones.
    mask = torch.rand(batch, starts, nodes) < torch.rand(batch, starts, 1) * torch.rand(batch, 1, 1)
    return Queries(
        torch.randint(-1, nodes, (batch, starts, cache.anchor_queries.shape[1])),
        torch.rand(batch, starts, len(cache.scalar_queries)),
        mask.scatter(-1, torch.randint(nodes, (batch, starts, 1)), True),
    )


def exact_distribution(cache, queries, clipping=10.0, temperature=1.0):
    cache = cache.replace({name: table.double() for name, table in cache.tensors().items()})
    return reference.compute_distribution(cache, queries, clipping, temperature)


def stack(records):
    return [torch.stack(column) for column in zip(*records, strict=True)]


def gradients(decoder, queries, action):
    """Of the summed log-probabilities of `action [B, S]`."""
    recorded = Choice(action[None], *-torch.ones(2, 1, *action.shape))
    total = decoder.attach_gradients(Queries(*stack([queries])), recorded).log_probability.sum()
    return torch.autograd.grad(total, list(decoder.cache.tensors().values()))


@given(
    seed=st.integers(0, 2**31),
    shape=st.fixed_dictionaries(
        {
            "batch": st.integers(1, 3),
            "nodes": st.integers(1, 70),
            "heads": st.sampled_from([1, 2, 3, 8]),
            "head_width": st.sampled_from([5, 8, 16, 32]),
            "anchors": st.integers(1, 3),
            "scalars": st.integers(0, 2),
            "skip": st.booleans(),
            "edges": st.booleans(),
        }
    ),
    starts=st.integers(1, 40),
    clipping=st.sampled_from([0.0, 10.0]),
    temperature=st.sampled_from([1.0, 0.6]),
)
def test_values_and_gradients_match_the_reference(seed, shape, starts, clipping, temperature):
    torch.manual_seed(seed)
    cache = random_cache(**shape)
    decoder = make_fused_decoder(cache, clipping, temperature)
    steps = [random_queries(cache, starts) for _ in range(3)]
    choices = [decoder.choose(queries, torch.rand(shape["batch"], starts)) for queries in steps]
    fused = decoder.attach_gradients(Queries(*stack(steps)), Choice(*stack(choices)))
    distributions = torch.stack(
        [exact_distribution(cache, queries, clipping, temperature) for queries in steps]
    )
    exact = reference.choose_from(distributions, action=fused.action)

    close = {"atol": 1e-4, "rtol": 1e-4, "check_dtype": False}
    torch.testing.assert_close(tuple(fused), tuple(exact), **close)
    torch.testing.assert_close(decoder.distribution(steps[0]), distributions[0], **close)
    weights = torch.randn(2, *fused.action.shape) * (torch.rand(2, *fused.action.shape) < 0.7)
    inputs = [table for name, table in cache.tensors().items() if name != "edges"]
    ours, theirs = (
        torch.autograd.grad((weights[0] * c.log_probability + weights[1] * c.entropy).sum(), inputs)
        for c in (fused, exact)
    )
    for got, expected in zip(ours, theirs, strict=True):
        assert (got - expected).norm() <= 1e-4 * expected.norm() + 1e-4


@pytest.mark.parametrize(("width", "query_width"), [(32, 32), (10, 20)])
def test_given_queries_and_their_gradients_match_the_reference(width, query_width):
    layout = Layout(2, width, query_width, 1, 0, edges=True, logit_bias=False, takes_queries=True)
    assert find_mismatches(make_fused_decoder, layout, torch.device("cpu")) == []


@pytest.mark.parametrize(("nodes", "starts"), [(1, 1), (2, 3), (16, 17), (47, 35), (144, 1)])
@pytest.mark.parametrize("settings", [(10.0, 1.5), (0.0, 1.0)])
def test_the_usual_sizes_match_the_reference(nodes, starts, settings):
    layout = Layout(8, 128, 128, anchors=2, scalars=1, edges=False, logit_bias=False)
    assert (
        find_mismatches(make_fused_decoder, layout, torch.device("cpu"), nodes, (1, 2, starts), settings)
        == []
    )


def test_leaving_out_certain_actions_keeps_the_gradients():
    torch.manual_seed(0)
    cache = random_cache(edges=True)
    decoder, queries = make_fused_decoder(cache, 0.0, 0.02), random_queries(cache, 200)
    choice = decoder.choose(queries, torch.rand(2, 200))
    assert (choice.log_probability > -CERTAIN)[queries.mask.sum(-1) > 1].float().mean() > 0.3
    fused = decoder.attach_gradients(Queries(*stack([queries])), Choice(*stack([choice])))
    exact = reference.choose_from(exact_distribution(cache, queries, 0.0, 0.02), action=choice.action)
    inputs = [cache.keys, cache.logit_keys, cache.anchor_queries, cache.logit_bias]
    ours, theirs = (torch.autograd.grad(each.log_probability.sum(), inputs) for each in (fused, exact))
    for got, expected in zip(ours, theirs, strict=True):
        assert (got - expected).norm() <= 1e-4 * expected.norm()


def test_greedy_sampled_and_given_actions_match_the_reference():
    torch.manual_seed(0)
    cache = random_cache(edges=True)
    queries, uniform = random_queries(cache, 50), torch.rand(2, 50)
    decoder, exact = make_fused_decoder(cache, 10.0, 1.0), exact_distribution(cache, queries)
    assert torch.equal(decoder.choose(queries).action, exact.argmax(-1))
    assert torch.equal(decoder.choose(queries, uniform).action, reference.choose_from(exact, uniform).action)
    action = torch.randint(11, (2, 50))
    scored = decoder.choose(queries, action=action).log_probability
    assert scored.isneginf().any()
    expected = reference.choose_from(exact, action=action).log_probability
    torch.testing.assert_close(scored, expected.float(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("path", ["fused", "torch"])
def test_sampled_frequencies_match_the_probabilities(path):
    torch.manual_seed(1)
    cache, samples = random_cache(batch=1), 40_000
    one = random_queries(cache, 1)._replace(mask=torch.arange(11).view(1, 1, 11) % 3 > 0)
    exact = exact_distribution(cache, one, temperature=3.0).detach()
    uniform = torch.rand(1, samples)
    if path == "fused":
        many = Queries(*(part.expand(1, samples, -1) for part in one))
        action = make_fused_decoder(cache, 10.0, 3.0).choose(many, uniform).action
    else:
        action = reference.choose_from(exact.expand(1, samples, -1), uniform).action
    counts, legal = torch.bincount(action[0], minlength=11), one.mask.flatten()
    assert counts[~legal].sum() == 0
    assert chisquare(counts[legal].double(), exact.flatten().exp()[legal] * samples).pvalue > 0.01


@pytest.mark.parametrize("uniform", [0.0, 1 - 2**-24])
def test_the_ends_of_the_unit_interval_sample_legal_actions(uniform):
    torch.manual_seed(2)
    cache = random_cache()
    queries, draws = random_queries(cache, 200), torch.full((2, 200), uniform)
    fused = make_fused_decoder(cache, 10.0, 1.0).choose(queries, draws)
    plain = reference.choose_from(exact_distribution(cache, queries).float(), draws)
    for choice in (fused, plain):
        assert queries.mask.gather(-1, choice.action[..., None]).all()


@pytest.mark.parametrize("heads", [2, 8])
def test_a_nan_cache_gives_nan_log_probabilities_and_legal_actions(heads):
    torch.manual_seed(3)
    cache = random_cache(heads=heads)
    cache = cache.replace({"keys": cache.keys * math.nan})
    queries = random_queries(cache, 30)
    choice = make_fused_decoder(cache, 10.0, 1.0).choose(queries)
    assert queries.mask.gather(-1, choice.action[..., None]).all()
    assert torch.equal(choice.log_probability.isnan(), queries.mask.sum(-1) > 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda q: q._replace(mask=torch.zeros_like(q.mask)), "allows no action"),
        (lambda q: q._replace(anchors=q.anchors + 100), "not a node"),
        (lambda q: q._replace(anchors=q.anchors - 100), "not a node"),
        (lambda q: q._replace(anchors=q.anchors * 0 + 11), "not a node"),
        (lambda q: q._replace(anchors=q.anchors * 0 - 2), "not a node"),
        (lambda q: q._replace(anchors=q.anchors[..., :1]), "anchors must have shape"),
        (lambda q: q._replace(mask=q.mask[..., 1:]), "mask must have shape"),
        (lambda q: q._replace(scalars=q.scalars[:1]), "scalars must have shape"),
    ],
)
def test_queries_that_do_not_fit_are_refused(change, message):
    cache = random_cache()
    decoder, queries = make_fused_decoder(cache, 10.0, 1.0), change(random_queries(cache, 4))
    for method in (decoder.choose, decoder.distribution):
        with pytest.raises(InputError, match=message):
            method(queries)
    with pytest.raises(InputError, match=message):
        gradients(decoder, queries, torch.zeros(2, 4).long())


def test_numbers_per_row_that_do_not_fit_are_refused():
    cache = random_cache()
    decoder, queries = make_fused_decoder(cache, 10.0, 1.0), random_queries(cache, 4)
    steps, action, weights = Queries(*stack([queries])), torch.zeros(1, 2, 4).long(), torch.ones(1, 2, 4)
    for message, call in {
        "uniform must have shape": lambda: decoder.choose(queries, torch.rand(2, 3)),
        "action must have shape": lambda: decoder.choose(queries, action=action[0, :1]),
        "entropy must have shape": lambda: decoder.attach_gradients(
            steps, Choice(action, weights, weights.mT)
        ),
        "actions must be .* torch.int64": lambda: gradients(decoder, queries, action[0].int()),
        "mask must be .* CPU": lambda: decoder.choose(queries._replace(mask=queries.mask.to("meta"))),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("name", list(random_cache(edges=True).tensors())[1:])
def test_a_table_that_does_not_fit_the_keys_is_refused(name):
    cache = random_cache(edges=True)
    table = cache.tensors()[name]
    with pytest.raises(ValueError, match=f"{name} must have shape|do not fit"):
        cache.replace({name: table[..., 1:]})
    with pytest.raises(InputError, match=f"{name} must be on cpu"):
        cache.replace({name: table.to("meta")})


@pytest.mark.parametrize("heads", [-2, 0, 3])
def test_heads_that_do_not_divide_the_width_are_refused(heads):
    with pytest.raises(ValueError, match="do not fit"):
        DecoderCache(heads, **random_cache().tensors())


@pytest.mark.parametrize("action", [-1, 11, 2**40, -(2**40)])
def test_an_action_that_is_no_node_is_impossible_and_never_an_index(action):
    cache = random_cache()
    decoder, queries = make_fused_decoder(cache, 10.0, 1.0), random_queries(cache, 20)
    actions = torch.full((2, 20), action)
    assert decoder.choose(queries, action=actions).log_probability.isneginf().all()
    assert all(gradient.isfinite().all() for gradient in gradients(decoder, queries, actions))


def test_strides_change_nothing():
    def spread(tensor):
        return torch.stack([tensor, tensor.flip(-1)], -1)[..., 0]

    cache = random_cache(nodes=16, edges=True)
    queries, uniform = random_queries(cache, 5), torch.rand(2, 5)
    strided = cache.replace({name: spread(table) for name, table in cache.tensors().items()})
    got = make_fused_decoder(strided, 10.0, 1.0).choose(Queries(*map(spread, queries)), spread(uniform))
    assert all(map(torch.equal, got, make_fused_decoder(cache, 10.0, 1.0).choose(queries, uniform)))


def test_other_dtypes_are_left_to_torch():
    cache = random_cache()
    doubled = cache.replace({name: table.double() for name, table in cache.tensors().items()})
    assert make_fused_decoder(doubled, 10.0, 1.0) is None


@pytest.mark.parametrize("sign", [1, -1])
def test_saturated_logits_tie_where_torchs_do(sign):
    """Ties decide greedy episodes, which must be the same on both paths, and as RL4CO's."""
    # In float32, tanh is two steps short of 1 at 8.3, one step at 8.7, and 1 itself from 9.1.
    logits = sign * torch.tensor([[8.3, 8.7], [8.7, 8.3], [8.7, 9.5], [9.5, 8.7], [9.5, 12.0], [12.0, 9.5]])
    ones = torch.ones(6, 2, 1)
    cache = DecoderCache(1, ones, ones, logits[..., None], torch.zeros(6, 1, 3, 1), torch.zeros(0, 1))
    queries = Queries(torch.zeros(6, 1, 1).long(), torch.zeros(6, 1, 0), torch.ones(6, 1, 2).bool())
    chosen = make_fused_decoder(cache, 10.0, 1.0).choose(queries).action
    assert chosen[:, 0].tolist() == (10 * logits.tanh()).argmax(1).tolist()
