"""Unfused operations that the reference implementations share.

A reference implementation recomputes a network step by step from that network's weights. The
tests compare values and gradients with it, and ``benchmarks.steps`` times it.
"""

import torch
from torch.nn import functional


def gather_rows(values, indices):
    """Select rows of ``values``, (B, N, C), by ``indices``, (B, ...): (B, ..., C)."""
    batch_indices = torch.arange(len(values)).view(-1, *[1] * (indices.ndim - 1))
    return values[batch_indices, indices]


def repeat_rows(vector, row_count):
    """Expand (B, C) to (B, row_count, C)."""
    return vector[:, None].expand(-1, row_count, -1)


def concatenate_features(*features):
    """Concatenate the channels of tensors that are each (B, N, C_i) or (B, 1, C_i)."""
    row_count = max(tensor.shape[1] for tensor in features)
    return torch.cat([tensor.expand(-1, row_count, -1) for tensor in features], dim=-1)


def call_mlp_layers(mlp, features):
    """Call each layer and norm of a ``PointMLP`` with ReLU activations as a module."""
    for index, layer in enumerate(mlp.layers):
        features = layer(features)
        if index < len(mlp.norms):
            features = mlp.norms[index](features).relu()
    return features


def apply_linear(layer, features):
    """Apply the parameters of a linear layer with torch's own operator."""
    return functional.linear(features, layer.weight, layer.bias)


def apply_batch_norm(norm, features):
    """Apply the state of a batch norm to (..., C) with torch's own operator."""
    state = (norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.training)
    return functional.batch_norm(features.flatten(0, -2), *state).view_as(features)


def apply_leaky_relu(features):
    """Apply the leaky ReLU of DGCNN."""
    return functional.leaky_relu(features, 0.2)


def apply_mlp(mlp, features, activation=torch.relu):
    """Apply a ``PointMLP`` that ends with a linear layer, with torch's own operators."""
    for layer, norm in zip(mlp.layers, mlp.norms, strict=False):
        features = apply_linear(layer, features)
        if hasattr(norm, "running_mean"):
            features = apply_batch_norm(norm, features)
        features = activation(features)
    return apply_linear(mlp.layers[-1], features)


def apply_attention(block, tokens, sources, mask=None):
    """Compute multi-head attention through its full matrix. ``mask`` is True where forbidden."""

    def project_heads(layer, features):
        return apply_linear(layer, features).unflatten(2, (block.head_count, -1)).transpose(1, 2)

    query = project_heads(block.query, tokens)
    key = project_heads(block.key, sources)
    value = project_heads(block.value, sources)
    logits = query * query.shape[-1] ** -0.5 @ key.mT
    if mask is not None:
        logits = logits.masked_fill(mask, -torch.inf)
    return apply_linear(block.out, (logits.softmax(-1) @ value).transpose(1, 2).flatten(2))


@torch.no_grad()
def compute_squared_distances(query, points):
    """Compute the (B, N, M) distance matrix by expanding the square, as the authors' code does."""
    query_norms = query.square().sum(2)[:, :, None]
    point_norms = points.square().sum(2)[:, None]
    return query_norms + point_norms - 2 * query @ points.mT


def find_neighbors(query, points, neighbor_count):
    """Return the unsorted indices of the nearest ``points`` of each query: (B, N, K)."""
    distances = compute_squared_distances(query, points)
    return distances.topk(neighbor_count, largest=False, sorted=False).indices
