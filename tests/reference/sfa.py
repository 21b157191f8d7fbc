"""Reference implementation of SFA and its loss, with five levels and four branches per part.

``benchmarks.steps`` replaces this module's ``ops`` with other libraries, so use only its searches.
"""

import torch
from torch.nn import functional

from pointmend import ops
from tests.reference.layers import call_mlp_layers, gather_rows, repeat_rows

LEVEL_COUNT = 5
BRANCHES_PER_PART = 4
REPULSION_RADIUS = 0.07
REPULSION_BANDWIDTH = 0.03


def apply_set_abstraction(block, centers, points, features):
    """Group, apply the MLP to every member of every group, and pool."""
    indices = ops.ball_query(centers, points, block.radius, block.neighbor_count)
    grouped = gather_rows(points, indices) - centers[:, :, None]
    if features is not None:
        grouped = torch.cat([grouped, gather_rows(features, indices)], dim=-1)
    return call_mlp_layers(block.rest, block.first(grouped).relu()).amax(2)


def propagate_features(block, points, centers, features):
    """Interpolate from the three nearest centers, and then apply the layer."""
    distances, indices = ops.knn(points, centers, min(3, centers.shape[1]))
    weights = 1 / distances.square().clamp_min(1e-10)
    weights = weights / weights.sum(-1, keepdim=True)
    return block.layer((gather_rows(features, indices) * weights[..., None]).sum(2)).relu()


def apply_folding(block, points, *features):
    """Repeat each point and its features for every grid point, and add the MLP's offsets."""
    repeated = torch.cat([points, *features], dim=-1).repeat_interleave(len(block.grid), dim=1)
    grid = block.grid.repeat(len(points), points.shape[1], 1)
    return call_mlp_layers(block.mlp, torch.cat([grid, repeated], dim=-1)) + repeated[..., :3]


def extract_features(extractor, partial, aggregation):
    """Return f_i by level and the pooled global feature (Section 3.1)."""
    point_count = partial.shape[1]
    strides = [1, 2, 4, 8, 8 if aggregation == "glfa" else 16]
    point_features = {1: apply_set_abstraction(extractor.abstractions[0], partial, partial, None)}
    order = ops.farthest_point_sample(partial, point_count)
    pyramid = {1: (gather_rows(partial, order), gather_rows(point_features[1], order))}
    for level in range(2, LEVEL_COUNT + 1):
        points, features = pyramid[level - 1]
        indices = ops.farthest_point_sample(points, point_count // strides[level - 1])
        centers = gather_rows(points, indices)
        features = apply_set_abstraction(
            extractor.abstractions[level - 1], centers, points, features
        )
        pyramid[level] = (centers, features)
        propagation = extractor.propagations[str(level)]
        point_features[level] = propagate_features(propagation, partial, centers, features)
    global_input = torch.cat(pyramid[4 if aggregation == "glfa" else 5], dim=-1)
    return point_features, call_mlp_layers(extractor.global_mlp, global_input).amax(1)


def apply_tnet(tnet, points):
    """Multiply the points by the identity plus the predicted matrix."""
    pooled = call_mlp_layers(tnet.per_point, points).amax(1)
    matrix = tnet.transform(call_mlp_layers(tnet.pooled, pooled)).view(-1, 3, 3)
    return points @ (matrix + torch.eye(3).to(points))


def aggregate_features(network, partial, f, f_global, aggregation):
    """Return f_known and f_missing (Equations 1 and 2). ``f`` holds f_i by level."""
    if aggregation == "none":
        known = [f_global, f[5], f[4], f[3], f[2], f[1], partial]
        missing = known
    elif aggregation == "rfa":
        known = [f_global, f[5], f[4], f[3], f[2], f[1], partial]
        residuals = [f_global - f[level] for level in (5, 4, 3, 2, 1)]
        missing = [f_global, *residuals, apply_tnet(network.tnet, partial)]
    else:
        known = [f_global, f[3], f[2], f[1], partial]
        missing = [f_global, f[5], f[4], f[3], apply_tnet(network.tnet, partial)]
    return torch.cat(known, dim=-1), torch.cat(missing, dim=-1)


def apply_branch(expansion, index, features):
    """Apply one separated MLP (Section 3.3)."""
    hidden = functional.linear(features, expansion.first_weight[index], expansion.first_bias[index])
    weight = expansion.second_weight[index]
    return functional.linear(hidden.relu(), weight, expansion.second_bias[index]).relu()


def run_sfa(network, partial, aggregation):
    """Return the stages ``coarse``, ``selected`` and ``final`` by name."""
    point_count = partial.shape[1]
    point_features, code = extract_features(network.features, partial, aggregation)
    f_global = call_mlp_layers(network.features.summary, repeat_rows(code, point_count))
    aggregated = aggregate_features(network, partial, point_features, f_global, aggregation)
    branches = [
        apply_branch(expansion, index, part_features)
        for expansion, part_features in zip(network.expansions.values(), aggregated, strict=True)
        for index in range(BRANCHES_PER_PART)
    ]
    features = call_mlp_layers(network.point_features, torch.cat(branches, dim=1))
    coarse = call_mlp_layers(network.coordinates, features)

    sampled_indices = ops.farthest_point_sample(coarse, 4 * point_count)
    logits = call_mlp_layers(network.selection.score, gather_rows(features, sampled_indices))
    scores = functional.softplus(logits.relu())[..., 0]
    ranking = scores.argsort(descending=True, stable=True)[:, : 2 * point_count]
    selected_indices = gather_rows(sampled_indices, ranking)
    selected = gather_rows(coarse, selected_indices)
    selected_features = gather_rows(features, selected_indices)
    final = apply_folding(
        network.folding, selected, selected_features, repeat_rows(code, 2 * point_count)
    )
    return {"coarse": coarse, "selected": selected, "final": final}


def compute_nearest_offsets(source, target):
    """Return the vector from each source point to its nearest target point, (B, N, 3)."""
    _, indices = ops.knn(source.detach(), target.detach(), 1)
    return gather_rows(target, indices[..., 0]) - source


def compute_chamfer(source, target):
    """Return CD-L1, averaged over the batch."""
    source_to_target = compute_nearest_offsets(source, target).norm(dim=-1).mean()
    target_to_source = compute_nearest_offsets(target, source).norm(dim=-1).mean()
    return (source_to_target + target_to_source) / 2


def compute_repulsion(points):
    """Return Equation 4 as released: a mean over the 4 nearest of 20 points in each ball."""
    indices = ops.ball_query(points, points, REPULSION_RADIUS, 20)
    offsets = gather_rows(points, indices) - points[:, :, None]
    squared = offsets.square().sum(-1).topk(5, largest=False).values[..., 1:].clamp_min(1e-12)
    weights = torch.exp(-squared / REPULSION_BANDWIDTH**2)
    return (REPULSION_RADIUS - squared.sqrt() * weights).mean()


def compute_loss(stages, target, final_weight):
    """Return Equation 5, with the released code's weight on the final term."""
    return (
        0.5 * compute_chamfer(stages["coarse"], target)
        + compute_chamfer(stages["selected"], target)
        + final_weight * compute_chamfer(stages["final"], target)
        + 0.2 * compute_repulsion(stages["selected"])
    )
