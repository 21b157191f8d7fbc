"""ShapeNet-55 and ShapeNet-34 (Yu et al., PoinTr, ICCV 2021)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import torch

from pointmend import io, ops
from pointmend.data.cache import hash_file_contents, hash_file_metadata
from pointmend.data.categories import get_category_name
from pointmend.data.datasets.shapenet_lists import (
    TEST_SPLITS,
    VAL_FRACTION,
    ShapeNetListDataModule,
    parse_cloud_name,
)
from pointmend.data.source import EMPTY_CLOUD, Shape, Source, SourceView
from pointmend.data.splits import select_categories, select_split
from pointmend.errors import check_choice
from pointmend.metrics import Convention

# The benchmark's shapes fill the unit ball. Divided by this, they fit every network's range.
_BENCHMARK_SCALE = 2.0
_TEST_CROP_FRACTIONS = {"easy": 0.25, "median": 0.5, "hard": 0.75}
_TRAINING_CROP_RANGE = (0.25, 0.75)
_TEST_VIEWPOINTS = np.array(list(product((1, -1), repeat=3))) / _BENCHMARK_SCALE
_SCAN_POINT_COUNT = 2048


def _subtract_center(points: np.ndarray, center: np.ndarray | None = None) -> np.ndarray:
    """Subtract ``center``, or the centroid, from ``points``, ``(N, 3)``: ``(3, N)`` in float64."""
    # NumPy is several times faster along a long contiguous axis than along one of length 3.
    coordinates = np.array(points.T, np.float64, order="C")
    coordinates -= (coordinates.mean(1) if center is None else center)[:, None]
    return coordinates


class CroppedShapeSource(Source):
    """Complete clouds, whose scans are made by removing the points nearest to a viewpoint.

    Args:
        paths: The clouds, named ``<synset>-<id>.npy``.
        crop_fraction: Fraction of the points to remove, at each of eight fixed viewpoints. None
            samples the fraction and the viewpoint at random.
    """

    def __init__(self, paths: Sequence[Path], crop_fraction: float | None) -> None:
        self._paths = [str(path) for path in paths]
        self.crop_fraction = crop_fraction
        view_count = 1 if crop_fraction is None else len(_TEST_VIEWPOINTS)
        self.shapes = [
            Shape(get_category_name(synset), shape_id, view_count)
            for synset, shape_id in map(parse_cloud_name, paths)
        ]
        # A sample's scan and target, and consecutive views, need the same cloud.
        self._latest_cloud: tuple[int | None, np.ndarray] = (None, EMPTY_CLOUD)

    def fingerprint(self) -> object:
        return hash_file_metadata(self._paths)

    def contents(self) -> object:
        return hash_file_contents(self._paths)

    def complete(self, number: int) -> np.ndarray:
        latest_index, cloud = self._latest_cloud
        if latest_index != number:
            offsets = _subtract_center(io.read_points(self._paths[number]))
            radius = np.linalg.norm(offsets, axis=0).max() or 1
            cloud = (offsets / (radius * _BENCHMARK_SCALE)).T.astype(np.float32, order="C")
            self._latest_cloud = (number, cloud)
        return cloud.copy()

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        points = self.complete(number)
        if self.crop_fraction is None:
            direction = rng.standard_normal(3)
            viewpoint = direction / np.linalg.norm(direction) / _BENCHMARK_SCALE
            crop_fraction = rng.uniform(*_TRAINING_CROP_RANGE)
        else:
            viewpoint = _TEST_VIEWPOINTS[view]
            crop_fraction = self.crop_fraction
        nearest_first = np.linalg.norm(_subtract_center(points, viewpoint), axis=0).argsort()
        remaining = points.take(nearest_first[int(crop_fraction * len(points)) :], axis=0)
        point_count = min(_SCAN_POINT_COUNT, len(remaining))
        indices = ops.farthest_point_sample(torch.from_numpy(remaining)[None], point_count)
        return remaining.take(indices[0].numpy(), axis=0)

    def restore(self, number: int, points: np.ndarray) -> np.ndarray:
        return points * _BENCHMARK_SCALE


class MultiDifficultySource(Source):
    """The same test shapes at several difficulties, interleaved. An id ends in its difficulty.

    Args:
        parts: The source of each difficulty. All have the same shapes and targets.
    """

    def __init__(self, parts: Mapping[str, Source]) -> None:
        self._parts = list(parts.values())
        shapes = self._parts[0].shapes
        self.shapes = [
            shape._replace(id=f"{shape.id}_{difficulty}")
            for shape, difficulty in product(shapes, parts)
        ]
        self.difficulties = list(parts) * len(shapes)

    def _locate_shape(self, index: int) -> tuple[Source, int]:
        """Return the part that holds ``shapes[index]``, and the shape's index in that part."""
        shape_index, part_index = divmod(index, len(self._parts))
        return self._parts[part_index], shape_index

    def fingerprint(self) -> object:
        return self._parts[0].fingerprint(), len(self._parts)

    def contents(self) -> object:
        return self._parts[0].contents()

    def get_seed_name(self, number: int) -> str:
        # Each sample then equals that of an evaluation of its difficulty alone.
        part, index = self._locate_shape(number)
        return part.get_seed_name(index)

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        part, index = self._locate_shape(number)
        return part.scan(index, view, rng)

    def complete(self, number: int) -> np.ndarray:
        part, index = self._locate_shape(number)
        return part.complete(index)

    def restore(self, number: int, points: np.ndarray) -> np.ndarray:
        part, index = self._locate_shape(number)
        return part.restore(index, points)


