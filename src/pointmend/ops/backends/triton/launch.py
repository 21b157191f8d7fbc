"""Kernel launches, and the arguments that most kernels share."""

from typing import Any

import torch
from torch import Tensor

KERNEL_OPTIONS = {"enable_fp_fusion": False}  # FMA would round differently from the other backends


def launch_kernel(kernel: Any, program_count: int, *arguments: Any, **options: Any) -> None:
    """Launch ``program_count`` programs of ``kernel`` on the device of its first argument."""
    if program_count:
        with torch.cuda.device_of(arguments[0]):
            kernel[(program_count,)](*arguments, **KERNEL_OPTIONS, **options)


def resolve_lengths(points: Tensor, lengths: Tensor | None) -> Tensor:
    """Return the number of valid points in each cloud, ``(B,)``, as int32 on the device."""
    batch_size, point_count, _ = points.shape
    if lengths is None:
        return points.new_full((batch_size,), point_count, dtype=torch.int32)
    return lengths.to(points.device, non_blocking=True).clamp(1, point_count).int()
