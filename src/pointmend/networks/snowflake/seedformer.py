"""The SeedFormer network."""

from collections.abc import Sequence

from torch import Tensor, nn

from pointmend import ops
from pointmend.errors import check_integer
from pointmend.networks.blocks import KaimingLinear, PointEmbedding, build_neighborhood
from pointmend.networks.registry import register_network
from pointmend.networks.snowflake.base import Encoding, Seeds, SeedUpsamplingNetwork
from pointmend.networks.snowflake.layers import ChildGenerator, SkipAttention, SkipTransformer

_INTERPOLATION_SEED_COUNT = 3
# Many points coincide with a seed, so the weights depend on the authors' exact epsilon.
# ops.three_interpolate clamps the distance instead.
_INTERPOLATION_EPS = 1e-8


def _interpolate_seed_features(points: Tensor, seeds: Seeds) -> Tensor:
    """Interpolate from the nearest seeds onto ``points``, ``(B, N, 3)``: ``(B, N, width)``."""
    seed_count = min(_INTERPOLATION_SEED_COUNT, seeds.points.shape[1])
    distances, indices = ops.knn(points, seeds.points, seed_count)
    weights = (distances.square() + _INTERPOLATION_EPS).reciprocal()
    weights = weights / weights.sum(2, keepdim=True)
    return (ops.gather(seeds.features, indices) * weights[..., None]).sum(2)


class SeedGenerator(nn.Module):
    """An upsample transformer without softmax, from the encoder's patches to seed features.

    Args:
        factor: The number of seeds per patch.
        width: Channels of a seed's feature. A patch has twice as many.
        attention_width: Channels inside the attention.
    """

    def __init__(self, factor: int, width: int, attention_width: int) -> None:
        super().__init__()
        self.skip = SkipAttention(2 * width, attention_width, child_count=factor, softmax=False)
        self.residual = KaimingLinear(2 * width, width)
        self.end = KaimingLinear(attention_width, width)

    def forward(self, encoding: Encoding) -> Tensor:
        """Split each patch.

        Args:
            encoding: The output of the encoder, with T patches.

        Returns:
            ``(B, T * factor, width)``.
        """
        features = encoding.patch_features
        merged, attended = self.skip(encoding.neighborhood, features, features)
        return (self.residual(merged)[:, :, None] + self.end(attended)).flatten(1, 2)


class UpsampleLayer(nn.Module):
    """An upsampling stage of two transformers, both conditioned on the seed features.

    The second is the upsample transformer, in which each child has its own attention weights.

    Args:
        factor: r, the number of children of each point.
        width: Channels of a point's feature.
        attention_width: Channels inside the attention.
        neighbor_count: The number of neighbors in the attention.
    """

    def __init__(self, factor: int, width: int, attention_width: int, neighbor_count: int) -> None:
        super().__init__()
        self.neighbor_count = neighbor_count
        self.embedding = PointEmbedding(width, extra_width=width)
        self.transformer = SkipTransformer(width, attention_width, use_seed_features=True)
        self.upsample = SkipAttention(
            width, attention_width, use_seed_features=True, child_count=factor
        )
        self.offspring = ChildGenerator(KaimingLinear(attention_width, width), width)

    def forward(
        self, points: Tensor, previous_features: Tensor | None, seeds: Seeds
    ) -> tuple[Tensor, Tensor]:
        """Upsample a batch of clouds.

        Args:
            points: ``(B, N, 3)``.
            previous_features: From the previous stage, ``(B, N, width)``. None in the first.
            seeds: The seeds and their features.

        Returns:
            The new points, ``(B, N * r, 3)``, and their features, ``(B, N * r, width)``.
        """
        seed_features = _interpolate_seed_features(points, seeds)
        neighborhood = build_neighborhood(points, self.neighbor_count)
        query_features = self.embedding(points, seed_features)

        key_features = query_features if previous_features is None else previous_features
        context = self.transformer(neighborhood, key_features, query_features, seed_features)

        key_features = context if previous_features is None else previous_features
        merged, attended = self.upsample(neighborhood, key_features, context, seed_features)
        return self.offspring(points, context, attended, merged)


@register_network("seedformer")
class SeedFormer(SeedUpsamplingNetwork):
    """Completion with patch seeds and an upsample transformer (Zhou et al., ECCV 2022).

    The network generates seeds with local features from the encoder's patches, and splits points
    by attention.

    Args:
        input_points: N, the number of points that inputs are resampled to.
        centres: The number of centers in each of the encoder's two levels.
        seed_factor: The number of seeds per center of the encoder's last level.
        start_points: The size of P_0, which is sampled from the seeds and the input.
        factors: The upsampling factor of each stage.
        width: Channels of a point's feature. The widths of most layers are derived from it.
        attention_width: Channels inside the attention.
        code_width: Channels of the global feature.
        group_size: The number of points that the encoder pools for each center.
        neighbours: The number of neighbors in the attention.
        scale: Inputs are multiplied by this factor, and outputs are divided by it.
    """

    def __init__(
        self,
        input_points: int = 2048,
        centres: Sequence[int] = (512, 128),
        seed_factor: int = 2,
        start_points: int = 512,
        factors: Sequence[int] = (1, 4, 8),
        width: int = 128,
        attention_width: int = 64,
        code_width: int = 512,
        group_size: int = 16,
        neighbours: int = 20,
        scale: float = 1.0,
    ) -> None:
        super().__init__(
            input_points=input_points,
            centres=centres,
            start_points=start_points,
            factors=factors,
            width=width,
            attention_width=attention_width,
            code_width=code_width,
            group_size=group_size,
            neighbours=neighbours,
            scale=scale,
            use_center_values=False,
        )
        check_integer("seed_factor", seed_factor)
        self.seed_generator = SeedGenerator(seed_factor, width, attention_width)
        self.stages = nn.ModuleList(
            UpsampleLayer(factor, width, attention_width, neighbours) for factor in factors
        )

    def split(self, encoding: Encoding) -> Tensor:
        """Split the encoder's patches into an initial feature for each seed.

        Args:
            encoding: The output of the encoder.

        Returns:
            ``(B, centres[1] * seed_factor, width)``.
        """
        return self.seed_generator(encoding)
