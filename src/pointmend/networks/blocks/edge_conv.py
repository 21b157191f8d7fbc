"""Edge convolution (Wang et al., DGCNN, TOG 2019).

The fused path needs no matrix multiplication per edge. A linear layer on ``[b_j - a_i, a_i]``
equals ``W1 b_j + (W2 - W1) a_i``: one term per source and one per query. The norm and the
activation are monotonic in that sum, so the maximum over j can be taken first.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointmend import ops
from pointmend.networks.blocks.fusion import fusable
from pointmend.networks.blocks.mlp import LEAKY_RELU_SLOPE
from pointmend.ops import registry
from pointmend.ops.device_paths import uses_cpu_paths
from pointmend.utils.precision import promote_to_float32


class EdgeConv(nn.Module):
    """A linear layer on [source - query, query] and a leaky ReLU, max-pooled over neighbors.

    Args:
        in_width: Channels of the queries and of the sources.
        out_width: Output channels.
        group_count: The groups of a group norm over all edges, which replaces the layer's bias.
            None means no norm.
    """

    def __init__(self, in_width: int, out_width: int, group_count: int | None = None) -> None:
        super().__init__()
        self.layer = nn.Linear(2 * in_width, out_width, bias=group_count is None)
        self.norm = None if group_count is None else nn.GroupNorm(group_count, out_width)

    def forward(self, queries: Tensor, sources: Tensor, neighbor_indices: Tensor) -> Tensor:
        """Aggregate the features of each query's neighbors.

        Args:
            queries: Features, ``(B, N, in_width)``.
            sources: Features, ``(B, M, in_width)``. They may be the queries.
            neighbor_indices: Indices into ``sources``, ``(B, N, K)``.

        Returns:
            ``(B, N, out_width)``.
        """
        norm_is_fusable = self.norm is None or fusable(nn.GroupNorm, self.norm)
        if norm_is_fusable and fusable(nn.Linear, self.layer):
            return self._forward_fused(queries, sources, neighbor_indices)
        neighbors = ops.gather(sources, neighbor_indices)  # (B, N, K, in_width)
        centers = queries[:, :, None].expand_as(neighbors)
        edges = self.layer(torch.cat([neighbors - centers, centers], dim=-1))
        if self.norm is not None:
            edges = self.norm(edges.movedim(-1, 1).contiguous()).movedim(1, -1)
        return functional.leaky_relu(edges, LEAKY_RELU_SLOPE).amax(2)

    def _forward_fused(self, queries: Tensor, sources: Tensor, indices: Tensor) -> Tensor:
        """Project before gathering, and pool before the norm and the activation."""
        offset_weight, query_weight = self.layer.weight.chunk(2, dim=1)
        source_terms = ops.linear(sources, offset_weight)
        query_terms = ops.linear(queries, query_weight - offset_weight, self.layer.bias)
        if self.norm is None:
            gathered = ops.gather(source_terms.detach(), indices)
            pooled = query_terms + _max_over_neighbors(source_terms, indices, gathered)
        else:
            pooled = _max_over_normalized_edges(
                self.norm,
                promote_to_float32(source_terms),
                promote_to_float32(query_terms),
                indices,
            )
        return functional.leaky_relu(pooled, LEAKY_RELU_SLOPE)


def _max_over_neighbors(values: Tensor, indices: Tensor, gathered: Tensor) -> Tensor:
    """Compute ``gathered.amax(2)`` with a backward pass that visits only the argmax entries.

    ``gathered``, ``(B, N, K, C)``, is ``values``, ``(B, M, C)``, at ``indices``, ``(B, N, K)``.
    """
    rows = gathered.detach().flatten(0, 1)
    maxima, argmax_indices = registry.max_over_rows(rows) if uses_cpu_paths(rows) else rows.max(1)
    if not values.requires_grad:
        return maxima.unflatten(0, indices.shape[:2])
    argmax_indices = argmax_indices.unflatten(0, indices.shape[:2]).long()
    return values.gather(1, indices.gather(2, argmax_indices))


def _average_groups(values: Tensor, group_count: int) -> Tensor:
    """Replace each channel of ``(B, 1, C)`` by the mean of its group."""
    groups = values.unflatten(2, (group_count, -1))
    return groups.mean(3, keepdim=True).expand_as(groups).flatten(2)


def _max_over_normalized_edges(
    norm: nn.GroupNorm, source_terms: Tensor, query_terms: Tensor, indices: Tensor
) -> Tensor:
    """Compute the maximum over j of ``norm(source_terms[j] + query_terms[i])``: ``(B, N, C)``.

    The mean and variance over all edges follow from sums over the sources and the queries.
    """
    # The fraction of all edges that start at each source, (B, M, 1).
    edge_sources = indices.flatten(1)
    edge_weights = source_terms.new_full(edge_sources.shape, 1 / edge_sources.shape[1])
    source_weights = source_terms.new_zeros(source_terms.shape[:2])
    source_weights = source_weights.scatter_add(1, edge_sources, edge_weights)[..., None]

    # Center first, so that the squares lose no precision.
    source_mean = (source_weights * source_terms).sum(1, keepdim=True)
    query_mean = query_terms.mean(1, keepdim=True)
    group_mean = _average_groups(source_mean + query_mean, norm.num_groups)
    source_terms = source_terms - source_mean
    query_terms = query_terms + (source_mean - group_mean)

    # Where the norm's weight is negative, the smallest edge gives the largest output.
    sign = 1 - 2 * (norm.weight < 0).to(norm.weight.dtype)
    signed_sources = source_terms * sign
    gathered = ops.gather(signed_sources, indices)

    # E[(q + s)²] = E[q (q + 2 s)] + E[s²]
    twice_neighbor_mean = gathered.sum(2) * (sign * (2 / indices.shape[2]))
    query_moment = (query_terms * (query_terms + twice_neighbor_mean)).mean(1, keepdim=True)
    source_moment = (source_weights * signed_sources.square()).sum(1, keepdim=True)
    variance = _average_groups(query_moment + source_moment, norm.num_groups).clamp_min(0)

    scale = norm.weight * (variance + norm.eps).rsqrt()
    pooled = query_terms + sign * _max_over_neighbors(signed_sources, indices, gathered)
    return pooled * scale + norm.bias
