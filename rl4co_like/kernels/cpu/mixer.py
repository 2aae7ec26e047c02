"""Kernels for MatNet's score mixer, which keep none of its hidden units. A work item is one head."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from rl4co_like.kernels.cpu.launch import Job, JobLayout, routine, work_items
from rl4co_like.kernels.cpu.vectors import (
    LANES,
    Pointer,
    Vector,
    at,
    fill,
    load,
    maximum,
    multiply_add,
    store,
    where_greater,
)

# Scores are [B, H, P] and entries [B, K, P], with P in whole vectors. A hidden unit's `weights` are its
# factors for the score and the K entries, its bias, and its factor in the output: [H, units, K + 3].
_TENSORS = (
    "scores",
    "entries",
    "weights",
    "output",
    "output_gradient",
    "scores_gradient",
    "weights_gradient",
)
_SIZES = ("instances", "vectors", "channels", "units")
MIXER = JobLayout(**dict.fromkeys(_TENSORS, torch.float32), **dict.fromkeys(_SIZES, int))


@routine
def hidden_unit(job: Job, weights: Pointer, score: Vector, entries: Pointer) -> Vector:
    """Before the rectifier."""
    total = multiply_add(score, weights[0], weights[job.channels + 1])
    for channel in range(job.channels):
        total = multiply_add(load(entries, channel * job.vectors), weights[channel + 1], total)
    return total


@MIXER.kernel
def mix(job: Job) -> None:
    size = job.channels + 3
    for head in work_items(job):
        for instance in range(job.instances):
            for index in range(job.vectors):
                place = (instance * job.items + head) * job.vectors + index
                entries = at(job.entries, (instance * job.channels * job.vectors + index) * LANES)
                score, total = load(job.scores, place), fill(0.0)
                for unit in range(head * job.units, (head + 1) * job.units):
                    weights = at(job.weights, unit * size)
                    active = maximum(0.0, hidden_unit(job, weights, score, entries))
                    total = multiply_add(active, weights[size - 1], total)
                store(job.output, place, total)


@routine
def accumulate(sums: Pointer, index: int, first: Vector, second: Vector) -> None:
    store(sums, index, multiply_add(first, second, load(sums, index)))


@MIXER.kernel
def mix_backward(job: Job) -> None:
    """`weights_gradient` has a vector for each weight, and starts at zero."""
    size = job.channels + 3
    for head in work_items(job):
        for instance in range(job.instances):
            for index in range(job.vectors):
                place = (instance * job.items + head) * job.vectors + index
                entries = at(job.entries, (instance * job.channels * job.vectors + index) * LANES)
                score, by_output, by_score = (
                    load(job.scores, place),
                    load(job.output_gradient, place),
                    fill(0.0),
                )
                for unit in range(head * job.units, (head + 1) * job.units):
                    weights, sums = (
                        at(job.weights, unit * size),
                        at(job.weights_gradient, unit * size * LANES),
                    )
                    hidden = hidden_unit(job, weights, score, entries)
                    by_hidden = where_greater(hidden, 0.0, by_output * weights[size - 1], 0.0)
                    by_score = multiply_add(by_hidden, weights[0], by_score)
                    accumulate(sums, 0, by_hidden, score)
                    for channel in range(job.channels):
                        accumulate(sums, channel + 1, by_hidden, load(entries, channel * job.vectors))
                    accumulate(sums, size - 2, by_hidden, fill(1.0))
                    accumulate(sums, size - 1, maximum(0.0, hidden), by_output)
                store(job.scores_gradient, place, by_score)


class Mixer(torch.autograd.Function):
    """The entries get no gradient."""

    @staticmethod
    def forward(context: Any, scores: Tensor, entries: Tensor, weights: Tensor) -> Tensor:
        saved = (scores.contiguous(), entries.contiguous(), weights.contiguous())
        context.save_for_backward(*saved)
        sizes = (len(scores), scores.shape[2] // LANES, entries.shape[1], weights.shape[1])
        context.sizes, output = dict(zip(_SIZES, sizes, strict=True)), scores.new_empty(scores.shape)
        mix(len(weights), 0, **dict(zip(_TENSORS, (*saved, output), strict=False)), **context.sizes)
        return output

    @staticmethod
    @once_differentiable
    def backward(context: Any, output_gradient: Tensor) -> Any:
        scores, entries, weights = context.saved_tensors
        by_scores, by_weights = scores.new_empty(scores.shape), weights.new_zeros(*weights.shape, LANES)
        tensors = (scores, entries, weights, None, output_gradient.contiguous(), by_scores, by_weights)
        mix_backward(len(weights), 0, **dict(zip(_TENSORS, tensors, strict=True)), **context.sizes)
        return by_scores, None, by_weights.sum(-1)
