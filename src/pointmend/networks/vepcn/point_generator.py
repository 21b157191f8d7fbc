"""The point generator (Section 3.3.3), which turns a feature volume into any number of points."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from pointmend import ops
from pointmend.networks.blocks import BatchNorm, Linear, PointMLP, fusable, normalise
from pointmend.networks.blocks.conv3d import Conv3d
from pointmend.networks.blocks.volumes import volume_to_rows
from pointmend.networks.vepcn.outputs import CellPredictions
from pointmend.ops import voxels

# A sum of densities below this counts as zero, as in the released code.
_MIN_TOTAL_DENSITY = 1e-12
# With at least this many cells per point, a convolution is cheaper at the sampled cells only.
_SPARSE_CELLS_PER_POINT = 8


def generate_halton_points(count: int, device: torch.device | None = None) -> Tensor:
    """Generate elements 1 to ``count`` of the 2D Halton sequence with bases 2 and 3.

    Args:
        count: The number of points.
        device: The device of the result.

    Returns:
        ``(count, 2)``, scaled to [-1, 1]².
    """
    indices = torch.arange(1, count + 1, device=device)[:, None]
    coordinates = []
    for base in (2, 3):
        powers = base ** torch.arange(count.bit_length(), device=device)
        digits = indices // powers % base
        coordinates.append((digits / (powers * base)).sum(1))
    return torch.stack(coordinates, dim=1) * 2 - 1


def _generate_seeded_quantiles(count: int) -> Tensor:
    """Return ``count`` sorted uniform samples from [0, 1), the same on every call."""
    return torch.rand(count, generator=torch.Generator().manual_seed(0)).sort().values


def _round_by_largest_remainder(weights: Tensor, total: int) -> Tensor:
    """Round ``weights``, ``(B, cells)``, to proportional integer counts that sum to ``total``."""
    quotas = weights / weights.sum(1, keepdim=True) * total
    counts = quotas.floor()
    unassigned_count = total - counts.sum(1, keepdim=True)
    remainders = (quotas - counts).where(weights > 0, -1)
    ranks = remainders.argsort(dim=1, descending=True, stable=True).argsort(1)
    return counts + (ranks < unassigned_count)


class PointGenerator(nn.Module):
    """Predicts a density and an occupancy for each cell, and generates points from them.

    Cells are sampled with replacement, in proportion to their density δ_c and only where the
    occupancy p_c exceeds 0.5. For each sample, a folding MLP maps the cell's feature and a 2D
    Halton point to an offset from the cell's center.

    Args:
        in_width: Channels of a cell's feature.
        head_widths: Hidden channels of the head that predicts density and occupancy.
        fold_widths: Hidden channels of the folding MLP.
        default_point_count: The output size whose Halton points and quantiles are kept in buffers.
        sampling: The cell sampling in evaluation mode. ``"seeded"`` uses the same random numbers
            for every cloud, and ``"largest_remainder"`` rounds the expected count of each cell.
    """

    halton_points: Tensor
    seeded_quantiles: Tensor

    def __init__(
        self,
        in_width: int,
        head_widths: Sequence[int],
        fold_widths: Sequence[int],
        default_point_count: int,
        sampling: str,
    ) -> None:
        super().__init__()
        self.sampling = sampling
        self.default_point_count = default_point_count
        # The head's first layer is separate, so that it can be merged into a convolution.
        self.head_first = Linear(in_width, head_widths[0])
        self.head_norm = BatchNorm(head_widths[0])
        self.head = PointMLP([*head_widths, 2], output="precise", norm=BatchNorm)
        self.folding = PointMLP([in_width + 2, *fold_widths, 3], output="precise")
        halton_points = generate_halton_points(default_point_count)
        seeded_quantiles = _generate_seeded_quantiles(default_point_count)
        self.register_buffer("halton_points", halton_points, persistent=False)
        self.register_buffer("seeded_quantiles", seeded_quantiles, persistent=False)

    def forward(
        self, volume: Tensor, point_count: int, input_conv: Conv3d | None = None
    ) -> tuple[Tensor, CellPredictions]:
        """Generate points from a feature volume.

        Args:
            volume: ``(B, C, G, G, G)``.
            point_count: M, the number of points.
            input_conv: A convolution to apply to ``volume`` first. For few points, it is merged
                into the head's first layer, and otherwise evaluated at the sampled cells only.

        Returns:
            The points, ``(B, M, 3)``, and the per-cell predictions.
        """
        grid_size = volume.shape[2]
        hidden, gather_features = self._project_cells(volume, point_count, input_conv)
        predictions = self.head(normalise(self.head_norm, hidden).relu())  # (B, G³, 2)
        raw_density, occupancy_logits = predictions.unbind(-1)
        raw_density = raw_density.relu()
        total_density = raw_density.sum(1, keepdim=True)
        density = raw_density / total_density.where(total_density >= _MIN_TOTAL_DENSITY, 1)  # δ_c

        cell_weights = density.detach() * (occupancy_logits > 0)
        cell_indices = self.sample_cells(cell_weights, point_count)  # (B, M)
        if point_count == self.default_point_count:
            halton_points = self.halton_points
        else:
            halton_points = generate_halton_points(point_count, volume.device).to(density)
        offsets = self.folding(gather_features(cell_indices), halton_points)  # (B, M, 3)

        cells = voxels.unravel_cell_index(cell_indices, grid_size).to(offsets.dtype)
        centers = (cells + 0.5) / grid_size - 0.5
        return centers + offsets, CellPredictions(density, occupancy_logits, offsets, grid_size)

    def _project_cells(
        self, volume: Tensor, point_count: int, input_conv: Conv3d | None
    ) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Apply ``input_conv`` and the head's first layer to all cells.

        Returns:
            That layer's output, ``(B, G³, head_widths[0])``, and a function from cell indices,
            ``(B, M)``, to the features of those cells, ``(B, M, in_width)``.
        """
        if input_conv is not None:
            is_sparse = point_count <= volume.shape[2] ** 3 // _SPARSE_CELLS_PER_POINT
            if is_sparse and fusable(Conv3d, input_conv) and fusable(Linear, self.head_first):
                hidden = volume_to_rows(input_conv.convolve_and_project(volume, self.head_first))
                return hidden, partial(input_conv.convolve_at_cells, volume)
            volume = input_conv(volume)
        cell_features = volume_to_rows(volume)
        return self.head_first(cell_features), partial(ops.gather, cell_features)

    def sample_cells(self, weights: Tensor, sample_count: int) -> Tensor:
        """Sample cells with replacement, by inverse transform sampling.

        Args:
            weights: Non-negative sampling weights, ``(B, G³)``. A row of zeros counts as uniform.
            sample_count: The number of samples per cloud.

        Returns:
            Sorted flat cell indices, ``(B, sample_count)``. They are random in training mode, and
            deterministic in evaluation mode.
        """
        weights = weights.where(weights.sum(1, keepdim=True) >= _MIN_TOTAL_DENSITY, 1)
        if self.training:
            quantiles = torch.rand_like(weights[:, :1].expand(-1, sample_count)).sort().values
        elif self.sampling == "largest_remainder":
            weights = _round_by_largest_remainder(weights, sample_count)
            quantiles = (torch.arange(sample_count, device=weights.device) + 0.5) / sample_count
        elif sample_count == self.default_point_count:
            quantiles = self.seeded_quantiles
        else:
            quantiles = _generate_seeded_quantiles(sample_count).to(weights)
        cumulative = weights.cumsum(1)
        cell_indices = torch.searchsorted(cumulative, quantiles * cumulative[:, -1:], right=True)
        return cell_indices.clamp_max(weights.shape[1] - 1)
