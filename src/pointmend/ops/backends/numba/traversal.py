"""Distances between vectors of points and boxes, and the tree traversal that all searches share.

A tile of 16 queries traverses the tree together, one query in each lane. Rounding is monotonic, so
the distance to a box never exceeds the computed distance to a point inside it: pruning is exact.
"""

from typing import Any

import numpy as np

from pointmend.ops.backends.numba.jit import jit_inline
from pointmend.ops.backends.numba.kdtree import NODE_STRIDE, TILE_STRIDE, Tree, get_box_offset
from pointmend.ops.backends.numba.simd import (
    LANES,
    find_first_set,
    full_like,
    lane_indices,
    load,
    maximum,
    reduce_max,
    reduce_min,
    store,
    to_bitmask,
    where,
)

Coordinates = tuple[Any, Any, Any]  # x, y and z: three vectors or three scalars
Cursor = tuple[int, int]  # a traversal's level, and its node within that level


@jit_inline
def load_vectors(array: np.ndarray, offset: int) -> Coordinates:
    """Load three consecutive rows of 16: the coordinates of 16 points."""
    return load(array, offset), load(array, offset + LANES), load(array, offset + 2 * LANES)


@jit_inline
def load_scalars(array: np.ndarray, offset: int) -> Coordinates:
    """Load one lane of three consecutive rows: the coordinates of one point."""
    return (
        array[np.uintp(offset)],
        array[np.uintp(offset + LANES)],
        array[np.uintp(offset + 2 * LANES)],
    )


@jit_inline
def compute_squared_distance(points: Coordinates, point: Coordinates) -> Any:
    """Compute the squared distance from one or 16 ``points`` to one ``point``."""
    x = points[0] - point[0]
    y = points[1] - point[1]
    z = points[2] - point[2]
    return x * x + y * y + z * z


@jit_inline
def _compute_box_distances(
    lows: Coordinates, highs: Coordinates, low: Coordinates, high: Coordinates
) -> Any:
    """Compute the squared distances from 16 boxes to one box. A point is a degenerate box."""
    x = maximum(maximum(lows[0] - high[0], full_like(lows[0], low[0]) - highs[0]), 0)
    y = maximum(maximum(lows[1] - high[1], full_like(lows[1], low[1]) - highs[1]), 0)
    z = maximum(maximum(lows[2] - high[2], full_like(lows[2], low[2]) - highs[2]), 0)
    return x * x + y * y + z * z


@jit_inline
def _load_box(tree: Tree, slot: int) -> tuple[Coordinates, Coordinates]:
    """Load the minimum and maximum corners of one child."""
    offset = get_box_offset(slot)
    return load_scalars(tree.boxes, offset), load_scalars(tree.boxes, offset + 3 * LANES)


@jit_inline
def _load_child_boxes(tree: Tree, node: int) -> tuple[Coordinates, Coordinates]:
    """Load the minimum and maximum corners of all 16 children of a node."""
    offset = node * NODE_STRIDE
    return load_vectors(tree.boxes, offset), load_vectors(tree.boxes, offset + 3 * LANES)


@jit_inline
def compute_child_distances(tree: Tree, node: int, point: Coordinates) -> Any:
    """Compute the squared distances from ``point`` to the boxes of a node's 16 children."""
    lows, highs = _load_child_boxes(tree, node)
    return _compute_box_distances(lows, highs, point, point)


@jit_inline
def _compute_child_priorities(tree: Tree, node: int, queries: Tree, query_tile: int) -> Any:
    """Compute each child's squared distance to the box of the query tile.

    Children that touch the box get a negative value instead, lowest for the nearest center, because
    tight bounds at the start prune more.
    """
    low, high = _load_box(queries, query_tile)
    lows, highs = _load_child_boxes(tree, node)
    distances = _compute_box_distances(lows, highs, low, high)
    center_distances = compute_squared_distance(
        (lows[0] + highs[0], lows[1] + highs[1], lows[2] + highs[2]),
        (low[0] + high[0], low[1] + high[1], low[2] + high[2]),
    )
    return where(distances == 0, full_like(distances, -1) / (center_distances + 1e-30), distances)


@jit_inline
def is_nearer(distance: Any, index: Any, other_distance: Any, other_index: Any) -> Any:
    """Compare neighbors in each lane: by distance, and then by index."""
    return (distance < other_distance) | ((distance == other_distance) & (other_index > index))


@jit_inline
def start_traversal(tree: Tree, priorities: np.ndarray, queries: Tree, query_tile: int) -> Cursor:
    """Start a traversal at the root.

    Args:
        tree: The tree to search.
        priorities: The traversal's stack, ``(levels * 16,)``. Visited children hold infinity.
        queries: The tree of the queries.
        query_tile: The tile of ``queries`` that searches.

    Returns:
        The cursor for ``find_next_tile``.
    """
    root_level = tree.level_count - 1
    root = tree.level_starts[root_level]
    root_priorities = _compute_child_priorities(tree, root, queries, query_tile)
    store(priorities, root_level * LANES, root_priorities)
    return root_level, 0


@jit_inline
def find_next_tile(
    tree: Tree,
    priorities: np.ndarray,
    cursor: Cursor,
    queries: Tree,
    query_tile: int,
    bound: Any,
    bound_index: Any,
    index_limit: Any,
) -> tuple[int, Cursor]:
    """Find the next tile, nearest boxes first, that may improve the result of some query.

    Args:
        tree: The tree to search.
        priorities: As for ``start_traversal``.
        cursor: From ``start_traversal`` or from the previous call.
        queries: The tree of the queries.
        query_tile: The tile of ``queries`` that searches.
        bound: For each query, the squared distance that a point must be nearer than.
        bound_index: For each query, the index that a point at exactly ``bound`` must be below.
        index_limit: For each query, the index that every point must be below.

    Returns:
        The tile, or -1 if none remains, and the cursor for the next call.
    """
    level, node = cursor
    max_bound = reduce_max(bound)
    while True:
        child_priorities = load(priorities, level * LANES)
        priority = reduce_min(child_priorities)
        if priority > max_bound or priority == np.inf:
            level += 1
            node //= LANES
            if level == tree.level_count:
                return -1, (level, node)
            continue
        lane = find_first_set(to_bitmask(child_priorities == priority))
        store(priorities, level * LANES, where(lane_indices() == lane, np.inf, child_priorities))
        child = node * LANES + lane
        slot = tree.level_starts[np.uintp(level)] * LANES + child
        low, high = _load_box(tree, slot)
        query_points = load_vectors(queries.tiles, query_tile * TILE_STRIDE)
        distances = _compute_box_distances(query_points, query_points, low, high)
        min_index = tree.min_indices[np.uintp(slot)]
        may_improve = is_nearer(distances, min_index, bound, bound_index)
        if not to_bitmask(may_improve & (index_limit > min_index)):
            continue
        if level == 0:
            return child, (level, node)
        level -= 1
        node = child
        child_node = tree.level_starts[np.uintp(level)] + node
        child_priorities = _compute_child_priorities(tree, child_node, queries, query_tile)
        store(priorities, level * LANES, child_priorities)
