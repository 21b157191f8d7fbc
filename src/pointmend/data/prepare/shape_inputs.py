"""Finding the shapes in the source of ``pointmend prepare``: files, or rows of HDF5 files."""

import hashlib
import os
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from pointmend import io
from pointmend.data.categories import (
    MVP_LABELS,
    SHAPENET_PART_LABELS,
    decode_labels,
    get_category_name,
)
from pointmend.data.hdf5 import HDF5_ERRORS, HDF5Reader
from pointmend.data.source import Shape
from pointmend.errors import InputError
from pointmend.geometry.surfaces import load_surface, make_surface
from pointmend.structures import Mesh

LABEL_SCHEMES = {"part": SHAPENET_PART_LABELS, "pcn": MVP_LABELS}
_STACK_KEYS = ("complete_pcds", "data")
# Reading single rows would decompress a whole HDF5 chunk for each.
_READ_BLOCK_ROWS = 256


class ShapeInput(NamedTuple):
    """One shape to prepare.

    Attributes:
        shape: Its category and id.
        path: The file that holds it.
        digest: SHA-256 of its contents.
        row: Its row, if the file is an HDF5 stack of shapes.
        split: The split to which it is assigned.
    """

    shape: Shape
    path: Path
    digest: str
    row: int | None = None
    split: str = "train"

    @property
    def name(self) -> str:
        """``<category>/<id>``."""
        return f"{self.shape.category}/{self.shape.id}"

    @property
    def key(self) -> str:
        """``<split>/<category>/<id>``, which identifies the shape in ``sources.json``."""
        return f"{self.split}/{self.name}"

    def read_surface(self, up: str) -> Mesh:
        """Read the mesh or cloud.

        Args:
            up: The file's up axis.

        Returns:
            The surface, rotated so that y is up.
        """
        if self.row is None:
            return load_surface(self.path, up)
        key = str(_find_stack_key(self.path))
        cloud = HDF5Reader(self.path)[key][self.row].astype(np.float32)
        return make_surface(cloud[np.isfinite(cloud).all(1)], None, up)


def _hash_file(path: Path) -> str:
    """Return the SHA-256 of a file's bytes."""
    with io.wrap_read_errors(path), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _find_stack_key(path: Path) -> str | None:
    """Return the key of an HDF5 file's stack of shapes, ``(S, N, 3)``, or None if it has none."""
    if path.suffix.lower() not in (".h5", ".hdf5"):
        return None
    reader = HDF5Reader(path)
    return next((key for key in _STACK_KEYS if key in reader and reader[key].ndim == 3), None)


def _read_stack_categories(
    reader: HDF5Reader, shape_count: int, label_scheme: str | None
) -> list[str]:
    """Return the category of each row: its label's name or number, or ``all`` without labels."""
    categories = ["all"] * shape_count
    for key in ("label", "labels"):
        if key not in reader:
            continue
        labels = reader.read(key).ravel()
        if len(labels) != shape_count:
            continue
        if label_scheme:
            categories = decode_labels(labels, LABEL_SCHEMES[label_scheme], reader.path)
        else:
            categories = [str(label) for label in labels]
    return categories


def _list_stack_inputs(
    path: Path, key: str, id_prefix: str, label_scheme: str | None
) -> list[ShapeInput]:
    """List the rows of the HDF5 dataset ``key`` as separate shapes."""
    reader = HDF5Reader(path)
    shape_count = reader.count_clouds(key)
    categories = _read_stack_categories(reader, shape_count, label_scheme)
    digests = []
    with io.wrap_read_errors(path, *HDF5_ERRORS):
        for start in range(0, shape_count, _READ_BLOCK_ROWS):
            clouds = reader[key][start : start + _READ_BLOCK_ROWS]
            digests += [hashlib.sha256(cloud).hexdigest() for cloud in clouds]
    return [
        ShapeInput(Shape(quote(category, safe=""), f"{id_prefix}-{row:05}"), path, digest, row)
        for row, (category, digest) in enumerate(zip(categories, digests, strict=True))
    ]


def _list_file_inputs(path: Path, root: Path, label_scheme: str | None) -> list[ShapeInput]:
    """List the shapes of one file. Its first directory under ``root`` is its category."""
    io.check_format(path, io.READERS)
    parts = path.relative_to(root).parts
    shape_id = "-".join([*parts[1:-1], path.stem])
    stack_key = _find_stack_key(path)
    if stack_key:
        return _list_stack_inputs(path, stack_key, shape_id, label_scheme)
    category = get_category_name(parts[0]) if len(parts) > 1 else "all"
    return [ShapeInput(Shape(category, shape_id), path, _hash_file(path))]


def _make_ids_unique(inputs: list[ShapeInput], root: Path) -> list[ShapeInput]:
    """Append a hash of the path to ids that collide, even on a case-insensitive file system."""
    name_counts = Counter(item.name.casefold() for item in inputs)
    unique_inputs = []
    for item in inputs:
        shape = item.shape
        if name_counts[item.name.casefold()] > 1:
            path_hash = zlib.crc32(os.fsencode(item.path.relative_to(root)))
            shape = shape._replace(id=f"{shape.id}-{path_hash:08x}")
        unique_inputs.append(item._replace(shape=shape))
    return unique_inputs


def find_shape_inputs(
    source: Path, output_directory: Path, label_scheme: str | None
) -> tuple[list[ShapeInput], list[str]]:
    """Find every shape under ``source``, except in hidden files.

    Args:
        source: A file, or a directory whose subdirectories are categories.
        output_directory: Excluded from the search.
        label_scheme: A key of ``LABEL_SCHEMES``, which names the labels of HDF5 stacks. None keeps
            their numbers.

    Returns:
        The shapes, and a message for each file that is unreadable or of an unsupported format.
    """
    root = source if source.is_dir() else source.parent
    paths = sorted(source.rglob("*")) if source.is_dir() else [source]
    inputs = []
    skipped = []
    for path in paths:
        is_hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
        if not path.is_file() or is_hidden or output_directory in path.parents:
            continue
        try:
            inputs += _list_file_inputs(path, root, label_scheme)
        except InputError as error:
            skipped.append(str(error).partition("; use one of")[0])  # omits the list of formats
    return _make_ids_unique(inputs, root), skipped
