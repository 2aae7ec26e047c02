"""The encoder's kernels against torch in float64."""

from itertools import pairwise

import pytest
import torch
from hypothesis import given, strategies as st
from torch.nn.functional import scaled_dot_product_attention

from rl4co_like.kernels.cpu.normalization import normalize
from rl4co_like.kernels.cpu.vectors import HAS_BFLOAT16, HAS_MATRIX_UNIT
from rl4co_like.kernels.encoder import (
    cross_attention,
    dense,
    instance_norm,
    mix_scores,
    self_attention,
    use_kernels,
)
from rl4co_like.kernels.reference import split_heads

pytestmark = pytest.mark.usefixtures("guarded_memory")
seeds, batches, node_counts = st.integers(0, 2**31), st.integers(1, 3), st.integers(1, 70)


def assert_same_with_gradients(fused, exact, inputs):
    weights = torch.randn_like(fused)
    ours = (fused, *torch.autograd.grad((fused * weights).sum(), inputs))
    theirs = (exact, *torch.autograd.grad((exact * weights).sum(), inputs))
    for got, expected in zip(ours, theirs, strict=True):
        assert (got - expected).norm() <= 1e-4 * expected.norm() + 1e-4


@given(seeds, batches, node_counts, st.sampled_from([4, 8, 12]), st.sampled_from([16, 32]), st.booleans())
def test_self_attention(seed, batch, nodes, heads, head_width, with_edges):
    torch.manual_seed(seed)
    projections = torch.randn(batch, nodes, 3 * heads * head_width, requires_grad=True)
    extra = [torch.randn(batch, nodes, nodes), torch.randn(heads, requires_grad=True)] if with_edges else []
    fused = self_attention(projections, heads, *extra)
    assert "Attention" in fused.grad_fn.name()
    exact = self_attention(projections.double(), heads, *(tensor.double() for tensor in extra))
    assert_same_with_gradients(fused, exact, [projections, *extra[1:]])


@given(seeds, batches, st.integers(4, 40), node_counts, st.sampled_from([4, 8]))
def test_cross_attention(seed, batch, count, nodes, heads):
    torch.manual_seed(seed)
    queries = torch.randn(batch, count, 16 * heads, requires_grad=True)
    tables = torch.randn(batch, nodes, 32 * heads, requires_grad=True)
    mask = (torch.rand(batch, count, nodes) < 0.5).scatter(-1, torch.randint(nodes, (batch, count, 1)), True)
    inputs = (queries, *tables.chunk(2, -1))
    exact = scaled_dot_product_attention(
        *(split_heads(each.double(), heads) for each in inputs), mask[:, None]
    )
    fused = cross_attention(*inputs, heads, mask)
    assert_same_with_gradients(fused, exact.transpose(1, 2).flatten(2), [queries, tables])
    mask[0, 0] = False
    assert cross_attention(*inputs, heads, mask) is None


@given(seeds, batches, st.integers(3, 70), st.sampled_from([16, 48, 128]), st.booleans())
def test_instance_norm(seed, batch, nodes, width, fused):
    torch.manual_seed(seed)
    shapes = [(batch, nodes, width), (width,), (width,)]
    inputs = [(torch.randn(shape) + 1).requires_grad_() for shape in shapes]
    hidden, weight, bias = (tensor.double() for tensor in inputs)
    exact = torch.nn.functional.instance_norm(hidden.mT, weight=weight, bias=bias).mT
    with use_kernels(fused):
        ours = instance_norm(*inputs)
    assert ("InstanceNorm" in ours.grad_fn.name()) == fused
    assert_same_with_gradients(ours, exact, inputs)


@given(seeds, batches, node_counts, st.integers(1, 5), st.integers(1, 3), st.booleans())
def test_mixing_scores(seed, batch, pairs, heads, channels, fused):
    torch.manual_seed(seed)
    # Whole numbers keep the rectifier's inputs exact.
    shapes = [(batch, heads, pairs), (heads, 7, channels + 3), (batch, channels, pairs)]
    scores, weights, entries = (torch.randint(-3, 4, shape).float() for shape in shapes)
    inputs = [scores.requires_grad_(), weights.requires_grad_()]
    hidden = torch.einsum("bhp,hu->bhup", scores, weights[..., 0]) + weights[..., -2, None]
    hidden = hidden + torch.einsum("bkp,huk->bhup", entries, weights[..., 1:-2])
    with use_kernels(fused):
        ours = mix_scores(scores, entries, weights)
    assert_same_with_gradients(ours, (hidden.relu() * weights[..., -1:]).sum(2), inputs)


@given(seeds, st.integers(700, 900), st.lists(st.sampled_from([32, 64, 96]), min_size=1, max_size=2))
def test_dense_layers(seed, count, widths):
    torch.manual_seed(seed)
    # Small whole numbers keep the rectifier's inputs exact, so that rounding cannot flip one.
    rows, parameters = torch.randint(-3, 4, (1, count, 96)).float().requires_grad_(), []
    exact = rows.double()
    for width in widths:
        layer = [
            torch.randint(-3, 4, shape).float().requires_grad_()
            for shape in ((width, exact.shape[-1]), (width,))
        ]
        exact = (exact.relu() if parameters else exact) @ layer[0].double().T + layer[1]
        parameters += layer
    fused = dense(rows, *parameters)
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        assert "DenseLayers" in fused.grad_fn.next_functions[0][0].name()
    with torch.no_grad():
        assert torch.equal(dense(rows, *parameters), fused)
    assert_same_with_gradients(fused, exact, [rows, *parameters])


