"""The CPU backend that needs no compilation.

scipy's k-d tree finds candidates, which are then ranked with the arithmetic and the tie-breaking
that all backends share. ``ops.dispatch`` takes the other operators from the reference backend.
"""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pointmend.ops.backends import COORDINATE_LIMIT, reference
from pointmend.ops.backends.triangles import (
    find_touching_triangles as find_touching_triangles,
)
from pointmend.ops.batches import read_lengths

_RELATIVE_TOLERANCE = 1e-5  # covers the difference between the tree's float64 distances and ours
_EXTRA_CANDIDATE_COUNTS = (1, 8, 64)  # beyond k, in each attempt to resolve ties
_SAMPLING_CANDIDATE_COUNT = 256
_SELECTED = -1  # replaces the distance of a sampled point


def _unpad_clouds(points: Tensor, lengths: Tensor | None) -> list[np.ndarray]:
    """Convert a batch, ``(B, N, 3)``, to B arrays of finite coordinates without padding."""
    counts = read_lengths(points, lengths)
    clouds = reference.clamp_coordinates(points).numpy(force=True)
    return [cloud[:count] for cloud, count in zip(clouds, counts, strict=True)]


def _compute_squared_norms(vectors: np.ndarray) -> np.ndarray:
    """Reduce ``(..., 3)`` to ``(...)``, adding in x, y, z order."""
    x, y, z = np.moveaxis(vectors * vectors, -1, 0)
    return x + y + z


def _find_neighbor_indices(query: np.ndarray, points: np.ndarray, k: int) -> np.ndarray:
    """Find ``(Q, k)`` indices. A query is resolved once its last candidate is clearly too far."""
    tree = KDTree(points)
    indices = np.empty((len(query), k), np.int64)
    unresolved = np.arange(len(query))
    for extra_count in _EXTRA_CANDIDATE_COUNTS:
        if not len(unresolved) or k + extra_count >= len(points):
            break
        queries = query[unresolved]
        tree_distances, candidates = tree.query(
            queries, k + extra_count, workers=torch.get_num_threads()
        )
        squared_distances = _compute_squared_norms(points.take(candidates, 0) - queries[:, None])
        unsorted = np.flatnonzero((np.diff(squared_distances) <= 0).any(1))
        if len(unsorted):
            order = np.lexsort((candidates[unsorted], squared_distances[unsorted]))
            for values in (candidates, squared_distances):
                values[unsorted] = np.take_along_axis(values[unsorted], order, 1)
        indices[unresolved] = candidates[:, :k]
        threshold = squared_distances[:, k - 1] * (1 + _RELATIVE_TOLERANCE)
        threshold += np.finfo(points.dtype).tiny
        unresolved = unresolved[tree_distances[:, -1] ** 2 <= threshold]
    if len(unresolved):
        query_batch = torch.from_numpy(query[unresolved])[None]
        _, exact = reference.knn(query_batch, torch.from_numpy(points)[None], None, None, k)
        indices[unresolved] = exact[0].numpy()
    return indices


def knn(
    query: Tensor, points: Tensor, query_lengths: Tensor | None, lengths: Tensor | None, k: int
) -> tuple[Tensor, Tensor]:
    """Implement ``registry.knn``."""
    distances = query.new_zeros(*query.shape[:2], k)
    indices = torch.zeros(distances.shape, dtype=torch.int64)
    pairs = zip(_unpad_clouds(query, query_lengths), _unpad_clouds(points, lengths), strict=True)
    for cloud_index, (queries, cloud) in enumerate(pairs):
        neighbors = _find_neighbor_indices(queries, cloud, min(k, len(cloud)))
        neighbors = np.hstack([neighbors, neighbors[:, :1].repeat(k - neighbors.shape[1], 1)])
        squared_distances = _compute_squared_norms(cloud.take(neighbors, 0) - queries[:, None])
        magnitudes = np.maximum(squared_distances, _compute_squared_norms(queries)[:, None])
        is_finite = magnitudes < (COORDINATE_LIMIT / 2) ** 2
        euclidean = np.where(is_finite, np.sqrt(squared_distances), np.nan)
        distances.numpy()[cloud_index, : len(queries)] = euclidean
        indices.numpy()[cloud_index, : len(queries)] = neighbors
    return distances, indices


def nearest_both_ways(
    a: Tensor, b: Tensor, a_lengths: Tensor | None, b_lengths: Tensor | None
) -> tuple[Tensor, ...]:
    """Implement ``registry.nearest_both_ways``."""
    return reference.nearest_both_ways(a, b, a_lengths, b_lengths, knn)


