"""Thinning a sample of a scene, so that its oversampled surfaces do not outvote the others."""

import numpy as np

from pointmend.geometry.neighbors import find_k_nearest
from pointmend.geometry.normals import fit_local_planes
from pointmend.inference.scene.geometry.surfels import compute_voxel_keys

_EXTENT_QUANTILE = 0.9  # of the distances from the center
_VOXEL_SIZE = 0.005  # fraction of the extent
_NEIGHBOR_COUNT = 8
_MAX_SURFACE_ROUGHNESS = 0.08  # as in Surfels.roughness; outliers are rougher
_MAX_DENSITY_RATIO = 6
_MAX_SPARSE_FRACTION = 0.1  # of the points; with more, RANSAC finds the sparse planes anyway
_MIN_POINT_COUNT = 1500


def limit_density(points: np.ndarray) -> np.ndarray:
    """Keep one point for each small voxel, since a scanner oversamples nearby surfaces.

    Args:
        points: ``(N, 3)``.

    Returns:
        The first point of each voxel, in their order, ``(M, 3)``.
    """
    centered = points - np.median(points, axis=0)
    extent = np.quantile(np.linalg.norm(centered, axis=1), _EXTENT_QUANTILE)
    keys = compute_voxel_keys(centered, _VOXEL_SIZE * extent)
    _, first_indices = np.unique(keys, return_index=True)
    return points[np.sort(first_indices)]


def balance_density(points: np.ndarray) -> np.ndarray:
    """Thin what is sampled far more densely than most of the area, such as a chair on a floor.

    Args:
        points: ``(N, 3)``.

    Returns:
        A mask of the points to keep, ``(N,)``. It keeps all unless nine in ten are in excess.
    """
    point_count = len(points)
    if point_count < 2 * _MIN_POINT_COUNT:
        return np.ones(point_count, bool)
    distances, neighbor_indices = find_k_nearest(points, points, _NEIGHBOR_COUNT + 1)
    radii = distances[:, -1]
    areas = radii**2
    deviations = fit_local_planes(points, neighbor_indices).deviations
    is_surface = deviations < _MAX_SURFACE_ROUGHNESS * radii
    weights = np.where(is_surface, areas, np.minimum(areas, np.median(areas)))
    typical_area = np.quantile(areas, 0.5, weights=weights, method="inverted_cdf")
    probabilities = np.maximum(
        _MAX_DENSITY_RATIO * areas / typical_area, _MIN_POINT_COUNT / point_count
    )
    if np.mean(probabilities >= 1) > _MAX_SPARSE_FRACTION:
        return np.ones(point_count, bool)
    return np.random.default_rng(0).random(point_count) < probabilities
