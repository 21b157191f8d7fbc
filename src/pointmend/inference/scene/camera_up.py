"""The up direction of a depth frame whose camera is roughly upright or looks down.

A wall with pictures and a floor with boxes are the same shape, so geometry alone cannot tell them
apart. Each direction is therefore scored by the surface that faces it, times a prior on the camera.
"""

from itertools import combinations

import numpy as np

from pointmend.inference.scene.plane_sample import PlaneSample
from pointmend.inference.scene.thresholds import THRESHOLDS

_CAMERA_UP = np.array([0.0, -1, 0])


def estimate_camera_up(
    sample: PlaneSample, viewpoint: np.ndarray, up: np.ndarray, is_binding: bool
) -> np.ndarray:
    """Estimate the up direction from the planes of a depth frame.

    Args:
        sample: The frame's dominant planes, with the camera's axes.
        viewpoint: Position of the camera, ``(3,)``.
        up: The axis that the user gave, or else the camera's -y, ``(3,)``.
        is_binding: Whether the user gave ``up``, so that the result must be near it.

    Returns:
        A unit vector, ``(3,)``. It is ``up`` if no plane indicates a direction.
    """
    to_camera = viewpoint - sample.points
    normals = sample.normals * np.sign(np.einsum("ij,ij->i", sample.normals, to_camera))[:, None]
    best_score = 0.0
    best_direction = up
    for direction, camera_height in _list_candidates(sample, viewpoint, up):
        if is_binding:
            cosine = float(direction @ up)
            prior = cosine**2 * (cosine > THRESHOLDS.camera_up_min_cosine)
        else:
            prior = _compute_camera_prior(direction, to_camera @ direction, camera_height)
        score = prior * _compute_alignment(normals, direction)
        if score > best_score:
            best_score = score
            best_direction = direction
    return best_direction


def _list_candidates(
    sample: PlaneSample, viewpoint: np.ndarray, up: np.ndarray
) -> list[tuple[np.ndarray, float]]:
    """List the planes' normals with the camera's height, and the corners' edges with height 0."""
    regions = sorted(sample.regions, key=sample.get_inlier_fraction, reverse=True)
    planes = [
        plane if plane.compute_heights(viewpoint) > 0 else plane.flip_normal()
        for plane, _ in regions
    ]
    candidates = [(plane.normal, float(plane.compute_heights(viewpoint))) for plane in planes]
    for first, second in combinations(planes[: THRESHOLDS.support_candidate_count], 2):
        if abs(first.normal @ second.normal) < THRESHOLDS.perpendicular_max_cosine:
            edge = np.cross(first.normal, second.normal)
            candidates.append((edge / np.copysign(np.linalg.norm(edge), edge @ up), 0.0))
    return candidates


def _compute_alignment(normals: np.ndarray, direction: np.ndarray) -> float:
    """Score the ``normals``, ``(N, 3)``, that face ``direction`` or form corners around it."""
    cosines = normals @ direction
    horizontal = np.mean(cosines.clip(0) ** THRESHOLDS.alignment_exponent)
    # One wall is vertical for any direction along it, so only the second wall direction counts.
    wall_normals = normals[np.abs(cosines) < THRESHOLDS.perpendicular_max_cosine]
    corner = np.linalg.eigvalsh(wall_normals.T @ wall_normals)[1] / len(normals)
    return float(horizontal + THRESHOLDS.corner_weight * corner)


def _compute_camera_prior(direction: np.ndarray, depths: np.ndarray, camera_height: float) -> float:
    """Rate an up ``direction``. ``depths``, ``(N,)``, are the distances below the camera."""
    x, y, z = direction
    # The distance from the poses without roll, between a level camera and one that looks down.
    deviation = np.linalg.norm([x, max(y, 0), max(z, 0)]) / THRESHOLDS.camera_tilt_sigma
    if direction @ _CAMERA_UP < THRESHOLDS.camera_up_min_cosine:
        # A camera that looks down is well above the scene. A room reaches from its wall toward it.
        relief = np.mean((1 - depths / camera_height).clip(0, 1)) if camera_height else 1
        deviation = np.hypot(deviation, relief / THRESHOLDS.top_view_relief_sigma)
    return max(float(np.exp(-(deviation**2) / 2)), THRESHOLDS.camera_min_prior)
