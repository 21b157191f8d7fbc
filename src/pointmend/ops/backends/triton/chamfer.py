"""Nearest neighbors of small clouds in one launch, and the gradient of neighbor distances.

For small clouds the launches cost more than the arithmetic, so these kernels read the inputs as
they are, with nothing to prepare.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pointmend.ops.backends.triton import launch
from pointmend.ops.backends.triton.common import (
    INFINITY,
    compute_square_root,
    compute_squared_norm,
    find_nearest,
    load_clamped,
)

TILE_SIZE = 32
GRADIENT_BLOCK_SIZE = 256


@triton.jit
def _load_length(lengths_ptr: tl.tensor, batch_index: tl.tensor, size: tl.int32) -> tl.tensor:
    """Load the number of valid points of a cloud. If ``lengths_ptr`` is None, all are valid."""
    length = tl.zeros((), tl.int32) + size
    if lengths_ptr is not None:
        length = tl.minimum(tl.maximum(tl.load(lengths_ptr + batch_index), 1), size).to(tl.int32)
    return length


@triton.jit
def _match_tile(
    program: tl.tensor,
    query_ptr: tl.tensor,
    points_ptr: tl.tensor,
    query_lengths_ptr: tl.tensor,
    lengths_ptr: tl.tensor,
    distances_ptr: tl.tensor,
    indices_ptr: tl.tensor,
    query_count: tl.int32,
    point_count: tl.int32,
    TILE_SIZE: tl.constexpr,
) -> None:
    """Store the nearest point of each query of one tile, and its Euclidean distance."""
    tile_count = tl.cdiv(query_count, TILE_SIZE)
    batch_index = (program // tile_count).to(tl.int64)
    query_index = program % tile_count * TILE_SIZE + tl.arange(0, TILE_SIZE)
    is_valid = query_index < _load_length(query_lengths_ptr, batch_index, query_count)
    length = _load_length(lengths_ptr, batch_index, point_count)
    flat_index = batch_index * query_count + query_index
    query_ptr += flat_index * 3
    points_ptr += batch_index * point_count * 3
    x = load_clamped(query_ptr, is_valid)
    y = load_clamped(query_ptr + 1, is_valid)
    z = load_clamped(query_ptr + 2, is_valid)

    min_distance = tl.full((TILE_SIZE,), INFINITY, x.dtype)
    nearest_index = tl.zeros((TILE_SIZE,), tl.int32)
    start = 0
    while start < length:
        indices = start + tl.arange(0, TILE_SIZE)
        is_point = indices < length
        distances = compute_squared_norm(
            x[None, :] - load_clamped(points_ptr + indices * 3, is_point)[:, None],
            y[None, :] - load_clamped(points_ptr + indices * 3 + 1, is_point)[:, None],
            z[None, :] - load_clamped(points_ptr + indices * 3 + 2, is_point)[:, None],
        )
        distances = tl.where(is_point[:, None], distances, INFINITY)
        best_distance, best_index = find_nearest(distances, indices[:, None])
        nearest_index = tl.where(best_distance < min_distance, best_index, nearest_index)
        min_distance = tl.minimum(best_distance, min_distance)
        start += TILE_SIZE

    # The distance comes from the unclamped coordinates, so that NaN and infinity propagate.
    nearest_ptr = points_ptr + nearest_index * 3
    squared_distance = compute_squared_norm(
        tl.load(query_ptr, is_valid, 0.0) - tl.load(nearest_ptr, is_valid, 0.0),
        tl.load(query_ptr + 1, is_valid, 0.0) - tl.load(nearest_ptr + 1, is_valid, 0.0),
        tl.load(query_ptr + 2, is_valid, 0.0) - tl.load(nearest_ptr + 2, is_valid, 0.0),
    )
    is_stored = query_index < query_count
    tl.store(distances_ptr + flat_index, compute_square_root(squared_distance), is_stored)
    tl.store(indices_ptr + flat_index, tl.where(is_valid, nearest_index, 0), is_stored)


@triton.jit
def match_both_ways(
    source_ptr: tl.tensor,
    target_ptr: tl.tensor,
    source_lengths_ptr: tl.tensor,
    target_lengths_ptr: tl.tensor,
    source_distances_ptr: tl.tensor,
    target_indices_ptr: tl.tensor,
    target_distances_ptr: tl.tensor,
    source_indices_ptr: tl.tensor,
    source_count: tl.int32,
    target_count: tl.int32,
    source_program_count: tl.int32,
    TILE_SIZE: tl.constexpr,
) -> None:
    """Match a tile of the source in each of the first programs, and of the target in the rest."""
    program = tl.program_id(0)
    if program < source_program_count:
        _match_tile(
            program,
            source_ptr,
            target_ptr,
            source_lengths_ptr,
            target_lengths_ptr,
            source_distances_ptr,
            target_indices_ptr,
            source_count,
            target_count,
            TILE_SIZE,
        )
    else:
        _match_tile(
            program - source_program_count,
            target_ptr,
            source_ptr,
            target_lengths_ptr,
            source_lengths_ptr,
            target_distances_ptr,
            source_indices_ptr,
            target_count,
            source_count,
            TILE_SIZE,
        )


@triton.jit
def accumulate_distance_gradients(
    grad_output_ptr: tl.tensor,
    distances_ptr: tl.tensor,
    indices_ptr: tl.tensor,
    query_ptr: tl.tensor,
    points_ptr: tl.tensor,
    query_lengths_ptr: tl.tensor,
    grad_query_ptr: tl.tensor,
    grad_points_ptr: tl.tensor,
    query_count: tl.int32,
    point_count: tl.int32,
    k: tl.int32,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    """Store the gradients of a block of queries, and add to those of their ``k`` neighbors.

    ``grad_points_ptr`` starts at zero, or is None.
    """
    block_count = tl.cdiv(query_count, BLOCK_SIZE)
    batch_index = (tl.program_id(0) // block_count).to(tl.int64)
    query_index = tl.program_id(0) % block_count * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    is_valid = query_index < _load_length(query_lengths_ptr, batch_index, query_count)
    flat_index = batch_index * query_count + query_index
    for axis in tl.static_range(3):
        coordinate = tl.load(query_ptr + flat_index * 3 + axis, is_valid, 0.0)
        grad_query = tl.zeros_like(coordinate)
        rank = 0
        while rank < k:
            pair = flat_index * k + rank
            distance = tl.load(distances_ptr + pair, is_valid, 0.0)
            grad_output = tl.load(grad_output_ptr + pair, is_valid, 0.0)
            scale = grad_output / tl.where(distance != 0, distance, INFINITY)
            neighbor_index = batch_index * point_count + tl.load(indices_ptr + pair, is_valid, 0)
            offset = neighbor_index * 3 + axis
            grad_neighbor = (tl.load(points_ptr + offset, is_valid, 0.0) - coordinate) * scale
            grad_query -= grad_neighbor
            if grad_points_ptr is not None:
                tl.atomic_add(grad_points_ptr + offset, grad_neighbor, is_valid, sem="relaxed")
            rank += 1
        tl.store(grad_query_ptr + flat_index * 3 + axis, grad_query, query_index < query_count)


def _move_lengths(lengths: Tensor | None, device: torch.device) -> Tensor | None:
    """Return contiguous ``lengths``, ``(B,)``, on ``device``."""
    return None if lengths is None else lengths.to(device, non_blocking=True).contiguous()


def match_by_brute_force(
    source: Tensor, target: Tensor, source_lengths: Tensor | None, target_lengths: Tensor | None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Implement ``ops.registry.nearest_both_ways`` in one launch and in quadratic time."""
    batch_size, source_count, _ = source.shape
    target_count = target.shape[1]
    outputs = (
        source.new_empty(batch_size, source_count),
        source.new_empty(batch_size, source_count, dtype=torch.int64),
        source.new_empty(batch_size, target_count),
        source.new_empty(batch_size, target_count, dtype=torch.int64),
    )
    source_program_count = batch_size * triton.cdiv(source_count, TILE_SIZE)
    launch.launch_kernel(
        match_both_ways,
        source_program_count + batch_size * triton.cdiv(target_count, TILE_SIZE),
        *(source.contiguous(), target.contiguous()),
        _move_lengths(source_lengths, source.device),
        _move_lengths(target_lengths, source.device),
        *(*outputs, source_count, target_count, source_program_count),
        TILE_SIZE=TILE_SIZE,
        num_warps=1,
    )
    return outputs


def neighbor_distances_backward(
    grad_output: Tensor,
    distances: Tensor,
    indices: Tensor,
    query: Tensor,
    points: Tensor,
    query_lengths: Tensor | None,
    points_need_grad: bool,
) -> tuple[Tensor, Tensor]:
    """Implement ``ops.registry.neighbor_distances_backward``, with atomic additions."""
    batch_size, query_count, k = indices.shape
    grad_query = query.new_empty(query.shape)
    grad_points = points.new_zeros(points.shape if points_need_grad else (0,))
    launch.launch_kernel(
        accumulate_distance_gradients,
        batch_size * triton.cdiv(query_count, GRADIENT_BLOCK_SIZE),
        *(tensor.contiguous() for tensor in (grad_output, distances, indices, query, points)),
        _move_lengths(query_lengths, query.device),
        *(grad_query, grad_points if points_need_grad else None, query_count, points.shape[1], k),
        BLOCK_SIZE=GRADIENT_BLOCK_SIZE,
    )
    return grad_query, grad_points
