"""Reference implementations of SnowflakeNet and SeedFormer.

They build a distance matrix for each search, and every concatenation, pair and child.
"""

import torch
from torch.nn import functional

from pointmend import ops
from pointmend.networks.blocks import PointSplitting, sample_farthest_points
from tests.reference.layers import (
    apply_batch_norm,
    apply_linear,
    apply_mlp,
    concatenate_features,
    find_neighbors,
)


def apply_residual_mlp(block, features):
    """Add the MLP and its shortcut."""
    return apply_mlp(block.main, features) + apply_mlp(block.shortcut, features)


def apply_splitting(layer, features):
    """Apply a transposed convolution: (..., C_in) to (..., children, C_out)."""
    output = functional.linear(features, layer.weight).unflatten(-1, (layer.child_count, -1))
    return output if layer.bias is None else output + layer.bias


def apply_set_abstraction(block, centers, points, features):
    """Group the nearest neighbors, apply the MLP to every member of every group, and pool."""
    indices = find_neighbors(centers, points, block.neighbor_count)
    offsets = ops.gather(points, indices) - centers[:, :, None]
    grouped = torch.cat([offsets, ops.gather(features, indices)], dim=-1)
    return apply_mlp(block.rest, apply_linear(block.first, grouped).relu()).max(2).values


def apply_vector_attention(block, points, neighbor_count, query, key, value, seed_term=None):
    """Return (B, N, children, C). ``seed_term`` is SeedFormer's addition to the encoding."""
    indices = find_neighbors(points, points, neighbor_count)
    encoding = apply_mlp(block.position, points[:, :, None] - ops.gather(points, indices))
    if seed_term is not None:
        encoding = encoding + (seed_term[:, :, None] - ops.gather(seed_term, indices))
    relations = query[:, :, None] - ops.gather(key, indices) + encoding
    hidden = apply_linear(block.relation.layers[0], relations)
    hidden = apply_batch_norm(block.relation.norms[0], hidden).relu()
    if isinstance(block.logits, PointSplitting):
        weights = apply_splitting(block.logits, hidden)
    else:
        weights = apply_linear(block.logits, hidden)[:, :, :, None]
    if block.softmax:
        weights = weights.softmax(2)
    values = value[:, :, None] if block.use_center_values else ops.gather(value, indices)
    return (weights * (values + encoding)[:, :, :, None]).sum(2)


def apply_point_transformer(block, points, neighbor_count, features):
    """Add the projected vector attention to the features."""
    projected = apply_linear(block.start, features)
    query = apply_linear(block.query, projected)
    key = apply_linear(block.key, projected)
    value = apply_linear(block.value, projected)
    attended = apply_vector_attention(block.attention, points, neighbor_count, query, key, value)
    return features + apply_linear(block.end, attended[:, :, 0])


def apply_skip_transformer(
    block,
    output_layer,
    points,
    neighbor_count,
    key_features,
    query_features,
    seed_features=None,
    shortcut_layer=None,
):
    """Apply a ``SkipAttention``, its output layer and its residual: (B, N * children, C)."""
    merged = apply_residual_mlp(block.merge, concatenate_features(key_features, query_features))
    query = apply_linear(block.query, query_features)
    key = apply_linear(block.key, key_features)
    value = apply_linear(block.value, merged)
    seed_term = None if seed_features is None else apply_linear(block.guide, seed_features)
    attended = apply_vector_attention(
        block.attention, points, neighbor_count, query, key, value, seed_term
    )
    residual = merged if shortcut_layer is None else apply_linear(shortcut_layer, merged)
    return (residual[:, :, None] + apply_linear(output_layer, attended)).flatten(1, 2)


def embed_points(block, points, *extra_features):
    """Apply a ``PointEmbedding``."""
    features = apply_mlp(block.first, points)
    global_feature = features.max(1, keepdim=True).values
    return apply_mlp(block.second, concatenate_features(features, global_feature, *extra_features))


def run_encoder(encoder, partial):
    """Return the global feature, and the last level's centers and features."""
    points = partial
    features = partial
    for center_count, abstraction, transformer in zip(
        encoder.center_counts, encoder.abstractions, encoder.transformers, strict=True
    ):
        centers = sample_farthest_points(points, center_count)
        features = apply_set_abstraction(abstraction, centers, points, features)
        features = apply_point_transformer(transformer, centers, encoder.neighbor_count, features)
        points = centers
    code = apply_mlp(encoder.whole, concatenate_features(points, features))
    return code.max(1, keepdim=True).values, points, features


