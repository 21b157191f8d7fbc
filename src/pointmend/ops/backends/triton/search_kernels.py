"""Kernels for neighbor search. A program keeps the state of one tile of queries in registers.

Queries lie along the last axis, which Triton distributes over the threads of a warp, so a reduction
over points, on axis 0, stays within each thread. Points are loaded as vectors and then reshaped to
columns: loading a column directly makes the compiler distribute that axis instead.

All distances are squared. Of two points at the same distance, the lower index is the nearer.
"""

import triton
import triton.language as tl

from pointmend.ops.backends.triton.common import (
    INFINITY,
    PADDING_INDEX,
    compute_squared_norm,
    find_nearest,
    load_clamped,
)


@triton.jit
def _compute_axis_gap(
    low: tl.tensor, high: tl.tensor, box_ptr: tl.tensor, stride: tl.int32, axis: tl.constexpr
) -> tl.tensor:
    """Compute the distance along ``axis`` from the interval [low, high] to a box."""
    gap_to_min = tl.load(box_ptr + axis * stride) - high
    gap_to_max = low - tl.load(box_ptr + (3 + axis) * stride)
    return tl.maximum(tl.maximum(gap_to_min, gap_to_max), 0.0)


@triton.jit
def _is_nearer(
    distance: tl.tensor, index: tl.tensor, other_distance: tl.tensor, other_index: tl.tensor
) -> tl.tensor:
    """Compare by distance, and then by index."""
    return (distance < other_distance) | ((distance == other_distance) & (index < other_index))


