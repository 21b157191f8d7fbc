"""Colors, texture coordinates and other attributes for patches, from their rims."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from pointmend.inference.repair.fairing import build_laplacian, interpolate_harmonically
from pointmend.inference.repair.patches import Patch, index_patches
from pointmend.structures import Mesh
from pointmend.structures.appearance import Appearance

_INTERPOLATED_ATTRIBUTES = ("color", "alpha")  # any other may be a label, and is copied
_MIN_SMOOTH_COSINE = 0.5  # a rim's normal that deviates more belongs to the far side of a crease
_MAX_UV_GAP = 1e-6


def extend_attributes(
    attributes: Mapping[str, np.ndarray], patches: Sequence[Patch], rims: Sequence[np.ndarray]
) -> dict[str, np.ndarray]:
    """Append values for the patches' new vertices.

    Args:
        attributes: The mesh's vertex attributes, each ``(V, ...)``.
        patches: At least one patch.
        rims: For each, the indices of its rim's vertices in the mesh.

    Returns:
        The attributes, each ``(V + M, ...)``.
    """
    if not attributes:
        return {}
    rim_indices = np.concatenate(rims)
    sources = []
    normals = []
    for patch, rim in zip(patches, rims, strict=True):
        sources.append(rim[_find_nearest_rim_edges(patch, patch.vertices[len(rim) :])])
        if "normal" in attributes:
            normals.append(Mesh(patch.vertices, patch.faces).vertex_normals()[len(rim) :])
    extended = {}
    for name, values in attributes.items():
        new_values = values[np.concatenate(sources)]
        if name == "normal":
            new_values = np.concatenate(normals)
        elif name in _INTERPOLATED_ATTRIBUTES:
            new_values, _ = _interpolate_rim_values(patches, values[rim_indices])
            new_values = new_values if values.dtype.kind == "f" else np.rint(new_values)
        extended[name] = np.concatenate([values, new_values.astype(values.dtype)])
    return extended


def extend_appearance(appearance: Appearance, patches: Sequence[Patch]) -> Appearance:
    """Append rows for the patches' faces.

    A patch within one chart of a texture interpolates its rim's UVs. Across a seam that would
    show unrelated parts of the image, so each face takes one texel of the nearest rim face.

    Args:
        appearance: One row for each face that the holes' half-edges are numbered by.
        patches: At least one patch.

    Returns:
        An appearance with those rows, and then the patches'.
    """
    arrays = appearance.get_arrays()
    if not arrays:
        return appearance
    source_faces = []
    for patch in patches:
        centroids = patch.vertices[patch.faces].mean(1)
        source_faces.append(patch.hole.half_edges[_find_nearest_rim_edges(patch, centroids)] // 3)
    new_rows = {name: values[np.concatenate(source_faces)] for name, values in arrays.items()}
    if appearance.uvs is not None:
        rim_uvs = [_get_rim_corners(appearance.uvs, patch, 1) for patch in patches]
        _, interpolated = _interpolate_rim_values(patches, np.concatenate(rim_uvs))
        is_seamless = [_is_within_chart(appearance, appearance.uvs, patch) for patch in patches]
        mask = np.repeat(is_seamless, [len(patch.faces) for patch in patches])[:, None, None]
        new_rows["uvs"] = np.where(mask, interpolated, new_rows["uvs"].mean(1, keepdims=True))
    if appearance.normals is not None:
        normals = [_compute_corner_normals(appearance.normals, patch) for patch in patches]
        new_rows["normals"] = np.concatenate(normals)
    return appearance.replace_arrays(
        {name: np.concatenate([values, new_rows[name]]) for name, values in arrays.items()}
    )


def _find_nearest_rim_edges(patch: Patch, points: np.ndarray) -> np.ndarray:
    """Return the index of the rim edge whose midpoint is nearest to each of ``points``."""
    successors = patch.hole.successors
    midpoints = (patch.vertices[: len(successors)] + patch.vertices[successors]) / 2
    return KDTree(midpoints).query(points)[1]


def _get_rim_corners(values: np.ndarray, patch: Patch, step: int) -> np.ndarray:
    """Get per-corner values at each rim edge's source (``step`` 1) or target (0), ``(N, K)``."""
    face_indices, corners = np.divmod(patch.hole.half_edges, 3)
    return values[face_indices, (corners + step) % 3]


def _is_within_chart(appearance: Appearance, uvs: np.ndarray, patch: Patch) -> bool:
    """Test for a rim with one material and continuous UVs."""
    indices = appearance.material_indices
    if indices is not None and np.ptp(indices[patch.hole.half_edges // 3]):
        return False
    gaps = _get_rim_corners(uvs, patch, 1)[patch.hole.successors] - _get_rim_corners(uvs, patch, 0)
    return bool(np.abs(gaps).max() <= _MAX_UV_GAP)


def _interpolate_rim_values(
    patches: Sequence[Patch], rim_values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate the concatenated rims' values. Return them per new vertex and per corner."""
    counts = [len(patch.hole.vertices) for patch in patches]
    rims = np.split(np.arange(len(rim_values)), np.cumsum(counts)[:-1])
    new_vertices, faces = index_patches(patches, rims, len(rim_values))
    laplacian = build_laplacian(faces, len(rim_values) + len(new_vertices))
    values = interpolate_harmonically(laplacian, rim_values.astype(float))
    return values, np.concatenate([rim_values, values])[faces]


def _compute_corner_normals(normals: np.ndarray, patch: Patch) -> np.ndarray:
    """Shade a patch smoothly, also across its rim unless that is a crease: ``(T, 3, 3)``."""
    own_normals = Mesh(patch.vertices, patch.faces).vertex_normals().astype(float)
    if not patch.hole.is_cut:
        rim_normals = _get_rim_corners(normals, patch, 1)
        cosines = np.einsum("ij,ij->i", rim_normals, own_normals[: len(rim_normals)])
        rows = np.flatnonzero(cosines > _MIN_SMOOTH_COSINE)
        own_normals[rows] = rim_normals[rows]
    return own_normals[patch.faces]
