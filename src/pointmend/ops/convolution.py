"""Size-preserving 3 x 3 x 3 convolution, with faster algorithms than torch's on a CPU."""

from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from pointmend.ops import registry
from pointmend.ops.backends import SIMD_WIDTH, WINOGRAD_TILE_SIZE
from pointmend.ops.dense import linear
from pointmend.ops.device_paths import uses_cpu_paths

# With fewer cells, transforming the weights costs more than Winograd's algorithm saves.
WINOGRAD_MIN_CELLS_PER_CHANNEL = 8
_MIN_CHANNEL_ESTIMATE = 256  # narrower layers need as many cells as a layer of this width
_MAX_UNFOLDED_SIZE = 4  # up to this size, oneDNN spends most of its time reordering the weights


class _WinogradConvolution(torch.autograd.Function):
    """``convolve_cubes`` without dilation, through the channels-last Winograd operators."""

    @staticmethod
    def forward(ctx: Any, volume: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(volume, weight)
        output = registry.winograd_convolution(volume.movedim(1, -1), weight.movedim(0, -1), bias)
        # Autograd does not treat a detached tensor as a view, so an in-place ReLU may follow.
        return output.movedim(-1, 1).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        volume, weight = ctx.saved_tensors
        grad_output = grad_output.movedim(1, -1).contiguous()
        flipped_weight = weight.flip(2, 3, 4).movedim(1, -1)
        zero_bias = weight.new_zeros(weight.shape[1])
        grad_volume = registry.winograd_convolution(grad_output, flipped_weight, zero_bias)
        grad_weight = registry.winograd_weight_gradient(volume.movedim(1, -1), grad_output)
        grad_bias = grad_output.flatten(0, 3).sum(0)
        return grad_volume.movedim(-1, 1), grad_weight.movedim(-1, 1), grad_bias


def _convolve_dilated(volume: Tensor, weight: Tensor, bias: Tensor, dilation: int) -> Tensor:
    """Convolve each of the ``dilation``³ interleaved subgrids of ``volume`` without dilation."""
    batch_size, _, size, _, _ = volume.shape
    subgrid_size = size // dilation
    cells = volume.movedim(1, -1).reshape(batch_size, *(subgrid_size, dilation) * 3, -1)
    subgrids = cells.permute(0, 2, 4, 6, 1, 3, 5, 7)
    subgrids = subgrids.reshape(batch_size * dilation**3, *(subgrid_size,) * 3, -1)
    output = _WinogradConvolution.apply(subgrids.movedim(-1, 1), weight, bias).movedim(1, -1)
    output = output.unflatten(0, (batch_size, dilation, dilation, dilation))
    output = output.permute(0, 4, 1, 5, 2, 6, 3, 7)
    return output.reshape(batch_size, size, size, size, -1).movedim(-1, 1)


def _convolve_unfolded(volume: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Convolve by im2col: one matrix multiplication, which does not reorder the weights."""
    size = volume.shape[2]
    padded = functional.pad(volume.movedim(1, -1), (0, 0, 1, 1, 1, 1, 1, 1))
    shifts = [slice(start, start + size) for start in range(3)]
    windows = torch.cat([padded[:, i, j, k] for i, j, k in product(shifts, repeat=3)], -1)
    return linear(windows, weight.movedim(1, -1).flatten(1), bias).movedim(-1, 1)


def convolve_cubes(volume: Tensor, weight: Tensor, bias: Tensor, dilation: int = 1) -> Tensor:
    """Apply a 3 x 3 x 3 ``conv3d`` with the zero padding that preserves the size.

    On a CPU, large volumes use Winograd's algorithm, which needs an eighth of the multiplications.
    Its relative rounding error in float32 is under 1e-5.

    Args:
        volume: ``(B, C, G, G, G)``, fastest in the channels-last memory format.
        weight: ``(D, C, 3, 3, 3)``.
        bias: ``(D,)``.
        dilation: The spacing of the kernel's elements, in cells.

    Returns:
        ``(B, D, G, G, G)``.
    """
    batch_size, _, size, *other_sizes = volume.shape
    is_cpu_cube = uses_cpu_paths(volume) and other_sizes == [size, size]
    if is_cpu_cube and size == 2 and dilation == 1:
        # For this size, oneDNN's bfloat16 weight gradient reads uninitialized memory.
        return _convolve_unfolded(volume, weight, bias)
    if (
        is_cpu_cube
        and not torch.is_autocast_enabled("cpu")
        and volume.dtype in (torch.float32, torch.float64)
        and volume.dtype == weight.dtype == bias.dtype
        and min(weight.shape[:2]) >= SIMD_WIDTH
    ):
        min_cells = WINOGRAD_MIN_CELLS_PER_CHANNEL * max(_MIN_CHANNEL_ESTIMATE, *weight.shape[:2])
        if size % (WINOGRAD_TILE_SIZE * dilation) == 0 and batch_size * size**3 >= min_cells:
            if dilation > 1:
                return _convolve_dilated(volume, weight, bias, dilation)
            return _WinogradConvolution.apply(volume, weight, bias)
        if size <= _MAX_UNFOLDED_SIZE and dilation == 1:
            return _convolve_unfolded(volume, weight, bias)
    return functional.conv3d(volume, weight, bias, padding=dilation, dilation=dilation)