@triton.jit
def search_knn(
    query_coordinates_ptr: tl.tensor,
    query_indices_ptr: tl.tensor,
    query_boxes_ptr: tl.tensor,
    coordinates_ptr: tl.tensor,
    indices_ptr: tl.tensor,
    boxes_ptr: tl.tensor,
    output_ptr: tl.tensor,
    query_count: tl.int32,
    tile_count: tl.int32,
    k: tl.int32,
    TILE_SIZE: tl.constexpr,
    SLOT_COUNT: tl.constexpr,
    GROUP_SIZE: tl.constexpr,
) -> None:
    """Find the ``k`` nearest points of each query.

    Within each group, tiles are visited in order of box distance, until no box can contain a nearer
    point for any query. Rounding is monotonic, so a box's bound never exceeds a point's distance.

    Args:
        query_coordinates_ptr, query_indices_ptr, query_boxes_ptr: The ``Tiles`` of the queries.
        coordinates_ptr, indices_ptr, boxes_ptr: The ``Tiles`` of the points to search.
        output_ptr: The neighbors' indices, nearest first, ``(B, query_count, k)``.
        query_count: Queries in each cloud, with padding.
        tile_count: Tiles in each cloud to search.
        k: Neighbors of each query.
        TILE_SIZE: Points in each tile.
        SLOT_COUNT: ``k``, rounded up to a power of two.
        GROUP_SIZE: Tiles whose box distances are held at a time.
    """
    query_tile_count = tl.cdiv(query_count, TILE_SIZE)
    query_tile = tl.program_id(0).to(tl.int64)
    batch_index = query_tile // query_tile_count
    lane = tl.arange(0, TILE_SIZE)
    slot = tl.arange(0, SLOT_COUNT)[:, None]
    x = tl.load(query_coordinates_ptr + query_tile * 3 * TILE_SIZE + lane)
    y = tl.load(query_coordinates_ptr + (query_tile * 3 + 1) * TILE_SIZE + lane)
    z = tl.load(query_coordinates_ptr + (query_tile * 3 + 2) * TILE_SIZE + lane)
    query_index = tl.load(query_indices_ptr + query_tile * TILE_SIZE + lane)
    is_valid = query_index != PADDING_INDEX
    query_box_ptr = (
        query_boxes_ptr + batch_index * 6 * query_tile_count + query_tile % query_tile_count
    )
    cloud_boxes_ptr = boxes_ptr + batch_index * 6 * tile_count

    # An unordered list of neighbors for each query. Empty slots have distinct indices above any
    # point's, and unused slots have a negative distance, so that they are never replaced.
    neighbor_distances = tl.where(is_valid[None, :] & (slot < k), INFINITY, -1.0).to(x.dtype)
    neighbor_indices = tl.zeros((SLOT_COUNT, TILE_SIZE), tl.int32) + (PADDING_INDEX - 1 - slot)
    kth_distance = tl.max(neighbor_distances, 0)
    kth_index = tl.zeros((TILE_SIZE,), tl.int32) + (PADDING_INDEX - 1)

    group_start = 0
    while group_start < tile_count:
        group_tiles = group_start + tl.arange(0, GROUP_SIZE)
        group_boxes_ptr = cloud_boxes_ptr + tl.minimum(group_tiles, tile_count - 1)
        bounds = tl.zeros((GROUP_SIZE,), x.dtype)
        for axis in tl.static_range(3):
            low = tl.load(query_box_ptr + axis * query_tile_count)
            high = tl.load(query_box_ptr + (3 + axis) * query_tile_count)
            gap = _compute_axis_gap(low, high, group_boxes_ptr, tile_count, axis)
            bounds += gap * gap
        bounds = tl.where(group_tiles < tile_count, bounds, INFINITY)
        min_bound, offset = tl.min(bounds, 0, return_indices=True)
        while (min_bound < INFINITY) & (min_bound <= tl.max(kth_distance)):
            box_ptr = cloud_boxes_ptr + group_start + offset
            box_distance = compute_squared_norm(
                _compute_axis_gap(x, x, box_ptr, tile_count, 0),
                _compute_axis_gap(y, y, box_ptr, tile_count, 1),
                _compute_axis_gap(z, z, box_ptr, tile_count, 2),
            )
            if tl.max((box_distance <= kth_distance).to(tl.int32)) > 0:
                tile = batch_index * tile_count + group_start + offset
                tile_ptr = coordinates_ptr + tile * 3 * TILE_SIZE + lane
                indices = tl.load(indices_ptr + tile * TILE_SIZE + lane)[:, None]
                distances = compute_squared_norm(
                    x[None, :] - tl.load(tile_ptr)[:, None],
                    y[None, :] - tl.load(tile_ptr + TILE_SIZE)[:, None],
                    z[None, :] - tl.load(tile_ptr + 2 * TILE_SIZE)[:, None],
                )
                distances = tl.where(indices != PADDING_INDEX, distances, INFINITY)
                best_distance, best_index = find_nearest(distances, indices)
                is_better = _is_nearer(best_distance, best_index, kth_distance, kth_index)
                if SLOT_COUNT == 1:
                    kth_distance = tl.where(is_better, best_distance, kth_distance)
                    kth_index = tl.where(is_better, best_index, kth_index)
                else:
                    while tl.max(is_better.to(tl.int32)) > 0:
                        is_replaced = is_better[None, :] & (neighbor_indices == kth_index[None, :])
                        neighbor_distances = tl.where(
                            is_replaced, best_distance[None, :], neighbor_distances
                        )
                        neighbor_indices = tl.where(
                            is_replaced, best_index[None, :], neighbor_indices
                        )
                        kth_distance = tl.max(neighbor_distances, 0)
                        is_kth = neighbor_distances == kth_distance[None, :]
                        kth_index = tl.max(tl.where(is_kth, neighbor_indices, -1), 0)
                        distances = tl.where(indices == best_index[None, :], INFINITY, distances)
                        best_distance, best_index = find_nearest(distances, indices)
                        is_better = _is_nearer(best_distance, best_index, kth_distance, kth_index)
                        is_better &= best_distance < INFINITY
            bounds = tl.where(group_tiles == group_start + offset, INFINITY, bounds)
            min_bound, offset = tl.min(bounds, 0, return_indices=True)
        group_start += GROUP_SIZE

    row_ptr = output_ptr + (batch_index * query_count + query_index) * k
    if SLOT_COUNT == 1:
        tl.store(row_ptr, kth_index, is_valid)
    else:  # a selection sort; a cloud with fewer than k points repeats its nearest
        neighbor_distances = tl.where(slot < k, neighbor_distances, INFINITY)
        nearest_index = find_nearest(neighbor_distances, neighbor_indices)[1]
        rank = 0
        while rank < k:
            next_distance, next_index = find_nearest(neighbor_distances, neighbor_indices)
            stored_index = tl.where(next_distance < INFINITY, next_index, nearest_index)
            tl.store(row_ptr + rank, stored_index, is_valid)
            is_stored = neighbor_indices == next_index[None, :]
            neighbor_distances = tl.where(is_stored, INFINITY, neighbor_distances)
            rank += 1


