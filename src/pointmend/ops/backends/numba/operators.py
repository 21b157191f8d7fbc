"""The entry point of the numba backend: the searches on tensors, and all its other operators."""

import numpy as np
import torch
from torch import Tensor

from pointmend.ops.backends.numba.arrays import to_array
from pointmend.ops.backends.numba.auction import run_auction
from pointmend.ops.backends.numba.distance_bounds import mean_distance_bounds
from pointmend.ops.backends.numba.kdtree import TreeBatch, build_trees
from pointmend.ops.backends.numba.max_pooling import max_over_rows, max_pooled_linear_backward
from pointmend.ops.backends.numba.neighbors import find_in_ball, find_k_nearest, find_nearest
from pointmend.ops.backends.numba.sampling import sample_farthest
from pointmend.ops.backends.numba.softmax_pooling import softmax_pool, softmax_pool_backward
from pointmend.ops.backends.numba.thread_pool import get_thread_pool
from pointmend.ops.backends.numba.triangles import find_touching_triangles
from pointmend.ops.backends.numba.winograd import winograd_convolution, winograd_weight_gradient
from pointmend.ops.batches import read_lengths

__all__ = [
    "ball_query",
    "farthest_point_sample",
    "find_touching_triangles",
    "knn",
    "max_over_rows",
    "max_pooled_linear_backward",
    "mean_distance_bounds",
    "nearest_both_ways",
    "softmax_pool",
    "softmax_pool_backward",
    "solve_assignment",
    "winograd_convolution",
    "winograd_weight_gradient",
]


def _read_sizes(points: Tensor, lengths: Tensor | None) -> np.ndarray:
    """Return the validated point count of each cloud, ``(B,)``."""
    return np.array(read_lengths(points, lengths), np.intp)


def _build_tree_batch(points: Tensor, lengths: Tensor | None) -> TreeBatch:
    """Build the trees of one batch."""
    clouds = to_array(points)
    sizes = _read_sizes(points, lengths)
    trees, _ = build_trees(get_thread_pool(), clouds, sizes, clouds[:0], sizes[:0])
    return trees


def _build_tree_pair(
    a: Tensor, b: Tensor, a_lengths: Tensor | None, b_lengths: Tensor | None
) -> tuple[TreeBatch, TreeBatch]:
    """Build the trees of two batches, only once if they are the same."""
    if a.is_set_to(b) and a_lengths is b_lengths:
        trees = _build_tree_batch(a, a_lengths)
        return trees, trees
    a_sizes = _read_sizes(a, a_lengths)
    b_sizes = _read_sizes(b, b_lengths)
    return build_trees(get_thread_pool(), to_array(a), a_sizes, to_array(b), b_sizes)


def _allocate_output(
    query_trees: TreeBatch, has_padding: bool, k: int, dtype: np.dtype | type
) -> np.ndarray:
    """Allocate ``(B, Q, k)``. The kernels skip padded queries, so those need zeros."""
    shape = (*query_trees.clouds.shape[:2], k)
    return np.zeros(shape, dtype) if has_padding else np.empty(shape, dtype)


def _find_neighbors(
    query_trees: TreeBatch, trees: TreeBatch, has_padding: bool, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Find distances and indices, both ``(B, Q, k)``."""
    distances = _allocate_output(query_trees, has_padding, k, trees.tiles.dtype)
    indices = _allocate_output(query_trees, has_padding, k, np.int64)
    kernel = find_nearest if k == 1 else find_k_nearest
    kernel(get_thread_pool(), query_trees, trees, distances, indices)
    return distances, indices


def knn(
    query: Tensor, points: Tensor, query_lengths: Tensor | None, lengths: Tensor | None, k: int
) -> tuple[Tensor, Tensor]:
    """Implement ``registry.knn``."""
    query_trees, trees = _build_tree_pair(query, points, query_lengths, lengths)
    distances, indices = _find_neighbors(query_trees, trees, query_lengths is not None, k)
    return torch.from_numpy(distances), torch.from_numpy(indices)


def nearest_both_ways(
    a: Tensor, b: Tensor, a_lengths: Tensor | None, b_lengths: Tensor | None
) -> tuple[Tensor, ...]:
    """Implement ``registry.nearest_both_ways``."""
    a_trees, b_trees = _build_tree_pair(a, b, a_lengths, b_lengths)
    a_to_b = _find_neighbors(a_trees, b_trees, a_lengths is not None, 1)
    b_to_a = _find_neighbors(b_trees, a_trees, b_lengths is not None, 1)
    return tuple(torch.from_numpy(result[..., 0]) for result in (*a_to_b, *b_to_a))


def ball_query(
    query: Tensor,
    points: Tensor,
    query_lengths: Tensor | None,
    lengths: Tensor | None,
    radius: float,
    k: int,
) -> Tensor:
    """Implement ``registry.ball_query``."""
    query_trees, trees = _build_tree_pair(query, points, query_lengths, lengths)
    indices = _allocate_output(query_trees, query_lengths is not None, k, np.int64)
    find_in_ball(get_thread_pool(), query_trees, trees, radius * radius, indices)
    return torch.from_numpy(indices)


def farthest_point_sample(points: Tensor, lengths: Tensor | None, n: int) -> Tensor:
    """Implement ``registry.farthest_point_sample``."""
    indices = np.empty((len(points), n), np.int64)
    sample_farthest(get_thread_pool(), _build_tree_batch(points, lengths), indices)
    return torch.from_numpy(indices)


def solve_assignment(a: Tensor, b: Tensor, lengths: Tensor | None, tolerance: float) -> Tensor:
    """Implement ``registry.solve_assignment``."""
    assignment = np.zeros(a.shape[:2], np.int64)
    is_proven = np.empty(len(a), bool)
    a_trees, b_trees = _build_tree_pair(a, b, lengths, lengths)
    run_auction(get_thread_pool(), a_trees, b_trees, tolerance, assignment, is_proven)
    result = torch.from_numpy(assignment)
    if a.dtype == torch.float32 and not is_proven.all():
        # Clouds that almost coincide need float64.
        retry = torch.from_numpy(~is_proven)
        lengths = None if lengths is None else lengths[retry]
        result[retry] = solve_assignment(a[retry].double(), b[retry].double(), lengths, tolerance)
    return result
