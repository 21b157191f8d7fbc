"""The on-disk cache: HDF5 files that are built once and then read by any number of processes."""

import hashlib
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np
from filelock import BaseFileLock, FileLock
from platformdirs import user_cache_path

from pointmend.data.hdf5 import HDF5_ERRORS, HDF5Reader
from pointmend.errors import InputError
from pointmend.utils.files import atomic_path, open_hdf5_writer, remove_abandoned_files

FORMAT_VERSION = 2
_DIGEST_LENGTH = 16  # hexadecimal digits
_READ_BLOCK_BYTES = 1 << 20
_CHUNK_ROWS = 8192


class AppendArrays(Protocol):
    """The callback with which a build function appends ``arrays`` to the list ``name``."""

    def __call__(self, name: str, /, *arrays: np.ndarray) -> None: ...


def get_cache_directory() -> Path:
    """Return ``POINTMEND_CACHE``, or else the user's cache directory, as an absolute path."""
    return Path(os.environ.get("POINTMEND_CACHE") or user_cache_path("pointmend")).absolute()


def compute_digest(value: object) -> str:
    """Hash the ``repr`` of a value.

    Args:
        value: Any value with a deterministic ``repr``.

    Returns:
        The first 16 hexadecimal digits of the SHA-256 hash.
    """
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:_DIGEST_LENGTH]


