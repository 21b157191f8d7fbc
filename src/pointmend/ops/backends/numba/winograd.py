"""3 x 3 x 3 convolution by Winograd's minimal filtering (Lavin and Gray, CVPR 2016).

A tile of 4³ outputs is a product of polynomials, which are evaluated at 6 points along each axis.
That takes 216 multiplications for each pair of channels, where the direct sum takes 1,728.

Transformed values are stored in buffers of 216 matrices, one for each point. A matrix holds either
a chunk of tiles as rows, or the filters as panels of columns. Channels are padded to whole vectors.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pointmend.ops.backends import WINOGRAD_TILE_SIZE as TILE_SIZE
from pointmend.ops.backends.numba.arrays import to_array
from pointmend.ops.backends.numba.jit import jit_inline, jit_kernel, jit_task
from pointmend.ops.backends.numba.microkernel import Matrix, make_microkernel
from pointmend.ops.backends.numba.simd import LANES, full_like, load, store
from pointmend.ops.backends.numba.thread_pool import (
    ThreadPool,
    get_task_range,
    get_thread_pool,
    make_parallel_loop,
)
from pointmend.ops.backends.numba.winograd_transforms import (
    POINT_COUNT,
    POINTS_PER_AXIS,
    get_row_offset,
    make_forward_transform,
    make_inverse_transform,
    transform_filter,
    transform_grad_filter,
    transform_grad_output,
    transform_input,
    transform_output,
)

TILES_PER_CHUNK = 16  # so that the transformed tiles stay in the cache
_THREADS_PER_CHUNK = 4  # more threads get larger chunks, so that each still has several tiles
_POINTS_PER_TASK = 6
_MULTIPLICATION_TASK_COUNT = POINT_COUNT // _POINTS_PER_TASK
_KERNEL_SIZE = 3

# A block of the matrix multiplication takes half of the registers.
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_BLOCK_ROWS = 8 if _HAS_AVX512 else 4
_PANEL_WIDTH = 2 * LANES if _HAS_AVX512 else LANES
_MAX_PANEL_WIDTH = 2 * LANES  # a cached kernel may have been compiled for another capability

_multiply_wide_block = make_microkernel(_BLOCK_ROWS, _PANEL_WIDTH // LANES)
_multiply_narrow_block = make_microkernel(_BLOCK_ROWS, 1)
_transform_filter_cube = make_forward_transform(transform_filter, _KERNEL_SIZE)
_transform_grad_filter_cube = make_inverse_transform(transform_grad_filter, _KERNEL_SIZE)
_transform_output_cube = make_inverse_transform(transform_output, TILE_SIZE)

_Buffers = tuple[np.ndarray, np.ndarray, np.ndarray]


def _round_up(count: int, multiple: int = LANES) -> int:
    """Round ``count`` up to a multiple."""
    return (count + multiple - 1) // multiple * multiple


_pad_channels = jit_inline(_round_up)


@jit_inline
def _get_panel_offset(row: int, column: int, row_count: int) -> int:
    """Return the offset of an element in a matrix that is stored as panels of columns."""
    return (column // _PANEL_WIDTH * row_count + row) * _PANEL_WIDTH + column % _PANEL_WIDTH


@jit_inline
def _get_tile_origin(tile: int, size: int) -> tuple[int, int, int, int]:
    """Return the batch index and the first cell of a tile, in volumes of ``size``³ cells."""
    tiles_per_axis = size // TILE_SIZE
    return (
        tile // tiles_per_axis**3,
        tile // tiles_per_axis**2 % tiles_per_axis * TILE_SIZE,
        tile // tiles_per_axis % tiles_per_axis * TILE_SIZE,
        tile % tiles_per_axis * TILE_SIZE,
    )


# Transforms


def _make_tile_transform_loop(transform_1d: Any, window_size: int) -> Any:
    """Make the parallel loop that transforms the ``window_size``³ cells around each tile."""
    margin = (window_size - TILE_SIZE) // 2
    transform_cube = make_forward_transform(transform_1d, window_size)

    @jit_task
    def transform_tile(tile: int, volume: np.ndarray, first_tile: int, output: np.ndarray) -> None:
        size, channels = volume.shape[3:]
        cube = np.empty(POINT_COUNT * LANES, volume.dtype)
        zeros = full_like(volume, 0)
        batch_index, tile_x, tile_y, tile_z = _get_tile_origin(first_tile + tile, size)
        z = tile_z - margin
        for channel_start in range(0, channels, LANES):
            channel = min(channel_start, channels - LANES)  # the last two vectors may overlap
            for i in range(window_size):
                for j in range(window_size):
                    x = tile_x + i - margin
                    y = tile_y + j - margin
                    row = get_row_offset(i, j)
                    is_row_inside = 0 <= x < size and 0 <= y < size
                    start = (((batch_index * size + x) * size + y) * size + z) * channels + channel
                    if is_row_inside and 0 <= z <= size - window_size:
                        transform_1d(volume, start, channels, cube, row, LANES)
                        continue
                    for k in range(window_size):
                        is_inside = is_row_inside and 0 <= z + k < size
                        values = load(volume, start + k * channels) if is_inside else zeros
                        store(cube, row + k * LANES, values)
                    transform_1d(cube, row, LANES, cube, row, LANES)
            transform_cube(cube, output, tile * _pad_channels(channels) + channel, output.shape[1])

    return make_parallel_loop(transform_tile)


@jit_task
def _write_output_tile(
    tile: int, products: np.ndarray, first_tile: int, bias: np.ndarray, output: np.ndarray
) -> None:
    """Transform one tile of ``products`` back to cells of ``output``, and add the bias."""
    size, channels = output.shape[3:]
    cube = np.empty(POINT_COUNT * LANES, output.dtype)
    batch_index, x, y, z = _get_tile_origin(first_tile + tile, size)
    for channel_start in range(0, channels, LANES):
        channel = min(channel_start, channels - LANES)
        start = tile * _pad_channels(channels) + channel
        _transform_output_cube(products, start, products.shape[1], cube)
        for i in range(TILE_SIZE):
            for j in range(TILE_SIZE):
                row = get_row_offset(i, j)
                transform_output(cube, row, LANES, cube, row, LANES)
                cell = ((batch_index * size + x + i) * size + y + j) * size + z
                for k in range(TILE_SIZE):
                    values = load(cube, row + k * LANES) + load(bias, channel)
                    store(output, (cell + k) * channels + channel, values)


@jit_task
def _transform_filters(channel: int, weight: np.ndarray, filters: np.ndarray) -> None:
    """Transform the filters of one input channel of ``weight``, ``(C, 3, 3, 3, D)``."""
    width = weight.shape[4]
    cube = np.empty(POINT_COUNT * LANES, weight.dtype)
    for column in range(0, width, LANES):
        for line in range(_KERNEL_SIZE**2):
            start = (channel * _KERNEL_SIZE**2 + line) * _KERNEL_SIZE * width + column
            row = get_row_offset(line // _KERNEL_SIZE, line % _KERNEL_SIZE)
            transform_filter(weight, start, width, cube, row, LANES)
        offset = _get_panel_offset(channel, column, len(weight))
        _transform_filter_cube(cube, filters, offset, filters.shape[1])


@jit_task
def _write_grad_weight(channel: int, grad_filters: np.ndarray, grad_weight: np.ndarray) -> None:
    """Transform ``grad_filters`` back to one channel of ``grad_weight``, ``(D, 3, 3, 3, C)``."""
    width = grad_weight.shape[4]
    cube = np.empty(POINT_COUNT * LANES, grad_weight.dtype)
    for column in range(0, width, LANES):
        start = _get_panel_offset(channel, column, len(grad_weight))
        _transform_grad_filter_cube(grad_filters, start, grad_filters.shape[1], cube)
        for line in range(_KERNEL_SIZE**2):
            offset = (channel * _KERNEL_SIZE**2 + line) * _KERNEL_SIZE * width + column
            row = get_row_offset(line // _KERNEL_SIZE, line % _KERNEL_SIZE)
            transform_grad_filter(cube, row, LANES, grad_weight, offset, width)


# Matrix multiplications, one for each point


@jit_inline
def _multiply_block(
    column_count: int,
    output: Matrix,
    addend: Matrix,
    left: Matrix,
    left_column_stride: int,
    right: Matrix,
    depth: int,
) -> None:
    """Run the microkernel that fits the remaining ``column_count`` columns."""
    if column_count > LANES:
        _multiply_wide_block(output, addend, left, left_column_stride, right, depth)
    else:
        _multiply_narrow_block(output, addend, left, left_column_stride, right, depth)


@jit_task
def _multiply_tiles_by_filters(
    task_index: int,
    tiles: np.ndarray,
    filters: np.ndarray,
    shape: tuple[int, int, int],
    products: np.ndarray,
) -> None:
    """Compute ``products = tiles @ filters`` for some points."""
    tile_count, in_channels, out_channels = shape
    in_stride = _pad_channels(in_channels)
    out_stride = _pad_channels(out_channels)
    zeros = (np.zeros(_PANEL_WIDTH, products.dtype), np.intp(0), np.intp(0))
    for point in get_task_range(task_index, POINT_COUNT, _POINTS_PER_TASK):
        for column in range(0, out_channels, _PANEL_WIDTH):
            panel_start = point * filters.shape[1] + column * in_channels
            panel = (filters, panel_start, np.intp(_PANEL_WIDTH))
            remaining = out_channels - column
            for row in range(0, tile_count, _BLOCK_ROWS):
                left = (tiles, point * tiles.shape[1] + row * in_stride, in_stride)
                block_start = point * products.shape[1] + row * out_stride + column
                block = (products, block_start, out_stride)
                _multiply_block(remaining, block, zeros, left, np.intp(1), panel, in_channels)


@jit_task
def _accumulate_grad_filters(
    task_index: int,
    grad_tiles: np.ndarray,
    tiles: np.ndarray,
    shape: tuple[int, int, int],
    grad_filters: np.ndarray,
) -> None:
    """Compute ``grad_filters += grad_tiles.T @ tiles`` for some points."""
    tile_count, in_channels, out_channels = shape
    in_stride = _pad_channels(in_channels)
    out_stride = _pad_channels(out_channels)
    for point in get_task_range(task_index, POINT_COUNT, _POINTS_PER_TASK):
        for column in range(0, in_channels, _PANEL_WIDTH):
            right = (tiles, point * tiles.shape[1] + column, in_stride)
            remaining = in_channels - column
            for row in range(0, out_channels, _BLOCK_ROWS):
                left = (grad_tiles, point * grad_tiles.shape[1] + row, np.intp(1))
                offset = point * grad_filters.shape[1] + _get_panel_offset(row, column, out_stride)
                block = (grad_filters, offset, np.intp(_PANEL_WIDTH))
                _multiply_block(remaining, block, block, left, out_stride, right, tile_count)


_input_transform_loop = _make_tile_transform_loop(transform_input, POINTS_PER_AXIS)
_grad_output_transform_loop = _make_tile_transform_loop(transform_grad_output, TILE_SIZE)
_filter_transform_loop = make_parallel_loop(_transform_filters)
_multiplication_loop = make_parallel_loop(_multiply_tiles_by_filters)
_output_loop = make_parallel_loop(_write_output_tile)
_grad_filters_loop = make_parallel_loop(_accumulate_grad_filters)
_grad_weight_loop = make_parallel_loop(_write_grad_weight)


@jit_kernel
def _run_convolution(
    thread_pool: ThreadPool,
    volume: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    chunk_size: int,
    buffers: _Buffers,
    output: np.ndarray,
) -> None:
    """Fill ``output``, ``(B, G, G, G, D)``, in chunks of tiles."""
    tiles, filters, products = buffers
    _filter_transform_loop(thread_pool, len(weight), (weight, filters))
    total_tile_count = len(volume) * (volume.shape[1] // TILE_SIZE) ** 3
    for first_tile in range(0, total_tile_count, chunk_size):
        tile_count = min(chunk_size, total_tile_count - first_tile)
        _input_transform_loop(thread_pool, tile_count, (volume, first_tile, tiles))
        shape = (tile_count, volume.shape[4], output.shape[4])
        arguments = (tiles, filters, shape, products)
        _multiplication_loop(thread_pool, _MULTIPLICATION_TASK_COUNT, arguments)
        _output_loop(thread_pool, tile_count, (products, first_tile, bias, output))


@jit_kernel
def _run_weight_gradient(
    thread_pool: ThreadPool,
    volume: np.ndarray,
    grad_output: np.ndarray,
    chunk_size: int,
    buffers: _Buffers,
    grad_weight: np.ndarray,
) -> None:
    """Fill ``grad_weight``, ``(D, 3, 3, 3, C)`` with padded channels, in chunks of tiles."""
    tiles, grad_tiles, grad_filters = buffers
    total_tile_count = len(volume) * (volume.shape[1] // TILE_SIZE) ** 3
    for first_tile in range(0, total_tile_count, chunk_size):
        tile_count = min(chunk_size, total_tile_count - first_tile)
        _input_transform_loop(thread_pool, tile_count, (volume, first_tile, tiles))
        _grad_output_transform_loop(thread_pool, tile_count, (grad_output, first_tile, grad_tiles))
        shape = (tile_count, volume.shape[4], grad_output.shape[4])
        arguments = (grad_tiles, tiles, shape, grad_filters)
        _grad_filters_loop(thread_pool, _MULTIPLICATION_TASK_COUNT, arguments)
    _grad_weight_loop(thread_pool, len(grad_weight), (grad_filters, grad_weight))


def _allocate_buffer(like: Tensor, row_count: int, channels: int) -> Tensor:
    """Allocate one matrix of at least ``row_count`` x ``channels`` for each point."""
    # An odd number of vectors keeps the matrices out of each other's cache sets.
    vector_count = row_count * _round_up(channels) // LANES | 1
    return like.new_empty(POINT_COUNT, vector_count * LANES)


def _check_volume(name: str, volume: Tensor) -> None:
    """Validate the shape of a volume, because the kernels do not check bounds."""
    _, size, *other_sizes, channels = volume.shape
    if size % TILE_SIZE or other_sizes != [size, size] or channels < LANES:
        raise ValueError(
            f"{name} must have shape (B, G, G, G, C) with G a multiple of {TILE_SIZE} and "
            f"C >= {LANES}, got {tuple(volume.shape)}"
        )


def _get_chunk_size() -> int:
    """Return the number of tiles that are transformed at a time."""
    return TILES_PER_CHUNK * math.ceil(torch.get_num_threads() / _THREADS_PER_CHUNK)


def winograd_convolution(volume: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Implement ``registry.winograd_convolution``."""
    _check_volume("volume", volume)
    in_channels = volume.shape[4]
    out_channels = weight.shape[4]
    has_valid_weight = weight.shape[:4] == (in_channels, 3, 3, 3) and out_channels >= LANES
    if not has_valid_weight or bias.shape != (out_channels,):
        raise ValueError(
            f"weight and bias must have shapes ({in_channels}, 3, 3, 3, D) and (D,) with "
            f"D >= {LANES}, got {tuple(weight.shape)} and {tuple(bias.shape)}"
        )
    if out_channels % LANES:
        weight = functional.pad(weight, (0, -out_channels % LANES))
    chunk_size = _get_chunk_size()
    tiles = _allocate_buffer(volume, chunk_size, in_channels).zero_()
    filters = _allocate_buffer(volume, in_channels, _round_up(out_channels, _MAX_PANEL_WIDTH))
    products = _allocate_buffer(volume, chunk_size, out_channels)
    output = volume.new_empty(*volume.shape[:4], out_channels)
    _run_convolution(
        get_thread_pool(),
        to_array(volume),
        to_array(weight),
        to_array(bias),
        chunk_size,
        (tiles.numpy(), filters.numpy(), products.numpy()),
        output.numpy(),
    )
    return output


