"""Exact search of a large collection for the cloud with the smallest Chamfer distance."""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pointmend import ops
from pointmend.ops.dispatch import run_on_cpu

_BLOCK_SIZE = 16  # clouds whose distance fields share a grid, one in each SIMD lane
_MAX_VERTEX_COUNT = 120_000
_MIN_QUERY_VERTEX_COUNT = 1000
_VERTICES_PER_QUERY = 1000
_POINTS_PER_QUERY_VERTEX = 32
_MAX_GRID_BYTES = 2 << 30
_MAX_ASPECT_RATIO = 16  # of the box whose volume sets the grid's spacing
_QUANTIZATION_LEVELS = 65535
_SORTING_CELL_COUNT = 24  # along each axis
_ROUNDING_MARGIN = 1 - 1e-3  # keeps the bounds valid in float32
_POWERS = {"l1": 1, "l2": 2}
_FORWARD_BATCH_SIZE = 2
_INITIAL_BACKWARD_BATCH_SIZE = 4
_MAX_BACKWARD_BATCH_SIZE = 64
_CACHED_ARRAY_NAMES = ("values", "shape", "place")  # of the fields of _DistanceGrids, in caches

# Takes a key, and a function that writes the arrays if they are missing.
Cache = Callable[[object, Callable[[Callable[..., None]], None]], Any]


def _compute_distances(query: Tensor, clouds: Sequence[Tensor]) -> Tensor:
    """Return the distances from ``query``, ``(N, 3)``, to each of S ``clouds``: ``(S, N)``."""
    lengths = torch.tensor([len(cloud) for cloud in clouds])
    padded = pad_sequence(list(clouds), batch_first=True)
    distances, _ = ops.nearest(query.expand(len(clouds), -1, -1), padded, None, lengths)
    return distances


class _PackedClouds(NamedTuple):
    """S clouds of any sizes, concatenated."""

    points: np.ndarray  # (3, P + 16); the padding allows a last full SIMD load
    offsets: np.ndarray  # (S + 1,)

    @classmethod
    def from_clouds(cls, clouds: Iterable[Tensor]) -> "_PackedClouds":
        """Pack clouds, each sorted by cell so that consecutive points read nearby vertices."""
        sorted_clouds = []
        for index, cloud in enumerate(clouds):
            points = cloud.detach().float().cpu().numpy()
            if not len(points) or not np.isfinite(points).all():
                raise ValueError(f"cloud {index} must be non-empty and have finite coordinates")
            cells = (points - points.min(0)) * (_SORTING_CELL_COUNT / (np.ptp(points) or 1))
            cell_keys = cells.astype(np.int16) @ np.array([1024, 32, 1], np.int16)
            sorted_clouds.append(points[cell_keys.argsort(kind="stable")])
        padding = np.zeros((_BLOCK_SIZE, 3), np.float32)
        offsets = np.cumsum([0, *map(len, sorted_clouds)])
        return cls(np.concatenate([*sorted_clouds, padding]).T.copy(), offsets)

    def get_cloud(self, index: int) -> Tensor:
        """Return a copy of one cloud, ``(M, 3)``."""
        points = self.points[:, self.offsets[index] : self.offsets[index + 1]]
        return torch.from_numpy(points.T.copy())


