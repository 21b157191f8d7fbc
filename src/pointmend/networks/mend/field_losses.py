"""The training losses of the occupancy field and its error bound."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pointmend import ops
from pointmend.networks.base import Completion, TrainingBatch
from pointmend.networks.mend.occupancy_labels import (
    CloudOccupancy,
    sample_queries_near_predictions,
    sample_queries_near_target,
    select_target_points,
)
from pointmend.utils.precision import disable_autocast

FIELD_LOSS_WEIGHTS = {
    "occupancy": 0.05,
    "box_occupancy": 0.125,
    "thin_coverage": 0.03,
    "uncertainty": 0.015,
}

_BOUND_QUERY_COUNT = 256
_BOUND_QUERY_NOISE_STD = 0.003
_BOUND_QUANTILE = 0.9
_PREDICTION_QUERY_COUNT = 448
_PREDICTION_QUERY_WEIGHT = 2.0
_BOX_QUERY_COUNT = 192
# Of a low-discrepancy sequence in the unit cube: inverse powers of the root of x⁴ = x + 1.
_BOX_SEQUENCE_STEPS = (0.8191725, 0.6710436, 0.5497005)
_BOX_MARGIN = 0.05
_MAX_BOX_VOLUME = 1.6  # limits the weight of a diverged prediction
# A query near the prediction or in its box is unlabeled if it is closer to the target, so that thin
# parts survive.
_MIN_LABELED_DISTANCE = 0.025
_COVERAGE_POINT_COUNT = 256
_COVERAGE_NEIGHBOR_COUNT = 8


class _QueryGroups(NamedTuple):
    """Queries, each ``(B, Q, 3)``, or a value for each of them, ``(B, Q)``."""

    on_prediction: Tensor
    near_prediction: Tensor
    in_box: Tensor
    near_target: Tensor


def compute_field_losses(
    field: Callable[[Tensor], tuple[Tensor, Tensor]],
    completion: Completion,
    batch: TrainingBatch,
    view_axes: Tensor,
) -> dict[str, Tensor]:
    """Sample queries, evaluate the field once, and compare it with the targets.

    Args:
        field: Maps queries, ``(B, Q, 3)``, to logits and log error bounds, each ``(B, Q)``.
        completion: The network's points and its stage ``centres``.
        batch: In the canonical frame. Its extras ``queries`` and ``inside`` are used if present.
        view_axes: ``geometry.frames.VIEW_AXES``, ``(V, 3, 3)``, on the batch's device.

    Returns:
        The losses that ``FIELD_LOSS_WEIGHTS`` names, each ``(B,)``.
    """
    centers = completion.stages["centres"].detach()
    target = batch.complete.to(centers)
    lengths = batch.target_lengths
    with torch.no_grad(), disable_autocast(centers.device):
        occupancy = CloudOccupancy(target, lengths, view_axes.to(target))
        bound_queries = _sample_bound_queries(completion.points)
        # With queries near the target alone, the field would learn that every prediction is right.
        prediction_queries = sample_queries_near_predictions(centers, _PREDICTION_QUERY_COUNT)
        box_queries, box_volumes = _sample_box_queries(centers)
        target_queries, target_labels = _get_target_queries(batch, target, occupancy)
        queries = _QueryGroups(bound_queries, prediction_queries, box_queries, target_queries)
        prediction_labels, box_labels = _label_distant_queries(
            torch.cat([prediction_queries, box_queries], 1), target, lengths, occupancy
        ).tensor_split([_PREDICTION_QUERY_COUNT], 1)
        errors, _ = ops.nearest(bound_queries, target, None, lengths)
        # Unlike those of linspace, these fractions are exact, so compilation keeps the indices.
        indices = torch.arange(_COVERAGE_POINT_COUNT, device=target.device)
        target_points = select_target_points(target, lengths, indices / _COVERAGE_POINT_COUNT)
        is_thin = occupancy.find_thin_points(target_points)
        candidates = torch.cat([bound_queries, prediction_queries], 1)
        _, neighbor_indices = ops.knn(target_points, candidates, _COVERAGE_NEIGHBOR_COUNT)

    all_logits, log_bounds = field(torch.cat(queries, 1).nan_to_num(0))
    logits = _QueryGroups(*all_logits.split([group.shape[1] for group in queries], 1))
    # The queries near the target are inside half of the time wherever it lies, so far from the scan
    # they pull the logit to 0. The box is the region that meshing samples.
    box_losses = _compute_cross_entropies(logits.in_box, box_labels)
    return {
        "uncertainty": _compute_uncertainty_loss(
            errors, log_bounds[:, :_BOUND_QUERY_COUNT], logits.on_prediction
        ),
        "occupancy": _compute_occupancy_loss(logits, prediction_labels, target_labels),
        "box_occupancy": box_volumes * box_losses.mean(1),
        "thin_coverage": _compute_coverage_loss(logits, neighbor_indices, is_thin),
    }


def _sample_bound_queries(points: Tensor) -> Tensor:
    """Sample jittered points, ``(B, 256, 3)``, from the prediction ``points``, ``(B, M, 3)``."""
    batch_size, point_count, _ = points.shape
    indices = torch.randint(point_count, (batch_size, _BOUND_QUERY_COUNT), device=points.device)
    queries = ops.gather(points, indices)
    return queries + _BOUND_QUERY_NOISE_STD * torch.randn_like(queries)


def _sample_box_queries(centers: Tensor) -> tuple[Tensor, Tensor]:
    """Spread queries, ``(B, 192, 3)``, in the box around ``centers``, and return its volume."""
    lower = centers.amin(1, keepdim=True) - _BOX_MARGIN
    extents = centers.amax(1, keepdim=True) + _BOX_MARGIN - lower
    indices = torch.arange(_BOX_QUERY_COUNT, dtype=centers.dtype, device=centers.device)
    fractions = torch.stack([indices * step % 1 for step in _BOX_SEQUENCE_STEPS], 1)
    return lower + fractions * extents, extents[:, 0].prod(1).clamp_max(_MAX_BOX_VOLUME)


def _get_target_queries(
    batch: TrainingBatch, target: Tensor, occupancy: CloudOccupancy
) -> tuple[Tensor, Tensor]:
    """Return queries near ``target``, ``(B, Q, 3)``, and labels, ``(B, Q)``, NaN if unknown."""
    if "inside" in batch.extras:  # sharper labels, from meshes
        return batch.extras["queries"].to(target), batch.extras["inside"].to(target)
    queries = sample_queries_near_target(target, batch.target_lengths)
    return queries, occupancy.label_queries(queries)


def _label_distant_queries(
    queries: Tensor, target: Tensor, lengths: Tensor | None, occupancy: CloudOccupancy
) -> Tensor:
    """Return the occupancy of ``queries``, ``(B, Q)``, with NaN for those next to ``target``."""
    distances, _ = ops.nearest(queries, target, None, lengths)
    return occupancy.label_queries(queries).where(distances > _MIN_LABELED_DISTANCE, torch.nan)


def _compute_cross_entropies(logits: Tensor, labels: Tensor) -> Tensor:
    """Compute the loss of each query, ``(B, Q)``, which is 0 where its label is NaN."""
    losses = functional.binary_cross_entropy_with_logits(
        logits, labels.nan_to_num(0).to(logits), reduction="none"
    )
    return losses * ~labels.isnan()


def _compute_occupancy_loss(
    logits: _QueryGroups, prediction_labels: Tensor, target_labels: Tensor
) -> Tensor:
    """Compute the mean cross-entropy, ``(B,)``, near the prediction and near the target."""
    near_prediction = _compute_cross_entropies(logits.near_prediction, prediction_labels)
    near_target = _compute_cross_entropies(logits.near_target, target_labels)
    # Half of the queries near the target are inside wherever it lies, so they carry little
    # information on the position of an unobserved face.
    total = _PREDICTION_QUERY_WEIGHT * near_prediction.sum(1) + near_target.sum(1)
    return total / (near_prediction.shape[1] + near_target.shape[1])


def _compute_coverage_loss(
    logits: _QueryGroups, neighbor_indices: Tensor, is_thin: Tensor
) -> Tensor:
    """Penalize each thin target point that has no inside query among its neighbors: ``(B,)``.

    A wall whose position is uncertain is improbable at every position, so the cross-entropy alone
    erases it. The maximum lets the field put it at any one of them.

    Args:
        logits: The field at the queries.
        neighbor_indices: Of the queries on and near the prediction, ``(B, T, K)``.
        is_thin: Whether each target point is on a thin part, ``(B, T)``.
    """
    candidates = torch.cat([logits.on_prediction, logits.near_prediction], 1)
    max_logits = candidates.gather(1, neighbor_indices.flatten(1)).view_as(neighbor_indices).amax(2)
    return (functional.softplus(-max_logits) * is_thin).mean(1)


def _compute_uncertainty_loss(errors: Tensor, log_bounds: Tensor, logits: Tensor) -> Tensor:
    """Compute the pinball loss, ``(B,)``, of the log errors' quantile. Inputs are ``(B, Q)``."""
    residuals = errors.clamp_min(1e-3).log() - log_bounds
    pinball = torch.maximum(_BOUND_QUANTILE * residuals, (_BOUND_QUANTILE - 1) * residuals)
    # Inference reads the bound on the field's surface, so queries near it get the most weight.
    weights = (-logits.detach().abs()).sigmoid() + 0.05
    return (pinball * weights).sum(1) / weights.sum(1)
