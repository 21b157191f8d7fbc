"""Kernels for farthest point sampling; ``sampling`` describes the two methods.

The kernels share these arguments, where N is a multiple of every block size:

- ``points_ptr``: the clouds, ``(B, 3, N)``, and ``lengths_ptr``: their valid sizes, ``(B,)``.
- ``min_distances_ptr``: each point's squared distance to the nearest sample, ``(B, N)``, or -1 for
  a sample and for padding.
- ``radii_ptr``: each sample's ``min_distances`` when it was taken, ``(B, N)``, or -1 for any other
  point.
- ``candidates_ptr``: the indices of a round's candidates, ``(B, CANDIDATE_COUNT)``.
- ``accepted_ptr``: the indices of those that became samples, ``(B, CANDIDATE_COUNT)``.
- ``counts_ptr``: the number of candidates and the number of accepted ones, ``(B, 2)``.
"""

import triton
import triton.language as tl

from pointmend.ops.backends.triton.common import INFINITY, compute_squared_norm, load_xyz


@triton.jit
def sample_in_registers(
    points_ptr: tl.tensor,
    lengths_ptr: tl.tensor,
    output_ptr: tl.tensor,
    sample_count: tl.int32,
    BLOCK_SIZE: tl.constexpr,
    KEEP_COORDINATES: tl.constexpr,
) -> None:
    """Sample a cloud of one block, whose distances stay in registers.

    Args:
        points_ptr: ``(B, 3, BLOCK_SIZE)``.
        lengths_ptr: The number of valid points in each cloud, ``(B,)``.
        output_ptr: The sampled indices, ``(B, sample_count)``.
        sample_count: Samples from each cloud.
        BLOCK_SIZE: The padded size of a cloud.
        KEEP_COORDINATES: Whether the coordinates fit into registers too. Otherwise each step
            loads them from the cache.
    """
    batch_index = tl.program_id(0).to(tl.int64)
    index = tl.arange(0, BLOCK_SIZE)
    cloud_ptr = points_ptr + batch_index * 3 * BLOCK_SIZE
    x, y, z = load_xyz(cloud_ptr, BLOCK_SIZE, index)
    min_distances = tl.where(index < tl.load(lengths_ptr + batch_index), INFINITY, -1.0).to(x.dtype)
    step = 0
    while step < sample_count:
        sample_index = tl.argmax(min_distances, 0, tie_break_left=True)
        tl.store(output_ptr + batch_index * sample_count + step, sample_index)
        sample_x, sample_y, sample_z = load_xyz(cloud_ptr, BLOCK_SIZE, sample_index)
        if not KEEP_COORDINATES:
            x, y, z = load_xyz(cloud_ptr, BLOCK_SIZE, index)
        distances = compute_squared_norm(sample_x - x, sample_y - y, sample_z - z)
        min_distances = tl.where(index == sample_index, -1.0, tl.minimum(min_distances, distances))
        step += 1


