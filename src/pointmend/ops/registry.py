"""The operators that the backends implement, registered as ``torch.ops.pointmend``.

Each has a schema, a fake implementation that gives ``torch.compile`` its output shapes, and an
implementation for each device in ``ops.dispatch``. Those that replace a matrix multiplication or a
convolution also have a formula for ``FlopCounterMode``.

Clouds are float32 or float64, ``(B, N, 3)``; lengths are ``(B,)`` or None; indices are int64. No
operator is differentiable: the autograd functions that call them are shared by all backends.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Size, Tensor
from torch.utils.flop_counter import register_flop_formula

from pointmend.ops import dispatch

_SEARCH_ARGUMENTS = "Tensor query, Tensor points, Tensor? query_lengths, Tensor? lengths"


def _register_operator(name: str, schema: str, fake: Callable[..., Any]) -> Any:
    """Define ``torch.ops.pointmend.<name>`` for all devices, and return its default overload."""
    qualified_name = f"pointmend::{name}"
    torch.library.define(qualified_name, schema)
    torch.library.impl(qualified_name, "cpu", partial(dispatch.run_on_cpu, name))
    torch.library.impl(qualified_name, "cuda", partial(dispatch.run_on_cuda, name))
    torch.library.impl(qualified_name, "default", partial(dispatch.run_on_other_device, name))
    torch.library.register_fake(qualified_name, fake)
    return getattr(torch.ops.pointmend, name).default


def _allocate_indices(like: Tensor, *shape: int) -> Tensor:
    """Allocate an int64 tensor on the device of ``like``."""
    return like.new_empty(shape, dtype=torch.int64)


def _allocate_neighbors(query: Tensor, *trailing_shape: int) -> tuple[Tensor, Tensor]:
    """Allocate distances and indices, both ``(B, Q, *trailing_shape)``."""
    shape = (*query.shape[:2], *trailing_shape)
    return query.new_empty(shape), _allocate_indices(query, *shape)


def _allocate_like(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Allocate a contiguous tensor for each of ``tensors``, with its shape and dtype."""
    return tuple(tensor.new_empty(tensor.shape) for tensor in tensors)


