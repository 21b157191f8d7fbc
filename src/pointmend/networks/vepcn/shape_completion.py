"""The shape completion network (Section 3.4, bottom right of Figure 2)."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from pointmend.networks.blocks import BatchNorm, Linear, fusable, normalise
from pointmend.networks.blocks.batch_norm import BatchNorm3d
from pointmend.networks.blocks.conv3d import Conv3d, FactoredVolume
from pointmend.networks.blocks.instance_norm import apply_after_instance_norm, instance_norm
from pointmend.networks.blocks.volume_sequential import VolumeSequential
from pointmend.networks.blocks.volumes import concatenate_volumes, volume_to_rows


class ShapeEncoder(nn.Module):
    """The shape encoder (Section 3.4.1), which maps P_f^0 to the global embedding z.

    Max pooling halves the grid between convolutional blocks. A last convolution, without
    padding, covers the entire remaining grid.

    Args:
        in_width: Channels of P_f^0.
        grid_size: G.
        block_widths: For each block, finest first, the output channels of its convolutions.
        code_width: Channels of z.
        follow_paper: Keep the last two convolutions of each block, with a batch norm after the
            last only. The released code has a batch norm after every convolution.
    """

    def __init__(
        self,
        in_width: int,
        grid_size: int,
        block_widths: Sequence[Sequence[int]],
        code_width: int,
        follow_paper: bool,
    ) -> None:
        super().__init__()
        self.layers = VolumeSequential()
        for block_index, widths in enumerate(block_widths):
            if block_index > 0:
                self.layers.append(nn.MaxPool3d(2))
            if follow_paper:
                widths = widths[-2:]
            for conv_index, width in enumerate(widths):
                self.layers.append(Conv3d(in_width, width))
                if not follow_paper or conv_index == len(widths) - 1:
                    self.layers.append(BatchNorm3d(width))
                self.layers.append(nn.ReLU())
                in_width = width
        coarsest_size = grid_size // 2 ** (len(block_widths) - 1)
        self.whole = Conv3d(in_width, code_width, kernel_size=coarsest_size, padding=0)
        self.norm = BatchNorm(code_width)

    def forward(self, finest: FactoredVolume) -> Tensor:
        """Encode the finest grid feature.

        Args:
            finest: P_f^0, ``(B, in_width, G, G, G)``.

        Returns:
            z, ``(B, code_width)``.
        """
        volume = self.layers(finest)  # (B, 512, 2, 2, 2) in the published network
        if fusable(Conv3d, self.whole):  # its kernel covers the grid, so it is a linear layer
            weight = self.whole.weight.movedim(1, -1).flatten(1)
            code = functional.linear(volume_to_rows(volume).flatten(1), weight, self.whole.bias)
        else:
            code = self.whole(volume).flatten(1)
        return normalise(self.norm, code).relu()


class Refinement(nn.Module):
    """The cascade of refinement cells (Section 3.4.2), from the coarsest grid to the finest.

    A cell concatenates the previous cell's output with its skip inputs, P_f^i and an edge map,
    and applies::

        AdaIN, ReLU, conv (``before``), AdaIN, ReLU, 2x upsampling, conv (``after``)

    The first cell has no first ReLU, and the last cell ends after its second AdaIN. One linear
    layer, ``style``, maps z to the scales and shifts of all AdaIN layers.

    Args:
        code_width: Channels of z.
        skip_widths: For each cell, coarsest first, the total channels of its skip inputs.
        out_widths: For each cell, its output channels.
    """

    def __init__(
        self, code_width: int, skip_widths: Sequence[int], out_widths: Sequence[int]
    ) -> None:
        super().__init__()
        previous_widths = [0, *out_widths[:-1]]
        self.before = nn.ModuleList()
        self.style_widths = []  # a scale and a shift for each channel of each AdaIN
        for previous_width, skip_width, out_width in zip(
            previous_widths, skip_widths, out_widths, strict=True
        ):
            in_width = previous_width + skip_width
            self.before.append(Conv3d(in_width, out_width))
            self.style_widths += [2 * in_width, 2 * out_width]
        self.after = nn.ModuleList(Conv3d(width, width) for width in out_widths[:-1])
        self.style = Linear(code_width, sum(self.style_widths))

    def forward(self, code: Tensor, skip_inputs: Sequence[Sequence[Tensor]]) -> Tensor:
        """Refine and upsample the grid features.

        Args:
            code: z, ``(B, code_width)``.
            skip_inputs: For each cell, coarsest first, the volumes that it concatenates.

        Returns:
            ``(B, out_widths[-1], G, G, G)``.
        """
        styles = self.style(code).split(self.style_widths, dim=1)
        previous_output: list[Tensor] = []  # empty for the first cell
        for index, (conv, skip_volumes) in enumerate(zip(self.before, skip_inputs, strict=True)):
            input_style, output_style = styles[2 * index : 2 * index + 2]
            is_last = index == len(self.before) - 1
            volume = concatenate_volumes(*previous_output, *skip_volumes)
            volume = apply_after_instance_norm(conv, volume, input_style, apply_relu=index > 0)
            volume = instance_norm(volume, output_style, apply_relu=not is_last)
            if not is_last:
                upsampled = functional.interpolate(
                    volume, scale_factor=2, mode="trilinear", align_corners=True
                )
                previous_output = [self.after[index](upsampled)]
        return volume
