"""Adding the name of a file to the errors that its contents cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pointmend.errors import InputError


@contextmanager
def prefix_input_errors(path: Path | str) -> Iterator[None]:
    """Name a file in any ``InputError`` that the block raises.

    Args:
        path: The file.
    """
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
