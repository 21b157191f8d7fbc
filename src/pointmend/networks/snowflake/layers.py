"""The layers of an upsampling stage that SnowflakeNet and SeedFormer share."""

from torch import Tensor, nn

from pointmend import ops
from pointmend.networks.blocks import (
    KaimingLinear,
    KaimingMLP,
    Neighborhood,
    PointSplitting,
    VectorAttention,
    fusable,
)
from pointmend.networks.blocks.chunking import apply_in_chunks

# The number of activations of a child's width that the fused ChildGenerator holds at once.
_LIVE_ACTIVATION_COUNT = 4


class ResidualMLP(nn.Module):
    """A two-layer MLP plus a linear shortcut.

    Args:
        in_width: Total input channels.
        hidden_width: Hidden channels.
        out_width: Output channels.
    """

    def __init__(self, in_width: int, hidden_width: int, out_width: int) -> None:
        super().__init__()
        self.main = KaimingMLP([in_width, hidden_width, out_width], output="linear")
        self.shortcut = KaimingMLP([in_width, out_width], output="linear")

    @property
    def allows_fusion(self) -> bool:
        """Whether a parent block may read the weights of both branches."""
        return fusable(KaimingMLP, self.main, self.shortcut)

    def forward(self, *inputs: Tensor) -> Tensor:
        """Apply both branches to the concatenation of ``inputs``.

        Args:
            *inputs: As for ``PointMLP``: tensors ``(B, N, ..., C_i)`` that broadcast.

        Returns:
            ``(B, N, ..., out_width)``.
        """
        return self.main(*inputs) + self.shortcut(*inputs)


