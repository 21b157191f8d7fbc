"""Resampling clouds to a given size."""

import math
from typing import Any, Literal, get_args

import numpy as np

from pointmend.errors import check_choice

Padding = Literal["random", "zeros", "cyclic"]


def subsample_evenly[Items: Any](items: Items, max_count: int) -> Items:
    """Take items at the smallest constant stride that leaves at most ``max_count`` of them.

    Args:
        items: A sequence, array or tensor.
        max_count: The maximum number of items.

    Returns:
        A slice of ``items`` that starts with the first.
    """
    return items[:: math.ceil(len(items) / max_count) or 1]


def resample_points(
    points: np.ndarray, point_count: int, rng: np.random.Generator, padding: Padding = "random"
) -> np.ndarray:
    """Take a random subset of a cloud, or shuffle and pad a cloud that is too small.

    Args:
        points: ``(N, 3)``.
        point_count: The output size.
        rng: The source of randomness.
        padding: ``"random"`` appends random duplicates, ``"zeros"`` rows of zeros, and ``"cyclic"``
            the points in their original order, repeatedly.

    Returns:
        ``(point_count, 3)``.
    """
    check_choice("padding", padding, get_args(Padding))
    indices = rng.choice(len(points), min(point_count, len(points)), replace=False)
    padding_count = point_count - len(indices)
    if padding == "zeros":
        return np.pad(points.take(indices, axis=0), ((0, padding_count), (0, 0)))
    if padding == "cyclic":
        padding_indices = np.arange(padding_count) % len(points)
    else:
        padding_indices = rng.integers(len(points), size=padding_count)
    return points.take(np.concatenate([indices, padding_indices]), axis=0)
