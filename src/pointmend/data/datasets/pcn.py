"""The PCN benchmark (Yuan et al., 3DV 2018), in any of its three layouts."""

import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pointmend import io
from pointmend.data.categories import PCN_KNOWN, PCN_NOVEL, get_category_name
from pointmend.data.datasets.base import DiskDataModule
from pointmend.data.datasets.pcn_lmdb import LmdbSource
from pointmend.data.files import find_pairs_by_category, read_lines
from pointmend.data.source import Source
from pointmend.data.splits import select_categories

_INDEX_FILE_NAMES = ("PCN.json", "ShapeNet.json")
_STORED_SPLIT_NAMES = {"val": ("val", "valid"), "novel": ("test_novel",)}
_SHAPES_PER_CATEGORY = {
    "train": dict(zip(PCN_KNOWN, (3795, 1322, 5677, 5750, 2068, 2923, 5750, 1689), strict=True)),
    "val": dict.fromkeys(PCN_KNOWN, 100),
    "test": dict.fromkeys(PCN_KNOWN, 150),
    "novel": dict.fromkeys(PCN_NOVEL, 150),
}

_ShapeKeys = set[tuple[str, str]]  # categories and ids


def _read_json_index(path: Path, split: str) -> _ShapeKeys:
    """Read the shapes that a ``PCN.json`` or ``ShapeNet.json`` lists for ``split``."""
    with io.wrap_read_errors(path):
        try:
            return {
                (get_category_name(category["taxonomy_id"]), shape_id)
                for category in json.loads(path.read_bytes())
                for shape_id in category[split]
            }
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"expected a JSON list with taxonomy_id and {split}") from error


def _read_list_index(path: Path) -> _ShapeKeys:
    """Read the shapes of a ``.list`` file, whose lines are ``<synset>/<id>``."""
    lines = (line.partition("/") for line in read_lines(path))
    return {(get_category_name(synset), shape_id) for synset, _, shape_id in lines}


@dataclass(eq=False, repr=False)
class PCNDataModule(DiskDataModule):
    """The PCN benchmark: the original release, ShapeNetCompletion or the PLY release.

    Args:
        root: The dataset's directory. The layout is detected for each split.
        index: A ``PCN.json`` or ``ShapeNet.json`` that lists the shapes to use. None uses such a
            file in ``root``, or else the split's ``.list`` file, or else every pair.
    """

    index: str | os.PathLike[str] | None = None

    name = "pcn"
    splits = ("train", "val", "test", "novel")
    expected_layout = (
        "<split>/complete/<category>/<id>.pcd or .ply with their scans under <split>/partial/, or "
        "<split>.lmdb, as linked from github.com/wentaoyuan/pcn or github.com/hzxie/GRNet"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.index = Path(self.index).expanduser() if self.index else None
        candidates = (self.root_path / name for name in _INDEX_FILE_NAMES)
        self._index_path = self.index or next(filter(Path.is_file, candidates), None)

    def source(self, split: str) -> Source:
        for stored_name in _STORED_SPLIT_NAMES.get(split, (split,)):
            listed_shapes = self._read_index(split, stored_name)
            source = self._open_stored_split(stored_name, listed_shapes)
            if source is not None:
                source = select_categories(source, self.categories)
                listed_counts = Counter(category for category, _ in listed_shapes or ())
                self._set_expected_count(source, listed_counts or _SHAPES_PER_CATEGORY[split])
                return source
        qualifier = f" that {self._index_path} lists" if self._index_path else ""
        raise self.make_missing_error(f"no {split} pairs{qualifier}")

    def _read_index(self, split: str, stored_name: str) -> _ShapeKeys | None:
        """Return the shapes that the index or list file gives, or None if there is neither."""
        if self._index_path and split != "novel":
            return _read_json_index(self._index_path, split)
        list_path = self.root_path / f"{stored_name}.list"
        return _read_list_index(list_path) if list_path.is_file() else None

    def _open_stored_split(
        self, stored_name: str, listed_shapes: _ShapeKeys | None
    ) -> Source | None:
        """Open the directory ``stored_name``, or else its LMDB file. None if neither has data."""
        directory = self.root_path / stored_name
        entries = [
            entry
            for entry in find_pairs_by_category(directory / "complete", directory / "partial")
            if entry.scans
            and (listed_shapes is None or (entry.category, entry.id) in listed_shapes)
        ]
        if entries:
            return self._pack_files(stored_name, entries)
        database_path = self.root_path / f"{stored_name}.lmdb"
        return LmdbSource(database_path) if database_path.is_file() else None
