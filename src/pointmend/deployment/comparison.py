"""Comparing the output of an exported graph with that of its network."""

import math

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

# The bound on ``compute_relative_distance`` between a graph and its network.
TOLERANCE = 1e-3
_SEMI_AXES = (0.45, 0.2, 0.3)


def sample_test_scans(batch_size: int, point_count: int) -> Tensor:
    """Sample halves of an ellipsoid in the canonical frame. The global random state is unchanged.

    Args:
        batch_size: B.
        point_count: N.

    Returns:
        ``(B, N, 3)``, the same on every call.
    """
    generator = torch.Generator().manual_seed(0)
    view_directions = torch.randn(batch_size, 1, 3, generator=generator)
    normals = torch.randn(batch_size, point_count, 3, generator=generator)
    normals = functional.normalize(normals, dim=-1)
    is_visible = (normals * view_directions).sum(-1, keepdim=True) > 0
    return normals.where(is_visible, -normals) * torch.tensor(_SEMI_AXES)


def _compute_chamfer(a: np.ndarray, b: np.ndarray) -> float:
    """Compute CD-L1. Without numba, ``ops.chamfer`` resolves ties by brute force, which is slow."""
    return (KDTree(a).query(b)[0].mean() + KDTree(b).query(a)[0].mean()) / 2


def compute_relative_distance(actual: Tensor, expected: Tensor) -> float:
    """Compare two batches of clouds as sets, because rounding can reorder sampled points.

    Args:
        actual: ``(B, M, 3)``.
        expected: ``(B, M, 3)``.

    Returns:
        The largest CD-L1 of a pair, divided by the largest side of the expected bounding box.
        It is infinite if ``actual`` is not finite.
    """
    if not actual.isfinite().all():
        return math.inf
    extents = (expected.amax(1) - expected.amin(1)).amax(1)
    distances = torch.tensor(list(map(_compute_chamfer, actual.numpy(), expected.numpy())))
    return (distances / extents.clamp_min(torch.finfo(extents.dtype).tiny)).max().item()
