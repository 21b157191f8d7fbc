"""Exact farthest point sampling, sequentially or in parallel rounds.

The sequential method takes one dependent step for each sample, on one multiprocessor for each
cloud. It is used for few samples.

The parallel method orders the points by their distance to the nearest sample, descending, and then
by index. A point's ball has that distance as its radius. If a point is outside the balls of all
points that precede it, then neither can change the other's distance, so its own is final and it can
be sampled early. Each round does so for the first ``CANDIDATE_COUNT`` points. Sorting the samples
by their final distance then restores the sequential order.
"""

import math

import torch
import triton
from torch import Tensor
from torch.nn import functional

from pointmend.ops.backends import reference
from pointmend.ops.backends.triton import launch, sampling_kernels

# Limits of the sequential kernel, in bytes for one coordinate of a padded cloud.
MAX_BYTES_FOR_COORDINATES_IN_REGISTERS = 1 << 15
MAX_BYTES_FOR_DISTANCES_IN_REGISTERS = 1 << 16
# The rounds take about a hundred launches, which only long sequences of steps repay.
MIN_SAMPLES_FOR_ROUNDS = 1024
MIN_PAIRS_FOR_ROUNDS = 1 << 25  # samples times points
CANDIDATE_COUNT = 1024
BLOCK_SIZE = 4096
TILE_SIZE = 32


def estimate_round_count(sample_count: int) -> int:
    """Estimate the rounds that a typical surface needs. Too few cost time, but not exactness."""
    return int(3 * math.log2(sample_count) + 3 * sample_count / CANDIDATE_COUNT) + 3


def farthest_point_sample(points: Tensor, lengths: Tensor | None, sample_count: int) -> Tensor:
    """Implement ``ops.registry.farthest_point_sample``."""
    point_count = points.shape[1]
    step_count = min(sample_count, point_count)
    block_size = triton.next_power_of_2(point_count)
    device_lengths = launch.resolve_lengths(points, lengths)
    if step_count >= MIN_SAMPLES_FOR_ROUNDS and step_count * point_count >= MIN_PAIRS_FOR_ROUNDS:
        round_count = estimate_round_count(step_count)
        indices = _sample_in_rounds(points, device_lengths, step_count, round_count)
    elif block_size * points.element_size() > MAX_BYTES_FOR_DISTANCES_IN_REGISTERS:
        indices = _sample_in_rounds(points, device_lengths, step_count, round_count=0)
    else:
        indices = _sample_in_registers(points, device_lengths, step_count, block_size)
    if lengths is None and sample_count <= point_count:
        return indices
    return reference.cycle_samples(indices, point_count, lengths, sample_count)


def _pad_coordinates(points: Tensor, block_size: int) -> Tensor:
    """Convert ``(B, N, 3)`` to ``(B, 3, M)``, where M is a multiple of ``block_size``.

    Full blocks need no masks, and their addresses need no registers.
    """
    padding = -points.shape[1] % block_size
    return functional.pad(reference.clamp_coordinates(points).mT, (0, padding)).contiguous()


def _sample_in_registers(
    points: Tensor, lengths: Tensor, sample_count: int, block_size: int
) -> Tensor:
    """Sample clouds of at most ``block_size`` points sequentially: ``(B, sample_count)``."""
    indices = points.new_empty(len(points), sample_count, dtype=torch.int64)
    block_bytes = block_size * points.element_size()
    launch.launch_kernel(
        sampling_kernels.sample_in_registers,
        len(points),
        *(_pad_coordinates(points, block_size), lengths, indices, sample_count),
        BLOCK_SIZE=block_size,
        KEEP_COORDINATES=block_bytes <= MAX_BYTES_FOR_COORDINATES_IN_REGISTERS,
        num_warps=min(max(block_bytes // 1024, 1), 32),
    )
    return indices


def _sample_in_rounds(
    points: Tensor, lengths: Tensor, sample_count: int, round_count: int
) -> Tensor:
    """Run ``round_count`` rounds, and then sequential steps: ``(B, sample_count)``."""
    points = _pad_coordinates(points, BLOCK_SIZE)
    batch_size, _, point_count = points.shape
    radii = points.new_full((batch_size, point_count), -1)
    is_valid = torch.arange(point_count, device=points.device) < lengths[:, None]
    min_distances = radii.masked_fill(is_valid, torch.inf)
    candidates = lengths.new_empty(batch_size, CANDIDATE_COUNT)
    accepted = torch.empty_like(candidates)
    counts = lengths.new_empty(batch_size, 2)
    for _ in range(round_count):
        launch.launch_kernel(
            sampling_kernels.select_candidates,
            batch_size,
            *(min_distances, radii, lengths, candidates, counts, sample_count, point_count),
            CANDIDATE_COUNT=CANDIDATE_COUNT,
            BLOCK_SIZE=BLOCK_SIZE,
            num_warps=16,
        )
        launch.launch_kernel(
            sampling_kernels.accept_candidates,
            batch_size * CANDIDATE_COUNT // TILE_SIZE,
            *(points, min_distances, radii, candidates, accepted, counts, point_count),
            CANDIDATE_COUNT=CANDIDATE_COUNT,
            TILE_SIZE=TILE_SIZE,
            num_warps=1,
        )
        launch.launch_kernel(
            sampling_kernels.update_min_distances,
            batch_size * point_count // TILE_SIZE,
            *(points, min_distances, radii, accepted, counts, point_count),
            CANDIDATE_COUNT=CANDIDATE_COUNT,
            TILE_SIZE=TILE_SIZE,
            num_warps=1,
        )
    launch.launch_kernel(
        sampling_kernels.sample_remaining,
        batch_size,
        *(points, min_distances, radii, lengths, sample_count, point_count),
        BLOCK_SIZE=BLOCK_SIZE,
        num_warps=32,
    )
    return radii.argsort(dim=1, descending=True, stable=True)[:, :sample_count].contiguous()
