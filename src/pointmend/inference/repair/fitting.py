"""Deformation of the patches of large holes onto the network's shape.

Lengths are in diagonals of the input mesh.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from pointmend.inference.repair.fairing import build_laplacian, factorize_matrix
from pointmend.inference.repair.patch_checks import PatchChecker
from pointmend.inference.repair.patches import Patch, insert_inner_vertices
from pointmend.inference.repair.topology import label_components
from pointmend.inference.repair.triangulation import Layout, refine_layout
from pointmend.structures import Mesh

_MIN_UNMEASURED_DISTANCE = 0.015
_MAX_RIM_DISTANCE = 0.025  # from a prediction that agrees with the mesh
_MIN_AGREEING_FRACTION = 0.6  # of a rim
_MAX_SAMPLE_COUNT = 4000
_ERROR_PER_BOUND = 1.0

# The smoothing length falls from this fraction of the patch's width.
_INITIAL_SMOOTHING = 0.3
_FINAL_SMOOTHING = 0.03
_FITTING_STEP_COUNT = 9

# The rounds that remove intersections.
_MAX_ROUND_COUNT = 24
_SMOOTHING_ROUND_COUNT = 4
_SMOOTHING_PASS_COUNT = 8
_MOVE_REDUCTION = 0.5
_FADING_RING_COUNT = 3  # of neighbors, over which a correction fades
_MIN_MOVE_FRACTION = 0.15  # a smaller part of a move is reverted entirely


class _Region(NamedTuple):
    """Samples of the part of the network's shape that spans one hole.

    Attributes:
        tree: The positions, ``(S, 3)``.
        normals: Unit normals, ``(S, 3)``.
        bounds: The 90% quantile of the distance to the true surface, ``(S,)``.
    """

    tree: KDTree
    normals: np.ndarray
    bounds: np.ndarray

    def compute_offsets(self, points: np.ndarray) -> np.ndarray:
        """Return the vectors, ``(N, 3)``, from points to their nearest samples' tangent planes."""
        _, indices = self.tree.query(points)
        normals = self.normals[indices]
        return ((self.tree.data[indices] - points) * normals).sum(1, keepdims=True) * normals