def hash_file_metadata(paths: Iterable[str | Path]) -> str:
    """Hash the absolute paths, sizes and timestamps of files, without reading them.

    The status change time reveals a write that kept the size and restored the modification time.

    Args:
        paths: The files.

    Returns:
        A digest that changes when a file is written, touched or moved.
    """
    metadata = []
    for path in paths:
        # pathlib is much slower, and a split can have hundreds of thousands of files.
        absolute_path = os.path.abspath(path)  # noqa: PTH100
        status = os.stat(path)  # noqa: PTH116
        metadata.append((absolute_path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return compute_digest(metadata)


def compute_file_checksums(paths: Iterable[str | Path]) -> np.ndarray:
    """Compute the CRC-32 of each file.

    Args:
        paths: ``F`` files.

    Returns:
        The checksums, ``(F,)``, uint32.
    """
    checksums = []
    for path in paths:
        checksum = 0
        with Path(path).open("rb") as stream:
            while block := stream.read(_READ_BLOCK_BYTES):
                checksum = zlib.crc32(block, checksum)
        checksums.append(checksum)
    return np.array(checksums, np.uint32)


def hash_file_contents(paths: Sequence[str | Path]) -> str:
    """Hash the bytes of files. The result is cached until their metadata changes.

    Args:
        paths: The files.

    Returns:
        A digest that depends only on the contents and the order of the files.
    """

    def build_cache(append: AppendArrays) -> None:
        append("files", compute_file_checksums(paths))

    cache = CachedArrays("checksums", hash_file_metadata(paths), build_cache)
    return compute_digest(cache.read("files", 0).tolist())


def _compute_array_checksum(array: np.ndarray) -> int:
    """Sum the array's words. This runs on every read, and takes a tenth of the time of a CRC."""
    return int(array.view(f"u{min(array.itemsize, 4)}").sum(dtype=np.uint32))


def _write_cache(
    file: h5py.File, build: Callable[[AppendArrays], None], check_write_error: Callable[[], None]
) -> None:
    """Store each list as one dataset, with ``(start, stop, checksum)`` rows in ``index/<name>``."""
    index: dict[str, list[tuple[int, int, int]]] = defaultdict(list)

    def append_arrays(name: str, *arrays: np.ndarray) -> None:
        rows = np.concatenate(arrays)
        if name not in file:
            row_shape = rows.shape[1:]
            file.create_dataset(
                name,
                (0, *row_shape),
                rows.dtype,
                maxshape=(None, *row_shape),
                chunks=(_CHUNK_ROWS, *row_shape),
            )
        dataset = file[name]
        start = len(dataset)
        dataset.resize(start + len(rows), axis=0)
        dataset[start:] = rows
        check_write_error()
        for array in arrays:
            stop = start + len(array)
            checksum = _compute_array_checksum(np.ascontiguousarray(array, dataset.dtype))
            index[name].append((start, stop, checksum))
            start = stop

    build(append_arrays)
    for name, index_rows in index.items():
        file[f"index/{name}"] = np.array(index_rows, np.int64)
    file.attrs["format_version"] = FORMAT_VERSION


class CachedArrays:
    """Named lists of arrays in one cache file.

    The file is built once for each ``key``, even if several processes request it concurrently.

    Args:
        name: Name of the subdirectory of the cache directory.
        key: A value whose ``repr`` identifies the contents.
        build: Writes the contents through the callback that it receives. Called on a cache miss.
        remove_stale: Delete the files of this ``name`` with other keys, once no process reads them.

    Attributes:
        path: The cache file.
    """

    def __init__(
        self,
        name: str,
        key: object,
        build: Callable[[AppendArrays], None],
        remove_stale: bool = False,
    ) -> None:
        directory = get_cache_directory() / name
        directory.mkdir(parents=True, exist_ok=True)
        self.path = directory / f"{compute_digest((FORMAT_VERSION, key))}.h5"
        self._reader = HDF5Reader(self.path)
        self._lease = None
        # An existing cache needs no lock, so it can be in a read-only directory.
        if self._load_index() and not (remove_stale and os.access(directory, os.W_OK)):
            return
        with FileLock(directory / "lock"):
            if remove_stale:
                self._lease = self._acquire_lease()
                _remove_unleased_caches(directory)
            if not self._load_index():
                self._build_file(build)
                self._load_index()

    def _acquire_lease(self) -> BaseFileLock:
        """Mark the file as in use, with a lock that is released when this process ends."""
        lease = FileLock(self.path.with_name(f"{self.path.stem}.{os.urandom(6).hex()}.lease"))
        lease.acquire()
        return lease

    def _build_file(self, build: Callable[[AppendArrays], None]) -> None:
        """Write the cache file atomically."""
        remove_abandoned_files(self.path.parent)
        with (
            atomic_path(self.path) as temporary_path,
            temporary_path.open("w+b") as stream,
            open_hdf5_writer(stream) as (file, check_write_error),
        ):
            _write_cache(file, build, check_write_error)

    def _load_index(self) -> bool:
        """Load the index. Return False if the file is missing, or too corrupt to open."""
        with suppress(InputError, *HDF5_ERRORS), self._reader.open() as file:
            self._index = {name: rows[:] for name, rows in file["index"].items()}
            return file.attrs.get("format_version") == FORMAT_VERSION
        return False

    def read(self, name: str, index: int) -> np.ndarray:
        """Read one array and verify its checksum.

        Args:
            name: Name of the list.
            index: Index of the array in the list.

        Returns:
            The array, with the shape that it was appended with.

        Raises:
            InputError: If the file is corrupt. It is then deleted, so the next run rebuilds it.
        """
        start, stop, checksum = self._index[name][index]
        with suppress(InputError):
            array = self._reader.read(name, slice(start, stop))
            if _compute_array_checksum(array) == checksum:
                return array
        with suppress(OSError):
            self.path.unlink()
        raise InputError(f"{self.path}: this cache is corrupt or missing; run again to rebuild it")

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_lease": None}  # the worker's parent process holds the lease


def _remove_unleased_caches(directory: Path) -> None:
    """Delete expired leases, and then every cache file that has no lease."""
    for lease_path in directory.glob("*.lease"):
        with suppress(OSError):  # includes the timeout of a lock that is still held
            with FileLock(lease_path, timeout=0):
                pass
            lease_path.unlink()
    for cache_path in directory.glob("*.h5"):
        if not any(directory.glob(f"{cache_path.stem}.*.lease")):
            with suppress(OSError):
                cache_path.unlink()