class _DistanceGrids(NamedTuple):
    """The distance fields of up to 16 clouds, sampled on one grid around them."""

    values: np.ndarray  # (V, 16), quantized
    shape: np.ndarray  # (3,)
    geometry: np.ndarray  # (5,): the lowest corner, the grid spacing and the quantization step

    @classmethod
    def from_clouds(cls, clouds: Sequence[Tensor], vertex_count: int) -> "_DistanceGrids":
        """Sample the fields of ``clouds``, each ``(M, 3)``, at about ``vertex_count`` vertices."""
        all_points = torch.cat(list(clouds)).numpy()
        origin = all_points.min(0)
        extent = np.ptp(all_points, axis=0).astype(float)
        volume = np.maximum(extent, (extent.max() or 1) / _MAX_ASPECT_RATIO).prod()
        spacing = np.float32((volume / vertex_count) ** (1 / 3))
        shape = (extent // spacing).astype(np.intp) + 2
        quantization_step = np.float32(np.linalg.norm(shape * spacing) / _QUANTIZATION_LEVELS)
        vertices = torch.cartesian_prod(*(torch.arange(size) * float(spacing) for size in shape))
        # Shifting the clouds instead of the grid keeps the vertices exact far from the origin.
        shifted = [cloud - torch.from_numpy(origin) for cloud in clouds]
        distances = _compute_distances(vertices, shifted).numpy()
        values = np.zeros((len(vertices), _BLOCK_SIZE), np.uint16)
        values[:, : len(clouds)] = (distances.T / quantization_step - 0.1).clip(0)  # rounds down
        return cls(values, shape, np.array([*origin, spacing, quantization_step], np.float32))

    def compute_bounds(self, sources: _PackedClouds, power: int) -> np.ndarray:
        """Bound the mean of ``distance**power`` from S ``sources`` to each cloud: ``(S, 16)``."""
        return run_on_cpu("mean_distance_bounds", *self, *sources, power)


class ChamferIndex:
    """An index that compares a query only with the clouds that a lower bound cannot rule out.

    Everything stays in host memory: the clouds, and at most 2 GB of distance grids.

    Args:
        clouds: Each ``(M, 3)``, of any sizes.
        query_count: The expected number of queries. More queries justify finer grids, which take
            longer to build and give tighter bounds.
        cache: Stores the grids for later runs, such as a partial ``data.cache.CachedArrays``.
        norm: The Chamfer distance to minimize, as in ``ops.chamfer``.
    """

    def __init__(
        self,
        clouds: Iterable[Tensor],
        query_count: float = math.inf,
        cache: Cache | None = None,
        norm: Literal["l1", "l2"] = "l1",
    ) -> None:
        self._power = _POWERS[norm]
        self._clouds = _PackedClouds.from_clouds(clouds)
        memory_limit = _MAX_GRID_BYTES / np.dtype(np.uint16).itemsize / len(self)
        vertex_count = int(min(_MAX_VERTEX_COUNT, query_count * _VERTICES_PER_QUERY, memory_limit))
        blocks = list(batched(range(len(self)), _BLOCK_SIZE))
        lazy_grids = (
            _DistanceGrids.from_clouds([self[index] for index in block], vertex_count)
            for block in blocks
        )
        if cache is None:
            self._grids = list(lazy_grids)
            return

        def write_grids(append_array: Callable[..., None]) -> None:
            for grids in lazy_grids:
                for name, array in zip(_CACHED_ARRAY_NAMES, grids, strict=True):
                    append_array(name, array)

        digests = [hashlib.sha256(array.data).hexdigest() for array in self._clouds]
        cached = cache((digests, vertex_count), write_grids)
        self._grids = [
            _DistanceGrids(*(cached.read(name, index) for name in _CACHED_ARRAY_NAMES))
            for index in range(len(blocks))
        ]

    def __len__(self) -> int:
        return len(self._clouds.offsets) - 1

    def __getitem__(self, index: int) -> Tensor:
        """Return a cloud, ``(M, 3)``, with its points reordered."""
        return self._clouds.get_cloud(range(len(self))[index])

    def compute_lower_bounds(self, queries: Sequence[Tensor]) -> tuple[np.ndarray, np.ndarray]:
        """Bound both directions of the Chamfer distance between each query and each cloud.

        Args:
            queries: At most 16 clouds, each ``(N, 3)``.

        Returns:
            Lower bounds on the mean distances from the Q queries to the S clouds, and from the
            clouds to the queries, each ``(Q, S)``. For CD-L2 the distances are squared.
        """
        packed = _PackedClouds.from_clouds(queries)
        blocks = [grids.compute_bounds(packed, self._power) for grids in self._grids]
        query_to_cloud = np.concatenate(blocks, 1)
        # The queries' grid costs about one search for each vertex, so it must stay small.
        vertex_count = self._clouds.offsets[-1] // _POINTS_PER_QUERY_VERTEX
        vertex_count = min(_MAX_VERTEX_COUNT, max(_MIN_QUERY_VERTEX_COUNT, vertex_count))
        sorted_queries = [packed.get_cloud(index) for index in range(len(queries))]
        query_grids = _DistanceGrids.from_clouds(sorted_queries, vertex_count)
        cloud_to_query = query_grids.compute_bounds(self._clouds, self._power).T
        return (
            query_to_cloud[:, : len(self)] * _ROUNDING_MARGIN,
            cloud_to_query[: len(queries)] * _ROUNDING_MARGIN,
        )

    def nearest(self, queries: Iterable[Tensor]) -> list[tuple[int, float]]:
        """Find the nearest cloud to each query.

        Args:
            queries: Each ``(N, 3)``.

        Returns:
            For each query, the index of the nearest cloud and its Chamfer distance.
        """
        results: list[tuple[int, float]] = []
        for block in batched((query.detach().float().cpu() for query in queries), _BLOCK_SIZE):
            results += map(self._search_with_bounds, block, *self.compute_lower_bounds(block))
        return results

    def _search_with_bounds(
        self, query: Tensor, query_to_cloud: np.ndarray, cloud_to_query: np.ndarray
    ) -> tuple[int, float]:
        """Search by branch and bound, given the lower bounds of both directions, each ``(S,)``.

        Each round makes ``cloud_to_query`` exact for the best candidates, which needs only one
        search tree, and then computes the other direction for those that can still win.
        """
        best = (math.inf, 0)  # the sum of both directions, and the index; the lower wins ties

        def prune_and_sort(indices: np.ndarray) -> np.ndarray:
            bounds = query_to_cloud[indices] + cloud_to_query[indices]
            order = bounds.argsort()
            return indices[order[bounds[order] <= best[0]]]

        remaining = prune_and_sort(np.arange(len(self)))
        batch_size = _INITIAL_BACKWARD_BATCH_SIZE
        while len(remaining):
            candidates, remaining = np.split(remaining, [batch_size])
            batch_size = min(4 * batch_size, _MAX_BACKWARD_BATCH_SIZE)
            clouds = [self[index] for index in candidates]
            distances, _ = ops.nearest(torch.cat(clouds)[None], query[None])
            per_cloud = distances[0].pow(self._power).split([len(cloud) for cloud in clouds])
            cloud_to_query[candidates] = [chunk.mean() for chunk in per_cloud]
            candidates = prune_and_sort(candidates)
            while len(candidates):
                indices, candidates = np.split(candidates, [_FORWARD_BATCH_SIZE])
                distances = _compute_distances(query, [self[index] for index in indices])
                sums = distances.pow(self._power).mean(1).numpy() + cloud_to_query[indices]
                best = min(best, *zip(sums.tolist(), indices.tolist(), strict=True))
                candidates = prune_and_sort(candidates)
            remaining = prune_and_sort(remaining)
        distance_sum, index = best
        return index, distance_sum / 2 if self._power == 1 else distance_sum  # CD-L2 is not halved
