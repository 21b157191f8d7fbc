"""Farthest point sampling and the attention module of the refinement component (Section 3.4)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointmend import ops
from pointmend.networks.blocks import PointMLP


class Selection(nn.Module):
    """Selects Y_att, the points of the coarse cloud that the local folding unit upsamples.

    Farthest point sampling keeps twice the requested number of points, to make them uniform. The
    attention module, a shared MLP with a softplus, scores those, and the top half is selected.

    Args:
        width: Channels of the points' features.
        score_widths: Hidden channels of the attention module.
        score: ``"frozen"`` is the released network, which uses only the ranking of the scores, so
            that the attention module gets no gradient. ``"learned"`` also multiplies each
            selected feature by its score.
        score_relu: Whether a ReLU precedes the softplus of a frozen score, as in the released
            network.
    """

    def __init__(
        self, width: int, score_widths: Sequence[int], score: str, score_relu: bool
    ) -> None:
        super().__init__()
        self.is_learned = score == "learned"
        # A final ReLU could block the gradient of a learned score permanently.
        self.apply_relu = score_relu and not self.is_learned
        self.score = PointMLP([width, *score_widths, 1], output="precise")
        self.score.requires_grad_(self.is_learned)

    def forward(
        self, points: Tensor, features: Tensor, selected_count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Select points from the coarse cloud.

        Args:
            points: Y_rec, ``(B, M, 3)``.
            features: The features of ``points``, ``(B, M, C)``.
            selected_count: S, the number of points to select: tN in the paper.

        Returns:
            The sampled points, ``(B, min(2 * S, M), 3)``; the selected points Y_att,
            ``(B, S, 3)``; and their features, ``(B, S, C)``.
        """
        sampled_count = min(2 * selected_count, points.shape[1])
        sampled_indices = ops.farthest_point_sample(points, sampled_count)
        with torch.set_grad_enabled(self.is_learned and torch.is_grad_enabled()):
            logits = self.score(ops.gather(features, sampled_indices))[..., 0]
            scores = functional.softplus(logits.relu() if self.apply_relu else logits)

        # The sort is stable, so that ties go to the point that was sampled first.
        sorted_scores, ranking = scores.sort(descending=True, stable=True)
        selected_indices = sampled_indices.gather(1, ranking[:, :selected_count])
        selected_features = ops.gather(features, selected_indices)
        if self.is_learned:
            selected_features = selected_features * sorted_scores[:, :selected_count, None]
        sampled_points = ops.gather(points, sampled_indices)
        return sampled_points, ops.gather(points, selected_indices), selected_features