def _sample_from_candidates(points: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Sample among the farthest few ``points``, while they remain farther than all other points."""
    rank = max(len(points) - _SAMPLING_CANDIDATE_COUNT, 0)
    threshold = np.partition(distances, rank)[rank]
    candidates = np.union1d(np.flatnonzero(distances > threshold), distances.argmax())
    pairwise = _compute_squared_norms(points[candidates, None] - points[candidates])
    np.fill_diagonal(pairwise, _SELECTED)
    candidate_distances = distances[candidates]
    selected: list[int] = []
    while True:
        farthest = candidate_distances.argmax()
        if selected and candidate_distances[farthest] <= max(threshold, 0):
            return candidates[selected]
        selected.append(int(farthest))
        np.minimum(candidate_distances, pairwise[farthest], out=candidate_distances)


def _sample_cloud(points: np.ndarray, n: int) -> list[int]:
    """Sample ``n <= N`` of ``points``, ``(N, 3)``, updating all distances only between groups."""
    tree = KDTree(points)
    order: list[int] = []
    distances = np.full(len(points), np.inf, points.dtype)  # squared, to the nearest sample
    while len(order) < n:
        max_distance = float(distances.max())
        if max_distance <= 0:
            break
        samples = _sample_from_candidates(points, distances)
        radius = np.sqrt(max_distance * (1 + _RELATIVE_TOLERANCE) + np.finfo(points.dtype).tiny)
        pairs = KDTree(points[samples]).sparse_distance_matrix(tree, radius, output_type="ndarray")
        offsets = points.take(pairs["j"], 0) - points.take(samples[pairs["i"]], 0)
        np.minimum.at(distances, pairs["j"], _compute_squared_norms(offsets))
        distances[samples] = _SELECTED
        order += samples.tolist()
    duplicates = np.flatnonzero(distances >= 0)[:n].tolist()
    return (order + duplicates)[:n]


def farthest_point_sample(points: Tensor, lengths: Tensor | None, n: int) -> Tensor:
    """Implement ``registry.farthest_point_sample``."""
    clouds = _unpad_clouds(points, lengths)
    samples = [np.resize(_sample_cloud(cloud, min(n, len(cloud))), n) for cloud in clouds]
    return torch.from_numpy(np.array(samples, np.int64).reshape(len(points), n))


def solve_assignment(a: Tensor, b: Tensor, lengths: Tensor | None, tolerance: float) -> Tensor:
    """Implement ``registry.solve_assignment`` exactly, in quadratic memory."""
    # Slow to import, and only needed here.
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    assignment = torch.zeros(a.shape[:2], dtype=torch.int64)
    pairs = zip(_unpad_clouds(a, lengths), _unpad_clouds(b, lengths), strict=True)
    for cloud_index, (source, target) in enumerate(pairs):
        _, columns = linear_sum_assignment(cdist(source, target))
        assignment.numpy()[cloud_index, : len(source)] = columns
    return assignment


def mean_distance_bounds(
    fields: np.ndarray,
    grid_shape: np.ndarray,
    grid_parameters: np.ndarray,
    points: np.ndarray,
    starts: np.ndarray,
    power: int = 1,
) -> np.ndarray:
    """Implement ``numba.distance_bounds.mean_distance_bounds``, which derives the bound."""
    origin = grid_parameters[:3]
    spacing, distance_unit = grid_parameters[3:]
    strides = np.array([grid_shape[1:].prod(), grid_shape[2], 1])

    def compute_bounds(cloud: np.ndarray) -> np.ndarray:
        position = (cloud - origin) / spacing
        clamped = position.clip(0, grid_shape - 1)
        cell = np.minimum(clamped.astype(np.intp), grid_shape - 2)
        fraction = clamped - cell
        correction = (fraction - fraction**2 - (position - clamped) ** 2).sum(1)
        correction *= (spacing / distance_unit) ** 2
        axis_order = (-fraction).argsort(1)
        vertices = np.column_stack([cell @ strides, strides[axis_order]]).cumsum(1)
        weights = -np.diff(np.take_along_axis(fraction, axis_order, 1), prepend=1, append=0)
        interpolated = np.einsum("pv,pvc->pc", weights, np.square(fields[vertices], dtype=float))
        squared_bounds = (interpolated - correction[:, None]).clip(0)
        return (squared_bounds ** (power / 2)).mean(0) * distance_unit**power

    return np.stack([compute_bounds(cloud) for cloud in np.split(points.T, starts[1:])[:-1]])
