"""The outputs of VE-PCN: points, and the per-cell predictions that its losses read."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from pointmend.networks.base import Completion
from pointmend.ops import voxels
from pointmend.ops.batches import make_valid_mask
from pointmend.utils.precision import promote_to_float32


class CellPredictions(NamedTuple):
    """The predictions for the G³ grid cells from which a cloud of M points was sampled.

    Attributes:
        density: δ_c of Equation 4: the fraction of the points in each cell, ``(B, G³)``.
        occupancy: The logits of p_c of Equation 3, ``(B, G³)``.
        offsets: Each point minus the center of its cell, as in Equation 5, ``(B, M, 3)``.
        size: G.
    """

    density: Tensor
    occupancy: Tensor
    offsets: Tensor
    size: int


@dataclass
class VoxelCompletion(Completion):
    """A ``Completion`` whose points were sampled from a voxel grid.

    Attributes:
        cells: The per-cell predictions, by the name of each stage that has them.
    """

    cells: dict[str, CellPredictions] = field(default_factory=dict)

    def target_density(self, stage: str, target: Tensor, lengths: Tensor | None) -> Tensor:
        """Compute the ground truth density of Equation 4.

        Args:
            stage: The key in ``cells`` whose grid is used.
            target: The ground truth points, ``(B, M, 3)``.
            lengths: The number of valid points in each target, ``(B,)``. None means all.

        Returns:
            The fraction of the target's points in each cell, ``(B, G³)``.
        """
        grid_size = self.cells[stage].size
        cells = voxels.to_grid_coordinates(target, grid_size).round()
        cell_indices = voxels.ravel_cell_index(cells, grid_size)
        if lengths is None:
            weights = torch.ones_like(cell_indices)
        else:
            weights = make_valid_mask(target, lengths)
        weights = weights.to(promote_to_float32(target).dtype)
        counts = voxels.scatter_sum(weights[..., None], cell_indices, grid_size)[..., 0]
        return counts / weights.sum(1, keepdim=True)
