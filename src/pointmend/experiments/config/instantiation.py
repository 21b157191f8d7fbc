"""Building objects from the ``_target_`` nodes of a configuration."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import hydra
from hydra.errors import InstantiationException
from omegaconf import DictConfig, OmegaConf
from torch import nn

from pointmend.errors import InputError
from pointmend.networks import create_network, registry

# What a constructor raises for an invalid argument, such as a string, an empty list, a zero or a
# negative size.
_ARGUMENT_ERRORS = (TypeError, ValueError, IndexError, ZeroDivisionError, RuntimeError)


@contextmanager
def wrap_argument_errors(key: str, *error_types: type[Exception]) -> Iterator[None]:
    """Turn the errors that a constructor raises for invalid arguments into ``InputError``.

    Any other exception is a bug, and keeps its traceback.

    Args:
        key: The config key of the arguments. It starts the message.
        *error_types: Further exceptions by which this constructor rejects an argument.
    """
    argument_errors: tuple[type[Exception], ...] = (*_ARGUMENT_ERRORS, *error_types)
    try:
        yield
    except InstantiationException as error:
        raise InputError(f"{key}: {error.__cause__ or error}") from error
    except argument_errors as error:
        raise InputError(f"{key}: {error}") from error
    except AttributeError as error:
        # A plain config value was passed where the constructor expects an object.
        if isinstance(error.obj, int | float | str | list | dict):
            raise InputError(f"{key}: {error}") from error
        raise


def _call_hydra(node: Any, arguments: dict[str, Any]) -> Any:
    """Instantiate a plain container with Hydra."""
    # A whitelist would have to name each user's target, and the class of every module that it
    # returns. The user's YAML files and command line are trusted as their Python code is; values
    # from model files and run directories pass through `inheritance`, which drops any `_target_`.
    result = hydra.utils.instantiate(
        OmegaConf.create(node, flags={"allow_objects": True}),
        _execution_whitelist_=hydra.utils.UNSAFE_DISABLE_EXECUTION_CHECKS,
        _convert_="all",
        **arguments,
    )
    if isinstance(result, partial):  # Hydra's subclass cannot be pickled for another process
        return partial(result.func, *result.args, **result.keywords)
    return result


def _build_nested_partials(node: Any) -> Any:
    """Replace each ``_partial_`` node below ``node`` with a picklable ``functools.partial``."""

    def build_child(child: Any) -> Any:
        child = _build_nested_partials(child)
        is_partial = isinstance(child, dict) and child.get("_partial_")
        return _call_hydra(child, {}) if is_partial else child

    if isinstance(node, list):
        return [build_child(child) for child in node]
    if isinstance(node, dict) and node.get("_recursive_", True):
        return {key: build_child(child) for key, child in node.items()}
    return node


def instantiate(config: DictConfig, key: str, **arguments: Any) -> Any:
    """Build the object that a node of a configuration describes.

    Args:
        config: The configuration of a job.
        key: The dotted key of a node with a ``_target_``.
        **arguments: Replace the arguments of the node.

    Returns:
        The object, or None if the node is null or absent.

    Raises:
        InputError: The target is missing or rejects its arguments. The message names ``key``.
    """
    node = OmegaConf.select(config, key)
    if node is None:
        return None
    if not OmegaConf.is_config(node):
        raise InputError(f"{key} must be a mapping with a _target_, got {node!r}")
    return instantiate_node(key, OmegaConf.to_container(node, resolve=True), **arguments)


def instantiate_node(key: str, node: Any, /, **arguments: Any) -> Any:
    """Build the object that a plain container describes.

    Args:
        key: The dotted key of the node, for messages.
        node: A ``_target_`` with its arguments, without interpolations.
        **arguments: Replace the arguments of the node.

    Returns:
        The object.
    """
    with wrap_argument_errors(key):
        return _call_hydra(_build_nested_partials(node), arguments)


def get_model_class(config: DictConfig) -> type[nn.Module]:
    """Get the network class that ``config.model`` selects, without building the network.

    Args:
        config: The configuration of a job.

    Returns:
        The ``_target_``, or the registered class if the target is ``create_network``.
    """
    target = instantiate(config, "model", _partial_=True).func
    if target is create_network:
        return registry.get_network_class(config.model.name)
    return target
