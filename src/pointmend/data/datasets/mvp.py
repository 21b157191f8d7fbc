"""MVP (Pan et al., CVPR 2021), in the benchmark's files or those of the older release."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointmend.data.cache import hash_file_contents, hash_file_metadata
from pointmend.data.categories import MVP_LABELS, decode_labels
from pointmend.data.datasets.base import DiskDataModule
from pointmend.data.hdf5 import HDF5Reader
from pointmend.data.source import Shape, Source, SourceView
from pointmend.data.splits import select_categories, select_split
from pointmend.errors import InputError, check_integer
from pointmend.metrics import Convention

_VIEW_COUNT = 26
_VAL_FRACTION = 0.02
_BENCHMARK_POINT_COUNT = 2048
_TEST_SAMPLE_COUNT = 41_600


class MVPSource(Source):
    """One of MVP's splits, with 26 consecutive scans for each shape.

    The older release stores the novel categories under keys with the prefix ``novel_``.

    Args:
        scan_path: HDF5 file with ``incomplete_pcds`` and ``labels``.
        target_path: HDF5 file with ``complete_pcds``. It may be the same file.
    """

    def __init__(self, scan_path: Path, target_path: Path) -> None:
        self._scans = HDF5Reader(scan_path)
        self._targets = HDF5Reader(target_path)
        self.shapes = []
        self._rows = []  # for each shape: its key prefix, and its row among the targets
        prefixes = ("", "novel_") if "novel_labels" in self._scans else ("",)
        for prefix in prefixes:
            for row, category in enumerate(self._read_categories(prefix)):
                self.shapes.append(Shape(category, f"{prefix}{row:04}", _VIEW_COUNT))
                self._rows.append((prefix, row))

    def _read_categories(self, prefix: str) -> list[str]:
        """Return the category of each shape, after checking the numbers of scans and labels."""
        shape_count = self._targets.count_clouds(f"{prefix}complete_pcds")
        labels = self._scans.read(f"{prefix}labels").ravel()
        scan_count = self._scans.count_clouds(f"{prefix}incomplete_pcds")
        if not scan_count == len(labels) == _VIEW_COUNT * shape_count:
            raise InputError(
                f"{self._scans.path}: needs {_VIEW_COUNT} scans and labels for each of "
                f"{shape_count} shapes, got {scan_count} scans and {len(labels)} labels"
            )
        return decode_labels(labels[::_VIEW_COUNT], MVP_LABELS, self._scans.path)

    def fingerprint(self) -> object:
        return hash_file_metadata([self._scans.path, self._targets.path])

    def contents(self) -> object:
        return hash_file_contents([self._scans.path, self._targets.path])

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        prefix, row = self._rows[number]
        scan = self._scans.read(f"{prefix}incomplete_pcds", row * _VIEW_COUNT + view)
        return scan.astype(np.float32)

    def complete(self, number: int) -> np.ndarray:
        prefix, row = self._rows[number]
        return self._targets.read(f"{prefix}complete_pcds", row).astype(np.float32)


@dataclass(eq=False, repr=False)
class MVPDataModule(DiskDataModule):
    """The MVP benchmark. Every view is a test sample, and 2% of the training shapes are held out
    for validation.

    Args:
        root: The directory of the HDF5 files.
        complete_points: Selects the older release's target file, ``mvp_<split>_gt_<n>pts.h5``.
    """

    complete_points: int = _BENCHMARK_POINT_COUNT

    name = "mvp"
    convention = Convention("MVP", "samples", headline="cd_l2")
    expected_layout = (
        "MVP_Train_CP.h5 and MVP_Test_CP.h5, or mvp_<split>_input.h5 and mvp_<split>_gt_<n>pts.h5, "
        "as linked from github.com/paul007pl/MVP_Benchmark"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("complete_points", self.complete_points)

    def source(self, split: str) -> Source:
        paths = self._find_files("test" if split == "test" else "train")
        source = select_categories(MVPSource(*paths), self.categories)
        if split != "test":
            return select_split(source, split, _VAL_FRACTION, expand_views=split == "val")
        samples = SourceView(source, range(len(source.shapes)), expand_views=True)
        samples.expected = _TEST_SAMPLE_COUNT if self.categories is None else None
        return samples

    def _find_files(self, stored_split: str) -> tuple[Path, Path]:
        """Return the scan file and the target file of ``"train"`` or ``"test"``."""
        scan_path = self.root_path / f"mvp_{stored_split}_input.h5"
        target_path = self.root_path / f"mvp_{stored_split}_gt_{self.complete_points}pts.h5"
        if self.complete_points == _BENCHMARK_POINT_COUNT and not scan_path.is_file():
            scan_path = self.root_path / f"MVP_{stored_split.title()}_CP.h5"
            target_path = scan_path
        if not (scan_path.is_file() and target_path.is_file()):
            raise self.make_missing_error(
                f"no {stored_split} files with {self.complete_points} points"
            )
        return scan_path, target_path
