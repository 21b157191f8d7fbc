"""Splitting a connected component at its bottlenecks by recursive normalized cuts."""

import numpy as np

from pointmend.geometry.neighbors import find_nearest, sample_farthest_indices
from pointmend.inference.scene.geometry.surfels import (
    EDGES_PER_CUT_LENGTH,
    Surfels,
    group_indices,
    renumber_labels,
)

_MAX_SEED_COUNT = 128
_MIN_SURFELS_PER_SEED = 8
_MAX_PATCH_INDEX = 4 * _MAX_SEED_COUNT  # only foliage fragments into more patches
_MIN_SIDE_SURFELS = 60  # on each side of a cut
_EIGENVECTOR_COUNT = 4


def split_at_bottlenecks(surfels: Surfels, max_cut_width: float) -> list[np.ndarray]:
    """Split a connected component wherever it is narrow.

    Args:
        surfels: One connected component.
        max_cut_width: Maximum length of a cut, divided by the square root of the area of its
            smaller side.

    Returns:
        The surfel indices of each part.
    """
    surfel_count = len(surfels.points)
    if surfel_count < 2 * _MIN_SIDE_SURFELS:
        return [np.arange(surfel_count)]
    patches = _label_patches(surfels)
    if patches.max() > _MAX_PATCH_INDEX:
        return [np.arange(surfel_count)]
    # An edge between two surfaces that merely touch is oblique to both, so it counts less.
    _, steps = surfels.compute_edge_features()
    adjacency = surfels.compute_adjacency(patches, 1 - steps)
    areas = np.bincount(patches)
    labels = np.zeros(len(areas), int)
    stack = [np.arange(len(areas))]
    while stack:
        nodes = stack.pop()
        side = _find_narrowest_cut(adjacency[nodes][:, nodes], areas[nodes], max_cut_width)
        if side is not None:
            labels[nodes[side]] = labels.max() + 1
            stack += [nodes[side], nodes[~side]]
    return group_indices(labels[patches])


def _label_patches(surfels: Surfels) -> np.ndarray:
    """Coarsen the graph into connected patches, and return each surfel's patch, ``(V,)``."""
    seed_count = min(_MAX_SEED_COUNT, len(surfels.points) // _MIN_SURFELS_PER_SEED)
    seeds = sample_farthest_indices(surfels.points, seed_count)
    _, cells = find_nearest(surfels.points, surfels.points[seeds])
    # A patch must not span a gap, so each Voronoi cell is split into its components.
    is_inner = cells[surfels.sources] == cells[surfels.targets]
    graph = surfels._replace(sources=surfels.sources[is_inner], targets=surfels.targets[is_inner])
    return renumber_labels(graph.label_components())


def _find_narrowest_cut(
    adjacency: np.ndarray, areas: np.ndarray, max_cut_width: float
) -> np.ndarray | None:
    """Mask one side, ``(L,)``, of the best cut along the leading eigenvectors, if it is narrow."""
    scale = (adjacency.sum(1) + 1e-9) ** -0.5
    eigenvectors = np.linalg.eigh(scale[:, None] * adjacency * scale).eigenvectors
    embeddings = eigenvectors[:, -_EIGENVECTOR_COUNT:] * scale[:, None]
    best_width = max_cut_width
    best_side = None
    for order in embeddings.argsort(0).T:
        prefix_sums = adjacency[order][:, order].cumsum(0).cumsum(1)
        cut_weights = prefix_sums[:, -1] - prefix_sums.diagonal()
        prefix_areas = areas[order].cumsum()
        smaller_areas = np.minimum(prefix_areas, areas.sum() - prefix_areas)
        widths = cut_weights / EDGES_PER_CUT_LENGTH / smaller_areas.clip(1) ** 0.5
        widths[smaller_areas < _MIN_SIDE_SURFELS] = np.inf
        if widths.min() < best_width:
            best_width = widths.min()
            best_side = np.isin(np.arange(len(areas)), order[: widths.argmin() + 1])
    return best_side
