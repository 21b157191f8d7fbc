"""The searches of ``pointmend.ops`` in standard operators, for graphs that run without pointmend.

They follow the reference backend, including its order of arithmetic and its rule that ties go to
the lowest index. Unlike it, they do not split or unroll anything by size, so the batch size stays
symbolic and the graph stays small.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from pointmend.ops import registry
from pointmend.ops.backends import reference
from pointmend.ops.batches import make_valid_mask

_SELECTED = -1.0  # replaces the distance of a sampled point, so that it is not sampled again


def _compute_distances(query: Tensor, points: Tensor, lengths: Tensor | None) -> Tensor:
    """Compute all squared distances, ``(B, Q, N)``. Those to padding are infinite."""
    distances = reference.compute_squared_distances(query, points)
    if lengths is None:
        return distances
    return distances.where(make_valid_mask(points, lengths)[:, None], torch.inf)


def _zero_padded_queries(indices: Tensor, query_lengths: Tensor | None) -> Tensor:
    """Set the ``indices``, ``(B, Q, k)``, of padded queries to 0."""
    if query_lengths is None:
        return indices
    return indices.where(make_valid_mask(indices, query_lengths)[..., None], 0)


def knn(
    query: Tensor,
    points: Tensor,
    query_lengths: Tensor | None,
    lengths: Tensor | None,
    k: int,
    is_topk_stable: bool = False,
) -> tuple[Tensor, Tensor]:
    """Implement ``registry.knn`` in float32. ONNX's ``TopK`` is stable, and torch's is not."""
    keys = _compute_distances(query, points, lengths)
    if k == 1:
        indices = keys.argmin(-1, keepdim=True)
    else:
        if not is_topk_stable:
            # Non-negative floats have the order of their bits, so the index can be appended.
            point_count = points.shape[1]
            positions = torch.arange(point_count, device=points.device)
            keys = keys.view(torch.int32).long() * point_count + positions
        indices = keys.topk(k, largest=False).indices
    if lengths is not None:
        indices = indices.where(indices < lengths[:, None, None], indices[..., :1])
    indices = _zero_padded_queries(indices, query_lengths)
    return reference.attach_distances(query, points, indices, query_lengths)


def ball_query(
    query: Tensor,
    points: Tensor,
    query_lengths: Tensor | None,
    lengths: Tensor | None,
    radius: float,
    k: int,
) -> Tensor:
    """Implement ``registry.ball_query``."""
    distances = _compute_distances(query, points, lengths)
    point_count = points.shape[1]
    positions = torch.arange(point_count, dtype=torch.float32, device=points.device)
    candidates = positions.where(distances < radius * radius, point_count)
    if k > point_count:
        candidates = functional.pad(candidates, (0, k - point_count), value=point_count)
    indices = candidates.topk(k, largest=False).values.long()
    is_valid = indices < point_count
    fill_index = indices[..., :1].where(is_valid[..., :1], distances.argmin(-1, keepdim=True))
    return _zero_padded_queries(indices.where(is_valid, fill_index), query_lengths)


def farthest_point_sample(points: Tensor, lengths: Tensor | None, n: int) -> Tensor:
    """Implement ``registry.farthest_point_sample`` as one loop in the graph."""
    point_count = points.shape[1]
    step_count = min(n, point_count)

    def has_next_step(step: Tensor, *_: Tensor) -> Tensor:
        return step < step_count

    def select_next(
        step: Tensor, distances: Tensor, indices: Tensor, *coordinates: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        sample = distances.argmax(1, keepdim=True)
        x, y, z = ((values - values.gather(1, sample)).square() for values in coordinates)
        distances = distances.minimum(x + y + z)
        distances = distances.scatter(1, sample, torch.full_like(sample, _SELECTED, dtype=x.dtype))
        return step + 1, distances, indices.scatter(1, step.expand_as(sample), sample)

    coordinates = tuple(points[..., axis].clone() for axis in range(3))
    distances = torch.full_like(coordinates[0], torch.inf)
    if lengths is not None:
        distances = distances.where(make_valid_mask(points, lengths), _SELECTED)
    indices = points.new_zeros((points.shape[0], step_count), dtype=torch.int64)
    state = (indices.new_zeros(()), distances, indices)
    # The operator itself, because its wrapper would start Dynamo to find the captured tensors.
    *_, indices = torch.ops.higher_order.while_loop(has_next_step, select_next, state, coordinates)
    if lengths is None and n <= point_count:
        return indices
    return reference.cycle_samples(indices, point_count, lengths, n)


def search_sorted(sequence: Tensor, values: Tensor, *, right: bool = False) -> Tensor:
    """Implement ``torch.searchsorted``, which ONNX lacks, as a binary search.

    Args:
        sequence: Ascending along its last dimension, ``(..., N)``.
        values: ``(..., M)``, with the same leading dimensions.
        right: Whether to count the elements that equal a value too.

    Returns:
        The number of elements below each value, ``(..., M)``.
    """
    size = sequence.shape[-1]
    counts = torch.zeros_like(values, dtype=torch.int64)
    for bit in reversed(range(size.bit_length())):
        candidates = (counts + 2**bit).clamp_max(size)
        elements = sequence.gather(-1, candidates - 1)
        counts = candidates.where(elements <= values if right else elements < values, counts)
    return counts


class StandardOperators(TorchFunctionMode):
    """A context in which the searches call only standard operators.

    Args:
        for_onnx: Whether the traced graph will be translated to ONNX.
    """

    def __init__(self, for_onnx: bool) -> None:
        super().__init__()
        search = partial(knn, is_topk_stable=for_onnx)
        self.replacements: dict[Any, Callable[..., Any]] = {
            registry.knn: search,
            registry.nearest_both_ways: partial(reference.nearest_both_ways, search=search),
            registry.ball_query: ball_query,
            registry.farthest_point_sample: farthest_point_sample,
        }
        if for_onnx:
            self.replacements[torch.searchsorted] = search_sorted

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return self.replacements.get(function, function)(*args, **kwargs or {})
