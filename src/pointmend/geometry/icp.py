"""Rigid registration by point-to-point ICP."""

import numpy as np

from pointmend.geometry.neighbors import find_nearest

_CONVERGENCE_TOLERANCE = 1e-6


def _fit_rigid_transform(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Kabsch's least-squares rotation and translation between matched ``(N, 3)`` points."""
    source_mean = source.mean(0)
    target_mean = target.mean(0)
    left, _, right = np.linalg.svd((target - target_mean).T @ (source - source_mean))
    left[:, 2] *= np.sign(np.linalg.det(left @ right))  # excludes reflections
    rotation = left @ right
    return rotation, target_mean - rotation @ source_mean


def register_icp(
    source: np.ndarray, target: np.ndarray, max_distance: float = 0.05, max_iterations: int = 100
) -> tuple[np.ndarray, np.ndarray]:
    """Align one cloud with another, starting from coincident centroids.

    Args:
        source: ``(N, 3)``.
        target: ``(M, 3)``.
        max_distance: The largest distance of a correspondence, in the units of the points.
        max_iterations: The limit if the inlier fraction and the RMSE do not converge earlier.

    Returns:
        R, ``(3, 3)``, and t, ``(3,)``, such that ``source @ R.T + t`` lies on the target.
    """
    source_mean = source.mean(0, dtype=float)
    target_mean = target.mean(0, dtype=float)
    source = source - source_mean
    target = target - target_mean
    rotation = np.eye(3)
    translation = np.zeros(3)
    previous_fitness = np.full(2, np.inf)
    for _ in range(max_iterations):
        distances, indices = find_nearest(source @ rotation.T + translation, target)
        is_inlier = distances < max_distance
        if not is_inlier.any():
            break
        fitness = np.array([is_inlier.mean(), np.sqrt(np.square(distances[is_inlier]).mean())])
        if (np.abs(fitness - previous_fitness) < _CONVERGENCE_TOLERANCE).all():
            break
        previous_fitness = fitness
        rotation, translation = _fit_rigid_transform(source[is_inlier], target[indices[is_inlier]])
    return rotation, translation + target_mean - rotation @ source_mean
