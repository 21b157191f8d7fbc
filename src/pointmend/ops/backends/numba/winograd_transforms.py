"""The transforms of Winograd's F(4, 3) algorithm, between a cube's cells and 6³ polynomial values.

Each works on 16 channels at once. A 3D transform applies a 1D transform along each axis in turn.

A 1D transform reads vectors from ``source``, at ``start`` and every ``step`` elements after it, and
writes vectors to ``target``, at ``offset`` and every ``stride`` elements. Both may be one array.
"""

from typing import Any

import numpy as np

from pointmend.ops.backends.numba.jit import jit_inline
from pointmend.ops.backends.numba.simd import LANES, load, store

POINTS_PER_AXIS = 6
POINT_COUNT = POINTS_PER_AXIS**3
# Strides in a scratch cube of 6³ vectors.
_ROW_STRIDE = POINTS_PER_AXIS * LANES
_PLANE_POINTS = POINTS_PER_AXIS**2
_PLANE_STRIDE = _PLANE_POINTS * LANES

# The interpolation points are 0, ±A, ±B and infinity. They have several times less rounding error
# than the usual ±1 and ±2.
A = 0.625
B = 1.5
# The Lagrange weights of 0, ±A and ±B.
_WEIGHT_0 = 1 / (A * B) ** 2
_WEIGHT_A = 0.5 / (A**4 - (A * B) ** 2)
_WEIGHT_B = 0.5 / (B**4 - (A * B) ** 2)


@jit_inline
def transform_input(
    source: Any, start: int, step: int, target: Any, offset: int, stride: int
) -> None:
    """Transform 6 input cells to 6 points."""
    d0 = load(source, start)
    d1 = load(source, start + step)
    d2 = load(source, start + 2 * step)
    d3 = load(source, start + 3 * step)
    d4 = load(source, start + 4 * step)
    d5 = load(source, start + 5 * step)
    store(target, offset, d0 * (A * A * B * B) - d2 * (A * A + B * B) + d4)
    even = d4 - d2 * (B * B)
    odd = (d3 - d1 * (B * B)) * A
    store(target, offset + stride, even + odd)
    store(target, offset + 2 * stride, even - odd)
    even = d4 - d2 * (A * A)
    odd = (d3 - d1 * (A * A)) * B
    store(target, offset + 3 * stride, even + odd)
    store(target, offset + 4 * stride, even - odd)
    store(target, offset + 5 * stride, d1 * (A * A * B * B) - d3 * (A * A + B * B) + d5)


@jit_inline
def transform_filter(
    source: Any, start: int, step: int, target: Any, offset: int, stride: int
) -> None:
    """Transform 3 filter taps to 6 points."""
    g0 = load(source, start)
    g1 = load(source, start + step)
    g2 = load(source, start + 2 * step)
    store(target, offset, g0 * _WEIGHT_0)
    even = (g0 + g2 * (A * A)) * _WEIGHT_A
    odd = g1 * (A * _WEIGHT_A)
    store(target, offset + stride, even + odd)
    store(target, offset + 2 * stride, even - odd)
    even = (g0 + g2 * (B * B)) * _WEIGHT_B
    odd = g1 * (B * _WEIGHT_B)
    store(target, offset + 3 * stride, even + odd)
    store(target, offset + 4 * stride, even - odd)
    store(target, offset + 5 * stride, g2)


@jit_inline
def transform_output(
    source: Any, start: int, step: int, target: Any, offset: int, stride: int
) -> None:
    """Transform 6 points to 4 output cells."""
    m0 = load(source, start)
    m1 = load(source, start + step)
    m2 = load(source, start + 2 * step)
    m3 = load(source, start + 3 * step)
    m4 = load(source, start + 4 * step)
    m5 = load(source, start + 5 * step)
    even_a = m1 + m2
    odd_a = m1 - m2
    even_b = m3 + m4
    odd_b = m3 - m4
    store(target, offset, m0 + even_a + even_b)
    store(target, offset + stride, odd_a * A + odd_b * B)
    store(target, offset + 2 * stride, even_a * (A * A) + even_b * (B * B))
    store(target, offset + 3 * stride, odd_a * (A * A * A) + odd_b * (B * B * B) + m5)