@triton.jit
def search_ball(
    query_ptr: tl.tensor,
    query_lengths_ptr: tl.tensor,
    points_ptr: tl.tensor,
    lengths_ptr: tl.tensor,
    squared_radius_ptr: tl.tensor,
    output_ptr: tl.tensor,
    query_count: tl.int32,
    point_count: tl.int32,
    k: tl.int32,
    TILE_SIZE: tl.constexpr,
) -> None:
    """Find the first ``k`` points within a radius of each query.

    The result is in index order, so the points are read in that order until every query has ``k``.
    With the radii that networks use, that happens early.

    Args:
        query_ptr: ``(B, query_count, 3)``.
        query_lengths_ptr: The number of valid queries in each cloud, ``(B,)``.
        points_ptr: ``(B, point_count, 3)``.
        lengths_ptr: The number of valid points in each cloud, ``(B,)``.
        squared_radius_ptr: One value, in the dtype of the points.
        output_ptr: The neighbors' indices, ``(B, query_count, k)``.
        query_count: Queries in each cloud, with padding.
        point_count: Points in each cloud, with padding.
        k: Neighbors of each query.
        TILE_SIZE: Queries in each program, and points that are read at a time.
    """
    query_tile_count = tl.cdiv(query_count, TILE_SIZE)
    batch_index = (tl.program_id(0) // query_tile_count).to(tl.int64)
    query_index = tl.program_id(0) % query_tile_count * TILE_SIZE + tl.arange(0, TILE_SIZE)
    is_valid = query_index < tl.load(query_lengths_ptr + batch_index)
    length = tl.load(lengths_ptr + batch_index)
    squared_radius = tl.load(squared_radius_ptr)
    flat_index = batch_index * query_count + query_index
    x = load_clamped(query_ptr + flat_index * 3, is_valid)
    y = load_clamped(query_ptr + flat_index * 3 + 1, is_valid)
    z = load_clamped(query_ptr + flat_index * 3 + 2, is_valid)
    row_ptr = output_ptr + flat_index[None, :] * k

    neighbor_count = tl.where(is_valid, 0, k)
    # A short row is padded with its first neighbor, whose distance counts as -1. An empty row gets
    # the nearest point.
    fill_distance = tl.full((TILE_SIZE,), INFINITY, x.dtype)
    fill_index = tl.zeros((TILE_SIZE,), tl.int32)
    start = 0
    while (start < length) & (tl.min(neighbor_count) < k):
        indices = start + tl.arange(0, TILE_SIZE)
        tile_ptr = points_ptr + (batch_index * point_count + indices) * 3
        is_point = indices < length
        distances = compute_squared_norm(
            x[None, :] - load_clamped(tile_ptr, is_point)[:, None],
            y[None, :] - load_clamped(tile_ptr + 1, is_point)[:, None],
            z[None, :] - load_clamped(tile_ptr + 2, is_point)[:, None],
        )
        distances = tl.where(is_point[:, None], distances, INFINITY)
        is_inside = distances < squared_radius
        rank = neighbor_count[None, :] + tl.cumsum(is_inside.to(tl.int32), 0) - 1
        tl.store(row_ptr + rank, indices[:, None] + 0 * rank, is_inside & (rank < k))
        neighbor_count += tl.sum(is_inside.to(tl.int32), 0)
        best_distance, best_index = find_nearest(
            tl.where(is_inside, -1.0, distances), indices[:, None]
        )
        fill_index = tl.where(best_distance < fill_distance, best_index, fill_index)
        fill_distance = tl.minimum(best_distance, fill_distance)
        start += TILE_SIZE

    start = 0
    while start < k:
        column = start + tl.arange(0, TILE_SIZE)[:, None]
        is_empty = (column >= neighbor_count[None, :]) & (column < k)
        tl.store(row_ptr + column, fill_index[None, :] + 0 * column, is_empty)
        start += TILE_SIZE
