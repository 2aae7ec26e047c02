"""The fused decoder on the CPU: lays out tensors for the numba kernels, and launches them."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.errors import InputError
from rl4co_like.kernels.cache import Choice, DecoderCache, Queries
from rl4co_like.kernels.cpu.groups import HEADS, ROWS
from rl4co_like.kernels.cpu.launch import Kernel, PreparedJob, round_up
from rl4co_like.kernels.cpu.pointer import choose_actions, differentiate_steps, pack_tables
from rl4co_like.kernels.cpu.tiles import TILE_ROWS, tile_sizes
from rl4co_like.kernels.decoder import FAULTS, FusedDecoder

_NODE_TABLES = ("keys", "values", "logit_keys")


class CpuDecoder(FusedDecoder):
    def __init__(self, cache: DecoderCache, tanh_clipping: float, temperature: float) -> None:
        # Heads and their width, as given and as padded.
        self._heads = (cache.heads, cache.keys.shape[-1] // cache.heads)
        self._padded = (round_up(self._heads[0], HEADS), round_up(self._heads[1]))
        super().__init__(cache, tanh_clipping, temperature)
        self.arguments.update(tile_sizes(self.nodes, *self._padded))
        self.arguments.update(instances=self.instances, takes_queries=cache.takes_queries)
        self._starts: int | None = None

    def _lay_out(self, name: str, tensor: Tensor) -> Tensor:
        """Pad each head to whole vectors, and the heads to a multiple of four."""
        if name in ("edges", "logit_bias") or self._padded == self._heads:
            return tensor
        heads, channels = (padded - given for padded, given in zip(self._padded, self._heads, strict=True))
        if name == "edge_scales":
            return pad(tensor, (0, heads))
        parts = tensor.unflatten(-1, (tensor.shape[-1] // math.prod(self._heads), *self._heads))
        return pad(parts, (0, channels, 0, heads)).flatten(-3)

    @cached_property
    def _tables(self) -> Tensor:
        tables = self.arguments["keys"].new_empty(self.instances, 3, self.nodes * self.arguments["width"])
        pack_tables(self.instances, 0, tables=tables, **self.arguments)
        return tables

    def _prepare(self, kernel: Kernel, starts: int, items_per_thread: int, spare: int = 0) -> PreparedJob:
        """Splits each instance's starts into parts, so that a few large instances occupy every thread."""
        wanted = math.ceil(items_per_thread * torch.get_num_threads() / max(1, self.instances))
        size = round_up(max(1, math.ceil(starts / wanted)), TILE_ROWS)
        split = {"starts": starts, "parts": math.ceil(starts / size), "part_size": size}
        items, scratch_size = self.instances * split["parts"], self.arguments["tile_size"] + spare
        return PreparedJob(kernel, items, scratch_size, tables=self._tables, **split, **self.arguments)

    def _launch(self, job: PreparedJob, queries: Queries, **arguments: Any) -> None:
        anchors, mask = queries.anchors.contiguous(), queries.mask.contiguous()
        scalars = queries.scalars
        if self.cache.takes_queries:
            scalars = self._lay_out("scalars", scalars.detach())
        scalars = scalars.float().contiguous() if scalars.numel() else None  # type: ignore[assignment]
        if fault := job(anchors=anchors, scalars=scalars, mask=mask, **arguments):
            raise InputError(FAULTS[fault - 1])

    def _step(
        self, queries: Queries, uniform: Tensor | None, action: Tensor | None, distribution: Tensor | None
    ) -> Choice:
        if (starts := queries.mask.shape[1]) != self._starts:
            self._step_job = self._prepare(choose_actions, starts, items_per_thread=4)
            self._starts, self._like = starts, self.cache.keys.new_empty(self.instances, starts)
        chosen = torch.empty_like(self._like, dtype=torch.int64) if action is None else action.contiguous()
        choice = Choice(chosen, torch.empty_like(self._like), torch.empty_like(self._like))
        self._launch(
            self._step_job,
            queries,
            uniform=None if uniform is None else uniform.float().contiguous(),
            actions=chosen,
            actions_given=action is not None,
            log_probability=choice.log_probability,
            entropy=choice.entropy,
            distribution=distribution,
        )
        return choice

    def _gradients(
        self, queries: Queries, action: Tensor, by_log_probability: Tensor, by_entropy: Tensor | None
    ) -> dict[str, Tensor]:
        job = self._prepare(differentiate_steps, action.shape[-1], 1, spare=self._tables.shape[1:].numel())
        parts, shared = job.job.parts, ("scalar_queries", "edge_scales")
        shapes = {name: each.shape[name not in shared :] for name, each in self.tensors.items()}
        if shapes.pop("edges", None):
            shapes["edge_scales"] = torch.Size((job.job.heads // HEADS, ROWS, HEADS))
        # Each work item has its own copy, so that the order of the additions is fixed.
        like = self._tables
        copies = {
            name: (like.new_empty if name in _NODE_TABLES else like.new_zeros)(self.instances, parts, *shape)
            for name, shape in shapes.items()
        }
        by_queries = action.new_zeros(
            *action.shape, job.job.query_width * self.cache.takes_queries, dtype=torch.float32
        )
        self._launch(
            job,
            queries,
            scalars_gradient=by_queries,
            steps=len(action),
            actions=action.contiguous(),
            log_probability_gradient=by_log_probability.contiguous(),
            entropy_gradient=None if by_entropy is None else by_entropy.contiguous(),
            **{f"{name}_gradient": tensor for name, tensor in copies.items()},
        )
        totals = {name: each.sum(1) if parts != 1 else each[:, 0] for name, each in copies.items()}
        totals["scalar_queries"] = totals["scalar_queries"].sum(0)
        if "edge_scales" in totals:
            totals["edge_scales"] = totals["edge_scales"].sum((0, 2)).flatten()
        if self.cache.takes_queries:
            heads, head_width = self._heads
            totals["scalars"] = by_queries.unflatten(-1, (-1, *self._padded))[
                ..., :heads, :head_width
            ].flatten(-3)
        return totals
