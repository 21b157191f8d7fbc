"""Linear layers, and their evaluation outside autocast."""

from torch import Tensor, nn
from torch.nn import functional

from pointmend import ops
from pointmend.utils.precision import disable_autocast, promote_to_float32


class Linear(nn.Linear):
    """An ``nn.Linear`` with Xavier-uniform weights and zero biases, which blocks can fuse."""

    def forward(self, features: Tensor) -> Tensor:
        """Apply the layer.

        Args:
            features: ``(..., in_features)``.

        Returns:
            ``(..., out_features)``.
        """
        return ops.linear(features, self.weight, self.bias)

    @property
    def allows_fusion(self) -> bool:
        """Whether the layer has a bias, which the fused paths require."""
        return self.bias is not None

    def reset_parameters(self) -> None:
        """Initialize the weight with Xavier-uniform values and the bias with zeros."""
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)


class KaimingLinear(Linear):
    """A ``Linear`` with the default initialization of ``nn.Linear``, which is Kaiming-uniform."""

    def reset_parameters(self) -> None:
        """Initialize the parameters as ``nn.Linear`` does."""
        nn.Linear.reset_parameters(self)


def precisely(layer: nn.Module, features: Tensor) -> Tensor:
    """Call a layer with autocast disabled.

    Use it for layers that read or write coordinates, which need more than the 8 significant bits
    of bfloat16.

    Args:
        layer: Any module with one input.
        features: The input, ``(..., C)``. It is cast to the dtype of the layer's parameters, or
            to at least float32 if the layer has none.

    Returns:
        The output of ``layer``.
    """
    dtypes = [parameter.dtype for parameter in layer.parameters() if parameter.is_floating_point()]
    with disable_autocast(features.device):
        return layer(features.to(dtypes[0]) if dtypes else promote_to_float32(features))


def linear_without_autocast(features: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Apply a slice of a layer's weight with autocast disabled, for a fused path.

    Args:
        features: ``(..., C_in)``. It is cast to the dtype of ``weight``.
        weight: ``(C_out, C_in)``.
        bias: ``(C_out,)``, or None.

    Returns:
        ``(..., C_out)``.
    """
    with disable_autocast(features.device):
        return functional.linear(features.to(weight.dtype), weight, bias)
