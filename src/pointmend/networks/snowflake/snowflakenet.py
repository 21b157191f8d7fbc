"""The SnowflakeNet network."""

from collections.abc import Sequence

from torch import Tensor, nn

from pointmend.errors import check_integer
from pointmend.networks.blocks import KaimingMLP, PointEmbedding, PointSplitting, build_neighborhood
from pointmend.networks.registry import register_network
from pointmend.networks.snowflake.base import Encoding, Seeds, SeedUpsamplingNetwork
from pointmend.networks.snowflake.layers import ChildGenerator, SkipTransformer


class SnowflakePointDeconvolution(nn.Module):
    """An upsampling stage: a skip-transformer followed by point-wise splitting.

    Args:
        factor: r, the number of children of each point.
        width: Channels of a point's feature.
        attention_width: Channels inside the attention.
        code_width: Channels of the global feature.
        neighbor_count: The number of neighbors in the attention.
    """

    def __init__(
        self, factor: int, width: int, attention_width: int, code_width: int, neighbor_count: int
    ) -> None:
        super().__init__()
        self.neighbor_count = neighbor_count
        self.embedding = PointEmbedding(width, code_width)
        self.transformer = SkipTransformer(width, attention_width, use_center_values=True)
        self.narrow = KaimingMLP([width, width // 2, width // 4], output="linear")
        splitting = PointSplitting(width // 4, width, factor, bias=False)
        self.offspring = ChildGenerator(splitting, width)

    def forward(
        self, points: Tensor, previous_features: Tensor | None, seeds: Seeds
    ) -> tuple[Tensor, Tensor]:
        """Upsample a batch of clouds.

        Args:
            points: ``(B, N, 3)``.
            previous_features: From the previous stage, ``(B, N, width)``. None in the first.
            seeds: The seeds, of which only the global feature is used.

        Returns:
            The new points, ``(B, N * r, 3)``, and their features, ``(B, N * r, width)``.
        """
        query_features = self.embedding(points, seeds.code)
        key_features = query_features if previous_features is None else previous_features
        neighborhood = build_neighborhood(points, self.neighbor_count)
        context = self.transformer(neighborhood, key_features, query_features)  # (B, N, width)
        return self.offspring(points, context, self.narrow(context)[:, :, None])


@register_network("snowflakenet")
class SnowflakeNet(SeedUpsamplingNetwork):
    """Completion by snowflake point deconvolution (Xiang et al., ICCV 2021).

    The network decodes seeds from a global feature, and splits points by transposed convolutions.

    Args:
        input_points: N, the number of points that inputs are resampled to.
        centres: The number of centers in each of the encoder's two levels.
        seeds: S, the number of seeds.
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
        seeds: int = 256,
        start_points: int = 512,
        factors: Sequence[int] = (1, 4, 8),
        width: int = 128,
        attention_width: int = 64,
        code_width: int = 512,
        group_size: int = 16,
        neighbours: int = 16,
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
            use_center_values=True,
        )
        check_integer("seeds", seeds)
        self.seeds = seeds
        self.seed_split = PointSplitting(code_width, width, seeds)
        self.stages = nn.ModuleList(
            SnowflakePointDeconvolution(factor, width, attention_width, code_width, neighbours)
            for factor in factors
        )

    def split(self, encoding: Encoding) -> Tensor:
        """Split the global feature into an initial feature for each seed.

        Args:
            encoding: The output of the encoder.

        Returns:
            ``(B, S, width)``.
        """
        return self.seed_split(encoding.code[:, 0]).unflatten(1, (self.seeds, -1))
