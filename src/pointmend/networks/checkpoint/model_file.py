"""The contents of a model file, and the construction of its network."""

import hashlib
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pointmend.errors import InputError
from pointmend.migrations import predates_registered_names
from pointmend.networks import registry
from pointmend.networks.checkpoint.description import restore_trained_attributes
from pointmend.utils.error_context import prefix_input_errors
from pointmend.utils.serialization import deserialize_value, is_built_in

_DIGEST_LENGTH = 16
_MAX_CAUSE_WORD_COUNT = 40  # load_state_dict lists every key that differs
# What a constructor raises for stored arguments that it does not accept.
_ARGUMENT_ERRORS = (TypeError, ValueError, LookupError, RuntimeError)


def _iterate_weight_bytes(weights: Mapping[str, Tensor]) -> Iterator[memoryview]:
    """Yield the bytes of each tensor, in the order of their names."""
    for name in sorted(weights):
        yield weights[name].reshape(-1).view(torch.uint8).numpy().data


def compute_checksum(weights: Mapping[str, Tensor]) -> int:
    """Compute the checksum that an exported model stores.

    Args:
        weights: A state dict on the CPU.

    Returns:
        The CRC-32 of the tensors' bytes, in the order of their names.
    """
    checksum = 0
    for data in _iterate_weight_bytes(weights):
        checksum = zlib.crc32(data, checksum)
    return checksum


@contextmanager
def _report_mismatch(subject: str, *error_types: type[Exception]) -> Iterator[None]:
    """Report ``error_types`` as a mismatch between the file's ``subject`` and the network."""
    try:
        yield
    except InputError:
        raise
    except error_types as error:
        cause = " ".join(str(error).split()[:_MAX_CAUSE_WORD_COUNT])
        raise InputError(f"its {subject} do not fit the network: {cause}") from error


class ModelFile(NamedTuple):
    """The contents of a model file of any format.

    Attributes:
        path: The file.
        description: The result of ``describe_network``, and what training or export added to it.
        weights: The network's state dict.
        checkpoint: All of Lightning's entries. It is empty for an exported model.
    """

    path: Path
    description: dict[str, Any]
    weights: dict[str, Tensor]
    checkpoint: dict[str, Any]

    def get_network_class(self) -> type[nn.Module]:
        """Look up the network's class in the registry.

        Returns:
            The class.

        Raises:
            InputError: If the class is not registered.
        """
        with prefix_input_errors(self.path):
            if self.description.get("name"):
                return registry.get_network_class(self.description["name"])
            may_be_built_in = predates_registered_names(self.description)
            return registry.find_network_class(self.description["network"], may_be_built_in)

    def matches_class(self, network_class: type) -> bool:
        """Test whether the file's network has a class, as far as the stored names can tell.

        Args:
            network_class: The class, which need not be registered.

        Returns:
            True if the registered names match for a built-in class, or else the class names.
        """
        if is_built_in(network_class) and not predates_registered_names(self.description):
            is_registered = self.description["name"] in registry.list_models()
            return is_registered and self.get_network_class() is network_class
        return network_class.__name__ == self.description["network"]

    def build_network[Module: nn.Module](
        self, network_class: type[Module], /, **overrides: Any
    ) -> Module:
        """Construct the network and load its weights. The global random state is unchanged.

        Args:
            network_class: The class to construct.
            **overrides: Constructor arguments that replace the stored ones.

        Returns:
            The network, on the CPU.
        """
        with prefix_input_errors(self.path):
            arguments = self.description["arguments"]
            if arguments is None:
                raise InputError("its network was not registered, so its arguments are unknown")
            with (
                torch.random.fork_rng(devices=[]),
                _report_mismatch("arguments", *_ARGUMENT_ERRORS),
            ):
                network = network_class(**deserialize_value(arguments) | overrides)
        # The network may have been trained with a DataModule's size, which is no argument of it.
        input_points = overrides.get("input_points") or self.description.get("input_points")
        if input_points:
            vars(network)["input_points"] = input_points
        return self.load_weights(network)

    def load_weights[Module: nn.Module](self, network: Module) -> Module:
        """Load the file's weights into a network.

        Args:
            network: A network with the same parameters and buffers.

        Returns:
            ``network``.
        """
        with prefix_input_errors(self.path), _report_mismatch("weights", RuntimeError):
            network.load_state_dict(self.weights)
        restore_trained_attributes(network, self.description)
        return network

    def compute_digest(self) -> str:
        """Hash the network's arguments and weights.

        Returns:
            16 hexadecimal digits, which are equal for a checkpoint and its export.
        """
        digest = hashlib.sha256(ascii(self.description["arguments"]).encode())
        for data in _iterate_weight_bytes(self.weights):
            digest.update(data)
        return digest.hexdigest()[:_DIGEST_LENGTH]
