"""Kernels that split point clouds into tiles of nearby points, each with its bounding box."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from pointmend.ops.backends.triton.common import INFINITY, PADDING_INDEX, load_clamped


class Tiles(NamedTuple):
    """A batch of B clouds, each split into T tiles of ``TILE_SIZE`` points.

    Attributes:
        coordinates: ``(B, T, 3, TILE_SIZE)``.
        indices: Each point's index in its cloud, or ``PADDING_INDEX``, ``(B, T, TILE_SIZE)``.
        boxes: The minimum x, y and z of each tile, then the maximum, ``(B, 6, T)``. An empty tile
            has a minimum of infinity and a maximum of minus infinity.
    """

    coordinates: Tensor
    indices: Tensor
    boxes: Tensor


@triton.jit
def compute_morton_codes(
    points_ptr: tl.tensor,
    lengths_ptr: tl.tensor,
    boxes_ptr: tl.tensor,
    codes_ptr: tl.tensor,
    point_count: tl.int32,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    """Interleave ten bits of each coordinate, for one block of points in each program.

    The codes affect only the speed of a search, not its result.

    Args:
        points_ptr: ``(B, N, 3)``.
        lengths_ptr: The number of valid points in each cloud, ``(B,)``.
        boxes_ptr: The minimum and maximum corner of each cloud, ``(B, 6)``.
        codes_ptr: The output, ``(B, N)``. Padding gets ``PADDING_INDEX``.
        point_count: N.
        BLOCK_SIZE: Points in each program.
    """
    block_count = tl.cdiv(point_count, BLOCK_SIZE)
    batch_index = (tl.program_id(0) // block_count).to(tl.int64)
    index = tl.program_id(0) % block_count * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    is_valid = index < tl.load(lengths_ptr + batch_index)
    box_ptr = boxes_ptr + batch_index * 6 + tl.zeros((BLOCK_SIZE,), tl.int32)

    extent = tl.full((BLOCK_SIZE,), 1e-30, points_ptr.dtype.element_ty)
    for axis in tl.static_range(3):
        box_max = load_clamped(box_ptr + 3 + axis, is_valid)
        extent = tl.maximum(extent, box_max - load_clamped(box_ptr + axis, is_valid))

    code = tl.zeros((BLOCK_SIZE,), tl.int32)
    for axis in tl.static_range(3):
        value = load_clamped(points_ptr + (batch_index * point_count + index) * 3 + axis, is_valid)
        offset = tl.minimum(tl.maximum(value - load_clamped(box_ptr + axis, is_valid), 0.0), extent)
        bits = (offset / extent * 1023).to(tl.int32)
        bits = (bits | (bits << 16)) & 0x030000FF
        bits = (bits | (bits << 8)) & 0x0300F00F
        bits = (bits | (bits << 4)) & 0x030C30C3
        code |= ((bits | (bits << 2)) & 0x09249249) << axis
    code = tl.where(is_valid, code, PADDING_INDEX)
    tl.store(codes_ptr + batch_index * point_count + index, code, index < point_count)


@triton.jit
def pack_tiles(
    points_ptr: tl.tensor,
    lengths_ptr: tl.tensor,
    order_ptr: tl.tensor,
    coordinates_ptr: tl.tensor,
    indices_ptr: tl.tensor,
    boxes_ptr: tl.tensor,
    point_count: tl.int32,
    TILE_SIZE: tl.constexpr,
) -> None:
    """Fill one tile in each program.

    Args:
        points_ptr: ``(B, N, 3)``.
        lengths_ptr: The number of valid points in each cloud, ``(B,)``.
        order_ptr: A permutation of each cloud, ``(B, N)``, or None to keep the input order.
        coordinates_ptr: The output ``Tiles.coordinates``.
        indices_ptr: The output ``Tiles.indices``.
        boxes_ptr: The output ``Tiles.boxes``.
        point_count: N.
        TILE_SIZE: Points in each tile.
    """
    tile_count = tl.cdiv(point_count, TILE_SIZE)
    tile = tl.program_id(0).to(tl.int64)
    batch_index = tile // tile_count
    lane = tl.arange(0, TILE_SIZE)
    index = tile % tile_count * TILE_SIZE + lane
    is_valid = index < tl.load(lengths_ptr + batch_index)
    if order_ptr is not None:
        index = tl.load(order_ptr + batch_index * point_count + index, is_valid, 0)
    stored_index = tl.where(is_valid, index.to(tl.int32), PADDING_INDEX)
    tl.store(indices_ptr + tile * TILE_SIZE + lane, stored_index)
    for axis in tl.static_range(3):
        value = load_clamped(points_ptr + (batch_index * point_count + index) * 3 + axis, is_valid)
        tl.store(coordinates_ptr + (tile * 3 + axis) * TILE_SIZE + lane, value)
        box_ptr = boxes_ptr + (batch_index * 6 + axis) * tile_count + tile % tile_count
        tl.store(box_ptr, tl.min(tl.where(is_valid, value, INFINITY)))
        tl.store(box_ptr + 3 * tile_count, tl.max(tl.where(is_valid, value, -INFINITY)))
