"""Farthest point sampling as the PointNet++ CUDA kernel does it, which released weights expect."""

import torch
from torch import Tensor

from pointmend import ops
from pointmend.utils.precision import promote_to_float32

# The kernel never samples a point whose squared norm is at most this.
_ORIGIN_SQUARED_RADIUS = 1e-3


def sample_farthest_indices(points: Tensor, sample_count: int, skip_origin: bool = True) -> Tensor:
    """Sample like ``ops.farthest_point_sample``, but repeat index 0 once distinct points run out.

    A smaller sample is a prefix of a larger one, and sampling a sample returns its prefix.

    Args:
        points: ``(B, N, 3)``.
        sample_count: The number of indices to return. It may exceed N.
        skip_origin: Never sample a point within 0.0316 of the origin, except index 0, which is
            always first. This excludes zero padding, and also real points near the origin.

    Returns:
        Indices into ``points``, ``(B, sample_count)``.
    """
    points = promote_to_float32(points.detach())
    if skip_origin:
        is_eligible = points.square().sum(-1, keepdim=True) > _ORIGIN_SQUARED_RADIUS
        points = points.where(is_eligible, points[:, :1])
    indices = ops.farthest_point_sample(points, sample_count)
    sampled = ops.gather(points, indices)
    _, first_occurrence = ops.nearest(sampled, sampled)  # ties go to the lowest index
    is_distinct = first_occurrence == torch.arange(sample_count, device=indices.device)
    return indices * is_distinct


def sample_farthest_points(points: Tensor, sample_count: int, skip_origin: bool = True) -> Tensor:
    """Gather the points that ``sample_farthest_indices`` selects.

    Args:
        points: ``(B, N, 3)``.
        sample_count: The number of points to return. It may exceed N.
        skip_origin: As for ``sample_farthest_indices``.

    Returns:
        ``(B, sample_count, 3)``, differentiable with respect to ``points``.
    """
    return ops.gather(points, sample_farthest_indices(points, sample_count, skip_origin))
