"""Conversion of checkpoints that a network's authors saved with their own code.

Each family registers a checkpoint filter, which recognizes its checkpoints by one key and maps
them to constructor arguments and a state dict.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pointmend.errors import InputError
from pointmend.networks.registry import create_network

StateDict = dict[str, Tensor]
# Maps the authors' state dict to constructor arguments and a state dict of our network.
CheckpointFilter = Callable[[StateDict], tuple[dict[str, Any], StateDict]]
# Pairs of a regular expression and its replacement. None drops the matching keys.
RenameRules = Sequence[tuple[str, str | None]]

# ShapeNet-55's shapes fill the unit ball, and our batches hold them at half that size.
SHAPENET55_SCALE = 2.0


class _RegisteredFilter(NamedTuple):
    marker: str
    convert: CheckpointFilter


_FILTERS: dict[str, _RegisteredFilter] = {}


class _CheckedStateDict(StateDict):
    """A state dict that reports a missing key as an error in the checkpoint."""

    def __missing__(self, key: str) -> Tensor:
        raise InputError(f"the key {key} is missing")


def register_checkpoint_filter(
    name: str, marker: str
) -> Callable[[CheckpointFilter], CheckpointFilter]:
    """Register the function that converts the authors' checkpoints of a network.

    The function receives the state dict without the ``module.`` prefix, and returns constructor
    arguments and a state dict, whose tensors may keep trailing dimensions of size 1. Reading a
    missing key raises ``InputError``.

    Args:
        name: The registered name of the network.
        marker: A key that only this network's checkpoints have.

    Returns:
        A function decorator.
    """

    def register_filter(convert: CheckpointFilter) -> CheckpointFilter:
        _FILTERS[name] = _RegisteredFilter(marker, convert)
        return convert

    return register_filter


def renamed(weights: Mapping[str, Tensor], rules: RenameRules) -> StateDict:
    """Rename the keys of a state dict.

    Args:
        weights: The state dict. It is not modified.
        rules: Pairs of a regular expression and its replacement, or None to drop the matching
            keys. Every key passes through all rules, in order.

    Returns:
        The same tensors under their new keys.

    Raises:
        InputError: Two keys get the same name.
    """
    result = {}
    for key, tensor in weights.items():
        new_key = _rename_key(key, rules)
        if new_key is None:
            continue
        if new_key in result:
            raise InputError(f"two keys map to {new_key}")
        result[new_key] = tensor
    return result


def _rename_key(key: str, rules: RenameRules) -> str | None:
    """Apply ``rules`` to one key. Return None if a rule drops it."""
    for pattern, replacement in rules:
        if replacement is not None:
            key = re.sub(pattern, replacement, key)
        elif re.search(pattern, key):
            return None
    return key


def make_mlp_rules(
    pattern: str, replacement: str, layer_indices: Iterable[int], norm_indices: Iterable[int] = ()
) -> RenameRules:
    """Create the rules that map an ``nn.Sequential`` to a ``PointMLP``.

    Args:
        pattern: A regular expression for the name of the ``nn.Sequential``.
        replacement: The name of the ``PointMLP``.
        layer_indices: The indices of the linear layers in the ``nn.Sequential``.
        norm_indices: The indices of its normalization layers.

    Returns:
        One rule per layer and norm.
    """
    return [
        (rf"{pattern}\.{source_index}\.", f"{replacement}.{attribute}.{target_index}.")
        for attribute, indices in (("layers", layer_indices), ("norms", norm_indices))
        for target_index, source_index in enumerate(indices)
    ]


def get_tensor_size(weights: Mapping[str, Tensor], key: str, dim: int) -> int:
    """Read one dimension of a checkpoint's tensor.

    Args:
        weights: The authors' state dict.
        key: The key of the tensor.
        dim: A non-negative dimension.

    Returns:
        ``weights[key].shape[dim]``.

    Raises:
        InputError: The tensor has too few dimensions.
    """
    shape = tuple(weights[key].shape)
    if len(shape) <= dim:
        raise InputError(f"{key} has shape {shape}, expected at least {dim + 1} dimensions")
    return shape[dim]


def split_qkv(tensor: Tensor) -> dict[str, Tensor]:
    """Split the stacked projections of an attention layer.

    Args:
        tensor: A weight, ``(3 * C, C)``, or a bias, ``(3 * C,)``. ``convert_weights`` reports any
            other shape when it checks the parts.

    Returns:
        The three parts under the keys ``query``, ``key`` and ``value``.
    """
    parts = torch.atleast_1d(tensor).tensor_split(3)
    return dict(zip(("query", "key", "value"), parts, strict=True))


def convert_weights(weights: Mapping[str, Tensor]) -> tuple[nn.Module, StateDict]:
    """Recognize and convert a state dict that a network's authors saved.

    Args:
        weights: The authors' state dict, with or without the ``module.`` prefix.

    Returns:
        The matching network, still with random weights, and the state dict to load into it.

    Raises:
        InputError: No filter recognizes the keys, or they do not fit the recognized network.
    """
    author_weights = _CheckedStateDict(
        {key.removeprefix("module."): tensor for key, tensor in weights.items()}
    )
    for name, (marker, convert) in _FILTERS.items():
        if marker not in author_weights:
            continue
        try:
            arguments, converted = convert(author_weights)
            with torch.random.fork_rng(devices=[]):  # preserves the caller's random state
                network = create_network(name, **arguments)
            return network, _match_state_dict(converted, network.state_dict())
        except InputError as error:
            raise InputError(f"resembles the authors' {name}, but {error}") from error
    raise InputError(
        f"not a pointmend checkpoint, and its keys ({_summarize_keys(list(author_weights))}) are "
        f"not those of the authors' {', '.join(sorted(_FILTERS))}"
    )


def _match_state_dict(weights: StateDict, expected: Mapping[str, Tensor]) -> StateDict:
    """Check ``weights`` against the keys and shapes of ``expected``, and reshape them to those."""
    missing_keys = [key for key in expected if key not in weights]
    if missing_keys:
        raise InputError(f"has missing keys: {_summarize_keys(missing_keys)}")
    unexpected_keys = [key for key in weights if key not in expected]
    if unexpected_keys:
        raise InputError(f"has unexpected keys: {_summarize_keys(unexpected_keys)}")
    for key, expected_tensor in expected.items():
        shape = tuple(weights[key].shape)
        expected_shape = tuple(expected_tensor.shape)
        if _strip_trailing_ones(shape) != _strip_trailing_ones(expected_shape):
            raise InputError(f"{key} has shape {shape}, expected {expected_shape}")
    return {key: weights[key].reshape(tensor.shape) for key, tensor in expected.items()}


def _strip_trailing_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Drop the trailing dimensions of size 1, which pointwise convolutions have."""
    while shape and shape[-1] == 1:
        shape = shape[:-1]
    return shape


def _summarize_keys(keys: Sequence[str]) -> str:
    """Format the first of ``keys`` and the number of the others."""
    return keys[0] if len(keys) == 1 else f"{keys[0]} and {len(keys) - 1} more"
