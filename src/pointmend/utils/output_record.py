"""The hidden files that distinguish a command's outputs from a user's files."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from pointmend.errors import InputError

FILE_NAME = ".pointmend"


class OutputRecord:
    """The record of the outputs that pointmend wrote.

    A directory's file ``.pointmend`` has one line per output at any depth below it: the SHA-256
    digest of its relative path and its content.

    Args:
        directory: The output directory, whose file records all outputs below it. Any other output
            is recorded in its own directory.
    """

    def __init__(self, directory: Path | None = None) -> None:
        self.directory = None if directory is None else Path(os.path.realpath(directory))
        self._digests: dict[Path, set[str]] = {}  # by directory

    def is_recorded(self, path: Path, label: str = "") -> bool:
        """Check whether a file is an unchanged output.

        Args:
            path: Any path.
            label: As it was passed to ``add_output``.

        Returns:
            True if the file exists, and its directory or one above has recorded its content.
        """
        path = _resolve_directory(path)
        return path.is_file() and any(
            _compute_digest(path.relative_to(directory), path, label) in digests
            for directory, digests in self._iterate_digests(path)
        )

    def is_foreign(self, path: Path) -> bool:
        """Check whether writing a file would destroy a user's data.

        Args:
            path: Any path.

        Returns:
            True for a file that is neither an unchanged output nor empty, as ``mktemp``'s is.
        """
        path = _resolve_directory(path)
        return path.is_file() and path.stat().st_size > 0 and not self.is_recorded(path)

    def check_replaceable(self, path: Path) -> None:
        """Raise ``InputError`` if writing a file would destroy a user's data.

        Args:
            path: Any path.
        """
        if self.is_foreign(path):
            raise InputError(
                f"{path}: already exists, and is not an unchanged output of pointmend; "
                "move it, or add --overwrite"
            )

    def add_output(self, path: Path, content_path: Path, label: str = "") -> None:
        """Record an output, so that a later run may replace it.

        Pass this method to ``intercept_writes``. An output is then recorded before it appears, so
        a killed process leaves none unrecorded.

        Args:
            path: The output.
            content_path: The file that has its content.
            label: Distinguishes this entry from others for the same content.
        """
        path = _resolve_directory(path)
        directory = path.parent
        if self.directory and path.is_relative_to(self.directory):
            directory = self.directory
        digest = _compute_digest(path.relative_to(directory), content_path, label)
        digests = self._load_digests(directory)
        if digest not in digests:
            with (directory / FILE_NAME).open("a") as stream:
                stream.write(f"\n{digest}")  # newline first, in case the last line is truncated
            digests.add(digest)

    def _load_digests(self, directory: Path) -> set[str]:
        """Return the digests that one directory has recorded, and read them only once."""
        if directory not in self._digests:
            path = directory / FILE_NAME
            is_readable = path.is_file() and os.access(path, os.R_OK)
            text = path.read_text(errors="replace") if is_readable else ""
            self._digests[directory] = set(text.split())
        return self._digests[directory]

    def _iterate_digests(self, path: Path) -> Iterator[tuple[Path, set[str]]]:
        """Yield each directory above ``path`` that has a record, with its digests."""
        for directory in path.parents:
            digests = self._load_digests(directory)
            if digests:
                yield directory, digests


def _resolve_directory(path: Path) -> Path:
    """Resolve the links above ``path``. A write replaces a link at ``path``, not its target."""
    return Path(os.path.realpath(path.parent), path.name)


def _compute_digest(relative_path: Path, content_path: Path, label: str) -> str:
    """Hash a path, a label and the content of a file."""
    prefix = os.fsencode(f"{relative_path}\0{label}")
    with content_path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.sha256(prefix)).hexdigest()
