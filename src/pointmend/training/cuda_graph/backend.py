"""Streams, capture and replay. No other module of this package calls CUDA."""

import gc
from collections.abc import Callable

import torch


class CudaBackend:
    """Runs functions eagerly, or captures them, on one side stream.

    The default stream cannot be captured. cuBLAS workspaces and autograd's gradient accumulators
    belong to a stream, so the eager steps that create them use the stream of the capture.

    Args:
        device: A CUDA device.
    """

    device_type = "cuda"

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)

    def run[Result](self, function: Callable[[], Result]) -> Result:
        """Call a function eagerly, in order with the work on the current stream.

        Args:
            function: Launches kernels.

        Returns:
            The result of ``function``.
        """
        current_stream = torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(current_stream)
        with torch.cuda.stream(self._stream):
            result = function()
        current_stream.wait_stream(self._stream)
        return result

    def capture[Result](self, function: Callable[[], Result]) -> tuple[Callable[[], None], Result]:
        """Record the kernels of a function, without executing them.

        Args:
            function: Launches kernels, and has no host-device synchronization.

        Returns:
            A function that replays the kernels on the current stream, and the result of
            ``function``, whose tensors each replay overwrites.
        """
        gc.collect()  # destroying an unreachable graph during a capture would invalidate it
        graph = torch.cuda.CUDAGraph()
        # In the default mode, a DataLoader's thread that pins memory would invalidate the capture.
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            result = function()
        return graph.replay, result
