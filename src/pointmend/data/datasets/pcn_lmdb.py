"""PCN's original LMDB files, read without tensorpack."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import lmdb
import msgpack
import numpy as np
from tqdm import trange

from pointmend import io
from pointmend.data.cache import AppendArrays, CachedArrays, hash_file_contents, hash_file_metadata
from pointmend.data.categories import get_category_name
from pointmend.data.source import Shape, Source

_RECORD_MARKER = b"\x93"  # msgpack's marker of an array of three elements
_SCAN_FIELD = 1
_COMPLETE_FIELD = 2
_NAME_PREFIX_BYTES = 256  # the part of a record that is read to get its name
# What a corrupt database, or a record of another structure, raises besides ValueError.
_RECORD_ERRORS = (lmdb.Error, msgpack.UnpackException, LookupError, TypeError, AttributeError)


class _OpenDatabase(NamedTuple):
    """An LMDB handle. It is valid only in the process, and for the file version, that opened it."""

    owner: tuple[int, str]  # process id and file fingerprint
    environment: Any


# LMDB allows each process only one handle on a file.
_OPEN_DATABASES: dict[Path, _OpenDatabase] = {}


def _format_record_key(record_index: int) -> bytes:
    """Return the key under which tensorpack stores a record."""
    return b"%08d" % record_index


def _decode_cloud(fields: dict[bytes, Any]) -> np.ndarray:
    """Decode an array in msgpack-numpy's format to float32 points, ``(N, 3)``."""
    dtype = np.dtype(fields[b"type"].decode())
    if dtype.kind != "f":
        raise ValueError(f"a cloud must have a floating-point dtype, got {dtype}")
    return np.frombuffer(fields[b"data"], dtype).reshape(-1, 3).astype(np.float32)


def _read_record_name(transaction: Any, record_index: int) -> bytes:
    """Decode a record's name without reading its clouds."""
    record = transaction.get(_format_record_key(record_index)) or b""
    prefix = bytes(record[:_NAME_PREFIX_BYTES])
    if not prefix.startswith(_RECORD_MARKER):
        raise ValueError(
            f"record {record_index} is not msgpack. Copies written with pickle or pyarrow "
            "are not read, as they can run code; use another download of PCN"
        )
    unpacker = msgpack.Unpacker(raw=True)
    unpacker.feed(prefix.removeprefix(_RECORD_MARKER))
    return unpacker.unpack()


class LmdbSource(Source):
    """One split of PCN's original release.

    Each record is ``[name, scan, complete cloud]``. The name is ``<synset>_<id>``, optionally
    followed by ``_<view>``. Records with the same synset and id are the views of one shape.

    Args:
        path: The ``.lmdb`` file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._fingerprint = hash_file_metadata([path])
        with io.wrap_read_errors(path, *_RECORD_ERRORS):
            cache = CachedArrays("lmdb-names", self._fingerprint, self._build_name_cache)
            names = cache.read("names", 0).tobytes().decode().split("\n")
        record_indices = defaultdict(list)
        for record_index, name in enumerate(names):
            synset, _, remainder = name.partition("_")
            shape_id = remainder.partition("_")[0]
            record_indices[synset, shape_id].append(record_index)
        self.shapes = [
            Shape(get_category_name(synset), shape_id, len(indices))
            for (synset, shape_id), indices in record_indices.items()
        ]
        self._record_indices = np.concatenate(list(record_indices.values()))
        self._view_offsets = np.cumsum([0, *(shape.views for shape in self.shapes)])

    def _get_environment(self) -> Any:
        """Return this process's handle, reopening it after a fork or a change of the file."""
        owner = (os.getpid(), self._fingerprint)
        if self.path in _OPEN_DATABASES and _OPEN_DATABASES[self.path].owner != owner:
            _OPEN_DATABASES.pop(self.path).environment.close()
        if self.path not in _OPEN_DATABASES:
            environment = lmdb.open(
                str(self.path), subdir=False, readonly=True, lock=False, readahead=False
            )
            _OPEN_DATABASES[self.path] = _OpenDatabase(owner, environment)
        return _OPEN_DATABASES[self.path].environment

    def _build_name_cache(self, append: AppendArrays) -> None:
        """Store the names of all records, separated by newlines."""
        environment = self._get_environment()
        with environment.begin(buffers=True) as transaction:
            statistics = environment.stat()
            declared_size = (environment.info()["last_pgno"] + 1) * statistics["psize"]
            # Accessing a page beyond the end of the file would kill the process.
            if declared_size > self.path.stat().st_size:
                raise ValueError("is truncated; download it again")
            has_key_list = transaction.get(b"__keys__") is not None
            record_count = statistics["entries"] - has_key_list
            indices = trange(record_count, desc="Listing records", leave=False, disable=None)
            names = [_read_record_name(transaction, index) for index in indices]
        append("names", np.frombuffer(b"\n".join(names), np.uint8))

    def _read_cloud(self, shape_index: int, view: int, field_index: int) -> np.ndarray:
        """Read the scan or the complete cloud, ``(N, 3)``, from the record of one view."""
        key = _format_record_key(self._record_indices[self._view_offsets[shape_index] + view])
        with (
            io.wrap_read_errors(self.path, *_RECORD_ERRORS),
            self._get_environment().begin(buffers=True) as transaction,
        ):
            return _decode_cloud(msgpack.unpackb(transaction.get(key), raw=True)[field_index])

    def fingerprint(self) -> object:
        return self._fingerprint

    def contents(self) -> object:
        return hash_file_contents([self.path])

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        return self._read_cloud(number, view, _SCAN_FIELD)

    def complete(self, number: int) -> np.ndarray:
        return self._read_cloud(number, 0, _COMPLETE_FIELD)