@pytest.mark.parametrize("widths", [(128, 192, 128), (256, 64, 128), (128, 64, 256)])
@pytest.mark.parametrize("shift", [-1000, -50, 0, 1000], ids=["none", "few", "half", "all"])
def test_dense_layers_skip_inactive_units(widths, shift):
    torch.manual_seed(0)
    first, hidden, last = widths
    shapes = [(1, 531, first), (hidden, first), (hidden,), (last, hidden), (last,)]
    inputs = [torch.randint(-3, 4, shape).float().requires_grad_() for shape in shapes]
    arguments = [*inputs[:2], inputs[2] + shift, *inputs[3:]]
    rows, inner, inner_bias, outer, outer_bias = (tensor.double() for tensor in arguments)
    fused = dense(*arguments)
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        assert "FeedForward" in fused.grad_fn.next_functions[0][0].name()
    assert_same_with_gradients(fused, (rows @ inner.T + inner_bias).relu() @ outer.T + outer_bias, inputs)
    with torch.no_grad():
        assert torch.equal(dense(*arguments), fused)
        inputs[0][0, 70, 3] = torch.nan
        assert dense(*arguments)[0].isnan().all(-1).nonzero().tolist() == [[70]]


@pytest.mark.skipif(not HAS_BFLOAT16 or HAS_MATRIX_UNIT, reason="torch serves autocast here")
@pytest.mark.parametrize("widths", [(96, 32), (96, 160), (128, 192, 128), (160, 32, 64)])
def test_dense_layers_under_autocast(widths):
    torch.manual_seed(0)
    shapes = [(1, 771, widths[0]), *(shape for i, o in pairwise(widths) for shape in ((o, i), (o,)))]
    # Whole numbers up to 256 are exact in bfloat16, so every result must be too.
    inputs = [(torch.randint(-5, 6, shape) / 4).trunc().requires_grad_() for shape in shapes]
    with torch.autocast("cpu"):
        fused, blurred = dense(*inputs), dense(inputs[0] * 0.999, *inputs[1:])
    assert "DenseLayers" in fused.grad_fn.next_functions[0][0].name()
    exact, weights = dense(*(tensor.double() for tensor in inputs)).float(), torch.randint_like(fused, -1, 2)
    assert torch.equal(fused, exact)
    assert torch.equal(blurred, exact), "factors round to the nearest"
    assert all(map(torch.equal, *(torch.autograd.grad(each, inputs, weights) for each in (fused, exact))))


def test_attention_in_bfloat16_stays_on_the_kernel():
    projections = torch.randn(2, 9, 192).bfloat16().requires_grad_()
    ours = self_attention(projections, 4)
    assert "Attention" in ours.grad_fn.next_functions[0][0].name()
    torch.testing.assert_close(ours, self_attention(projections.double(), 4).bfloat16())


OPERATIONS = {
    "dense": (dense, [(800, 96), (64, 96), (64,), (32, 64), (32,)]),
    "attention": (lambda first, *rest: self_attention(first, 4, *rest), [(2, 9, 192), (2, 9, 9), (4,)]),
    "norm": (instance_norm, [(2, 9, 32), (32,), (32,)]),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_any_argument_that_is_too_short_is_refused(name):
    operation, shapes = OPERATIONS[name]
    for index, shape in enumerate(shapes):
        for wrong in ((*shape[:-1], shape[-1] - 1), (*shape, 0)):
            with pytest.raises(ValueError, match=r"must have shape|must split|values to unpack"):
                operation(*map(torch.ones, [*shapes[:index], wrong, *shapes[index + 1 :]]))


@pytest.mark.parametrize("name", OPERATIONS)
def test_strides_change_nothing(name):
    operation, shapes = OPERATIONS[name]
    strided, results = [torch.randn(*shape, 2)[..., 0] for shape in shapes], []
    for inputs in (strided, [tensor.contiguous() for tensor in strided]):
        output = operation(inputs[0].requires_grad_(), *inputs[1:])
        # The gradient of a sum reaches the kernel with strides of 0.
        results.append((output, *torch.autograd.grad(output.sum(), inputs[0])))
    assert all(map(torch.equal, *results))


def test_a_kernel_refuses_a_strided_tensor_and_the_guard_sees_a_stray_write():
    names = ("input", "output", "weight", "bias", "mean", "inverse_deviation")
    job = {name: torch.ones(16) for name in names} | {"nodes": 1, "width": 16, "epsilon": 1.0}
    with pytest.raises(ValueError, match="output must be a contiguous"):
        normalize(1, 0, **job | {"output": torch.ones(1).expand(16)})
    with pytest.raises(AssertionError, match="wrote outside output"):
        normalize(1, 0, **job | {"output": torch.ones(15)})
