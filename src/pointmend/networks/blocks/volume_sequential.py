"""A sequence of layers on feature volumes, with fused normalization and activation."""

from typing import cast

from torch import Tensor, nn

from pointmend.networks.blocks.batch_norm import BatchNorm3d, apply_to_volume
from pointmend.networks.blocks.conv3d import Conv3d, FactoredVolume
from pointmend.networks.blocks.fusion import fusable


def _preserves_input(layer: nn.Module) -> bool:
    """Check that ``layer`` is known not to modify or expose its input."""
    return fusable(Conv3d, layer) or fusable(nn.MaxPool3d, layer)


class VolumeSequential(nn.Sequential):
    """An ``nn.Sequential`` for volumes that saves memory.

    A batch norm and its ReLU run as one operation, and a ReLU after a convolution runs in place.
    """

    def forward(self, volume: Tensor | FactoredVolume) -> Tensor:
        """Apply the layers in order.

        Args:
            volume: ``(B, C, G, G, G)``, dense or factored.

        Returns:
            The output of the last layer.
        """
        remaining = list(self)
        can_overwrite = False
        while remaining:
            layer = remaining.pop(0)
            if isinstance(volume, FactoredVolume):
                volume = volume.apply_layer(layer)
            elif remaining and fusable(BatchNorm3d, layer) and fusable(nn.ReLU, remaining[0]):
                del remaining[0]
                fuse_next = bool(remaining) and _preserves_input(remaining[0])
                next_layer = remaining.pop(0) if fuse_next else lambda output: output
                volume = cast(BatchNorm3d, layer).apply_with_relu(volume, next_layer)
            elif can_overwrite and fusable(nn.ReLU, layer):
                volume = volume.relu_()
            else:
                volume = apply_to_volume(layer, volume)
            can_overwrite = fusable(Conv3d, layer)
        return volume.to_dense() if isinstance(volume, FactoredVolume) else volume