def _allocate_pooled(values: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Allocate ``(G, C)`` for ``values`` of shape ``(G, K, C)``."""
    return values.new_empty(values.shape[::2], dtype=dtype)


# Searches

# Distances and indices of the k <= N nearest points of each query, both (B, Q, k).
knn = _register_operator(
    "knn",
    f"({_SEARCH_ARGUMENTS}, int k) -> (Tensor, Tensor)",
    lambda query, _points, _query_lengths, _lengths, k: _allocate_neighbors(query, k),
)
# Distances and indices of each query's nearest point, (B, Q), and of the reverse search, (B, N).
nearest_both_ways = _register_operator(
    "nearest_both_ways",
    f"({_SEARCH_ARGUMENTS}) -> (Tensor, Tensor, Tensor, Tensor)",
    lambda query, points, *_: (*_allocate_neighbors(query), *_allocate_neighbors(points)),
)
# The gradients of a search's distances, (B, Q, k), for the query, (B, Q, 3), and for the points,
# (B, N, 3). The latter is empty unless points_need_grad.
neighbor_distances_backward = _register_operator(
    "neighbor_distances_backward",
    "(Tensor grad_output, Tensor distances, Tensor indices, Tensor query, Tensor points,"
    " Tensor? query_lengths, bool points_need_grad) -> (Tensor, Tensor)",
    lambda _grad_output, _distances, _indices, query, points, _lengths, points_need_grad: (
        query.new_empty(query.shape),
        points.new_empty(points.shape if points_need_grad else 0),
    ),
)
# The k lowest indices inside each query's ball, (B, Q, k).
ball_query = _register_operator(
    "ball_query",
    f"({_SEARCH_ARGUMENTS}, float radius, int k) -> Tensor",
    lambda query, *arguments: _allocate_indices(query, *query.shape[:2], arguments[-1]),
)
# The indices of n samples of each cloud, (B, n).
farthest_point_sample = _register_operator(
    "farthest_point_sample",
    "(Tensor points, Tensor? lengths, SymInt n) -> Tensor",
    lambda points, _lengths, n: _allocate_indices(points, points.shape[0], n),
)
# For each point of a, its index in b, (B, N). The total is at most 1 + tolerance times the optimum.
solve_assignment = _register_operator(
    "solve_assignment",
    "(Tensor a, Tensor b, Tensor? lengths, float tolerance) -> Tensor",
    lambda a, *_: _allocate_indices(a, *a.shape[:2]),
)

# Pooling

# The maximum of (G, K, C) values over K, and the first row that attains it, in int32. Both (G, C).
max_over_rows = _register_operator(
    "max_over_rows",
    "(Tensor values) -> (Tensor, Tensor)",
    lambda values: (_allocate_pooled(values), _allocate_pooled(values, torch.int32)),
)
# The gradients of max_over_rows(rows @ weight.T) for rows, (G, K, D), and weight, (C, D).
max_pooled_linear_backward = _register_operator(
    "max_pooled_linear_backward",
    "(Tensor grad_output, Tensor argmax_indices, Tensor rows, Tensor weight) -> (Tensor, Tensor)",
    lambda _grad_output, _argmax_indices, rows, weight: _allocate_like(rows, weight),
)
# r sums of float32 values, (G, K, C), over K, weighted by the softmax of logits, (G, K, r * C).
# The result is (G, r * C). C is a multiple of 16.
softmax_pool = _register_operator(
    "softmax_pool",
    "(Tensor logits, Tensor values) -> Tensor",
    lambda logits, _values: _allocate_pooled(logits),
)
# The gradients of softmax_pool for logits and values.
softmax_pool_backward = _register_operator(
    "softmax_pool_backward",
    "(Tensor grad_output, Tensor logits, Tensor values, Tensor output) -> (Tensor, Tensor)",
    lambda _grad_output, logits, values, _output: _allocate_like(logits, values),
)

# Convolution

# The size-preserving convolution of (B, G, G, G, C) with weight (C, 3, 3, 3, D) and bias (D,).
# G is a multiple of 4, and C and D are at least 16.
winograd_convolution = _register_operator(
    "winograd_convolution",
    "(Tensor volume, Tensor weight, Tensor bias) -> Tensor",
    lambda volume, weight, _bias: volume.new_empty(*volume.shape[:4], weight.shape[4]),
)
# The gradient of that weight, with the channel axes swapped: (D, 3, 3, 3, C).
winograd_weight_gradient = _register_operator(
    "winograd_weight_gradient",
    "(Tensor volume, Tensor grad_output) -> Tensor",
    lambda volume, grad_output: volume.new_empty(grad_output.shape[4], 3, 3, 3, volume.shape[4]),
)

# FLOP formulas. Like torch's, they count the dense definition and not the algorithm, so a count is
# the same on every device and backend.


@register_flop_formula(torch.ops.pointmend.max_pooled_linear_backward)
def _count_max_pooled_linear_backward_flops(
    _grad_output: Size, _argmax_indices: Size, rows: Size, weight: Size, **_: Any
) -> int:
    """Count two matrix multiplications, one for each gradient."""
    return 2 * 2 * rows.numel() * weight[0]


@register_flop_formula(torch.ops.pointmend.winograd_convolution)
def _count_convolution_flops(volume: Size, weight: Size, _bias: Size, **_: Any) -> int:
    """Count a direct convolution."""
    return 2 * volume[:4].numel() * weight.numel()


@register_flop_formula(torch.ops.pointmend.winograd_weight_gradient)
def _count_weight_gradient_flops(volume: Size, _grad_output: Size, *, out_shape: Size) -> int:
    """Count the weight gradient of a direct convolution."""
    return 2 * volume[:4].numel() * out_shape.numel()
