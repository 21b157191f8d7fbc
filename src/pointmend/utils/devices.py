"""Checking a device that the user has named."""

import torch

from pointmend.errors import InputError


def check_device(device: str | torch.device) -> None:
    """Raise ``InputError`` unless a tensor can be created on a device and read back.

    Args:
        device: Such as ``"cpu"`` or ``"cuda:1"``.
    """
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:  # it depends on the device type
        first_line = str(error).strip().partition("\n")[0]
        cause = first_line.partition(". ")[0]
        raise InputError(f"the device {str(device)!r} cannot be used: {cause}") from error
