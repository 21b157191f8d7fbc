"""Per-point features from coordinates and their global context."""

from torch import Tensor, nn

from pointmend.networks.blocks.mlp import KaimingMLP


class PointEmbedding(nn.Module):
    """A ``StackedPointNet`` without the final pooling, so that it returns per-point features.

    The first MLP embeds each point. The second reads that embedding, its maximum over the cloud,
    and any extra features.

    Args:
        width: Output channels.
        extra_width: Total channels of the extra features.
    """

    def __init__(self, width: int, extra_width: int = 0) -> None:
        super().__init__()
        self.first = KaimingMLP([3, width // 2, width], output="linear")
        self.second = KaimingMLP([2 * width + extra_width, 2 * width, width], output="linear")

    def forward(self, points: Tensor, *extra_features: Tensor) -> Tensor:
        """Embed the points.

        Args:
            points: ``(B, N, 3)``.
            *extra_features: Each per-point, ``(B, N, C_i)``, or global, ``(B, 1, C_i)``.

        Returns:
            ``(B, N, width)``.
        """
        features = self.first(points)
        global_feature = features.amax(1, keepdim=True)
        return self.second(features, global_feature, *extra_features)
