"""The Chamfer distance, and the nearest-neighbor distances that it averages."""

from typing import Literal, NamedTuple

from torch import Tensor

from pointmend.ops import registry
from pointmend.ops.batches import average_over_points, prepare_cloud_pair
from pointmend.ops.neighbors import attach_gradient

ChamferKind = Literal["l1", "l2"]


class NeighborMatches(NamedTuple):
    """The nearest neighbor of each point of one cloud in another cloud.

    Attributes:
        distance: Euclidean distances, ``(B, N)``, differentiable in both clouds.
        indices: Indices into the other cloud, ``(B, N)``.
    """

    distance: Tensor
    indices: Tensor


def match_nearest_neighbors(
    a: Tensor, b: Tensor, a_lengths: Tensor | None = None, b_lengths: Tensor | None = None
) -> tuple[NeighborMatches, NeighborMatches]:
    """Find nearest neighbors in both directions, building each search structure once.

    Args:
        a: ``(B, N, 3)``.
        b: ``(B, M, 3)``.
        a_lengths: Point counts of ``a`` in a padded batch, ``(B,)``.
        b_lengths: Point counts of ``b`` in a padded batch, ``(B,)``.

    Returns:
        The matches from ``a`` to ``b``, ``(B, N)``, and from ``b`` to ``a``, ``(B, M)``.
    """
    a, b = prepare_cloud_pair(("a", "b"), a, b, a_lengths, b_lengths)
    a_to_b, indices_in_b, b_to_a, indices_in_a = registry.nearest_both_ways(
        a.detach(), b.detach(), a_lengths, b_lengths
    )
    return (
        NeighborMatches(attach_gradient(a_to_b, indices_in_b, a, b, a_lengths), indices_in_b),
        NeighborMatches(attach_gradient(b_to_a, indices_in_a, b, a, b_lengths), indices_in_a),
    )


def nearest_distances(
    a: Tensor, b: Tensor, a_lengths: Tensor | None = None, b_lengths: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Compute the Euclidean distance from each point to the other cloud, in both directions.

    Args:
        a: ``(B, N, 3)``.
        b: ``(B, M, 3)``.
        a_lengths: Point counts of ``a`` in a padded batch, ``(B,)``.
        b_lengths: Point counts of ``b`` in a padded batch, ``(B,)``.

    Returns:
        The distances from ``a``, ``(B, N)``, and from ``b``, ``(B, M)``. Padding gets zero.
    """
    a_to_b, b_to_a = match_nearest_neighbors(a, b, a_lengths, b_lengths)
    return a_to_b.distance, b_to_a.distance


def chamfer_from_distances(
    a_to_b: Tensor,
    b_to_a: Tensor,
    kind: ChamferKind = "l1",
    a_lengths: Tensor | None = None,
    b_lengths: Tensor | None = None,
) -> Tensor:
    """Reduce the results of ``nearest_distances`` to the Chamfer distance.

    Args:
        a_to_b: Distances from the first cloud, ``(B, N)``.
        b_to_a: Distances from the second cloud, ``(B, M)``.
        kind: ``"l1"`` or ``"l2"``, as for ``chamfer``.
        a_lengths: Point counts of the first cloud in a padded batch, ``(B,)``.
        b_lengths: Point counts of the second cloud in a padded batch, ``(B,)``.

    Returns:
        ``(B,)``.
    """
    if kind not in ("l1", "l2"):
        raise ValueError(f"kind must be 'l1' or 'l2', got {kind!r}")
    weight = 0.5 if kind == "l1" else 1
    if kind == "l2":
        a_to_b = a_to_b.square()
        b_to_a = b_to_a.square()
    if a_lengths is None and b_lengths is None:
        # Fewer operations than two means: on small clouds, their overhead is measurable.
        total = a_to_b.sum(1).mul_(weight / a_to_b.shape[1])
        return total.add_(b_to_a.sum(1), alpha=weight / b_to_a.shape[1])
    total = average_over_points(a_to_b, a_lengths) + average_over_points(b_to_a, b_lengths)
    return weight * total


def chamfer(
    a: Tensor,
    b: Tensor,
    kind: ChamferKind = "l1",
    a_lengths: Tensor | None = None,
    b_lengths: Tensor | None = None,
) -> Tensor:
    """Compute the Chamfer distance from the nearest-neighbor distances d in both directions.

    Args:
        a: ``(B, N, 3)``.
        b: ``(B, M, 3)``.
        kind: ``"l1"`` is the average of the two means of the Euclidean distance d. ``"l2"`` is the
            sum of the two means of d², not halved.
        a_lengths: Point counts of ``a`` in a padded batch, ``(B,)``.
        b_lengths: Point counts of ``b`` in a padded batch, ``(B,)``.

    Returns:
        ``(B,)``, differentiable in both clouds. Coincident points get a zero gradient.
    """
    a_to_b, b_to_a = nearest_distances(a, b, a_lengths, b_lengths)
    return chamfer_from_distances(a_to_b, b_to_a, kind, a_lengths, b_lengths)
