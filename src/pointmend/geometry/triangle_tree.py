"""A search tree of triangles, for finding those that touch other triangles."""

import numpy as np

from pointmend.ops.backends.triangles import RankedTriangles
from pointmend.ops.dispatch import run_on_cpu

_MORTON_BITS = 10
_SPREAD_BITS = np.sum(
    [(np.arange(2**_MORTON_BITS) >> bit & 1) << 3 * bit for bit in range(_MORTON_BITS)], 0
)


class TriangleTree:
    """A bounding volume hierarchy: a complete binary tree over triangles in Morton order.

    Args:
        triangles: Corner positions, ``(T, 3, 3)``.
        ranks: An integer for each triangle, ``(T,)``, for ``find_touching_pairs``.
    """

    def __init__(self, triangles: np.ndarray, ranks: np.ndarray | None = None) -> None:
        bounds = _compute_bounds(triangles)
        self._order = _sort_by_morton_code(bounds)
        leaf_count = 2 ** max(len(triangles).bit_length(), 1)
        nodes = np.full((2 * leaf_count, 6), np.inf, np.float32)
        nodes[leaf_count : leaf_count + len(triangles)] = bounds.take(self._order, 0)
        while leaf_count > 1:
            children = nodes[leaf_count : 2 * leaf_count]
            np.minimum(children[::2], children[1::2], out=nodes[leaf_count // 2 : leaf_count])
            leaf_count //= 2
        self._tree = RankedTriangles(
            triangles.take(self._order, 0).astype(float, copy=False),
            np.zeros(len(triangles), np.intp) if ranks is None else ranks[self._order],
            nodes,
        )

    def find_touching_pairs(
        self,
        queries: np.ndarray,
        gap: float,
        adjacent_gap: float = 0,
        ranks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the pairs of a query and a triangle of the tree that no plane separates.

        Two triangles with a common corner position are first shrunk by 1%, so that they touch only
        if they cross or overlap.

        Args:
            queries: Corner positions, ``(Q, 3, 3)``.
            gap: The least separation of triangles that do not touch.
            adjacent_gap: The same, for shrunk triangles. It is at most ``gap``.
            ranks: ``(Q,)``. If given, a query skips the triangles whose rank is not higher, so
                that a search within one set tests each pair once.

        Returns:
            The index of each pair's query and of its triangle, each ``(P,)``, in no fixed order.
        """
        ranked_queries = RankedTriangles(
            np.ascontiguousarray(queries, float),
            np.full(len(queries), -1, np.intp) if ranks is None else ranks,
            _compute_bounds(queries) - np.float32(gap),
        )
        query_indices, leaves = run_on_cpu(
            "find_touching_triangles", ranked_queries, self._tree, float(gap), float(adjacent_gap)
        )
        return query_indices, self._order[leaves]


def _compute_bounds(triangles: np.ndarray) -> np.ndarray:
    """Return each triangle's minima and negated maxima, ``(T, 6)`` float32."""
    a, b, c = np.ascontiguousarray(triangles.swapaxes(0, 1), np.float32)
    return np.hstack([np.minimum(np.minimum(a, b), c), -np.maximum(np.maximum(a, b), c)])


def _sort_by_morton_code(bounds: np.ndarray) -> np.ndarray:
    """Return the order, ``(T,)``, of the centers of ``bounds`` along a space-filling curve."""
    centers = np.ascontiguousarray((bounds[:, :3] - bounds[:, 3:]).T)
    centers -= centers.min(1, keepdims=True, initial=np.inf)
    cells = (centers / (centers.max(initial=0) or 1) * (2**_MORTON_BITS - 1)).astype(np.intp)
    return np.argsort((1, 2, 4) @ _SPREAD_BITS[cells])
