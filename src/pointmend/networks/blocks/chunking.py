"""Cache-sized chunking of wide per-point layers on a CPU."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pointmend.ops.device_paths import uses_cpu_paths

# The number of elements of the widest activation in one chunk.
CHUNK_ELEMENTS = 1 << 20


def _split_or_broadcast(
    tensors: Sequence[Tensor], dim: int, size: int, chunk_size: int
) -> list[tuple[Tensor, ...]]:
    """Split ``tensors`` along ``dim`` into aligned chunks, and repeat those that broadcast."""
    chunk_count = math.ceil(size / chunk_size)
    splits = [
        tensor.split(chunk_size, dim) if tensor.shape[dim] == size else [tensor] * chunk_count
        for tensor in tensors
    ]
    return list(zip(*splits, strict=True))


def apply_in_chunks(
    function: Callable[..., Tensor],
    elements_per_row: int,
    per_row: Sequence[Tensor],
    per_cloud: Sequence[Tensor] = (),
) -> Tensor:
    """Evaluate ``function(*per_row, *per_cloud)`` on a few thousand rows at a time.

    On a CPU, the activations of one chunk stay in the cache, and the next chunk reuses their
    memory. Those of a full batch need new pages, whose page faults cost as much as the matrix
    multiplications. On other devices and under ``torch.compile``, ``function`` is called once.
    Dimensions of size 1 are broadcast.

    Args:
        function: Must process each cloud, and each row of a cloud, independently.
        elements_per_row: The size of the widest activation of ``function`` for one row, or for
            one cloud if ``per_row`` is empty.
        per_row: Inputs that are split by cloud and by row, each ``(B, S, ...)``.
        per_cloud: Inputs that are split by cloud only, each ``(B, ...)``.

    Returns:
        The concatenated outputs, ``(B, S, ...)``, or ``(B, ...)`` if ``per_row`` is empty.
    """
    inputs = [*per_row, *per_cloud]
    if not uses_cpu_paths(inputs[0]) or torch.compiler.is_compiling():
        return function(*inputs)
    batch_size = max(len(tensor) for tensor in inputs)
    row_count = max([1, *(tensor.shape[1] for tensor in per_row)])
    if batch_size * row_count * elements_per_row <= 2 * CHUNK_ELEMENTS:
        return function(*inputs)

    rows_per_chunk = max(1, CHUNK_ELEMENTS // elements_per_row)
    clouds_per_chunk = max(1, rows_per_chunk // row_count)
    outputs = []
    for chunk in _split_or_broadcast(inputs, 0, batch_size, clouds_per_chunk):
        if row_count <= rows_per_chunk:
            outputs.append(function(*chunk))
            continue
        row_chunks = _split_or_broadcast(chunk[: len(per_row)], 1, row_count, rows_per_chunk)
        cloud_inputs = chunk[len(per_row) :]
        outputs.append(torch.cat([function(*rows, *cloud_inputs) for rows in row_chunks], dim=1))
    return torch.cat(outputs)