class SkipAttention(nn.Module):
    """Vector attention with queries from this stage and keys from the previous stage.

    Args:
        width: Channels of the inputs.
        attention_width: Channels inside the attention.
        use_seed_features: Add the difference of two points' interpolated seed features to their
            position encoding, as SeedFormer does.
        child_count: As for ``VectorAttention``.
        use_center_values: As for ``VectorAttention``.
        softmax: As for ``VectorAttention``.
    """

    def __init__(
        self,
        width: int,
        attention_width: int,
        use_seed_features: bool = False,
        child_count: int | None = None,
        use_center_values: bool = False,
        softmax: bool = True,
    ) -> None:
        super().__init__()
        self.merge = ResidualMLP(2 * width, width, width)
        self.query = KaimingLinear(width, attention_width)
        self.key = KaimingLinear(width, attention_width)
        self.value = KaimingLinear(width, attention_width)
        self.guide = KaimingLinear(width, attention_width) if use_seed_features else None
        self.attention = VectorAttention(attention_width, child_count, use_center_values, softmax)

    def forward(
        self,
        neighborhood: Neighborhood,
        key_features: Tensor,
        query_features: Tensor,
        seed_features: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Attend to the neighbors of each point.

        Args:
            neighborhood: The graph of the N points.
            key_features: The features from the previous stage, ``(B, N, width)``.
            query_features: The features from this stage, ``(B, N, width)``.
            seed_features: ``(B, N, width)``, if ``use_seed_features`` is set.

        Returns:
            The merged key and query features, ``(B, N, width)``, from which the values are
            projected, and the attention output, ``(B, N, child_count or 1, attention_width)``.
        """
        merged = self.merge(key_features, query_features)
        query = self.query(query_features)
        key = self.key(key_features)
        value = self.value(merged)
        if self.guide is None:
            return merged, self.attention(neighborhood, query, key, value)
        # The attention weights sum to 1, so the pairwise term u_i - u_j splits into per-point ones.
        seed_term = self.guide(seed_features)
        attended = self.attention(
            neighborhood, query + seed_term, key + seed_term, value - seed_term
        )
        return merged, attended + seed_term[:, :, None]


class SkipTransformer(nn.Module):
    """The skip-transformer: a ``SkipAttention``, projected and added to its merged features.

    Args:
        width: Input and output channels.
        attention_width: Channels inside the attention.
        use_seed_features: As for ``SkipAttention``.
        use_center_values: As for ``VectorAttention``.
    """

    def __init__(
        self,
        width: int,
        attention_width: int,
        use_seed_features: bool = False,
        use_center_values: bool = False,
    ) -> None:
        super().__init__()
        self.skip = SkipAttention(
            width, attention_width, use_seed_features, use_center_values=use_center_values
        )
        self.end = KaimingLinear(attention_width, width)

    def forward(
        self,
        neighborhood: Neighborhood,
        key_features: Tensor,
        query_features: Tensor,
        seed_features: Tensor | None = None,
    ) -> Tensor:
        """Compute the shape context of each point.

        Args:
            neighborhood: The graph of the N points.
            key_features: The features from the previous stage, ``(B, N, width)``.
            query_features: The features from this stage, ``(B, N, width)``.
            seed_features: ``(B, N, width)``, if ``use_seed_features`` is set.

        Returns:
            ``(B, N, width)``.
        """
        merged, attended = self.skip(neighborhood, key_features, query_features, seed_features)
        return merged + self.end(attended.squeeze(2))


class ChildGenerator(nn.Module):
    """Splits each parent point into r children, each with a feature and a displacement.

    Args:
        projection: The linear layer from a code to the features of one or of r children.
        width: Channels of the parents' and the children's features.
    """

    def __init__(self, projection: KaimingLinear | PointSplitting, width: int) -> None:
        super().__init__()
        self.width = width
        self.spawn = projection
        self.features = ResidualMLP(2 * width, width, width)
        self.displacement = KaimingMLP([width, width // 2, 3], output="precise")

    def forward(
        self, points: Tensor, parent_features: Tensor, codes: Tensor, residual: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Generate the children.

        Args:
            points: The parents, ``(B, N, 3)``.
            parent_features: ``(B, N, width)``.
            codes: ``(B, N, r, C)``, or ``(B, N, 1, C)`` if the projection is a ``PointSplitting``.
            residual: ``(B, N, width)``, added to the projected code of every child, or None.

        Returns:
            The children, ``(B, N * r, 3)``, and their features, ``(B, N * r, width)``.
        """
        can_fold = fusable(KaimingLinear, self.spawn) or fusable(PointSplitting, self.spawn)
        if can_fold and fusable(ResidualMLP, self.features):
            features = self._compute_features_fused(parent_features, codes, residual)
        else:
            projected = self._unflatten_children(self.spawn(codes))
            if residual is not None:
                projected = projected + residual[:, :, None]
            features = self.features(projected, parent_features[:, :, None])  # (B, N, r, width)
        children = points[:, :, None] + self.displacement(features.relu()).tanh()
        return children.flatten(1, 2), features.flatten(1, 2)

    def _unflatten_children(self, projected: Tensor) -> Tensor:
        """View the output of the projection as ``(B, N, r, width)``."""
        return projected.view(*projected.shape[:2], -1, self.width)

    def _compute_features_fused(
        self, parent_features: Tensor, codes: Tensor, residual: Tensor | None
    ) -> Tensor:
        """Compute the children's features, ``(B, N, r, width)``, without projecting the codes.

        The projection is multiplied into the two layers that follow it, and the terms that the
        children of one parent share are computed once.
        """
        if self.spawn.bias is not None:
            residual = self.spawn.bias if residual is None else residual + self.spawn.bias
        hidden_layer = self.features.main.get_layer(0)
        output_layer = self.features.main.get_layer(1)
        shortcut_layer = self.features.shortcut.get_layer(0)
        hidden_weight, hidden_term = self._fold_projection(hidden_layer, parent_features, residual)
        shortcut_weight, shortcut_term = self._fold_projection(
            shortcut_layer, parent_features, residual
        )

        def run_chunk(codes: Tensor, hidden_term: Tensor, shortcut_term: Tensor) -> Tensor:
            hidden = self._unflatten_children(ops.linear(codes, hidden_weight))
            shortcut = self._unflatten_children(ops.linear(codes, shortcut_weight))
            hidden = (hidden + hidden_term[:, :, None]).relu_()
            return (output_layer(hidden) + shortcut).add_(shortcut_term[:, :, None])

        elements_per_parent = _LIVE_ACTIVATION_COUNT * codes.shape[2] * len(self.spawn.weight)
        return apply_in_chunks(run_chunk, elements_per_parent, [codes, hidden_term, shortcut_term])

    def _fold_projection(
        self, layer: nn.Linear, parent_features: Tensor, residual: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Split ``layer`` on [child, parent] into a weight on the codes and a per-parent term."""
        child_weight, parent_weight = layer.weight.chunk(2, dim=1)
        projection_weight = self.spawn.weight.unflatten(0, (-1, self.width))
        code_weight = (child_weight @ projection_weight).flatten(0, 1)
        parent_term = ops.linear(parent_features, parent_weight, layer.bias)
        if residual is not None:
            parent_term = parent_term + ops.linear(residual, child_weight)
        return code_weight, parent_term
