"""The search for touching triangles: a descent of a box tree, then separating axes."""

from typing import Any

import numpy as np

from pointmend.ops.backends import ADJACENT_TRIANGLE_SCALE
from pointmend.ops.backends.numba.jit import jit_inline, jit_kernel, jit_task
from pointmend.ops.backends.numba.thread_pool import (
    ThreadPool,
    count_tasks,
    get_task_range,
    get_thread_pool,
    make_parallel_loop,
)
from pointmend.ops.backends.triangles import RankedTriangles

type _Vector = tuple[float, float, float]
type _Triangle = tuple[_Vector, _Vector, _Vector]

_QUERIES_PER_TASK = 1024


@jit_inline
def _combine(first: _Vector, factor: float, second: _Vector) -> _Vector:
    """Return ``first + factor * second``."""
    x, y, z = second
    return first[0] + factor * x, first[1] + factor * y, first[2] + factor * z


@jit_inline
def _dot(first: _Vector, second: _Vector) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@jit_inline
def _cross(first: _Vector, second: _Vector) -> _Vector:
    x, y, z = first
    u, v, w = second
    return y * w - z * v, z * u - x * w, x * v - y * u


@jit_inline
def _load_triangle(corners: np.ndarray, index: int) -> _Triangle:
    return (
        (corners[index, 0, 0], corners[index, 0, 1], corners[index, 0, 2]),
        (corners[index, 1, 0], corners[index, 1, 1], corners[index, 1, 2]),
        (corners[index, 2, 0], corners[index, 2, 1], corners[index, 2, 2]),
    )


@jit_inline
def _sum_corners(triangle: _Triangle) -> _Vector:
    return _combine(_combine(triangle[0], 1.0, triangle[1]), 1.0, triangle[2])


@jit_inline
def _compute_edges(triangle: _Triangle) -> _Triangle:
    a, b, c = triangle
    return _combine(a, -1.0, b), _combine(b, -1.0, c), _combine(c, -1.0, a)


@jit_inline
def _shrink_corner(corner: _Vector, corner_sum: _Vector) -> _Vector:
    return _combine(corner, ADJACENT_TRIANGLE_SCALE - 1, _combine(corner, -1 / 3, corner_sum))


@jit_inline
def _shrink_triangle(triangle: _Triangle) -> _Triangle:
    a, b, c = triangle
    total = _sum_corners(triangle)
    return _shrink_corner(a, total), _shrink_corner(b, total), _shrink_corner(c, total)


@jit_inline
def _project_triangle(triangle: _Triangle, axis: _Vector) -> tuple[float, float]:
    a, b, c = _dot(triangle[0], axis), _dot(triangle[1], axis), _dot(triangle[2], axis)
    return min(a, b, c), max(a, b, c)


@jit_inline
def _is_separating(axis: _Vector, first: _Triangle, second: _Triangle, gap: float) -> bool:
    first_start, first_end = _project_triangle(first, axis)
    second_start, second_end = _project_triangle(second, axis)
    distance = max(first_start - second_end, second_start - first_end)
    return distance > 0 and distance * distance > gap * gap * _dot(axis, axis)


@jit_inline
def _are_touching(first: _Triangle, second: _Triangle, gap: float, adjacent_gap: float) -> bool:
    """Test the axes of ``backends.triangles``."""
    for a in first:
        if a == second[0] or a == second[1] or a == second[2]:
            first = _shrink_triangle(first)
            second = _shrink_triangle(second)
            gap = adjacent_gap
            break
    offset = _combine(_sum_corners(first), -1.0, _sum_corners(second))
    if _is_separating(offset, first, second, gap):
        return False
    first_edges = _compute_edges(first)
    second_edges = _compute_edges(second)
    for edges in (first_edges, second_edges):
        normal = _cross(edges[0], edges[1])
        for axis in (
            normal,
            _cross(normal, edges[0]),
            _cross(normal, edges[1]),
            _cross(normal, edges[2]),
        ):
            if _is_separating(axis, first, second, gap):
                return False
    for first_edge in first_edges:
        for second_edge in second_edges:
            if _is_separating(_cross(first_edge, second_edge), first, second, gap):
                return False
    return True


@jit_inline
def _are_overlapping(tree_bounds: np.ndarray, node: int, bounds: np.ndarray, index: int) -> bool:
    is_overlapping = True
    for axis in range(3):
        is_overlapping &= tree_bounds[np.uintp(node), axis] <= -bounds[np.uintp(index), axis + 3]
        is_overlapping &= tree_bounds[np.uintp(node), axis + 3] <= -bounds[np.uintp(index), axis]
    return is_overlapping


@jit_task
def _search_task(
    task_index: int,
    queries: RankedTriangles,
    tree: RankedTriangles,
    gaps: tuple[float, float],
    selected: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    output: np.ndarray,
) -> None:
    """Count the triangles that touch each selected query. Store them unless ``output`` is empty."""
    tree_bounds = tree.bounds
    query_bounds = queries.bounds
    leaf_count = len(tree_bounds) // 2
    for row in get_task_range(task_index, len(selected), _QUERIES_PER_TASK):
        index = selected[row]
        query = _load_triangle(queries.corners, index)
        count = 0
        node = 1
        while True:
            if _are_overlapping(tree_bounds, node, query_bounds, index):
                if node < leaf_count:
                    node *= 2
                    continue
                leaf = node - leaf_count
                if queries.ranks[index] < tree.ranks[leaf] and _are_touching(
                    query, _load_triangle(tree.corners, leaf), gaps[0], gaps[1]
                ):
                    if len(output):
                        output[starts[row] + count] = leaf
                    count += 1
            while node & 1:  # climb to the next subtree on the right
                node >>= 1
            if node == 0:
                break
            node += 1
        counts[row] = count


_run_search_tasks = make_parallel_loop(_search_task)


@jit_kernel
def _search_tree(thread_pool: ThreadPool, query_count: int, task_arguments: Any) -> None:
    _run_search_tasks(thread_pool, count_tasks(query_count, _QUERIES_PER_TASK), task_arguments)


def find_touching_triangles(
    queries: RankedTriangles, tree: RankedTriangles, gap: float, adjacent_gap: float
) -> np.ndarray:
    """Implement ``TriangleTree.find_touching_pairs``, and return the pairs as ``(2, P)``."""
    thread_pool = get_thread_pool()
    inputs = (queries, tree, (gap, adjacent_gap))
    selected = np.arange(len(queries.corners))
    counts = np.empty_like(selected)
    _search_tree(thread_pool, len(selected), (*inputs, selected, counts, counts[:0], counts[:0]))
    # Few queries have a pair, so searching those again is cheap.
    selected = np.flatnonzero(counts)
    counts = counts[selected]
    output = np.empty(counts.sum(), np.intp)
    starts = counts.cumsum() - counts
    _search_tree(thread_pool, len(selected), (*inputs, selected, counts, starts, output))
    return np.stack([selected.repeat(counts), output])
