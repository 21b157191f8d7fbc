"""Reference implementations of PoinTr and AdaPoinTr.

They build a distance matrix for each search, apply a layer to each edge, and build every
concatenation and attention matrix.
"""

import torch
from torch.nn.functional import gelu

from pointmend import ops
from pointmend.networks.blocks import sample_farthest_indices, sample_farthest_points
from tests.reference.layers import (
    apply_attention,
    apply_leaky_relu,
    apply_linear,
    apply_mlp,
    compute_squared_distances,
    concatenate_features,
    find_neighbors,
)

DGCNN_NEIGHBOR_COUNT = 16
TOKEN_NEIGHBOR_COUNT = 8


def build_edge_features(queries, sources, indices):
    """Return [neighbor - query, query] for each edge, (B, N, K, 2C)."""
    neighbors = ops.gather(sources, indices)
    centers = queries[:, :, None].expand_as(neighbors)
    return torch.cat([neighbors - centers, centers], dim=-1)


def apply_edge_conv(block, points, features, source_points, source_features):
    """Search, apply the layer and the group norm to every edge, and pool."""
    indices = find_neighbors(points, source_points, DGCNN_NEIGHBOR_COUNT)
    edges = apply_linear(block.layer, build_edge_features(features, source_features, indices))
    return apply_leaky_relu(block.norm(edges.movedim(-1, 1).contiguous())).max(3).values.mT


def run_dgcnn(network, partial):
    """Return the centers of the point proxies and their features."""
    layers = network.dgcnn.layers
    features = apply_linear(network.dgcnn.lift, partial)
    features = apply_edge_conv(layers[0], partial, features, partial, features)
    indices = sample_farthest_indices(partial, network.sampled)
    sampled = ops.gather(partial, indices)
    features = apply_edge_conv(layers[1], sampled, ops.gather(features, indices), partial, features)
    features = apply_edge_conv(layers[2], sampled, features, sampled, features)
    indices = sample_farthest_indices(sampled, network.centres)
    centers = ops.gather(sampled, indices)
    features = apply_edge_conv(layers[3], centers, ops.gather(features, indices), sampled, features)
    return centers, features


def apply_geometry_aware_attention(block, tokens, sources, indices, mask=None):
    """Apply attention, merged with an edge convolution if the block has one."""
    attended = apply_attention(block, tokens, sources, mask)
    if block.graph is None:
        return attended
    edges = apply_linear(block.graph.layer, build_edge_features(tokens, sources, indices))
    local_features = apply_leaky_relu(edges).max(2).values
    return apply_linear(block.merge, torch.cat([attended, local_features], dim=-1))


def run_encoder(network, tokens, centers, position_embedding=None):
    """Return the decoder's memory."""
    indices = find_neighbors(centers, centers, TOKEN_NEIGHBOR_COUNT)
    for block in network.encoder:
        if position_embedding is not None:
            tokens = tokens + position_embedding
        normalized = block.norm(tokens)
        tokens = tokens + apply_geometry_aware_attention(
            block.attention, normalized, normalized, indices
        )
        tokens = tokens + apply_mlp(block.mlp, block.mlp_norm(tokens), gelu)
    return tokens


def run_decoder(network, queries, query_points, memory, centers):
    """Return a feature for each patch. Queries beyond ``network.queries`` are masked."""
    query_count = query_points.shape[1]
    distances = compute_squared_distances(query_points, query_points)
    mask = None
    if query_count > network.queries:
        mask = query_points.new_zeros(query_count, query_count, dtype=torch.bool)
        mask[: network.queries, network.queries :] = True
        distances = distances.masked_fill(mask, torch.inf)
    query_indices = distances.topk(TOKEN_NEIGHBOR_COUNT, largest=False, sorted=False).indices
    memory_indices = find_neighbors(query_points, centers, TOKEN_NEIGHBOR_COUNT)
    for block in network.decoder:
        normalized = block.norm(queries)
        queries = queries + apply_geometry_aware_attention(
            block.attention, normalized, normalized, query_indices, mask
        )
        queries = queries + apply_geometry_aware_attention(
            block.cross, block.query_norm(queries), block.memory_norm(memory), memory_indices
        )
        queries = queries + apply_mlp(block.mlp, block.mlp_norm(queries), gelu)
    summary = apply_mlp(network.summary, queries, apply_leaky_relu).max(1, keepdim=True).values
    return apply_mlp(network.reduce, concatenate_features(summary, queries, query_points))


