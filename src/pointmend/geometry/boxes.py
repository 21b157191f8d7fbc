"""Fitting upright boxes and convex hulls to points, with z up."""

import numpy as np
from scipy.spatial import ConvexHull

from pointmend.geometry.resampling import subsample_evenly
from pointmend.structures import Box
from pointmend.structures.similarity import build_rotation_matrix

__all__ = ["Box", "compute_hull_depth", "compute_hull_planes", "fit_box"]

_CANDIDATE_YAWS = np.radians(np.arange(90))
_MAX_SEARCH_POINT_COUNT = 1024


def fit_box(points: np.ndarray) -> Box:
    """Fit the upright box with the smallest footprint, to one degree of yaw.

    Args:
        points: ``(N, 3)``.

    Returns:
        A box around all points, whose first axis is the longer horizontal one.
    """
    footprint = subsample_evenly(points, _MAX_SEARCH_POINT_COUNT)[:, :2] - points[0, :2]
    cos = np.cos(_CANDIDATE_YAWS)
    sin = np.sin(_CANDIDATE_YAWS)
    lengths = np.ptp(footprint @ np.stack([cos, sin]), axis=0)
    widths = np.ptp(footprint @ np.stack([-sin, cos]), axis=0)
    best = (lengths * widths).argmin()
    yaw = _CANDIDATE_YAWS[best]
    if widths[best] > lengths[best]:
        yaw -= np.pi / 2
    rotation = build_rotation_matrix("z", yaw)
    aligned = rotation.T @ points.T
    low = aligned.min(1)
    high = aligned.max(1)
    return Box(rotation @ (low + high) / 2, high - low, float(yaw))


def compute_hull_planes(points: np.ndarray, margin: float) -> np.ndarray:
    """Compute the convex hull of points, expanded so that a flat cloud has a hull too.

    Args:
        points: ``(N, D)``.
        margin: How far the points are displaced, each along one of the signed axes in turn.

    Returns:
        The outward normal and the offset of each facet, ``(F, D + 1)``.
    """
    axes = np.eye(points.shape[1])
    offsets = margin * np.concatenate([axes, -axes])
    displaced = points + offsets[np.arange(len(points)) % len(offsets)]
    vertices = np.concatenate([displaced, points[0] + offsets])
    return ConvexHull(vertices, qhull_options="QJ").equations


def compute_hull_depth(points: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Compute how far points lie inside a convex hull.

    Args:
        points: ``(N, D)``.
        planes: From ``compute_hull_planes``, ``(F, D + 1)``.

    Returns:
        The smallest signed distance to a facet's plane, ``(N,)``, which is negative outside.
    """
    return -(planes[:, :-1] @ points.T + planes[:, -1:]).max(0)
