"""Attention with one weight per channel (Zhao et al., Point Transformer, ICCV 2021)."""

from typing import NamedTuple, cast

from torch import Tensor, nn

from pointmend import ops
from pointmend.networks.blocks.batch_norm import BatchNorm
from pointmend.networks.blocks.chunking import apply_in_chunks
from pointmend.networks.blocks.fusion import fusable, has_no_hooks
from pointmend.networks.blocks.linear import KaimingLinear
from pointmend.networks.blocks.mlp import KaimingMLP
from pointmend.networks.blocks.splitting import PointSplitting
from pointmend.ops.device_paths import uses_cpu_paths

# The hidden width of the attention MLP, relative to its input.
_HIDDEN_MULTIPLIER = 4


class Neighborhood(NamedTuple):
    """The k-nearest-neighbor graph of a batch of clouds.

    Attributes:
        indices: The nearest neighbors of each point, itself included, ``(B, N, K)``.
        offsets: Each point minus each of its neighbors, ``(B, N, K, 3)``.
    """

    indices: Tensor
    offsets: Tensor


def build_neighborhood(points: Tensor, neighbor_count: int) -> Neighborhood:
    """Find the nearest neighbors of every point within its cloud.

    Args:
        points: ``(B, N, 3)``.
        neighbor_count: The number of neighbors, K. It is limited to N.

    Returns:
        The graph. Its offsets are differentiable with respect to ``points``.
    """
    detached = points.detach()
    _, indices = ops.knn(detached, detached, min(neighbor_count, points.shape[1]))
    return Neighborhood(indices, points[:, :, None] - ops.gather(points, indices))


