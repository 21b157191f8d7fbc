"""Selection between the code paths that suit a CPU and those that suit an accelerator.

The CPU paths save arithmetic and memory traffic, with chunks, custom kernels and more operator
calls. An accelerator is limited by launches instead. Its paths use torch's own operators, which
Inductor can fuse and a CUDA graph can capture.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

# If False, a CPU runs the accelerator paths.
CPU_PATHS_ENABLED = True


def uses_cpu_paths(tensor: Tensor) -> bool:
    """Check whether operations on a tensor take the code paths that suit a CPU.

    Args:
        tensor: An input of the operation, of any shape.

    Returns:
        True for a CPU tensor, unless ``CPU_PATHS_ENABLED`` is False.
    """
    return CPU_PATHS_ENABLED and tensor.is_cpu


@contextmanager
def disable_cpu_paths() -> Iterator[None]:
    """Take the accelerator paths on every device and in every thread, within a ``with`` block."""
    global CPU_PATHS_ENABLED
    previous = CPU_PATHS_ENABLED
    CPU_PATHS_ENABLED = False
    try:
        yield
    finally:
        CPU_PATHS_ENABLED = previous
