"""Tubes between two rims that face each other, as where a gap severs a handle or a leg."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from pointmend.geometry.frames import build_basis_from_z_axis
from pointmend.inference.repair.fairing import build_laplacian, interpolate_harmonically
from pointmend.inference.repair.holes import Hole, merge_holes
from pointmend.inference.repair.notches import fill_notches
from pointmend.inference.repair.patches import Patch
from pointmend.inference.repair.triangulation import Layout, triangulate_outline
from pointmend.structures import Mesh

_MAX_GAP = 0.25  # in diagonals
_MAX_GAP_PER_RADIUS = 16.0
_MAX_RADIUS_RATIO = 1.6
_MIN_FACING_COSINE = 0.7  # between each rim's normal and the direction to the other rim
_MAX_LOG_RADIUS_RATIO = 1.0  # of the annulus


def find_facing_pairs(holes: Sequence[Hole]) -> list[tuple[int, int]]:
    """Pair the open ends of tubes that have similar radii and point at each other.

    Args:
        holes: The holes of a mesh with a diagonal of 1.

    Returns:
        Index pairs, from the smallest gap. No index is in two of them.
    """
    indices = [index for index, hole in enumerate(holes) if hole.is_tube_end]
    if len(indices) < 2:
        return []
    centers = np.array([holes[index].center for index in indices])
    normals = np.array([holes[index].axes[2] for index in indices])
    radii = np.array([holes[index].radius for index in indices])
    max_gaps = np.minimum(_MAX_GAP, _MAX_GAP_PER_RADIUS * radii)
    neighbors = KDTree(centers).query_ball_point(centers, max_gaps)
    first = np.arange(len(indices)).repeat([len(row) for row in neighbors])
    second = np.concatenate(neighbors)
    offsets = centers[second] - centers[first]
    gaps = np.linalg.norm(offsets, axis=1)
    is_match = (offsets * normals[first]).sum(1) > _MIN_FACING_COSINE * gaps
    is_match &= (offsets * normals[second]).sum(1) < -_MIN_FACING_COSINE * gaps
    is_match &= np.abs(np.log(radii[first] / radii[second])) < np.log(_MAX_RADIUS_RATIO)

    pairs = []
    paired_indices: set[int] = set()
    for row in np.flatnonzero(is_match)[gaps[is_match].argsort()]:
        pair = indices[first[row]], indices[second[row]]
        if paired_indices.isdisjoint(pair):
            pairs.append(pair)
            paired_indices.update(pair)
    return pairs


def build_tube(first: Hole, second: Hole, mesh: Mesh, edge_keys: np.ndarray) -> Patch | None:
    """Connect two rims by a straight tube, which is triangulated as an annulus in a plane.

    Args:
        first: A hole with one loop.
        second: Another one, which faces it.
        mesh: Their mesh.
        edge_keys: Its sorted edges.

    Returns:
        The patch of both, or None if a rim does not wind around the line between their centers.
    """
    hole = merge_holes(first, second)
    rim = fill_notches(hole, mesh, edge_keys)
    points = mesh.vertices[rim.hole.vertices]
    gap = np.linalg.norm(second.center - first.center)
    basis = build_basis_from_z_axis((second.center - first.center) / gap)
    x, y, heights = ((points - first.center) @ basis).T
    # The angle around the tube is kept, and the distance from the origin falls with the height.
    height_scale = max(np.ptp(heights) / _MAX_LOG_RADIUS_RATIO, first.radius)
    layout = triangulate_outline(rim.hole, np.exp(1j * np.arctan2(y, x) - heights / height_scale))
    if layout is None:
        return None
    faces, coordinates = layout
    laplacian = build_laplacian(faces, len(coordinates), coordinates[faces])
    radii = interpolate_harmonically(laplacian, np.hypot(x, y)[:, None])
    planar = coordinates[len(heights) :, :2]
    norms = np.linalg.norm(planar, axis=1, keepdims=True)
    local = np.hstack([planar / norms * radii, -np.log(norms) * height_scale])
    vertices = np.vstack([points, first.center + local @ basis.T])
    return Patch(hole, *rim.extend_layout(Layout(faces, vertices)))
