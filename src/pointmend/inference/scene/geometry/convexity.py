"""Approximate convex decomposition of the surfaces in a depth frame.

Smooth regions are grown first. Two regions belong to one convex body if the line segments between
their points stay behind the observed surface. That test uses no normals, so it tolerates noise.
"""

import heapq

import numpy as np

from pointmend.geometry.neighbors import label_connected_components
from pointmend.inference.scene.geometry.surfels import Surfels, group_indices, renumber_labels
from pointmend.inference.scene.geometry.visibility import RangeImage

_MAX_SMOOTH_ANGLE = 0.2  # radians between the normals across a boundary
_STEP_COST = 0.15  # radians for each voxel of offset along the normal
# A short boundary is weak evidence, so its mean includes a few extra edges that are not smooth.
_PRIOR_EDGE_COUNT = 3
_PRIOR_COST_FACTOR = 1.3  # times _MAX_SMOOTH_ANGLE
_MAX_EXPOSED_FRACTION = 0.1  # of the lines between two regions of a convex body
_LINE_ENDPOINTS = np.random.default_rng(0).random((2, 128))  # fractions of each point count
_LINE_POSITIONS = np.array([0.2, 0.4, 0.6, 0.8], np.float32)[:, None, None]


def compute_exposed_fraction(
    range_image: RangeImage, first: np.ndarray, second: np.ndarray, tolerance: float
) -> float:
    """Estimate the fraction of the lines between two point sets that cross observed free space.

    Args:
        range_image: The sensor's observation.
        first: ``(N, 3)``.
        second: ``(M, 3)``.
        tolerance: How far a line may pass in front of the observed surface.

    Returns:
        A value in [0, 1].
    """
    starts = first[(_LINE_ENDPOINTS[0] * len(first)).astype(int)]
    ends = second[(_LINE_ENDPOINTS[1] * len(second)).astype(int)]
    clearance = range_image.compute_clearance(starts + _LINE_POSITIONS * (ends - starts)).max(0)
    return np.count_nonzero(clearance > tolerance) / len(clearance)


def label_smooth_regions(surfels: Surfels) -> np.ndarray:
    """Segment surfels into regions that end at creases, sharp edges and depth steps.

    Args:
        surfels: Surfels with consistently oriented normals.

    Returns:
        Consecutive labels from 0, ``(V,)``.
    """
    costs = _compute_edge_costs(surfels)
    labels = _label_watershed_basins(surfels, costs)
    label_count = labels.max(initial=0) + 1
    sources = labels[surfels.sources]
    targets = labels[surfels.targets]
    edge_counts: np.ndarray = np.ones(len(sources))
    prior_cost = _PRIOR_EDGE_COUNT * _MAX_SMOOTH_ANGLE * _PRIOR_COST_FACTOR
    # In each round, every region merges across its smoothest boundary, if that is smooth enough.
    while (sources != targets).any():
        is_boundary = sources != targets
        pair_keys = (sources * label_count + targets)[is_boundary]
        pair_keys, pair_indices = np.unique(pair_keys, return_inverse=True)
        costs = np.bincount(pair_indices, costs[is_boundary])
        edge_counts = np.bincount(pair_indices, edge_counts[is_boundary])
        sources, targets = np.divmod(pair_keys, label_count)
        mean_costs = (costs + prior_cost) / (edge_counts + _PRIOR_EDGE_COUNT)
        min_costs = np.full(label_count, np.inf)
        np.minimum.at(min_costs, sources, mean_costs)
        should_merge = (mean_costs < _MAX_SMOOTH_ANGLE) & (mean_costs <= min_costs[sources])
        if not should_merge.any():
            break
        roots = label_connected_components(
            int(label_count), sources[should_merge], targets[should_merge]
        )
        labels = roots[labels]
        sources = roots[sources]
        targets = roots[targets]
    return renumber_labels(labels)


def _compute_edge_costs(surfels: Surfels) -> np.ndarray:
    """Compute each edge's change of normal plus its offset along the normal, ``(E,)``."""
    source_normals = surfels.normals[surfels.sources]
    target_normals = surfels.normals[surfels.targets]
    offsets = surfels.points[surfels.targets] - surfels.points[surfels.sources]
    steps = np.abs(np.einsum("ij,ij->i", source_normals + target_normals, offsets))
    steps = steps / (2 * surfels.voxel_size)
    differences = source_normals - target_normals
    return np.sqrt(np.einsum("ij,ij->i", differences, differences)) + _STEP_COST * steps


def _label_watershed_basins(surfels: Surfels, costs: np.ndarray) -> np.ndarray:
    """Join each surfel to its most similar smoother neighbor, so that basins meet at creases."""
    sources = surfels.sources
    targets = surfels.targets
    descending = np.flatnonzero(surfels.roughness[targets] < surfels.roughness[sources])
    min_costs = np.full(len(surfels.points), np.inf, costs.dtype)
    np.minimum.at(min_costs, sources[descending], costs[descending])
    cheapest = descending[costs[descending] == min_costs[sources[descending]]]
    return renumber_labels(
        label_connected_components(len(surfels.points), sources[cheapest], targets[cheapest])
    )


def split_into_convex_parts(surfels: Surfels, range_image: RangeImage) -> list[np.ndarray]:
    """Split a connected component into convex parts.

    A smooth concave region, such as the inside of a bowl, is one part too.

    Args:
        surfels: One connected component.
        range_image: The camera's observation.

    Returns:
        The surfel indices of each part.
    """
    labels = label_smooth_regions(surfels)
    parts = dict(enumerate(group_indices(labels)))
    boundaries = _count_boundary_edges(surfels, labels, len(parts))
    # Long boundaries come first, so that a sliver on a crease is compared with complete bodies.
    queue = [
        (-edge_count, first, second)
        for first in parts
        for second, edge_count in boundaries[first].items()
        if first < second
    ]
    heapq.heapify(queue)
    while queue:
        priority, first, second = heapq.heappop(queue)
        if first not in parts or boundaries[first].get(second) != -priority:
            continue  # a merge made this entry stale
        exposed_fraction = compute_exposed_fraction(
            range_image,
            surfels.points[parts[first]],
            surfels.points[parts[second]],
            surfels.voxel_size,
        )
        if exposed_fraction > _MAX_EXPOSED_FRACTION:
            continue
        parts[first] = np.concatenate([parts[first], parts.pop(second)])
        for neighbor, edge_count in boundaries.pop(second).items():
            boundaries[neighbor].pop(second, None)
            if neighbor != first:
                total = boundaries[first].get(neighbor, 0) + edge_count
                boundaries[first][neighbor] = total
                boundaries[neighbor][first] = total
                heapq.heappush(queue, (-total, first, neighbor))
    return list(parts.values())


def _count_boundary_edges(
    surfels: Surfels, labels: np.ndarray, label_count: int
) -> dict[int, dict[int, int]]:
    """Count the edges between adjacent regions, as a sparse symmetric matrix."""
    boundaries: dict[int, dict[int, int]] = {label: {} for label in range(label_count)}
    pair_keys = labels[surfels.sources] * label_count + labels[surfels.targets]
    pair_keys, edge_counts = np.unique(pair_keys, return_counts=True)
    for pair_key, edge_count in zip(pair_keys.tolist(), edge_counts.tolist(), strict=True):
        source, target = divmod(pair_key, label_count)
        if source != target:
            boundaries[source][target] = edge_count
    return boundaries
