"""Floating-point precision: dtype promotion, autocast and TF32."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor


def promote_to_float32(values: Tensor) -> Tensor:
    """Convert a tensor to float32, unless it is float64.

    Args:
        values: A tensor of any shape and dtype.

    Returns:
        A float32 or float64 tensor of the same shape.
    """
    return values if values.dtype == torch.float64 else values.float()


def supports_bfloat16(device_type: str) -> bool:
    """Check for native bfloat16 instructions. Emulated bfloat16 is slower than float32.

    Args:
        device_type: A ``torch.device.type``, such as ``"cuda"``.

    Returns:
        Whether the device computes in bfloat16 without emulation.
    """
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def supports_autocast(device_type: str) -> bool:
    """Check whether ``torch.autocast`` accepts a device type.

    Args:
        device_type: A ``torch.device.type``, such as ``"cuda"``.

    Returns:
        Whether autocast is available.
    """
    # torch 2.11 cannot compile is_autocast_available, so the common devices skip the call.
    return device_type in ("cpu", "cuda") or torch.amp.is_autocast_available(device_type)


def disable_autocast(device: torch.device) -> AbstractContextManager[object]:
    """Disable autocast within a ``with`` block.

    Args:
        device: Any device, including one that has no autocast.

    Returns:
        A context manager.
    """
    if supports_autocast(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


@contextmanager
def disable_tf32(device: torch.device) -> Iterator[None]:
    """Compute in full float32 within a ``with`` block, by disabling both TF32 and autocast.

    TF32 has 10 bits of mantissa, and is the default for convolutions on CUDA.

    Args:
        device: The device whose autocast is disabled. The TF32 flags are global.
    """
    with set_tf32(False), disable_autocast(device):
        yield


@contextmanager
def set_tf32(enabled: bool) -> Iterator[None]:
    """Allow or forbid TF32 in matrix multiplications and convolutions, within a ``with`` block.

    torch has two sets of flags, ``allow_tf32`` and ``fp32_precision``, and reading the first raises
    while they disagree. So both are set, and both are restored.

    Args:
        enabled: Whether TF32 is allowed.
    """
    backends: Any = torch.backends
    cudnn = backends.cudnn
    operators = (backends.cuda.matmul, backends.mkldnn.matmul, cudnn.conv, cudnn.rnn)
    precisions = [operator.fp32_precision for operator in operators]
    matmul_precision = _read_flag(torch.get_float32_matmul_precision, "highest")
    cudnn_allows_tf32 = _read_flag(lambda: cudnn.allow_tf32, True)
    try:
        torch.set_float32_matmul_precision("high" if enabled else "highest")
        cudnn.allow_tf32 = enabled
        for operator in (cudnn.conv, cudnn.rnn):
            operator.fp32_precision = "tf32" if enabled else "ieee"
        yield
    finally:
        torch.set_float32_matmul_precision(matmul_precision)
        cudnn.allow_tf32 = cudnn_allows_tf32
        for operator, precision in zip(operators, precisions, strict=True):
            operator.fp32_precision = precision


def _read_flag(getter: Callable[[], Any], default: object) -> Any:
    """Read one of torch's older TF32 flags."""
    try:
        return getter()
    except RuntimeError:  # the program uses fp32_precision, so this flag still has its default
        return default
