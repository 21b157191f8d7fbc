"""The symmetry-guidance transformer (SGFormer), which upsamples a cloud."""

import torch
from torch import Tensor, nn

from pointmend import ops
from pointmend.networks.blocks import (
    KaimingLinear,
    KaimingMLP,
    PointEmbedding,
    PointTransformer,
    build_neighborhood,
)


class LocalEncoder(nn.Module):
    """A point embedding followed by a point transformer.

    Args:
        width: Output channels.
        attention_width: Channels inside the attention.
        neighbor_count: The number of neighbors in the attention.
    """

    def __init__(self, width: int, attention_width: int, neighbor_count: int) -> None:
        super().__init__()
        self.neighbor_count = neighbor_count
        self.embedding = PointEmbedding(width)
        self.transformer = PointTransformer(width, attention_width)

    def forward(self, points: Tensor) -> Tensor:
        """Compute a local feature for each point.

        Args:
            points: ``(B, N, 3)``.

        Returns:
            ``(B, N, width)``.
        """
        neighborhood = build_neighborhood(points, self.neighbor_count)
        return self.transformer(neighborhood, self.embedding(points))


class AttentionBlock(nn.Module):
    """A pre-norm transformer layer with separate norms for its queries and its sources.

    Args:
        width: Input and output channels.
        head_count: The number of attention heads.
    """

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.query_norm = nn.LayerNorm(width)
        self.source_norm = nn.LayerNorm(width)
        self.mlp_norm = nn.LayerNorm(width)
        self.query = KaimingLinear(width, width)
        self.key = KaimingLinear(width, width)
        self.value = KaimingLinear(width, width)
        self.out = KaimingLinear(width, width)
        self.mlp = KaimingMLP([width, width, width], output="linear", activation="leaky")
        # As in nn.MultiheadAttention, whose three projections are one Xavier-uniform matrix.
        for layer in (self.query, self.key, self.value):
            nn.init.xavier_uniform_(layer.weight, gain=0.5**0.5)
        for layer in (self.query, self.key, self.value, self.out):
            nn.init.zeros_(layer.bias)

    def forward(self, features: Tensor, sources: Tensor) -> Tensor:
        """Attend from ``features`` to ``sources``.

        Args:
            features: ``(B, N, width)``.
            sources: ``(B, M, width)``. For self-attention, they are ``features``.

        Returns:
            ``(B, N, width)``.
        """
        query = self.query(self.query_norm(features))
        sources = self.source_norm(sources)
        attended = ops.attend(query, self.key(sources), self.value(sources), self.head_count)
        features = features + self.out(attended)
        return features + self.mlp(self.mlp_norm(features))


class FeatureFusion(nn.Module):
    """Cross-attention to guidance features, followed by self-attention.

    Args:
        width: Input and output channels.
        head_count: The number of attention heads.
    """

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.across = AttentionBlock(width, head_count)
        self.within = AttentionBlock(width, head_count)

    def forward(self, features: Tensor, guidance: Tensor) -> Tensor:
        """Fuse the guidance into the features.

        Args:
            features: ``(B, N, width)``.
            guidance: ``(B, M, width)``.

        Returns:
            ``(B, N, width)``.
        """
        features = self.across(features, guidance)
        return self.within(features, features)


class SymmetryGuidanceTransformer(nn.Module):
    """An upsampling stage, guided by the features of the key points and of their mirror points.

    Args:
        factor: r, the number of children of each point.
        width: Channels of the local features. The fusion layers have 2 and 4 times as many.
        attention_width: Channels inside the local attention.
        neighbor_count: The number of neighbors in the local attention.
        head_count: The number of attention heads in the fusion layers.
    """

    def __init__(
        self, factor: int, width: int, attention_width: int, neighbor_count: int, head_count: int
    ) -> None:
        super().__init__()
        self.local = LocalEncoder(width, attention_width, neighbor_count)
        self.widen = KaimingMLP([width, width, 2 * width], output="linear")
        self.widen_keys = KaimingMLP([width, width, 2 * width], output="linear")
        self.widen_mirror = KaimingMLP([width, width, 2 * width], output="linear")
        self.with_keys = FeatureFusion(2 * width, head_count)
        self.with_mirror = FeatureFusion(2 * width, head_count)
        self.merge = KaimingMLP([4 * width] * 3, output="linear", activation="leaky")
        self.with_itself = FeatureFusion(4 * width, head_count)
        self.offsets = KaimingMLP(
            [4 * width, 4 * width, width, 3 * factor], output="precise", activation="leaky"
        )

    def forward(self, points: Tensor, key_features: Tensor, mirror_features: Tensor) -> Tensor:
        """Upsample a batch of clouds.

        Args:
            points: ``(B, N, 3)``.
            key_features: The features of the key points, ``(B, K, width)``.
            mirror_features: The features of their mirror points, ``(B, K, width)``.

        Returns:
            ``(B, N * r, 3)``.
        """
        features = self.widen(self.local(points))  # (B, N, 2 * width)
        key_guided = self.with_keys(features, self.widen_keys(key_features))
        mirror_guided = self.with_mirror(features, self.widen_mirror(mirror_features))
        merged = self.merge(torch.cat([key_guided, mirror_guided], dim=2))  # (B, N, 4 * width)
        fused = self.with_itself(merged, merged)
        offsets = self.offsets(fused).unflatten(2, (-1, 3))  # (B, N, r, 3)
        return (points[:, :, None] + offsets).flatten(1, 2)
