"""Serialization of constructor arguments to JSON values, from which a file can rebuild an object.

A value that JSON cannot represent becomes a dict with a tag as its key. An object is stored by
its class name, which is looked up among the classes passed to ``register_serializable``.
Deserialization never imports a module.
"""

import dataclasses
import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import torch

from pointmend.errors import InputError

_UNSERIALIZABLE_TAG = "__unstorable__"
_MAX_ELEMENT_COUNT = 1 << 20  # of a tensor or an array
_REAL_DTYPE_KINDS = "biuf"  # NumPy's bool, signed, unsigned and floating-point dtypes
# Holds the arguments on an instance, and marks an __init__ that records them.
_RECORD_ATTRIBUTE = "_recorded_arguments"

_SERIALIZABLE_CLASSES: dict[str, type] = {}


def get_class_name(cls: type) -> str:
    """Return the name under which files store a class.

    Args:
        cls: Any class.

    Returns:
        The top-level package and the qualified name, such as ``pointmend.PCN``. It stays valid
        when the class moves to another module.
    """
    return f"{cls.__module__.partition('.')[0]}.{cls.__qualname__}"


def is_built_in(cls: type) -> bool:
    """Check whether a class belongs to pointmend.

    Args:
        cls: Any class.

    Returns:
        True if pointmend defines it. A user's subclass does not count.
    """
    return get_class_name(cls).startswith("pointmend.")


