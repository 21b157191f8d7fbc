"""The test of candidate patches against a mesh and against each other."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pointmend.inference.repair.collisions import CollisionTree
from pointmend.inference.repair.holes import Hole
from pointmend.inference.repair.patches import Patch, find_chords
from pointmend.inference.repair.topology import encode_edges, label_shells
from pointmend.structures import Mesh

_PROBE_MARGIN = 0.01  # in gaps, so that a probe crosses a face in the plane of either rim


class PatchChecker:
    """Finds the intersections that patches would add to one mesh.

    Args:
        mesh: A welded mesh with a diagonal of 1.
    """

    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh

    def find_colliding_faces(
        self,
        patches: Sequence[Patch],
        accepted: Sequence[Patch],
        is_queried: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        """Find the faces that intersect the mesh, their own patch or an earlier one.

        Args:
            patches: At least one candidate.
            accepted: The patches that precede them.
            is_queried: A mask of all candidates' faces. Pairs without such a face are skipped.

        Returns:
            A mask for each candidate, ``(T,)``. It is all true if an edge would get four faces.
        """
        all_patches = [*accepted, *patches]
        triangles = np.concatenate([patch.vertices[patch.faces] for patch in all_patches])
        face_counts = [len(patch.faces) for patch in all_patches]
        owners = np.repeat(np.arange(len(all_patches)), face_counts)
        query_rows = np.flatnonzero(owners >= len(accepted))
        query_rows = query_rows if is_queried is None else query_rows[is_queried]
        queries = triangles[query_rows]
        rim_vertices = np.array([patch.hole.vertices[0] for patch in all_patches])

        rows, faces, is_coplanar = self._tree.find_intersections(queries)
        pair_rows, other_rows, is_pair_coplanar = CollisionTree(triangles).find_intersections(
            queries
        )
        pair_rows = query_rows[pair_rows]
        is_earlier = (owners[other_rows] <= owners[pair_rows]) & (other_rows != pair_rows)
        rows = np.concatenate([query_rows[rows], pair_rows[is_earlier]])
        other_vertices = np.concatenate(
            [self._mesh.faces[faces, 0], rim_vertices[owners[other_rows[is_earlier]]]]
        )
        is_coplanar = np.concatenate([is_coplanar, is_pair_coplanar[is_earlier]])

        is_colliding = np.zeros(len(triangles), bool)
        is_colliding[other_rows[is_earlier & (owners[other_rows] == owners[pair_rows])]] = True
        if len(rows):
            # Parts of an assembly may already touch or penetrate each other, as a leg its table.
            indices = owners[rows]
            is_other_shell = (
                self._shell_labels[rim_vertices[indices]] != self._shell_labels[other_vertices]
            )
            is_embedded = np.zeros(len(all_patches), bool)
            for index in np.unique(indices[is_other_shell & ~is_coplanar]):
                is_embedded[index] = self._is_rim_intersected(all_patches[index].hole)
            is_colliding[rows[~(is_other_shell & (is_coplanar | is_embedded[indices]))]] = True
        clear_indices = np.flatnonzero(np.bincount(owners, is_colliding) == 0)
        has_conflict = _find_edge_conflicts([all_patches[index] for index in clear_indices])
        is_colliding |= np.isin(owners, clear_indices[has_conflict])
        return np.split(is_colliding, np.cumsum(face_counts)[:-1])[len(accepted) :]

    def is_gap_empty(self, first: Hole, second: Hole) -> bool:
        """Test that two rims end in free space, and not in or on a part between them.

        Args:
            first: A hole.
            second: A hole that faces it.

        Returns:
            True if nothing intersects the rims or the line between their centers.
        """
        margin = _PROBE_MARGIN * (second.center - first.center)
        start = first.center - margin
        probe = np.array([start, start + _PROBE_MARGIN * first.radius * first.axes[0]])
        probe = np.vstack([probe, second.center + margin])
        rows, _, _ = self._tree.find_intersections(probe[None])
        return not (len(rows) or any(map(self._is_rim_intersected, (first, second))))

    @cached_property
    def _tree(self) -> CollisionTree:
        return CollisionTree(self._mesh.vertices[self._mesh.faces])

    @cached_property
    def _shell_labels(self) -> np.ndarray:
        return label_shells(self._mesh)

    def _is_rim_intersected(self, hole: Hole) -> bool:
        """Test whether a face along a hole's rim intersects another face of the mesh."""
        own_indices = hole.half_edges // 3
        points, faces = self._mesh
        rows, other_indices, _ = self._tree.find_intersections(points[faces[own_indices]])
        return bool((own_indices[rows] != other_indices).any())


def _find_edge_conflicts(patches: Sequence[Patch]) -> np.ndarray:
    """Mark each patch that connects two rim vertices which an earlier one also connects."""
    has_conflict = np.zeros(len(patches), bool)
    used_keys: set[int] = set()
    for index, patch in enumerate(patches):
        keys = encode_edges(*patch.hole.vertices[find_chords(patch.hole, patch.faces)]).tolist()
        has_conflict[index] = not used_keys.isdisjoint(keys)
        used_keys.update(keys)
    return has_conflict
