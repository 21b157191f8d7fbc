"""Dense operations on feature vectors: linear layers and covariance matrices."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from pointmend.ops.device_paths import uses_cpu_paths

# Below these sizes, the overhead of a convolution outweighs its speed.
_ONEDNN_MIN_ROWS = 64
_ONEDNN_MIN_OUT_FEATURES = 64
ONEDNN_MIN_MACS = 1 << 21
# On one thread, torch runs a 1 x 1 convolution of a smaller batch with MKL.
_ONEDNN_BATCH_SIZE = 16
_COVARIANCE_CHUNK_ROWS = 1024


def _is_mkl_slow() -> bool:
    """Detect an AMD CPU with AVX-512, on which MKL multiplies matrices slower than oneDNN does."""
    has_both_libraries = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    if not has_both_libraries or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    try:
        with Path("/proc/cpuinfo").open("rb") as file:
            return b"AuthenticAMD" in file.read(200)
    except OSError:  # not Linux
        return False


# Whether ``linear`` runs large float32 layers on a CPU as convolutions, which use oneDNN.
USE_ONEDNN = _is_mkl_slow()


def is_cpu_float32(*tensors: Tensor) -> bool:
    """Check whether an operation on some tensors runs in float32 on the CPU.

    Args:
        tensors: The operation's inputs.

    Returns:
        Whether all are float32 CPU tensors, and autocast is disabled.
    """
    are_float32 = all(
        uses_cpu_paths(tensor) and tensor.dtype == torch.float32 for tensor in tensors
    )
    return are_float32 and not torch.is_autocast_enabled("cpu")


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """Apply ``torch.nn.functional.linear``, optionally followed by a ReLU.

    On an AMD CPU with AVX-512, large float32 layers run through torch's oneDNN convolution.

    Args:
        rows: Feature vectors, ``(..., C)``.
        weight: ``(D, C)``.
        bias: ``(D,)``.
        relu: Whether to apply a ReLU to the output.

    Returns:
        ``(..., D)``.
    """
    if USE_ONEDNN and is_cpu_float32(rows, weight) and _is_large_layer(rows, weight):
        return _apply_as_convolution(rows, weight, bias, relu)
    output = functional.linear(rows, weight, bias)
    # Autograd would copy a view that is modified in place.
    return functional.relu(output, inplace=not output.requires_grad) if relu else output


def _is_large_layer(rows: Tensor, weight: Tensor) -> bool:
    """Check whether oneDNN pays off for ``rows``, ``(..., C)``, and ``weight``, ``(D, C)``."""
    row_count = rows.shape[:-1].numel()
    return (
        row_count >= _ONEDNN_MIN_ROWS
        and len(weight) >= _ONEDNN_MIN_OUT_FEATURES
        and row_count * weight.numel() >= ONEDNN_MIN_MACS
    )


def _apply_as_convolution(rows: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    """Compute ``linear`` as a channels-last 1 x 1 convolution whose pixels are the rows."""
    pixels = rows.flatten(0, -2)
    row_count = len(pixels)
    padding = -row_count % _ONEDNN_BATCH_SIZE
    if padding:
        pixels = functional.pad(pixels, (0, 0, 0, padding))
    images = pixels.contiguous().view(_ONEDNN_BATCH_SIZE, 1, -1, rows.shape[-1]).movedim(-1, 1)
    output = functional.conv2d(images, weight[:, :, None, None], bias)
    if relu:
        output = output.relu_()
    output = output.movedim(1, -1).flatten(0, 2)
    if padding:
        output = output[:row_count]
    return output.unflatten(0, rows.shape[:-1])


def compute_moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the mean and the covariance of feature vectors.

    The sum is taken in chunks. A single matrix multiplication would add the rows sequentially, and
    lose precision.

    Args:
        rows: ``(R, C)``.

    Returns:
        The mean, ``(C,)``, and the biased covariance, ``(C, C)``.
    """
    row_count = len(rows)
    mean = rows.mean(0)
    centered = rows - mean
    chunk_size = min(row_count, _COVARIANCE_CHUNK_ROWS)
    if row_count % chunk_size:
        centered = functional.pad(centered, (0, 0, 0, -row_count % chunk_size))
    chunks = centered.unflatten(0, (-1, chunk_size))
    return mean, (chunks.mT @ chunks).sum(0) / row_count
