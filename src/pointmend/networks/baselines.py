"""The baselines of the SFA and VE-PCN papers: decoders of one global feature from PCN's encoder."""

from collections.abc import Sequence

from torch import Tensor, nn

from pointmend.errors import InputError, check_integer
from pointmend.networks.base import Completion, CompletionNetwork
from pointmend.networks.blocks import (
    BatchNorm,
    Folding,
    PointMLP,
    StackedPointNet,
    make_square_grid,
)
from pointmend.networks.registry import register_network
from pointmend.ops.batches import check_cloud

_POINT_WIDTHS = (128, 256)
_CODE_WIDTHS = (512, 1024)


class _EncoderDecoder(CompletionNetwork):
    """A network with PCN's encoder, a ``StackedPointNet``. Subclasses add the decoder."""

    fixed_frame = True

    def __init__(
        self, input_points: int, point_widths: Sequence[int], code_widths: Sequence[int]
    ) -> None:
        super().__init__()
        check_integer("input_points", input_points)
        self.input_points = input_points
        self.encoder = StackedPointNet(point_widths, code_widths)

    def encode(self, partial: Tensor) -> Tensor:
        """Compute the global feature of each cloud.

        Args:
            partial: ``(B, N, 3)``.

        Returns:
            ``(B, code_widths[-1])``.
        """
        check_cloud("partial", partial)
        return self.encoder(partial)


@register_network("fc")
class FC(_EncoderDecoder):
    """A fully connected decoder (Achlioptas et al., ICML 2018).

    Args:
        input_points: N, the number of points that inputs are resampled to.
        point_widths: Output channels of each layer of the encoder's first MLP.
        code_widths: Output channels of each layer of the encoder's second MLP.
        decoder_widths: Hidden channels of the decoder.
        output_points: The number of output points.
    """

    def __init__(
        self,
        input_points: int = 2048,
        point_widths: Sequence[int] = _POINT_WIDTHS,
        code_widths: Sequence[int] = _CODE_WIDTHS,
        decoder_widths: Sequence[int] = (1024, 1024),
        output_points: int = 16384,
    ) -> None:
        super().__init__(input_points, point_widths, code_widths)
        check_integer("output_points", output_points)
        self.decoder = PointMLP(
            [code_widths[-1], *decoder_widths, 3 * output_points], output="precise"
        )

    def forward(self, partial: Tensor) -> Completion:
        """Complete a batch of partial clouds.

        Args:
            partial: ``(B, N, 3)``.

        Returns:
            ``(B, output_points, 3)``, without stages.
        """
        return Completion(self.decoder(self.encode(partial)).unflatten(1, (-1, 3)))


@register_network("folding")
class FoldingNet(_EncoderDecoder):
    """A decoder that folds a 2D grid twice (Yang et al., CVPR 2018).

    Args:
        input_points: N, the number of points that inputs are resampled to.
        point_widths: Output channels of each layer of the encoder's first MLP.
        code_widths: Output channels of each layer of the encoder's second MLP.
        fold_widths: Hidden channels of each folding MLP.
        grid_side: The number of grid points along each axis.
    """

    grid: Tensor

    def __init__(
        self,
        input_points: int = 2048,
        point_widths: Sequence[int] = _POINT_WIDTHS,
        code_widths: Sequence[int] = _CODE_WIDTHS,
        fold_widths: Sequence[int] = (512, 512),
        grid_side: int = 128,
    ) -> None:
        super().__init__(input_points, point_widths, code_widths)
        check_integer("grid_side", grid_side)
        self.register_buffer("grid", make_square_grid(grid_side, extent=0.5), persistent=False)
        self.first = PointMLP([code_widths[-1] + 2, *fold_widths, 3], output="precise")
        self.second = PointMLP([code_widths[-1] + 3, *fold_widths, 3], output="precise")

    def forward(self, partial: Tensor) -> Completion:
        """Complete a batch of partial clouds.

        Args:
            partial: ``(B, N, 3)``.

        Returns:
            ``(B, grid_side², 3)``, with the stage ``first fold`` of the same shape.
        """
        code = self.encode(partial)[:, None]
        first_fold = self.first(code, self.grid)
        return Completion(self.second(code, first_fold), {"first fold": first_fold})


