"""Atomic writes, HDF5 writes that survive a full disk, and errors that name their file."""

import csv
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from io import FileIO
from json import JSONDecodeError
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any, BinaryIO
from zipfile import BadZipFile

from filelock import FileLock

from pointmend.errors import InputError

if TYPE_CHECKING:
    import h5py

_TEMPORARY_NAME = re.compile(r"(\.[0-9a-f]{12}\.part)(\.lock)?")
_MAX_CAUSE_LENGTH = 360
# What the standard library and NumPy raise for unreadable or corrupt content.
_READ_ERRORS: tuple[type[Exception], ...] = (
    OSError,
    ValueError,
    EOFError,
    OverflowError,
    MemoryError,  # a corrupt size
    RecursionError,  # deeply nested JSON
    csv.Error,
    struct.error,
    zlib.error,
    BadZipFile,
)
# What NumPy raises besides, as it parses a corrupt NPY header as a Python literal.
NPY_HEADER_ERRORS = (SyntaxError, TokenError, TypeError)

_write_hook: ContextVar[Callable[[Path, Path], None] | None] = ContextVar("hook", default=None)


@contextmanager
def _lock_temporary_file(path: Path, timeout: float) -> Iterator[None]:
    """Hold the lock that marks ``path`` as in use, and delete the file afterwards.

    The operating system releases the lock if the process is killed.
    """
    lock_path = path.with_name(f"{path.name}.lock")
    lock = FileLock(lock_path, timeout=timeout)
    lock.acquire()
    try:
        yield
    finally:
        try:
            path.unlink(missing_ok=True)
        finally:
            lock.release()
            with suppress(OSError):
                lock_path.unlink()


def remove_abandoned_files(directory: Path) -> None:
    """Delete the temporary files that killed writers left behind.

    Args:
        directory: Directory to clean. Subdirectories are not searched.
    """
    with suppress(OSError):
        matches = map(_TEMPORARY_NAME.fullmatch, os.listdir(directory))  # noqa: PTH208
        for name in {match[1] for match in matches if match}:
            # A live writer's lock raises Timeout, which is an OSError.
            with suppress(OSError), _lock_temporary_file(directory / name, timeout=0):
                pass


# Listing a directory before each of its files is written would take quadratic time.
_remove_abandoned_files_once = lru_cache(maxsize=1024)(remove_abandoned_files)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Write a file atomically: it appears complete or not at all.

    Args:
        path: Destination. Missing parent directories are created.

    Yields:
        A temporary path to write to. If the block ends without an error, its file is flushed to
        disk and replaces ``path``.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_files_once(path.parent.absolute())
    temporary_path = path.with_name(f".{os.urandom(6).hex()}.part")
    try:
        with _lock_temporary_file(temporary_path, timeout=-1):
            yield temporary_path
            with temporary_path.open("r+b") as stream:  # Windows flushes only writable files
                os.fsync(stream)
            hook = _write_hook.get()
            if hook:
                hook(path, temporary_path)
            temporary_path.replace(path)
    except OSError as error:
        is_other_file = error.filename and temporary_path.name not in str(error.filename)
        if error.errno is None or is_other_file:
            raise
        # A full disk names no file, and the temporary name means nothing to the user.
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error


@contextmanager
def intercept_writes(hook: Callable[[Path, Path], None]) -> Iterator[None]:
    """Call a function before each ``atomic_path`` in the block replaces its destination.

    Args:
        hook: Takes the destination and the complete temporary file. If it raises, the destination
            stays as it is.
    """
    token = _write_hook.set(hook)
    try:
        yield
    finally:
        _write_hook.reset(token)


@contextmanager
def wrap_read_errors(path: Path, *error_types: type[Exception]) -> Iterator[None]:
    """Convert the errors of reading a file into an ``InputError`` that names the file.

    I/O errors, ``ValueError`` and the decoding errors of the standard library are converted. Any
    other exception indicates a bug, and propagates.

    Args:
        path: File that the block reads. It must exist and not be empty.
        error_types: Further exceptions that corrupt content can raise in the block.
    """
    if not path.is_file():
        raise InputError(f"{path}: {'is a directory' if path.is_dir() else 'no such file'}")
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty")
    converted_types = _READ_ERRORS + error_types
    try:
        yield
    except InputError:
        raise
    except converted_types as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        if isinstance(error, JSONDecodeError):
            cause = f"is not valid JSON: {cause}"
        if len(cause) > _MAX_CAUSE_LENGTH:  # it quotes the file; any advice is at the end
            cause = f"{cause[: _MAX_CAUSE_LENGTH // 2]} ... {cause[-_MAX_CAUSE_LENGTH // 2 :]}"
        raise InputError(f"{path}: {cause}") from error


class _DeferredErrorFile(FileIO):
    """A file that stores its first write error instead of raising it, and then discards writes."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        buffer = memoryview(data).cast("B")
        offset = 0
        try:
            while offset < len(buffer) and not self.error:
                offset += super().write(buffer[offset:])
        except OSError as error:
            self.error = error
        return len(buffer)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0

    def raise_deferred_error(self) -> None:
        """Raise the stored error, if there is one."""
        if self.error:
            raise self.error


@contextmanager
def open_hdf5_writer(stream: BinaryIO) -> Iterator[tuple["h5py.File", Callable[[], None]]]:
    """Open an HDF5 file for writing on a disk that may fill up.

    HDF5 crashes as it closes a file after a failed write, so the error is hidden from it and
    raised at the end of the block.

    Args:
        stream: Empty file, open for reading and writing.

    Yields:
        The HDF5 file, and a function that raises ``OSError`` if a write has failed so far.
    """
    import h5py  # slow to import

    with _DeferredErrorFile(stream.fileno(), "r+", closefd=False) as target:
        try:
            with h5py.File(target, "w") as file:
                yield file, target.raise_deferred_error
        finally:
            target.raise_deferred_error()
