"""The reference backend: brute force in chunks, in plain torch, for any device.

It is selected by ``POINTMEND_BACKEND=torch``, and the tests compare the other backends with it. No
function synchronizes with the device. There is no ``solve_assignment``, because the algorithms for
it are sequential.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.grad import conv3d_weight

from pointmend.ops.backends import COORDINATE_LIMIT
from pointmend.ops.batches import compute_neighbor_offsets, make_valid_mask

# Point pairs in memory at once, unless a single query for each cloud already needs more.
CHUNK_PAIRS = 1 << 24
_SELECTED = -1.0  # replaces the distance of a sampled point, so that it is not sampled again


def clamp_coordinates(points: Tensor) -> Tensor:
    """Replace NaN with ``COORDINATE_LIMIT``, and clamp to that limit.

    Args:
        points: ``(..., 3)``.

    Returns:
        Finite coordinates, ``(..., 3)``.
    """
    return points.nan_to_num(COORDINATE_LIMIT).clamp(-COORDINATE_LIMIT, COORDINATE_LIMIT)


def compute_squared_distances(query: Tensor, points: Tensor) -> Tensor:
    """Compute all pairwise squared distances, in the order of operations that all backends share.

    Args:
        query: ``(B, Q, 3)``.
        points: ``(B, N, 3)``.

    Returns:
        ``(B, Q, N)``.
    """
    x, y, z = ((query[:, :, None, i] - points[:, None, :, i]).square_() for i in range(3))
    return x.add_(y).add_(z)


def attach_distances(
    query: Tensor, points: Tensor, indices: Tensor, query_lengths: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Compute the distances to neighbors whose indices are known.

    Args:
        query: ``(B, Q, 3)``.
        points: ``(B, N, 3)``.
        indices: Indices into ``points``, ``(B, Q, k)``.
        query_lengths: Query counts, ``(B,)``.

    Returns:
        Euclidean distances, ``(B, Q, k)``, and ``indices``.
    """
    offsets = compute_neighbor_offsets(query, points, indices, query_lengths)
    return torch.linalg.vector_norm(offsets, dim=-1), indices


def cycle_samples(indices: Tensor, point_count: int, lengths: Tensor | None, n: int) -> Tensor:
    """Extend each cloud's samples to ``n``, by starting again after its last point.

    Args:
        indices: Sample indices, ``(B, min(n, point_count))``.
        point_count: The padded size of the clouds.
        lengths: Point counts, ``(B,)``.
        n: The requested number of samples.

    Returns:
        ``(B, n)``.
    """
    positions = torch.arange(n, device=indices.device).expand(indices.shape[0], n)
    if lengths is None:
        return indices.gather(1, positions % point_count)
    return indices.gather(1, positions % lengths.to(indices.device).clamp(1, point_count)[:, None])


