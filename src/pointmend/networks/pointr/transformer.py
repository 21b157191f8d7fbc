"""The blocks of the geometry-aware transformer."""

import torch
from torch import Tensor, nn

from pointmend import ops
from pointmend.networks.blocks import EdgeConv, KaimingLinear, KaimingMLP


class GeometryAwareAttention(nn.Module):
    """Multi-head attention, merged with an edge convolution over the spatially nearest tokens.

    Args:
        width: Input and output channels.
        head_count: The number of attention heads.
        qkv_bias: Whether the query, key and value projections have a bias.
        use_edge_conv: If False, the layer is standard multi-head attention.
    """

    def __init__(self, width: int, head_count: int, qkv_bias: bool, use_edge_conv: bool) -> None:
        super().__init__()
        self.head_count = head_count
        self.query = KaimingLinear(width, width, qkv_bias)
        self.key = KaimingLinear(width, width, qkv_bias)
        self.value = KaimingLinear(width, width, qkv_bias)
        self.out = KaimingLinear(width, width)
        self.graph = EdgeConv(width, width) if use_edge_conv else None
        self.merge = KaimingLinear(2 * width, width) if use_edge_conv else None

    def forward(
        self, tokens: Tensor, sources: Tensor, neighbor_indices: Tensor, masked_count: int = 0
    ) -> Tensor:
        """Attend from ``tokens`` to ``sources``.

        Args:
            tokens: ``(B, N, width)``.
            sources: ``(B, M, width)``. For self-attention, they are ``tokens``.
            neighbor_indices: The nearest sources of each token, ``(B, N, K)``.
            masked_count: Only the last ``masked_count`` tokens attend to the last
                ``masked_count`` sources. These are AdaPoinTr's denoising queries.

        Returns:
            ``(B, N, width)``.
        """
        query = self.query(tokens)
        key = self.key(sources)
        value = self.value(sources)
        if masked_count:  # two calls, so that no mask is built
            regular, denoising = query.split([query.shape[1] - masked_count, masked_count], dim=1)
            visible = slice(-masked_count)
            regular = ops.attend(regular, key[:, visible], value[:, visible], self.head_count)
            denoising = ops.attend(denoising, key, value, self.head_count)
            attended = torch.cat([regular, denoising], dim=1)
        else:
            attended = ops.attend(query, key, value, self.head_count)
        attended = self.out(attended)
        if self.graph is None or self.merge is None:
            return attended
        local_features = self.graph(tokens, sources, neighbor_indices)
        return self.merge(torch.cat([attended, local_features], dim=-1))


class _TransformerBlock(nn.Module):
    """The pre-norm self-attention and feed-forward sublayers that both block types have."""

    def __init__(
        self, width: int, head_count: int, qkv_bias: bool, norm_eps: float, use_edge_conv: bool
    ) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, norm_eps)
        self.mlp_norm = nn.LayerNorm(width, norm_eps)
        self.attention = GeometryAwareAttention(width, head_count, qkv_bias, use_edge_conv)
        self.mlp = KaimingMLP([width, 2 * width, width], output="linear", activation="gelu")

    def _apply_self_attention(
        self, tokens: Tensor, neighbor_indices: Tensor, masked_count: int = 0
    ) -> Tensor:
        """Add self-attention to ``(B, N, width)``."""
        normalized = self.norm(tokens)
        return tokens + self.attention(normalized, normalized, neighbor_indices, masked_count)

    def _apply_feed_forward(self, tokens: Tensor) -> Tensor:
        """Add the MLP's output to ``(B, N, width)``."""
        return tokens + self.mlp(self.mlp_norm(tokens))


class EncoderBlock(_TransformerBlock):
    """Geometry-aware self-attention and a feed-forward layer.

    Args:
        width: Input and output channels.
        head_count: The number of attention heads.
        qkv_bias: Whether the query, key and value projections have a bias.
        norm_eps: The epsilon of the layer norms.
        use_edge_conv: Whether the attention includes an edge convolution.
    """

    def forward(self, tokens: Tensor, neighbor_indices: Tensor) -> Tensor:
        """Update the point proxies of the input.

        Args:
            tokens: ``(B, T, width)``.
            neighbor_indices: The nearest tokens of each token, ``(B, T, K)``.

        Returns:
            ``(B, T, width)``.
        """
        return self._apply_feed_forward(self._apply_self_attention(tokens, neighbor_indices))


class DecoderBlock(_TransformerBlock):
    """An ``EncoderBlock``, with the same arguments, plus cross-attention to the encoder."""

    def __init__(
        self, width: int, head_count: int, qkv_bias: bool, norm_eps: float, use_edge_conv: bool
    ) -> None:
        super().__init__(width, head_count, qkv_bias, norm_eps, use_edge_conv)
        self.query_norm = nn.LayerNorm(width, norm_eps)
        self.memory_norm = nn.LayerNorm(width, norm_eps)
        self.cross = GeometryAwareAttention(width, head_count, qkv_bias, use_edge_conv)

    def forward(
        self,
        queries: Tensor,
        query_neighbors: Tensor,
        memory: Tensor,
        memory_neighbors: Tensor,
        denoising_count: int = 0,
    ) -> Tensor:
        """Update the queries.

        Args:
            queries: ``(B, Q, width)``.
            query_neighbors: The nearest queries of each query, ``(B, Q, K)``.
            memory: The output of the encoder, ``(B, T, width)``.
            memory_neighbors: The nearest memory tokens of each query, ``(B, Q, K)``.
            denoising_count: The number of trailing queries that the others do not attend to.

        Returns:
            ``(B, Q, width)``.
        """
        queries = self._apply_self_attention(queries, query_neighbors, denoising_count)
        attended = self.cross(self.query_norm(queries), self.memory_norm(memory), memory_neighbors)
        return self._apply_feed_forward(queries + attended)
