"""Finding the files of a dataset on disk."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from pointmend import io
from pointmend.data.categories import get_category_name
from pointmend.data.source import Shape
from pointmend.errors import InputError


class ShapeFiles(NamedTuple):
    """The files of one shape. Paths are strings, which take far less memory than ``Path`` objects.

    Attributes:
        category: Category name.
        id: Identifier, unique within the category.
        complete: Path of the complete shape, or None in a split without targets.
        scans: Path of each partial scan.
    """

    category: str
    id: str
    complete: str | None
    scans: Sequence[str] = ()

    @property
    def paths(self) -> list[str]:
        """The path of the complete shape, if any, followed by those of the scans."""
        return [path for path in (self.complete, *self.scans) if path]

    def to_shape(self, view_count: int = 1) -> Shape:
        """Return the ``Shape`` with this category and id, and with ``view_count`` views."""
        return Shape(self.category, self.id, view_count)


def list_directory(directory: Path) -> list[os.DirEntry[str]]:
    """List a directory without its hidden files, such as the resource forks that macOS adds.

    Args:
        directory: The directory. It need not exist.

    Returns:
        The entries, sorted by name.
    """
    if not directory.is_dir():
        return []
    entries = (entry for entry in os.scandir(directory) if not entry.name.startswith("."))
    return sorted(entries, key=lambda entry: entry.name)


def read_lines(path: Path) -> list[str]:
    """Read a text file that lists one item on each line.

    Args:
        path: A UTF-8 file.

    Returns:
        The non-empty lines, stripped of surrounding whitespace.
    """
    with io.wrap_read_errors(path):
        lines = path.read_text("utf-8-sig").splitlines()
    return [line.strip() for line in lines if line.strip()]


def _list_point_files(directory: Path, formats: Collection[str]) -> list[tuple[str, str]]:
    """List the stem and the path of each file in ``directory`` that has one of ``formats``."""
    return [
        (entry.name.rpartition(".")[0], entry.path)
        for entry in list_directory(directory)
        if io.is_point_file(entry.name, formats)
    ]


def find_pairs(
    complete_directory: Path,
    partial_directory: Path,
    category: str,
    formats: Collection[str] = io.READERS,
) -> list[ShapeFiles]:
    """Pair each complete shape of one category with its scans.

    Args:
        complete_directory: Holds the complete shapes as ``<id>.*``.
        partial_directory: Holds the scans as ``<id>.*``, ``<id>_<n>.*`` or ``<id>/*``.
        category: The category to assign.
        formats: Accepted suffixes of the complete shapes.

    Returns:
        One entry for each complete shape, including those without scans.
    """
    target_paths: dict[str, str] = {}
    for shape_id, path in _list_point_files(complete_directory, formats):
        if target_paths.setdefault(shape_id, path) != path:
            raise InputError(f"{target_paths[shape_id]} and {path} have the same id; keep one")

    scan_paths: dict[str, list[str]] = {shape_id: [] for shape_id in target_paths}
    for stem, path in _list_point_files(partial_directory, io.READERS):
        prefix, _, view = stem.rpartition("_")
        shape_id = prefix if stem not in scan_paths and view.isdecimal() else stem
        if shape_id in scan_paths:
            scan_paths[shape_id].append(path)
    for shape_id, paths in scan_paths.items():
        paths += [path for _, path in _list_point_files(partial_directory / shape_id, io.READERS)]
    return [
        ShapeFiles(category, shape_id, path, scan_paths[shape_id])
        for shape_id, path in target_paths.items()
    ]


def find_pairs_by_category(
    complete_directory: Path, partial_directory: Path, formats: Collection[str] = io.READERS
) -> list[ShapeFiles]:
    """Apply ``find_pairs`` to each category subdirectory.

    Args:
        complete_directory: Holds a subdirectory for each category, named by name or synset id.
        partial_directory: Holds the scans in subdirectories of the same names.
        formats: Accepted suffixes of the complete shapes.

    Returns:
        One entry for each complete shape.
    """
    entries = []
    for child in list_directory(complete_directory):
        if child.is_dir():
            category = get_category_name(child.name)
            entries += find_pairs(
                complete_directory / child.name, partial_directory / child.name, category, formats
            )
    return entries
