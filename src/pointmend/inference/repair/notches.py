"""Triangles in the notches of a jagged rim, which leave a smoother rim to patch."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pointmend.inference.repair.holes import Hole
from pointmend.inference.repair.triangulation import Layout, contains_edges
from pointmend.structures import Mesh

_MIN_NOTCH_COSINE = -0.3  # of the angle between two rim edges, so up to 107 degrees
_MIN_NORMAL_COSINE = 0.3  # between a new triangle and the surface beside it
_MIN_LOOP_SIZE = 6


class FilledRim(NamedTuple):
    """A rim with N vertices, of which K remain once its notches are filled.

    Attributes:
        hole: The remaining hole.
        kept_indices: Its vertices as indices into the original rim, ``(K,)``.
        faces: The triangles in the notches, as such indices, ``(N - K, 3)``.
        points: The original rim's positions, ``(N, 3)``.
    """

    hole: Hole
    kept_indices: np.ndarray
    faces: np.ndarray
    points: np.ndarray

    def extend_layout(self, layout: Layout) -> Layout:
        """Add the notches' triangles to a patch of the remaining hole.

        Args:
            layout: With positions in the mesh's frame.

        Returns:
            The patch of the original hole.
        """
        new_points = layout.coordinates[len(self.kept_indices) :]
        indices = np.concatenate([self.kept_indices, len(self.points) + np.arange(len(new_points))])
        faces = np.concatenate([indices[layout.faces], self.faces])
        return Layout(faces, np.concatenate([self.points, new_points]))


def fill_notches(hole: Hole, mesh: Mesh, edge_keys: np.ndarray) -> FilledRim:
    """Connect the two neighbors of a rim vertex, repeatedly where the gap's angle is smallest.

    Args:
        hole: A hole of ``mesh``.
        mesh: A welded mesh.
        edge_keys: Its sorted edges, which are not repeated.

    Returns:
        The triangles, and the hole that they leave.
    """
    points = mesh.vertices[hole.vertices]
    normals = Mesh(mesh.vertices, mesh.faces[hole.half_edges // 3]).face_normals()
    successors = hole.successors.copy()
    predecessors = successors.argsort()
    is_loop_end = successors < np.arange(len(points))
    loop_indices = is_loop_end.cumsum() - is_loop_end
    is_kept = np.ones(len(points), bool)
    faces = [np.empty((0, 3), np.int64)]
    while True:
        candidates = np.stack([predecessors, np.arange(len(points)), successors], 1)
        edges = points[candidates[:, ::2]] - points[:, None]
        cosines = edges.prod(1).sum(1) / np.linalg.norm(edges, axis=2).prod(1).clip(1e-30)
        new_normals = Mesh(points, candidates).face_normals()
        sources, targets = hole.vertices[candidates[:, ::2].T]
        is_notch = is_kept & (cosines > _MIN_NOTCH_COSINE) & (sources != targets)
        mean_normals = (normals + normals[predecessors]) / 2
        is_notch &= (new_normals * mean_normals).sum(1) > _MIN_NORMAL_COSINE
        is_notch &= ~contains_edges(edge_keys, sources, targets)
        is_notch &= np.bincount(loop_indices, is_kept)[loop_indices] > _MIN_LOOP_SIZE
        if not is_notch.any():
            break
        previous, index, following = candidates[np.where(is_notch, cosines, -1).argmax()]
        faces.append(candidates[[index]])
        is_kept[index] = False
        successors[previous] = following
        predecessors[following] = previous
        normals[previous] = new_normals[index]
    remaining = replace(
        hole,
        half_edges=hole.half_edges[is_kept],
        vertices=hole.vertices[is_kept],
        successors=(is_kept.cumsum() - 1)[successors[is_kept]],
    )
    return FilledRim(remaining, np.flatnonzero(is_kept), np.concatenate(faces), points)
