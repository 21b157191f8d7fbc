"""A k-d tree laid out for SIMD instructions.

Median splits divide a cloud into tiles of 16 points. Sixteen consecutive tiles form a node, sixteen
consecutive nodes form their parent, and so on, so the tree needs no pointers. Child c of node n has
the slot ``16 n + c``, and tile t has the slot t. Splits are stable, so indices increase within a
tile, which breaks ties at no cost.
"""

from typing import Any, NamedTuple

import numpy as np

from pointmend.ops.backends import COORDINATE_LIMIT
from pointmend.ops.backends.numba.jit import jit_inline, jit_kernel, jit_task
from pointmend.ops.backends.numba.partition import partition_points
from pointmend.ops.backends.numba.simd import (
    LANES,
    full_like,
    load,
    reduce_max,
    reduce_min,
    store,
)
from pointmend.ops.backends.numba.thread_pool import ThreadPool, make_parallel_loop

NO_INDEX = np.iinfo(np.int32).max
TILE_STRIDE = 3 * LANES  # array elements per tile
NODE_STRIDE = 6 * LANES  # array elements per node
_MAX_LEVELS = 8  # 16 ** 9 points
_MAX_SPLIT_DEPTH = 4 * _MAX_LEVELS  # a level takes four binary splits
_MAX_SUBTREES = 8
_MIN_SUBTREE_POINTS = 1024


class Tree(NamedTuple):
    """The k-d tree of one cloud. All arrays but ``cloud`` are flattened.

    The last tile is padded with copies of the last point, whose indices continue from ``size``.
    """

    cloud: np.ndarray  # (N, 3), of which the first ``size`` rows are valid
    tiles: np.ndarray  # (tiles, 3, 16): x, y and z rows
    indices: np.ndarray  # (tiles, 16): each point's index in the cloud
    boxes: np.ndarray  # (nodes, 6, 16): the minimum x, y, z and maximum x, y, z of each child
    min_indices: np.ndarray  # (nodes, 16): the lowest point index under each child
    level_starts: np.ndarray  # (levels,): each level's first node; level 0 holds the tiles' boxes
    level_count: int
    size: int


class TreeBatch(NamedTuple):
    """The trees of a batch: each field of ``Tree`` with a leading batch axis."""

    clouds: np.ndarray
    tiles: np.ndarray
    indices: np.ndarray
    boxes: np.ndarray
    min_indices: np.ndarray
    level_starts: np.ndarray
    level_counts: np.ndarray
    sizes: np.ndarray


@jit_task
def get_tree(trees: TreeBatch, cloud_index: int) -> Tree:
    """Return a view of one tree of a batch."""
    return Tree(
        trees.clouds[cloud_index],
        trees.tiles[cloud_index],
        trees.indices[cloud_index],
        trees.boxes[cloud_index],
        trees.min_indices[cloud_index],
        trees.level_starts[cloud_index],
        trees.level_counts[cloud_index],
        trees.sizes[cloud_index],
    )


@jit_inline
def count_vectors(count: int) -> int:
    """Count the tiles that hold ``count`` points, or the nodes that hold ``count`` children."""
    return (count + LANES - 1) // LANES


@jit_inline
def get_box_offset(slot: int) -> int:
    """Return the offset in ``Tree.boxes`` of a child's minimum x."""
    return slot // LANES * NODE_STRIDE + slot % LANES


@jit_inline
def clamp_coordinate(value: Any) -> Any:
    """Clamp a scalar to ``COORDINATE_LIMIT``. NaN becomes the upper limit."""
    limit = type(value)(COORDINATE_LIMIT)
    value = value if value < limit else limit
    return value if value > -limit else -limit


@jit_inline
def read_point(cloud: np.ndarray, index: int) -> tuple[Any, Any, Any]:
    """Read the clamped x, y and z of one point of ``cloud``, ``(N, 3)``."""
    return (
        clamp_coordinate(cloud[index, 0]),
        clamp_coordinate(cloud[index, 1]),
        clamp_coordinate(cloud[index, 2]),
    )


