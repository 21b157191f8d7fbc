"""The option ``--up``, whose value may start with a minus sign."""

import argparse
from typing import Any

from pointmend.errors import InputError

_POSITIVE_AXES = ("x", "y", "z")
_NEGATIVE_AXES = ("-x", "-y", "-z")
_MISSING_VALUE = object()  # ``--up`` was given, and no value has followed yet


class _NegativeAxisAction(argparse.Action):
    """argparse reads ``--up -y`` as two options, so ``-y`` is an option that follows ``--up``."""

    def __call__(self, parser: Any, options: Any, values: Any, name: str | None = None) -> None:
        if options.up is not _MISSING_VALUE:
            parser.error(f"{name} must follow --up")
        options.up = name


def add_up_argument(parser: argparse.ArgumentParser, help_text: str, *extra_choices: str) -> None:
    """Add ``--up`` to a parser. Read its value with ``get_up_axis``.

    Args:
        parser: The parser of a command.
        help_text: The option's description.
        *extra_choices: Values to accept besides the six signed axes.
    """
    choices = (*extra_choices, *_POSITIVE_AXES, *_NEGATIVE_AXES)
    parser.add_argument("--up", nargs="?", const=_MISSING_VALUE, choices=choices, help=help_text)
    parser.add_argument(
        *_NEGATIVE_AXES, dest="up", nargs=0, action=_NegativeAxisAction, help=argparse.SUPPRESS
    )


def get_up_axis(options: argparse.Namespace) -> str | None:
    """Read the value of ``--up``.

    Args:
        options: The parsed arguments.

    Returns:
        The value, or None if the option was not given.
    """
    if options.up is _MISSING_VALUE:
        raise InputError(f"--up needs one of {', '.join(_POSITIVE_AXES + _NEGATIVE_AXES)}")
    return options.up
