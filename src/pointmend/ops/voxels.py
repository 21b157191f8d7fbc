"""Points on a voxel grid of ``size``³ cells that covers -0.5 to 0.5 on each axis.

Cell (i, j, k) has the flat index ``(i * size + j) * size + k``. A point outside the grid is clamped
to its boundary, and NaN counts as 0.
"""

import torch
from torch import Tensor

from pointmend.utils.precision import promote_to_float32


def to_grid_coordinates(points: Tensor, size: int) -> Tensor:
    """Convert points to continuous coordinates in which the cell centers are the integers.

    Args:
        points: ``(..., 3)``.
        size: Cells per axis.

    Returns:
        ``(..., 3)``, from -0.5 to ``size - 0.5``.
    """
    return (promote_to_float32(points).nan_to_num(0).clamp(-0.5, 0.5) + 0.5) * size - 0.5


def ravel_cell_index(cells: Tensor, size: int) -> Tensor:
    """Convert cell coordinates to flat indices.

    Args:
        cells: Integer-valued coordinates, ``(..., 3)``. They are clamped to the grid.
        size: Cells per axis.

    Returns:
        Flat indices, ``(...)``.
    """
    i, j, k = cells.long().clamp(0, size - 1).unbind(-1)
    return (i * size + j) * size + k


def unravel_cell_index(index: Tensor, size: int) -> Tensor:
    """Convert flat indices to cell coordinates.

    Args:
        index: Flat indices, ``(...)``.
        size: Cells per axis.

    Returns:
        Integer coordinates, ``(..., 3)``.
    """
    return torch.stack([index // size**2, index // size % size, index % size], -1)


def find_corner_cells(coordinates: Tensor, size: int) -> Tensor:
    """Find the eight cells around each point, by taking the floor or the ceiling on each axis.

    Args:
        coordinates: Grid coordinates, ``(B, N, 3)``.
        size: Cells per axis.

    Returns:
        Cell coordinates, clamped to the grid, ``(B, N, 8, 3)``.
    """
    is_upper = unravel_cell_index(torch.arange(8, device=coordinates.device), 2).bool()
    coordinates = coordinates[:, :, None]
    return torch.where(is_upper, coordinates.ceil(), coordinates.floor()).clamp(0, size - 1)


def scatter_sum(values: Tensor, index: Tensor, size: int) -> Tensor:
    """Sum values into cells.

    Args:
        values: ``(B, P, C)``.
        index: The flat cell index of each value, ``(B, P)``.
        size: Cells per axis.

    Returns:
        ``(B, size³, C)``, in at least float32.
    """
    batch_size, _, channels = values.shape
    batch_offsets = torch.arange(batch_size, device=index.device)[:, None] * size**3
    flat_index = (index + batch_offsets).flatten()
    values = promote_to_float32(values).flatten(0, 1)
    sums = values.new_zeros(batch_size * size**3, channels)
    sums.scatter_add_(0, flat_index[:, None].expand_as(values), values)
    return sums.view(batch_size, -1, channels)


def count_points_per_cell(points: Tensor, size: int) -> Tensor:
    """Count the points in each cell.

    Args:
        points: ``(B, N, 3)``.
        size: Cells per axis.

    Returns:
        Floating-point counts, ``(B, size³)``.
    """
    coordinates = to_grid_coordinates(points.detach(), size)
    ones = torch.ones_like(coordinates[..., :1])
    return scatter_sum(ones, ravel_cell_index(coordinates.round(), size), size)[..., 0]
