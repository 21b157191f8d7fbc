"""The edge generator (Section 3.3, top right of Figure 2), and its replacements in ablations."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from torch import Tensor, nn

from pointmend.geometry.edges import EdgeLabeller
from pointmend.networks.baselines import PCN
from pointmend.networks.blocks.batch_norm import BatchNorm3d
from pointmend.networks.blocks.conv3d import Conv3d, FactoredVolume, UpConv3d
from pointmend.networks.blocks.instance_norm import apply_after_instance_norm, instance_norm
from pointmend.networks.blocks.volume_sequential import VolumeSequential
from pointmend.networks.vepcn.grid_transform import voxelize_binary
from pointmend.networks.vepcn.outputs import CellPredictions
from pointmend.networks.vepcn.point_generator import PointGenerator

# 512 coarse points with 2 x 2 patches give as many edge points as an edge target has.
_EDGE_PCN_DEFAULTS = {"coarse_points": 512, "fold_side": 2}


class EdgePredictions(NamedTuple):
    """The edges of a batch of shapes.

    Attributes:
        maps: One-channel volumes of size G and G / 2: the paper's P_e^32 and P_e^16.
        points: The edge points, ``(B, M, 3)``, if they were computed.
        cells: The per-cell predictions, if ``points`` were sampled from a grid.
    """

    maps: list[Tensor]
    points: Tensor | None = None
    cells: CellPredictions | None = None


class _ResidualBlock(nn.Module):
    """x + IN(conv(ReLU(IN(dilated conv(x))))), where IN is instance norm (Section 3.3.1)."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.first = Conv3d(width, width, padding=dilation, dilation=dilation)
        self.second = Conv3d(width, width)

    def forward(self, volume: Tensor) -> Tensor:
        residual = apply_after_instance_norm(self.second, self.first(volume), apply_relu=True)
        return volume + instance_norm(residual)


class EdgeGenerator(nn.Module):
    """An encoder-decoder from P_f^0 to the edge maps of the complete shape: the paper's EG.

    The finer map also yields edge points, which the edge losses supervise.

    Args:
        in_width: Channels of P_f^0.
        widths: Channels at the grid sizes G, G / 2 and G / 4.
        block_count: The number of residual blocks.
        dilation: The dilation of the first convolution in each residual block.
        binary: Round the maps to 0 or 1, with the sigmoid's gradient passed straight through.
        feature_widths: Output channels of each convolution between the finer map and the point
            generator. These are in the released code, and not in the paper.
        point_generator: Generates the edge points from ``feature_widths[-1]`` channels.
    """

    def __init__(
        self,
        in_width: int,
        widths: Sequence[int],
        block_count: int,
        dilation: int,
        binary: bool,
        feature_widths: Sequence[int],
        point_generator: PointGenerator,
    ) -> None:
        super().__init__()
        full_width, half_width, quarter_width = widths
        self.binary = binary
        self.generator = point_generator

        # The edge encoder (Section 3.3.1).
        self.down = nn.ModuleList(
            [
                Conv3d(in_width, half_width, kernel_size=4, stride=2),
                Conv3d(half_width, quarter_width, kernel_size=4, stride=2),
            ]
        )
        self.blocks = nn.Sequential(
            *(_ResidualBlock(quarter_width, dilation) for _ in range(block_count))
        )

        # The edge decoder (Section 3.3.2).
        self.up = nn.ModuleList(
            [UpConv3d(quarter_width, half_width), UpConv3d(half_width, full_width)]
        )
        self.heads = nn.ModuleList([Conv3d(half_width, 1), Conv3d(full_width, 1)])

        # The last convolution is separate, so that the point generator can apply it sparsely.
        input_widths = [1, *feature_widths[:-1]]
        self.features = VolumeSequential()
        for input_width, width in pairwise(input_widths):
            self.features.extend([Conv3d(input_width, width), BatchNorm3d(width), nn.ReLU()])
        self.last = Conv3d(input_widths[-1], feature_widths[-1])

    def forward(
        self, partial: Tensor, finest: FactoredVolume, point_count: int | None
    ) -> EdgePredictions:
        """Generate the edges of the complete shapes.

        Args:
            partial: Unused. The other edge sources read it.
            finest: P_f^0, ``(B, in_width, G, G, G)``.
            point_count: The number of edge points. None skips them, which saves a fifth of the
                network's computation.

        Returns:
            The edge maps and, unless ``point_count`` is None, the points and their cells.
        """
        volume = finest.apply_layer(self.down[0])  # size G / 2
        volume = apply_after_instance_norm(self.down[1], volume, apply_relu=True)  # size G / 4
        volume = self.blocks(instance_norm(volume, apply_relu=True))  # E_f, refined

        volume = instance_norm(self.up[0](volume), apply_relu=True)  # size G / 2
        coarse_logits = self.heads[0](volume)
        volume = self.up[1](volume)  # size G
        fine_logits = apply_after_instance_norm(self.heads[1], volume, apply_relu=True)

        coarse_map = self._compute_edge_map(coarse_logits)  # P_e^16: (B, 1, G/2, G/2, G/2)
        fine_map = self._compute_edge_map(fine_logits)  # P_e^32: (B, 1, G, G, G)
        maps = [fine_map, coarse_map]
        if point_count is None:
            return EdgePredictions(maps)
        points, cells = self.generator(self.features(fine_map), point_count, self.last)
        return EdgePredictions(maps, points, cells)

    def _compute_edge_map(self, logits: Tensor) -> Tensor:
        """Convert logits to edge probabilities, rounded if ``binary`` is set."""
        probabilities = logits.sigmoid()
        if not self.binary:
            return probabilities
        return probabilities + (probabilities.round() - probabilities).detach()


