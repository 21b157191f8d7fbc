"""The field's losses, on analytic fields."""

import pytest
import torch

from pointmend.data import as_batch
from pointmend.geometry.frames import VIEW_AXES
from pointmend.networks import Completion
from pointmend.networks.mend.field_losses import FIELD_LOSS_WEIGHTS, compute_field_losses

pytestmark = pytest.mark.slow
RADIUS = 0.2


def compute_losses(compute_logits, prediction, target):
    """Return the losses of one shape, ``(M, 3)``, for a field that maps queries to logits."""
    torch.manual_seed(0)
    losses = compute_field_losses(
        lambda queries: (compute_logits(queries), torch.zeros_like(queries[..., 0])),
        Completion(prediction[None], {"centres": prediction[None, :2048]}),
        as_batch((target[None], target[None])),
        torch.tensor(VIEW_AXES),
    )
    assert losses.keys() == FIELD_LOSS_WEIGHTS.keys()
    return {name: loss.item() for name, loss in losses.items()}


def sample_sphere():
    return RADIUS * torch.nn.functional.normalize(torch.randn(8192, 3))


def compute_ball_logits(queries):
    return 300 * (RADIUS - queries.norm(dim=-1))


def test_box_occupancy_penalizes_false_part_only_within_box_of_prediction():
    target = sample_sphere()
    wide_prediction = target.clone()
    wide_prediction[0, 0] = 0.9

    def compute_logits_with_false_part(queries):
        return compute_ball_logits(queries).where(queries[..., 0] < 0.4, 1)

    def compute_box_loss(compute_logits, prediction):
        return compute_losses(compute_logits, prediction, target)["box_occupancy"]

    assert compute_box_loss(compute_ball_logits, wide_prediction) < 0.01
    assert compute_box_loss(compute_logits_with_false_part, target) < 0.01
    # The false part fills a volume of 0.55 x 0.5 x 0.5, at a cross-entropy of 1.31.
    loss = compute_box_loss(compute_logits_with_false_part, wide_prediction)
    assert loss == pytest.approx(0.18, abs=0.04)


def test_thin_coverage_accepts_displaced_wall_and_penalizes_missing_wall():
    wall = (torch.rand(8192, 3) - 0.5) * torch.tensor([0.7, 0.7, 0])
    prediction = wall + torch.tensor([0, 0, 0.06])

    def compute_coverage(compute_logits):
        return compute_losses(compute_logits, prediction, wall)["thin_coverage"]

    assert compute_coverage(lambda queries: 6 - 600 * (queries[..., 2] - 0.06).abs()) < 0.05
    assert compute_coverage(lambda queries: torch.full_like(queries[..., 0], -3)) > 2.5


def test_thin_coverage_does_not_inflate_solid():
    target = sample_sphere()
    losses = compute_losses(lambda queries: torch.full_like(queries[..., 0], -3), target, target)
    assert losses["thin_coverage"] < 0.1
