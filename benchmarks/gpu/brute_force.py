"""An autotuned brute-force Chamfer distance in Triton, as a baseline."""

import torch
import triton
import triton.language as tl

_CONFIGS = [
    triton.Config({"QUERY_BLOCK": query_block, "POINT_BLOCK": point_block}, warp_count)
    for query_block, warp_count in [(32, 1), (128, 4), (128, 2), (256, 4)]
    for point_block in (16, 32)
]


@triton.autotune(_CONFIGS, key=["size"])
@triton.jit
def _find_nearest(
    query_ptr,
    points_ptr,
    distances_ptr,
    indices_ptr,
    size,
    QUERY_BLOCK: tl.constexpr,
    POINT_BLOCK: tl.constexpr,
):
    """Search clouds of shape ``(B, 3, size)``. ``size`` is a multiple of every block size."""
    index = tl.program_id(0) * QUERY_BLOCK + tl.arange(0, QUERY_BLOCK)
    query_ptr += tl.program_id(1) * 3 * size + index
    points_ptr += tl.program_id(1) * 3 * size + tl.arange(0, POINT_BLOCK)
    x = tl.load(query_ptr)
    y = tl.load(query_ptr + size)
    z = tl.load(query_ptr + 2 * size)
    min_distance = tl.full((QUERY_BLOCK,), float("inf"), tl.float32)
    nearest_index = tl.zeros((QUERY_BLOCK,), tl.int32)
    for start in range(0, size, POINT_BLOCK):
        dx = x[None, :] - tl.load(points_ptr + start)[:, None]
        dy = y[None, :] - tl.load(points_ptr + start + size)[:, None]
        dz = z[None, :] - tl.load(points_ptr + start + 2 * size)[:, None]
        distance, offset = tl.min(dx * dx + dy * dy + dz * dz, 0, return_indices=True)
        nearest_index = tl.where(distance < min_distance, start + offset, nearest_index)
        min_distance = tl.minimum(distance, min_distance)
    tl.store(distances_ptr + tl.program_id(1) * size + index, tl.sqrt(min_distance))
    tl.store(indices_ptr + tl.program_id(1) * size + index, nearest_index)


def compute_chamfer(a, b):
    """Compute CD-L1, ``(B,)``, between two ``(B, N, 3)`` batches."""
    batch_size, size, _ = a.shape
    a = a.mT.contiguous()
    b = b.mT.contiguous()
    distances = a.new_empty(2, batch_size, size)
    indices = torch.empty_like(distances[0], dtype=torch.int32)
    kernel = _find_nearest[lambda meta: (size // meta["QUERY_BLOCK"], batch_size)]
    kernel(a, b, distances[0], indices, size)
    kernel(b, a, distances[1], indices, size)
    return distances.mean((0, 2))
