"""Max pooling over groups of rows, and the sparse backward pass of a max-pooled linear layer."""

import numpy as np
import torch
from torch import Tensor

from pointmend.ops.backends.numba.arrays import to_array
from pointmend.ops.backends.numba.jit import jit_inline, jit_kernel
from pointmend.ops.backends.numba.thread_pool import (
    ThreadPool,
    count_tasks,
    get_task_range,
    get_thread_pool,
    make_parallel_loop,
)
from pointmend.utils.precision import promote_to_float32

_GROUPS_PER_TASK = 8
_CHANNELS_PER_TASK = 32


@jit_inline
def _add_scaled(target: np.ndarray, scale: float, source: np.ndarray) -> None:
    """Compute ``target += scale * source``."""
    if scale != 0:  # a ReLU after the pooling zeroes about half of the gradients
        for index in range(len(source)):
            target[index] += scale * source[index]


@jit_inline
def _pool_groups(
    task_index: int, values: np.ndarray, maxima: np.ndarray, argmax_indices: np.ndarray
) -> None:
    """Pool some groups of ``values``, ``(G, K, C)``, into two ``(G, C)`` arrays."""
    for group in get_task_range(task_index, len(values), _GROUPS_PER_TASK):
        group_maxima = maxima[group]
        group_argmax = argmax_indices[group]
        for channel in range(len(group_maxima)):
            group_maxima[channel] = -np.inf
            group_argmax[channel] = 0
        for row in range(values.shape[1]):
            for channel in range(len(group_maxima)):
                value = values[group, row, channel]
                current_max = group_maxima[channel]
                is_new_max = (value > current_max) | (value != value)  # NaN must reach the loss
                group_maxima[channel] = value if is_new_max else current_max
                group_argmax[channel] = np.int32(row) if is_new_max else group_argmax[channel]


@jit_inline
def _compute_grad_rows(
    task_index: int,
    grad_output: np.ndarray,
    argmax_indices: np.ndarray,
    weight: np.ndarray,
    grad_rows: np.ndarray,
) -> None:
    """Fill some groups of ``grad_rows``, ``(G, K, D)``."""
    for group in get_task_range(task_index, len(grad_rows), _GROUPS_PER_TASK):
        grad_rows[group].fill(0)
        for channel in range(len(weight)):
            row = argmax_indices[group, channel]
            _add_scaled(grad_rows[group, row], grad_output[group, channel], weight[channel])


@jit_inline
def _accumulate_grad_weight(
    task_index: int,
    grad_output: np.ndarray,
    argmax_indices: np.ndarray,
    rows: np.ndarray,
    grad_weight: np.ndarray,
) -> None:
    """Add to some channels of ``grad_weight``, ``(C, D)``."""
    for group in range(len(rows)):
        for channel in get_task_range(task_index, len(grad_weight), _CHANNELS_PER_TASK):
            row = argmax_indices[group, channel]
            _add_scaled(grad_weight[channel], grad_output[group, channel], rows[group, row])


_pool_groups_loop = make_parallel_loop(_pool_groups)
_grad_rows_loop = make_parallel_loop(_compute_grad_rows)
_grad_weight_loop = make_parallel_loop(_accumulate_grad_weight)


@jit_kernel
def _run_forward(
    thread_pool: ThreadPool, values: np.ndarray, maxima: np.ndarray, argmax_indices: np.ndarray
) -> None:
    """Fill ``maxima`` and ``argmax_indices``."""
    task_count = count_tasks(len(values), _GROUPS_PER_TASK)
    _pool_groups_loop(thread_pool, task_count, (values, maxima, argmax_indices))


@jit_kernel
def _run_backward(
    thread_pool: ThreadPool,
    grad_output: np.ndarray,
    argmax_indices: np.ndarray,
    rows: np.ndarray,
    weight: np.ndarray,
    grad_rows: np.ndarray,
    grad_weight: np.ndarray,
) -> None:
    """Fill ``grad_rows``, and add to ``grad_weight``."""
    task_count = count_tasks(len(rows), _GROUPS_PER_TASK)
    _grad_rows_loop(thread_pool, task_count, (grad_output, argmax_indices, weight, grad_rows))
    task_count = count_tasks(len(weight), _CHANNELS_PER_TASK)
    _grad_weight_loop(thread_pool, task_count, (grad_output, argmax_indices, rows, grad_weight))


def max_over_rows(values: Tensor) -> tuple[Tensor, Tensor]:
    """Implement ``registry.max_over_rows``."""
    array = to_array(promote_to_float32(values))
    maxima = np.empty(array.shape[::2], array.dtype)
    argmax_indices = np.empty(maxima.shape, np.int32)
    _run_forward(get_thread_pool(), array, maxima, argmax_indices)
    return torch.from_numpy(maxima).to(values.dtype), torch.from_numpy(argmax_indices)


def max_pooled_linear_backward(
    grad_output: Tensor, argmax_indices: Tensor, rows: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Implement ``registry.max_pooled_linear_backward``."""
    dtype = torch.promote_types(rows.dtype, torch.float32)
    grad_rows = torch.empty(rows.shape, dtype=dtype)
    grad_weight = torch.zeros(weight.shape, dtype=dtype)
    _run_backward(
        get_thread_pool(),
        to_array(promote_to_float32(grad_output)),
        to_array(argmax_indices),
        to_array(promote_to_float32(rows)),
        to_array(promote_to_float32(weight)),
        grad_rows.numpy(),
        grad_weight.numpy(),
    )
    return grad_rows.to(rows.dtype), grad_weight.to(weight.dtype)
