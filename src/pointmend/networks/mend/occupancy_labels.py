"""Occupancy queries and labels for targets that are point clouds without a mesh."""

import numpy as np
import torch
from torch import Tensor

from pointmend import ops
from pointmend.geometry.frames import VIEW_AXES
from pointmend.ops.batches import make_valid_mask
from pointmend.ops.device_paths import uses_cpu_paths

_TARGET_QUERY_COUNT = 768
_TARGET_NOISE_STDS = (0.003, 0.012, 0.04, 0.15)  # one for each quarter of the queries
_SPACING_NEIGHBOR_COUNT = 4  # including the point itself
_POINTS_PER_PIXEL = 6  # on a surface of unit area; few pixels are then empty
_EMPTY_DEPTH = 9.0  # beyond any point of a shape in the canonical frame
_MIN_OUTSIDE_VOTES = 2
# Probes lie along the four diagonals of a cube, so none is in the plane of an axis-aligned wall.
_DIAGONAL_INDICES = np.flatnonzero(np.abs(VIEW_AXES[..., 2]).min(1) > 0.5).tolist()
_PROBE_DISTANCE = 0.05  # about two pixels of the depth maps
_MAX_THIN_INSIDE_PROBES = 1  # of 8; a solid's face has 4


def _replace_padding(target: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
    """Replace padding with each cloud's first point, and return the lengths as floats, ``(B,)``."""
    if lengths is None:
        return target, target.new_full(target.shape[:1], target.shape[1])
    is_valid = make_valid_mask(target, lengths)[..., None]
    return target.where(is_valid, target[:, :1]), lengths.to(target)


def _sample_indices(weights: Tensor, sample_count: int) -> Tensor:
    """Sample ``(B, sample_count)`` indices with replacement, by positive weights, ``(B, P)``."""
    if uses_cpu_paths(weights):
        return torch.multinomial(weights, sample_count, replacement=True)
    # Inverse transform sampling, because multinomial may synchronize to validate the weights.
    cumulative = weights.cumsum(1)
    quantiles = torch.rand(len(weights), sample_count, dtype=weights.dtype, device=weights.device)
    indices = torch.searchsorted(cumulative, quantiles * cumulative[:, -1:])
    return indices.clamp_max(weights.shape[1] - 1)


def select_target_points(target: Tensor, lengths: Tensor | None, fractions: Tensor) -> Tensor:
    """Select points by their relative position among the valid rows of each target.

    Args:
        target: ``(B, M, 3)``.
        lengths: The number of valid points of each target, ``(B,)``, or None for all.
        fractions: From 0 for the first row to 1 for the last valid one, ``(B, T)`` or ``(T,)``.

    Returns:
        ``(B, T, 3)``.
    """
    target, sizes = _replace_padding(target, lengths)
    indices = (fractions * sizes[:, None]).long().minimum(sizes[:, None].long() - 1)
    return ops.gather(target, indices)


def sample_queries_near_target(target: Tensor, lengths: Tensor | None = None) -> Tensor:
    """Sample target points, and perturb them with Gaussian noise of several scales.

    Args:
        target: ``(B, M, 3)``.
        lengths: The number of valid points of each target, ``(B,)``, or None for all.

    Returns:
        Queries, ``(B, 768, 3)``.
    """
    uniform = target.new_empty(len(target), _TARGET_QUERY_COUNT).uniform_()
    queries = select_target_points(target, lengths, uniform)
    chunks = queries.chunk(len(_TARGET_NOISE_STDS), 1)
    for chunk, std in zip(chunks, _TARGET_NOISE_STDS, strict=True):
        chunk += std * torch.randn_like(chunk)
    return queries


def sample_queries_near_predictions(centers: Tensor, query_count: int) -> Tensor:
    """Sample around predicted points, mostly where they are sparse and the shape is uncertain.

    Args:
        centers: The predicted patch centers, ``(B, P, 3)``.
        query_count: The number of queries for each shape.

    Returns:
        Queries, ``(B, query_count, 3)``.
    """
    distances, _ = ops.knn(centers, centers, min(_SPACING_NEIGHBOR_COUNT, centers.shape[1]))
    spacings = distances[..., -1:].clamp(1e-4, 0.1)
    volumes = spacings[..., 0].nan_to_num(1) ** 3
    indices = _sample_indices(volumes, query_count)
    queries = ops.gather(centers, indices)
    return queries + 0.5 * ops.gather(spacings, indices) * torch.randn_like(queries)


class CloudOccupancy:
    """The inside of complete clouds, by depth maps from both ends of several axes.

    It approximates ``synthetic.occupancy.MeshOccupancy``, which is sharper but needs a mesh.

    Args:
        target: Complete shapes in the canonical frame, ``(B, M, 3)``.
        lengths: The number of valid points of each target, ``(B,)``, or None for all.
        view_axes: ``geometry.frames.VIEW_AXES``, ``(V, 3, 3)``, on the device of ``target``.
    """

    def __init__(self, target: Tensor, lengths: Tensor | None, view_axes: Tensor) -> None:
        target, sizes = _replace_padding(target, lengths)
        self._view_axes = view_axes
        self._projection = view_axes.permute(2, 0, 1).flatten(0, 1)
        self._pixels_per_unit = (sizes / _POINTS_PER_PIXEL).sqrt()[:, None, None]
        self._image_size = int((target.shape[1] / _POINTS_PER_PIXEL) ** 0.5) + 3
        pixels, depths = self._project_points(target)
        empty = target.new_full((len(target), len(view_axes), self._image_size**2), _EMPTY_DEPTH)
        self._front_depths = empty.scatter_reduce(2, pixels, depths, "amin")
        self._back_depths = (-empty).scatter_reduce(2, pixels, depths, "amax")

    def label_queries(self, queries: Tensor) -> Tensor:
        """Label queries as inside or outside.

        Args:
            queries: ``(B, Q, 3)``.

        Returns:
            1 for queries inside the shape and 0 for the others, ``(B, Q)``.
        """
        pixels, depths = self._project_points(queries)
        front = self._front_depths.gather(2, pixels)
        back = self._back_depths.gather(2, pixels)
        outside_votes = (depths < front).sum(1) + (depths > back).sum(1)
        return (outside_votes < _MIN_OUTSIDE_VOTES).to(front)

    def find_thin_points(self, points: Tensor) -> Tensor:
        """Find the surface points on walls and rods, which have empty space on both sides.

        Args:
            points: On the targets' surfaces, ``(B, T, 3)``.

        Returns:
            A mask, ``(B, T)``.
        """
        diagonals = torch.stack([self._view_axes[index, :, 2] for index in _DIAGONAL_INDICES])
        probes = points[:, :, None] + _PROBE_DISTANCE * torch.cat([diagonals, -diagonals])
        labels = self.label_queries(probes.flatten(1, 2))  # (B, T * 8)
        return labels.view(probes.shape[:3]).sum(2) <= _MAX_THIN_INSIDE_PROBES

    def _project_points(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return flat pixel indices and depths, each ``(B, V, N)``."""
        u, v, depths = (self._projection @ points.mT).chunk(3, 1)
        return (self._to_pixel(u) * self._image_size + self._to_pixel(v)).long(), depths

    def _to_pixel(self, coordinates: Tensor) -> Tensor:
        pixels = (coordinates + 0.5) * self._pixels_per_unit + 1
        return pixels.nan_to_num_(0).clamp_(0, self._image_size - 1).floor_()
