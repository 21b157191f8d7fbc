"""Reference implementation of VE-PCN and its loss, with dense volumes and loops over the batch.

``benchmarks.steps`` replaces this module's ``ops`` with other libraries, so use only its searches.
"""

import itertools

import torch
from torch import nn
from torch.nn import functional
from torch.nn.functional import instance_norm

from pointmend import ops
from tests.reference.layers import call_mlp_layers, gather_rows
from tests.reference.sfa import compute_chamfer, compute_nearest_offsets

MAX_OFFSET = 0.87  # in cells


def apply_grid_transform(block, points):
    """Return one dense grid feature, (B, C, G, G, G) (Section 3.2)."""
    size = block.grid_size
    coordinates = (points + 0.5) * size - 0.5
    corners = [
        torch.stack([rounding(coordinates[..., axis]) for axis, rounding in enumerate(corner)], -1)
        for corner in itertools.product((torch.floor, torch.ceil), repeat=3)
    ]
    cells = torch.stack(corners, dim=2).clamp(0, size - 1)
    offsets = coordinates[:, :, None] - cells
    features = block.second(block.norm(block.first(offsets)).relu())
    volumes = []
    for sample_cells, sample_offsets, sample_features in zip(cells, offsets, features, strict=True):
        is_included = sample_offsets.norm(dim=-1) < MAX_OFFSET
        indices = tuple(sample_cells[is_included].long().T)
        sums = features.new_zeros(size, size, size, features.shape[-1])
        sums = sums.index_put(indices, sample_features[is_included], accumulate=True)
        counts = sums.new_zeros(size, size, size)
        counts = counts.index_put(indices, sums.new_ones(()), accumulate=True)
        volumes.append((sums / counts.clamp_min(1)[..., None]).permute(3, 0, 1, 2))
    return torch.stack(volumes)


def apply_conv(conv, volume):
    """Apply the parameters of a convolution with torch's own operator."""
    return functional.conv3d(
        volume, conv.weight, conv.bias, conv.stride, conv.padding, conv.dilation
    )


def apply_layers(layers, volume):
    """Apply a sequence of layers, with torch's own operator for the convolutions."""
    for layer in layers:
        volume = apply_conv(layer, volume) if isinstance(layer, nn.Conv3d) else layer(volume)
    return volume


def generate_points(generator, volume, point_count):
    """Return the points, densities, occupancy logits and offsets (Section 3.3.3)."""
    size = volume.shape[2]
    features = volume.flatten(2).mT
    hidden = generator.head_norm(generator.head_first(features)).relu()
    raw_density, logits = call_mlp_layers(generator.head, hidden).unbind(-1)
    density = raw_density.relu() / raw_density.relu().sum(1, keepdim=True).clamp_min(1e-12)
    # The cell sampling and the Halton points have tests of their own.
    indices = generator.sample_cells(density.detach() * (logits > 0), point_count)
    halton_points = generator.halton_points.expand(len(features), -1, -1)
    folding_input = torch.cat([gather_rows(features, indices), halton_points], dim=-1)
    offsets = call_mlp_layers(generator.folding, folding_input)
    cells = torch.stack(torch.unravel_index(indices, (size,) * 3), dim=-1).to(offsets)
    return (cells + 0.5) / size - 0.5 + offsets, density, logits, offsets


def generate_edge_maps(edge_generator, volume):
    """Return the edge maps, the finer one first (Sections 3.3.1 and 3.3.2)."""
    for conv in edge_generator.down:
        volume = instance_norm(apply_conv(conv, volume)).relu()
    for block in edge_generator.blocks:
        hidden = instance_norm(apply_conv(block.first, volume)).relu()
        volume = volume + instance_norm(apply_conv(block.second, hidden))
    coarse = instance_norm(edge_generator.up[0](volume)).relu()
    fine = instance_norm(edge_generator.up[1](coarse)).relu()
    coarse_head, fine_head = edge_generator.heads
    return [apply_conv(fine_head, fine).sigmoid(), apply_conv(coarse_head, coarse).sigmoid()]


def refine_volumes(refinement, code, grids, edge_maps):
    """Return the output of the last refinement cell (Section 3.4.2)."""
    unused_style = refinement.style(code)

    def apply_adain(volume):
        nonlocal unused_style
        width = volume.shape[1]
        scale, shift = unused_style[:, : 2 * width, None, None, None].chunk(2, dim=1)
        unused_style = unused_style[:, 2 * width :]
        return scale * instance_norm(volume) + shift

    volume = apply_adain(apply_conv(refinement.before[0], apply_adain(grids[-1])))
    for index, level in enumerate(reversed(range(len(grids) - 1))):
        upsampled = functional.interpolate(
            volume.relu(), scale_factor=2, mode="trilinear", align_corners=True
        )
        previous_output = apply_conv(refinement.after[index], upsampled)
        volume = torch.cat([previous_output, grids[level], *edge_maps[level : level + 1]], dim=1)
        volume = apply_adain(apply_conv(refinement.before[index + 1], apply_adain(volume).relu()))
    assert unused_style.numel() == 0
    return volume


def run_vepcn(network, partial):
    """Return the results of ``generate_points`` for the edges and for the shape."""
    grids = []
    for level, block in enumerate(network.grid.levels):
        points = partial
        if level > 0:
            indices = ops.farthest_point_sample(partial, partial.shape[1] // 2**level)
            points = gather_rows(partial, indices)
        grids.append(apply_grid_transform(block, points))

    edge_maps = generate_edge_maps(network.edges, grids[0])
    edge_volume = apply_layers([*network.edges.features, network.edges.last], edge_maps[0])
    edges = generate_points(network.edges.generator, edge_volume, network.output_points)

    encoder = network.encoder
    code = encoder.norm(apply_layers([*encoder.layers, encoder.whole], grids[0]).flatten(1)).relu()
    volume = refine_volumes(network.refinement, code, grids, edge_maps)
    return edges, generate_points(network.generator, volume, network.output_points)


def compute_sharp_distance(source, target):
    """Return one direction of Equation 2 as released: the 5-norm over all coordinates."""
    return compute_nearest_offsets(source, target).abs().pow(5).sum((1, 2)).pow(0.2).mean()


def compute_loss(generated, target, grid_size, with_sharp):
    """Return the terms of Equation 6 for one result of ``generate_points``."""
    points, density, logits, offsets = generated
    total = 1e4 * compute_chamfer(points, target)
    total += 0.3 * (offsets.norm(dim=-1) - 3**0.5 / grid_size).relu().sum(1).mean()
    if with_sharp:
        sharp = compute_sharp_distance(points, target) + compute_sharp_distance(target, points)
        total += 300 * sharp
    for index, cloud in enumerate(target):
        i, j, k = ((cloud + 0.5) * grid_size - 0.5).round().clamp(0, grid_size - 1).long().T
        counts = torch.bincount((i * grid_size + j) * grid_size + k, minlength=grid_size**3)
        target_density = counts.to(cloud) / len(cloud)
        occupied = (counts > 0).to(cloud)
        weight = torch.where(counts > 0, (1 - occupied).sum() / occupied.sum(), 1)
        cross_entropy = functional.binary_cross_entropy_with_logits(logits[index], occupied, weight)
        density_error = (density[index] - target_density).square().mean()
        total += (100 * cross_entropy + 1e10 * density_error) / len(target)
    return total
