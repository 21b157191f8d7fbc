"""Smoothing a closed mesh, fitting it to points, and sampling it evenly."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pointmend.geometry.neighbors import find_nearest, sample_farthest_indices
from pointmend.geometry.normals import normalize_vectors
from pointmend.structures import Mesh

_TAUBIN_FACTORS = (0.6, -0.63)

_NORMAL_WEIGHT_UPDATE_COUNT = 4
_NORMAL_PASS_COUNT = 12  # for each update of the weights
_VERTEX_PASS_COUNT = 16
# Each range runs from a vertex with a smoothing strength of 0 to one with a strength of 1.
_NORMAL_BANDWIDTH_RANGE = (0.03, 0.1)  # 1 - the cosine at which a neighbor's weight is 1 / e
_NEIGHBOR_WEIGHT_RANGE = (0.1, 1.0)
_MOMENTUM_RANGE = (0.0, 0.8)  # with momentum, a few passes remove wide bumps

_DIFFUSION_PASS_COUNT = 8
_DIFFUSION_SELF_WEIGHT = 0.3
_DIFFUSION_NEIGHBOR_WEIGHT = 0.7
_MIN_FITTING_WEIGHT = 0.01  # offsets fade out below this weight

_MAX_FARTHEST_POINT_COUNT = 32_768
# Increments of Roberts' low-discrepancy sequence in 2D.
_SEQUENCE_INCREMENTS = (0.7548776662466927, 0.5698402909980532)


def _compute_row_dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the dot products, ``(N,)``, of the rows of two ``(N, 3)`` arrays."""
    return np.einsum("ij,ij->i", first, second)


def build_averaging_matrix(mesh: Mesh) -> sparse.csr_array:
    """Build the operator that replaces each vertex's value with the mean of its neighbors'.

    Args:
        mesh: A closed mesh, in which each edge occurs once in each direction.

    Returns:
        A sparse matrix, ``(V, V)``.
    """
    vertex_count = len(mesh.vertices)
    sources = mesh.faces.ravel()
    targets = mesh.faces[:, [1, 2, 0]].ravel()
    weights = 1 / np.bincount(sources, minlength=vertex_count)[sources].astype(np.float32)
    return sparse.csr_array((weights, (sources, targets)), (vertex_count, vertex_count))


def remove_small_components(mesh: Mesh, min_fraction: float = 0.002) -> Mesh:
    """Remove the connected components that have few vertices.

    Args:
        mesh: A closed mesh.
        min_fraction: The minimum vertex count, relative to that of the largest component.

    Returns:
        The remaining mesh.
    """
    _, labels = connected_components(build_averaging_matrix(mesh), directed=False)
    sizes = np.bincount(labels)
    is_kept = sizes[labels] >= min_fraction * sizes.max()
    new_indices = is_kept.cumsum() - 1
    return Mesh(mesh.vertices[is_kept], new_indices[mesh.faces[is_kept[mesh.faces[:, 0]]]])


def smooth_taubin(mesh: Mesh, averaging: sparse.csr_array, pass_count: int) -> Mesh:
    """Apply Taubin smoothing, which does not shrink the mesh.

    Args:
        mesh: A closed mesh.
        averaging: From ``build_averaging_matrix``.
        pass_count: The number of pairs of a shrinking and an inflating step.

    Returns:
        The smoothed mesh, in float32.
    """
    vertices = mesh.vertices.astype(np.float32)
    for factor in _TAUBIN_FACTORS * pass_count:
        vertices += factor * (averaging @ vertices - vertices)
    return Mesh(vertices, mesh.faces)


