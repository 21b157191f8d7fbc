"""Separated feature aggregation (Section 3.2) and feature expansion (Section 3.3, Figure 3)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointmend import ops
from pointmend.networks.blocks import PointMLP, fusable
from pointmend.networks.blocks.chunking import apply_in_chunks
from pointmend.networks.sfa.feature_extraction import MultiLevelFeatures


class Expansion(nn.Module):
    """Aggregation and expansion of the features of one part: the known or the missing one.

    Each input point has the aggregated feature f_known or f_missing of Equations 1 and 2, in the
    channel order of the released code::

        [f_global, f_i for i in levels, coordinates]
        [f_global, f_global - f_i for i in levels, coordinates]    if residual

    Every branch, which the paper calls a separated MLP, maps that feature to the feature of one
    output point. Its first layer also serves as the residual MLP of Equation 2 (Appendix B).

    The aggregated feature is never built: all terms in f_global are equal for the points of a
    cloud, so they become a bias. The weights of the branches are stacked along dimension 0.

    Args:
        branch_count: The number of branches: j for the known part, k for the missing part.
        levels: The levels i to aggregate, in channel order.
        residual: Whether to aggregate ``f_global - f_i`` in place of ``f_i``.
        feature_width: C_m, the channels of f_global and of each f_i.
        widths: The hidden and the output channels of a branch.
    """

    def __init__(
        self,
        branch_count: int,
        levels: Sequence[int],
        residual: bool,
        feature_width: int,
        widths: Sequence[int],
    ) -> None:
        super().__init__()
        self.levels = list(levels)
        self.residual = residual
        in_width = (1 + len(levels)) * feature_width + 3
        hidden_width, out_width = widths
        self.first_weight = nn.Parameter(torch.empty(branch_count, hidden_width, in_width))
        self.first_bias = nn.Parameter(torch.zeros(branch_count, hidden_width))
        self.second_weight = nn.Parameter(torch.empty(branch_count, out_width, hidden_width))
        self.second_bias = nn.Parameter(torch.zeros(branch_count, out_width))
        for weight in (*self.first_weight.detach(), *self.second_weight.detach()):
            nn.init.xavier_uniform_(weight)

    def forward(
        self, features: MultiLevelFeatures, coordinates: Tensor, shared_mlp: nn.Module
    ) -> Tensor:
        """Expand N input points to ``branch_count * N`` output features.

        Args:
            features: The multi-level features of the N points.
            coordinates: C_origin or C_missing, ``(B, N, 3)``.
            shared_mlp: The per-point module that follows all branches, from ``widths[-1]`` to C
                channels. It is passed in so that it runs on each chunk while that is in the cache.

        Returns:
            ``(B, branch_count, N, C)``.
        """
        is_fused = fusable(PointMLP, shared_mlp)
        aggregate = self._aggregate_features if is_fused else self._concatenate_features
        point_inputs, point_weight, cloud_bias = aggregate(features, coordinates)
        second_weight = self.second_weight.mT  # (branches, hidden, out)
        second_bias = self.second_bias[:, None]  # (branches, 1, out)
        branch_count, hidden_width, _ = second_weight.shape

        def apply_branches(point_inputs: Tensor, cloud_bias: Tensor) -> Tensor:
            """Map ``(b, n, C_in)`` to ``(b, n, branches, C)``."""
            hidden = (ops.linear(point_inputs, point_weight) + cloud_bias[:, None]).relu_()
            hidden = hidden.view(-1, branch_count, hidden_width).transpose(0, 1)
            output = torch.baddbmm(second_bias, hidden, second_weight).relu_()
            if is_fused:
                output = shared_mlp(output)  # (branches, b * n, C)
            return output.unflatten(1, point_inputs.shape[:2]).movedim(0, 2)

        elements_per_point = branch_count * hidden_width
        output = apply_in_chunks(apply_branches, elements_per_point, [point_inputs], [cloud_bias])
        output = output.transpose(1, 2)
        return output if is_fused else shared_mlp(output)

    def _concatenate_features(
        self, features: MultiLevelFeatures, coordinates: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return what ``_aggregate_features`` does, with f_global repeated for every point."""
        level_features = [features.levels[level] for level in self.levels]
        global_feature = features.global_feature[:, None].expand_as(level_features[0])
        if self.residual:
            level_features = [global_feature - level_feature for level_feature in level_features]
        point_inputs = torch.cat([global_feature, *level_features, coordinates], dim=-1)
        return point_inputs, self.first_weight.flatten(0, 1), self.first_bias.flatten()[None]

    def _aggregate_features(
        self, features: MultiLevelFeatures, coordinates: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Split the first layer on the aggregated feature into a per-point and a per-cloud term.

        Returns:
            The per-point inputs, ``(B, N, C_in)``, their weight, ``(branches * hidden, C_in)``,
            and the terms in f_global with the layer's bias, ``(B, branches * hidden)``.
        """
        level_features = [features.levels[level] for level in self.levels]
        global_inputs = features.global_feature
        if self.residual:  # W (f_global - f_i) = W f_global + W (-f_i)
            level_features = [-level_feature for level_feature in level_features]
            global_inputs = global_inputs.repeat(1, 1 + len(level_features))
        point_inputs = torch.cat([*level_features, coordinates], dim=-1)

        weight = self.first_weight.flatten(0, 1)
        global_weight = weight[:, : global_inputs.shape[1]]
        point_weight = weight[:, -point_inputs.shape[2] :]
        cloud_bias = functional.linear(global_inputs, global_weight, self.first_bias.flatten())
        return point_inputs, point_weight, cloud_bias
