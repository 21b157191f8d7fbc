"""Multilayer perceptrons that are shared by all points."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointmend import ops
from pointmend.networks.blocks.batch_norm import BatchNorm, normalise
from pointmend.networks.blocks.chunking import apply_in_chunks
from pointmend.networks.blocks.fusion import fusable, has_no_hooks
from pointmend.networks.blocks.linear import KaimingLinear, Linear, precisely
from pointmend.ops.device_paths import uses_cpu_paths

Activation = Literal["relu", "leaky", "gelu"]

LEAKY_RELU_SLOPE = 0.2


def _apply_activation(activation: Activation, features: Tensor, inplace: bool) -> Tensor:
    """Apply the named activation function. GELU has no in-place form."""
    if activation == "gelu":
        return functional.gelu(features)
    if activation == "leaky":
        return functional.leaky_relu(features, LEAKY_RELU_SLOPE, inplace)
    return features.relu_() if inplace else features.relu()


def _unsqueeze_to(tensor: Tensor, ndim: int) -> Tensor:
    """Prepend dimensions of size 1 until ``tensor`` has ``ndim``."""
    return tensor[(None,) * (ndim - tensor.ndim)]


def _align_inputs(inputs: Sequence[Tensor]) -> tuple[list[Tensor], list[int]]:
    """Return ``inputs`` with equal ``ndim``, and their broadcast shape without the channels."""
    ndim = max(tensor.ndim for tensor in inputs)
    aligned = [_unsqueeze_to(tensor, ndim) for tensor in inputs]
    # torch.broadcast_shapes would import sympy, which takes a third of a second.
    shape = [max(tensor.shape[dim] for tensor in aligned) for dim in range(ndim - 1)]
    return aligned, shape


def _apply_split_linear(
    inputs: Sequence[Tensor], weights: Sequence[Tensor], bias: Tensor
) -> Tensor:
    """Compute a linear layer on the concatenation of ``inputs`` as a sum of one term per input.

    Each input is multiplied at its own size, so a global feature, ``(B, 1, C)``, costs one row
    and not one row per point.
    """
    sums_by_shape: dict[tuple[int, ...], Tensor] = {}
    for features, weight in zip(inputs, weights, strict=True):
        term = ops.linear(features, weight)
        shape = tuple(features.shape[1:-1])  # without the batch size, which may be symbolic
        sums_by_shape[shape] = sums_by_shape[shape] + term if shape in sums_by_shape else term
    # Smallest first, so that only the last addition has the full size.
    output = bias
    for term in sorted(sums_by_shape.values(), key=lambda term: term.shape[1:].numel()):
        output = term + output.to(term.dtype)
    return output


class PointMLP(nn.Module):
    """A shared MLP: linear layers on the last dimension, each followed by a norm and a ReLU.

    It accepts several inputs in place of their concatenation, and can fuse its last layer with
    max pooling.

    Args:
        widths: The input channels, followed by the output channels of each layer.
        output: ``"relu"`` ends with a norm and a ReLU, and ``"linear"`` with the last layer.
            ``"precise"`` is ``"linear"`` with the last layer outside autocast, for coordinates.
        norm: Builds a normalization layer from a channel count.
        activation: The activation between layers. ``"leaky"`` is a leaky ReLU of slope 0.2.
    """

    layer_class = Linear

    def __init__(
        self,
        widths: Sequence[int],
        output: Literal["relu", "linear", "precise"] = "relu",
        norm: Callable[[int], nn.Module] = nn.Identity,
        activation: Activation = "relu",
    ) -> None:
        super().__init__()
        hidden_widths = widths[1:-1]
        self.output = output
        self.activations: list[Activation] = [activation] * len(hidden_widths) + ["relu"]
        self.max_hidden_width = max(hidden_widths, default=0)
        self.layers = nn.ModuleList(
            self.layer_class(in_width, out_width) for in_width, out_width in pairwise(widths)
        )
        normalized_widths = widths[1:] if output == "relu" else hidden_widths
        self.norms = nn.ModuleList(norm(width) for width in normalized_widths)

    @property
    def allows_fusion(self) -> bool:
        """Whether a parent block may call this MLP on chunks of its rows."""
        return fusable(self.layer_class, *self.layers) and fusable(nn.Identity, *self.norms)

    def get_layer(self, index: int) -> Linear:
        """Return a linear layer, with its static type.

        Args:
            index: An index into ``layers``. It may be negative.

        Returns:
            ``self.layers[index]``.
        """
        return cast(Linear, self.layers[index])

    def forward(self, *inputs: Tensor) -> Tensor:
        """Apply the MLP to the concatenation of ``inputs``, without building it.

        Args:
            *inputs: Tensors ``(B, S, ..., C_i)`` whose leading dimensions broadcast and whose
                channels sum to ``widths[0]``. Pass a global feature as ``(B, 1, C_i)``.

        Returns:
            ``(B, S, ..., widths[-1])``.
        """
        if fusable(self.layer_class, *self.layers):
            return self._forward_fused(inputs, max_pool=False)
        return self._forward_unfused(inputs)

    def max_pooled(self, *inputs: Tensor) -> Tensor:
        """Compute ``self(*inputs).amax(-2)`` without storing the output of the last layer.

        Args:
            *inputs: As for ``forward``, broadcast to ``(B, ..., N, C_i)``.

        Returns:
            The maximum over the N points, ``(B, ..., widths[-1])``.
        """
        # One layer cannot be both split by input and fused with the pooling.
        last_layer_is_split = len(inputs) > 1 and len(self.layers) == 1
        if last_layer_is_split or not (
            has_no_hooks(self) and fusable(self.layer_class, *self.layers)
        ):
            return self(*inputs).amax(-2)
        return self._forward_fused(inputs, max_pool=True)

    def _apply_linear(self, index: int, features: Tensor) -> Tensor:
        """Call layer ``index``, outside autocast if it is a ``"precise"`` output layer."""
        if self.output == "precise" and index == len(self.layers) - 1:
            return precisely(self.layers[index], features)
        return self.layers[index](features)

    def _forward_unfused(self, inputs: Sequence[Tensor]) -> Tensor:
        """Build the concatenation and call every layer as a module."""
        inputs, shape = _align_inputs(inputs)
        features = torch.cat([tensor.expand(*shape, -1) for tensor in inputs], dim=-1)
        for index in range(len(self.layers)):
            features = self._apply_linear(index, features)
            if index < len(self.norms):
                features = normalise(self.norms[index], features)
                features = _apply_activation(self.activations[index], features, inplace=False)
        return features

    def _forward_fused(self, inputs: Sequence[Tensor], max_pool: bool) -> Tensor:
        """Run with a split first layer, in-place activations and, on a CPU, in chunks."""
        inputs, shape = _align_inputs(inputs)
        stop = len(self.layers) - 1 if max_pool else len(self.layers)
        split_weights: Sequence[Tensor] = []
        if len(inputs) > 1:
            inputs, split_weights, bias = self._split_first_layer(inputs, shape)
            inputs = [*inputs, bias]

        def run_chunk(*chunk: Tensor) -> Tensor:
            if split_weights:
                features = _apply_split_linear(chunk[:-1], split_weights, bias=chunk[-1])
                features = self._apply_norm_and_activation(0, features)
                features = self._apply_layers(features, 1, stop)
            else:
                features = self._apply_layers(chunk[0], 0, stop)
            return self._apply_last_layer_and_pool(features) if max_pool else features

        # A normalization layer needs all rows at once.
        if len(shape) < 2 or not fusable(nn.Identity, *self.norms):
            return run_chunk(*inputs)
        if max_pool and len(shape) == 2:  # the pooling spans all rows of a cloud
            elements_per_cloud = self.max_hidden_width * shape[1]
            return apply_in_chunks(run_chunk, elements_per_cloud, [], inputs)
        elements_per_row = self.max_hidden_width * math.prod(shape[2:])
        return apply_in_chunks(run_chunk, elements_per_row, inputs)

    def _split_first_layer(
        self, inputs: Sequence[Tensor], shape: Sequence[int]
    ) -> tuple[list[Tensor], list[Tensor], Tensor]:
        """Return the per-row inputs, their slices of the first weight, and a per-cloud bias.

        The inputs that all rows of a cloud share are folded into the bias, once for all chunks.
        """
        layer = self.get_layer(0)
        weights = layer.weight.split([tensor.shape[-1] for tensor in inputs], dim=1)
        shared = [index for index, tensor in enumerate(inputs) if tensor.shape[1] < shape[1]]
        per_row = [index for index in range(len(inputs)) if index not in shared]
        bias = _apply_split_linear(
            [inputs[index] for index in shared], [weights[index] for index in shared], layer.bias
        )
        return (
            [inputs[index] for index in per_row],
            [weights[index] for index in per_row],
            _unsqueeze_to(bias, len(shape) + 1),
        )

    def _apply_norm_and_activation(self, index: int, features: Tensor) -> Tensor:
        """Apply what follows layer ``index`` in the fused path. May overwrite ``features``."""
        if index == len(self.norms):
            return features
        norm = self.norms[index]
        activation = self.activations[index]
        if fusable(nn.Identity, norm):
            return _apply_activation(activation, features, inplace=True)
        features = normalise(norm, features)
        return _apply_activation(activation, features, inplace=fusable(BatchNorm, norm))

    def _apply_layers(self, features: Tensor, start: int, stop: int) -> Tensor:
        """Apply layers ``start`` to ``stop - 1`` with their norms and activations."""
        # A linear layer returns a view for inputs of more than two dimensions, and an in-place
        # ReLU on a view makes autograd copy it. So the leading dimensions are flattened.
        leading_shape = features.shape[:-1]
        features = features.flatten(0, -2)
        for index in range(start, stop):
            features = self._apply_linear(index, features)
            features = self._apply_norm_and_activation(index, features)
        return features.unflatten(0, leading_shape)

    def _apply_last_layer_and_pool(self, features: Tensor) -> Tensor:
        """Map ``(..., N, C)`` through the last layer and max pooling to ``(..., widths[-1])``.

        The bias and the ReLU commute with the maximum, so they are applied after it, and the
        backward pass visits only the argmax rows. A batch norm is folded in on a CPU only.
        """
        layer = self.get_layer(-1)
        norm = self.norms[-1] if self.output == "relu" else None
        weight: Tensor
        bias: Tensor
        if norm is None or fusable(nn.Identity, norm):
            weight = layer.weight
            bias = layer.bias
        elif uses_cpu_paths(features) and isinstance(norm, BatchNorm) and fusable(BatchNorm, norm):
            weight, bias = norm.folded_into(layer, features)
        else:
            layer_count = len(self.layers)
            return self._apply_layers(features, layer_count - 1, layer_count).amax(-2)
        pooled = ops.max_pooled_linear(features, weight)
        pooled = pooled + bias.to(pooled.dtype)
        return pooled.relu_() if self.output == "relu" else pooled


class KaimingMLP(PointMLP):
    """A ``PointMLP`` of ``KaimingLinear`` layers, which have torch's default initialization."""

    layer_class = KaimingLinear