@jit_inline
def _count_left_tiles(tile_count: int) -> int:
    """Count the tiles on the left of a split: about half, rounded to complete nodes."""
    unit = 1
    while unit * LANES < tile_count:
        unit *= LANES
    return (tile_count + unit - 1) // unit // 2 * unit


@jit_inline
def _fit_boxes(tree: Tree) -> None:
    """Fill ``boxes`` and ``min_indices`` from the tiles upward."""
    _, tiles, indices, boxes, min_indices, level_starts, level_count, size = tree
    for node in range(level_starts[level_count - 1] + 1):
        # A missing child has an inverted box, which is infinitely far from everything.
        for row in range(6):
            corner = full_like(boxes, np.inf if row < 3 else -np.inf)
            store(boxes, node * NODE_STRIDE + row * LANES, corner)
        store(min_indices, node * LANES, full_like(min_indices, NO_INDEX))
    for tile in range(count_vectors(size)):
        box = get_box_offset(tile)
        for min_row in range(0, TILE_STRIDE, LANES):
            coordinates = load(tiles, tile * TILE_STRIDE + min_row)
            boxes[box + min_row] = reduce_min(coordinates)
            boxes[box + min_row + TILE_STRIDE] = reduce_max(coordinates)
        min_indices[tile] = indices[tile * LANES]
    for level in range(1, level_count):
        for node in range(level_starts[level - 1], level_starts[level]):
            slot = level_starts[level] * LANES + node - level_starts[level - 1]
            box = get_box_offset(slot)
            for min_row in range(0, TILE_STRIDE, LANES):
                max_row = min_row + TILE_STRIDE
                boxes[box + min_row] = reduce_min(load(boxes, node * NODE_STRIDE + min_row))
                boxes[box + max_row] = reduce_max(load(boxes, node * NODE_STRIDE + max_row))
            min_indices[slot] = reduce_min(load(min_indices, node * LANES))


