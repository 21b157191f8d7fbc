"""The description of a network, which model files store beside its weights."""

from typing import Any

from torch import nn

from pointmend.errors import InputError
from pointmend.networks import registry
from pointmend.utils.serialization import (
    find_unserializable,
    get_constructor_arguments,
    serialize_value,
)

FORMAT_VERSION = 1
DESCRIPTION_KEY = "pointmend"
# Attributes that training may set on a network. A description has those that it has set.
_TRAINED_ATTRIBUTES = ("input_channels", "category_names")


def describe_network(network: nn.Module) -> dict[str, Any]:
    """Describe a network so that a model file can rebuild it.

    Args:
        network: Any module. The ``arguments`` of an unregistered plain module are None.

    Returns:
        The entry to store under ``DESCRIPTION_KEY``.
    """
    arguments = get_constructor_arguments(network)
    return {
        "format_version": FORMAT_VERSION,
        "network": type(network).__name__,
        "name": registry.get_registered_name(type(network), arguments or {}),
        "arguments": arguments,
        "input_points": getattr(network, "input_points", None),
        **{
            name: serialize_value(vars(network)[name], keep_tuples=False)
            for name in _TRAINED_ATTRIBUTES
            if name in vars(network)
        },
    }


def restore_trained_attributes(network: nn.Module, description: dict[str, Any]) -> None:
    """Give a network the channel count and the category names that its weights were trained with.

    Args:
        network: Changed in place.
        description: The result of ``describe_network``.
    """
    for name in description.keys() & _TRAINED_ATTRIBUTES:
        vars(network)[name] = description[name]


def check_storable(network: nn.Module) -> None:
    """Raise ``InputError`` if a model file could not store a constructor argument of a network.

    Args:
        network: Any module.
    """
    for name, value in (get_constructor_arguments(network) or {}).items():
        for type_name in find_unserializable(value):
            raise InputError(
                f"{type(network).__name__}: a checkpoint cannot store its argument {name} "
                f"({type_name}); pass numbers, text, tensors, lists or dicts, and build the rest "
                "in __init__"
            )
