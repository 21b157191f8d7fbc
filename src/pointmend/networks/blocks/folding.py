"""Upsampling by folding a small 2D grid around each point (Yuan et al., PCN, 3DV 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pointmend.networks.blocks.mlp import PointMLP


def make_square_grid(side: int, extent: float) -> Tensor:
    """Create a regular 2D grid centered on the origin.

    Args:
        side: The number of points along each axis.
        extent: The coordinates run from ``-extent`` to ``extent``.

    Returns:
        ``(side * side, 2)``. The first coordinate varies fastest.
    """
    steps = torch.linspace(-extent, extent, side)
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1).view(-1, 2)


class Folding(nn.Module):
    """PCN's local folding, which replaces each point by a patch of ``side²`` points.

    A patch point is its center plus a shared MLP of [grid coordinates, center, features].

    Args:
        feature_width: Total channels of the features.
        hidden_widths: Hidden channels of the MLP.
        side: The number of grid points along each axis.
        extent: The grid coordinates run from ``-extent`` to ``extent``.
    """

    grid: Tensor

    def __init__(
        self, feature_width: int, hidden_widths: Sequence[int], side: int, extent: float = 0.05
    ) -> None:
        super().__init__()
        self.register_buffer("grid", make_square_grid(side, extent), persistent=False)
        self.mlp = PointMLP([2 + 3 + feature_width, *hidden_widths, 3], output="precise")

    def forward(self, points: Tensor, *features: Tensor) -> Tensor:
        """Fold a patch around each point.

        Args:
            points: The patch centers, ``(B, S, 3)``.
            *features: Each per-point, ``(B, S, C_i)``, or global, ``(B, 1, C_i)``.

        Returns:
            ``(B, S * side², 3)``, patch after patch.
        """
        patch_inputs = [tensor[:, :, None] for tensor in (points, *features)]
        offsets = self.mlp(self.grid, *patch_inputs)  # (B, S, side², 3)
        return (points[:, :, None] + offsets).flatten(1, 2)
