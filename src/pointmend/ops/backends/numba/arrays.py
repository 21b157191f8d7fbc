"""Conversion of tensors to the arrays that kernels take."""

import numpy as np
from torch import Tensor


def to_array(tensor: Tensor) -> np.ndarray:
    """View a tensor as a C-contiguous array.

    Args:
        tensor: A CPU tensor. It is copied only if it is not contiguous.

    Returns:
        An array of the same shape and dtype.
    """
    return tensor.contiguous().numpy(force=True)
