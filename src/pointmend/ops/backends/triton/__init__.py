"""The CUDA backend, with kernels in Triton. ``ops.registry`` states each function's contract.

No function reads a result on the host, so none causes a host-device synchronization, and a CUDA
graph can capture each of them.
"""

from pointmend.ops.backends.triton.auction import solve_assignment
from pointmend.ops.backends.triton.chamfer import neighbor_distances_backward
from pointmend.ops.backends.triton.sampling import farthest_point_sample
from pointmend.ops.backends.triton.search import ball_query, knn, nearest_both_ways

__all__ = [
    "ball_query",
    "farthest_point_sample",
    "knn",
    "nearest_both_ways",
    "neighbor_distances_backward",
    "solve_assignment",
]
