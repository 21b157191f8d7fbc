"""Multi-level feature extraction (Section 3.1; the sizes are in Table 1 of the appendix)."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pointmend import ops
from pointmend.networks.blocks import FeaturePropagation, PointMLP, SetAbstraction


class MultiLevelFeatures(NamedTuple):
    """The features of a batch of partial clouds. C_m is the output width of level 1.

    Attributes:
        levels: The per-point features f_i by level i, each ``(B, N, C_m)``.
        global_feature: f_global, ``(B, C_m)``.
        global_code: The pooled feature that f_global is projected from,
            ``(B, global_widths[-1])``. The released code also passes it to the folding unit.
    """

    levels: dict[int, Tensor]
    global_feature: Tensor
    global_code: Tensor


class MultiLevelFeatureExtractor(nn.Module):
    """A PointNet++ hierarchy whose levels are each interpolated back onto the input points.

    Levels are numbered from 1, as in the paper. Level 1 has a center on every input point.

    Args:
        level_widths: For each level, the output channels of each layer of its MLP.
        radii: For each level, the radius of its ball query.
        strides: Level i has ``N // strides[i - 1]`` centers.
        neighbor_count: The number of points in each ball.
        output_levels: The levels whose per-point features are returned.
        global_level: The level that is pooled into the global feature.
        global_widths: Output channels of each layer of the global feature's MLP.
    """

    def __init__(
        self,
        level_widths: Sequence[Sequence[int]],
        radii: Sequence[float],
        strides: Sequence[int],
        neighbor_count: int,
        output_levels: Collection[int],
        global_level: int,
        global_widths: Sequence[int],
    ) -> None:
        super().__init__()
        self.strides = list(strides)
        self.output_levels = sorted(output_levels)
        self.global_level = global_level

        # Indexed by level. Level 0 is the input cloud, which has no features.
        out_widths = [0, *(widths[-1] for widths in level_widths)]
        feature_width = out_widths[1]  # C_m
        self.abstractions = nn.ModuleList(
            SetAbstraction(out_widths[index], level_widths[index], radii[index], neighbor_count)
            for index in range(max(global_level, *output_levels))
        )
        self.propagations = nn.ModuleDict(
            {
                str(level): FeaturePropagation(out_widths[level], feature_width)
                for level in self.output_levels
                if level > 1
            }
        )
        self.global_mlp = PointMLP([3 + out_widths[global_level], *global_widths])
        self.summary = PointMLP([global_widths[-1], feature_width])

    def forward(self, points: Tensor) -> MultiLevelFeatures:
        """Extract the features of a batch of clouds.

        Args:
            points: ``(B, N, 3)``.

        Returns:
            f_i for each of ``output_levels``, in the order of ``points``, and the global features.
        """
        point_count = points.shape[1]
        first_features = self.abstractions[0](points, points)  # f_1: (B, N, C_m)

        # Farthest point sampling of a cloud that is already in sampling order returns a prefix,
        # so one ordering gives the centers of all levels.
        order = ops.farthest_point_sample(points, point_count)
        centers = {1: ops.gather(points, order)}  # by level: (B, N_i, 3)
        features = {1: ops.gather(first_features, order)}  # by level: (B, N_i, C_i)
        for level in range(2, len(self.abstractions) + 1):
            center_count = max(1, point_count // self.strides[level - 1])
            centers[level] = centers[1][:, :center_count]
            abstraction = self.abstractions[level - 1]
            features[level] = abstraction(centers[level], centers[level - 1], features[level - 1])

        point_features = {}  # by level: (B, N, C_m)
        for level in self.output_levels:
            if level == 1:
                point_features[level] = first_features
            else:
                propagation = self.propagations[str(level)]
                point_features[level] = propagation(points, centers[level], features[level])

        global_input = torch.cat([centers[self.global_level], features[self.global_level]], dim=-1)
        global_code = self.global_mlp.max_pooled(global_input)
        return MultiLevelFeatures(point_features, self.summary(global_code), global_code)
