"""Checking for the libraries of an optional extra, and silencing their logs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from pointmend.errors import InputError


def check_extra(extra: str, *module_names: str) -> None:
    """Raise ``InputError`` unless the libraries of an extra are installed.

    Args:
        extra: The extra's name, for the message.
        *module_names: The top-level modules that it provides.
    """
    for name in module_names:
        if find_spec(name) is None:
            raise InputError(f"needs {name}; install pointmend[{extra}]")


@contextmanager
def suppress_logged_warnings(logger_name: str) -> Iterator[None]:
    """Let only the errors of a library's logger through, within a ``with`` block.

    Args:
        logger_name: The logger. Its children inherit the level.
    """
    logger = logging.getLogger(logger_name)
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(previous_level)
