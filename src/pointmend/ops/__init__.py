"""Exact operators on batches of clouds, ``(B, N, 3)``, with optional lengths for padded batches."""

from pointmend.ops.attention import attend, softmax_pool
from pointmend.ops.batches import gather
from pointmend.ops.chamfer_distance import chamfer, nearest_distances
from pointmend.ops.convolution import convolve_cubes
from pointmend.ops.dense import linear
from pointmend.ops.earth_movers_distance import emd
from pointmend.ops.neighbors import ball_query, knn, nearest, three_interpolate
from pointmend.ops.pooling import max_pooled_linear
from pointmend.ops.sampling import farthest_point_sample

__all__ = [
    "attend",
    "ball_query",
    "chamfer",
    "convolve_cubes",
    "emd",
    "farthest_point_sample",
    "gather",
    "knn",
    "linear",
    "max_pooled_linear",
    "nearest",
    "nearest_distances",
    "softmax_pool",
    "three_interpolate",
]
