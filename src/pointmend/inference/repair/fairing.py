"""Positions for the new vertices of patches, which minimize their area or their bending.

In each function, the new vertices are the last rows of the mesh.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pointmend.structures import Mesh

_MAX_COTANGENT = 1e4  # limits the weight of a degenerate triangle
_RELATIVE_DAMPING = 1e-12  # keeps a system with degenerate triangles regular
_BENDING_PASS_COUNT = 3


def build_laplacian(
    faces: np.ndarray, vertex_count: int, triangles: np.ndarray | None = None
) -> sparse.csr_array:
    """Build a positive semidefinite Laplacian.

    Args:
        faces: ``(T, 3)``.
        vertex_count: V.
        triangles: Corner positions, ``(T, 3, 3)``, for cotangent weights. None gives equal ones.

    Returns:
        ``(V, V)``.
    """
    weights = np.ones(faces.size)
    if triangles is not None:
        forward = np.roll(triangles, -1, 1) - triangles
        backward = np.roll(triangles, 1, 1) - triangles
        dots = np.einsum("ijk,ijk->ij", forward, backward)
        crosses = np.linalg.norm(np.cross(forward[:, 0], backward[:, 0]), axis=1)
        min_crosses = np.abs(dots).max(1) / _MAX_COTANGENT + np.finfo(float).tiny
        weights = (dots / np.maximum(crosses, min_crosses)[:, None]).ravel() / 2
    opposite_edges = faces[:, [1, 2, 0]].ravel(), faces[:, [2, 0, 1]].ravel()
    adjacency = sparse.csr_array((weights, opposite_edges), (vertex_count, vertex_count))
    adjacency = adjacency + adjacency.T
    return (sparse.diags_array(adjacency.sum(1)) - adjacency).tocsr()


def interpolate_harmonically(laplacian: sparse.csr_array, known_values: np.ndarray) -> np.ndarray:
    """Solve Laplace's equation for the new vertices.

    Args:
        laplacian: ``(K + M, K + M)``.
        known_values: The values of the first K vertices, ``(K, C)``.

    Returns:
        ``(M, C)``.
    """
    count = len(known_values)
    if count == laplacian.shape[0]:
        return known_values[:0].astype(float)
    return factorize_matrix(laplacian[count:, count:]).solve(
        -(laplacian[count:, :count] @ known_values)
    )


def minimize_bending(mesh: Mesh, known_count: int, is_uniform: bool = False) -> np.ndarray:
    """Make patches continue the surface around them, by minimizing the squared mean curvature.

    Args:
        mesh: The patches in an initial position, and the faces around them.
        known_count: The count of vertices that stay fixed.
        is_uniform: Weight all edges equally, which is less exact but unfolds a distorted layout.

    Returns:
        All vertices, ``(V, 3)``.
    """
    vertices = mesh.vertices.copy()
    if known_count == len(vertices):
        return vertices
    for _ in range(1 if is_uniform else _BENDING_PASS_COUNT):
        if is_uniform:
            laplacian = build_laplacian(mesh.faces, len(vertices))
            energy = laplacian[known_count:] @ laplacian
        else:
            energy = _build_bending_matrix(Mesh(vertices, mesh.faces), known_count)
        vertices[known_count:] -= factorize_matrix(energy[:, known_count:]).solve(energy @ vertices)
    return vertices


def compute_bulge(mesh: Mesh, known_count: int, is_loaded: np.ndarray) -> np.ndarray:
    """Compute the deflection of a patch, as of a membrane with a load on some of its faces.

    Args:
        mesh: The patch, with at least one new vertex.
        known_count: The count of vertices that stay fixed.
        is_loaded: A mask of its faces, ``(T,)``.

    Returns:
        Offsets along the vertex normals, ``(V, 3)``. The longest has the length 1.
    """
    vertex_count = len(mesh.vertices)
    loads = np.bincount(mesh.faces[is_loaded].ravel(), minlength=vertex_count).astype(float)
    laplacian = build_laplacian(mesh.faces, vertex_count)[known_count:, known_count:]
    heights = np.pad(factorize_matrix(laplacian).solve(loads[known_count:]), (known_count, 0))
    return heights[:, None] / (heights.max() or 1) * mesh.vertex_normals()


def _build_bending_matrix(mesh: Mesh, known_count: int) -> sparse.csr_array:
    """Return the new vertices' rows of the bi-Laplacian, ``(M, V)``."""
    vertex_count = len(mesh.vertices)
    laplacian = build_laplacian(mesh.faces, vertex_count, mesh.vertices[mesh.faces])
    areas = np.bincount(mesh.faces.ravel(), mesh.face_areas().repeat(3) / 3, vertex_count)
    areas = areas.clip(np.finfo(float).eps)
    return laplacian[known_count:] @ sparse.diags_array(1 / areas) @ laplacian


def factorize_matrix(matrix: sparse.csr_array) -> sparse.linalg.SuperLU:
    """Factorize a symmetric positive semidefinite matrix.

    Args:
        matrix: ``(M, M)``.

    Returns:
        The factors, whose method ``solve`` takes the right-hand sides.
    """
    damping = _RELATIVE_DAMPING * matrix.diagonal() + np.finfo(float).eps ** 2
    regular = (matrix + sparse.diags_array(damping)).tocsc()
    return splu(regular, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