def generate_seeds(network, partial, initial_features, code):
    """Return the seeds, their features, and P_0."""
    head = network.seed_head
    features = apply_residual_mlp(head.first, concatenate_features(initial_features, code))
    features = apply_residual_mlp(head.second, features)
    features = apply_residual_mlp(head.third, concatenate_features(features, code))
    seeds = apply_mlp(head.place, features)
    start_points = sample_farthest_points(torch.cat([seeds, partial], dim=1), network.start_points)
    return seeds, features, start_points


def displace_children(block, points, child_features, parent_features):
    """Return the children's points and features."""
    factor = child_features.shape[1] // points.shape[1]
    inputs = concatenate_features(child_features, parent_features.repeat_interleave(factor, dim=1))
    features = apply_residual_mlp(block.features, inputs)
    offsets = apply_mlp(block.displacement, features.relu()).tanh()
    return points.repeat_interleave(factor, dim=1) + offsets, features


def run_snowflakenet(network, partial):
    """Return the input, the seeds and the output of each stage."""
    code, _, _ = run_encoder(network.encoder, partial)
    initial_features = apply_splitting(network.seed_split, code[:, 0])
    seeds, _, points = generate_seeds(network, partial, initial_features, code)
    clouds = [partial, seeds]
    previous = None
    for stage in network.stages:
        query = embed_points(stage.embedding, points, code)
        key = query if previous is None else previous
        context = apply_skip_transformer(
            stage.transformer.skip, stage.transformer.end, points, stage.neighbor_count, key, query
        )
        children = apply_splitting(stage.offspring.spawn, apply_mlp(stage.narrow, context))
        points, previous = displace_children(
            stage.offspring, points, children.flatten(1, 2), context
        )
        clouds.append(points)
    return clouds


def interpolate_seed_features(points, seeds, seed_features):
    """Interpolate from the three nearest seeds, by inverse squared distance."""
    indices = find_neighbors(points, seeds, 3)
    weights = 1 / ((ops.gather(seeds, indices) - points[:, :, None]).square().sum(3) + 1e-8)
    weights = weights / weights.sum(2, keepdim=True)
    return (ops.gather(seed_features, indices) * weights[..., None]).sum(2)


def run_seedformer(network, partial):
    """Return the input, the seeds and the output of each stage."""
    code, centers, patch_features = run_encoder(network.encoder, partial)
    generator = network.seed_generator
    neighbor_count = network.encoder.neighbor_count
    initial_features = apply_skip_transformer(
        generator.skip,
        generator.end,
        centers,
        neighbor_count,
        patch_features,
        patch_features,
        shortcut_layer=generator.residual,
    )
    seeds, seed_features, points = generate_seeds(network, partial, initial_features, code)
    clouds = [partial, seeds]
    previous = None
    for stage in network.stages:
        transformer = stage.transformer
        interpolated = interpolate_seed_features(points, seeds, seed_features)
        query = embed_points(stage.embedding, points, interpolated)
        key = query if previous is None else previous
        context = apply_skip_transformer(
            transformer.skip, transformer.end, points, neighbor_count, key, query, interpolated
        )
        key = context if previous is None else previous
        projection = stage.offspring.spawn
        children = apply_skip_transformer(
            stage.upsample, projection, points, neighbor_count, key, context, interpolated
        )
        points, previous = displace_children(stage.offspring, points, children, context)
        clouds.append(points)
    return clouds


def compute_loss(clouds, target, weight=1, min_distance=0):
    """Return SnowflakeNet's loss: partial matching, plus CD-L1 against a sampled target."""
    partial, *intermediate, final = clouds
    partial_distances, _ = ops.nearest(partial, final)
    total = partial_distances.clamp_min(min_distance).mean(1)
    for cloud in (final, *reversed(intermediate)):
        if cloud is not final:
            target = sample_farthest_points(target, cloud.shape[1])
        for distances in ops.nearest_distances(cloud, target):
            total = total + distances.clamp_min(min_distance).mean(1) / 2
    return weight * total.mean()


def compute_seedformer_loss(clouds, target):
    """Return SeedFormer's loss, which clamps each squared distance to at least 1e-9."""
    return compute_loss(clouds, target, weight=1000, min_distance=1e-9**0.5)
