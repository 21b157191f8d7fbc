"""Conversions of feature volumes, which are ``(B, C, G, G, G)`` in channels-last memory format."""

import torch
from torch import Tensor


def rows_to_volume(rows: Tensor, grid_size: int) -> Tensor:
    """View one feature row per cell as a volume, without a copy.

    Args:
        rows: ``(B, G³, C)``, contiguous.
        grid_size: G.

    Returns:
        ``(B, C, G, G, G)``.
    """
    return rows.view(rows.shape[0], grid_size, grid_size, grid_size, -1).movedim(-1, 1)


def volume_to_rows(volume: Tensor) -> Tensor:
    """Flatten a volume to one feature row per cell.

    Args:
        volume: ``(B, C, G, G, G)``.

    Returns:
        ``(B, G³, C)``.
    """
    return volume.movedim(1, -1).flatten(1, 3)


def concatenate_volumes(*volumes: Tensor) -> Tensor:
    """Concatenate volumes along their channels.

    ``torch.cat`` would lose the memory format if a volume has one channel.

    Args:
        *volumes: Each ``(B, C_i, G, G, G)``.

    Returns:
        ``(B, Σ C_i, G, G, G)``.
    """
    rows = torch.cat([volume_to_rows(volume) for volume in volumes], dim=-1)
    return rows_to_volume(rows, volumes[0].shape[2])
