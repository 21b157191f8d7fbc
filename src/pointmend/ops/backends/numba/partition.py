"""Stable partitioning of a segment of points at a median, with SIMD instructions throughout.

``coordinates`` has the rows x, y and z, and a fourth as scratch space. ``indices`` has the points'
indices in their cloud. Segments are a multiple of 16 long, and all rows end in a spare vector.
Offsets refer to the flattened ``coordinates``, so they also select a row.
"""

from typing import Any

import numpy as np

from pointmend.ops.backends.numba.jit import jit_inline
from pointmend.ops.backends.numba.simd import (
    HALF_LANES,
    LANES,
    count_set_bits,
    full_like,
    lane_indices,
    load,
    load_half,
    maximum,
    minimum,
    permute_lanes,
    reduce_max,
    reduce_min,
    store,
    to_bitmask,
    where,
)

_MAX_RANKED_COUNT = 32  # up to this length, comparing all pairs is faster than searching
_SCRATCH_ROW = 3
_ALL_HALF_LANES = (1 << HALF_LANES) - 1


def _build_compress_table() -> np.ndarray:
    """For each 8-bit mask, encode the stable permutation that puts its set lanes first."""
    lanes = np.arange(HALF_LANES)
    is_unset = ~np.arange(1 << HALF_LANES)[:, None] >> lanes & 1
    return (np.argsort(is_unset, 1, "stable") @ 16**lanes).astype(np.int32)


_COMPRESS_TABLE = _build_compress_table()


@jit_inline
def _find_value_range(coordinates: np.ndarray, start: int, count: int) -> tuple[Any, Any]:
    """Find the minimum and the maximum of a segment."""
    low = load(coordinates, start)
    high = low
    for offset in range(start + LANES, start + count, LANES):
        low = minimum(low, load(coordinates, offset))
        high = maximum(high, load(coordinates, offset))
    return reduce_min(low), reduce_max(high)


@jit_inline
def _select_pivot_by_ranking(
    coordinates: np.ndarray, start: int, count: int, rank: int, low: Any
) -> tuple[Any, int]:
    """Implement ``_select_pivot`` for a short segment, by comparing all pairs."""
    pivots = full_like(coordinates, low)
    for offset in range(start, start + count, LANES):
        keys = load(coordinates, offset)
        ranks = full_like(lane_indices(), 0)
        for other in range(start, start + count):  # like ``load``, it indexes across the rows
            ranks = where(keys > coordinates[0, np.uintp(other)], ranks + 1, ranks)
        pivots = maximum(pivots, where(ranks < rank, keys, low))
    pivot = reduce_max(pivots)
    left_count = 0
    for offset in range(start, start + count, LANES):
        left_count += count_set_bits(to_bitmask(load(coordinates, offset) <= pivot))
    return pivot, left_count - rank


@jit_inline
def _select_pivot(
    coordinates: np.ndarray, start: int, count: int, rank: int, low: Any, high: Any
) -> tuple[Any, int]:
    """Find the ``rank``-th smallest key, and how many keys equal to it must go to the right.

    Counting the keys below a threshold vectorizes, while the swaps of quickselect do not.
    """
    if count <= _MAX_RANKED_COUNT:
        return _select_pivot_by_ranking(coordinates, start, count, rank, low)
    count_below_low = 0
    count_up_to_high = count
    iteration = 0
    while low < high:
        iteration += 1
        # Interpolation is fast on uniform keys; bisection bounds the work on all others.
        if iteration % 3 == 0:
            fraction = 0.5
        else:
            fraction = (rank - count_below_low) / (count_up_to_high - count_below_low)
        threshold = type(low)(low + (high - low) * fraction)
        threshold = threshold if threshold < high else low
        left_count = 0
        left_max = full_like(coordinates, low)
        right_min = full_like(coordinates, high)
        for offset in range(start, start + count, LANES):
            keys = load(coordinates, offset)
            is_left = keys <= threshold
            left_count += count_set_bits(to_bitmask(is_left))
            left_max = maximum(left_max, where(is_left, keys, low))
            right_min = minimum(right_min, where(is_left, high, keys))
        if left_count == rank:
            return reduce_max(left_max), 0
        if left_count < rank:
            low = reduce_min(right_min)
            count_below_low = left_count
        else:
            high = reduce_max(left_max)
            count_up_to_high = left_count
    return low, count_up_to_high - rank


