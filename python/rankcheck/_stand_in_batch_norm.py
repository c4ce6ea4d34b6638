"""CPU kernels for the five ops of nn.SyncBatchNorm, which PyTorch has only for GPUs.

As CUDA's do, they keep statistics in float32 for half inputs, and round only their results.
Parameters have the names of the ops' schemas. `ci/gpu syncbn` holds them to the real ones.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _other_axes(batch: Tensor) -> list[int]:
    return [0, *range(2, batch.dim())]


def _spread(vector: Tensor, batch: Tensor) -> Tensor:
    """One value a channel, shaped to broadcast over the batch."""
    return vector.reshape(-1, *[1] * (batch.dim() - 2))


def batch_norm_stats(input: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    values, axes = _wide(input), _other_axes(input)
    mean = values.mean(axes)
    variance = (values - _spread(mean, input)).square().mean(axes)
    invstd = (variance + eps).rsqrt()
    return mean, invstd if eps else invstd.masked_fill(variance == 0, 0)


def batch_norm_gather_stats_with_counts(
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """Pools one row of statistics from each rank. An empty rank's row of zeros gives NaN."""
    weights = counts.to(mean.dtype).unsqueeze(1)
    total = weights.sum()
    pooled_mean = (mean * (weights / total)).sum(0)
    variances = invstd.reciprocal().square() - eps
    squares = ((variances + (mean - pooled_mean).square()) * weights).sum(0)
    for running, new in ((running_mean, pooled_mean), (running_var, squares / (total - 1))):
        if running is not None:
            # Through `data`, since the op does not declare that it writes them.
            running.data.copy_((1 - momentum) * _wide(running) + momentum * new)
    return pooled_mean, (squares / total + eps).rsqrt()


def batch_norm_elemt(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    invstd: Tensor,
    eps: float,
) -> Tensor:
    output = (_wide(input) - _spread(mean, input)) * _spread(invstd, input)
    if weight is not None:
        output = output * _spread(weight, input)
    if bias is not None:
        output = output + _spread(bias, input)
    return output.to(input.dtype)


def batch_norm_backward_reduce(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    input_g: bool,
    weight_g: bool,
    bias_g: bool,
) -> tuple[Tensor | None, Tensor | None, Tensor | None, Tensor | None]:
    upstream, axes = _wide(grad_out), _other_axes(input)
    sum_dy = upstream.sum(axes)
    sum_dy_xmu = (upstream * (_wide(input) - _spread(mean, input))).sum(axes)
    dtype = mean.dtype if weight is None else weight.dtype
    return (
        sum_dy if input_g else None,
        sum_dy_xmu if input_g else None,
        (sum_dy_xmu * invstd).to(dtype) if weight_g else None,
        sum_dy.to(dtype, copy=True) if bias_g else None,
    )


def batch_norm_backward_elemt(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    count: Tensor,
) -> Tensor:
    total = count.sum()
    centred = _wide(input) - _spread(mean, input)
    slope = invstd.square() * sum_dy_xmu / total
    across = _wide(grad_out) - _spread(sum_dy / total, input) - centred * _spread(slope, input)
    scale = invstd if weight is None else invstd * weight
    return (across * _spread(scale, input)).to(input.dtype)


KERNELS: dict[str, Callable[..., Any]] = {
    "batch_norm_stats": batch_norm_stats,
    "batch_norm_gather_stats_with_counts": batch_norm_gather_stats_with_counts,
    "batch_norm_elemt": batch_norm_elemt,
    "batch_norm_backward_reduce": batch_norm_backward_reduce,
    "batch_norm_backward_elemt": batch_norm_backward_elemt,
}
