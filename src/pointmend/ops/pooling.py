"""The last layer of a PointNet, fused with its max pooling."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointmend.ops import registry
from pointmend.ops.dense import linear
from pointmend.ops.device_paths import uses_cpu_paths

# This many activations are pooled at a time, while they are still in the cache.
CHUNK_ELEMENTS = 1 << 21


class _MaxPooledLinear(torch.autograd.Function):
    """``max_pooled_linear`` for rows ``(G, K, D)``. It saves only the argmax indices."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        chunk_size = len(rows)
        if not torch.compiler.is_compiling():
            chunk_size = CHUNK_ELEMENTS // (rows.shape[1] * len(weight))
        chunks = rows.split(max(chunk_size, 1))
        pooled = [registry.max_over_rows(linear(chunk, weight)) for chunk in chunks]
        argmax_indices = torch.cat([indices for _, indices in pooled])
        ctx.save_for_backward(argmax_indices, rows, weight)
        return torch.cat([maxima for maxima, _ in pooled])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor]:
        return registry.max_pooled_linear_backward(grad_output, *ctx.saved_tensors)


def max_pooled_linear(rows: Tensor, weight: Tensor) -> Tensor:
    """Compute ``(rows @ weight.T).amax(-2)`` without saving the activations for the backward pass.

    Only the argmax row of each channel has a gradient, so on a CPU the backward pass does 1 / K of
    the usual arithmetic. Other devices use torch's own operators. Ties go to the first row.

    Args:
        rows: Groups of K feature vectors, ``(..., K, D)``.
        weight: ``(C, D)``.

    Returns:
        ``(..., C)``.
    """
    if not uses_cpu_paths(rows):
        return linear(rows, weight).max(-2).values  # amax would save the activations
    if torch.is_autocast_enabled("cpu") and rows.dtype != torch.float64:
        dtype = torch.get_autocast_dtype("cpu")
        rows = rows.to(dtype)
        weight = weight.to(dtype)
    pooled = _MaxPooledLinear.apply(rows.reshape(-1, *rows.shape[-2:]), weight)
    return pooled.view(*rows.shape[:-2], len(weight))
