"""VE-PCN's loss terms on the voxel grid from which a stage's points were generated."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pointmend.errors import InputError
from pointmend.losses.comparison import Comparison
from pointmend.losses.terms import Term
from pointmend.networks import Completion
from pointmend.networks.vepcn.outputs import CellPredictions, VoxelCompletion


def _get_cells_by_stage(completion: Completion) -> dict[str, CellPredictions]:
    """Return the grid predictions of ``completion``, or raise ``InputError`` if it has none."""
    if not isinstance(completion, VoxelCompletion):
        raise InputError("the loss has a term on grid cells, but the network predicts none")
    return completion.cells


class _CellTerm(Term):
    """A term that applies only if its stage was generated from a grid."""

    def applies(self, completion: Completion) -> bool:
        return super().applies(completion) and self.stage in _get_cells_by_stage(completion)

    def _get_cells(self, comparison: Comparison) -> CellPredictions:
        return _get_cells_by_stage(comparison.completion)[self.stage]


class Occupancy(_CellTerm):
    """Binary cross-entropy on whether a cell contains target points, averaged over the cells.

    Args:
        stage: Name of the stage whose grid is scored.
        balanced: Weight occupied cells by their cloud's ratio of empty to occupied cells.
    """

    def __init__(self, stage: str = "final", balanced: bool = True) -> None:
        super().__init__(stage)
        self.balanced = balanced

    def forward(self, comparison: Comparison) -> Tensor:
        logits = self._get_cells(comparison).occupancy
        occupied = (comparison.target_density(self.stage) > 0).to(logits.dtype)
        occupied_count = occupied.sum(1, keepdim=True).clamp_min(1)
        empty_count = occupied.shape[1] - occupied_count
        positive_weight = empty_count / occupied_count if self.balanced else None
        return functional.binary_cross_entropy_with_logits(
            logits, occupied, pos_weight=positive_weight, reduction="none"
        ).mean(1)


class Density(_CellTerm):
    """The squared error in the fraction of the points in each cell, averaged over the cells.

    Args:
        stage: Name of the stage whose grid is scored.
    """

    def forward(self, comparison: Comparison) -> Tensor:
        error = self._get_cells(comparison).density - comparison.target_density(self.stage)
        return error.square().mean(1)


class Locality(_CellTerm):
    """Each point's distance from its cell's center in excess of one cell diagonal, summed.

    Args:
        stage: Name of the stage whose grid is scored.
    """

    def forward(self, comparison: Comparison) -> Tensor:
        cells = self._get_cells(comparison)
        distances = torch.linalg.vector_norm(cells.offsets, dim=-1)
        cell_diagonal = math.sqrt(3) / cells.size
        return (distances - cell_diagonal).relu().sum(1)
