"""The grid transformation from points to feature volumes (Section 3.2, Figure 3)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pointmend import ops
from pointmend.networks.blocks import BatchNorm, Linear, fusable, normalise, precisely
from pointmend.networks.blocks.conv3d import FactoredVolume
from pointmend.networks.blocks.volumes import rows_to_volume
from pointmend.ops import voxels


class GridFeatures(NamedTuple):
    """The grid features P_f^i. Level i has G / 2^i cells on each axis.

    Attributes:
        finest: P_f^0.
        coarser: P_f^1, P_f^2 and so on. An entry is None for a level without features.
    """

    finest: FactoredVolume
    coarser: list[Tensor | None]


class GridTransform(nn.Module):
    """One level of the grid transformation.

    Each point is paired with the 8 cell centers around it. A two-layer MLP embeds the offset of
    each pair, and a cell's feature is the mean over its pairs, or zero if it has none.

    The second layer is linear, so the fused path applies it after the mean, as the projection of
    a ``FactoredVolume``. The basis is the mean hidden feature and an indicator of non-empty cells.

    Args:
        grid_size: G, the number of cells on each axis.
        hidden_width: Hidden channels of the MLP.
        out_width: Output channels.
        max_offset: Pairs whose offset is at least this long, in cells, are excluded from the mean.
            None keeps all pairs.
    """

    def __init__(
        self, grid_size: int, hidden_width: int, out_width: int, max_offset: float | None
    ) -> None:
        super().__init__()
        self.grid_size = grid_size
        self.max_offset = max_offset or torch.inf
        self.first = Linear(3, hidden_width)
        self.norm = BatchNorm(hidden_width)
        self.second = Linear(hidden_width, out_width)

    def forward(self, points: Tensor) -> FactoredVolume:
        """Compute the grid feature of a batch of clouds.

        Args:
            points: ``(B, N, 3)``, between -0.5 and 0.5.

        Returns:
            A volume whose dense form is ``(B, out_width, G, G, G)``.
        """
        grid_size = self.grid_size
        coordinates = voxels.to_grid_coordinates(points, grid_size)  # (B, N, 3), in cells
        cells = voxels.find_corner_cells(coordinates, grid_size)  # (B, N, 8, 3)
        offsets = (coordinates[:, :, None] - cells).flatten(1, 2)  # (B, 8N, 3)
        features = normalise(self.norm, precisely(self.first, offsets)).relu()
        is_fused = fusable(Linear, self.second)
        if not is_fused:
            features = precisely(self.second, features)

        # The last channel counts the pairs of each cell. After the division it is the indicator.
        weights = (offsets.norm(dim=-1, keepdim=True) < self.max_offset).to(features.dtype)
        cell_indices = voxels.ravel_cell_index(cells, grid_size).flatten(1)
        weighted = torch.cat([features * weights, weights], dim=-1)
        sums = voxels.scatter_sum(weighted, cell_indices, grid_size)  # (B, G³, C + 1)
        means = sums / sums[..., -1:].detach().clamp_min(1)

        if not is_fused:
            return FactoredVolume(rows_to_volume(means[..., :-1].contiguous(), grid_size))
        projection = torch.cat([self.second.weight, self.second.bias[:, None]], dim=1)
        return FactoredVolume(rows_to_volume(means, grid_size), projection)


class MultiScaleGridTransform(nn.Module):
    """The paper's MGT. Level i transforms N / 2^i farthest points on a grid of size G / 2^i.

    Args:
        grid_size: G, the size of the finest grid.
        level_widths: The hidden and the output channels of each level, finest first.
        max_offset: As for ``GridTransform``.

    Attributes:
        out_widths: The channels of each P_f^i.
    """

    def __init__(
        self, grid_size: int, level_widths: Sequence[Sequence[int]], max_offset: float | None
    ) -> None:
        super().__init__()
        self.out_widths = [out_width for _, out_width in level_widths]
        self.levels = nn.ModuleList(
            GridTransform(grid_size // 2**level, hidden_width, out_width, max_offset)
            for level, (hidden_width, out_width) in enumerate(level_widths)
        )

    def forward(self, points: Tensor) -> GridFeatures:
        """Compute the grid features of all levels.

        Args:
            points: ``(B, N, 3)``, between -0.5 and 0.5.

        Returns:
            A volume for every level.
        """
        point_count = points.shape[1]
        # A smaller farthest point sample is a prefix of a larger one, so one serves all levels.
        sampled = ops.gather(points, ops.farthest_point_sample(points, max(1, point_count // 2)))
        finest_transform, *coarser_transforms = self.levels
        finest = finest_transform(points)
        coarser = []
        for level, transform in enumerate(coarser_transforms, start=1):
            level_points = sampled[:, : max(1, point_count // 2**level)]
            coarser.append(transform(level_points).to_dense())
        return GridFeatures(finest, coarser)


def voxelize_binary(points: Tensor, grid_size: int) -> Tensor:
    """Mark the cells that contain a point.

    Args:
        points: ``(B, N, 3)``, between -0.5 and 0.5.
        grid_size: G.

    Returns:
        ``(B, 1, G, G, G)``, with 1 in occupied cells and 0 elsewhere.
    """
    return rows_to_volume(voxels.count_points_per_cell(points, grid_size).clamp_max(1), grid_size)


def voxelize_trilinear(points: Tensor, grid_size: int) -> Tensor:
    """Apply GRNet's gridding, which adds each point's trilinear weights to 8 grid vertices.

    Args:
        points: ``(B, N, 3)``, between -0.5 and 0.5.
        grid_size: G.

    Returns:
        ``(B, 1, G, G, G)``.
    """
    coordinates = voxels.to_grid_coordinates(points, grid_size).clamp(0, grid_size - 1)[:, :, None]
    corner_offsets = voxels.unravel_cell_index(torch.arange(8, device=points.device), 2)
    cells = coordinates.floor() + corner_offsets  # (B, N, 8, 3)
    weights = (1 - (coordinates - cells).abs()).prod(-1).flatten(1)
    cell_indices = voxels.ravel_cell_index(cells, grid_size).flatten(1)
    sums = voxels.scatter_sum(weights[..., None], cell_indices, grid_size)
    return rows_to_volume(sums, grid_size)


class SingleScaleVoxelizer(nn.Module):
    """The ablations without MGT (Section 4.7, rows 4 and 5 of Table 6).

    P_f^0 is a one-channel voxelization, and a learned constant replaces the coarsest volume, from
    which the refinement starts. The levels between them have no features.

    Args:
        grid_size: G, the size of the finest grid.
        level_widths: As for ``MultiScaleGridTransform``. Only the number of levels and the last
            output width are used.
        binary: True for binary voxels, False for GRNet's gridding (the paper's DG).

    Attributes:
        out_widths: The channels of each P_f^i.
    """

    def __init__(self, grid_size: int, level_widths: Sequence[Sequence[int]], binary: bool) -> None:
        super().__init__()
        level_count = len(level_widths)
        _, coarsest_width = level_widths[-1]
        self.grid_size = grid_size
        self.coarsest_size = grid_size // 2 ** (level_count - 1)
        self.binary = binary
        self.out_widths = [1, *[0] * (level_count - 2), coarsest_width]
        self.constant = nn.Parameter(torch.randn(1, self.coarsest_size**3, coarsest_width))

    def forward(self, points: Tensor) -> GridFeatures:
        """Voxelize a batch of clouds.

        Args:
            points: ``(B, N, 3)``, between -0.5 and 0.5.

        Returns:
            The finest and the coarsest volume, with None between them.
        """
        voxelize = voxelize_binary if self.binary else voxelize_trilinear
        finest = FactoredVolume(voxelize(points, self.grid_size))
        coarsest = rows_to_volume(self.constant.repeat(points.shape[0], 1, 1), self.coarsest_size)
        empty_levels = [None] * (len(self.out_widths) - 2)
        return GridFeatures(finest, [*empty_levels, coarsest])
