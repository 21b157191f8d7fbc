"""Channels-last batch normalization, and calls that also work on a converted ``SyncBatchNorm``."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from pointmend.networks.blocks.standardization import Standardized, can_standardize, standardize
from pointmend.ops.dense import compute_moments
from pointmend.utils.precision import disable_autocast

# Up to this many rows, the float32 accumulation of torch's CPU kernel is accurate enough.
_MAX_FLOAT32_ROWS = 256
# The bounds on the number of rows in one partial sum of a converted batch norm.
_MIN_SEGMENT_ROWS = 32
_MAX_SEGMENT_ROWS = 1024


def _update_running_statistics(
    norm: nn.BatchNorm1d | nn.BatchNorm3d, mean: Tensor, variance: Tensor, row_count: int
) -> None:
    """Update the buffers of ``norm`` as torch does, from a biased ``variance``, ``(C,)``."""
    if not norm.track_running_stats:
        return
    with torch.no_grad():
        batch_count = norm.get_buffer("num_batches_tracked").add_(1)
        unbiased_variance = variance * row_count / (row_count - 1)
        for name, value in (("running_mean", mean), ("running_var", unbiased_variance)):
            running = norm.get_buffer(name)
            momentum = 1 / batch_count.to(running.dtype) if norm.momentum is None else norm.momentum
            running.lerp_(value.to(running.dtype), momentum)


def _needs_accurate_sums(norm: nn.Module, features: Tensor, channel_count: int) -> bool:
    """Check whether torch's CPU kernel would lose precision in the batch statistics."""
    if not (norm.training and can_standardize(features)):
        return False
    return features.numel() > _MAX_FLOAT32_ROWS * channel_count


def _standardize_batch(
    norm: nn.BatchNorm1d | nn.BatchNorm3d,
    features: Tensor,
    channel_dim: int,
    apply_relu: bool = False,
) -> Standardized:
    """Apply ``norm`` in training mode through ``standardize``."""
    result = standardize(
        features, norm.weight, norm.bias, channel_dim, eps=norm.eps, apply_relu=apply_relu
    )
    row_count = features.numel() // features.shape[channel_dim]
    _update_running_statistics(norm, result.mean[0], result.variance[0], row_count)
    return result


class BatchNorm(nn.BatchNorm1d):
    """Batch normalization over all dimensions but the last, with the arguments of torch's.

    A single row has no variance, so it is normalized with the running statistics. Call the layer
    through ``normalise``, which still works after conversion to ``SyncBatchNorm``.
    """

    @property
    def allows_fusion(self) -> bool:
        """Whether the layer has the affine parameters and running statistics that fusion needs."""
        return self.bias is not None and self.running_mean is not None

    def forward(self, features: Tensor) -> Tensor:
        """Normalize each channel.

        Args:
            features: ``(..., C)``.

        Returns:
            ``(..., C)``.
        """
        if _needs_accurate_sums(self, features, self.num_features):
            return _standardize_batch(self, features, channel_dim=-1).output
        if features.ndim > 2:
            return self.forward(features.flatten(0, -2)).view_as(features)
        if features.shape[0] > 1:
            return super().forward(features)
        return functional.batch_norm(
            features, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )

    def folded_into(self, layer: nn.Linear, features: Tensor) -> tuple[Tensor, Tensor]:
        """Fold this norm into the linear layer before it.

        In training, the batch statistics of the layer's output are derived from the mean and
        covariance of its input, so the output is never built. The running statistics are updated.

        Args:
            layer: The preceding layer, which must have a bias.
            features: The input of ``layer``, ``(..., C_in)``. It is unused in evaluation mode.

        Returns:
            The weight, ``(C, C_in)``, and bias, ``(C,)``, of a linear layer that equals
            ``self(layer(features))``.
        """
        mean = self.get_buffer("running_mean")
        variance = self.get_buffer("running_var")
        row_count = features.shape[:-1].numel()
        if self.training and row_count > 1:
            with disable_autocast(features.device):
                rows = features.flatten(0, -2).to(layer.weight.dtype)
                input_mean, input_covariance = compute_moments(rows)
                mean = layer(input_mean)
                variance = ((layer.weight @ input_covariance) * layer.weight).sum(1).clamp_min(0)
            _update_running_statistics(self, mean, variance, row_count)
        scale = self.weight * (variance + self.eps).rsqrt()
        return layer.weight * scale[:, None], (layer.bias - mean) * scale + self.bias


