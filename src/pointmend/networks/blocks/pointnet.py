"""Blocks of PointNet (Qi et al., CVPR 2017)."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn

from pointmend.networks.blocks.batch_norm import BatchNorm
from pointmend.networks.blocks.linear import Linear, precisely
from pointmend.networks.blocks.mlp import PointMLP
from pointmend.utils.precision import disable_autocast


class StackedPointNet(nn.Module):
    """PCN's encoder: two PointNet layers that map a cloud to one global feature.

    The second shared MLP reads each point's output of the first and their maximum over the cloud.

    Args:
        point_widths: Output channels of each layer of the first MLP.
        code_widths: Output channels of each layer of the second MLP.
        in_width: Channels of an input point.
    """

    def __init__(
        self, point_widths: Sequence[int], code_widths: Sequence[int], in_width: int = 3
    ) -> None:
        super().__init__()
        self.first = PointMLP([in_width, *point_widths], output="linear")
        self.second = PointMLP([2 * point_widths[-1], *code_widths], output="linear")

    def forward(self, points: Tensor) -> Tensor:
        """Encode a batch of clouds.

        Args:
            points: ``(B, N, in_width)``.

        Returns:
            The global feature, ``(B, code_widths[-1])``.
        """
        features = self.first(points)
        global_feature = features.max(1, keepdim=True).values
        return self.second.max_pooled(features, global_feature)


class TNet(nn.Module):
    """PointNet's input transform, which predicts a 3 x 3 matrix for each cloud and applies it.

    It is initialized to the identity.

    Args:
        point_widths: Output channels of each layer before the max pooling.
        pooled_widths: Output channels of each layer after it.
        predict_translation: Whether to also predict a translation.
    """

    def __init__(
        self,
        point_widths: Sequence[int],
        pooled_widths: Sequence[int],
        predict_translation: bool = False,
    ) -> None:
        super().__init__()
        norm = partial(BatchNorm, eps=1e-3, momentum=0.05)  # as in SFA's released code
        self.per_point = PointMLP([3, *point_widths], norm=norm)
        self.pooled = PointMLP([point_widths[-1], *pooled_widths], norm=norm)
        row_count = 4 if predict_translation else 3
        self.transform = Linear(pooled_widths[-1], 3 * row_count)
        nn.init.zeros_(self.transform.weight)

    def forward(self, points: Tensor) -> Tensor:
        """Transform a batch of clouds.

        Args:
            points: ``(B, N, 3)``.

        Returns:
            The transformed points, ``(B, N, 3)``.
        """
        global_feature = self.pooled(self.per_point.max_pooled(points))
        transform = precisely(self.transform, global_feature).unflatten(1, (-1, 3))
        with disable_autocast(points.device):
            residual_matrix = transform[:, :3]  # (B, 3, 3), added to the identity
            translation = transform[:, 3:].sum(1, keepdim=True)  # zero without a fourth row
            return points + points @ residual_matrix + translation
