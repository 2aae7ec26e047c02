"""Comparing a decoder back end with the torch reference on a small random input."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rl4co_like.kernels import reference
from rl4co_like.kernels.cache import Choice, DecoderCache, Queries
from rl4co_like.kernels.decoder import FusedDecoder

_TOLERANCE = 1e-3
# The backward pass has matrix products that follow torch's TF32 setting.
_GRADIENT_TOLERANCE = 1e-2


class Layout(NamedTuple):
    """All that the kernels are compiled for. Counts of instances, nodes, starts and steps are not in it."""

    heads: int
    width: int
    query_width: int
    anchors: int
    scalars: int
    edges: bool
    logit_bias: bool
    takes_queries: bool = False

    @classmethod
    def of(cls, cache: DecoderCache) -> "Layout":
        _, anchors, _, query_width = cache.anchor_queries.shape
        optional = (cache.edges is not None, cache.logit_bias is not None, cache.takes_queries)
        return cls(
            cache.heads, cache.keys.shape[-1], query_width, anchors, len(cache.scalar_queries), *optional
        )


def draw_problem(
    layout: Layout, nodes: int, rows: tuple[int, int, int]
) -> tuple[DecoderCache, Queries, Tensor]:
    """A float32 cache, queries for `rows = (T, B, S)` and uniforms `[3, T, B, S]`, on the CPU.

    They are the same at each call, and leave the global random state alone.
    """
    generator = torch.Generator().manual_seed(0)

    def draw(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator, dtype=torch.float32, device="cpu")

    batch = rows[1]
    shapes: dict[str, tuple[int, ...]] = {
        **dict.fromkeys(("keys", "values", "logit_keys"), (batch, nodes, layout.width)),
        "anchor_queries": (batch, layout.anchors, nodes + 1, layout.query_width),
        "scalar_queries": (layout.scalars, layout.query_width),
    }
    if layout.edges:
        shapes |= {"edges": (batch, nodes, nodes), "edge_scales": (layout.heads,)}
    if layout.logit_bias:
        shapes["logit_bias"] = (batch, nodes, nodes)
    tables = {name: draw(*shape) - 0.5 for name, shape in shapes.items()}
    cache = DecoderCache(layout.heads, **tables, takes_queries=layout.takes_queries)
    # Densities from 0 to 1 give forced rows, and blocks of nodes with nothing legal.
    mask = draw(*rows, nodes) < draw(*rows, 1) ** 3
    mask.scatter_(-1, draw(*rows, nodes).argmax(-1, keepdim=True), True)
    anchors = draw(*rows, layout.anchors, nodes).argmax(-1).masked_fill(draw(*rows, layout.anchors) < 0.2, -1)
    scalars = draw(*rows, layout.query_width if layout.takes_queries else layout.scalars)
    return cache, Queries(anchors, scalars, mask), draw(3, *rows)


@torch.inference_mode(False)
@torch.enable_grad()
def find_mismatches(
    back_end: Callable[[DecoderCache, float, float], FusedDecoder],
    layout: Layout,
    device: torch.device,
    nodes: int = 37,
    rows: tuple[int, int, int] = (2, 2, 19),
    settings: tuple[float, float] = (10.0, 1.5),
) -> list[str]:
    """What `back_end` gets wrong on `device`, given the tanh clipping and the temperature as `settings`.

    The default sizes spill over one tile of nodes and of rows.
    """
    cache, queries, draws = draw_problem(layout, nodes, rows)
    leaves = {name: each.requires_grad_() for name, each in cache.tensors().items()}
    doubled = cache.replace({name: leaf.double() for name, leaf in leaves.items()})
    queries.scalars.requires_grad_(layout.takes_queries)
    steps = [Queries(*step) for step in zip(*queries, strict=True)]
    exact = torch.stack([reference.compute_distribution(doubled, step, *settings) for step in steps])
    sampled = reference.choose_from(exact, draws[0])
    decoder = back_end(cache.replace({name: leaf.to(device) for name, leaf in leaves.items()}), *settings)

    def moved(tensors: Iterable[Tensor | None]) -> list[Any]:
        return [None if each is None else each.to(device) for each in tensors]

    # In the middle of an action's interval, rounding cannot change the sample.
    chances, first_step = exact[0].detach().exp(), Queries(*moved(steps[0]))
    middle = (chances.cumsum(-1) - chances / 2).gather(-1, sampled.action[0, ..., None]).squeeze(-1)
    modes = {"greedy": (None, None), "sampled": (middle, None), "given": (None, (draws[0, 0] * nodes).long())}
    pairs = {"the distribution": (decoder.distribution(first_step), exact[0])}
    for name, mode in modes.items():
        got, expected = decoder.choose(first_step, *moved(mode)), reference.choose_from(exact[0], *mode)
        # Actions are compared by their log-probabilities, because near ties may go either way.
        scored = reference.choose_from(exact[0], action=got.action.cpu()).log_probability
        pairs[f"{name} actions"] = scored, expected.log_probability
        pairs[f"{name} log-probabilities"] = got.log_probability, expected.log_probability
        pairs[f"{name} entropies"] = got.entropy, expected.entropy
    wrong = [name for name, (got, right) in pairs.items() if not right.allclose(got.to(right), 0, _TOLERANCE)]

    recorded = Choice(*moved((sampled.action, *(part.detach().float() for part in sampled[1:]))))
    fused = [part.cpu() for part in decoder.attach_gradients(Queries(*moved(queries)), recorded)]
    leaves.pop("edges", None)
    if layout.takes_queries:
        del leaves["scalar_queries"]
        leaves["the queries"] = queries.scalars
    inputs, weights = list(leaves.values()), tuple(draws[1:] - 0.5)
    gradients = [torch.autograd.grad(each[1:], inputs, weights) for each in (fused, sampled)]
    for name, ours, theirs in zip(leaves, *gradients, strict=True):
        if not (ours - theirs).norm() <= _GRADIENT_TOLERANCE * theirs.norm() + 1e-5:
            wrong.append(f"the gradient of {name}")
    return wrong