class BatchNorm3d(nn.BatchNorm3d):
    """Batch normalization of volumes, ``(B, C, G, G, G)``, in channels-last memory format."""

    def forward(self, volume: Tensor) -> Tensor:
        if _needs_accurate_sums(self, volume, self.num_features):
            return _standardize_batch(self, volume, channel_dim=1).output
        return super().forward(volume)

    def apply_with_relu(self, volume: Tensor, next_layer: Callable[[Tensor], Tensor]) -> Tensor:
        """Compute ``next_layer(self(volume).relu())``, with less saved for the backward pass.

        Args:
            volume: ``(B, C, G, G, G)``.
            next_layer: A function that does not modify its input.

        Returns:
            The output of ``next_layer``.
        """
        if _needs_accurate_sums(self, volume, self.num_features):
            result = _standardize_batch(self, volume, channel_dim=1, apply_relu=True)
            return result.apply_layer(next_layer)
        return next_layer(super().forward(volume).relu_())


def _is_torch_batch_norm(module: nn.Module) -> bool:
    """Check whether ``module`` is a batch norm other than the two classes above."""
    if isinstance(module, BatchNorm | BatchNorm3d):
        return False
    # Lightning reverts a SyncBatchNorm to a private class, so the test is for the buffer.
    return getattr(module, "running_mean", None) is not None


def _is_synchronized(module: nn.Module) -> bool:
    """Check whether ``module`` shares its batch statistics with other processes."""
    return (
        isinstance(module, nn.SyncBatchNorm)
        and distributed.is_available()
        and distributed.is_initialized()
        and distributed.get_world_size(module.process_group) > 1
    )


def _normalize_single_row(norm: nn.Module, row: Tensor) -> Tensor:
    """Normalize ``(1, C)`` with the running statistics, as ``BatchNorm`` does.

    Synchronized layers stay in training mode: other processes add rows and wait for this one.
    """
    unsynchronized_layers = [
        layer
        for layer in norm.modules()
        if layer.training and _is_torch_batch_norm(layer) and not _is_synchronized(layer)
    ]
    for layer in unsynchronized_layers:
        layer.training = False
    try:
        return norm(row)
    finally:
        for layer in unsynchronized_layers:
            layer.training = True


def _normalize_in_segments(norm: nn.Module, rows: Tensor) -> Tensor:
    """Pass ``(R, C)`` to a torch batch norm as ``(R / k, C, k)``.

    In that layout, torch adds the sums of the segments of k rows in float64.
    """
    segment_rows = math.gcd(len(rows), _MAX_SEGMENT_ROWS)
    if segment_rows < _MIN_SEGMENT_ROWS:
        segment_rows = len(rows)
    segments = rows.unflatten(0, (-1, segment_rows)).mT.contiguous()
    return norm(segments).mT.contiguous().flatten(0, 1)


def normalise(norm: nn.Module, features: Tensor) -> Tensor:
    """Apply any normalization layer to channels-last features.

    The layer receives rows, ``(R, C)``. That shape suits both torch's batch norms, whose channels
    are second, and layer norms, whose channels are last.

    Args:
        norm: A ``BatchNorm``, a ``SyncBatchNorm`` converted from one, or another norm.
        features: ``(..., C)``.

    Returns:
        ``(..., C)``.
    """
    if isinstance(norm, nn.Identity):
        return norm(features)
    rows = features.flatten(0, -2)
    if rows.shape[0] == 1:
        rows = _normalize_single_row(norm, rows)
    elif _is_torch_batch_norm(norm) and _needs_accurate_sums(norm, rows, rows.shape[1]):
        rows = _normalize_in_segments(norm, rows)
    else:
        rows = norm(rows)
    return rows if features.ndim == 2 else rows.unflatten(0, features.shape[:-1])


def apply_to_volume(layer: nn.Module, volume: Tensor) -> Tensor:
    """Call any layer on a volume, and keep the statistics accurate if it is a torch batch norm.

    Args:
        layer: The module to call.
        volume: ``(B, C, G, G, G)``, in channels-last memory format.

    Returns:
        The output of ``layer``.
    """
    if _is_torch_batch_norm(layer) and _needs_accurate_sums(layer, volume, volume.shape[1]):
        return layer(volume.contiguous()).contiguous(memory_format=torch.channels_last_3d)
    return layer(volume)
