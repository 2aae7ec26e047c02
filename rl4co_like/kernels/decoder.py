"""What the fused decoder's back ends share: their methods, their checks and their link to autograd."""

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from rl4co_like.kernels.cache import Choice, DecoderCache, Queries, require_shape

FAULTS = (
    "the env's action mask allows no action in some row",
    "an anchor of the env's features is not a node",
)
CERTAIN = 1e-6
"""An action whose chance is this close to 1 has a gradient no larger than rounding errors, and is given none.

That spares the backward pass some 40% of a trained policy's steps.
"""


class FusedDecoder(ABC):
    """Takes steps on a float32 `cache` without autograd, and differentiates them all afterwards."""

    def __init__(self, cache: DecoderCache, tanh_clipping: float, temperature: float) -> None:
        self.cache = cache
        self.instances, self.nodes, self.width = cache.keys.shape
        # Under autograd, which therefore takes the kernels' gradients back to the cache's layout.
        self.tensors = {
            name: self._lay_out(name, each).contiguous() for name, each in cache.tensors().items()
        }
        self.arguments: dict[str, Any] = {name: each.detach() for name, each in self.tensors.items()} | {
            "nodes": self.nodes,
            "heads": cache.heads,
            "anchor_count": cache.anchor_queries.shape[1],
            "scalar_count": len(cache.scalar_queries),
            "query_width": self.tensors["anchor_queries"].shape[-1],
            "tanh_clipping": float(tanh_clipping),
            "temperature": float(temperature),
        }

    def choose(self, queries: Queries, uniform: Tensor | None = None, action: Tensor | None = None) -> Choice:
        """Score `action [B, S]`, or invert the distribution at `uniform [B, S]`, or else take the best."""
        self._check(queries, (self.instances, queries.mask.shape[1]), uniform=uniform, action=action)
        return self._step(queries, uniform, action, None)

    def distribution(self, queries: Queries) -> Tensor:
        """Log-probabilities `[B, S, N]`, -inf where masked."""
        self._check(queries, (self.instances, queries.mask.shape[1]))
        distribution = self.cache.keys.new_full(queries.mask.shape, -math.inf)
        self._step(queries, None, None, distribution)
        return distribution

    def attach_gradients(self, queries: Queries, choices: Choice, packs: bool = False) -> Choice:
        """Make the `choices [T, B, S]` that were taken at `queries` differentiable by the cache.

        If it `packs`, the masks wait for the backward pass as bits. T must then be a multiple of 8.
        """
        rows = (len(choices.action), self.instances, choices.action.shape[-1])
        self._check(queries, rows, **choices._asdict())
        queries = queries._replace(mask=_pack(queries.mask)) if packs else queries
        inputs = (queries.scalars if self.cache.takes_queries else None, *self.tensors.values())
        return Choice(choices.action, *_RecordedSteps.apply(self, queries, choices, *inputs))

    def _check(self, queries: Queries, rows: tuple[int, ...], **per_row: Tensor | None) -> None:
        """Compiled code checks no bounds, so every shape must fit the cache and `rows`."""
        require_shape("anchors", queries.anchors, (*rows, self.arguments["anchor_count"]))
        size = self.cache.scalar_queries.shape[1 if self.cache.takes_queries else 0]
        require_shape("scalars", queries.scalars, (*rows, size))
        require_shape("the action mask", queries.mask, (*rows, self.nodes))
        for name, tensor in per_row.items():
            if tensor is not None:
                require_shape(name, tensor, rows)

    def _lay_out(self, name: str, tensor: Tensor) -> Tensor:
        """A tensor of the cache as the kernels read it."""
        return tensor

    @abstractmethod
    def _step(
        self, queries: Queries, uniform: Tensor | None, action: Tensor | None, distribution: Tensor | None
    ) -> Choice:
        """`choose`, which also fills in the legal entries of `distribution`."""

    @abstractmethod
    def _gradients(
        self, queries: Queries, action: Tensor, by_log_probability: Tensor, by_entropy: Tensor | None
    ) -> dict[str, Tensor]:
        """The gradient of each of `tensors` but `edges`, given steps and their weights `[T, B, S]`.

        That of queries which the cache takes is called `scalars`.
        """


class _RecordedSteps(torch.autograd.Function):
    """Returns what was recorded. Backward recomputes the steps, so that none keeps its activations."""

    @staticmethod
    def forward(
        context: Any, decoder: FusedDecoder, queries: Queries, choices: Choice, *inputs: Tensor
    ) -> Any:
        context.set_materialize_grads(False)
        context.decoder = decoder
        context.save_for_backward(choices.action, choices.log_probability > -CERTAIN, *queries)
        return choices.log_probability.clone(), choices.entropy.clone()

    @staticmethod
    @once_differentiable
    def backward(context: Any, by_log_probability: Tensor | None, by_entropy: Tensor | None) -> Any:
        action, is_certain, anchors, scalars, mask = context.saved_tensors
        queries = Queries(
            anchors, scalars, _unpack(mask).view(*action.shape, -1) if mask.dim() == 1 else mask
        )
        if by_log_probability is None:
            by_log_probability = torch.zeros_like(action, dtype=torch.float32)
        by_log_probability = by_log_probability.masked_fill(is_certain, 0.0)
        gradients = context.decoder._gradients(queries, action, by_log_probability, by_entropy)
        return None, None, None, *map(gradients.get, ["scalars", *context.decoder.tensors])


def _pack(mask: Tensor) -> Tensor:
    """A byte for each eight booleans. The product moves their bits into the top byte of their word."""
    words = mask.bool().flatten().view(torch.int64) * 0x0102040810204080
    return words.bitwise_right_shift_(56).to(torch.uint8)


def _unpack(packed: Tensor) -> Tensor:
    places = torch.arange(256, device=packed.device)
    words = (places[:, None] >> places[:8] & 1).bool().view(torch.int64)[:, 0]
    return words.index_select(0, packed.int()).view(torch.bool)
