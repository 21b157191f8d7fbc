"""Instance normalization and adaptive instance normalization (AdaIN) of feature volumes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointmend.networks.blocks.conv3d import Conv3d, UpConv3d
from pointmend.networks.blocks.fusion import fusable
from pointmend.networks.blocks.standardization import (
    DEFAULT_EPS,
    Standardized,
    can_standardize,
    standardize,
)
from pointmend.networks.blocks.volumes import rows_to_volume, volume_to_rows
from pointmend.ops.device_paths import uses_cpu_paths
from pointmend.utils.precision import promote_to_float32


def instance_norm(volume: Tensor, style: Tensor | None = None, apply_relu: bool = False) -> Tensor:
    """Normalize each channel of each sample, without running statistics.

    Args:
        volume: ``(B, C, G, G, G)``, in channels-last memory format.
        style: For AdaIN, C scales followed by C shifts, ``(B, 2 * C)``.
        apply_relu: Whether to apply a ReLU to the output.

    Returns:
        ``(B, C, G, G, G)``, in the same memory format.
    """
    if can_standardize(volume):
        return _standardize_instances(volume, style, apply_relu).output
    if uses_cpu_paths(volume) and not torch.compiler.is_compiling() and len(volume):
        rows = _normalize_each_sample(volume_to_rows(volume), style)
        return rows_to_volume(rows.relu_() if apply_relu else rows, volume.shape[2])
    volume = _normalize_with_moments(volume, style)
    return volume.relu() if apply_relu else volume


def apply_after_instance_norm(
    layer: nn.Module, volume: Tensor, style: Tensor | None = None, apply_relu: bool = False
) -> Tensor:
    """Compute ``layer(instance_norm(volume, style, apply_relu))``.

    On a CPU, a convolution's normalized input is recomputed in the backward pass, not saved.

    Args:
        layer: Any module.
        volume: ``(B, C, G, G, G)``, in channels-last memory format.
        style: For AdaIN, C scales followed by C shifts, ``(B, 2 * C)``.
        apply_relu: Whether to apply a ReLU between the norm and ``layer``.

    Returns:
        The output of ``layer``.
    """
    if can_standardize(volume) and (fusable(Conv3d, layer) or fusable(UpConv3d, layer)):
        return _standardize_instances(volume, style, apply_relu).apply_layer(layer)
    return layer(instance_norm(volume, style, apply_relu))


def _standardize_instances(volume: Tensor, style: Tensor | None, apply_relu: bool) -> Standardized:
    """Normalize a float32 or float64 volume on a CPU."""
    scale, shift = (None, None) if style is None else style.chunk(2, dim=1)
    return standardize(
        volume, scale, shift, channel_dim=1, group_count=len(volume), apply_relu=apply_relu
    )


def _normalize_each_sample(rows: Tensor, style: Tensor | None) -> Tensor:
    """Normalize 16-bit ``(B, G³, C)`` on a CPU, where batch norm is far faster than group norm."""
    samples = []
    for index, sample in enumerate(rows):
        scale, shift = (None, None) if style is None else style[index].float().chunk(2)
        samples.append(functional.batch_norm(sample, None, None, scale, shift, training=True))
    return torch.stack(samples)


def _normalize_with_moments(volume: Tensor, style: Tensor | None) -> Tensor:
    """Normalize on any device. On CUDA, torch's own norms would copy to channels-first."""
    variance, mean = torch.var_mean(
        promote_to_float32(volume), dim=(2, 3, 4), correction=0, keepdim=True
    )
    scale, shift = (1, 0) if style is None else style[..., None, None, None].chunk(2, dim=1)
    gain = (variance + DEFAULT_EPS).rsqrt() * scale
    offset = shift - mean * gain
    return (volume * gain + offset).to(volume.dtype)
