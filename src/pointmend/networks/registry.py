"""The registry of the names under which model files store networks."""

from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, NamedTuple, TypeVar

from torch import nn

from pointmend.errors import InputError
from pointmend.utils.serialization import get_class_name, is_built_in, record_arguments

ENTRY_POINT_GROUP = "pointmend.networks"
NetworkClass = TypeVar("NetworkClass", bound=type[nn.Module])


class _RegistryEntry(NamedTuple):
    network_class: type[nn.Module]
    preset: dict[str, Any]


_REGISTRY: dict[str, _RegistryEntry] = {}


def register_network(name: str, **preset: Any) -> Callable[[NetworkClass], NetworkClass]:
    """Register a network class, so that its model files load without the class being passed.

    Args:
        name: The name that model files store and ``create_network`` accepts.
        **preset: The constructor arguments that this name implies, for a class with several names.

    Returns:
        A class decorator. It raises ``InputError`` if another class has that name.
    """
    if not isinstance(name, str):
        raise TypeError(
            f'name must be a string, as in @register_network("my_network"), got {name!r}'
        )

    def register_class(network_class: NetworkClass) -> NetworkClass:
        if name in _REGISTRY:
            # Compared by name, because a notebook redefines a class each time its cell runs.
            existing_name = get_class_name(_REGISTRY[name].network_class)
            if existing_name != get_class_name(network_class):
                raise InputError(
                    f"the network name {name!r} is taken by {existing_name}; choose another"
                )
        _REGISTRY[name] = _RegistryEntry(record_arguments(network_class), preset)
        return network_class

    return register_class


def list_models() -> list[str]:
    """List the names that ``create_network`` accepts.

    Returns:
        The sorted names of the built-in networks, of those that this process has registered, and
        of those that installed packages declare as entry points.
    """
    return sorted({*_REGISTRY, *entry_points(group=ENTRY_POINT_GROUP).names})


def create_network(name: str, **arguments: Any) -> nn.Module:
    """Create a network with random weights.

    Args:
        name: A name from ``list_models()``.
        **arguments: Constructor arguments. They override those that the name implies.

    Returns:
        The network, in training mode.

    Raises:
        InputError: ``name`` is not registered.
    """
    network_class = get_network_class(name)  # loading an entry point may register the name
    preset = _REGISTRY[name].preset if name in _REGISTRY else {}
    return network_class(**preset | arguments)


def get_registered_name(network_class: type, arguments: dict[str, Any]) -> str | None:
    """Choose the name under which to store a network.

    Args:
        network_class: Its exact class. The registration of a parent class does not count.
        arguments: Its constructor arguments.

    Returns:
        The first name of the class whose preset matches ``arguments``, or else its first name.
        None if the class is not registered.
    """
    class_name = get_class_name(network_class)
    presets = {
        name: entry.preset
        for name, entry in _REGISTRY.items()
        if get_class_name(entry.network_class) == class_name
    }
    for name, preset in presets.items():
        if preset.items() <= arguments.items():
            return name
    return next(iter(presets), None)


def get_network_class(name: str) -> type[nn.Module]:
    """Look up a network class by its registered name or entry point.

    Args:
        name: A name from ``list_models()``.

    Returns:
        The class.

    Raises:
        InputError: ``name`` is not registered.
    """
    if name in _REGISTRY:
        return _REGISTRY[name].network_class
    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        return entry_point.load()
    raise _make_unregistered_error(name)


def find_network_class(class_name: str, include_built_in: bool) -> type[nn.Module]:
    """Look up a network class by its ``__name__``, for a model file without a registered name.

    Args:
        class_name: The name of a registered class, or the name or attribute of an entry point.
        include_built_in: Whether pointmend's own classes may match.

    Returns:
        The class.

    Raises:
        InputError: No class matches.
    """
    for network_class, _ in _REGISTRY.values():
        is_allowed = include_built_in or not is_built_in(network_class)
        if is_allowed and network_class.__name__ == class_name:
            return network_class
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        if class_name in (entry_point.name, entry_point.attr):
            return entry_point.load()
    raise _make_unregistered_error(class_name)


def _make_unregistered_error(name: str) -> InputError:
    """Create the error for an unknown network name."""
    return InputError(
        f"the network {name!r} is not registered; decorate its class with "
        "@pointmend.register_network and import it, or list it in your package's entry point "
        f"group {ENTRY_POINT_GROUP!r}"
    )
