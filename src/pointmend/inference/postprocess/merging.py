"""The last step of completion: selecting the predicted points to add to the measured ones.

All clouds are normalized, so that the shape has a size of about 1. ``sample`` is a subset of the
scan, ``core`` is that subset without outliers, and ``whole`` is the predicted complete shape.
"""

import numpy as np

from pointmend.geometry.neighbors import find_k_nearest, find_nearest, sample_farthest_indices
from pointmend.geometry.normals import estimate_normals

MAX_FILLED_POINTS = 250_000
_SAME_SURFACE_DISTANCE = 0.012  # a predicted point this close to the scan duplicates its surface
_INLIER_DISTANCE = 0.03  # a measured point farther from the core is an outlier
_HOLE_RADIUS = 3.0  # point spacings; uniform random points leave almost no hole this large
_MAX_SPACING_RATIO = 2.0  # of filled to measured points
_SPACING_EXPONENT = 2.5  # from spacing to count; above 2, since a predicted surface has thickness
_MIN_HIDDEN_FRACTION = 0.3  # of the predicted points; fewer are diffuse points around the scan
_SPACING_QUERY_COUNT = 256
_NORMAL_NEIGHBOR_COUNT = 12


def estimate_point_count(scan_count: int, sample: np.ndarray, whole: np.ndarray) -> int:
    """Estimate how many points the predicted shape needs to match the density of a scan.

    The shape gets as many points on the scanned surface as the scan has, and more if the hidden
    side of a dense scan would still look sparse.

    Args:
        scan_count: Number of points in the entire scan.
        sample: A subset of the scan, ``(S, 3)``.
        whole: The predicted shape, ``(M, 3)``.

    Returns:
        A count of at most ``MAX_FILLED_POINTS``.
    """
    distances, _ = find_nearest(whole, sample)
    hidden = whole[distances >= _SAME_SURFACE_DISTANCE]
    factor = scan_count / max(len(whole) - len(hidden), 1)
    sample_spacing = _compute_median_spacing(sample)
    if len(hidden) > 1 and _HOLE_RADIUS * sample_spacing < _SAME_SURFACE_DISTANCE:
        scan_spacing = sample_spacing * (len(sample) / max(scan_count, len(sample))) ** 0.5
        spacing_ratio = _compute_median_spacing(hidden) / (_MAX_SPACING_RATIO * scan_spacing)
        max_factor = factor * (len(hidden) / (_MIN_HIDDEN_FRACTION * len(whole))) ** 2
        factor = max(factor, min(spacing_ratio**_SPACING_EXPONENT, max_factor))
    return int(min(factor * len(whole), MAX_FILLED_POINTS))


def merge(count: int, sample: np.ndarray, core: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Select the predicted points that a scan lacks.

    A dense scan replaces all predicted points on its surface. A sparse scan also has its gaps
    filled: each of its points replaces one predicted point, the nearest first.

    Args:
        count: Number of points in the entire scan.
        sample: A subset of the normalized scan, ``(S, 3)``.
        core: That subset without outliers, ``(C, 3)``.
        whole: The predicted complete shape, ``(M, 3)``.

    Returns:
        A subset of ``whole``, ``(F, 3)``.
    """
    distances, nearest_indices = find_nearest(whole, sample)
    hole_radius = _HOLE_RADIUS * _compute_median_spacing(sample)
    if hole_radius >= _SAME_SURFACE_DISTANCE:
        return _remove_replaced_points(whole, distances, count)
    keep_mask = distances >= _SAME_SURFACE_DISTANCE
    # Of the closer points, those beyond the scan's boundary stay, or a seam would open. They
    # differ from those above its surface by their tangential distance.
    ambiguous = np.flatnonzero(~keep_mask & (distances > hole_radius))
    anchors = core[::2]
    _, anchor_indices = find_nearest(whole[ambiguous], anchors)
    normals = estimate_normals(anchors, _NORMAL_NEIGHBOR_COUNT)[anchor_indices]
    offsets = whole[ambiguous] - sample[nearest_indices[ambiguous]]
    heights = np.einsum("ij,ij->i", offsets, normals)
    keep_mask[ambiguous] = distances[ambiguous] ** 2 - heights**2 > hole_radius**2
    return whole.compress(keep_mask, 0)


def merge_to_size(
    sample: np.ndarray, core: np.ndarray, whole: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Replace predicted points by as many measured ones, downsampling a scan that has too many.

    Args:
        sample: A subset of the normalized scan, ``(S, 3)``.
        core: That subset without outliers, ``(C, 3)``.
        whole: The predicted complete shape, ``(M, 3)``.

    Returns:
        The ascending indices of the points of ``sample`` to keep, ``(K,)``, and the predicted
        points to keep, ``(M - K, 3)``.
    """
    distances, _ = find_nearest(whole, sample)
    filled = _remove_replaced_points(whole, distances, len(sample))
    keep_count = len(whole) - len(filled)
    if keep_count == len(sample):
        return np.arange(keep_count), filled
    # Farthest point sampling would select outliers first, so they only make up the count.
    core_distances, _ = find_nearest(sample, core)
    max_distance = max(_INLIER_DISTANCE, np.partition(core_distances, keep_count)[keep_count])
    candidates = np.flatnonzero(core_distances <= max_distance)
    return candidates[sample_farthest_indices(sample[candidates], keep_count)], filled


def _remove_replaced_points(
    whole: np.ndarray, distances: np.ndarray, scan_count: int
) -> np.ndarray:
    """Remove up to ``scan_count`` points, first those with the least ``distances`` to the scan."""
    covered = np.flatnonzero(distances < _SAME_SURFACE_DISTANCE)
    # The scan replaces at most half of the points, unless it covers more of the shape.
    keep_count = len(whole) - min(scan_count, max(len(covered), len(whole) // 2))
    replaced = covered[distances[covered].argsort(kind="stable")[:scan_count]]
    remaining = np.delete(whole, replaced, 0)
    # Further points are removed evenly. Removing those next to the scan would open a gap.
    return remaining.take(np.arange(keep_count) * len(remaining) // max(keep_count, 1), 0)


def _compute_median_spacing(points: np.ndarray) -> float:
    """Return the median nearest-neighbor distance within ``points``, ``(N, 3)``, but never 0."""
    queries = points[:: len(points) // _SPACING_QUERY_COUNT + 1]
    distances, _ = find_k_nearest(queries, points, 2)
    return float(np.median(distances[:, 1])) or 1e-9