def _search_in_chunks(
    query: Tensor,
    points: Tensor,
    query_lengths: Tensor | None,
    lengths: Tensor | None,
    select_indices: Callable[[Tensor], Tensor],
) -> Tensor:
    """Map each chunk of squared distances, ``(B, q, N)``, to indices, ``(B, q, k)``."""
    query = clamp_coordinates(query)
    points = clamp_coordinates(points)
    if lengths is not None:
        points = points.where(make_valid_mask(points, lengths)[..., None], torch.inf)
    chunk_size = max(1, CHUNK_PAIRS // max(1, points.shape[0] * points.shape[1]))
    chunks = query.split(chunk_size, 1)
    indices = torch.cat(
        [select_indices(compute_squared_distances(chunk, points)) for chunk in chunks], 1
    )
    if query_lengths is None:
        return indices
    return indices * make_valid_mask(query, query_lengths)[..., None]


def _find_first_true(mask: Tensor, k: int) -> Tensor:
    """Find the first ``k`` true entries of ``mask``, ``(B, q, N)``. Missing ones get index N."""
    ranks = torch.arange(1, k + 1, dtype=torch.int32, device=mask.device)
    ranks = ranks.expand(*mask.shape[:2], k).contiguous()
    return torch.searchsorted(mask.cumsum(-1, dtype=torch.int32), ranks)


def knn(
    query: Tensor, points: Tensor, query_lengths: Tensor | None, lengths: Tensor | None, k: int
) -> tuple[Tensor, Tensor]:
    """Implement ``registry.knn``."""

    def select_nearest(squared_distances: Tensor) -> Tensor:
        if k == 1:
            return squared_distances.argmin(-1, keepdim=True)
        # topk guarantees no order among ties, so it only finds the k-th distance.
        kth_distance = squared_distances.topk(k, largest=False).values[..., -1:]
        is_nearer = squared_distances < kth_distance
        is_tied = squared_distances == kth_distance
        free_slots = k - is_nearer.sum(-1, keepdim=True, dtype=torch.int32)
        is_selected_tie = is_tied & (is_tied.cumsum(-1, dtype=torch.int32) <= free_slots)
        indices = _find_first_true(is_nearer | is_selected_tie, k)
        sorted_distances, order = squared_distances.gather(-1, indices).sort(stable=True)
        indices = indices.gather(-1, order)
        return indices.where(sorted_distances < torch.inf, indices[..., :1])

    indices = _search_in_chunks(query, points, query_lengths, lengths, select_nearest)
    return attach_distances(query, points, indices, query_lengths)


def nearest_both_ways(
    a: Tensor,
    b: Tensor,
    a_lengths: Tensor | None,
    b_lengths: Tensor | None,
    search: Callable[..., tuple[Tensor, Tensor]] = knn,
) -> tuple[Tensor, ...]:
    """Implement ``registry.nearest_both_ways`` with two calls of ``search``, a backend's kNN."""
    results = (*search(a, b, a_lengths, b_lengths, 1), *search(b, a, b_lengths, a_lengths, 1))
    return tuple(result.squeeze(2) for result in results)


def neighbor_distances_backward(
    grad_output: Tensor,
    distances: Tensor,
    indices: Tensor,
    query: Tensor,
    points: Tensor,
    query_lengths: Tensor | None,
    points_need_grad: bool,
) -> tuple[Tensor, Tensor]:
    """Implement ``registry.neighbor_distances_backward``. This version is differentiable."""
    scale = grad_output / distances.where(distances != 0, torch.inf)
    offsets = compute_neighbor_offsets(query, points, indices, query_lengths)
    grad_neighbors = offsets * scale[..., None]  # (B, Q, k, 3)
    grad_query = -grad_neighbors.sum(2)
    if not points_need_grad:
        return grad_query, points.new_empty(0)
    index = indices.flatten(1)[..., None].expand(-1, -1, 3)
    grad_points = points.new_zeros(points.shape)
    return grad_query, grad_points.scatter_add(1, index, grad_neighbors.flatten(1, 2))


def ball_query(
    query: Tensor,
    points: Tensor,
    query_lengths: Tensor | None,
    lengths: Tensor | None,
    radius: float,
    k: int,
) -> Tensor:
    """Implement ``registry.ball_query``."""

    def select_in_ball(squared_distances: Tensor) -> Tensor:
        indices = _find_first_true(squared_distances < radius * radius, k)
        is_valid = indices < points.shape[1]
        nearest_index = squared_distances.argmin(-1, keepdim=True)
        fill_index = indices[..., :1].where(is_valid[..., :1], nearest_index)
        return indices.where(is_valid, fill_index)

    return _search_in_chunks(query, points, query_lengths, lengths, select_in_ball)


def farthest_point_sample(points: Tensor, lengths: Tensor | None, n: int) -> Tensor:
    """Implement ``registry.farthest_point_sample``."""
    points = clamp_coordinates(points)
    distances = torch.full_like(points[..., 0], torch.inf)
    if lengths is not None:
        distances = distances.where(make_valid_mask(points, lengths), _SELECTED)
    samples = []
    for _ in range(min(n, points.shape[1])):
        sample = distances.argmax(1, keepdim=True)
        samples.append(sample)
        point = points.gather(1, sample[..., None].expand(-1, 1, 3))
        distances = distances.minimum(compute_squared_distances(point, points)[:, 0])
        distances.scatter_(1, sample, _SELECTED)
    return cycle_samples(torch.cat(samples, 1), points.shape[1], lengths, n)


def max_over_rows(values: Tensor) -> tuple[Tensor, Tensor]:
    """Implement ``registry.max_over_rows``."""
    maxima, argmax_indices = values.max(1)
    return maxima, argmax_indices.int()


def max_pooled_linear_backward(
    grad_output: Tensor, argmax_indices: Tensor, rows: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Implement ``registry.max_pooled_linear_backward``."""
    grad_activations = grad_output.new_zeros(*rows.shape[:2], len(weight))
    grad_activations.scatter_(1, argmax_indices.long()[:, None], grad_output[:, None])
    return grad_activations @ weight, grad_activations.flatten(0, 1).T @ rows.flatten(0, 1)


def softmax_pool(logits: Tensor, values: Tensor) -> Tensor:
    """Implement ``registry.softmax_pool``, for any dtype and channel count."""
    weights = logits.softmax(1).unflatten(2, (-1, values.shape[2]))
    return (weights * values[:, :, None]).sum(1).flatten(1)


def softmax_pool_backward(
    grad_output: Tensor, logits: Tensor, values: Tensor, output: Tensor
) -> tuple[Tensor, Tensor]:
    """Implement ``registry.softmax_pool_backward``."""
    weighted_grad = (logits.softmax(1) * grad_output[:, None]).unflatten(2, (-1, values.shape[2]))
    residuals = values[:, :, None] - output.view_as(weighted_grad[:, :1])
    return (weighted_grad * residuals).flatten(2), weighted_grad.sum(2)


def winograd_convolution(volume: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Implement ``registry.winograd_convolution`` as a direct convolution."""
    output = torch.conv3d(volume.movedim(-1, 1), weight.movedim(-1, 0), bias, padding=1)
    return output.movedim(1, -1).contiguous()


def winograd_weight_gradient(volume: Tensor, grad_output: Tensor) -> Tensor:
    """Implement ``registry.winograd_weight_gradient`` as a direct convolution."""
    shape = [grad_output.shape[4], volume.shape[4], 3, 3, 3]
    grad_weight = conv3d_weight(volume.movedim(-1, 1), shape, grad_output.movedim(-1, 1), padding=1)
    return grad_weight.movedim(1, -1).contiguous()
