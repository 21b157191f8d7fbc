"""Normal estimation for a single cloud, on NumPy arrays."""

from itertools import product
from typing import NamedTuple

import numpy as np

from pointmend.geometry.neighbors import find_k_nearest

_VIEW_DIRECTIONS = np.array(
    [direction for direction in product((-1, 0, 1), repeat=3) if any(direction)], np.float32
)
_PIXEL_NEIGHBOR_COUNT = 7  # a pixel is as wide as a neighborhood of this many points
_RADIAL_PRIOR_WEIGHT = 0.3
_SMOOTHING_WEIGHT = 0.99  # below 1, so that opposite neighbors cannot cancel a normal


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors to unit length.

    Args:
        vectors: ``(N, 3)``.

    Returns:
        ``(N, 3)``. Zero vectors stay zero.
    """
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-30)[:, None]


class LocalPlanes(NamedTuple):
    """The least-squares planes of N neighborhoods.

    Attributes:
        centers: The centroids, ``(N, 3)``.
        normals: Unit vectors with arbitrary signs, or zero if the points are collinear, ``(N, 3)``.
        thicknesses: The ratios of the smallest standard deviation to the middle one, ``(N,)``.
        deviations: The standard deviations along the normals, ``(N,)``.
    """

    centers: np.ndarray
    normals: np.ndarray
    thicknesses: np.ndarray
    deviations: np.ndarray


def fit_local_planes(points: np.ndarray, indices: np.ndarray) -> LocalPlanes:
    """Fit a plane to each neighborhood, in closed form, which is several times faster than LAPACK.

    Args:
        points: ``(M, 3)``.
        indices: The members of each neighborhood, ``(N, K)``.

    Returns:
        The planes, in the dtype of ``points``.
    """
    offsets = np.ascontiguousarray(points.T).take(indices.T, 1)  # (3, K, N)
    centers = offsets.mean(1)
    offsets -= centers[:, None]
    axis_pairs = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
    moments = np.array(
        [np.einsum("kn,kn->n", offsets[i], offsets[j]) for i, j in axis_pairs], float
    )
    traces = moments[:3].sum(0)
    moments /= traces.clip(1e-300)
    moments[:3] -= 1 / 3

    # The trigonometric roots of the characteristic polynomial of a traceless matrix (Smith, 1961).
    xx, yy, zz, xy, xz, yz = moments
    scales = np.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    determinants = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    angles = np.arccos((determinants / (2 * scales**3).clip(1e-300)).clip(-1, 1)) / 3
    smallest = 2 * scales * np.cos(angles + 2 * np.pi / 3)
    middle = 2 * scales * np.cos(angles - 2 * np.pi / 3)

    # Without the smallest eigenvalue, each row of the adjugate is a multiple of its eigenvector.
    xx, yy, zz = moments[:3] - smallest
    a_xy = xz * yz - xy * zz
    a_xz = xy * yz - xz * yy
    a_yz = xy * xz - xx * yz
    adjugates = np.array(
        [
            [yy * zz - yz * yz, a_xy, a_xz],
            [a_xy, xx * zz - xz * xz, a_yz],
            [a_xz, a_yz, xx * yy - xy * xy],
        ]
    )
    rows = np.abs(adjugates.diagonal()).argmax(1)
    normals = normalize_vectors(adjugates[rows, :, np.arange(len(rows))])
    variance_fractions = (smallest + 1 / 3).clip(0)
    thicknesses = np.sqrt(variance_fractions / (middle + 1 / 3).clip(1e-12))
    deviations = np.sqrt(variance_fractions * traces / indices.shape[1])
    return LocalPlanes(
        *(values.astype(points.dtype) for values in (centers.T, normals, thicknesses, deviations))
    )


def estimate_normals(points: np.ndarray, k: int = 16) -> np.ndarray:
    """Estimate each normal as the direction of least variance of the point's neighbors.

    Args:
        points: ``(N, 3)``.
        k: The number of neighbors, including the point itself.

    Returns:
        Unit normals with arbitrary signs, ``(N, 3)``.
    """
    _, indices = find_k_nearest(points, points, k)
    neighbors = points[indices]
    offsets = neighbors - neighbors.mean(1, keepdims=True)
    return np.linalg.eigh(offsets.mT @ offsets).eigenvectors[..., 0]


def _sum_visible_directions(points: np.ndarray, pixel_size: float) -> np.ndarray:
    """Sum the view directions, ``(N, 3)``, weighted by each point's visibility in a depth map."""
    visible_directions = np.zeros(points.shape)
    for direction in normalize_vectors(_VIEW_DIRECTIONS):
        image_axes = np.linalg.svd(direction[None]).Vh[1:]
        u, v = ((points @ image_axes.T) // pixel_size).astype(np.int64).T
        _, pixels = np.unique(u * (1 << 32) + v, return_inverse=True)
        heights = points @ direction
        max_heights = np.full(len(points), -np.inf)
        np.maximum.at(max_heights, pixels, heights)
        visibility = np.exp((heights - max_heights[pixels]) / pixel_size)
        visible_directions += visibility[:, None] * direction
    return visible_directions


def estimate_outward_normals(points: np.ndarray, k: int = 20) -> np.ndarray:
    """Estimate normals, and orient each toward the directions from which its point is visible.

    Args:
        points: An evenly spread sample of a complete shape, ``(N, 3)``.
        k: The number of neighbors, including the point itself.

    Returns:
        Unit normals, ``(N, 3)``.
    """
    distances, indices = find_k_nearest(points, points, k)
    pixel_size = max(float(np.median(distances[:, :_PIXEL_NEIGHBOR_COUNT].max(1))), 1e-9)
    outward = _sum_visible_directions(points, pixel_size)[indices].mean(1)
    # The prior decides for points that are hidden, or equally visible from both sides.
    outward = outward + _RADIAL_PRIOR_WEIGHT * normalize_vectors(points - points.mean(0))
    normals = estimate_normals(points, k)
    normals[np.einsum("ij,ij->i", normals, outward) < 0] *= -1
    return normalize_vectors(normals + normals[indices[:, : k // 2]].mean(1) * _SMOOTHING_WEIGHT)
