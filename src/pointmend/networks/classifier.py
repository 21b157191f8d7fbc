"""A PointNet classifier, whose activations are the features that FPD compares."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pointmend.networks.blocks import Linear, PointMLP
from pointmend.utils.serialization import record_arguments


@record_arguments
class PointNetClassifier(nn.Module):
    """A PointNet classifier that returns its global activations together with its logits.

    Args:
        classes: The number of classes.
        point_widths: Output channels of each layer before the max pooling.
        pooled_widths: Output channels of each hidden layer after it.
    """

    def __init__(
        self,
        classes: int,
        point_widths: Sequence[int] = (64, 128, 1024),
        pooled_widths: Sequence[int] = (512, 256),
    ) -> None:
        super().__init__()
        self.per_point = PointMLP([3, *point_widths])
        self.pooled = nn.ModuleList(
            PointMLP(widths) for widths in pairwise([point_widths[-1], *pooled_widths])
        )
        self.logits = Linear(pooled_widths[-1], classes)

    def forward(self, points: Tensor) -> Tensor:
        """Compute the features of a batch of clouds.

        Args:
            points: ``(B, N, 3)``.

        Returns:
            The pooled feature, each hidden activation and the logits, concatenated in that order:
            ``(B, point_widths[-1] + sum(pooled_widths) + classes)``.
        """
        activations = [self.per_point.max_pooled(points)]
        for layer in (*self.pooled, self.logits):
            activations.append(layer(activations[-1]))
        return torch.cat(activations, dim=1)