@register_network("pcn")
class PCN(_EncoderDecoder):
    """A fully connected coarse decoder followed by local folding (Yuan et al., 3DV 2018).

    Args:
        input_points: N, the number of points that inputs are resampled to.
        point_widths: Output channels of each layer of the encoder's first MLP.
        code_widths: Output channels of each layer of the encoder's second MLP.
        decoder_widths: Hidden channels of the coarse decoder.
        coarse_points: The number of coarse points.
        fold_widths: Hidden channels of the folding MLP.
        fold_side: Each coarse point becomes a patch of ``fold_side²`` points.
    """

    def __init__(
        self,
        input_points: int = 2048,
        point_widths: Sequence[int] = _POINT_WIDTHS,
        code_widths: Sequence[int] = _CODE_WIDTHS,
        decoder_widths: Sequence[int] = (1024, 1024),
        coarse_points: int = 1024,
        fold_widths: Sequence[int] = (512, 512),
        fold_side: int = 4,
    ) -> None:
        super().__init__(input_points, point_widths, code_widths)
        check_integer("coarse_points", coarse_points)
        check_integer("fold_side", fold_side)
        self.decoder = PointMLP(
            [code_widths[-1], *decoder_widths, 3 * coarse_points], output="precise"
        )
        self.folding = Folding(code_widths[-1], fold_widths, fold_side)

    def forward(self, partial: Tensor) -> Completion:
        """Complete a batch of partial clouds.

        Args:
            partial: ``(B, N, 3)``.

        Returns:
            ``(B, coarse_points * fold_side², 3)``, with the stage ``coarse``.
        """
        code = self.encode(partial)
        coarse = self.decoder(code).unflatten(1, (-1, 3))  # (B, coarse_points, 3)
        return Completion(self.folding(coarse, code[:, None]), {"coarse": coarse})


@register_network("topnet")
class TopNet(_EncoderDecoder):
    """A tree-structured decoder whose leaves are the points (Tchapmi et al., CVPR 2019).

    Args:
        input_points: N, the number of points that inputs are resampled to.
        point_widths: Output channels of each layer of the encoder's first MLP.
        code_widths: Output channels of each layer of the encoder's second MLP.
        fan_outs: The number of children of a node at each level, from the root down.
        node_width: Channels of a node's feature.
        root_widths: Hidden channels of the root's MLP.
        level_widths: Hidden channels of each other level's MLP, which reads [node, global feature].
    """

    def __init__(
        self,
        input_points: int = 2048,
        point_widths: Sequence[int] = _POINT_WIDTHS,
        code_widths: Sequence[int] = _CODE_WIDTHS,
        fan_outs: Sequence[int] = (4, 4, 4, 4, 8, 8),
        node_width: int = 8,
        root_widths: Sequence[int] = (256, 64),
        level_widths: Sequence[int] = (1032, 516, 258, 129),
    ) -> None:
        super().__init__(input_points, point_widths, code_widths)
        if len(fan_outs) < 2 or min(fan_outs) < 1:
            raise InputError(
                f"fan_outs must have at least two positive entries, got {list(fan_outs)}"
            )
        self.node_width = node_width
        code_width = code_widths[-1]
        root_fan_out, *inner_fan_outs, leaf_fan_out = fan_outs
        shared_widths = [node_width + code_width, *level_widths]
        self.root = PointMLP(
            [code_width, *root_widths, node_width * root_fan_out], output="linear", norm=BatchNorm
        )
        self.levels = nn.ModuleList(
            PointMLP([*shared_widths, node_width * fan_out], output="linear", norm=BatchNorm)
            for fan_out in inner_fan_outs
        )
        self.leaves = PointMLP([*shared_widths, 3 * leaf_fan_out], output="precise")

    def forward(self, partial: Tensor) -> Completion:
        """Complete a batch of partial clouds.

        Args:
            partial: ``(B, N, 3)``.

        Returns:
            ``(B, prod(fan_outs), 3)``, without stages.
        """
        code = self.encode(partial)[:, None]
        batch_size = code.shape[0]
        nodes = self.root(code).tanh().view(batch_size, -1, self.node_width)
        for level in self.levels:
            nodes = level(nodes, code).tanh().view(batch_size, -1, self.node_width)
        return Completion(self.leaves(nodes, code).tanh().view(batch_size, -1, 3))