def _voxelize_edges(edge_points: Tensor, finest: FactoredVolume) -> EdgePredictions:
    """Convert ``(B, M, 3)`` to binary edge maps at the size of ``finest`` and at half of it."""
    grid_size = finest.basis.shape[2]
    maps = [voxelize_binary(edge_points, size) for size in (grid_size, grid_size // 2)]
    return EdgePredictions(maps, edge_points)


class PartialEdgeDetector(nn.Module):
    """The ablation PE (Section 4.7, row 2 of Table 6): the edges of the partial input itself.

    Args:
        neighbor_count: ``k`` of ``geometry.detect_edges``.
        ratio: ``ratio`` of ``geometry.detect_edges``.
    """

    def __init__(self, neighbor_count: int, ratio: float) -> None:
        super().__init__()
        self.labeller = EdgeLabeller(neighbor_count, ratio)

    def forward(
        self, partial: Tensor, finest: FactoredVolume, point_count: int | None
    ) -> EdgePredictions:
        """Detect the edges of the input.

        Args:
            partial: ``(B, N, 3)``.
            finest: P_f^0. Only its grid size is used.
            point_count: Unused.

        Returns:
            The detected points and their binary maps.
        """
        return _voxelize_edges(self.labeller.targets(partial), finest)


class PCNEdgeGenerator(nn.Module):
    """An ablation in which a PCN predicts the edge points.

    Only the edge loss trains it, because voxelization passes no gradient.

    Args:
        pcn_arguments: Constructor arguments of the ``PCN``.
    """

    def __init__(self, pcn_arguments: Mapping[str, Any]) -> None:
        super().__init__()
        self.pcn = PCN(**{**_EDGE_PCN_DEFAULTS, **pcn_arguments})

    def forward(
        self, partial: Tensor, finest: FactoredVolume, point_count: int | None
    ) -> EdgePredictions:
        """Predict the edges of the complete shapes.

        Args:
            partial: ``(B, N, 3)``.
            finest: P_f^0. Only its grid size is used.
            point_count: Unused.

        Returns:
            The predicted points and their binary maps.
        """
        return _voxelize_edges(self.pcn(partial).points, finest)