class PatchFitter:
    """Fits patches to one predicted shape.

    Args:
        mesh: The welded input, with a diagonal of 1.
        samples: Dense samples of its faces, ``(N, 3)``.
        prediction: The network's closed mesh in the same frame, with the attribute ``uncertainty``.
    """

    def __init__(self, mesh: Mesh, samples: np.ndarray, prediction: Mesh) -> None:
        self._mesh = mesh
        self._points = prediction.vertices
        # Patches continue the input's winding, which may be inward.
        self._normals = prediction.vertex_normals() * (np.sign(mesh.volume()) or 1)
        self._bounds = prediction.attributes["uncertainty"]
        self._tree = KDTree(self._points)
        distances, _ = KDTree(samples).query(
            self._points, distance_upper_bound=_MIN_UNMEASURED_DISTANCE
        )
        is_unmeasured = np.isinf(distances)
        self._unmeasured_indices = np.flatnonzero(is_unmeasured)
        faces = prediction.faces[is_unmeasured[prediction.faces].all(1)]
        self._labels = label_components(len(distances), faces[:, :2].ravel(), faces[:, 1:].ravel())

    def fit_patches(self, patches: Sequence[Patch], checker: PatchChecker) -> list[Patch]:
        """Move the patches of large holes towards the prediction, as far as they intersect nothing.

        Args:
            patches: All patches of the mesh.
            checker: The checker of the mesh.

        Returns:
            The patches in the same order. Those that the prediction spans have its error bounds.
        """
        patches = list(patches)
        for index, region in self._select_regions(patches).items():
            patch = patches[index]
            bound = region.bounds.mean()
            deviation = np.linalg.norm(region.compute_offsets(patch.vertices), axis=1).mean()
            # A gentle rim's smooth continuation is more exact, unless the prediction excludes it.
            if not patch.hole.is_tangent or deviation > bound:
                layout = Layout(patch.faces, patch.vertices)
                faces, vertices = refine_layout(layout, patch.hole, self._mesh.vertices)
                patch = insert_inner_vertices(patch._replace(faces=faces, vertices=vertices))
                others = patches[:index] + patches[index + 1 :]
                patch = _move_patch(patch, _compute_targets(patch, region), others, checker)
                deviation = np.linalg.norm(region.compute_offsets(patch.vertices), axis=1).mean()
            patches[index] = patch._replace(error=float(_ERROR_PER_BOUND * bound + deviation))
        return patches

    def _select_regions(self, patches: Sequence[Patch]) -> dict[int, _Region]:
        """Assign the unmeasured parts of the prediction to the large holes that they border."""
        indices = self._unmeasured_indices
        large = {index: patch for index, patch in enumerate(patches) if patch.hole.is_large}
        large = {index: patch for index, patch in large.items() if self._agrees_with_rim(patch)}
        if not large or not len(indices):
            return {}
        rims = [self._mesh.vertices[patch.hole.vertices] for patch in large.values()]
        owners = np.repeat(list(large), [len(rim) for rim in rims])
        owners = owners[KDTree(np.concatenate(rims)).query(self._points[indices])[1]]
        regions = {}
        for index, rim in zip(large, rims, strict=True):
            rows = indices[owners == index]
            if len(rows):
                nearest_labels = self._labels[rows[KDTree(self._points[rows]).query(rim)[1]]]
                rows = rows[self._labels[rows] == np.bincount(nearest_labels).argmax()]
                rows = rows[:: len(rows) // _MAX_SAMPLE_COUNT + 1]
                tree = KDTree(self._points[rows])
                regions[index] = _Region(tree, self._normals[rows], self._bounds[rows])
        return regions

    def _agrees_with_rim(self, patch: Patch) -> bool:
        """Test whether the prediction passes through a rim, and has its inside on the same side."""
        points, faces = self._mesh
        normals = Mesh(points, faces[patch.hole.half_edges // 3]).face_normals()
        distances, indices = self._tree.query(points[patch.hole.vertices])
        agrees = (distances < _MAX_RIM_DISTANCE) & ((normals * self._normals[indices]).sum(1) > 0)
        return bool(agrees.mean() > _MIN_AGREEING_FRACTION)


def _compute_targets(patch: Patch, region: _Region) -> np.ndarray:
    """Register a patch with a region by nearest neighbors in both directions: ``(N + M, 3)``."""
    rim_count = len(patch.hole.vertices)
    vertices = patch.vertices.copy()
    inner = vertices[rim_count:]
    samples = region.tree.data
    sample_weight = len(inner) / len(samples)
    laplacian = build_laplacian(patch.faces, len(vertices))[rim_count:]
    bending = laplacian[:, rim_count:].T @ laplacian
    for smoothing in np.geomspace(_INITIAL_SMOOTHING, _FINAL_SMOOTHING, _FITTING_STEP_COUNT):
        # Each sample attracts its nearest vertex, so that the patch covers the whole region.
        _, owners = KDTree(inner).query(samples)
        # A vertex in a fold faces away from its nearest sample, which must not hold it there.
        normals = Mesh(vertices, patch.faces).vertex_normals()[rim_count:]
        cosines = (normals * region.normals[region.tree.query(inner)[1]]).sum(1)
        weights = cosines.clip(0) ** 2
        forces = weights[:, None] * region.compute_offsets(inner)
        np.add.at(forces, owners, sample_weight * (samples - inner[owners]))
        weights += sample_weight * np.bincount(owners, minlength=len(inner))
        stiffness = (smoothing**2 * len(inner) / 3) ** 2  # the Laplacian is 3 per squared edge
        matrix = stiffness * bending[:, rim_count:] + sparse.diags_array(weights)
        inner += factorize_matrix(matrix).solve(forces - stiffness * (bending @ vertices))
    return vertices


def _move_patch(
    patch: Patch, targets: np.ndarray, others: Sequence[Patch], checker: PatchChecker
) -> Patch:
    """Move vertices to ``targets``. Around intersections, smooth those, and then move less far."""
    rim_count = len(patch.hole.vertices)
    laplacian = build_laplacian(patch.faces, len(targets))
    averaging = sparse.eye_array(len(targets)) - laplacian / laplacian.diagonal()[:, None]
    fractions = (np.arange(len(targets)) >= rim_count).astype(float)
    is_changed = np.ones(len(patch.faces), bool)
    for round_index in range(_MAX_ROUND_COUNT):
        vertices = patch.vertices + fractions[:, None] * (targets - patch.vertices)
        moved = patch._replace(vertices=vertices, is_predicted=True)
        (is_colliding,) = checker.find_colliding_faces([moved], others, is_changed)
        if not fractions[patch.faces[is_colliding]].any():  # any others collided before
            return moved
        strengths = np.zeros(len(targets))
        strengths[patch.faces[is_colliding]] = 1
        for _ in range(_FADING_RING_COUNT):
            strengths = np.maximum(strengths, averaging @ strengths)
        is_changed = strengths[patch.faces].any(1)
        strengths[:rim_count] = 0
        if round_index < _SMOOTHING_ROUND_COUNT:
            for _ in range(_SMOOTHING_PASS_COUNT):
                targets = targets + strengths[:, None] * (averaging @ targets - targets)
        else:
            fractions *= 1 - _MOVE_REDUCTION * strengths
            fractions[fractions < _MIN_MOVE_FRACTION] = 0
    return patch
