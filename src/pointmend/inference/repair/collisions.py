"""Intersections between two sets of triangles, in a frame with a diagonal of 1."""

import numpy as np

from pointmend.geometry.triangle_tree import TriangleTree

_TOLERANCE = 2e-7  # shallower contact, as along a shared edge, is no intersection
_COPLANAR_DISTANCE = 1e-6


class CollisionTree:
    """A set of triangles that others are tested against.

    Args:
        triangles: Corner positions, ``(T, 3, 3)``.
    """

    def __init__(self, triangles: np.ndarray) -> None:
        self._triangles = triangles
        self._tree = TriangleTree(triangles)

    def find_intersections(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find the triangles of the tree that other triangles cross or overlap.

        Args:
            queries: Corner positions, ``(Q, 3, 3)``.

        Returns:
            For each intersecting pair: its query's index, its triangle's index, and whether the
            two are coplanar. Each is ``(P,)``.
        """
        gap = _COPLANAR_DISTANCE
        rows, indices = self._tree.find_touching_pairs(queries, gap, adjacent_gap=gap)
        is_crossing, is_overlapping = classify_pairs(queries[rows], self._triangles[indices])
        is_hit = is_crossing | is_overlapping
        return rows[is_hit], indices[is_hit], is_overlapping[is_hit]


def classify_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Test pairs of triangles. One without area intersects nothing.

    Args:
        first: Corner positions, ``(P, 3, 3)``.
        second: Corner positions, ``(P, 3, 3)``.

    Returns:
        Whether they cross, and whether they are coplanar and overlap. Each is ``(P,)``.
    """
    first_normals, first_heights = _measure_heights(first, second)
    second_normals, second_heights = _measure_heights(second, first)
    is_crossing = _straddles_plane(first_heights) & _straddles_plane(second_heights)
    rows = np.flatnonzero(is_crossing)
    # Each triangle meets the line of the two planes in an interval.
    lines = np.cross(first_normals[rows], second_normals[rows])
    first_starts, first_ends = _compute_intervals(first[rows], second_heights[rows], lines)
    second_starts, second_ends = _compute_intervals(second[rows], first_heights[rows], lines)
    lengths = np.minimum(first_ends, second_ends) - np.maximum(first_starts, second_starts)
    is_crossing[rows] = lengths > _TOLERANCE * np.linalg.norm(lines, axis=1)

    is_overlapping = _is_near_plane(first_heights) | _is_near_plane(second_heights)
    is_overlapping &= first_normals.any(1) & second_normals.any(1)
    for triangles, normals, others in (
        (first, first_normals, second),
        (second, second_normals, first),
    ):
        for corner in range(3):  # any edge may separate them
            rows = np.flatnonzero(is_overlapping)
            origins = triangles[rows, corner]
            inward = np.cross(normals[rows], triangles[rows, corner - 2] - origins)
            depths = np.einsum("ijk,ik->ji", others[rows] - origins[:, None], inward).max(0)
            is_overlapping[rows] = depths > _COPLANAR_DISTANCE * np.linalg.norm(inward, axis=1)
    return is_crossing, is_overlapping


def _measure_heights(triangles: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return unit normals, or 0 for slivers, and the heights of the other corners, ``(P, 3)``."""
    edges = triangles[:, 1:] - triangles[:, :1]
    normals = np.cross(edges[:, 0], edges[:, 1])
    norms = np.sqrt(np.einsum("ij,ij->i", normals, normals))
    has_area = norms > _TOLERANCE * np.sqrt(np.einsum("ijk,ijk->i", edges, edges))
    normals /= np.where(has_area, norms, np.inf)[:, None]
    return normals, np.einsum("ijk,ik->ij", others - triangles[:, :1], normals)


def _straddles_plane(heights: np.ndarray) -> np.ndarray:
    """Test for corners on both sides of a plane."""
    a, b, c = heights.T
    is_above = np.maximum(np.maximum(a, b), c) > _TOLERANCE
    return is_above & (np.minimum(np.minimum(a, b), c) < -_TOLERANCE)


def _is_near_plane(heights: np.ndarray) -> np.ndarray:
    """Test whether all corners lie in a plane."""
    a, b, c = np.abs(heights).T
    return np.maximum(np.maximum(a, b), c) < _COPLANAR_DISTANCE


def _compute_intervals(
    triangles: np.ndarray, heights: np.ndarray, lines: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return where, along ``lines``, the edges of straddling triangles pass height 0."""
    positions = np.einsum("ijk,ik->ij", triangles, lines)
    next_heights = np.roll(heights, -1, 1)
    is_passing = (heights > 0) != (next_heights > 0)
    fractions = heights / np.where(is_passing, heights - next_heights, 1)
    positions += fractions * (np.roll(positions, -1, 1) - positions)
    starts = positions.min(1, where=is_passing, initial=np.inf)
    return starts, positions.max(1, where=is_passing, initial=-np.inf)
