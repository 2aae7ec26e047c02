"""The encoder's kernels as autograd functions."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from rl4co_like.kernels.cpu import encoder_kernels
from rl4co_like.kernels.cpu.launch import round_up
from rl4co_like.kernels.cpu.vectors import LANES


def _attention_job(
    projections: Tensor, heads: int, edges: Tensor | None, edge_scales: Tensor | None
) -> dict[str, Any]:
    nodes, width = projections.shape[1], projections.shape[2] // 3
    span, scratch_size = encoder_kernels.scratch_sizes(nodes, width, heads)
    return {
        "scratch_size": scratch_size,
        "projections": projections.contiguous(),
        "edges": None if edges is None else pad(edges, (0, -nodes % LANES)).contiguous(),
        "edge_scales": projections.new_zeros(heads) if edge_scales is None else edge_scales.contiguous(),
        "nodes": nodes,
        "padded_nodes": round_up(nodes),
        "heads": heads,
        "width": width,
        "span": span,
    }


class SelfAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, projections: Tensor, heads: int, edges: Tensor | None, edge_scales: Tensor | None
    ) -> Tensor:
        context.heads = heads
        context.save_for_backward(projections, edges, edge_scales)
        job = _attention_job(projections, heads, edges, edge_scales)
        output = projections.new_empty(len(projections), job["nodes"], job["width"])
        encoder_kernels.attend_nodes(len(projections) * job["padded_nodes"] // LANES, output=output, **job)
        return output

    @staticmethod
    @once_differentiable
    def backward(context: Any, output_gradient: Tensor) -> Any:
        projections, edges, edge_scales = context.saved_tensors
        gradient = projections.new_empty(projections.shape)
        scales_gradient = projections.new_zeros(len(projections), context.heads)
        encoder_kernels.attend_nodes_backward(
            len(projections),
            output_gradient=output_gradient.contiguous(),
            projections_gradient=gradient,
            edge_scales_gradient=scales_gradient,
            **_attention_job(projections, context.heads, edges, edge_scales),
        )
        return gradient, None, None, None if edge_scales is None else scales_gradient.sum(0)


class NormalizedSum(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, first: Tensor, second: Tensor, weight: Tensor, bias: Tensor, epsilon: float
    ) -> Tensor:
        batch, nodes, width = first.shape
        saved = {
            "first": first.contiguous(),
            "second": second.contiguous(),
            "weight": weight.contiguous(),
            "mean": first.new_empty(batch, width),
            "inverse_deviation": first.new_empty(batch, width),
        }
        output = first.new_empty(first.shape)
        encoder_kernels.normalize_sum(
            batch,
            0,
            output=output,
            bias=bias.contiguous(),
            nodes=nodes,
            width=width,
            epsilon=epsilon,
            **saved,
        )
        context.names = list(saved)
        context.save_for_backward(*saved.values())
        return output

    @staticmethod
    @once_differentiable
    def backward(context: Any, output_gradient: Tensor) -> Any:
        batch, nodes, width = output_gradient.shape
        gradient = output_gradient.new_empty(output_gradient.shape)
        weight_gradient, bias_gradient = output_gradient.new_empty(2, batch, width)
        encoder_kernels.normalize_sum_backward(
            batch,
            0,
            output_gradient=output_gradient.contiguous(),
            input_gradient=gradient,
            weight_gradient=weight_gradient,
            bias_gradient=bias_gradient,
            nodes=nodes,
            width=width,
            **dict(zip(context.names, context.saved_tensors, strict=True)),
        )
        return gradient, gradient, weight_gradient.sum(0), bias_gradient.sum(0), None
