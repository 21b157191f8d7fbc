"""Farthest point sampling that updates only the tiles that a new sample can affect.

Each child of a node stores its farthest point: the squared distance from that point to the nearest
sample, and its index. A new sample skips every child whose box is at least that far away.
"""

from typing import Any

import numpy as np

from pointmend.ops.backends.numba.jit import jit_inline, jit_kernel, jit_task
from pointmend.ops.backends.numba.kdtree import (
    NO_INDEX,
    TILE_STRIDE,
    Tree,
    TreeBatch,
    count_vectors,
    get_tree,
    read_point,
)
from pointmend.ops.backends.numba.simd import (
    LANES,
    find_first_set,
    full_like,
    lane_indices,
    load,
    minimum,
    reduce_max,
    reduce_min,
    store,
    to_bitmask,
    where,
)
from pointmend.ops.backends.numba.thread_pool import ThreadPool, make_parallel_loop
from pointmend.ops.backends.numba.traversal import (
    Coordinates,
    compute_child_distances,
    compute_squared_distance,
    load_vectors,
)

_SELECTED = -1  # replaces the distance of a sampled or padded point


@jit_inline
def _find_farthest(distances: Any, indices: Any) -> tuple[Any, int]:
    """Reduce two vectors to the largest distance, and the lowest index that has it."""
    distance = reduce_max(distances)
    return distance, reduce_min(where(distances == distance, indices, NO_INDEX))


@jit_inline
def _initialize_distances(distances: np.ndarray, indices: np.ndarray, size: int) -> None:
    """Set the distances of valid indices to infinity, and exclude the padding."""
    for offset in range(0, len(distances), LANES):
        is_valid = load(indices, offset) < size
        store(distances, offset, where(is_valid, full_like(distances, np.inf), _SELECTED))


@jit_inline
def _update_tile(
    tree: Tree, distances: np.ndarray, tile: int, sample: int, point: Coordinates
) -> tuple[Any, int]:
    """Lower a tile's distances for a new sample at ``point``, and return its farthest point."""
    indices = load(tree.indices, tile * LANES)
    updated = compute_squared_distance(load_vectors(tree.tiles, tile * TILE_STRIDE), point)
    updated = minimum(updated, load(distances, tile * LANES))
    updated = where(indices == sample, _SELECTED, updated)
    store(distances, tile * LANES, updated)
    return _find_farthest(updated, indices)


@jit_inline
def _add_sample(
    tree: Tree,
    sample: int,
    distances: np.ndarray,
    max_distances: np.ndarray,
    farthest_indices: np.ndarray,
    stack: np.ndarray,
) -> int:
    """Update the tree depth-first for a new sample, and return the next sample."""
    point = read_point(tree.cloud, sample)
    root_level = tree.level_count - 1
    level = root_level
    node = 0
    is_first_visit = True
    while True:
        row = (tree.level_starts[np.uintp(level)] + node) * LANES
        if is_first_visit:
            box_distances = compute_child_distances(tree, row // LANES, point)
            is_near = box_distances < load(max_distances, row)
            pending_lanes = to_bitmask(is_near | (load(farthest_indices, row) == sample))
        else:
            pending_lanes = stack[np.uintp(level)]
        if level > 0 and pending_lanes:
            stack[np.uintp(level)] = pending_lanes & (pending_lanes - 1)
            level -= 1
            node = node * LANES + find_first_set(pending_lanes)
            is_first_visit = True
            continue
        node_distances = load(max_distances, row)
        node_indices = load(farthest_indices, row)
        while pending_lanes:
            lane = find_first_set(pending_lanes)
            pending_lanes &= pending_lanes - 1
            distance, index = _update_tile(tree, distances, node * LANES + lane, sample, point)
            node_distances = where(lane_indices() == lane, distance, node_distances)
            node_indices = where(lane_indices() == lane, index, node_indices)
        store(max_distances, row, node_distances)
        store(farthest_indices, row, node_indices)
        distance, index = _find_farthest(node_distances, node_indices)
        if level == root_level:
            return index
        is_own_lane = lane_indices() == node % LANES
        level += 1
        node //= LANES
        is_first_visit = False
        row = (tree.level_starts[np.uintp(level)] + node) * LANES
        store(max_distances, row, where(is_own_lane, distance, load(max_distances, row)))
        store(farthest_indices, row, where(is_own_lane, index, load(farthest_indices, row)))


@jit_task
def _sample_cloud(cloud_index: int, trees: TreeBatch, output: np.ndarray) -> None:
    """Write one cloud's row of ``output``, ``(B, n)``."""
    tree = get_tree(trees, cloud_index)
    samples = output[cloud_index]
    slot_count = (tree.level_starts[tree.level_count - 1] + 1) * LANES
    distances = np.empty(count_vectors(tree.size) * LANES, tree.cloud.dtype)
    max_distances = np.empty(slot_count, tree.cloud.dtype)
    farthest_indices = np.empty(slot_count, np.int32)
    stack = np.empty(tree.level_count, np.intp)  # each level's bitmask of children to visit
    _initialize_distances(distances, tree.indices, tree.size)
    _initialize_distances(max_distances, tree.min_indices, tree.size)
    for offset in range(0, slot_count, LANES):
        store(farthest_indices, offset, load(tree.min_indices, offset))

    sample = np.intp(0)
    for step in range(min(len(samples), tree.size)):
        samples[step] = sample
        sample = _add_sample(tree, sample, distances, max_distances, farthest_indices, stack)
    for step in range(tree.size, len(samples)):
        samples[step] = samples[step - tree.size]


_sample_cloud_loop = make_parallel_loop(_sample_cloud)


@jit_kernel
def sample_farthest(thread_pool: ThreadPool, trees: TreeBatch, output: np.ndarray) -> None:
    """Sample each cloud of a batch.

    Args:
        thread_pool: From ``get_thread_pool``.
        trees: The trees of the clouds.
        output: Output for the samples' indices, ``(B, n)``.
    """
    _sample_cloud_loop(thread_pool, len(output), (trees, output))
