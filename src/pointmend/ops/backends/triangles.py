"""The search for touching triangles in NumPy, which the numba kernel must match."""

from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from pointmend.ops.backends import ADJACENT_TRIANGLE_SCALE

_BATCH_SIZE = 2**15
_NEXT_CORNERS = (1, 2, 0, 4, 5, 3)  # an edge has the index of the corner at which it starts
_NORMAL_EDGES = ((0, 1), (3, 4))
_AXIS_EDGES = (
    (),
    *_NORMAL_EDGES,
    *((*_NORMAL_EDGES[edge // 3], edge) for edge in range(6)),  # in the plane of a triangle
    *product(range(3), range(3, 6)),
)


class RankedTriangles(NamedTuple):
    """One side of a search. A query is tested only against triangles of a higher rank.

    Attributes:
        corners: ``(T, 3, 3)`` float64.
        ranks: ``(T,)``.
        bounds: Minima and negated maxima in float32. For queries, ``(T, 6)``. For the searched
            triangles, a complete binary tree, ``(2 * L, 6)``: the root is row 1, the children of
            row i are 2i and 2i + 1, and triangle t is row L + t.
    """

    corners: np.ndarray
    ranks: np.ndarray
    bounds: np.ndarray


def find_touching_triangles(
    queries: RankedTriangles, tree: RankedTriangles, gap: float, adjacent_gap: float
) -> np.ndarray:
    """Implement ``TriangleTree.find_touching_pairs``, and return the pairs as ``(2, P)``."""
    leaf_count = len(tree.bounds) // 2
    node_bounds = np.ascontiguousarray(tree.bounds.T)
    limits = np.ascontiguousarray(-np.roll(queries.bounds.T, 3, 0))
    tables = [np.ascontiguousarray(side.corners.transpose(1, 2, 0)) for side in (queries, tree)]
    results = [np.empty((2, 0), np.intp)]
    # Depth first, so that many overlapping boxes take bounded memory.
    stack = [(np.arange(len(queries.corners)), np.ones(len(queries.corners), np.intp))]
    while stack:
        indices, nodes = stack.pop()
        if len(nodes) > _BATCH_SIZE:
            stack += zip(np.array_split(indices, 2), np.array_split(nodes, 2), strict=True)
        elif len(nodes) and nodes[0] >= leaf_count:
            pairs = np.stack([indices, nodes - leaf_count])
            pairs = pairs.compress(queries.ranks[indices] < tree.ranks[pairs[1]], 1)
            corners = np.concatenate([tables[side].take(pairs[side], 2) for side in range(2)])
            results.append(pairs[:, _select_touching_pairs(corners, gap, adjacent_gap)])
        elif len(nodes):
            children = np.stack([2 * nodes, 2 * nodes + 1])
            is_near = np.ones(children.shape, bool)
            for bounds, query_limits in zip(node_bounds, limits, strict=True):
                is_near &= bounds.take(children) <= query_limits.take(indices)
            rows = np.flatnonzero(is_near)
            stack.append((indices.take(rows, mode="wrap"), children.take(rows)))
    return np.concatenate(results, 1)


def compute_cross_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cross products of the columns of two ``(3, P)`` arrays."""
    return np.stack(
        [first[j] * second[k] - first[k] * second[j] for j, k in ((1, 2), (2, 0), (0, 1))]
    )


def _compute_axes(corners: np.ndarray, edges: tuple[int, ...]) -> np.ndarray:
    """Return the repeated cross product, ``(3, P)``, of some ``edges`` of triangle pairs."""
    if not edges:  # the offset between the centers, which separates most pairs
        return corners[:3].sum(0) - corners[3:].sum(0)
    vectors = (corners[edge] - corners[_NEXT_CORNERS[edge]] for edge in edges)
    return reduce(compute_cross_products, vectors)


def _select_touching_pairs(corners: np.ndarray, gap: float, adjacent_gap: float) -> np.ndarray:
    """Return the indices of the pairs, ``(6, 3, P)``, that no axis separates."""
    is_adjacent = (corners[:3, None] == corners[3:]).all(2).any((0, 1))
    gaps = np.where(is_adjacent, adjacent_gap, gap)
    triangles = corners.reshape(2, 3, 3, -1)
    triangles += (
        (1 - ADJACENT_TRIANGLE_SCALE) * is_adjacent * (triangles.mean(1, keepdims=True) - triangles)
    )
    indices = np.arange(corners.shape[2])
    for edges in _AXIS_EDGES:
        axes = _compute_axes(corners, edges)
        extents = np.einsum("kjp,jp->kp", corners, axes).reshape(2, 3, -1)
        distances = (extents.min(1) - extents.max(1)[::-1]).max(0)
        remaining = np.flatnonzero(distances <= gaps[indices] * np.linalg.norm(axes, axis=0))
        indices = indices[remaining]
        corners = corners.take(remaining, 2)
    return indices
