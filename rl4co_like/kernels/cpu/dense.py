"""The dense kernels as an autograd function."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from rl4co_like.kernels.cpu.dense_kernels import CHUNK, COLUMNS, apply_layers, differentiate_layers
from rl4co_like.kernels.cpu.vectors import LANES


def _panels(matrix: Tensor) -> Tensor:
    """`[in, out]` as `[out / COLUMNS, in, COLUMNS]`."""
    return matrix.unflatten(1, (-1, COLUMNS)).transpose(0, 1).contiguous()


class DenseLayers(torch.autograd.Function):
    """`rows [R, in]` through one layer or two, given as weight, bias, weight, bias."""

    @staticmethod
    def forward(context: Any, keeps_hidden: bool, rows: Tensor, *parameters: Tensor) -> Tensor:
        rows, weights = rows.contiguous(), parameters[::2]
        output_width, hidden_width = weights[-1].shape
        # Our own hidden rows get one spare vector, which spreads them over the cache's sets.
        stride = hidden_width + LANES * (len(weights) - 1)
        context.names = ("inner", "outer")[-len(weights) :]
        context.sizes = {
            "rows": len(rows),
            "input_width": rows.shape[1],
            "hidden_width": hidden_width,
            "hidden_stride": stride,
            "output_width": output_width,
        }
        layers: dict[str, Any] = {}
        for name, weight, bias in zip(context.names, weights, parameters[1::2], strict=True):
            layers |= {f"{name}_panels": _panels(weight.T), f"{name}_bias": bias.contiguous()}
        source: Tensor | None = None
        hidden: Tensor | None = rows
        if len(weights) == 2:
            source, hidden = rows, rows.new_empty(len(rows), stride) if keeps_hidden else None
        output = rows.new_empty(len(rows), output_width)
        items = -(-len(rows) // CHUNK)
        apply_layers(
            items, CHUNK * stride, input=source, hidden=hidden, output=output, **layers, **context.sizes
        )
        context.save_for_backward(source, hidden, *weights)
        return output

    @staticmethod
    @once_differentiable
    def backward(context: Any, output_gradient: Tensor) -> Any:
        source, hidden, *weights = context.saved_tensors
        items = min(2 * torch.get_num_threads(), -(-len(hidden) // CHUNK))
        layers = {}
        for name, weight in zip(context.names, weights, strict=True):
            layers[f"{name}_panels"] = _panels(weight)
            layers[f"{name}_gradient"] = weight.new_empty(items, weight.numel() + len(weight))
        input_gradient = hidden.new_empty(len(hidden), context.sizes["input_width"])
        differentiate_layers(
            items,
            CHUNK * (COLUMNS + hidden.shape[1]),
            input=source,
            hidden=hidden,
            input_gradient=input_gradient,
            output_gradient=output_gradient.contiguous(),
            **layers,
            **context.sizes,
        )
        gradients = []
        for name, weight in zip(context.names, weights, strict=True):
            by_weight, by_bias = layers[f"{name}_gradient"].sum(0).split([weight.numel(), len(weight)])
            gradients += [by_weight.view(weight.shape), by_bias]
        return None, input_gradient, *gradients
