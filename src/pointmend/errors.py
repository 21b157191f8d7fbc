"""Exceptions that the command line reports in one line, and argument checks that raise them."""

import math
from collections.abc import Collection
from numbers import Integral


class InputError(ValueError):
    """An invalid file, path or config value. The message names it and the cause."""


class MissingDataError(InputError):
    """Requested data that does not exist, as opposed to data that is corrupt."""


class DirectoryLockedError(InputError):
    """A directory that another job has locked."""


class DivergenceError(FloatingPointError):
    """Training that has diverged."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise ``InputError`` unless ``value`` is one of ``choices``.

    Args:
        name: Parameter name or config key, for the message.
        value: Value to check. It need not be hashable.
        choices: Allowed values.
    """
    if value not in tuple(choices):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, got {value!r}")


def check_integer(
    name: str, value: object, min_value: int = 1, max_value: float = math.inf
) -> None:
    """Raise ``InputError`` unless ``value`` is an integer within the bounds.

    Args:
        name: Parameter name or config key, for the message.
        value: Value to check. A ``bool`` is rejected.
        min_value: Inclusive lower bound.
        max_value: Inclusive upper bound.
    """
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not min_value <= int(value) <= max_value
    ):
        bounds = _format_bounds(min_value, max_value)
        raise InputError(f"{name} must be an integer {bounds}, got {value!r}")


def check_number(name: str, value: object, min_value: float, max_value: float = math.inf) -> None:
    """Raise ``InputError`` unless ``value`` is a finite number within the bounds.

    Args:
        name: Parameter name or config key, for the message.
        value: Value to check.
        min_value: Inclusive lower bound.
        max_value: Inclusive upper bound.
    """
    if (
        not isinstance(value, int | float)
        or not min_value <= value <= max_value
        or math.isinf(value)
    ):
        bounds = _format_bounds(min_value, max_value)
        raise InputError(f"{name} must be a number {bounds}, got {value!r}")


def _format_bounds(min_value: float, max_value: float) -> str:
    """Format an inclusive range for an error message."""
    if max_value == math.inf:
        return f"of at least {min_value}"
    return f"from {min_value} to {max_value}"
