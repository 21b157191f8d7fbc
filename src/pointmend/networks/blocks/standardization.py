"""Batch and instance normalization on a CPU, with accurate statistics.

For channels-last inputs, torch's CPU kernels accumulate the rows sequentially in float32. The
empty cells of a volume all round in the same direction, so its statistics are off by up to 1%.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointmend.ops.device_paths import uses_cpu_paths
from pointmend.ops.normalization import (
    compute_channel_moments,
    compute_normalization_gradients,
    scale_channels,
)

DEFAULT_EPS = 1e-5


def can_standardize(features: Tensor) -> bool:
    """Check whether ``standardize`` supports a tensor.

    Other tensors do not need it: accelerators sum by tree reduction, and 16-bit dtypes are
    coarser than the accumulation error.

    Args:
        features: A tensor of any shape.

    Returns:
        True for a non-empty float32 or float64 tensor on the CPU.
    """
    is_full_precision = features.dtype in (torch.float32, torch.float64)
    return uses_cpu_paths(features) and is_full_precision and features.numel() > 0


def _to_groups(features: Tensor, channel_dim: int, group_count: int) -> Tensor:
    """Rearrange ``features`` into a contiguous ``(G, N, C)``."""
    channel_count = features.shape[channel_dim]
    return features.movedim(channel_dim, -1).contiguous().view(group_count, -1, channel_count)


def _from_groups(grouped: Tensor, like: Tensor, channel_dim: int) -> Tensor:
    """Invert ``_to_groups``. The result is detached, so autograd allows in-place changes."""
    return grouped.view(like.movedim(channel_dim, -1).shape).movedim(-1, channel_dim).detach()


class _StandardizeFunction(torch.autograd.Function):
    """Normalization, affine transform and optional ReLU as one autograd node."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        scale: Tensor,
        shift: Tensor,
        channel_dim: int,
        eps: float,
        apply_relu: bool,
    ) -> tuple[Tensor, ...]:
        grouped = _to_groups(features, channel_dim, len(scale))
        mean, variance = compute_channel_moments(grouped)
        inverse_std = (variance + eps).rsqrt()
        gain = scale * inverse_std
        offset = shift - mean * gain
        ctx.channel_dim = channel_dim
        ctx.apply_relu = apply_relu
        ctx.save_for_backward(grouped, mean, inverse_std, gain, offset)
        ctx.mark_non_differentiable(mean, variance, gain, offset)
        output = scale_channels(grouped, gain, offset, apply_relu)
        return _from_groups(output, features, channel_dim), mean, variance, gain, offset

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        grouped, mean, inverse_std, gain, offset = ctx.saved_tensors
        grouped_grad_output = _to_groups(grad_output, ctx.channel_dim, len(grouped))
        grad_input, grad_scale, grad_shift = compute_normalization_gradients(
            grouped_grad_output, grouped, mean, inverse_std, gain, offset, ctx.apply_relu
        )
        grad_input = _from_groups(grad_input, grad_output, ctx.channel_dim)
        return grad_input, grad_scale, grad_shift, None, None, None


class Standardized(NamedTuple):
    """The result of ``standardize``.

    Attributes:
        output: The normalized features, in the shape of the input.
        mean: ``(G, C)``, without gradient.
        variance: The biased variance, ``(G, C)``, without gradient.
        recompute: Recomputes the storage of ``output``. None under ``torch.compile``.
    """

    output: Tensor
    mean: Tensor
    variance: Tensor
    recompute: Callable[[], Tensor] | None = None

    def apply_layer(self, layer: Callable[[Tensor], Tensor]) -> Tensor:
        """Compute ``layer(self.output)`` without saving ``output`` for the backward pass.

        The backward pass recomputes it from the norm's input, which is saved anyway.

        Args:
            layer: A function that does not modify its input.

        Returns:
            The output of ``layer``.
        """
        recompute = self.recompute
        if recompute is None or not torch.is_grad_enabled():
            return layer(self.output)
        output_address = self.output.untyped_storage().data_ptr()

        def pack_tensor(tensor: Tensor) -> Any:
            if tensor.untyped_storage().data_ptr() != output_address:
                return tensor.detach()
            return tensor.shape, tensor.stride(), tensor.storage_offset()

        def unpack_tensor(packed: Any) -> Tensor:
            return packed if isinstance(packed, Tensor) else recompute().as_strided(*packed)

        with torch.autograd.graph.saved_tensors_hooks(pack_tensor, unpack_tensor):
            return layer(self.output)


def standardize(
    features: Tensor,
    scale: Tensor | None,
    shift: Tensor | None,
    channel_dim: int,
    group_count: int = 1,
    eps: float = DEFAULT_EPS,
    apply_relu: bool = False,
) -> Standardized:
    """Normalize each channel to the standard deviation ``scale`` and the mean ``shift``.

    Args:
        features: A tensor with C channels that ``can_standardize`` accepts. It is not copied if
            the channels are last in memory.
        scale: ``(C,)`` or ``(G, C)``. None means 1.
        shift: ``(C,)`` or ``(G, C)``. None means 0.
        channel_dim: The dimension of the channels.
        group_count: G, the number of equal parts of the first dimension that have separate
            statistics. 1 gives batch norm, and the batch size gives instance norm.
        eps: Added to the variance.
        apply_relu: Whether to apply a ReLU to the output.

    Returns:
        The output and its statistics.
    """
    shape = (group_count, features.shape[channel_dim])
    scale = features.new_ones(shape) if scale is None else scale.to(features.dtype).expand(shape)
    shift = features.new_zeros(shape) if shift is None else shift.to(features.dtype).expand(shape)
    if torch.compiler.is_compiling():
        return _standardize_traceable(features, scale, shift, channel_dim, eps, apply_relu)
    output, mean, variance, gain, offset = _StandardizeFunction.apply(
        features, scale, shift, channel_dim, eps, apply_relu
    )
    detached_input = features.detach()

    def recompute_output() -> Tensor:
        grouped = _to_groups(detached_input, channel_dim, group_count)
        return scale_channels(grouped, gain, offset, apply_relu)

    return Standardized(output, mean, variance, recompute_output)


def _standardize_traceable(
    features: Tensor, scale: Tensor, shift: Tensor, channel_dim: int, eps: float, apply_relu: bool
) -> Standardized:
    """Compute ``standardize`` with torch operators, for ``scale`` and ``shift`` of ``(G, C)``."""
    group_count, channel_count = scale.shape
    channels_last = features.movedim(channel_dim, -1)
    grouped = channels_last.reshape(group_count, -1, channel_count)
    mean = grouped.mean(1)
    centered = grouped - mean[:, None]
    variance = centered.square().mean(1)
    output = centered * (scale * (variance + eps).rsqrt())[:, None] + shift[:, None]
    output = output.reshape(channels_last.shape).movedim(-1, channel_dim)
    return Standardized(output.relu() if apply_relu else output, mean.detach(), variance.detach())
