"""Set abstraction and feature propagation of PointNet++ (Qi et al., NeurIPS 2017)."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointmend import ops
from pointmend.networks.blocks.chunking import apply_in_chunks
from pointmend.networks.blocks.fusion import fusable
from pointmend.networks.blocks.linear import Linear, linear_without_autocast
from pointmend.networks.blocks.mlp import KaimingMLP, PointMLP


class SetAbstraction(nn.Module):
    """A shared MLP on [neighbor - center, neighbor features], max-pooled over a ball query.

    The caller samples the centers.

    Args:
        in_width: Channels of the input features; 0 if there are none.
        widths: Output channels of each layer.
        radius: The radius of the ball query, in the units of the points.
        neighbor_count: The number of neighbors of each center.
    """

    mlp_class = PointMLP
    output: Literal["relu", "linear"] = "relu"

    def __init__(
        self, in_width: int, widths: Sequence[int], radius: float, neighbor_count: int
    ) -> None:
        super().__init__()
        self.radius = radius
        self.neighbor_count = neighbor_count
        self.first = self.mlp_class.layer_class(3 + in_width, widths[0])
        self.rest = self.mlp_class(widths, self.output)

    def find_neighbors(self, centers: Tensor, points: Tensor) -> Tensor:
        """Group points around centers. Subclasses override it.

        Args:
            centers: ``(B, S, 3)``.
            points: ``(B, N, 3)``.

        Returns:
            Indices into ``points``, ``(B, S, K)``.
        """
        return ops.ball_query(centers, points, self.radius, self.neighbor_count)

    def forward(self, centers: Tensor, points: Tensor, features: Tensor | None = None) -> Tensor:
        """Compute a feature for each center.

        Args:
            centers: ``(B, S, 3)``.
            points: ``(B, N, 3)``.
            features: The features of ``points``, ``(B, N, in_width)``, or None.

        Returns:
            ``(B, S, widths[-1])``.
        """
        indices = self.find_neighbors(centers, points)
        if fusable(self.mlp_class.layer_class, self.first) and fusable(self.mlp_class, self.rest):
            return self._forward_fused(centers, points, features, indices)
        grouped = ops.gather(points, indices) - centers[:, :, None]  # (B, S, K, 3)
        if features is not None:
            grouped = torch.cat([grouped, ops.gather(features, indices)], dim=-1)
        return self.rest(self.first(grouped).relu()).amax(2)

    def _forward_fused(
        self, centers: Tensor, points: Tensor, features: Tensor | None, indices: Tensor
    ) -> Tensor:
        """Apply the first layer before grouping: once per point, not once per group it is in."""
        position_weight = self.first.weight[:, :3]
        feature_weight = self.first.weight[:, 3:]
        # The two position terms nearly cancel, so they stay in full precision.
        point_terms = linear_without_autocast(points, position_weight, self.first.bias)
        if features is not None:
            point_terms = point_terms + functional.linear(features, feature_weight)
        center_terms = linear_without_autocast(-centers, position_weight)

        def pool_groups(indices: Tensor, center_terms: Tensor, point_terms: Tensor) -> Tensor:
            grouped = ops.gather(point_terms, indices) + center_terms[:, :, None]
            return self.rest.max_pooled(grouped.relu_())

        elements_per_center = self.neighbor_count * center_terms.shape[2]
        return apply_in_chunks(
            pool_groups, elements_per_center, [indices, center_terms], [point_terms]
        )


class KNNSetAbstraction(SetAbstraction):
    """Set abstraction over the k nearest neighbors, as in SnowflakeNet.

    It has torch's default initialization and no ReLU after the last layer.

    Args:
        in_width: Channels of the input features; 0 if there are none.
        widths: Output channels of each layer.
        neighbor_count: The number of neighbors of each center, at most the size of the cloud.
    """

    mlp_class = KaimingMLP
    output = "linear"

    def __init__(self, in_width: int, widths: Sequence[int], neighbor_count: int) -> None:
        super().__init__(in_width, widths, torch.inf, neighbor_count)

    def find_neighbors(self, centers: Tensor, points: Tensor) -> Tensor:
        """Find the nearest points of each center.

        Args:
            centers: ``(B, S, 3)``.
            points: ``(B, N, 3)``.

        Returns:
            Indices into ``points``, ``(B, S, min(neighbor_count, N))``.
        """
        _, indices = ops.knn(centers, points, min(self.neighbor_count, points.shape[1]))
        return indices


class FeaturePropagation(nn.Module):
    """Inverse-distance interpolation from the three nearest centers, then a layer and a ReLU.

    Args:
        in_width: Channels of the centers' features.
        out_width: Output channels.
    """

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.layer = Linear(in_width, out_width)

    def forward(self, points: Tensor, centers: Tensor, features: Tensor) -> Tensor:
        """Propagate features from centers to points.

        Args:
            points: ``(B, N, 3)``.
            centers: ``(B, S, 3)``.
            features: The features of ``centers``, ``(B, S, in_width)``.

        Returns:
            ``(B, N, out_width)``.
        """
        if not fusable(Linear, self.layer):
            return self.layer(ops.three_interpolate(points, centers, features)).relu()
        # The interpolation weights sum to 1, so the layer can run first, on the fewer centers.
        return ops.three_interpolate(points, centers, self.layer(features)).relu_()