@triton.jit
def _find_farthest(
    min_distances_ptr: tl.tensor, length: tl.tensor, BLOCK_SIZE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return the maximum of one cloud's distances, and the lowest index that has it."""
    lane_max = tl.full((BLOCK_SIZE,), -1.0, min_distances_ptr.dtype.element_ty)
    lane_argmax = tl.zeros((BLOCK_SIZE,), tl.int32)
    start = 0
    while start < length:
        index = start + tl.arange(0, BLOCK_SIZE)
        min_distances = tl.load(min_distances_ptr + index)
        lane_argmax = tl.where(min_distances > lane_max, index, lane_argmax)
        lane_max = tl.maximum(min_distances, lane_max)
        start += BLOCK_SIZE
    maximum = tl.max(lane_max)
    return maximum, tl.min(tl.where(lane_max == maximum, lane_argmax, length))


@triton.jit
def _count_missing_samples(
    min_distances_ptr: tl.tensor,
    radii_ptr: tl.tensor,
    length: tl.tensor,
    sample_count: tl.int32,
    BLOCK_SIZE: tl.constexpr,
) -> tl.tensor:
    """Count the samples that one cloud still needs, or return zero or less if it needs none.

    A sample counts only once it precedes every remaining point, as its rank is then final.
    """
    max_distance, farthest_index = _find_farthest(min_distances_ptr, length, BLOCK_SIZE)
    lane_counts = tl.zeros((BLOCK_SIZE,), tl.int32)
    start = 0
    while start < length:
        index = start + tl.arange(0, BLOCK_SIZE)
        radii = tl.load(radii_ptr + index)
        is_final = _precedes(radii, index, max_distance, farthest_index) & (radii >= 0)
        lane_counts += is_final.to(tl.int32)
        start += BLOCK_SIZE
    return tl.minimum(sample_count, length) - tl.sum(lane_counts)


@triton.jit
def _precedes(
    distance: tl.tensor, index: tl.tensor, other_distance: tl.tensor, other_index: tl.tensor
) -> tl.tensor:
    """Compare in sampling order: the larger distance first, and then the lower index."""
    return (distance > other_distance) | ((distance == other_distance) & (index < other_index))


@triton.jit
def _count_keys_from(
    keys_ptr: tl.tensor, threshold: tl.tensor, length: tl.tensor, BLOCK_SIZE: tl.constexpr
) -> tl.tensor:
    """Count the keys of one cloud that are at least ``threshold``."""
    lane_counts = tl.zeros((BLOCK_SIZE,), tl.int32)
    start = 0
    while start < length:
        keys = tl.load(keys_ptr + start + tl.arange(0, BLOCK_SIZE))
        lane_counts += (keys >= threshold).to(tl.int32)
        start += BLOCK_SIZE
    return tl.sum(lane_counts)


@triton.jit
def select_candidates(
    min_distances_ptr: tl.tensor,
    radii_ptr: tl.tensor,
    lengths_ptr: tl.tensor,
    candidates_ptr: tl.tensor,
    counts_ptr: tl.tensor,
    sample_count: tl.int32,
    point_count: tl.int32,
    CANDIDATE_COUNT: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    """List the points that come first in sampling order, with one program for each cloud.

    It lists at most ``CANDIDATE_COUNT`` points, at least half as many if they remain, and none for
    a cloud that has all its samples.
    """
    batch_index = tl.program_id(0).to(tl.int64)
    min_distances_ptr += batch_index * point_count
    radii_ptr += batch_index * point_count
    length = tl.load(lengths_ptr + batch_index)
    listed_count = tl.zeros_like(length)
    if _count_missing_samples(min_distances_ptr, radii_ptr, length, sample_count, BLOCK_SIZE) > 0:
        # Non-negative floats have the order of their bits, so the threshold is found bit by bit.
        bit_count: tl.constexpr = radii_ptr.dtype.element_ty.primitive_bitwidth
        key_dtype: tl.constexpr = tl.int32 if bit_count == 32 else tl.int64
        keys_ptr = min_distances_ptr.to(tl.pointer_type(key_dtype))
        threshold = tl.zeros((), key_dtype)
        bit = tl.full((), 1 << (bit_count - 2), key_dtype)
        while bit > 0:
            key_count = _count_keys_from(keys_ptr, threshold | bit, length, BLOCK_SIZE)
            is_enough = 2 * key_count >= CANDIDATE_COUNT
            threshold = tl.where(is_enough, threshold | bit, threshold)
            bit = tl.where(is_enough & (key_count <= CANDIDATE_COUNT), 0, bit >> 1)

        # The keys above the threshold all fit. Equal ones follow in index order while they do.
        for list_ties in tl.static_range(2):
            start = 0
            while start < length:
                index = start + tl.arange(0, BLOCK_SIZE)
                keys = tl.load(keys_ptr + index)
                is_listed = keys == threshold if list_ties else keys > threshold
                slot = listed_count + tl.cumsum(is_listed.to(tl.int32), 0) - 1
                slot_ptr = candidates_ptr + batch_index * CANDIDATE_COUNT + slot
                tl.store(slot_ptr, index, is_listed & (slot < CANDIDATE_COUNT))
                listed_count += tl.sum(is_listed.to(tl.int32))
                start += BLOCK_SIZE
    tl.store(counts_ptr + 2 * batch_index, tl.minimum(listed_count, CANDIDATE_COUNT))
    tl.store(counts_ptr + 2 * batch_index + 1, 0)


@triton.jit
def accept_candidates(
    points_ptr: tl.tensor,
    min_distances_ptr: tl.tensor,
    radii_ptr: tl.tensor,
    candidates_ptr: tl.tensor,
    accepted_ptr: tl.tensor,
    counts_ptr: tl.tensor,
    point_count: tl.int32,
    CANDIDATE_COUNT: tl.constexpr,
    TILE_SIZE: tl.constexpr,
) -> None:
    """Sample each candidate that is outside the ball of every candidate that precedes it.

    Each program decides on ``TILE_SIZE`` candidates.
    """
    tile_count: tl.constexpr = CANDIDATE_COUNT // TILE_SIZE
    batch_index = (tl.program_id(0) // tile_count).to(tl.int64)
    first_slot = tl.program_id(0) % tile_count * TILE_SIZE
    candidate_count = tl.load(counts_ptr + 2 * batch_index)
    if first_slot < candidate_count:
        cloud_ptr = points_ptr + batch_index * 3 * point_count
        min_distances_ptr += batch_index * point_count
        candidates_ptr += batch_index * CANDIDATE_COUNT
        lane = tl.arange(0, TILE_SIZE)
        # Lanes past the end repeat the last candidate.
        index = tl.load(candidates_ptr + tl.minimum(first_slot + lane, candidate_count - 1))
        x, y, z = load_xyz(cloud_ptr, point_count, index)
        radius = tl.load(min_distances_ptr + index)
        is_blocked = tl.zeros((TILE_SIZE, TILE_SIZE), tl.int1)
        start = 0
        while start < candidate_count:
            other_index = tl.load(candidates_ptr + tl.minimum(start + lane, candidate_count - 1))
            other_x, other_y, other_z = load_xyz(cloud_ptr, point_count, other_index)
            other_radius = tl.load(min_distances_ptr + other_index)[:, None]
            distances = compute_squared_norm(
                other_x[:, None] - x[None, :],
                other_y[:, None] - y[None, :],
                other_z[:, None] - z[None, :],
            )
            is_earlier = _precedes(
                other_radius, other_index[:, None], radius[None, :], index[None, :]
            )
            is_blocked |= is_earlier & (distances < other_radius)
            start += TILE_SIZE
        is_candidate = first_slot + lane < candidate_count
        is_accepted = is_candidate & (tl.max(is_blocked.to(tl.int32), 0) == 0)
        tl.store(radii_ptr + batch_index * point_count + index, radius, is_accepted)
        increments = is_accepted.to(tl.int32)
        offset = tl.atomic_add(counts_ptr + 2 * batch_index + 1, tl.sum(increments))
        slot = offset + tl.cumsum(increments, 0) - 1
        tl.store(accepted_ptr + batch_index * CANDIDATE_COUNT + slot, index, is_accepted)


@triton.jit
def update_min_distances(
    points_ptr: tl.tensor,
    min_distances_ptr: tl.tensor,
    radii_ptr: tl.tensor,
    accepted_ptr: tl.tensor,
    counts_ptr: tl.tensor,
    point_count: tl.int32,
    CANDIDATE_COUNT: tl.constexpr,
    TILE_SIZE: tl.constexpr,
) -> None:
    """Include a round's samples in ``min_distances``, for ``TILE_SIZE`` points in each program."""
    tile_count = point_count // TILE_SIZE
    batch_index = (tl.program_id(0) // tile_count).to(tl.int64)
    accepted_count = tl.load(counts_ptr + 2 * batch_index + 1)
    if accepted_count > 0:
        cloud_ptr = points_ptr + batch_index * 3 * point_count
        lane = tl.arange(0, TILE_SIZE)
        index = tl.program_id(0) % tile_count * TILE_SIZE + lane
        x, y, z = load_xyz(cloud_ptr, point_count, index)
        min_distances = tl.load(min_distances_ptr + batch_index * point_count + index)
        start = 0
        while start < accepted_count:
            slot = tl.minimum(start + lane, accepted_count - 1)
            sample_index = tl.load(accepted_ptr + batch_index * CANDIDATE_COUNT + slot)
            sample_x, sample_y, sample_z = load_xyz(cloud_ptr, point_count, sample_index)
            distances = compute_squared_norm(
                sample_x[:, None] - x[None, :],
                sample_y[:, None] - y[None, :],
                sample_z[:, None] - z[None, :],
            )
            min_distances = tl.minimum(min_distances, tl.min(distances, 0))
            start += TILE_SIZE
        is_sample = tl.load(radii_ptr + batch_index * point_count + index) >= 0
        min_distances = tl.where(is_sample, -1.0, min_distances)
        tl.store(min_distances_ptr + batch_index * point_count + index, min_distances)


@triton.jit
def sample_remaining(
    points_ptr: tl.tensor,
    min_distances_ptr: tl.tensor,
    radii_ptr: tl.tensor,
    lengths_ptr: tl.tensor,
    sample_count: tl.int32,
    point_count: tl.int32,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    """Take the missing samples one at a time, with one program for each cloud."""
    batch_index = tl.program_id(0).to(tl.int64)
    cloud_ptr = points_ptr + batch_index * 3 * point_count
    min_distances_ptr += batch_index * point_count
    radii_ptr += batch_index * point_count
    length = tl.load(lengths_ptr + batch_index)
    missing_count = _count_missing_samples(
        min_distances_ptr, radii_ptr, length, sample_count, BLOCK_SIZE
    )
    radius, sample_index = _find_farthest(min_distances_ptr, length, BLOCK_SIZE)
    while (missing_count > 0) & (radius >= 0):
        tl.debug_barrier()  # all threads have read what this step overwrites
        tl.store(radii_ptr + sample_index, radius)
        sample_x, sample_y, sample_z = load_xyz(cloud_ptr, point_count, sample_index)
        start = 0
        while start < length:
            index = start + tl.arange(0, BLOCK_SIZE)
            x, y, z = load_xyz(cloud_ptr, point_count, index)
            distances = compute_squared_norm(sample_x - x, sample_y - y, sample_z - z)
            min_distances = tl.minimum(tl.load(min_distances_ptr + index), distances)
            min_distances = tl.where(index == sample_index, -1.0, min_distances)
            tl.store(min_distances_ptr + index, min_distances)
            start += BLOCK_SIZE
        tl.debug_barrier()
        radius, sample_index = _find_farthest(min_distances_ptr, length, BLOCK_SIZE)
        missing_count -= 1
