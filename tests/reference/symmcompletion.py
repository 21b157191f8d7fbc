"""Reference implementation of SymmCompletion, which builds every attention matrix."""

import torch

from pointmend import ops
from pointmend.networks.blocks import sample_farthest_points
from tests.reference.layers import (
    apply_attention,
    apply_leaky_relu,
    apply_mlp,
    concatenate_features,
)
from tests.reference.snowflake import apply_point_transformer, apply_set_abstraction, embed_points


def apply_local_encoder(block, points):
    """Embed the points and apply a point transformer."""
    features = embed_points(block.embedding, points)
    return apply_point_transformer(block.transformer, points, block.neighbor_count, features)


def apply_attention_block(block, features, sources):
    """Apply a pre-norm transformer layer."""
    attended = apply_attention(block, block.query_norm(features), block.source_norm(sources))
    features = features + attended
    return features + apply_mlp(block.mlp, block.mlp_norm(features), apply_leaky_relu)


def fuse_features(block, features, guidance):
    """Apply cross-attention and then self-attention."""
    features = apply_attention_block(block.across, features, guidance)
    return apply_attention_block(block.within, features, features)


def mirror_key_points(block, key_points, partial):
    """Return the mirror points and the key points' features."""
    pooled = apply_set_abstraction(block.abstraction, key_points, partial, partial)
    features = apply_point_transformer(block.transformer, key_points, block.neighbor_count, pooled)
    expanded = apply_mlp(block.widen, features)
    affine_input = concatenate_features(expanded, expanded.max(1, keepdim=True).values)
    transforms = apply_mlp(block.affine, affine_input, apply_leaky_relu)
    matrices = transforms[..., :9].unflatten(2, (3, 3))
    return (key_points[:, :, None] @ matrices)[:, :, 0] + transforms[..., 9:], features


def upsample_cloud(stage, points, key_features, mirror_features):
    """Apply one symmetry-guidance transformer."""
    features = apply_mlp(stage.widen, apply_local_encoder(stage.local, points))
    key_guidance = apply_mlp(stage.widen_keys, key_features)
    mirror_guidance = apply_mlp(stage.widen_mirror, mirror_features)
    guided = concatenate_features(
        fuse_features(stage.with_keys, features, key_guidance),
        fuse_features(stage.with_mirror, features, mirror_guidance),
    )
    merged = apply_mlp(stage.merge, guided, apply_leaky_relu)
    fused = fuse_features(stage.with_itself, merged, merged)
    offsets = apply_mlp(stage.offsets, fused, apply_leaky_relu)
    return (points[:, :, None] + offsets.unflatten(2, (-1, 3))).flatten(1, 2)


def run_symmcompletion(network, partial):
    """Return the coarse, the middle and the fine cloud."""
    key_points = sample_farthest_points(partial, network.key_points, skip_origin=False)
    mirror_points, key_features = mirror_key_points(network.symmetry, key_points, partial)
    mirror_features = apply_local_encoder(network.mirror_encoder, mirror_points)
    clouds = [torch.cat([mirror_points, key_points], dim=1)]
    for stage in network.stages:
        clouds.append(upsample_cloud(stage, clouds[-1], key_features, mirror_features))
    return clouds


def compute_loss(clouds, target):
    """Return the sum of CD-L1 over the clouds."""
    return sum(ops.chamfer(cloud, target) for cloud in clouds).mean()
