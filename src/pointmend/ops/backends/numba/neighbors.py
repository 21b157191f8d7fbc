"""Neighbor searches. A task processes consecutive query tiles of one cloud.

The results of a tile are kept as k rows of 16 lanes, so each lane holds one query's sorted list.
Distances are squared until they are written to the output.
"""

from typing import Any

import numpy as np

from pointmend.ops.backends import COORDINATE_LIMIT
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
    load,
    maximum,
    minimum,
    reduce_max,
    sqrt,
    store,
    to_bitmask,
    where,
)
from pointmend.ops.backends.numba.thread_pool import ThreadPool, count_tasks, make_parallel_loop
from pointmend.ops.backends.numba.traversal import (
    Coordinates,
    compute_squared_distance,
    find_next_tile,
    is_nearer,
    load_scalars,
    load_vectors,
    start_traversal,
)

_TASKS_PER_THREAD = 4
_MIN_TILES_PER_TASK = 8
_MAX_TILES_PER_TASK = 128
_SCAN_CHECK_INTERVAL = 32  # points between two checks of whether a linear scan still pays off


@jit_inline
def _count_tasks_per_cloud(thread_pool: ThreadPool, query_trees: TreeBatch) -> int:
    """Choose enough tasks to keep every thread busy, and no more, as each has a setup cost."""
    batch_size = max(len(query_trees.sizes), 1)
    tile_count = count_vectors(query_trees.clouds.shape[1])
    task_count = count_tasks(_TASKS_PER_THREAD * thread_pool[1], batch_size)
    task_count = max(task_count, tile_count // _MAX_TILES_PER_TASK)
    return min(task_count, count_tasks(tile_count, _MIN_TILES_PER_TASK))


@jit_inline
def _get_task_tiles(
    task_index: int, tasks_per_cloud: int, query_trees: TreeBatch
) -> tuple[int, range]:
    """Return the cloud index and the query tiles of a task."""
    cloud_index = task_index // tasks_per_cloud
    part = task_index % tasks_per_cloud
    tile_count = count_vectors(query_trees.sizes[cloud_index])
    start = tile_count * part // tasks_per_cloud
    return cloud_index, range(start, tile_count * (part + 1) // tasks_per_cloud)


@jit_inline
def _measure_candidate(query_points: Coordinates, tree: Tree, tile: int, lane: int) -> Any:
    """Return the squared distances from 16 queries to one point of a tile, and its index."""
    point = load_scalars(tree.tiles, tile * TILE_STRIDE + lane)
    index = tree.indices[np.uintp(tile * LANES + lane)]
    return compute_squared_distance(query_points, point), index


@jit_inline
def _write_results(queries: Tree, query_tile: int, lists: np.ndarray, output: np.ndarray) -> None:
    """Copy ``lists``, ``(k, 16)``, to each query's row of ``output``, ``(Q, k)``."""
    for lane in range(LANES):
        query_index = queries.indices[np.uintp(query_tile * LANES + lane)]
        if query_index < queries.size:
            for rank in range(output.shape[1]):
                output[np.uintp(query_index), rank] = lists[np.uintp(rank * LANES + lane)]


@jit_inline
def _to_euclidean(squared_distances: Any, query_points: Coordinates) -> Any:
    """Take square roots, with NaN where the query or its neighbor has a clamped coordinate."""
    magnitudes = maximum(squared_distances, compute_squared_distance(query_points, (0, 0, 0)))
    return where(magnitudes < (COORDINATE_LIMIT / 2) ** 2, sqrt(squared_distances), np.nan)


# Nearest neighbor


@jit_inline
def _find_nearest_for_tile(
    queries: Tree, query_tile: int, tree: Tree, priorities: np.ndarray
) -> Any:
    """Find the squared distance and the index of the nearest point, for 16 queries."""
    query_points = load_vectors(queries.tiles, query_tile * TILE_STRIDE)
    no_index = full_like(tree.indices, NO_INDEX)
    best_distance = full_like(priorities, np.inf)
    best_index = no_index
    cursor = start_traversal(tree, priorities, queries, query_tile)
    while True:
        tile, cursor = find_next_tile(
            tree, priorities, cursor, queries, query_tile, best_distance, best_index, no_index
        )
        if tile < 0:
            return best_distance, best_index
        tile_distance = full_like(priorities, np.inf)
        tile_index = best_index
        for lane in range(LANES):
            distance, index = _measure_candidate(query_points, tree, tile, lane)
            tile_index = where(distance < tile_distance, index, tile_index)
            tile_distance = minimum(tile_distance, distance)
        improves = is_nearer(tile_distance, tile_index, best_distance, best_index)
        best_index = where(improves, tile_index, best_index)
        best_distance = minimum(best_distance, tile_distance)


@jit_task
def _search_nearest(
    task_index: int,
    tasks_per_cloud: int,
    query_trees: TreeBatch,
    trees: TreeBatch,
    output_distances: np.ndarray,
    output_indices: np.ndarray,
) -> None:
    """Run one task of ``find_nearest``."""
    cloud_index, query_tiles = _get_task_tiles(task_index, tasks_per_cloud, query_trees)
    queries = get_tree(query_trees, cloud_index)
    tree = get_tree(trees, cloud_index)
    priorities = np.empty(tree.level_count * LANES, output_distances.dtype)
    distances = np.empty(LANES, output_distances.dtype)
    indices = np.empty(LANES, np.int32)
    for query_tile in query_tiles:
        distance, index = _find_nearest_for_tile(queries, query_tile, tree, priorities)
        query_points = load_vectors(queries.tiles, query_tile * TILE_STRIDE)
        store(distances, 0, _to_euclidean(distance, query_points))
        store(indices, 0, index)
        _write_results(queries, query_tile, distances, output_distances[cloud_index])
        _write_results(queries, query_tile, indices, output_indices[cloud_index])


# k nearest neighbors


@jit_inline
def _insert_neighbor(
    distances: np.ndarray, indices: np.ndarray, last_row: int, distance: Any, index: Any
) -> None:
    """Insert a point into 16 sorted lists at once, from the offset ``last_row`` to the front."""
    row_distance = load(distances, last_row)
    row_index = load(indices, last_row)
    precedes_row = is_nearer(distance, index, row_distance, row_index)
    for row in range(last_row, 0, -LANES):
        previous_distance = load(distances, row - LANES)
        previous_index = load(indices, row - LANES)
        precedes_previous = is_nearer(distance, index, previous_distance, previous_index)
        store(distances, row, minimum(row_distance, maximum(previous_distance, distance)))
        inserted_index = where(precedes_row, index, row_index)
        store(indices, row, where(precedes_previous, previous_index, inserted_index))
        if not to_bitmask(precedes_previous):
            return
        row_distance = previous_distance
        row_index = previous_index
        precedes_row = precedes_previous
    store(distances, 0, minimum(row_distance, distance))
    store(indices, 0, where(precedes_row, index, row_index))


@jit_task
def _search_k_nearest(
    task_index: int,
    tasks_per_cloud: int,
    query_trees: TreeBatch,
    trees: TreeBatch,
    output_distances: np.ndarray,
    output_indices: np.ndarray,
) -> None:
    """Run one task of ``find_k_nearest``."""
    cloud_index, query_tiles = _get_task_tiles(task_index, tasks_per_cloud, query_trees)
    queries = get_tree(query_trees, cloud_index)
    tree = get_tree(trees, cloud_index)
    last_row = (output_indices.shape[2] - 1) * LANES
    priorities = np.empty(tree.level_count * LANES, tree.tiles.dtype)
    distances = np.empty(last_row + LANES, tree.tiles.dtype)
    indices = np.empty(last_row + LANES, np.int32)
    no_index = full_like(indices, NO_INDEX)
    for query_tile in query_tiles:
        query_points = load_vectors(queries.tiles, query_tile * TILE_STRIDE)
        for row in range(0, last_row + LANES, LANES):
            store(distances, row, full_like(distances, np.inf))
            store(indices, row, no_index)
        free_row = 0
        cursor = start_traversal(tree, priorities, queries, query_tile)
        while True:
            bound = load(distances, last_row)
            bound_index = load(indices, last_row)
            tile, cursor = find_next_tile(
                tree, priorities, cursor, queries, query_tile, bound, bound_index, no_index
            )
            if tile < 0:
                break
            for lane in range(LANES):
                distance, index = _measure_candidate(query_points, tree, tile, lane)
                if index < tree.size and to_bitmask(distance <= load(distances, last_row)):
                    _insert_neighbor(distances, indices, min(free_row, last_row), distance, index)
                    free_row += LANES
        for row in range(last_row, -1, -LANES):
            source_row = row if row < tree.size * LANES else 0  # the nearest point pads the list
            store(distances, row, _to_euclidean(load(distances, source_row), query_points))
            store(indices, row, load(indices, source_row))
        _write_results(queries, query_tile, distances, output_distances[cloud_index])
        _write_results(queries, query_tile, indices, output_indices[cloud_index])


# Ball query


@jit_inline
def _scan_in_index_order(
    query_points: Coordinates, tree: Tree, bound: Any, indices: np.ndarray, counts: np.ndarray
) -> int:
    """Fill the lists by a linear scan while that beats the tree. Return the points scanned.

    With a hit rate p, the scan reads k / p points and the tree p N, so large balls finish here.
    """
    k = len(indices) // LANES
    min_hit_rate = LANES * np.sqrt(0.25 * k / tree.size)
    store(counts, 0, full_like(counts, 0))
    unfinished_lanes = (1 << LANES) - 1
    hit_count = 0
    for index in range(tree.size):
        distances = compute_squared_distance(query_points, read_point(tree.cloud, index))
        hit_lanes = to_bitmask(distances < bound) & unfinished_lanes
        while hit_lanes:
            lane = find_first_set(hit_lanes)
            hit_lanes &= hit_lanes - 1
            indices[np.uintp(counts[lane] * LANES + lane)] = index
            counts[lane] += 1
            unfinished_lanes ^= int(counts[lane] == k) << lane
            hit_count += 1
        is_check_due = index % _SCAN_CHECK_INTERVAL == _SCAN_CHECK_INTERVAL - 1
        if not unfinished_lanes or (is_check_due and hit_count < min_hit_rate * index):
            return index + 1
    return tree.size


@jit_inline
def _insert_index(indices: np.ndarray, counts: np.ndarray, is_hit: Any, index: int) -> None:
    """Insert ``index`` into the sorted lists of the lanes in ``is_hit``."""
    store(counts, 0, load(counts, 0) + where(is_hit, full_like(counts, 1), 0))
    carry = where(is_hit, index, full_like(indices, NO_INDEX))
    used_size = min(reduce_max(load(counts, 0)) * LANES, len(indices))
    for row in range(0, used_size, LANES):
        row_indices = load(indices, row)
        store(indices, row, minimum(row_indices, carry))
        carry = maximum(row_indices, carry)


@jit_task
def _search_ball(
    task_index: int,
    tasks_per_cloud: int,
    query_trees: TreeBatch,
    trees: TreeBatch,
    squared_radius: float,
    output_indices: np.ndarray,
) -> None:
    """Run one task of ``find_in_ball``."""
    cloud_index, query_tiles = _get_task_tiles(task_index, tasks_per_cloud, query_trees)
    queries = get_tree(query_trees, cloud_index)
    tree = get_tree(trees, cloud_index)
    last_row = (output_indices.shape[2] - 1) * LANES
    priorities = np.empty(tree.level_count * LANES, tree.tiles.dtype)
    indices = np.empty(last_row + LANES, np.int32)
    counts = np.empty(LANES, np.int32)
    zero_index = full_like(indices, 0)  # no index is below it, so the boundary is excluded
    for query_tile in query_tiles:
        query_points = load_vectors(queries.tiles, query_tile * TILE_STRIDE)
        for row in range(0, last_row + LANES, LANES):
            store(indices, row, full_like(indices, NO_INDEX))
        bound = full_like(priorities, squared_radius)
        scanned_count = _scan_in_index_order(query_points, tree, bound, indices, counts)
        bound = where(load(indices, last_row) == NO_INDEX, bound, -1)  # full lists are final
        cursor = start_traversal(tree, priorities, queries, query_tile)
        while scanned_count < tree.size:
            index_limit = load(indices, last_row)
            tile, cursor = find_next_tile(
                tree, priorities, cursor, queries, query_tile, bound, zero_index, index_limit
            )
            if tile < 0:
                break
            for lane in range(LANES):
                distance, index = _measure_candidate(query_points, tree, tile, lane)
                is_hit = (distance < bound) & (load(indices, last_row) > index)
                if scanned_count <= index < tree.size and to_bitmask(is_hit):
                    _insert_index(indices, counts, is_hit, index)
        fill_index = load(indices, 0)
        if to_bitmask(fill_index == NO_INDEX):
            _, nearest_index = _find_nearest_for_tile(queries, query_tile, tree, priorities)
            fill_index = where(fill_index == NO_INDEX, nearest_index, fill_index)
        for row in range(0, last_row + LANES, LANES):
            row_indices = load(indices, row)
            store(indices, row, where(row_indices == NO_INDEX, fill_index, row_indices))
        _write_results(queries, query_tile, indices, output_indices[cloud_index])


_search_nearest_loop = make_parallel_loop(_search_nearest)
_search_k_nearest_loop = make_parallel_loop(_search_k_nearest)
_search_ball_loop = make_parallel_loop(_search_ball)


@jit_kernel
def find_nearest(
    thread_pool: ThreadPool,
    query_trees: TreeBatch,
    trees: TreeBatch,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Find each query's nearest point.

    Args:
        thread_pool: From ``get_thread_pool``.
        query_trees: The trees of the queries.
        trees: The trees to search.
        distances: Output for Euclidean distances, ``(B, Q, 1)``. Padded rows are not written.
        indices: Output for indices, of the same shape.
    """
    tasks_per_cloud = _count_tasks_per_cloud(thread_pool, query_trees)
    arguments = (tasks_per_cloud, query_trees, trees, distances, indices)
    _search_nearest_loop(thread_pool, len(indices) * tasks_per_cloud, arguments)


@jit_kernel
def find_k_nearest(
    thread_pool: ThreadPool,
    query_trees: TreeBatch,
    trees: TreeBatch,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Find each query's k nearest points.

    Args:
        thread_pool: From ``get_thread_pool``.
        query_trees: The trees of the queries.
        trees: The trees to search.
        distances: Output for Euclidean distances, ``(B, Q, k)``. Padded rows are not written.
        indices: Output for indices, of the same shape.
    """
    tasks_per_cloud = _count_tasks_per_cloud(thread_pool, query_trees)
    arguments = (tasks_per_cloud, query_trees, trees, distances, indices)
    _search_k_nearest_loop(thread_pool, len(indices) * tasks_per_cloud, arguments)


@jit_kernel
def find_in_ball(
    thread_pool: ThreadPool,
    query_trees: TreeBatch,
    trees: TreeBatch,
    squared_radius: float,
    indices: np.ndarray,
) -> None:
    """Find the k lowest indices inside each query's ball.

    Args:
        thread_pool: From ``get_thread_pool``.
        query_trees: The trees of the queries.
        trees: The trees to search.
        squared_radius: The square of the balls' radius.
        indices: Output, ``(B, Q, k)``. Padded rows are not written.
    """
    tasks_per_cloud = _count_tasks_per_cloud(thread_pool, query_trees)
    arguments = (tasks_per_cloud, query_trees, trees, squared_radius, indices)
    _search_ball_loop(thread_pool, len(indices) * tasks_per_cloud, arguments)
