"""Exact neighbor searches.

These rules hold for all of them, on every device:

- Ties go to the lowest index.
- Padding may hold any values. A padded query gets index 0 and distance 0.
- Geometry is computed in float32, or in float64 if an input is float64, also under autocast.
- Indices are always in range. A distance that involves NaN or infinity is not finite.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pointmend.ops import registry
from pointmend.ops.backends import reference
from pointmend.ops.batches import (
    gather,
    make_valid_mask,
    prepare_cloud_pair,
)

_PARAMETER_NAMES = ("query", "points")
_MIN_SQUARED_DISTANCE = 1e-10  # as in PointNet++


class _NeighborDistances(torch.autograd.Function):
    """The gradient of the distances that a search returned. It is zero at distance 0."""

    @staticmethod
    def forward(
        ctx: Any,
        distances: Tensor,
        indices: Tensor,
        query: Tensor,
        points: Tensor,
        query_lengths: Tensor | None,
    ) -> Tensor:
        distances = distances.clone()
        ctx.save_for_backward(distances, indices, query, points, query_lengths)
        return distances

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        distances, indices, query, points, query_lengths = ctx.saved_tensors
        query_needs_grad, points_need_grad = ctx.needs_input_grad[2:4]
        compute_gradients: Callable[..., Any] = reference.neighbor_distances_backward
        if _can_fuse_backward(query):
            compute_gradients = registry.neighbor_distances_backward
        shape = (*query.shape[:2], -1)
        pairs = [tensor.reshape(shape) for tensor in (grad_output, distances, indices)]
        grad_query, grad_points = compute_gradients(
            *pairs, query, points, query_lengths, points_need_grad
        )
        grad_query = grad_query if query_needs_grad else None
        return None, None, grad_query, grad_points if points_need_grad else None, None


def _can_fuse_backward(query: Tensor) -> bool:
    """Check if the CUDA kernel applies. It is neither differentiable nor deterministic."""
    if not query.is_cuda or torch.compiler.is_compiling():  # Inductor fuses the reference itself
        return False
    return not (torch.is_grad_enabled() or torch.are_deterministic_algorithms_enabled())


def attach_gradient(
    distances: Tensor, indices: Tensor, query: Tensor, points: Tensor, query_lengths: Tensor | None
) -> Tensor:
    """Make the distances that a search returned differentiable in both clouds.

    Args:
        distances: ``(B, Q, k)`` or ``(B, Q)``.
        indices: Indices into ``points``, of the same shape.
        query: ``(B, Q, 3)``.
        points: ``(B, N, 3)``.
        query_lengths: Query counts of a padded batch, ``(B,)``.

    Returns:
        The same distances, connected to the autograd graph if a cloud requires a gradient.
    """
    if torch.is_grad_enabled() and (query.requires_grad or points.requires_grad):
        if points is query:  # torch.compile cannot trace one tensor as two inputs
            points = points.view_as(points)
        return _NeighborDistances.apply(distances, indices, query, points, query_lengths)
    return distances


def knn(
    query: Tensor,
    points: Tensor,
    k: int,
    query_lengths: Tensor | None = None,
    lengths: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Find the ``k`` nearest points of each query, nearest first.

    Args:
        query: ``(B, Q, 3)``.
        points: ``(B, N, 3)``.
        k: At most N. Where a cloud's length is below ``k``, its nearest point fills the rest.
        query_lengths: Query counts of a padded batch, ``(B,)``.
        lengths: Point counts of a padded batch, ``(B,)``.

    Returns:
        Euclidean distances (not squared), differentiable in both inputs, and indices into
        ``points``. Both are ``(B, Q, k)``.
    """
    query, points = prepare_cloud_pair(_PARAMETER_NAMES, query, points, query_lengths, lengths)
    if not 1 <= k <= points.shape[1]:
        raise ValueError(f"k must lie between 1 and the {points.shape[1]} points, got {k}")
    distances, indices = registry.knn(query.detach(), points.detach(), query_lengths, lengths, k)
    return attach_gradient(distances, indices, query, points, query_lengths), indices


def nearest(
    query: Tensor,
    points: Tensor,
    query_lengths: Tensor | None = None,
    lengths: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Find the nearest point of each query.

    Args:
        query: ``(B, Q, 3)``.
        points: ``(B, N, 3)``.
        query_lengths: Query counts of a padded batch, ``(B,)``.
        lengths: Point counts of a padded batch, ``(B,)``.

    Returns:
        Euclidean distances (not squared), differentiable in both inputs, and indices into
        ``points``. Both are ``(B, Q)``.
    """
    distances, indices = knn(query, points, 1, query_lengths, lengths)
    return distances[..., 0], indices[..., 0]


def ball_query(
    query: Tensor,
    points: Tensor,
    radius: float,
    k: int,
    query_lengths: Tensor | None = None,
    lengths: Tensor | None = None,
) -> Tensor:
    """Find the first ``k`` points, in index order, strictly within ``radius`` of each query.

    A ball with fewer points is padded with its first. An empty ball gives the nearest point.

    Args:
        query: ``(B, Q, 3)``.
        points: ``(B, N, 3)``.
        radius: Euclidean distance, in the units of the points.
        k: The number of indices for each query.
        query_lengths: Query counts of a padded batch, ``(B,)``.
        lengths: Point counts of a padded batch, ``(B,)``.

    Returns:
        Indices into ``points``, ``(B, Q, k)``.
    """
    query, points = prepare_cloud_pair(_PARAMETER_NAMES, query, points, query_lengths, lengths)
    if not radius > 0 or k < 1:
        raise ValueError(f"radius and k must be positive, got radius {radius} and k {k}")
    return registry.ball_query(query.detach(), points.detach(), query_lengths, lengths, radius, k)


def three_interpolate(
    query: Tensor,
    points: Tensor,
    features: Tensor,
    query_lengths: Tensor | None = None,
    lengths: Tensor | None = None,
) -> Tensor:
    """Interpolate features at the queries from their three nearest points, as PointNet++ does.

    The weights are ``1 / max(d², 1e-10)``, normalized over the three points, or over all points of
    a smaller cloud.

    Args:
        query: ``(B, Q, 3)``.
        points: ``(B, N, 3)``.
        features: ``(B, N, C)``.
        query_lengths: Query counts of a padded batch, ``(B,)``.
        lengths: Point counts of a padded batch, ``(B,)``.

    Returns:
        ``(B, Q, C)`` in the dtype of ``features``, zero for padded queries. It is differentiable in
        all three inputs.
    """
    query, points = prepare_cloud_pair(_PARAMETER_NAMES, query, points, query_lengths, lengths)
    if features.ndim != 3 or features.shape[:2] != points.shape[:2]:
        raise ValueError(
            f"features must have shape ({len(points)}, {points.shape[1]}, C), "
            f"got {tuple(features.shape)}"
        )
    distances, indices = knn(query, points, min(3, points.shape[1]), query_lengths, lengths)
    weights = distances.square().clamp_min(_MIN_SQUARED_DISTANCE).reciprocal()
    if lengths is not None:
        weights = weights * make_valid_mask(weights.mT, lengths)[:, None]
    weights = weights / weights.sum(-1, keepdim=True)
    if query_lengths is not None:
        weights = weights * make_valid_mask(query, query_lengths)[..., None]
    return (gather(features, indices) * weights[..., None]).sum(2).to(features.dtype)
