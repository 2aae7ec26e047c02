"""Kernels for attention with an edge bias.

torch's own spend most of their time outside arithmetic at these sizes. A work item is one instance, or
without a gradient one tile of it. Heads are whole vectors, and come in fours.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from rl4co_like.kernels.cpu import tiles
from rl4co_like.kernels.cpu.groups import CHUNK, HEADS, ROWS
from rl4co_like.kernels.cpu.launch import Job, JobLayout, routine, work_items
from rl4co_like.kernels.cpu.tiles import GROUPS, TILE_ROWS, Tile, clear, pack_row, scale_into, unpack_row
from rl4co_like.kernels.cpu.vectors import Pointer, at, present

_INPUTS = ("queries", "keys", "values")
ATTENTION = JobLayout(
    # Queries and output are [B, L, D], and keys and values [B, N, D].
    **{name + suffix: torch.float32 for name in (*_INPUTS, "output") for suffix in ("", "_gradient")},
    edges=torch.float32,  # [B, L, N]
    edge_scales=torch.float32,  # [heads]
    edge_scales_gradient=torch.float32,  # [B, heads / HEADS, ROWS, HEADS]
    query_count=int,
    # With a stride of 3D, the three inputs are one tensor `[B, N, 3D]`, as are their gradients.
    **dict.fromkeys(("stride", "key_offset", "value_offset"), int),
    **tiles.SIZES,
)


@routine
def claim_unmasked_tile(job: Job) -> tuple[Tile, Pointer]:
    tile, tables = tiles.claim_tile(job)
    for group in range(GROUPS):
        tile.counts[group] = job.nodes
        for node in range(job.nodes):
            tile.nodes[group * job.group_places + node] = node
    clear(tile.mask, job.span)
    return tile, tables


@routine
def read_tables(job: Job, tables: Pointer, instance: int) -> None:
    first = instance * job.nodes * job.stride
    tiles.pack_table(job, tables, at(job.keys, first + job.key_offset), job.stride)
    values = at(job.values, first + job.value_offset)
    tiles.pack_table(job, at(tables, job.nodes * job.width), values, job.stride)


@routine
def read_rows(job: Job, target: Pointer, source: Pointer, stride: int, filled: int) -> None:
    """Read `filled` rows. The rest of their last group is zero."""
    for index in range(filled):
        pack_row(job, at(target, index * job.width), CHUNK, at(source, index * stride))
    clear(at(target, filled * job.width), -filled % ROWS * job.width)


@routine
def write_glimpses(job: Job, tile: Tile, target: Pointer, stride: int, filled: int) -> None:
    for index in range(filled):
        unpack_row(job, at(tile.glimpses, index * job.width), CHUNK, at(target, index * stride))


@routine
def read_tile(job: Job, tile: Tile, row: int, filled: int) -> None:
    """The queries and edges of `filled` rows, from `row` of all `B * L` on."""
    read_rows(job, tile.queries, at(job.queries, row * job.stride), job.stride, filled)
    scale_into(tile.queries, tile.queries, 1 / math.sqrt(job.head_width), filled * job.width)
    for index in range(TILE_ROWS):
        tile.origins[index] = row + index if index < filled else -1
    tile.counts[GROUPS] = -(-filled // ROWS)
    if present(job.edges):
        tiles.gather_edges(job, tile, tile.edges, job.edges, 1.0)


@ATTENTION.kernel
def attend_nodes(job: Job) -> None:
    (tile, tables), per_instance, in_tables = claim_unmasked_tile(job), -(-job.query_count // TILE_ROWS), -1
    for item in work_items(job):
        instance, first = item // per_instance, item % per_instance * TILE_ROWS
        row, filled = instance * job.query_count + first, min(TILE_ROWS, job.query_count - first)
        if instance != in_tables:
            read_tables(job, tables, instance)
            in_tables = instance
        read_tile(job, tile, row, filled)
        tiles.attend(job, tile, tables)
        write_glimpses(job, tile, at(job.output, row * job.width), job.width, filled)


@ATTENTION.kernel
def attend_nodes_backward(job: Job) -> None:
    (tile, tables), size = claim_unmasked_tile(job), job.nodes * job.width
    gradients = at(tables, 2 * size)
    for instance in work_items(job):
        read_tables(job, tables, instance)
        clear(gradients, 2 * size)
        by_scales = at(job.edge_scales_gradient, instance * job.heads * ROWS)
        for first in range(0, job.query_count, TILE_ROWS):
            row, filled = instance * job.query_count + first, min(TILE_ROWS, job.query_count - first)
            read_tile(job, tile, row, filled)
            tiles.weigh_nodes(job, tile, tables)
            read_rows(job, tile.gradient, at(job.output_gradient, row * job.width), job.width, filled)
            tiles.attend_backward(job, tile, tables, gradients, by_scales)
            scale_into(tile.glimpses, tile.glimpses, 1 / math.sqrt(job.head_width), filled * job.width)
            write_glimpses(job, tile, at(job.queries_gradient, row * job.stride), job.stride, filled)
        first = instance * job.nodes * job.stride
        tiles.unpack_table(job, gradients, at(job.keys_gradient, first + job.key_offset), job.stride)
        by_values = at(job.values_gradient, first + job.value_offset)
        tiles.unpack_table(job, at(gradients, size), by_values, job.stride)


class Attention(torch.autograd.Function):
    """`inputs` are queries, keys and values, or one tensor that has them side by side."""

    @staticmethod
    def forward(
        context: Any, heads: int, edges: Tensor | None, edge_scales: Tensor | None, *inputs: Tensor
    ) -> Tensor:
        (batch, count, stride), nodes = inputs[0].shape, inputs[-1].shape[1]
        width = stride // 3 if len(inputs) == 1 else stride
        sizes = tiles.tile_sizes(nodes, heads, width // heads)
        sizes |= {
            "query_count": count,
            "stride": stride,
            "scratch_size": sizes["tile_size"] + 4 * nodes * width,
        }
        sizes |= {"key_offset": width, "value_offset": 2 * width} if len(inputs) == 1 else {}
        context.sizes = sizes
        context.save_for_backward(edges, edge_scales, *inputs)
        output = inputs[0].new_empty(batch, count, width)
        arguments = _contiguous(edges=edges, edge_scales=edge_scales, **_by_name(inputs))
        attend_nodes(batch * -(-count // TILE_ROWS), output=output, **arguments, **sizes)
        return output

    @staticmethod
    @once_differentiable
    def backward(context: Any, output_gradient: Tensor) -> Any:
        edges, edge_scales, *inputs = context.saved_tensors
        batch, gradients = len(output_gradient), [each.new_empty(each.shape) for each in inputs]
        by_scales = (
            None if edges is None else edges.new_zeros(batch, context.sizes["heads"] // HEADS, ROWS, HEADS)
        )
        attend_nodes_backward(
            batch,
            edge_scales_gradient=by_scales,
            **_contiguous(edges=edges, edge_scales=edge_scales, output_gradient=output_gradient),
            **_contiguous(**_by_name(inputs)) | _by_name(gradients, "_gradient") | context.sizes,
        )
        return None, None, None if by_scales is None else by_scales.sum((0, 2)).flatten(), *gradients


def _contiguous(**tensors: Tensor | None) -> dict[str, Any]:
    return {name: None if each is None else each.contiguous() for name, each in tensors.items()}


def _by_name(inputs: Any, suffix: str = "") -> dict[str, Any]:
    return {name + suffix: inputs[index % len(inputs)] for index, name in enumerate(_INPUTS)}
