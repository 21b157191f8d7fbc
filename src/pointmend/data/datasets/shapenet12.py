"""VE-PCN's benchmark: occluded shapes of ShapeNet-part (Yi et al., 2016)."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pointmend import io
from pointmend.data.cache import hash_file_contents, hash_file_metadata
from pointmend.data.categories import (
    SHAPENET_PART_LABELS,
    decode_labels,
    get_category_name,
    resolve_categories,
)
from pointmend.data.datasets.base import DiskDataModule
from pointmend.data.files import ShapeFiles
from pointmend.data.hdf5 import HDF5Reader
from pointmend.data.source import Shape, Source, SourceView
from pointmend.data.splits import HELD_OUT_FRACTION, select_categories, select_split
from pointmend.errors import InputError, check_choice
from pointmend.geometry.edges import EdgeLabeller
from pointmend.geometry.frames import compute_canonical_frame
from pointmend.geometry.occlusion import Occlusion
from pointmend.geometry.resampling import resample_points
from pointmend.metrics import Convention

SHAPENET12_POINT_COUNT = 2048
_DENSE_POINT_COUNT = 16384
_DEFAULT_OCCLUSION_RATIO = 0.25
_VEPCN_FILE_NAMES = (
    "shapenetcore_partanno_segmentation_benchmark_v0_{train2,test2}_edge_200_5.000000.h5"
)
# The settings that the paper's supplement states for this dataset.
_PAPER_EDGE_LABELER = EdgeLabeller(k=100, ratio=5.0, points=SHAPENET12_POINT_COUNT)


def _normalize_cloud(points: np.ndarray) -> np.ndarray:
    """Transform a complete cloud, ``(M, 3)``, to its canonical frame."""
    return compute_canonical_frame(points).enter(points).astype(np.float32)


def _make_dense_target_error(path: Path) -> InputError:
    """Create the error for a file or directory that lacks the denser targets."""
    return InputError(
        f"{path}: has no targets for complete_points={_DENSE_POINT_COUNT}, which are the key "
        f"complete_pcds_{_DENSE_POINT_COUNT} of VE-PCN's {_VEPCN_FILE_NAMES}, linked from "
        f"github.com/xiaogangw/VE-PCN; ShapeNet-part has only {SHAPENET12_POINT_COUNT} points a "
        "shape; see docs/data.md#shapenet12"
    )


def _read_pts_file(entry: ShapeFiles) -> list[np.ndarray]:
    """Read a ``.pts`` shape as one normalized cloud, ``(2048, 3)``, without scans."""
    points = _normalize_cloud(io.read_points(str(entry.complete)))
    rng = np.random.default_rng(zlib.crc32(entry.id.encode()))
    return [resample_points(points, SHAPENET12_POINT_COUNT, rng)]


class LabeledCloudSource(Source):
    """HDF5 files of complete clouds with category labels.

    VE-PCN's released files are used as they are, and ShapeNet-part's are normalized. There are no
    scans: an ``Occlusion`` generates them.

    Args:
        paths: The files, all of one of the two formats.
        complete_points: Number of target points: 2048, or 16384 for VE-PCN's files.
    """

    def __init__(self, paths: Sequence[Path], complete_points: int) -> None:
        self._readers = [HDF5Reader(path) for path in paths]
        self._is_vepcn_release = "complete_pcds" in self._readers[0]
        self._cloud_key = "complete_pcds" if self._is_vepcn_release else "data"
        self._target_key = self._cloud_key
        if complete_points != SHAPENET12_POINT_COUNT:
            self._target_key = f"complete_pcds_{complete_points}"
            if self._target_key not in self._readers[0]:
                raise _make_dense_target_error(paths[0])
        self.shapes = []
        self._rows = []  # for each shape: its file, and its row in that file
        for reader in self._readers:
            file_tag = f"{zlib.crc32(reader.path.name.encode()):08x}"
            for row, category in enumerate(self._read_categories(reader)):
                self.shapes.append(Shape(category, f"{file_tag}-{row:05}"))
                self._rows.append((reader, row))

    def _read_categories(self, reader: HDF5Reader) -> list[str]:
        """Return the category of each shape of one file."""
        labels = reader.read("labels" if self._is_vepcn_release else "label").ravel()
        categories = decode_labels(labels, SHAPENET_PART_LABELS, reader.path)
        shape_count = reader.count_clouds(self._target_key)
        if len(categories) != shape_count:
            raise InputError(
                f"{reader.path}: needs one label for each shape, "
                f"got {len(categories)} labels for {shape_count} shapes"
            )
        return categories

    def _read_cloud(self, index: int, key: str) -> np.ndarray:
        """Read one shape's cloud, ``(M, 3)``, from the dataset ``key``."""
        reader, row = self._rows[index]
        points = reader.read(key, row).astype(np.float32)
        return points if self._is_vepcn_release else _normalize_cloud(points)

    def fingerprint(self) -> object:
        return hash_file_metadata(reader.path for reader in self._readers), self._target_key

    def contents(self) -> object:
        return hash_file_contents([reader.path for reader in self._readers])

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        return self.occludable(number)

    def occludable(self, number: int) -> np.ndarray:
        return self._read_cloud(number, self._cloud_key)

    def complete(self, number: int) -> np.ndarray:
        return self._read_cloud(number, self._target_key)

    def stored_edges(self, number: int, labeller: EdgeLabeller) -> np.ndarray | None:
        reader, row = self._rows[number]
        if self._is_vepcn_release and labeller == _PAPER_EDGE_LABELER and "edge_labels" in reader:
            return self._read_cloud(number, self._cloud_key)[reader.read("edge_labels", row) == 1]
        return None


