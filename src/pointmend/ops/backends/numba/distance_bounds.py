"""Lower bounds on nearest-neighbor distances, from distance fields sampled on a grid.

With d(p) the distance from p to a cloud, d(p)² - |p|² is a minimum of linear functions, and so
concave. If p is the convex combination of grid vertices c with weights w, that gives
d(p)² >= sum w d(c)² - sum w |c - p|². The second sum, the correction, shrinks with the square of
the grid spacing.
"""

from typing import Any

import numpy as np

from pointmend.ops.backends.numba.jit import jit_inline, jit_kernel, jit_task
from pointmend.ops.backends.numba.simd import (
    LANES,
    floor,
    full_like,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    to_float32,
    where,
)
from pointmend.ops.backends.numba.thread_pool import (
    ThreadPool,
    get_thread_pool,
    make_parallel_loop,
)

# Elements of ``grid_parameters``, after the origin.
_SPACING = 3
_DISTANCE_UNIT = 4
# Rows of an interpolation table, after the four vertex indices.
_FIRST_WEIGHT_ROW = 4
_CORRECTION_ROW = 8


@jit_inline
def _locate_on_axis(
    coordinates: np.ndarray, start: int, origin: Any, spacing: Any, vertex_count: int
) -> tuple[Any, Any, Any]:
    """For 16 coordinates, compute the cell, the fraction across it and this axis's correction.

    Outside the grid, the squared distance to it reduces the correction.
    """
    position = (load(coordinates, start) - origin) * (1 / spacing)
    clamped = minimum(maximum(position, 0), vertex_count - 1)
    cell = minimum(floor(clamped), vertex_count - 2)
    fraction = clamped - cell
    overshoot = position - clamped
    return cell, fraction, fraction - fraction * fraction - overshoot * overshoot


@jit_inline
def _fill_interpolation_table(
    points: np.ndarray,
    start: int,
    grid_shape: np.ndarray,
    grid_parameters: np.ndarray,
    table: np.ndarray,
) -> None:
    """For 16 points, write four vertex indices, their weights and the correction, ``(9, 16)``."""
    spacing = grid_parameters[_SPACING]
    i, x, x_term = _locate_on_axis(points[0], start, grid_parameters[0], spacing, grid_shape[0])
    j, y, y_term = _locate_on_axis(points[1], start, grid_parameters[1], spacing, grid_shape[1])
    k, z, z_term = _locate_on_axis(points[2], start, grid_parameters[2], spacing, grid_shape[2])
    one = full_like(x, 1)
    x_stride = one * (grid_shape[1] * grid_shape[2])
    y_stride = one * grid_shape[2]
    # The cell's tetrahedron that contains the point: step along the axes by decreasing fraction.
    largest = maximum(maximum(x, y), z)
    smallest = minimum(minimum(x, y), z)
    median = x + y + z - largest - smallest
    first = i * x_stride + j * y_stride + k
    fourth = first + x_stride + y_stride + 1
    second = first + where(x == largest, x_stride, where(y == largest, y_stride, one))
    third = fourth - where(z == smallest, one, where(y == smallest, y_stride, x_stride))
    vertices = (first, second, third, fourth)
    weights = (one - largest, largest - median, median - smallest, smallest)
    for corner in range(4):
        store(table, corner * LANES, vertices[corner])
        store(table, (_FIRST_WEIGHT_ROW + corner) * LANES, weights[corner])
    correction = (x_term + y_term + z_term) * (spacing / grid_parameters[_DISTANCE_UNIT]) ** 2
    store(table, _CORRECTION_ROW * LANES, correction)


@jit_task
def _bound_cloud(
    cloud_index: int,
    fields: np.ndarray,
    grid_shape: np.ndarray,
    grid_parameters: np.ndarray,
    points: np.ndarray,
    starts: np.ndarray,
    power: int,
    output: np.ndarray,
) -> None:
    """Write one cloud's row of ``output``, ``(S, 16)``. Each lane holds one distance field."""
    table = np.empty((_CORRECTION_ROW + 1) * LANES, np.float32)
    sums = np.empty(LANES, np.float32)
    start = starts[cloud_index]
    stop = starts[cloud_index + 1]
    for chunk_start in range(start, stop, LANES):
        _fill_interpolation_table(points, chunk_start, grid_shape, grid_parameters, table)
        total = full_like(sums, 0)
        for point in range(min(LANES, stop - chunk_start)):
            squared_bound = full_like(sums, -table[_CORRECTION_ROW * LANES + point])
            for corner in range(4):
                vertex = int(table[corner * LANES + point])
                weight = table[(_FIRST_WEIGHT_ROW + corner) * LANES + point]
                distance = to_float32(load(fields, vertex * LANES))
                squared_bound = squared_bound + distance * distance * weight
            squared_bound = maximum(squared_bound, 0)
            total = total + (squared_bound if power == 2 else sqrt(squared_bound))
        store(sums, 0, total)
        for lane in range(LANES):
            output[cloud_index, lane] += sums[lane]
    for lane in range(LANES):
        output[cloud_index, lane] *= grid_parameters[_DISTANCE_UNIT] ** power / (stop - start)


_bound_cloud_loop = make_parallel_loop(_bound_cloud)


@jit_kernel
def _bound_clouds(thread_pool: ThreadPool, cloud_count: int, arguments: Any) -> None:
    """Run ``_bound_cloud`` for every cloud."""
    _bound_cloud_loop(thread_pool, cloud_count, arguments)


def mean_distance_bounds(
    fields: np.ndarray,
    grid_shape: np.ndarray,
    grid_parameters: np.ndarray,
    points: np.ndarray,
    starts: np.ndarray,
    power: int = 1,
) -> np.ndarray:
    """Compute lower bounds on the mean distance from each of S clouds to each of 16 targets.

    Args:
        fields: The distances from the grid's vertices to the targets, rounded down to multiples of
            the distance unit: ``(V, 16)`` in uint16. The targets must lie inside the grid.
        grid_shape: The vertex count on each axis, ``(3,)``. Each is at least 2, and V < 2²⁴.
        grid_parameters: The grid's origin, its spacing and the distance unit, ``(5,)`` in float32.
        points: The S clouds concatenated, and 16 spare points: ``(3, P + 16)``, all finite.
        starts: The offset of each cloud in ``points``, and then P: ``(S + 1,)``.
        power: 1 bounds the mean distance, and 2 the mean squared distance.

    Returns:
        ``(S, 16)``, in the units of the points to that ``power``.
    """
    output = np.zeros((len(starts) - 1, LANES))
    arguments = (fields, grid_shape, grid_parameters, points, starts, power, output)
    _bound_clouds(get_thread_pool(), len(output), arguments)
    return output
