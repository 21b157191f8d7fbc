"""Neighbor search, subsampling and connected components for a single cloud, on NumPy arrays."""

import numpy as np
import torch

from pointmend import ops


def _to_batch(points: np.ndarray) -> torch.Tensor:
    """Convert ``(N, 3)`` to a float32 tensor, ``(1, N, 3)``."""
    return torch.from_numpy(np.ascontiguousarray(points, np.float32))[None]


def find_k_nearest(query: np.ndarray, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the k nearest neighbors. The search is in float32, so center large coordinates first.

    Args:
        query: ``(Q, 3)``.
        points: The cloud to search, ``(N, 3)``.
        k: The number of neighbors.

    Returns:
        Euclidean distances in ascending order, and indices, each ``(Q, min(k, N))``.
    """
    k = min(k, len(points))
    if not len(query):
        return np.empty((0, k), np.float32), np.empty((0, k), np.int64)
    distances, indices = ops.knn(_to_batch(query), _to_batch(points), k)
    return distances[0].numpy(), indices[0].numpy()


def find_nearest(query: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the nearest neighbor, in float32.

    Args:
        query: ``(Q, 3)``.
        points: The cloud to search, ``(N, 3)``.

    Returns:
        Euclidean distances and indices, each ``(Q,)``.
    """
    distances, indices = find_k_nearest(query, points, 1)
    return distances[:, 0], indices[:, 0]


def sample_farthest_indices(points: np.ndarray, max_count: int) -> np.ndarray:
    """Choose evenly spread points, by farthest point sampling.

    Args:
        points: ``(N, 3)``.
        max_count: The maximum number of points.

    Returns:
        Sorted indices, ``(min(max_count, N),)``.
    """
    if not 0 < max_count < len(points):
        return np.arange(min(max_count, len(points)))
    return np.sort(ops.farthest_point_sample(_to_batch(points), max_count)[0].numpy())


def sample_true_indices(mask: np.ndarray, max_count: int, rng: np.random.Generator) -> np.ndarray:
    """Choose true entries of a mask at random, without replacement.

    Args:
        mask: Boolean, ``(N,)``.
        max_count: The maximum number of entries.
        rng: The source of randomness. It is not advanced if all true entries are returned.

    Returns:
        At most ``max_count`` sorted indices.
    """
    true_count = np.count_nonzero(mask)
    if true_count <= max_count:
        return np.flatnonzero(mask)
    ranks = np.sort(rng.choice(true_count, max_count, replace=False, shuffle=False))
    return ranks if true_count == len(mask) else np.flatnonzero(mask)[ranks]


def label_connected_components(
    node_count: int, sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Label the connected components of an undirected graph, by union-find.

    Args:
        node_count: The number of nodes.
        sources: The first node of each edge, ``(E,)``.
        targets: The second node of each edge, ``(E,)``.

    Returns:
        The lowest node index in each node's component, ``(node_count,)``.
    """
    labels = np.arange(node_count)
    while True:
        source_labels = labels[sources]
        target_labels = labels[targets]
        is_unmerged = source_labels != target_labels
        if not is_unmerged.any():
            return labels
        higher_labels = np.maximum(source_labels, target_labels)[is_unmerged]
        labels[higher_labels] = np.minimum(source_labels, target_labels)[is_unmerged]
        parent_labels = labels[labels]
        while (parent_labels != labels).any():  # path compression
            labels = parent_labels
            parent_labels = labels[labels]
