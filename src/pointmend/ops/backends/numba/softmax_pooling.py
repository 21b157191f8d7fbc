"""The aggregation of vector attention in float32: a softmax for each channel, and its weighted sum.

Logits are ``(G, K, r * C)``, values ``(G, K, C)`` and the output ``(G, r * C)``.
"""

import math
from typing import Any

import numpy as np
from torch import Tensor

from pointmend.ops.backends.numba.arrays import to_array
from pointmend.ops.backends.numba.jit import jit_inline, jit_kernel, jit_task
from pointmend.ops.backends.numba.simd import (
    LANES,
    full_like,
    load,
    maximum,
    multiply_add,
    shift_into_exponent,
    store,
)
from pointmend.ops.backends.numba.thread_pool import (
    ThreadPool,
    count_tasks,
    get_task_range,
    get_thread_pool,
    make_parallel_loop,
)

_GROUPS_PER_TASK = 16
_LOG2_E = math.log2(math.e)
_MIN_EXPONENT = -100  # in base 2; avoids subnormal numbers
# Adding this rounds a float32 to an integer, and leaves that in the low bits as a biased exponent.
_ROUNDING_CONSTANT = float(3 * 2**22 + 127)
# The Taylor series of 2 ** x, highest degree first.
_EXP2_COEFFICIENTS = tuple(math.log(2) ** n / math.factorial(n) for n in range(6, -1, -1))


@jit_inline
def _compute_exp(values: Any) -> Any:
    """Exponentiate a vector of values up to about 0. NaN stays NaN."""
    exponent = maximum(full_like(values, _MIN_EXPONENT), values * _LOG2_E)
    rounded = exponent + _ROUNDING_CONSTANT
    remainder = exponent - (rounded - _ROUNDING_CONSTANT)
    polynomial = full_like(values, _EXP2_COEFFICIENTS[0])
    for coefficient in _EXP2_COEFFICIENTS[1:]:
        polynomial = multiply_add(polynomial, remainder, full_like(values, coefficient))
    return polynomial * shift_into_exponent(rounded)


@jit_inline
def _compute_weights(
    logits: np.ndarray, weights: np.ndarray, maxima: np.ndarray, sums: np.ndarray
) -> None:
    """Fill the unnormalized softmax ``weights``, ``(K, D)``, and their column ``sums``, ``(D,)``.

    Rows are read sequentially, which the prefetcher can follow.
    """
    group_size, width = logits.shape
    maxima.fill(-np.inf)
    sums.fill(0)
    for row in range(0, group_size * width, width):
        for column in range(0, width, LANES):
            store(maxima, column, maximum(load(logits, row + column), load(maxima, column)))
    for row in range(0, group_size * width, width):
        for column in range(0, width, LANES):
            weight = _compute_exp(load(logits, row + column) - load(maxima, column))
            store(weights, row + column, weight)
            store(sums, column, load(sums, column) + weight)


@jit_task
def _pool_groups(
    task_index: int, logits: np.ndarray, values: np.ndarray, output: np.ndarray
) -> None:
    """Fill some groups of ``output``."""
    group_count, group_size, width = logits.shape
    channels = values.shape[2]
    weights = np.empty((group_size, width), np.float32)
    maxima = np.empty(width, np.float32)
    sums = np.empty(width, np.float32)
    for group in get_task_range(task_index, group_count, _GROUPS_PER_TASK):
        _compute_weights(logits[group], weights, maxima, sums)
        for column in range(0, width, LANES):
            total = full_like(output, 0)
            value_start = group * group_size * channels + column % channels
            for row in range(group_size):
                value = load(values, value_start + row * channels)
                total = multiply_add(load(weights, row * width + column), value, total)
            store(output, group * width + column, total / load(sums, column))


@jit_task
def _backpropagate_groups(
    task_index: int,
    grad_output: np.ndarray,
    logits: np.ndarray,
    values: np.ndarray,
    output: np.ndarray,
    grad_logits: np.ndarray,
    grad_values: np.ndarray,
) -> None:
    """Fill some groups of ``grad_logits`` and ``grad_values``."""
    group_count, group_size, width = logits.shape
    channels = values.shape[2]
    maxima = np.empty(width, np.float32)
    scales = np.empty(width, np.float32)
    for group in get_task_range(task_index, group_count, _GROUPS_PER_TASK):
        weights = grad_logits[group]  # overwritten below with the gradient
        _compute_weights(logits[group], weights, maxima, scales)
        for column in range(0, width, LANES):
            store(scales, column, load(grad_output, group * width + column) / load(scales, column))
        for row in range(group_size):
            for channel in range(0, channels, LANES):
                value_offset = (group * group_size + row) * channels + channel
                value = load(values, value_offset)
                grad_value = full_like(values, 0)
                for column in range(channel, width, channels):
                    weighted_grad = load(weights, row * width + column) * load(scales, column)
                    grad_value = grad_value + weighted_grad
                    residual = value - load(output, group * width + column)
                    store(weights, row * width + column, weighted_grad * residual)
                store(grad_values, value_offset, grad_value)


_pool_groups_loop = make_parallel_loop(_pool_groups)
_backpropagate_groups_loop = make_parallel_loop(_backpropagate_groups)


@jit_kernel
def _run_forward(thread_pool: ThreadPool, arrays: tuple[np.ndarray, ...]) -> None:
    """Run ``_pool_groups`` on all groups of its ``arrays``."""
    _pool_groups_loop(thread_pool, count_tasks(len(arrays[0]), _GROUPS_PER_TASK), arrays)


@jit_kernel
def _run_backward(thread_pool: ThreadPool, arrays: tuple[np.ndarray, ...]) -> None:
    """Run ``_backpropagate_groups`` on all groups of its ``arrays``."""
    _backpropagate_groups_loop(thread_pool, count_tasks(len(arrays[0]), _GROUPS_PER_TASK), arrays)


def softmax_pool(logits: Tensor, values: Tensor) -> Tensor:
    """Implement ``registry.softmax_pool``."""
    channels = values.shape[2]
    if channels % LANES or logits.shape[2] % channels or logits.shape[:2] != values.shape[:2]:
        raise ValueError(
            f"logits and values must have shapes (G, K, r * C) and (G, K, C) with C a multiple of "
            f"{LANES}, got {tuple(logits.shape)} and {tuple(values.shape)}"
        )
    output = logits.new_empty(logits.shape[::2])
    _run_forward(get_thread_pool(), tuple(map(to_array, (logits, values, output))))
    return output


def softmax_pool_backward(
    grad_output: Tensor, logits: Tensor, values: Tensor, output: Tensor
) -> tuple[Tensor, Tensor]:
    """Implement ``registry.softmax_pool_backward``."""
    grad_logits = logits.new_empty(logits.shape)
    grad_values = values.new_empty(values.shape)
    tensors = (grad_output, logits, values, output, grad_logits, grad_values)
    _run_backward(get_thread_pool(), tuple(map(to_array, tensors)))
    return grad_logits, grad_values
