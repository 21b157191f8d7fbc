"""Farthest point sampling."""

from torch import Tensor

from pointmend.ops import registry
from pointmend.ops.batches import check_cloud
from pointmend.utils.precision import promote_to_float32


def farthest_point_sample(points: Tensor, n: int, lengths: Tensor | None = None) -> Tensor:
    """Select index 0, and then repeatedly the point that is farthest from all selected points.

    Ties go to the lowest index. No index repeats until every point, duplicates included, has been
    selected; after that the same order starts again. So a smaller sample is always a prefix of a
    larger one.

    Args:
        points: ``(B, N, 3)``.
        n: The number of samples for each cloud.
        lengths: Point counts of a padded batch, ``(B,)``.

    Returns:
        Indices into ``points``, ``(B, n)``.
    """
    check_cloud("points", points, lengths)
    if n < 1:
        raise ValueError(f"n must be positive, got {n}")
    return registry.farthest_point_sample(promote_to_float32(points.detach()), lengths, n)
