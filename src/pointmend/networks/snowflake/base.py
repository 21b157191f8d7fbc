"""The encoder, the seed head and the stage loop that SnowflakeNet and SeedFormer share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pointmend.errors import InputError, check_integer, check_number
from pointmend.networks.base import MIN_INPUT_SCALE, Completion, CompletionNetwork
from pointmend.networks.blocks import (
    KaimingMLP,
    KNNSetAbstraction,
    Neighborhood,
    PointTransformer,
    build_neighborhood,
    sample_farthest_points,
)
from pointmend.networks.snowflake.layers import ResidualMLP
from pointmend.ops.batches import check_cloud


class Encoding(NamedTuple):
    """The output of the encoder, whose last level has T centers.

    Attributes:
        code: The global feature, ``(B, 1, code_width)``.
        patch_features: The features of the centers, ``(B, T, 2 * width)``.
        neighborhood: The graph of the centers.
    """

    code: Tensor
    patch_features: Tensor
    neighborhood: Neighborhood


class Seeds(NamedTuple):
    """The S seeds, which every upsampling stage can read.

    Attributes:
        points: ``(B, S, 3)``.
        features: ``(B, S, width)``.
        code: The global feature, ``(B, 1, code_width)``.
    """

    points: Tensor
    features: Tensor
    code: Tensor


class Encoder(nn.Module):
    """Two levels of set abstraction and point transformer, followed by global pooling.

    Args:
        center_counts: The number of centers of each level.
        width: Output channels of the first level. The second has twice as many.
        attention_width: Channels inside the attention.
        code_width: Channels of the global feature.
        group_size: The number of points that set abstraction pools for each center.
        neighbor_count: The number of neighbors in the attention.
        use_center_values: As for ``VectorAttention``.
    """

    def __init__(
        self,
        center_counts: Sequence[int],
        width: int,
        attention_width: int,
        code_width: int,
        group_size: int,
        neighbor_count: int,
        use_center_values: bool,
    ) -> None:
        super().__init__()
        self.center_counts = list(center_counts)
        self.neighbor_count = neighbor_count
        self.abstractions = nn.ModuleList(
            KNNSetAbstraction(in_width, [out_width // 2, out_width], group_size)
            for in_width, out_width in ((3, width), (width, 2 * width))
        )
        self.transformers = nn.ModuleList(
            PointTransformer(out_width, attention_width, use_center_values)
            for out_width in (width, 2 * width)
        )
        self.whole = KaimingMLP([3 + 2 * width, code_width, code_width], output="linear")

    def forward(self, partial: Tensor) -> Encoding:
        """Encode a batch of partial clouds.

        Args:
            partial: ``(B, N, 3)``. The coordinates are also the first level's input features.

        Returns:
            The global feature and the last level's features.
        """
        points = partial
        features = partial
        # Every smaller farthest point sample is a prefix of this one.
        sampled = sample_farthest_points(partial, max(self.center_counts))
        for center_count, abstraction, transformer in zip(
            self.center_counts, self.abstractions, self.transformers, strict=True
        ):
            centers = sampled[:, :center_count]
            neighborhood = build_neighborhood(centers, self.neighbor_count)
            features = transformer(neighborhood, abstraction(centers, points, features))
            points = centers
        code = self.whole.max_pooled(points, features)[:, None]
        return Encoding(code, features, neighborhood)


class SeedHead(nn.Module):
    """Three residual MLPs and a coordinate MLP that turn initial features into seeds.

    Args:
        width: Channels of a seed's feature.
        code_width: Channels of the global feature.
    """

    def __init__(self, width: int, code_width: int) -> None:
        super().__init__()
        self.first = ResidualMLP(width + code_width, width, width)
        self.second = ResidualMLP(width, width // 2, width)
        self.third = ResidualMLP(width + code_width, width, width)
        self.place = KaimingMLP([width, width // 2, 3], output="precise")

    def forward(self, initial_features: Tensor, code: Tensor) -> Seeds:
        """Predict the seeds.

        Args:
            initial_features: ``(B, S, width)``.
            code: The global feature, ``(B, 1, code_width)``.

        Returns:
            The coordinates and features of the S seeds.
        """
        features = self.second(self.first(initial_features, code))
        features = self.third(features, code)
        return Seeds(self.place(features), features, code)


class SeedUpsamplingNetwork(CompletionNetwork):
    """A network that predicts seeds, samples P_0 from them and the input, and upsamples it.

    A subclass implements ``split`` and sets ``stages``. Each stage maps the points, the previous
    stage's features and the ``Seeds`` to more points and their features. ``SnowflakeNet``
    describes the arguments that are not listed here.

    Args:
        use_center_values: As for ``VectorAttention``, in the encoder.
    """

    fixed_frame = True
    padding = "cyclic"
    stages: nn.ModuleList

    def __init__(
        self,
        *,
        input_points: int,
        centres: Sequence[int],
        start_points: int,
        factors: Sequence[int],
        width: int,
        attention_width: int,
        code_width: int,
        group_size: int,
        neighbours: int,
        scale: float,
        use_center_values: bool,
    ) -> None:
        super().__init__()
        if len(centres) != 2 or centres[0] < centres[1]:
            raise InputError(f"centres must be two non-increasing integers, got {list(centres)}")
        if not factors:
            raise InputError(f"factors must have at least one entry, got {list(factors)}")
        for center_count in centres:
            check_integer("centres", center_count)
        for factor in factors:
            check_integer("factors", factor)
        check_integer("input_points", input_points)
        check_integer("start_points", start_points)
        check_integer("width", width, 4)
        check_integer("attention_width", attention_width)
        check_integer("code_width", code_width)
        check_integer("group_size", group_size)
        check_integer("neighbours", neighbours)
        check_number("scale", scale, MIN_INPUT_SCALE)
        self.input_points = input_points
        self.start_points = start_points
        self.output_points = start_points * math.prod(factors)
        self.scale = scale
        self.encoder = Encoder(
            centres, width, attention_width, code_width, group_size, neighbours, use_center_values
        )
        self.seed_head = SeedHead(width, code_width)

    def split(self, encoding: Encoding) -> Tensor:
        """Split the encoder's output into an initial feature for each seed.

        Args:
            encoding: The output of the encoder.

        Returns:
            ``(B, S, width)``.
        """
        raise NotImplementedError

    def forward(self, partial: Tensor) -> Completion:
        """Complete a batch of partial clouds.

        Args:
            partial: ``(B, N, 3)``.

        Returns:
            ``(B, start_points * prod(factors), 3)``, with the stages ``input``, ``seeds``, and
            the input of each upsampling stage: ``p0``, ``p1`` and so on.
        """
        check_cloud("partial", partial)
        scaled = partial * self.scale
        encoding = self.encoder(scaled)
        seeds = self.seed_head(self.split(encoding), encoding.code)
        clouds = {"input": partial, "seeds": seeds.points / self.scale}

        points = sample_farthest_points(torch.cat([seeds.points, scaled], dim=1), self.start_points)
        features = None
        for index, stage in enumerate(self.stages):
            clouds[f"p{index}"] = points / self.scale
            points, features = stage(points, features, seeds)
        return Completion(points / self.scale, clouds)
