"""The peak memory of the tensors that a function allocates."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def _list_storages(values: Any) -> list[torch.UntypedStorage]:
    """List the storages of the tensors in a nested structure."""
    return [value.untyped_storage() for value in tree_leaves(values) if isinstance(value, Tensor)]


class _StorageTracker(TorchDispatchMode):
    """Sums the live storages that operators have created, as torch keeps no total on a CPU."""

    def __init__(self) -> None:
        super().__init__()
        self.live_bytes = 0
        self.peak_bytes = 0

    def _add_bytes(self, byte_count: int) -> None:
        self.live_bytes += byte_count
        self.peak_bytes = max(self.peak_bytes, self.live_bytes)

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = operator(*args, **kwargs or {})
        input_storages = _list_storages((args, kwargs))  # views and in-place results share one
        for storage in set(_list_storages(result)).difference(input_storages):
            self._add_bytes(storage.nbytes())
            weakref.finalize(storage, self._add_bytes, -storage.nbytes())
        return result


def measure_peak_memory(function: Callable[[], object], device: torch.device) -> int:
    """Call a function, and measure the largest amount of memory that its tensors held at once.

    Args:
        function: The function to call.
        device: Where it computes. Only on CUDA does the workspace inside an operator count.

    Returns:
        The bytes, without those that were allocated before the call.
    """
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        initial_bytes = torch.cuda.memory_allocated(device)
        function()
        return torch.cuda.max_memory_allocated(device) - initial_bytes
    tracker = _StorageTracker()
    with tracker:
        function()
    return tracker.peak_bytes