@jit_inline
def transform_grad_output(
    source: Any, start: int, step: int, target: Any, offset: int, stride: int
) -> None:
    """Transform the gradients of 4 output cells to 6 points: ``transform_output`` transposed."""
    d0 = load(source, start)
    d1 = load(source, start + step)
    d2 = load(source, start + 2 * step)
    d3 = load(source, start + 3 * step)
    store(target, offset, d0)
    even = d0 + d2 * (A * A)
    odd = d1 * A + d3 * (A * A * A)
    store(target, offset + stride, even + odd)
    store(target, offset + 2 * stride, even - odd)
    even = d0 + d2 * (B * B)
    odd = d1 * B + d3 * (B * B * B)
    store(target, offset + 3 * stride, even + odd)
    store(target, offset + 4 * stride, even - odd)
    store(target, offset + 5 * stride, d3)


@jit_inline
def transform_grad_filter(
    source: Any, start: int, step: int, target: Any, offset: int, stride: int
) -> None:
    """Transform 6 points to the gradients of 3 filter taps: ``transform_filter`` transposed."""
    m0 = load(source, start)
    m1 = load(source, start + step)
    m2 = load(source, start + 2 * step)
    m3 = load(source, start + 3 * step)
    m4 = load(source, start + 4 * step)
    m5 = load(source, start + 5 * step)
    even_a = (m1 + m2) * _WEIGHT_A
    even_b = (m3 + m4) * _WEIGHT_B
    store(target, offset, m0 * _WEIGHT_0 + even_a + even_b)
    store(target, offset + stride, (m1 - m2) * (A * _WEIGHT_A) + (m3 - m4) * (B * _WEIGHT_B))
    store(target, offset + 2 * stride, even_a * (A * A) + even_b * (B * B) + m5)


@jit_inline
def get_row_offset(i: int, j: int) -> int:
    """Return the offset of row (i, j) in a scratch cube of 6³ vectors."""
    return i * _PLANE_STRIDE + j * _ROW_STRIDE


def make_forward_transform(transform_1d: Any, size: int) -> Any:
    """Make the function that completes a transform from cells to points along the first two axes.

    Args:
        transform_1d: A 1D transform from ``size`` values to 6.
        size: Cells per axis.

    Returns:
        ``transform_cube(cube, target, offset, stride)``. ``cube`` holds ``size``² rows to which
        ``transform_1d`` has been applied. The 216 results are written ``stride`` elements apart.
    """

    @jit_inline
    def transform_cube(cube: np.ndarray, target: np.ndarray, offset: int, stride: int) -> None:
        for i in range(size):
            for k in range(POINTS_PER_AXIS):
                start = get_row_offset(i, 0) + k * LANES
                transform_1d(cube, start, _ROW_STRIDE, cube, start, _ROW_STRIDE)
        for k in range(_PLANE_POINTS):
            transform_1d(
                cube, k * LANES, _PLANE_STRIDE, target, offset + k * stride, _PLANE_POINTS * stride
            )

    return transform_cube


def make_inverse_transform(transform_1d: Any, size: int) -> Any:
    """Make the function that starts a transform from points to cells along the first two axes.

    Args:
        transform_1d: A 1D transform from 6 values to ``size``.
        size: Cells per axis.

    Returns:
        ``transform_cube(source, start, step, cube)``. It reads 216 vectors ``step`` elements apart,
        and leaves ``size``² rows in ``cube``, to which ``transform_1d`` has yet to be applied.
    """

    @jit_inline
    def transform_cube(source: np.ndarray, start: int, step: int, cube: np.ndarray) -> None:
        for k in range(_PLANE_POINTS):
            transform_1d(
                source, start + k * step, _PLANE_POINTS * step, cube, k * LANES, _PLANE_STRIDE
            )
        for i in range(size):
            for k in range(POINTS_PER_AXIS):
                offset = get_row_offset(i, 0) + k * LANES
                transform_1d(cube, offset, _ROW_STRIDE, cube, offset, _ROW_STRIDE)

    return transform_cube
