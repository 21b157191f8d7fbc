"""Attention: softmax-weighted sums that do not store their weights."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from pointmend.ops import registry
from pointmend.ops.backends import SIMD_WIDTH, reference
from pointmend.ops.dense import is_cpu_float32


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Apply multi-head scaled dot-product attention.

    Args:
        query: ``(B, N, C)``.
        key: ``(B, M, C)``.
        value: ``(B, M, C)``.
        heads: The number of heads. Each takes ``C / heads`` consecutive channels.

    Returns:
        ``(B, N, C)``.
    """
    # torch's CPU kernel does not check these shapes.
    if key.shape != value.shape or key.shape[::2] != query.shape[::2]:
        raise ValueError(
            "query must have shape (B, N, C), and key and value (B, M, C), "
            f"got {tuple(query.shape)}, {tuple(key.shape)} and {tuple(value.shape)}"
        )

    def split_heads(tokens: Tensor) -> Tensor:
        return tokens.unflatten(2, (heads, -1)).transpose(1, 2)

    output = functional.scaled_dot_product_attention(
        split_heads(query), split_heads(key), split_heads(value)
    )
    return output.transpose(1, 2).flatten(2)


class _SoftmaxPool(torch.autograd.Function):
    """``softmax_pool`` for logits ``(G, K, r * C)``. The backward pass recomputes the weights."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, values: Tensor) -> Tensor:
        output = registry.softmax_pool(logits, values)
        ctx.save_for_backward(logits, values, output)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor]:
        return registry.softmax_pool_backward(grad_output, *ctx.saved_tensors)


def softmax_pool(logits: Tensor, values: Tensor) -> Tensor:
    """Compute r weighted sums of each group of K values, with a softmax over K for each channel.

    This is the aggregation of vector attention. Its CPU kernel has no second derivative.

    Args:
        logits: ``(..., K, r * C)``.
        values: ``(..., K, C)``.

    Returns:
        ``(..., r, C)``.
    """
    *group_shape, group_size, channels = values.shape
    logit_channels = logits.shape[-1]
    if logits.shape[:-1] != values.shape[:-1] or logit_channels % channels:
        raise ValueError(
            "logits must have shape (..., K, r * C) for values of shape (..., K, C), "
            f"got {tuple(logits.shape)} and {tuple(values.shape)}"
        )
    has_kernel = channels % SIMD_WIDTH == 0 and group_size > 0 and is_cpu_float32(logits, values)
    pool = _SoftmaxPool.apply if has_kernel else reference.softmax_pool
    output = pool(
        logits.reshape(-1, group_size, logit_channels), values.reshape(-1, group_size, channels)
    )
    return output.view(*group_shape, logit_channels // channels, channels)
