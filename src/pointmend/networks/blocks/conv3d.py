"""3D convolutions on volumes, ``(B, C, G, G, G)``, in channels-last memory format."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from pointmend import ops
from pointmend.networks.blocks.chunking import apply_in_chunks
from pointmend.networks.blocks.fusion import fusable
from pointmend.networks.blocks.volumes import rows_to_volume, volume_to_rows
from pointmend.ops import voxels


class _ChannelsLastMixin(nn.Module):
    """Gives a convolution channels-last Xavier-uniform weights and zero biases.

    ``torch.nn.utils.prune`` registers ``weight_orig``, ranks its ``view(-1)``, which needs the
    contiguous format, and then registers ``weight_mask``. At that point the channels-last format
    is restored, because the state of a fused optimizer has it.
    """

    weight: Tensor
    bias: Tensor | None

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def register_parameter(self, name: str, param: nn.Parameter | None) -> None:
        if param is not None and name in ("weight", "weight_orig"):
            memory_format = torch.channels_last_3d if name == "weight" else torch.contiguous_format
            param.data = param.data.contiguous(memory_format=memory_format)
        super().register_parameter(name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        super().register_buffer(name, tensor, persistent)
        if name == "weight_mask":
            weight = self.get_parameter("weight_orig")
            weight.data = weight.data.contiguous(memory_format=torch.channels_last_3d)


class UpConv3d(_ChannelsLastMixin, nn.ConvTranspose3d):
    """A transposed convolution that doubles the grid size.

    Args:
        in_width: Input channels.
        out_width: Output channels.
    """

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__(in_width, out_width, kernel_size=4, stride=2, padding=1)


class Conv3d(_ChannelsLastMixin, nn.Conv3d):
    """An ``nn.Conv3d`` that by default is 3 x 3 x 3 and preserves the grid size.

    Args:
        in_width: Input channels.
        out_width: Output channels.
        kernel_size: The side of the kernel, in cells.
        stride: The stride on each axis.
        padding: The zero padding on each side.
        dilation: The dilation on each axis.
    """

    def __init__(
        self,
        in_width: int,
        out_width: int,
        kernel_size: int = 3,
        stride: int = 1,
        padding: int = 1,
        dilation: int = 1,
    ) -> None:
        super().__init__(in_width, out_width, kernel_size, stride, padding, dilation)

    @property
    def allows_fusion(self) -> bool:
        """Whether the layer has a bias, which the fused paths require."""
        return self.bias is not None

    def forward(self, volume: Tensor) -> Tensor:
        return self.convolve_with(volume, self.weight, self.bias)

    def convolve_with(self, volume: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Convolve with this layer's stride, padding and dilation, but other parameters.

        Args:
            volume: ``(B, C_in, G, G, G)``.
            weight: ``(C_out, C_in, k, k, k)``, with this layer's kernel size.
            bias: ``(C_out,)``, or None.

        Returns:
            ``(B, C_out, G', G', G')``.
        """
        preserves_size = self.stride[0] == 1 and self.padding == self.dilation
        if self.kernel_size[0] == 3 and preserves_size and bias is not None:
            return ops.convolve_cubes(volume, weight, bias, self.dilation[0])
        return functional.conv3d(volume, weight, bias, self.stride, self.padding, self.dilation)

    def convolve_and_project(self, volume: Tensor, layer: nn.Linear) -> Tensor:
        """Apply this convolution and then a linear layer on each cell, as one convolution.

        Args:
            volume: ``(B, C_in, G, G, G)``.
            layer: A layer from this convolution's output channels to D.

        Returns:
            ``(B, D, G', G', G')``.
        """
        weight = (layer.weight @ self.weight.flatten(1)).unflatten(1, self.weight.shape[1:])
        return self.convolve_with(volume, weight, layer(self.bias))

    def convolve_at_cells(self, volume: Tensor, cell_indices: Tensor) -> Tensor:
        """Evaluate a convolution with the default kernel, stride and padding at some cells only.

        Args:
            volume: ``(B, C_in, G, G, G)``.
            cell_indices: Flat indices of the output cells, ``(B, M)``.

        Returns:
            ``(B, M, C_out)``.
        """
        weight = self.weight.movedim(1, -1).flatten(1)  # (C_out, 27 * C_in)
        window_indices = _find_window_indices(cell_indices, volume.shape[2])

        def convolve_windows(cells: Tensor, window_indices: Tensor) -> Tensor:
            padded = functional.pad(cells, (0, 0, 1, 1, 1, 1, 1, 1)).flatten(1, 3)
            return ops.linear(ops.gather(padded, window_indices).flatten(2), weight, self.bias)

        # The windows are larger than the volume, and cheap to gather again in the backward pass.
        checkpointed = partial(
            checkpoint, convolve_windows, use_reentrant=False, preserve_rng_state=False
        )
        return apply_in_chunks(
            checkpointed if torch.is_grad_enabled() else convolve_windows,
            cell_indices.shape[1] * weight.shape[1],
            per_row=[],
            per_cloud=[volume.movedim(1, -1), window_indices],
        )


def _find_window_indices(cell_indices: Tensor, grid_size: int) -> Tensor:
    """Index the 3 x 3 x 3 window of each cell, ``(B, M)``, in the padded grid: ``(B, M, 27)``."""
    padded_size = grid_size + 2
    window = voxels.unravel_cell_index(torch.arange(3**3, device=cell_indices.device), 3)
    cells = voxels.unravel_cell_index(cell_indices, grid_size)
    window_starts = voxels.ravel_cell_index(cells, padded_size)
    return window_starts[..., None] + voxels.ravel_cell_index(window, padded_size)


class FactoredVolume(NamedTuple):
    """A volume whose C channels are linear combinations of fewer basis channels, D.

    Attributes:
        basis: ``(B, D, G, G, G)``.
        projection: ``(C, D)``. None means that the basis is the volume.
    """

    basis: Tensor
    projection: Tensor | None = None

    def to_dense(self) -> Tensor:
        """Build the volume.

        Returns:
            ``(B, C, G, G, G)``.
        """
        if self.projection is None:
            return self.basis
        return rows_to_volume(volume_to_rows(self.basis) @ self.projection.T, self.basis.shape[2])

    def apply_layer(self, layer: nn.Module) -> Tensor:
        """Compute ``layer(self.to_dense())``.

        Args:
            layer: Any module. A ``Conv3d`` absorbs the projection and runs on the basis.

        Returns:
            The output of ``layer``.
        """
        if self.projection is None or not (isinstance(layer, Conv3d) and fusable(Conv3d, layer)):
            return layer(self.to_dense())
        weight = (layer.weight.movedim(1, -1) @ self.projection).movedim(-1, 1)
        return layer.convolve_with(self.basis, weight, layer.bias)
