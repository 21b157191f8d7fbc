"""Neighbor searches: the host side of ``tiles`` and ``search_kernels``."""

import torch
import triton
from torch import Tensor

from pointmend.ops.backends import reference
from pointmend.ops.backends.triton import chamfer, launch, search_kernels, tiles
from pointmend.ops.backends.triton.tiles import Tiles

TILE_SIZE = 32  # one query for each thread of a warp
MAX_GROUP_SIZE = 1024
MORTON_BLOCK_SIZE = 1024
# Sorting a cloud takes about twenty launches, estimated to cost as much as this many distances.
MIN_PAIRS_TO_SORT = 1 << 28
MAX_NEIGHBOR_COUNT = 256  # more do not fit into registers


def _sort_by_morton_code(points: Tensor, lengths: Tensor) -> Tensor:
    """Return a permutation of each cloud, ``(B, N)``, with the padding last."""
    batch_size, point_count, _ = points.shape
    is_valid = torch.arange(point_count, device=points.device)[:, None] < lengths[:, None, None]
    boxes = torch.cat(points.where(is_valid, points[:, :1]).aminmax(dim=1), 1)
    codes = lengths.new_empty(batch_size, point_count)
    launch.launch_kernel(
        tiles.compute_morton_codes,
        batch_size * triton.cdiv(point_count, MORTON_BLOCK_SIZE),
        *(points, lengths, boxes, codes, point_count),
        BLOCK_SIZE=MORTON_BLOCK_SIZE,
    )
    return codes.argsort(1)


def _build_tiles(points: Tensor, lengths: Tensor | None, sort: bool) -> Tiles:
    """Split ``points``, ``(B, N, 3)``, into tiles, along a Morton curve if ``sort`` is set."""
    points = points.contiguous()
    lengths = launch.resolve_lengths(points, lengths)
    batch_size, point_count, _ = points.shape
    tile_count = triton.cdiv(point_count, TILE_SIZE)
    result = Tiles(
        coordinates=points.new_empty(batch_size, tile_count, 3, TILE_SIZE),
        indices=lengths.new_empty(batch_size, tile_count, TILE_SIZE),
        boxes=points.new_empty(batch_size, 6, tile_count),
    )
    order = _sort_by_morton_code(points, lengths) if sort else None
    launch.launch_kernel(
        tiles.pack_tiles,
        batch_size * tile_count,
        *(points, lengths, order, *result, point_count),
        TILE_SIZE=TILE_SIZE,
        num_warps=1,
    )
    return result


def _build_tile_pair(
    source: Tensor,
    target: Tensor,
    source_lengths: Tensor | None,
    target_lengths: Tensor | None,
    cost_per_pair: int,
) -> tuple[Tiles, Tiles]:
    """Tile both clouds of a search, and sort them if the search is large enough to gain by it."""
    pair_count = len(source) * source.shape[1] * target.shape[1]
    sort = pair_count * cost_per_pair >= MIN_PAIRS_TO_SORT
    source_tiles = _build_tiles(source, source_lengths, sort)
    if source.is_set_to(target) and source_lengths is target_lengths:
        return source_tiles, source_tiles
    return source_tiles, _build_tiles(target, target_lengths, sort)


def _search_tiles(queries: Tiles, targets: Tiles, query_count: int, k: int) -> Tensor:
    """Return the indices of each query's ``k`` nearest targets, ``(B, query_count, k)``."""
    batch_size, query_tile_count, _ = queries.indices.shape
    tile_count = targets.indices.shape[1]
    indices = queries.indices.new_zeros(batch_size, query_count, k, dtype=torch.int64)
    slot_count = triton.next_power_of_2(k)
    launch.launch_kernel(
        search_kernels.search_knn,
        batch_size * query_tile_count,
        *(*queries, *targets, indices, query_count, tile_count, k),
        TILE_SIZE=TILE_SIZE,
        SLOT_COUNT=slot_count,
        GROUP_SIZE=min(triton.next_power_of_2(tile_count), MAX_GROUP_SIZE),
        num_warps=max(1, slot_count // 32),
    )
    return indices


def knn(
    query: Tensor, points: Tensor, query_lengths: Tensor | None, lengths: Tensor | None, k: int
) -> tuple[Tensor, Tensor]:
    """Implement ``ops.registry.knn``."""
    if k > MAX_NEIGHBOR_COUNT:
        return reference.knn(query, points, query_lengths, lengths, k)
    query_tiles, point_tiles = _build_tile_pair(query, points, query_lengths, lengths, k)
    indices = _search_tiles(query_tiles, point_tiles, query.shape[1], k)
    return reference.attach_distances(query, points, indices, query_lengths)


def nearest_both_ways(
    source: Tensor, target: Tensor, source_lengths: Tensor | None, target_lengths: Tensor | None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Implement ``ops.registry.nearest_both_ways``."""
    if 2 * len(source) * source.shape[1] * target.shape[1] < MIN_PAIRS_TO_SORT:
        return chamfer.match_by_brute_force(source, target, source_lengths, target_lengths)
    source_tiles, target_tiles = _build_tile_pair(source, target, source_lengths, target_lengths, 2)
    target_indices = _search_tiles(source_tiles, target_tiles, source.shape[1], 1)
    source_indices = _search_tiles(target_tiles, source_tiles, target.shape[1], 1)
    source_distances, target_indices = reference.attach_distances(
        source, target, target_indices, source_lengths
    )
    target_distances, source_indices = reference.attach_distances(
        target, source, source_indices, target_lengths
    )
    return (
        source_distances.squeeze(2),
        target_indices.squeeze(2),
        target_distances.squeeze(2),
        source_indices.squeeze(2),
    )


def ball_query(
    query: Tensor,
    points: Tensor,
    query_lengths: Tensor | None,
    lengths: Tensor | None,
    radius: float,
    k: int,
) -> Tensor:
    """Implement ``ops.registry.ball_query``."""
    batch_size, query_count, _ = query.shape
    indices = query.new_zeros(batch_size, query_count, k, dtype=torch.int64)
    # Triton would pass a Python float in single precision.
    squared_radius = query.new_full((1,), min(radius * radius, torch.finfo(query.dtype).max))
    launch.launch_kernel(
        search_kernels.search_ball,
        batch_size * triton.cdiv(query_count, TILE_SIZE),
        *(query.contiguous(), launch.resolve_lengths(query, query_lengths)),
        *(points.contiguous(), launch.resolve_lengths(points, lengths)),
        *(squared_radius, indices, query_count, points.shape[1], k),
        TILE_SIZE=TILE_SIZE,
        num_warps=1,
    )
    return indices