def denoise_mesh(
    mesh: Mesh, averaging: sparse.csr_array, strengths: np.ndarray, is_free: np.ndarray
) -> Mesh:
    """Remove bumps, but keep edges and thin parts (Sun et al., 2007).

    Each normal is averaged with the similar normals of its neighbors. The vertices then move to
    match the filtered normals.

    Args:
        mesh: A closed mesh.
        averaging: From ``build_averaging_matrix``.
        strengths: From 0, where only small bumps are removed, to 1, where wide ones are, ``(V,)``.
        is_free: False for the vertices that stay in place, ``(V,)``.

    Returns:
        The denoised mesh.
    """
    indices = np.flatnonzero(is_free)
    bandwidths, neighbor_weights, momenta = (
        (low + (high - low) * strengths[indices]).astype(np.float32)
        for low, high in (_NORMAL_BANDWIDTH_RANGE, _NEIGHBOR_WEIGHT_RANGE, _MOMENTUM_RANGE)
    )
    vertices = mesh.vertices[indices]
    normals = mesh.vertex_normals()[indices]
    averaging = averaging[indices]
    fixed_means = averaging @ (mesh.vertices * ~is_free[:, None])
    averaging = averaging[:, indices]
    sources = np.arange(len(vertices)).repeat(np.diff(averaging.indptr))
    targets = averaging.indices

    edge_bandwidths = bandwidths[sources]
    edge_weights = neighbor_weights[sources]
    similarities = averaging.copy()
    for _ in range(_NORMAL_WEIGHT_UPDATE_COUNT):
        cosines = _compute_row_dots(normals.take(sources, 0), normals.take(targets, 0))
        similarities.data = edge_weights * np.exp((cosines - 1) / edge_bandwidths)
        for _ in range(_NORMAL_PASS_COUNT):
            normals = normalize_vectors(normals + similarities @ normals)

    # The height of each vertex above its neighbors' mean, if the surface curves as the normals do.
    normal_changes = normals.take(targets, 0) - normals.take(sources, 0)
    edges = vertices.take(targets, 0) - vertices.take(sources, 0)
    curvatures = averaging.data * _compute_row_dots(normal_changes, edges)
    target_heights = (np.bincount(sources, curvatures, len(indices)) / 2).astype(np.float32)
    velocities = np.zeros(len(vertices), np.float32)
    for _ in range(_VERTEX_PASS_COUNT):
        depths = _compute_row_dots(averaging @ vertices + fixed_means - vertices, normals)
        velocities = momenta * velocities + target_heights + depths
        vertices += normals * velocities[:, None]
    result = Mesh(mesh.vertices.copy(), mesh.faces)
    result.vertices[indices] = vertices
    return result


def compute_fitting_offsets(
    mesh: Mesh, averaging: sparse.csr_array, normals: np.ndarray, points: np.ndarray, radius: float
) -> np.ndarray:
    """Compute the displacements that make the surface pass through the middle of nearby points.

    Args:
        mesh: A closed mesh.
        averaging: From ``build_averaging_matrix``.
        normals: The vertex normals, ``(V, 3)``.
        points: ``(N, 3)``.
        radius: Points farther than this from every vertex are ignored.

    Returns:
        Offsets along the normals, ``(V,)``, which fade to 0 away from the points.
    """
    distances, indices = find_nearest(points, mesh.vertices)
    heights = _compute_row_dots(points - mesh.vertices[indices], normals[indices])
    weights = (1 - (distances / radius) ** 2).clip(0) ** 2
    height_sums = np.bincount(indices, weights * heights, len(normals))
    weight_sums = np.bincount(indices, weights, len(normals))
    sums = np.stack([height_sums, weight_sums], 1)
    for _ in range(_DIFFUSION_PASS_COUNT):
        sums = _DIFFUSION_SELF_WEIGHT * sums + _DIFFUSION_NEIGHBOR_WEIGHT * (averaging @ sums)
    return sums[:, 0] / np.hypot(sums[:, 1], _MIN_FITTING_WEIGHT)


def sample_surface_evenly(mesh: Mesh, point_count: int) -> np.ndarray:
    """Sample a mesh deterministically, and more evenly than at random.

    Args:
        mesh: A mesh with at least one face.
        point_count: The number of points.

    Returns:
        ``(point_count, 3)``.
    """
    # With several points on each face, stratified sampling is even enough by itself. Otherwise
    # farthest point sampling chooses among more candidates, unless that would take too long.
    candidate_count = point_count
    if point_count <= _MAX_FARTHEST_POINT_COUNT:
        candidate_count = max(point_count, min(3 * point_count, 2 * len(mesh.faces)))
    steps = np.arange(candidate_count)
    cumulative_areas = mesh.face_areas().cumsum(dtype=float)
    face_indices = cumulative_areas.searchsorted(
        (steps + 0.5) / candidate_count * cumulative_areas[-1]
    )
    faces = mesh.faces[face_indices.clip(max=len(mesh.faces) - 1)]
    u, v = ((steps * increment) % 1 for increment in _SEQUENCE_INCREMENTS)
    # Fold the unit square into a triangle.
    u, v = np.where(u + v > 1, [1 - u, 1 - v], [u, v]).astype(np.float32)[..., None]
    a, b, c = (mesh.vertices.take(corners, 0) for corners in faces.T)
    candidates = a + u * (b - a) + v * (c - a)
    return candidates[sample_farthest_indices(candidates, point_count)]
