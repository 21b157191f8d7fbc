"""Edge detection: points whose neighbors lie mostly to one side (Ahmed et al., IROS 2018)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pointmend import ops
from pointmend.errors import check_integer, check_number
from pointmend.ops.batches import check_cloud, make_valid_mask
from pointmend.utils.precision import promote_to_float32
from pointmend.utils.serialization import register_serializable


def _argsort_true_first(mask: Tensor) -> Tensor:
    """Return the stable permutation, ``(B, N)``, that puts the true entries of ``mask`` first."""
    return (~mask).byte().argsort(dim=1, stable=True)


def _detect_edges_in_distinct(points: Tensor, lengths: Tensor, k: int, ratio: float) -> Tensor:
    """Label padded clouds without duplicates, ``(B, N, 3)``: a boolean ``(B, N)``."""
    batch_size, point_count, _ = points.shape
    points = points - points[:, :1]  # sums of large coordinates would lose the small offsets
    # The nearest neighbor is the point itself, which also pads the list of a small cloud.
    distances, indices = ops.knn(points, points, min(k + 1, point_count), lengths, lengths)
    indices = indices + torch.arange(batch_size, device=points.device)[:, None, None] * point_count
    sums = functional.embedding_bag(indices.flatten(0, 1), points.flatten(0, 1), mode="sum")
    offset_sums = sums.view_as(points) - indices.shape[2] * points
    neighbor_counts = (lengths - 1).clamp(1, k)[:, None]
    spacings = distances[..., 1]
    is_edge = (offset_sums.norm(dim=-1) > ratio * spacings * neighbor_counts) & (spacings > 0)
    return is_edge & make_valid_mask(is_edge, lengths)


@torch.no_grad()
def detect_edges(points: Tensor, k: int = 100, ratio: float = 5.0) -> Tensor:
    """Label the points that are far from the centroid of their nearest neighbors.

    Duplicates of a point count once and get the same label. A cloud with at most ``k`` distinct
    points uses all of them, and a cloud with a single point has no edge.

    Args:
        points: ``(B, N, 3)``.
        k: The number of neighbors.
        ratio: A point is an edge if its distance to the centroid exceeds ``ratio`` times its
            distance to the nearest neighbor.

    Returns:
        True for edge points, ``(B, N)``.
    """
    check_cloud("points", points)
    check_integer("k", k)
    points = promote_to_float32(points)
    point_count = points.shape[1]
    if point_count == 1:
        return torch.zeros_like(points[..., 0], dtype=torch.bool)
    _, first_indices = ops.nearest(points, points)  # ties go to the first duplicate
    is_first = first_indices == torch.arange(point_count, device=points.device)
    distinct_points = ops.gather(points, _argsort_true_first(is_first))
    is_edge = _detect_edges_in_distinct(distinct_points, is_first.sum(1).clamp_min(1), k, ratio)
    distinct_indices = (is_first.cumsum(1) - 1).clamp_min(0).gather(1, first_indices)
    return is_edge.gather(1, distinct_indices)


def select_masked_points(points: Tensor, mask: Tensor, point_count: int) -> Tensor:
    """Select points by a mask, and repeat or subsample them evenly to a fixed size.

    Args:
        points: ``(B, N, 3)``.
        mask: Boolean, ``(B, N)``. A cloud with no true entry, such as the edges of a sphere,
            contributes all its points instead.
        point_count: The output size.

    Returns:
        ``(B, point_count, 3)``.
    """
    selected_counts = mask.sum(1, keepdim=True)
    selected_counts = selected_counts.where(selected_counts > 0, mask.shape[1])
    ranks = torch.arange(point_count, device=points.device) * selected_counts // point_count
    return ops.gather(points, _argsort_true_first(mask).gather(1, ranks))


@register_serializable
@dataclass(unsafe_hash=True)
class EdgeLabeller:
    """Generator of edge targets from complete clouds.

    The detector's published parameters are for 2,048 points, so a cloud is first reduced by
    farthest point sampling. That also evens its spacing, which stabilizes the labels.

    Args:
        k: The number of neighbors, as for ``detect_edges``.
        ratio: The threshold, as for ``detect_edges``.
        points: The maximum size of the reduced cloud, and the size of the targets.
    """

    k: int = 100
    ratio: float = 1.8
    points: int = 2048

    def __post_init__(self) -> None:
        check_integer("k", self.k)
        check_integer("points", self.points)
        check_number("ratio", self.ratio, 0)

    def label(self, complete: Tensor) -> Tensor:
        """Label the edge points.

        Args:
            complete: ``(B, M, 3)``.

        Returns:
            True for the edge points of the reduced cloud, ``(B, M)``.
        """
        indices = ops.farthest_point_sample(complete, min(self.points, complete.shape[1]))
        is_edge = detect_edges(ops.gather(complete, indices), self.k, self.ratio)
        return is_edge.new_zeros(complete.shape[:2]).scatter(1, indices, is_edge)

    def targets(self, complete: Tensor) -> Tensor:
        """Extract the edge points as clouds of a fixed size.

        Args:
            complete: ``(B, M, 3)``.

        Returns:
            ``(B, points, 3)``.
        """
        return select_masked_points(complete, self.label(complete), self.points)
