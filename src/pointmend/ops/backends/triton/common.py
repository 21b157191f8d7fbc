"""Constants and device functions that several kernels use."""

import triton
import triton.language as tl

from pointmend.ops.backends import COORDINATE_LIMIT

MAX_COORDINATE = tl.constexpr(COORDINATE_LIMIT)
INFINITY = tl.constexpr(float("inf"))
PADDING_INDEX = tl.constexpr(2**31 - 1)  # sorts after every valid index


@triton.jit
def load_clamped(pointers: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Load coordinates and clamp them to ``MAX_COORDINATE``, which also replaces NaN."""
    value = tl.load(pointers, mask, 0.0)
    limit = tl.full(value.shape, MAX_COORDINATE, value.dtype)
    return tl.where(value < limit, tl.maximum(value, -limit), limit)  # NaN fails the comparison


@triton.jit
def compute_squared_norm(x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tensor:
    """Sum the squares in the same order as the other backends, so that rounding is identical."""
    return x * x + y * y + z * z


@triton.jit
def compute_square_root(value: tl.tensor) -> tl.tensor:
    """Round as IEEE 754 requires. In float32, ``tl.sqrt`` is an approximation."""
    return tl.sqrt_rn(value) if value.dtype == tl.float32 else tl.sqrt(value)


@triton.jit
def load_xyz(
    cloud_ptr: tl.tensor, stride: tl.int32, index: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Load the points at ``index`` from a cloud of shape ``(3, stride)``."""
    x_ptr = cloud_ptr + index
    return tl.load(x_ptr), tl.load(x_ptr + stride), tl.load(x_ptr + 2 * stride)


@triton.jit
def find_nearest(distances: tl.tensor, indices: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return each column's minimum distance, and the lowest index that has it."""
    min_distance = tl.min(distances, 0)
    tied_indices = tl.where(distances == min_distance[None, :], indices, PADDING_INDEX)
    return min_distance, tl.min(tied_indices, 0)
