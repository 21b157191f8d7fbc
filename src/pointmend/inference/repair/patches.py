"""The triangles that close a hole, and the bounds of their error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointmend.inference.repair.holes import Hole
from pointmend.inference.repair.triangulation import Layout, split_edges
from pointmend.structures import Mesh

# The bound of a patch's mean distance from the true surface, in radii of a disk of its area.
_ERROR_PER_RADIUS = 0.15
# How far the surface may continue beyond a rim that it meets at a right angle, in rim radii.
_MISSING_DEPTH_PER_RADIUS = 1.0


class Patch(NamedTuple):
    """The triangles that close a hole.

    Attributes:
        hole: The hole, with N rim vertices.
        faces: Indices into the rim's vertices and then the new ones, ``(T, 3)``.
        vertices: The positions of both, ``(N + M, 3)``.
        error: A bound of its mean distance from the true surface.
        max_missing_depth: The same bound for a true surface that lies outside the patch.
        is_predicted: Whether the network shaped it.
        is_intersecting: Whether it intersects the mesh or a patch, as all alternatives do.
    """

    hole: Hole
    faces: np.ndarray
    vertices: np.ndarray
    error: float = 0.0
    max_missing_depth: float = 0.0
    is_predicted: bool = False
    is_intersecting: bool = False

    @property
    def area(self) -> float:
        """The sum of its faces' areas."""
        return float(Mesh(self.vertices, self.faces).face_areas().sum())


def index_patches(
    patches: Sequence[Patch], rims: Sequence[np.ndarray], vertex_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Number the new vertices of patches consecutively, after those of a mesh.

    Args:
        patches: Any count of patches.
        rims: For each, the indices of its rim's vertices in the mesh.
        vertex_count: The mesh's count of vertices.

    Returns:
        The new vertices, ``(M, 3)``, and the patches' faces, ``(T, 3)``.
    """
    vertices = [np.empty((0, 3))]
    faces = [np.empty((0, 3), np.int64)]
    for patch, rim in zip(patches, rims, strict=True):
        vertices.append(patch.vertices[len(rim) :])
        indices = np.concatenate([rim, vertex_count + np.arange(len(vertices[-1]))])
        faces.append(indices[patch.faces])
        vertex_count += len(vertices[-1])
    return np.concatenate(vertices), np.concatenate(faces)


def find_chords(hole: Hole, faces: np.ndarray) -> np.ndarray:
    """Find the inner edges of a patch that connect two rim vertices.

    Args:
        hole: The patch's hole.
        faces: Its faces, ``(T, 3)``.

    Returns:
        Indices into the rim, ``(2, E)``.
    """
    ends = np.stack([faces.ravel(), faces[:, [1, 2, 0]].ravel()])
    ends = ends[:, (ends[0] < ends[1]) & (ends[1] < len(hole.vertices))]
    return ends[:, hole.successors[ends[0]] != ends[1]]


def insert_inner_vertices(patch: Patch) -> Patch:
    """Give each face of a patch a vertex that is not on the rim, so that it can be displaced.

    Args:
        patch: Any patch.

    Returns:
        A patch of the same shape.
    """
    if len(patch.faces) == 1:
        vertices = np.vstack([patch.vertices, patch.vertices.mean(0)])
        return patch._replace(faces=np.array([[0, 1, 3], [1, 2, 3], [2, 0, 3]]), vertices=vertices)
    layout = Layout(patch.faces, patch.vertices)
    faces, vertices = split_edges(layout, *find_chords(patch.hole, patch.faces))
    return patch._replace(faces=faces, vertices=vertices)


def estimate_error(patch: Patch) -> Patch:
    """Bound a patch's error by its size and its rim's steepness, unless the network bounds it.

    Args:
        patch: Any patch.

    Returns:
        The patch with ``error`` and ``max_missing_depth``.
    """
    hole = patch.hole
    if patch.is_predicted:
        return patch._replace(max_missing_depth=patch.error)
    error = max(patch.error, _ERROR_PER_RADIUS * np.sqrt(patch.area / np.pi))
    steepness = 0.0 if hole.is_cut else min(1 - hole.alignment, 1)
    depth = max(error, _MISSING_DEPTH_PER_RADIUS * steepness * hole.radius)
    return patch._replace(error=float(error), max_missing_depth=float(depth))