@jit_inline
def _copy_side(
    coordinates: np.ndarray,
    indices: np.ndarray,
    segment: tuple[int, int, int],
    pivot: Any,
    inversion_mask: int,
    target: int,
) -> None:
    """Copy the points whose keys are at most ``pivot``, or with a full mask the other points.

    Up to 8 elements beyond them are overwritten.
    """
    source, key_start, count = segment
    row_length = coordinates.shape[1]
    for offset in range(0, count, HALF_LANES):
        selected = to_bitmask(load_half(coordinates, key_start + offset) <= pivot) ^ inversion_mask
        permutation = _COMPRESS_TABLE[np.uintp(selected)]
        for axis in range(3):
            values = load_half(coordinates, source + offset + axis * row_length)
            store(coordinates, target + axis * row_length, permute_lanes(values, permutation))
        store(indices, target, permute_lanes(load_half(indices, source + offset), permutation))
        target += count_set_bits(selected)


@jit_inline
def _break_ties(
    coordinates: np.ndarray, key_start: int, count: int, pivot: Any, excess_count: int
) -> int:
    """Copy the keys to the scratch row, with the last ties set to infinity. Return its offset."""
    scratch_start = _SCRATCH_ROW * coordinates.shape[1]
    for offset in range(0, count, LANES):
        store(coordinates, scratch_start + offset, load(coordinates, key_start + offset))
    position = count
    while excess_count:
        position -= 1
        if coordinates[_SCRATCH_ROW, np.uintp(position)] == pivot:
            coordinates[_SCRATCH_ROW, np.uintp(position)] = np.inf
            excess_count -= 1
    return scratch_start


@jit_inline
def partition_points(
    coordinates: np.ndarray,
    indices: np.ndarray,
    source: int,
    target: int,
    count: int,
    left_count: int,
) -> None:
    """Copy a segment, stably partitioned along the axis of its largest extent.

    Args:
        coordinates: ``(4, L)``, modified in place.
        indices: ``(L,)``, modified in place.
        source: The segment's first position.
        target: The first position of the copy.
        count: The number of points.
        left_count: This many points with the lowest coordinates come first.
    """
    row_length = coordinates.shape[1]
    key_start = source
    low, high = _find_value_range(coordinates, source, count)
    for start in (source + row_length, source + 2 * row_length):
        axis_low, axis_high = _find_value_range(coordinates, start, count)
        if axis_high - axis_low > high - low:
            key_start = start
            low = axis_low
            high = axis_high
    pivot, excess_count = _select_pivot(coordinates, key_start, count, left_count, low, high)
    if excess_count:
        key_start = _break_ties(coordinates, key_start, count, pivot, excess_count)

    # The copies overwrite the start of the next segment, so save and restore it.
    end = target + count
    saved_x = load_half(coordinates, end)
    saved_y = load_half(coordinates, end + row_length)
    saved_z = load_half(coordinates, end + 2 * row_length)
    saved_indices = load_half(indices, end)
    segment = (source, key_start, count)
    _copy_side(coordinates, indices, segment, pivot, 0, target)
    _copy_side(coordinates, indices, segment, pivot, _ALL_HALF_LANES, target + left_count)
    store(coordinates, end, saved_x)
    store(coordinates, end + row_length, saved_y)
    store(coordinates, end + 2 * row_length, saved_z)
    store(indices, end, saved_indices)