def _fold_first_norm(mlp: KaimingMLP, features: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of the MLP's first layer with its batch norm folded in."""
    return cast(BatchNorm, mlp.norms[0]).folded_into(mlp.get_layer(0), features)


def _is_fusable_with_batch_norm(mlp: KaimingMLP) -> bool:
    """Check that ``mlp``, its layers and its batch norms are unmodified."""
    return (
        type(mlp) is KaimingMLP
        and has_no_hooks(mlp)
        and fusable(KaimingLinear, *mlp.layers)
        and fusable(BatchNorm, *mlp.norms)
    )


class VectorAttention(nn.Module):
    """Vector attention over the neighbors j of each point i.

    The output is ``Σ_j softmax_j(MLP(q_i - k_j + e_ij)) ⊙ (v_j + e_ij)``, with the position
    encoding ``e_ij = MLP(p_i - p_j)``.

    Args:
        width: Channels of the queries, keys, values and output.
        child_count: The number of outputs per point, each with its own attention weights from a
            ``PointSplitting`` layer. None gives one output, from a linear layer.
        use_center_values: Use ``v_i`` in place of ``v_j``, as SnowflakeNet's released code does.
        softmax: If False, the logits are used as the weights.
    """

    def __init__(
        self,
        width: int,
        child_count: int | None = None,
        use_center_values: bool = False,
        softmax: bool = True,
    ) -> None:
        super().__init__()
        hidden_width = _HIDDEN_MULTIPLIER * width
        self.use_center_values = use_center_values
        self.softmax = softmax
        self.elements_per_pair = max(hidden_width, width * (child_count or 1))
        self.position = KaimingMLP([3, width, width], output="linear", norm=BatchNorm)
        self.relation = KaimingMLP([width, hidden_width], norm=BatchNorm)
        self.logits = (
            PointSplitting(hidden_width, width, child_count)
            if child_count
            else KaimingLinear(hidden_width, width)
        )

    def forward(
        self, neighborhood: Neighborhood, query: Tensor, key: Tensor, value: Tensor
    ) -> Tensor:
        """Attend to the neighbors of each point.

        Args:
            neighborhood: The graph of the N points, from ``build_neighborhood``.
            query: ``(B, N, width)``.
            key: ``(B, N, width)``.
            value: ``(B, N, width)``.

        Returns:
            ``(B, N, child_count or 1, width)``.
        """
        if uses_cpu_paths(query) and self._can_fuse():
            output = self._forward_fused(neighborhood, query, -key, value)
        else:
            position_encoding = self.position(neighborhood.offsets)
            relations, pair_values = self._build_pairs(
                position_encoding, neighborhood.indices, query, -key, value
            )
            output = self._aggregate_pairs(self.logits(self.relation(relations)), pair_values)
        # The weights sum to 1, so the center's value can be added after the sum.
        return output + value[:, :, None] if self.use_center_values else output

    def _can_fuse(self) -> bool:
        """Check that no layer is hooked, wrapped or replaced."""
        return (
            _is_fusable_with_batch_norm(self.position)
            and _is_fusable_with_batch_norm(self.relation)
            and (fusable(KaimingLinear, self.logits) or fusable(PointSplitting, self.logits))
        )

    def _build_pairs(
        self,
        position_encoding: Tensor,
        indices: Tensor,
        query: Tensor,
        negated_key: Tensor,
        value: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Return ``q_i - k_j + e_ij`` and the value of each pair, both ``(B, N, K, C)``."""
        relations = position_encoding + ops.gather(negated_key, indices)
        relations.add_(query[:, :, None])
        if self.use_center_values:
            return relations, position_encoding
        return relations, position_encoding + ops.gather(value, indices)

    def _aggregate_pairs(self, logits: Tensor, pair_values: Tensor) -> Tensor:
        """Weight ``(B, N, K, C)`` by ``(B, N, K, children * C)``: ``(B, N, children, C)``."""
        if self.softmax:
            return ops.softmax_pool(logits, pair_values)
        weights = logits.unflatten(3, (-1, pair_values.shape[3]))
        return (weights * pair_values[:, :, :, None]).sum(2)

    def _forward_fused(
        self, neighborhood: Neighborhood, query: Tensor, negated_key: Tensor, value: Tensor
    ) -> Tensor:
        """Fold both batch norms into their layers, and run the wide layers in chunks."""
        if self.softmax and self.logits.bias is not None:
            # The bias cancels in the softmax, but DDP waits for its gradient.
            query = query + 0 * self.logits.bias
        position_weight, position_bias = _fold_first_norm(self.position, neighborhood.offsets)
        elements_per_point = neighborhood.indices.shape[2] * self.elements_per_pair
        per_point = [neighborhood.offsets, neighborhood.indices, query]
        per_cloud = [negated_key, value]

        def encode_pairs(offsets: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor]:
            hidden = ops.linear(offsets, position_weight, position_bias, relu=True)
            return self._build_pairs(self.position.get_layer(1)(hidden), *inputs)

        def attend_pairs(relations: Tensor, pair_values: Tensor) -> Tensor:
            hidden = ops.linear(relations, relation_weight, relation_bias, relu=True)
            logits = ops.linear(hidden, self.logits.weight) if self.softmax else self.logits(hidden)
            return self._aggregate_pairs(logits, pair_values)

        def encode_and_attend(*inputs: Tensor) -> Tensor:
            return attend_pairs(*encode_pairs(*inputs))

        if self.relation.norms[0].training:  # the batch statistics need all pairs first
            relations, pair_values = encode_pairs(*per_point, *per_cloud)
            relation_weight, relation_bias = _fold_first_norm(self.relation, relations)
            return apply_in_chunks(attend_pairs, elements_per_point, [relations, pair_values])
        # In evaluation mode, the fold uses the running statistics and ignores its input.
        relation_weight, relation_bias = _fold_first_norm(self.relation, query)
        return apply_in_chunks(encode_and_attend, elements_per_point, per_point, per_cloud)


class PointTransformer(nn.Module):
    """A residual block that applies ``VectorAttention`` between two linear projections.

    Args:
        width: Input and output channels.
        attention_width: Channels inside the attention.
        use_center_values: As for ``VectorAttention``.
    """

    def __init__(self, width: int, attention_width: int, use_center_values: bool = False) -> None:
        super().__init__()
        self.start = KaimingLinear(width, attention_width)
        self.query = KaimingLinear(attention_width, attention_width)
        self.key = KaimingLinear(attention_width, attention_width)
        self.value = KaimingLinear(attention_width, attention_width)
        self.attention = VectorAttention(attention_width, use_center_values=use_center_values)
        self.end = KaimingLinear(attention_width, width)

    def forward(self, neighborhood: Neighborhood, features: Tensor) -> Tensor:
        """Update each point's features from those of its neighbors.

        Args:
            neighborhood: The graph of the N points, from ``build_neighborhood``.
            features: ``(B, N, width)``.

        Returns:
            ``(B, N, width)``.
        """
        projected = self.start(features)
        attended = self.attention(
            neighborhood, self.query(projected), self.key(projected), self.value(projected)
        )
        return features + self.end(attended.squeeze(2))