@dataclass(eq=False, repr=False)
class ShapeNet12DataModule(DiskDataModule):
    """VE-PCN's benchmark on 12 categories of ShapeNet-part.

    By default, ``occlusion`` removes a quarter of each shape. If the files have no validation or
    test split, 10% of the shapes are held out for each.

    Args:
        root: A directory in any supported layout, or one ShapeNet-part HDF5 file.
        unseen: The categories whose test shapes form the ``novel`` split. No other split has them.
        complete_points: Number of target points. 16384 selects the denser targets of VE-PCN's
            files.
    """

    unseen: Sequence[str] = ("airplane", "knife", "pistol", "rocket")
    complete_points: int = SHAPENET12_POINT_COUNT
    edges: EdgeLabeller = field(default=_PAPER_EDGE_LABELER, kw_only=True)

    name = "shapenet12"
    splits = ("train", "val", "test", "novel")
    convention = Convention("ShapeNet-12", "samples", headline="cd_l2")
    expected_layout = (
        "the *_train2_edge_*.h5 and *_test2_edge_*.h5 of github.com/xiaogangw/VE-PCN, or "
        "ShapeNet-part as <category>/points/<id>.pts with train_test_split/, or as ply_data_*.h5"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        point_counts = (SHAPENET12_POINT_COUNT, _DENSE_POINT_COUNT)
        check_choice("complete_points", self.complete_points, point_counts)
        self.occlusion = self.occlusion or Occlusion(_DEFAULT_OCCLUSION_RATIO)
        self.unseen = resolve_categories(self.unseen, SHAPENET_PART_LABELS)

    def notes(self) -> dict[str, Any]:
        return {"released_files": bool(self._find_files("*_test2_edge_*.h5"))}

    def source(self, split: str) -> Source:
        is_novel = split == "novel"
        source = self._open_all_categories("test" if is_novel else split)
        indices = [
            index
            for index, shape in enumerate(source.shapes)
            if (shape.category in self.unseen) == is_novel
        ]
        return select_categories(SourceView(source, indices), self.categories)

    def _find_files(self, pattern: str) -> list[Path]:
        """Find files in ``root``, or in the subdirectory that the archive unpacks to."""
        paths = (*self.root_path.glob(pattern), *self.root_path.glob(f"*/{pattern}"))
        return sorted(path for path in paths if not path.name.startswith("."))

    def _open_all_categories(self, split: str) -> Source:
        """Open a split, with its unseen categories, from the first layout that ``root`` has."""
        if self.root_path.is_file():
            source = LabeledCloudSource([self.root_path], self.complete_points)
            return select_split(source, split, HELD_OUT_FRACTION, HELD_OUT_FRACTION)

        stored_split = "test" if split == "test" else "train"
        vepcn_paths = self._find_files(f"*_{stored_split}2_edge_*.h5")
        if vepcn_paths:
            source = LabeledCloudSource(vepcn_paths[:1], self.complete_points)
            return source if split == "test" else select_split(source, split, HELD_OUT_FRACTION)

        hdf5_paths = self._find_files(f"ply_data_{split}*.h5")
        if hdf5_paths:
            return LabeledCloudSource(hdf5_paths, self.complete_points)

        list_paths = self._find_files(f"train_test_split/shuffled_{split}_file_list.json")
        if list_paths:
            return self._open_pts_files(list_paths[0])
        raise self.make_missing_error(f"no {split} shapes")

    def _open_pts_files(self, list_path: Path) -> Source:
        """Open the ``.pts`` files of a JSON list of ``shape_data/<synset>/<id>`` strings."""
        if self.complete_points != SHAPENET12_POINT_COUNT:
            raise _make_dense_target_error(list_path.parents[1])
        with io.wrap_read_errors(list_path, TypeError, AttributeError):  # not a list of strings
            keys = [line.split("/")[-2:] for line in json.loads(list_path.read_bytes())]
            paths = [
                list_path.parents[1] / synset / "points" / f"{shape_id}.pts"
                for synset, shape_id in keys
            ]
        entries = [
            ShapeFiles(get_category_name(path.parts[-3]), path.stem, str(path))
            for path in paths
            if path.is_file()
        ]
        if not entries:
            raise InputError(f"{list_path}: none of the files that it lists exist")
        return self._pack_files(list_path.name, entries, _read_pts_file)
