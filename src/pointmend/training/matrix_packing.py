"""Packing matrices of many shapes into a few zero-padded batches."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class _Bucket(NamedTuple):
    """Matrices that are padded to one shape, with ``row_count <= column_count``."""

    row_count: int
    column_count: int
    matrix_indices: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.matrix_indices), self.row_count, self.column_count

    @property
    def cost(self) -> int:
        """The multiplications in one Newton-Schulz iteration."""
        matrix_count, row_count, column_count = self.shape
        return matrix_count * row_count**2 * (2 * column_count + row_count)

    def merge(self, other: "_Bucket") -> "_Bucket":
        return _Bucket(
            max(self.row_count, other.row_count),
            max(self.column_count, other.column_count),
            self.matrix_indices + other.matrix_indices,
        )


def _assign_buckets(shapes: Sequence[Sequence[int]], max_bucket_count: int) -> list[_Bucket]:
    """Start with a bucket for each shape, and merge the pairs whose padding costs least."""
    indices_by_shape: dict[tuple[int, int], list[int]] = {}
    for index, shape in enumerate(shapes):
        indices_by_shape.setdefault((min(shape), max(shape)), []).append(index)
    buckets = [_Bucket(*shape, tuple(indices)) for shape, indices in indices_by_shape.items()]
    while len(buckets) > max_bucket_count:
        first, second = min(
            itertools.combinations(buckets, 2),
            key=lambda pair: pair[0].merge(pair[1]).cost - pair[0].cost - pair[1].cost,
        )
        buckets = [bucket for bucket in buckets if bucket not in (first, second)]
        buckets.append(first.merge(second))
    return buckets


class MatrixPacking:
    """Converts between matrices and batches, with a number of kernels that is independent of both.

    A matrix with more rows than columns is transposed in its batch.

    Args:
        shapes: The shape, ``(R, C)``, of each matrix.
        max_batch_count: Matrices are padded with zeros until this many batches hold them all.
        device: The device of the matrices.
    """

    def __init__(
        self, shapes: Sequence[torch.Size], max_batch_count: int, device: torch.device
    ) -> None:
        self._shapes = list(shapes)
        self._sizes = [shape.numel() for shape in shapes]
        buckets = _assign_buckets(shapes, max_batch_count)
        self._batch_shapes = [torch.Size(bucket.shape) for bucket in buckets]
        self._batch_sizes = [shape.numel() for shape in self._batch_shapes]

        positions = torch.arange(sum(self._batch_sizes), dtype=torch.int32, device=device)
        positions_by_matrix = {}
        for bucket, batch in zip(buckets, self._split_batches(positions), strict=True):
            for index, padded in zip(bucket.matrix_indices, batch, strict=True):
                row_count, column_count = shapes[index]
                oriented = padded.mT if row_count > column_count else padded
                positions_by_matrix[index] = oriented[:row_count, :column_count].flatten()
        self._unpack_indices = torch.cat([positions_by_matrix[i] for i in range(len(shapes))])
        # Padding reads a zero that pack appends to the elements.
        element_count = sum(self._sizes)
        self._pack_indices = torch.full_like(positions, element_count)
        self._pack_indices[self._unpack_indices] = positions[:element_count]

    def _split_batches(self, elements: Tensor) -> list[Tensor]:
        parts = elements.split(self._batch_sizes)
        return [part.view(shape) for part, shape in zip(parts, self._batch_shapes, strict=True)]

    def pack(self, matrices: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
        """Copy matrices into batches.

        Args:
            matrices: One for each of ``shapes``.
            dtype: The dtype of the batches.

        Returns:
            The batches, each ``(K, R, C)`` with ``R <= C``.
        """
        elements = torch.cat([*(matrix.flatten() for matrix in matrices), matrices[0].new_zeros(1)])
        return self._split_batches(elements.to(dtype).index_select(0, self._pack_indices))

    def unpack(self, batches: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
        """Copy the matrices out of batches.

        Args:
            batches: With the shapes that ``pack`` returns.
            dtype: The dtype of the matrices.

        Returns:
            A contiguous matrix for each of ``shapes``.
        """
        padded = torch.cat([batch.flatten() for batch in batches])
        parts = padded.index_select(0, self._unpack_indices).to(dtype).split(self._sizes)
        return [part.view(shape) for part, shape in zip(parts, self._shapes, strict=True)]
