"""The point-wise splitting layer of SnowflakeNet (Xiang et al., ICCV 2021)."""

import torch
from torch import Tensor, nn

from pointmend import ops


class PointSplitting(nn.Module):
    """A layer that maps each feature to the features of several children.

    It equals a transposed 1D convolution whose stride is its kernel size: each child has its own
    weight, and all share the bias.

    Args:
        in_width: Input channels.
        out_width: Channels of each child.
        child_count: The number of children.
        bias: Whether to add a bias.
    """

    def __init__(self, in_width: int, out_width: int, child_count: int, bias: bool = True) -> None:
        super().__init__()
        self.child_count = child_count
        bound = (out_width * child_count) ** -0.5  # the default of nn.ConvTranspose1d
        weight = torch.empty(child_count * out_width, in_width).uniform_(-bound, bound)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.empty(out_width).uniform_(-bound, bound)) if bias else None

    def forward(self, features: Tensor) -> Tensor:
        """Split each feature.

        Args:
            features: ``(..., in_width)``.

        Returns:
            ``(..., child_count * out_width)``, child after child.
        """
        bias = None if self.bias is None else self.bias.repeat(self.child_count)
        return ops.linear(features, self.weight, bias)
