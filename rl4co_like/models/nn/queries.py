"""A `context_embedding`'s queries for several starts, without copying the embeddings for each."""

import copy
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

_TRIAL_INSTANCES, _TRIAL_STARTS = 2, 3
"""They differ, so that a module which confuses the two dimensions fails."""


class ContextCalls:
    """Gives one rollout's queries `[B, S, Q]` from `module` and `embeddings [B, N, D]`.

    A module written for RL4CO takes a state `[B, S]`. One that `may_need_flat_rows` is tried on a few rows in
    both forms, at steps 0, 1, 2, 4, 8 and so on. If they differ, it gets `[S * B, N, D]` and `[S * B]`.
    """

    def __init__(self, module: nn.Module, embeddings: Any, may_need_flat_rows: bool) -> None:
        self.module, self.embeddings, self.may_need_flat_rows = module, embeddings, may_need_flat_rows
        self.repeated: Any = None
        self._steps, self._copy = count(), None

    def __call__(
        self, starts: int, state: Callable[[], TensorDict], flat: Callable[[], TensorDict]
    ) -> Tensor:
        """`state()` gives the state as `[B, S]`, and `flat()` as start-major `[S * B]`."""
        if starts > 1 and self.repeated is None:
            td, step = state(), next(self._steps)
            if not self.may_need_flat_rows:
                return _by_instance(self.module, self.embeddings, td)
            # A module for flat rows may fail in any way. A fault of its own is raised again below.
            with suppress(Exception):
                if step.bit_count() > 1 or self._passes_trial(td):
                    return _by_instance(self.module, self.embeddings, td)
            self.repeated = torch.cat([self.embeddings] * starts)
        return _by_row(self.module, self.embeddings if starts == 1 else self.repeated, flat(), starts)

    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    def _passes_trial(self, td: TensorDict) -> bool:
        # On a copy in evaluation mode, which draws nothing. On the CPU, where a bad index is only an error.
        module: Any = self._copy if self._copy is not None else copy.deepcopy(self.module).cpu().eval()
        self._copy = module
        few, embeddings = (
            td[:_TRIAL_INSTANCES, -_TRIAL_STARTS:].cpu().clone(),
            self.embeddings[:_TRIAL_INSTANCES],
        )
        embeddings = embeddings.to("cpu", torch.promote_types(embeddings.dtype, torch.float32))
        flat, starts, before = few.transpose(0, 1).reshape(-1), few.shape[1], _contents(module, few)
        shared = _by_instance(module, embeddings, few)
        if list(map(id, _contents(module, few))) != list(map(id, before)):
            return False  # What it remembers between steps would have the wrong shape.
        try:
            expected = _by_row(module, embeddings.repeat(starts, 1, 1), flat, starts)
        except Exception:
            return True  # It takes `[B, S]` only.
        return shared.shape == expected.shape and shared.allclose(expected, 1e-4, 1e-5)


def sum_anchor_queries(context: Any, tables: list[Tensor], td: TensorDict) -> Tensor:
    """What a built-in `context` gives for `td [B, S]`, from its `anchor_queries`, each `[B, N + 1, Q]`."""
    features, size = getattr(context, "features", context), tables[0].shape[1]
    anchors, weight = features.anchors(td), context.scalar_queries
    rows = (
        anchors.where(anchors >= 0, size - 1)
        + size * torch.arange(len(td), device=weight.device)[:, None, None]
    )
    query = features.scalars(td).to(weight.dtype) @ weight
    for table, row in zip(tables, rows.unbind(-1), strict=True):
        query = query + table.flatten(0, 1).index_select(0, row.flatten()).view_as(query)
    return query


def _by_instance(module: nn.Module, embeddings: Any, td: TensorDict) -> Tensor:
    query = module(embeddings, td)
    return query.reshape(len(td), -1, query.shape[-1]).expand(*td.batch_size, -1)


def _by_row(module: nn.Module, embeddings: Any, flat: TensorDict, starts: int) -> Tensor:
    query = module(embeddings, flat)
    return query.reshape(starts, len(flat) // starts, query.shape[-1]).transpose(0, 1)


def _contents(module: nn.Module, td: TensorDict) -> list[Any]:
    """The objects that a call could replace or add to."""
    attributes = [value for each in module.modules() for value in vars(each).values()]
    return [*attributes, *module.buffers(), *(each for each in td.values() if isinstance(each, Tensor))]