def run_pointr(network, partial):
    """Return the coarse and the fine cloud."""
    centers, features = run_dgcnn(network, partial)
    position_embedding = apply_mlp(network.position, centers, apply_leaky_relu)
    tokens = apply_mlp(network.embedding, features, apply_leaky_relu)
    memory = run_encoder(network, tokens, centers, position_embedding)
    code = apply_mlp(network.code, memory, apply_leaky_relu).max(1, keepdim=True).values
    query_points = apply_mlp(network.predictor, code).view(len(partial), -1, 3)
    queries = apply_mlp(network.query, concatenate_features(code, query_points), apply_leaky_relu)
    features = run_decoder(network, queries, query_points, memory, centers)

    features = features[:, :, None].expand(-1, -1, len(network.grid), -1)
    offsets = network.grid.expand(*features.shape[:3], 2)
    for fold in network.folds:
        offsets = apply_mlp(fold, torch.cat([offsets, features], dim=-1))
    coarse = torch.cat([query_points, sample_farthest_points(partial, network.queries)], dim=1)
    fine = torch.cat([(query_points[:, :, None] + offsets).flatten(1, 2), partial], dim=1)
    return coarse, fine


def run_adapointr(network, partial, noise=None):
    """Return the coarse and the fine cloud and, with ``noise``, the noisy queries and patches."""
    query_count = network.queries
    centers, features = run_dgcnn(network, partial)
    tokens = apply_mlp(network.embedding, features, gelu)
    memory = run_encoder(network, tokens + apply_mlp(network.position, centers, gelu), centers)
    code = apply_mlp(network.code, memory, gelu).max(1, keepdim=True).values

    predicted = apply_mlp(network.predictor, code, gelu).view(len(partial), -1, 3)
    candidates = torch.cat([predicted, sample_farthest_points(partial, query_count // 2)], dim=1)
    scores = apply_mlp(network.ranking, candidates, gelu).sigmoid()[..., 0]
    ranking = scores.argsort(dim=1, descending=True, stable=True)
    query_points = ops.gather(candidates, ranking[:, :query_count])
    if noise is not None:
        noisy_points = sample_farthest_points(partial, noise.shape[1]) + noise
        query_points = torch.cat([query_points, noisy_points], dim=1)

    queries = apply_mlp(network.query, concatenate_features(code, query_points), gelu)
    features = run_decoder(network, queries, query_points, memory, centers)
    head_input = concatenate_features(features.max(1, keepdim=True).values, features)
    offsets = apply_mlp(network.head, head_input, gelu).unflatten(2, (-1, 3))
    patches = query_points[:, :, None] + offsets
    clouds = (query_points[:, :query_count], patches[:, :query_count].flatten(1, 2))
    if noise is None:
        return clouds
    return (*clouds, query_points[:, query_count:], patches[:, query_count:])


def compute_loss(clouds, target):
    """Return the training loss for a result of ``run_pointr`` or ``run_adapointr``."""
    coarse, fine, *denoising = clouds
    total = ops.chamfer(coarse, target) + ops.chamfer(fine, target)
    if denoising:
        noisy_points, patches = denoising
        neighbors = ops.gather(target, find_neighbors(noisy_points, target, patches.shape[2]))
        total = total + 0.5 * ops.chamfer(patches.flatten(1, 2), neighbors.flatten(1, 2))
    return total.mean()
