"""The searches of the reference networks, from the fastest other CPU libraries.

The functions have the signatures of their namesakes in ``pointmend.ops``.
"""

import fpsample
import numpy as np
import torch
from pykdtree.kdtree import KDTree


def _query_trees(query, points, **options):
    """Query one tree for each cloud. Distances and indices are ``(B, Q, k)``."""
    pairs = zip(query.detach().numpy(), points.detach().numpy(), strict=True)
    results = [
        KDTree(cloud).query(np.ascontiguousarray(queries), **options) for queries, cloud in pairs
    ]
    distances, indices = (
        np.stack(arrays).reshape(*query.shape[:2], -1) for arrays in zip(*results, strict=True)
    )
    return torch.from_numpy(distances), torch.from_numpy(indices.astype(np.int64))


def knn(query, points, k):
    """Find the distances and indices of the ``k`` nearest points, with pykdtree."""
    return _query_trees(query, points, k=k)


def ball_query(query, points, radius, k):
    """Find the nearest ``k`` points in each ball, because pykdtree cannot list the first ``k``."""
    _, indices = _query_trees(query, points, k=k, distance_upper_bound=radius)
    return indices.where(indices < points.shape[1], indices[..., :1])


def farthest_point_sample(points, n):
    """Sample ``n`` indices of each cloud, with fpsample."""
    tree_height = points.shape[1].bit_length() // 2 - 1  # the fastest in benchmarks.operators
    samples = [
        fpsample.bucket_fps_kdline_sampling(cloud, n, tree_height, 0)
        for cloud in points.detach().numpy()
    ]
    return torch.from_numpy(np.stack(samples).astype(np.int64))
