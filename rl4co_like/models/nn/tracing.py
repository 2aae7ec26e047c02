"""Watching the torch calls of a user's module, to run them faster.

Most context embeddings gather a few nodes, append a few numbers of the state, and apply one linear layer.
Such a query is a sum of rows of tables, as the built-in ones are, so backward needs only the nodes' indices.
"""

from typing import Any, NamedTuple, TypeGuard

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from rl4co_like.kernels.encoder import dense

MAX_SCALARS = 16
"""Each costs the kernels a pass over the query."""
_RESHAPES = {
    getattr(owner, name, None)
    for owner in (torch, Tensor)
    for name in ("view", "reshape", "flatten", "squeeze", "unsqueeze", "expand", "contiguous", "to", "float")
}


class DenseLayers(TorchFunctionMode):
    """Gives linear layers to the dense kernel, which is faster than torch's BLAS."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is linear and not (kwargs or types) and args[1].dim() == 2:
            rows, weight, *rest = args
            bias = rest[0] if rest and rest[0] is not None else weight.new_zeros(len(weight))
            if rows.shape[-1:] == weight.shape[1:] and bias.shape == weight.shape[:1]:
                return dense(rows, weight, bias)
        return function(*args, **kwargs or {})


class Traced(NamedTuple):
    """How the R rows of a tensor were made: `parts` side by side, and then perhaps a linear `layer`."""

    parts: tuple[Tensor, ...]  # each either int64 [R], rows of the embeddings [B * N, D], or constants [R, F]
    layer: tuple[Tensor, Tensor | None] | None = None  # weight and bias

    @property
    def form(self) -> tuple[Any, ...]:
        """The same for steps that one set of tables serves."""
        return (*map(id, self.layer or ()), *(part.shape[1:] for part in self.parts))


class QueryTracer(DenseLayers):
    """Follows rows of `embeddings [B, N, D]` through one call of a context embedding, which runs in full.

    Any other use of such rows ends the trace, be it arithmetic, a change in place or a hook.
    """

    def __init__(self, embeddings: Tensor) -> None:
        super().__init__()
        self.embeddings, self.is_sound = embeddings, True
        self.traced: dict[int, tuple[Tensor, Traced]] = {}  # It holds each tensor, so that no id is reused.

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, found = kwargs or {}, None
        follows = self.is_sound and torch.is_grad_enabled()
        reads_embeddings = follows and args and args[0] is self.embeddings
        if reads_embeddings and (rows := self._gathered_rows(function, args[1:], kwargs)) is not None:
            # Torch gathers number by number, and this copies whole rows.
            result = self.embeddings.flatten(0, 1).index_select(0, rows.flatten())
            result = result.view(*rows.shape, result.shape[-1])
            self.traced[id(result)] = result, Traced((rows.flatten(),))
            return result
        result = super().__torch_function__(function, types, args, kwargs)
        given = [each for value in (*args, *kwargs.values()) for each in _listed(value)]
        if not any(id(each) in self.traced for each in given):
            return result
        if follows and type(result) is Tensor and result.dtype == self.embeddings.dtype and result.numel():
            found = self._follow(function, args, kwargs, result)
        if found is not None:
            self.traced[id(result)] = result, found
        elif not isinstance(result, int | torch.Size | torch.dtype | torch.device):
            self.is_sound = False
        return result

    def explain(self, query: Tensor) -> tuple[Traced, Tensor, Tensor] | None:
        """If `query [B, S, Q]` is such a sum: its trace, its anchors `[B, S, A]` and its scalars."""
        traced = self._trace_of(query)
        if not self.is_sound or traced is None or traced.layer is None:
            return None
        rows = torch.stack([part for part in traced.parts if part.dim() == 1], -1).view(*query.shape[:2], -1)
        anchors = rows - self._first_rows(rows)
        constants = [query.new_zeros(query.shape[:2].numel(), 0), *(p for p in traced.parts if p.dim() == 2)]
        scalars = torch.cat(constants, -1).unflatten(0, query.shape[:2])
        fits = self._are_nodes(anchors) and scalars.shape[-1] <= MAX_SCALARS
        return (traced, anchors, scalars) if fits else None

    def tables(self, traced: Traced) -> tuple[Tensor, Tensor]:
        """The `anchor_queries` and `scalar_queries` of a `DecoderCache` that gives these queries."""
        assert traced.layer is not None
        (weight, bias), width = traced.layer, self.embeddings.shape[-1]
        columns = weight.split([width if part.dim() == 1 else part.shape[1] for part in traced.parts], 1)
        anchors: list[Tensor] = []
        scalars, zeros = [weight.new_zeros(0, len(weight))], weight.new_zeros(len(weight))
        for part, block in zip(traced.parts, columns, strict=True):
            if part.dim() == 1:
                anchors.append(dense(self.embeddings, block, zeros if anchors or bias is None else bias))
            else:
                scalars.append(block.T)
        return nn.functional.pad(torch.stack(anchors, 1), (0, 0, 0, 1)), torch.cat(scalars)

    def _trace_of(self, value: Any) -> Traced | None:
        return self.traced.get(id(value), (None, None))[1]

    def _first_rows(self, like: Tensor) -> Tensor:
        instances, nodes, _ = self.embeddings.shape
        return torch.arange(0, instances * nodes, nodes, device=like.device).view(-1, *[1] * (like.dim() - 1))

    def _are_nodes(self, indices: Tensor) -> bool:
        return (
            indices.numel() > 0 and 0 <= int(indices.min()) <= int(indices.max()) < self.embeddings.shape[1]
        )

    def _gathered_rows(self, function: Any, args: Any, kwargs: Any) -> Tensor | None:
        """The rows of all `B * N` that this call on the embeddings reads, if it reads whole ones."""
        instances, nodes, width = self.embeddings.shape
        if function is Tensor.__getitem__:
            index = args[0]
            if type(index) is tuple and len(index) == 2 and all(map(_is_index, index)):
                return torch.arange(instances * nodes, device=self.embeddings.device).view(-1, nodes)[index]
        elif function in (torch.gather, Tensor.gather) and kwargs.keys() <= {"dim", "index"}:
            given = dict(zip(("dim", "index"), args, strict=False)) | kwargs
            index = given.get("index")
            if given.get("dim") in (1, -2) and _is_index(index) and index.shape[::2] == (instances, width):
                is_whole = index.dim() == 3 and index.stride(2) == 0 and self._are_nodes(index[..., 0])
                return index[..., 0] + self._first_rows(index[..., 0]) if is_whole else None
        return None

    def _follow(self, function: Any, args: Any, kwargs: Any, result: Tensor) -> Traced | None:
        """The trace of `result`, for a call that was given a traced tensor."""
        traced = self._trace_of(args[0]) if args else None
        if traced is not None and function in _RESHAPES and result.numel() == args[0].numel():
            if result.shape[-1:] == args[0].shape[-1:]:
                return traced
            anchors, rest = divmod(result.shape[-1], self.embeddings.shape[-1])
            if traced.layer is None and all(part.dim() == 1 for part in traced.parts) and not rest:
                return Traced(torch.stack(traced.parts, -1).view(-1, anchors).unbind(1))
        elif traced is not None and function is linear and traced.layer is None and not kwargs:
            weight, bias = args[1], args[2] if len(args) > 2 else None
            # A weight that is computed, as by a parametrization, may differ at the next step.
            if (
                type(weight) is nn.Parameter
                and weight.dim() == 2
                and (bias is None or _is_bias(bias, weight))
            ):
                return Traced(traced.parts, (weight, bias))
        elif function is torch.cat and args and kwargs.keys() <= {"dim"}:
            dim = args[1] if len(args) > 1 else kwargs.get("dim", 0)
            return self._join(args[0], result) if dim in (-1, result.dim() - 1) else None
        return None

    def _join(self, tensors: Any, result: Tensor) -> Traced | None:
        parts: list[Tensor] = []
        for tensor in tensors:
            traced = self._trace_of(tensor)
            if traced is not None and traced.layer is None:
                parts += traced.parts
            elif traced is not None or tensor.requires_grad:
                return None
            elif tensor.numel():
                parts.append(tensor.reshape(-1, tensor.shape[-1]).to(result.dtype, copy=True))
        return Traced(tuple(parts))


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value,)


def _is_index(value: Any) -> TypeGuard[Tensor]:
    return type(value) is Tensor and value.dtype == torch.int64


def _is_bias(bias: Tensor, weight: Tensor) -> bool:
    return type(bias) is nn.Parameter and bias.shape == weight.shape[:1]
