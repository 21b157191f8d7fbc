"""Scores for what the Chamfer distance misses: uneven density and rough surfaces."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from pointmend import ops
from pointmend.errors import check_number
from pointmend.geometry.normals import estimate_normals
from pointmend.ops.batches import average_over_points, make_valid_mask
from pointmend.ops.chamfer_distance import NeighborMatches, match_nearest_neighbors
from pointmend.utils.precision import promote_to_float32

DCD_ALPHA = 1000


def density_aware_chamfer(
    prediction: Tensor,
    target: Tensor,
    alpha: float = DCD_ALPHA,
    lengths: Tensor | None = None,
    target_lengths: Tensor | None = None,
) -> Tensor:
    """Compute the density-aware Chamfer distance (DCD; Wu et al., NeurIPS 2021).

    A point scores ``1 - r / n * exp(-alpha * d²)``. Here d is the distance to its nearest neighbor
    in the other cloud, n points of its cloud share that neighbor, and r is the size of its cloud
    over the other's. The means of the two directions are averaged.

    Args:
        prediction: Predicted clouds, ``(B, N, 3)``.
        target: Target clouds, ``(B, M, 3)``.
        alpha: Scale of the squared distances. The usual 1,000 suits shapes of a size of about 1.
        lengths: Valid points of each prediction, ``(B,)``. None if nothing is padded.
        target_lengths: Valid points of each target, ``(B,)``. None if nothing is padded.

    Returns:
        Values from 0, the best, to 1, ``(B,)``, differentiable in both clouds.
    """
    check_number("alpha", alpha, 0)
    to_target, to_prediction = match_nearest_neighbors(prediction, target, lengths, target_lengths)
    prediction_sizes = _get_sizes(prediction, lengths)
    target_sizes = _get_sizes(target, target_lengths)
    prediction_sum = _sum_similarities(to_target, prediction_sizes, target.shape[1], alpha)
    target_sum = _sum_similarities(to_prediction, target_sizes, prediction.shape[1], alpha)
    # The factor r turns the mean over a cloud into a division by the other cloud's size.
    return 1 - (prediction_sum / target_sizes + target_sum / prediction_sizes) / 2


def normal_consistency(
    prediction: Tensor,
    target: Tensor,
    normals: Tensor | None = None,
    target_normals: Tensor | None = None,
    lengths: Tensor | None = None,
    target_lengths: Tensor | None = None,
) -> Tensor:
    """Compute the mean absolute cosine between the normals of nearest neighbors in two clouds.

    The means of the two directions are averaged.

    Args:
        prediction: Predicted clouds, ``(B, N, 3)``.
        target: Target clouds, ``(B, M, 3)``.
        normals: Normals of the prediction, ``(B, N, 3)``, of any length and sign. None fits a plane
            to the 16 nearest distinct points of each point.
        target_normals: Normals of the target, ``(B, M, 3)``, or None to estimate them.
        lengths: Valid points of each prediction, ``(B,)``. None if nothing is padded.
        target_lengths: Valid points of each target, ``(B,)``. None if nothing is padded.

    Returns:
        Values from 0 to 1, the best, ``(B,)``. Random normals give 0.5.
    """
    to_target, to_prediction = match_nearest_neighbors(prediction, target, lengths, target_lengths)
    normals = _get_unit_normals(prediction, normals, lengths).to(to_target.distance)
    target_normals = _get_unit_normals(target, target_normals, target_lengths).to(normals)
    prediction_cosines = (normals * ops.gather(target_normals, to_target.indices)).sum(2).abs()
    target_cosines = (target_normals * ops.gather(normals, to_prediction.indices)).sum(2).abs()
    prediction_mean = average_over_points(prediction_cosines, lengths)
    target_mean = average_over_points(target_cosines, target_lengths)
    return (prediction_mean + target_mean) / 2


def _get_sizes(clouds: Tensor, lengths: Tensor | None) -> Tensor:
    """Return the valid point counts, ``(B,)``, of ``clouds``, ``(B, N, 3)``, on their device."""
    if lengths is None:
        return torch.full((len(clouds),), clouds.shape[1], device=clouds.device)
    return lengths.to(clouds.device)


def _sum_similarities(
    matches: NeighborMatches, query_sizes: Tensor, padded_size: int, alpha: float
) -> Tensor:
    """Sum ``exp(-alpha * d²) / n`` over valid queries, whose indices are below ``padded_size``."""
    distances, indices = matches
    is_valid = make_valid_mask(indices, query_sizes).long()
    match_counts = is_valid.new_zeros(len(indices), padded_size).scatter_add_(1, indices, is_valid)
    sharing_counts = match_counts.gather(1, indices).clamp_min(1)
    similarities = (-alpha * distances.square()).exp() / sharing_counts
    return (similarities * is_valid).sum(1)


def _get_unit_normals(clouds: Tensor, normals: Tensor | None, lengths: Tensor | None) -> Tensor:
    """Normalize ``normals``, or estimate those of ``clouds``. All have the shape ``(B, N, 3)``."""
    if normals is not None:
        if normals.shape != clouds.shape:
            raise ValueError(
                f"normals must have their cloud's shape, {tuple(clouds.shape)}, "
                f"got {tuple(normals.shape)}"
            )
        return functional.normalize(promote_to_float32(normals), dim=2)
    dtype = promote_to_float32(clouds).dtype
    sizes = _get_sizes(clouds, lengths).tolist()
    estimates = [
        torch.from_numpy(_estimate_cloud_normals(cloud[:size].double().numpy())).to(dtype)
        for cloud, size in zip(clouds.detach().cpu(), sizes, strict=True)
    ]
    stacked = pad_sequence(estimates, batch_first=True).to(clouds.device)
    return functional.pad(stacked, (0, 0, 0, clouds.shape[1] - stacked.shape[1]))


def _estimate_cloud_normals(points: np.ndarray) -> np.ndarray:
    """Return unit normals of ``points``, both ``(N, 3)``, or all NaN if a point is not finite."""
    if not np.isfinite(points).all():
        return np.full_like(points, np.nan)
    # Duplicates of a point would displace the neighbors that span its tangent plane.
    unique_points, inverse_indices = np.unique(points, axis=0, return_inverse=True)
    return estimate_normals(unique_points - unique_points.mean(0))[inverse_indices.ravel()]