@dataclass(eq=False, repr=False)
class ShapeNet55DataModule(ShapeNetListDataModule):
    """PoinTr's ShapeNet-55 and ShapeNet-34 benchmarks.

    2% of the training shapes are held out for validation. The ``novel`` split has the 21 unseen
    categories.

    Args:
        root: The directory of ``shapenet_pc/`` and the split lists.
        subset: 55, or 34 to exclude the unseen categories from training.
        difficulty: ``"easy"``, ``"median"`` or ``"hard"``: test scans lack 25%, 50% or 75% of the
            points. ``"all"`` has every scan at all three.
    """

    difficulty: str = "median"

    name = "shapenet55"
    convention = Convention("ShapeNet-55", headline="cd_l2", l2_scale=1000, unit=_BENCHMARK_SCALE)
    list_directory_format = "ShapeNet-{}"
    expected_layout = (
        "shapenet_pc/<category>-<id>.npy beside ShapeNet-55/, ShapeNet-34/ and ShapeNet-Unseen21/ "
        "with their train.txt and test.txt, as github.com/yuxumin/PoinTr describes in DATASET.md"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("difficulty", self.difficulty, (*_TEST_CROP_FRACTIONS, "all"))

    def source(self, split: str) -> Source:
        listed_paths = self._list_cloud_paths(split)
        paths = [path for path in listed_paths if path.is_file()]
        if not paths:
            raise self.make_missing_error(f"no file that {self._get_list_name(split)} lists")
        if split not in TEST_SPLITS:
            return select_split(self._open_shapes(paths, None), split, VAL_FRACTION)

        parts = {
            difficulty: self._open_test_scans(paths, crop_fraction)
            for difficulty, crop_fraction in _TEST_CROP_FRACTIONS.items()
            if self.difficulty in (difficulty, "all")
        }
        source = parts.get(self.difficulty) or MultiDifficultySource(parts)
        if self.categories is None:
            source.expected = len(listed_paths) * len(_TEST_VIEWPOINTS) * len(parts)
        return source

    def _open_shapes(self, paths: Sequence[Path], crop_fraction: float | None) -> Source:
        """Open the clouds of the selected categories."""
        return select_categories(CroppedShapeSource(paths, crop_fraction), self.categories)

    def _open_test_scans(self, paths: Sequence[Path], crop_fraction: float) -> Source:
        """Open the clouds with each viewpoint as a separate shape."""
        source = self._open_shapes(paths, crop_fraction)
        return SourceView(source, range(len(source.shapes)), expand_views=True)
