"""Detection of a mesh's self-intersections, and vertex moves that create none."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy import sparse

from pointmend.geometry.normals import normalize_vectors
from pointmend.geometry.triangle_tree import TriangleTree
from pointmend.ops.backends.triangles import compute_cross_products
from pointmend.structures import Mesh

_MIN_GAP = 2e-6  # of the mesh's extent; closer faces could intersect after rounding to float32
_MAX_GRID_SIZE = 160
_MOVE_REDUCTION = 0.6  # in each round
_MIN_MOVE_FRACTION = 0.2  # a smaller part of a move is reverted entirely
# A deformed surface does not cross itself where all normals lie in a cone (Provot, 1997).
_CONE_COSINE = 0.5  # of its half angle
_CONE_AXES = normalize_vectors(
    np.array([axis for axis in product((-1, 0, 1), repeat=3) if any(axis)], np.float32)
)


def _intersect_nearby_bits(cells: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """Return the AND of ``bits``, ``(F,)``, over the 27 grid cells around ``cells``, ``(3, F)``."""
    grid = np.full(cells.max(1) + 1, ~np.uint32(0))
    indices = np.ravel_multi_index(tuple(cells), grid.shape)
    np.bitwise_and.at(grid.ravel(), indices, bits)
    for axis in range(3):
        layers = np.moveaxis(grid, axis, 0)
        layers[1:] &= layers[:-1]
        layers[:-1] &= layers[1:]
    return grid.take(indices)


def _select_folded_faces(mesh: Mesh, is_moved: np.ndarray) -> np.ndarray:
    """Return the indices of the faces near both a moved vertex and normals that fit in no cone."""
    coordinates = np.ascontiguousarray((mesh.vertices - mesh.vertices.min(0)).T, np.float32)
    a, b, c = coordinates.take(mesh.faces.T, 1).swapaxes(0, 1)
    centers = (a + b + c) / 3
    squared_radius = max(np.square(corners - centers).sum(0).max() for corners in (a, b, c))
    cell_size = max(2 * squared_radius**0.5, coordinates.max() / _MAX_GRID_SIZE)
    normals = compute_cross_products(b - a, c - a)
    min_components = _CONE_COSINE * np.linalg.norm(normals, axis=0)

    # One bit for each cone that contains the normal, and one for a face that has not moved.
    bits = (~np.logical_or.reduce(is_moved.take(mesh.faces.T))).astype(np.uint32)
    for axis in _CONE_AXES:
        bits <<= 1
        bits |= axis @ normals > min_components
    return np.flatnonzero(_intersect_nearby_bits((centers / cell_size).astype(np.intp), bits) == 0)


def find_intersecting_faces(mesh: Mesh, is_moved: np.ndarray | None = None) -> np.ndarray:
    """Find the faces that cross or touch another face, except along a common edge or vertex.

    Args:
        mesh: A mesh with at least one vertex.
        is_moved: A mask, ``(V,)``. If given, only the pairs with one of these vertices are tested.

    Returns:
        A mask, ``(F,)``.
    """
    is_intersecting = np.zeros(len(mesh.faces), bool)
    coordinates = np.ascontiguousarray(mesh.vertices.T, np.float64)
    coordinates = coordinates - coordinates.min(1, keepdims=True)
    triangles = (coordinates / (coordinates.max() or 1)).T[mesh.faces]
    indices = np.arange(len(triangles))
    if is_moved is not None:
        indices = np.flatnonzero(np.logical_or.reduce(is_moved.take(mesh.faces.T)))
    ranks = np.full(len(triangles), len(triangles))
    ranks[indices] = indices
    rows, other_indices = TriangleTree(triangles, ranks).find_touching_pairs(
        triangles[indices], _MIN_GAP, ranks=indices
    )
    is_intersecting[indices[rows]] = True
    is_intersecting[other_indices] = True
    return is_intersecting


def move_without_intersections(
    mesh: Mesh,
    targets: np.ndarray,
    averaging: sparse.csr_array,
    find_blocked_faces: Callable[[Mesh], np.ndarray] | None = None,
) -> Mesh:
    """Move vertices to their targets, but only part of the way where faces would intersect.

    Args:
        mesh: A mesh without self-intersections.
        targets: ``(V, 3)``.
        averaging: The mean over each vertex's neighbors, ``(V, V)``, which spreads the reductions.
        find_blocked_faces: Marks further faces of a moved mesh, ``(F,)``, that must move less.

    Returns:
        A mesh without self-intersections, in float32. In the worst case it is ``mesh``.
    """
    moves = targets - mesh.vertices
    fractions = moves.any(1).astype(np.float32)
    is_moved = fractions > 0
    while True:
        vertices = (mesh.vertices + fractions[:, None] * moves).astype(np.float32)
        result = Mesh(vertices, mesh.faces)
        reductions = np.zeros(len(vertices), np.float32)
        faces = mesh.faces[_select_folded_faces(result, is_moved)]
        reductions[faces[find_intersecting_faces(Mesh(vertices, faces), is_moved)]] = 1
        if find_blocked_faces is not None:
            reductions[mesh.faces[find_blocked_faces(result)]] = 1
        if not (reductions * fractions).any():
            return result
        for _ in range(2):
            reductions = np.maximum(reductions, averaging @ reductions)
        is_moved = reductions * fractions > 0
        fractions *= 1 - _MOVE_REDUCTION * reductions
        fractions[fractions < _MIN_MOVE_FRACTION] = 0
