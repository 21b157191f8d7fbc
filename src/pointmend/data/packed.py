"""A source for datasets with one file per cloud, which are packed into one cache file for speed."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pointmend import io
from pointmend.data.cache import (
    AppendArrays,
    CachedArrays,
    compute_digest,
    compute_file_checksums,
    hash_file_metadata,
)
from pointmend.data.files import ShapeFiles
from pointmend.data.parallel import map_in_processes
from pointmend.data.source import EMPTY_CLOUD, Source

ShapeReader = Callable[[ShapeFiles], list[np.ndarray]]


def read_shape_files(entry: ShapeFiles) -> list[np.ndarray]:
    """Read the clouds of one shape without transforming them.

    Args:
        entry: The shape's files.

    Returns:
        The complete cloud, ``(M, 3)``, which is empty if there is none, then each scan, ``(L, 3)``.
    """
    complete = io.read_points(entry.complete) if entry.complete else EMPTY_CLOUD
    return [complete, *map(io.read_points, entry.scans)]


def _read_with_checksums(
    read_shape: ShapeReader, entry: ShapeFiles
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return one shape's float32 clouds, and the checksum of each of its files."""
    clouds = [cloud.astype(np.float32, copy=False) for cloud in read_shape(entry)]
    return clouds, compute_file_checksums(entry.paths)


class PackedSource(Source):
    """A split that is read from a cache, which is rebuilt when any of its files changes.

    The dataset's directory is never written to.

    Args:
        split_key: Identifies this split of this dataset. A new cache replaces the previous one
            with the same key.
        entries: The files of each shape.
        read_shape: Returns an entry's complete cloud, then its scans. It must be picklable.
        virtual_view_count: Number of scans that ``read_shape`` generates for an entry that has no
            scan files.

    Attributes:
        cache: The packed clouds and the checksums of the files.
    """

    def __init__(
        self,
        split_key: object,
        entries: Sequence[ShapeFiles],
        read_shape: ShapeReader = read_shape_files,
        virtual_view_count: int = 0,
    ) -> None:
        scan_counts = [len(entry.scans) or virtual_view_count for entry in entries]
        self.shapes = [
            entry.to_shape(max(scan_count, 1))
            for entry, scan_count in zip(entries, scan_counts, strict=True)
        ]
        self.has_targets = all(entry.complete for entry in entries)
        # In the cache, each shape's complete cloud is followed by its scans.
        self._cloud_offsets = np.cumsum([0, *(1 + scan_count for scan_count in scan_counts)])

        def build_cache(append: AppendArrays) -> None:
            checksums = []
            read_entry = partial(_read_with_checksums, read_shape)
            for clouds, entry_checksums in map_in_processes(read_entry, entries, "Packing files"):
                append("points", *clouds)
                checksums.append(entry_checksums)
            append("files", np.concatenate(checksums))

        name = f"packed-{compute_digest(split_key)}"
        key = hash_file_metadata(path for entry in entries for path in entry.paths)
        self.cache = CachedArrays(name, key, build_cache, remove_stale=True)

    def fingerprint(self) -> object:
        return self.cache.path.parts[-2:]

    def contents(self) -> object:
        return compute_digest(self.cache.read("files", 0).tolist())

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        return self.cache.read("points", self._cloud_offsets[number] + 1 + view)

    def complete(self, number: int) -> np.ndarray:
        return self.cache.read("points", self._cloud_offsets[number])
