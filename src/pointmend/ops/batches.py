"""Validation, indexing and averaging for padded batches of clouds."""

import torch
from torch import Tensor

# Up to this many channels, gathering single values is faster than copying whole rows.
_MAX_ELEMENTWISE_CHANNELS = 4


def check_cloud(name: str, points: Tensor, lengths: Tensor | None = None) -> None:
    """Validate a batch of clouds.

    Args:
        name: The parameter name to use in error messages.
        points: Must be ``(B, N, 3)`` with N >= 1.
        lengths: Must be integers from 1 to N, ``(B,)``. The range is only checked on the CPU.

    Raises:
        TypeError: If ``points`` is not a tensor.
        ValueError: If a shape or a length is invalid.
    """
    if not isinstance(points, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(points).__name__}")
    if points.ndim != 3 or points.shape[2] != 3 or points.shape[1] == 0:
        raise ValueError(f"{name} must have shape (B, N, 3) with N >= 1, got {tuple(points.shape)}")
    if lengths is None:
        return
    if lengths.shape != points.shape[:1] or lengths.is_floating_point():
        raise ValueError(
            f"the lengths of {name} must be integers of shape ({len(points)},), "
            f"got {lengths.dtype} of shape {tuple(lengths.shape)}"
        )
    # Reading lengths from an accelerator would synchronize it. The CPU backends check them again.
    if lengths.device.type == "cpu" and not torch.compiler.is_compiling():
        read_lengths(points, lengths)


def read_lengths(points: Tensor, lengths: Tensor | None) -> list[int]:
    """Read the point count of each cloud to the host, and check its range.

    Args:
        points: ``(B, N, 3)``.
        lengths: ``(B,)``, or None if the batch has no padding.

    Returns:
        B integers from 1 to N.
    """
    batch_size, point_count, _ = points.shape
    counts = [point_count] * batch_size if lengths is None else lengths.tolist()
    if not all(1 <= count <= point_count for count in counts):
        raise ValueError(f"lengths must lie between 1 and {point_count}, got {counts}")
    return counts


def prepare_cloud_pair(
    names: tuple[str, str], a: Tensor, b: Tensor, a_lengths: Tensor | None, b_lengths: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Validate two batches against each other, and convert them to a common dtype.

    Args:
        names: The parameter names of ``a`` and ``b``, for error messages.
        a: ``(B, N, 3)``.
        b: ``(B, M, 3)``, on the same device.
        a_lengths: Point counts of ``a``, ``(B,)``.
        b_lengths: Point counts of ``b``, ``(B,)``.

    Returns:
        ``a`` and ``b`` in float64 if either is float64, and otherwise in float32.
    """
    check_cloud(names[0], a, a_lengths)
    check_cloud(names[1], b, b_lengths)
    if a.shape[0] != b.shape[0] or a.device != b.device:
        raise ValueError(
            f"{names[0]} and {names[1]} must share a batch size and a device, "
            f"got {len(a)} on {a.device} and {len(b)} on {b.device}"
        )
    dtype = torch.float64 if torch.float64 in (a.dtype, b.dtype) else torch.float32
    if a.dtype == b.dtype == dtype:
        return a, b
    return a.to(dtype), b.to(dtype)


def make_valid_mask(values: Tensor, lengths: Tensor) -> Tensor:
    """Mark the points of a batch that are not padding.

    Args:
        values: ``(B, N, ...)``. Only its shape and device are used.
        lengths: Point counts, ``(B,)``.

    Returns:
        A boolean mask, ``(B, N)``.
    """
    return torch.arange(values.shape[1], device=values.device) < lengths.to(values.device)[:, None]


def average_over_points(values: Tensor, lengths: Tensor | None = None) -> Tensor:
    """Average per-point values over each cloud, ignoring padding.

    Args:
        values: ``(B, N)``.
        lengths: Point counts of a padded batch, ``(B,)``.

    Returns:
        The means, ``(B,)``.
    """
    if lengths is None:
        return values.mean(1)
    return values.where(make_valid_mask(values, lengths), 0).sum(1) / lengths.to(values.device)


def gather(values: Tensor, index: Tensor) -> Tensor:
    """Select points or per-point features by index, separately for each cloud.

    Args:
        values: ``(B, N, C)``.
        index: Indices into the N points, ``(B, ...)``.

    Returns:
        ``(B, ..., C)``.
    """
    batch_size, point_count, channels = values.shape
    if channels <= _MAX_ELEMENTWISE_CHANNELS:
        expanded_index = index.flatten(1)[..., None].expand(-1, -1, channels)
        return values.gather(1, expanded_index).view(*index.shape, channels)
    batch_offsets = torch.arange(batch_size, device=index.device)[:, None] * point_count
    flat_index = (index.flatten(1) + batch_offsets).flatten()
    return values.flatten(0, 1).index_select(0, flat_index).view(*index.shape, channels)


def compute_neighbor_offsets(
    query: Tensor, points: Tensor, index: Tensor, query_lengths: Tensor | None
) -> Tensor:
    """Compute the vector from each query to each of its neighbors.

    Args:
        query: ``(B, Q, 3)``.
        points: ``(B, N, 3)``.
        index: The neighbors' indices into ``points``, ``(B, Q, k)``.
        query_lengths: Query counts of a padded batch, ``(B,)``.

    Returns:
        ``(B, Q, k, 3)``, zero for padded queries.
    """
    offsets = gather(points, index) - query[:, :, None]
    if query_lengths is None:
        return offsets
    return offsets.where(make_valid_mask(query, query_lengths)[..., None, None], 0)