@jit_task
def _build_subtree(
    task_index: int,
    trees: TreeBatch,
    subtree_count: int,
    second_trees: TreeBatch,
    second_subtree_count: int,
) -> None:
    """Fill the tiles of one subtree of one tree, in O(N log N) time and O(N) memory.

    Each subtree repeats the splits above it, which is cheaper than waiting for them.
    """
    if task_index >= len(trees.sizes) * subtree_count:
        task_index -= len(trees.sizes) * subtree_count
        trees = second_trees
        subtree_count = second_subtree_count
    tree = get_tree(trees, task_index // subtree_count)
    subtree = task_index % subtree_count
    cloud = tree.cloud
    padded_size = count_vectors(tree.size) * LANES
    # Splits copy between two buffers, each with spare elements at its end.
    buffer_size = padded_size + 3 * LANES
    coordinates = np.empty((4, 2 * buffer_size), cloud.dtype)
    indices = np.empty(2 * buffer_size, np.int32)
    for index in range(padded_size):
        for axis in range(3):
            value = cloud[np.uintp(min(index, tree.size - 1)), axis]
            coordinates[axis, np.uintp(index)] = clamp_coordinate(value)
        indices[np.uintp(index)] = index

    stack = np.empty((_MAX_SPLIT_DEPTH, 3), np.intp)  # the right halves that are not yet split
    depth = 0
    first_tile = 0
    tile_count = padded_size // LANES
    buffer_start = 0
    while True:
        while tile_count > 1:
            left_count = _count_left_tiles(tile_count)
            source = first_tile * LANES + buffer_start
            buffer_start = buffer_size - buffer_start
            target = first_tile * LANES + buffer_start
            partition_points(
                coordinates, indices, source, target, tile_count * LANES, left_count * LANES
            )
            if subtree_count > 1:  # another task builds the other half
                if subtree % 2:
                    first_tile += left_count
                    tile_count -= left_count
                else:
                    tile_count = left_count
                subtree //= 2
                subtree_count //= 2
                continue
            stack[depth, 0] = first_tile + left_count
            stack[depth, 1] = tile_count - left_count
            stack[depth, 2] = buffer_start
            depth += 1
            tile_count = left_count
        source = first_tile * LANES + buffer_start
        for axis in range(3):
            row = load(coordinates, axis * coordinates.shape[1] + source)
            store(tree.tiles, first_tile * TILE_STRIDE + axis * LANES, row)
        store(tree.indices, first_tile * LANES, load(indices, source))
        if depth == 0:
            break
        depth -= 1
        first_tile = stack[depth, 0]
        tile_count = stack[depth, 1]
        buffer_start = stack[depth, 2]


@jit_task
def _build_boxes(task_index: int, trees: TreeBatch, second_trees: TreeBatch) -> None:
    """Fit the boxes of one tree of either batch."""
    if task_index >= len(trees.sizes):
        task_index -= len(trees.sizes)
        trees = second_trees
    _fit_boxes(get_tree(trees, task_index))


_build_subtree_loop = make_parallel_loop(_build_subtree)
_build_boxes_loop = make_parallel_loop(_build_boxes)


@jit_inline
def _count_subtrees(size: int, points_per_thread: float) -> int:
    """Divide a cloud that would keep one thread busy for long into 2, 4 or 8 subtrees."""
    subtree_size = max(1.5 * points_per_thread, _MIN_SUBTREE_POINTS)
    subtree_count = 1
    while subtree_count < _MAX_SUBTREES and size > subtree_count * subtree_size:
        subtree_count *= 2
    return subtree_count


@jit_task
def _allocate_trees(clouds: np.ndarray, sizes: np.ndarray) -> TreeBatch:
    """Lay out the levels for ``clouds``, ``(B, N, 3)``, and leave the other arrays unset."""
    batch_size = len(sizes)
    level_starts = np.empty((batch_size, _MAX_LEVELS), np.intp)
    level_counts = np.empty(batch_size, np.intp)
    max_node_count = 0
    for cloud_index in range(batch_size):
        level = 0
        node_count = 0
        level_size = count_vectors(sizes[cloud_index])
        while level == 0 or level_size > 1:
            level_starts[cloud_index, level] = node_count
            level_size = count_vectors(level_size)
            node_count += level_size
            level += 1
        level_counts[cloud_index] = level
        max_node_count = max(max_node_count, node_count)
    max_tile_count = count_vectors(clouds.shape[1])
    tiles = np.empty((batch_size, max_tile_count * TILE_STRIDE), clouds.dtype)
    indices = np.empty((batch_size, max_tile_count * LANES), np.int32)
    boxes = np.empty((batch_size, max_node_count * NODE_STRIDE), clouds.dtype)
    min_indices = np.empty((batch_size, max_node_count * LANES), np.int32)
    return TreeBatch(clouds, tiles, indices, boxes, min_indices, level_starts, level_counts, sizes)


@jit_kernel
def build_trees(
    thread_pool: ThreadPool, a: np.ndarray, a_sizes: np.ndarray, b: np.ndarray, b_sizes: np.ndarray
) -> tuple[TreeBatch, TreeBatch]:
    """Build the trees of two batches in one parallel loop.

    Args:
        thread_pool: From ``get_thread_pool``.
        a: ``(B, N, 3)``.
        a_sizes: Point counts of at least 1, ``(B,)``.
        b: ``(B', M, 3)``. B' may be 0.
        b_sizes: Point counts of at least 1, ``(B',)``.

    Returns:
        The trees of ``a`` and of ``b``.
    """
    a_trees = _allocate_trees(a, a_sizes)
    b_trees = _allocate_trees(b, b_sizes)
    points_per_thread = (len(a) * a.shape[1] + len(b) * b.shape[1]) / thread_pool[1]
    a_subtrees = _count_subtrees(a.shape[1], points_per_thread)
    b_subtrees = _count_subtrees(b.shape[1], points_per_thread)
    task_count = len(a) * a_subtrees + len(b) * b_subtrees
    _build_subtree_loop(thread_pool, task_count, (a_trees, a_subtrees, b_trees, b_subtrees))
    _build_boxes_loop(thread_pool, len(a) + len(b), (a_trees, b_trees))
    return a_trees, b_trees