def winograd_weight_gradient(volume: Tensor, grad_output: Tensor) -> Tensor:
    """Implement ``registry.winograd_weight_gradient``."""
    _check_volume("volume", volume)
    _check_volume("grad_output", grad_output)
    if volume.shape[:4] != grad_output.shape[:4]:
        raise ValueError(
            "volume and grad_output may only differ in their channels, "
            f"got shapes {tuple(volume.shape)} and {tuple(grad_output.shape)}"
        )
    in_channels = volume.shape[4]
    out_channels = grad_output.shape[4]
    chunk_size = _get_chunk_size()
    buffers = (
        _allocate_buffer(volume, chunk_size, in_channels),
        _allocate_buffer(volume, chunk_size, out_channels),
        _allocate_buffer(volume, _round_up(out_channels), _round_up(in_channels, _MAX_PANEL_WIDTH)),
    )
    grad_weight = volume.new_empty(_round_up(out_channels), 3, 3, 3, _round_up(in_channels))
    _run_weight_gradient(
        get_thread_pool(),
        to_array(volume),
        to_array(grad_output),
        chunk_size,
        tuple(buffer.zero_().numpy() for buffer in buffers),
        grad_weight.numpy(),
    )
    return grad_weight[:out_channels, ..., :in_channels].contiguous()