def serialize_value(value: Any, keep_tuples: bool = True) -> Any:
    """Convert a value to JSON types, recursively.

    It never raises: an unsupported value becomes a placeholder that ``find_unserializable`` finds.

    Args:
        value: None, a number, string, path, tensor, array or registered object, or a sequence or
            mapping of those.
        keep_tuples: If False, tuples become lists.

    Returns:
        None, a bool, number or string, or nested lists and dicts of them.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping) and all(type(key) in (str, int) for key in value):
        return {key: serialize_value(item, keep_tuples) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        items = [serialize_value(item, keep_tuples) for item in value]
        return {"__tuple__": items} if keep_tuples and isinstance(value, tuple) else items
    if (
        isinstance(value, torch.Tensor)
        and value.numel() <= _MAX_ELEMENT_COUNT
        and not value.is_complex()
    ):
        return {"__tensor__": value.tolist(), "dtype": str(value.dtype).removeprefix("torch.")}
    if (
        isinstance(value, np.ndarray)
        and value.size <= _MAX_ELEMENT_COUNT
        and value.dtype.kind in _REAL_DTYPE_KINDS
    ):
        return {"__array__": value.tolist(), "dtype": value.dtype.name}
    if isinstance(value, PurePath):
        return {"__path__": str(value)}
    class_name = get_class_name(type(value))
    if class_name in _SERIALIZABLE_CLASSES:
        return {"__object__": class_name, "arguments": get_constructor_arguments(value)}
    return {_UNSERIALIZABLE_TAG: getattr(value, "__name__", type(value).__name__)}


def deserialize_value(serialized: Any) -> Any:
    """Invert ``serialize_value``.

    Args:
        serialized: A result of ``serialize_value``.

    Returns:
        The rebuilt value.

    Raises:
        InputError: It has a placeholder, or an object whose class is not registered.
    """
    match serialized:
        case {"__unstorable__": name}:
            raise InputError(f"{name} could not be serialized")
        case {"__object__": class_name, "arguments": arguments}:
            if class_name not in _SERIALIZABLE_CLASSES:
                raise InputError(f"{class_name} is not defined here")
            return _SERIALIZABLE_CLASSES[class_name](**deserialize_value(arguments))
        case {"__tuple__": items}:
            return tuple(deserialize_value(items))
        case {"__tensor__": values, "dtype": dtype}:
            # Not getattr: torch's module __getattr__ imports submodules.
            return torch.tensor(values, dtype=vars(torch)[dtype])
        case {"__array__": values, "dtype": dtype}:
            return np.array(values, dtype)
        case {"__path__": path}:
            return Path(path)
        case dict():
            return {key: deserialize_value(item) for key, item in serialized.items()}
        case list():
            return [deserialize_value(item) for item in serialized]
    return serialized


def find_unserializable(serialized: Any) -> Iterator[str]:
    """Find the values that ``serialize_value`` replaced by placeholders.

    Args:
        serialized: A result of ``serialize_value``.

    Yields:
        The name, or the class name, of each such value.
    """
    if isinstance(serialized, dict) and _UNSERIALIZABLE_TAG in serialized:
        yield serialized[_UNSERIALIZABLE_TAG]
    elif isinstance(serialized, dict | list):
        items = serialized.values() if isinstance(serialized, dict) else serialized
        for item in items:
            yield from find_unserializable(item)


def register_serializable[Class: type](cls: Class) -> Class:
    """Allow files to rebuild instances of a class. Use it as a class decorator.

    Args:
        cls: A dataclass, or a class that its constructor arguments describe completely.

    Returns:
        ``cls``.
    """
    _SERIALIZABLE_CLASSES[get_class_name(cls)] = cls
    return cls if dataclasses.is_dataclass(cls) else record_arguments(cls)


def record_arguments[Class: type](cls: Class) -> Class:
    """Wrap a constructor so that ``get_constructor_arguments`` works on the class's instances.

    Args:
        cls: The class to modify. Wrapping it again has no effect.

    Returns:
        ``cls``.
    """
    original_init = inspect.getattr_static(cls, "__init__")
    if hasattr(original_init, _RECORD_ATTRIBUTE):
        return cls
    signature = inspect.signature(original_init)

    @functools.wraps(original_init)
    def recording_init(self: Any, *args: Any, **kwargs: Any) -> None:
        try:
            bound = signature.bind(self, *args, **kwargs)
        except TypeError:
            return original_init(self, *args, **kwargs)  # Python's message names the class
        # Serialized before the call, which may modify the arguments. Stored after it, so that a
        # subclass's record replaces that of its parent.
        serialized = _serialize_arguments(self, _to_keyword_arguments(bound))
        original_init(self, *args, **kwargs)
        vars(self)[_RECORD_ATTRIBUTE] = serialized
        return None

    setattr(recording_init, _RECORD_ATTRIBUTE, True)
    cls.__init__ = recording_init  # type: ignore[misc]
    return cls


def get_constructor_arguments(instance: Any) -> dict[str, Any] | None:
    """Return the serialized constructor arguments of an object.

    Args:
        instance: A dataclass instance, or an instance of a class with ``record_arguments``.

    Returns:
        The arguments by name, defaults included. None for any other object.
    """
    recorded = vars(instance).get(_RECORD_ATTRIBUTE)
    if recorded is not None or not dataclasses.is_dataclass(instance):
        return recorded
    names = [field.name for field in dataclasses.fields(instance) if field.init]
    return _serialize_arguments(instance, {name: getattr(instance, name) for name in names})


def _to_keyword_arguments(bound: inspect.BoundArguments) -> dict[str, Any]:
    """Return the arguments of a constructor call by name, with defaults and without ``self``."""
    bound.apply_defaults()
    arguments = {}
    for name, value in list(bound.arguments.items())[1:]:
        parameter_kind = bound.signature.parameters[name].kind
        if parameter_kind is inspect.Parameter.VAR_KEYWORD:
            arguments.update(value)
        elif parameter_kind is not inspect.Parameter.VAR_POSITIONAL:
            arguments[name] = value
        elif value:
            arguments[name] = {_UNSERIALIZABLE_TAG: "a list of unnamed arguments"}
    return arguments


def _serialize_arguments(instance: object, arguments: dict[str, Any]) -> dict[str, Any]:
    """Serialize the constructor arguments of ``instance``."""
    # The built-in constructors accept any sequence, and lists are easier to read in a file.
    return serialize_value(arguments, keep_tuples=not is_built_in(type(instance)))
