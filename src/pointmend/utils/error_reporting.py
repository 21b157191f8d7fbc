"""Printing an error that the user can correct, in one line."""

import os
import re
import sys

from pointmend.errors import DivergenceError, InputError

# An error in a data loader worker or a training process arrives as the text of its traceback.
_REMOTE_ERROR = re.compile(r"^pointmend\.errors\.\w+: (.*)\Z", re.MULTILINE)


def is_debug_enabled() -> bool:
    """Return whether ``POINTMEND_DEBUG`` asks for the traceback of every error."""
    return bool(os.environ.get("POINTMEND_DEBUG"))


def format_user_error(error: Exception) -> str | None:
    """Format an error that invalid input, the file system or a diverged run has caused.

    Args:
        error: Any exception.

    Returns:
        One line. None for any other exception, which is a bug.
    """
    match = _REMOTE_ERROR.search(str(error).strip())
    if match:
        return match[1]
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename2 or error.filename}: {error.strerror}"
    if isinstance(error, InputError | DivergenceError | OSError):
        return " ".join(line.strip() for line in str(error).splitlines())
    return None


def report_error(error: Exception, context: str = "") -> None:
    """Print a user error to stderr, and raise any other again with its traceback.

    Args:
        error: Any exception. With ``POINTMEND_DEBUG`` set, it is always raised again.
        context: Printed before the message.
    """
    message = format_user_error(error)
    if message is None or is_debug_enabled():
        raise error
    print(f"error: {context}{message}", file=sys.stderr)
