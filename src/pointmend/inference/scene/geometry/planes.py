"""Plane fitting: one plane by least squares, and the dominant planes of a cloud by RANSAC."""

from typing import NamedTuple

import numpy as np

_HYPOTHESIS_COUNT = 96
_VOTER_COUNT = 1500
_MIN_INLIER_COUNT = 12
_MIN_INLIER_COSINE = 0.9  # between the normals of a plane and of its inliers
# In multiples of each point's tolerance.
_VOTING_DISTANCE = 1.5
_REFINEMENT_DISTANCES = (1.5, 1.5, 1, 1)
_WIDE_DISTANCE = 3
_MIN_WIDE_INLIER_GAIN = 1.5  # the factor by which _WIDE_DISTANCE must raise the inlier count


class Plane(NamedTuple):
    """The points ``p`` with ``p @ normal == offset``.

    Attributes:
        normal: Unit vector, ``(3,)``.
        offset: Signed distance of the plane from the origin.
    """

    normal: np.ndarray
    offset: float

    def compute_heights(self, points: np.ndarray) -> np.ndarray:
        """Compute signed distances from the plane.

        Args:
            points: ``(..., 3)``.

        Returns:
            ``(...)``, positive on the side that the normal points to.
        """
        return points @ self.normal.astype(points.dtype) - self.offset

    def flip_normal(self) -> "Plane":
        """Return the same plane with the opposite normal."""
        return Plane(-self.normal, -self.offset)


def fit_plane(points: np.ndarray) -> Plane:
    """Fit a plane by least squares.

    Args:
        points: ``(N, 3)``.

    Returns:
        The plane. The sign of its normal is arbitrary.
    """
    centroid = points.mean(0, dtype=float)
    offsets = points - centroid
    normal = np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, 0]
    return Plane(normal, float(centroid @ normal))


def find_planes(
    points: np.ndarray,
    normals: np.ndarray,
    tolerances: np.ndarray,
    max_count: int = 16,
    min_inlier_fraction: float = 0.008,
) -> list[tuple[Plane, np.ndarray]]:
    """Find the dominant planes by sequential RANSAC.

    Args:
        points: ``(N, 3)``.
        normals: Unit normals of arbitrary sign, ``(N, 3)``.
        tolerances: Maximum distance of each point from its plane, ``(N,)``.
        max_count: Maximum number of planes.
        min_inlier_fraction: The search stops at a plane with a smaller fraction of the points.

    Returns:
        Each plane with the indices of its inliers, roughly in descending order of size.
    """
    planes = []
    remaining = np.arange(len(points))
    min_inlier_count = max(min_inlier_fraction * len(points), _MIN_INLIER_COUNT)
    priorities = np.random.default_rng(0).random(len(points))
    for _ in range(max_count):
        if len(remaining) < min_inlier_count:
            break
        candidates = _Candidates(points[remaining], normals[remaining], tolerances[remaining])
        plane = candidates.select_hypothesis(priorities[remaining].argsort())
        for distance in _REFINEMENT_DISTANCES:
            inliers = candidates.find_inliers(plane, distance)
            if inliers.sum() >= 3:
                plane = fit_plane(candidates.points[inliers])
        if inliers.sum() < min_inlier_count:
            break
        # At close range, a sensor's low-frequency error exceeds the noise between neighbors.
        wide_inliers = candidates.find_inliers(plane, _WIDE_DISTANCE)
        if wide_inliers.sum() > _MIN_WIDE_INLIER_GAIN * inliers.sum():
            inliers = wide_inliers
            plane = fit_plane(candidates.points[inliers])
        planes.append((plane, remaining[inliers]))
        off_plane = np.abs(plane.compute_heights(candidates.points)) > candidates.tolerances
        remaining = remaining[~inliers & off_plane]
    return planes


class _Candidates(NamedTuple):
    """The points that belong to no plane yet."""

    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3)
    tolerances: np.ndarray  # (N,)

    def select_hypothesis(self, permutation: np.ndarray) -> Plane:
        """Select the tangent plane, among those of random points, that has the most votes."""
        hypotheses = permutation[:_HYPOTHESIS_COUNT]
        voters = permutation[-_VOTER_COUNT:]
        normals = self.normals[hypotheses]
        offsets = np.einsum("ij,ij->i", self.points[hypotheses], normals)
        distances = np.abs(normals @ self.points[voters].T - offsets[:, None])
        is_near = distances < _VOTING_DISTANCE * self.tolerances[voters]
        is_aligned = np.abs(normals @ self.normals[voters].T) > _MIN_INLIER_COSINE
        best = (is_near & is_aligned).sum(1).argmax()
        return Plane(normals[best], float(offsets[best]))

    def find_inliers(self, plane: Plane, max_distance: float) -> np.ndarray:
        """Mask the aligned points within ``max_distance`` tolerances of ``plane``, ``(N,)``."""
        is_near = np.abs(plane.compute_heights(self.points)) < max_distance * self.tolerances
        return is_near & (np.abs(self.normals @ plane.normal) > _MIN_INLIER_COSINE)
