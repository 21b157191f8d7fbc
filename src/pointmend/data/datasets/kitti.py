"""Lidar scans of cars from KITTI (Geiger et al., 2013), in the layout of PCN's release."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from tqdm import trange

from pointmend import io
from pointmend.data.cache import (
    CachedArrays,
    compute_digest,
    hash_file_contents,
    hash_file_metadata,
)
from pointmend.data.dataset import CompletionDataset
from pointmend.data.datasets.base import DiskDataModule
from pointmend.data.datasets.kitti_references import load_reference_cars
from pointmend.data.files import list_directory, read_lines
from pointmend.data.manifest import read_manifest
from pointmend.data.source import EMPTY_CLOUD, InScene, Shape, Source
from pointmend.errors import InputError, check_choice
from pointmend.geometry.retrieval import ChamferIndex
from pointmend.metrics.lidar import KittiProtocol, PoinTrKittiProtocol
from pointmend.structures.box import Box

PCN_KITTI_SCAN_COUNT = 2401
_SCAN_NAME = re.compile(r"(?P<drive>.*)frame_(?P<frame>\d+)_car_(?P<car>\d+)")


def _read_box(path: Path) -> Box:
    """Read a bounding box from a file of its eight corners."""
    with io.wrap_read_errors(path):
        return Box.from_corners(io.read_points(path))


class KittiSource(Source):
    """Car scans without targets, each normalized by its bounding box.

    Args:
        root: The directory of ``cars/``, ``bboxes/`` and ``tracklets/``.
        load_references: Opens the reference cars for MMD, which are part of ``contents``.

    Attributes:
        boxes: The bounding box of each scan, in lidar coordinates.
    """

    has_targets = False

    def __init__(self, root: Path, load_references: Callable[[], Source] | None = None) -> None:
        self.root = root
        self.load_references = load_references
        file_names = [entry.name for entry in list_directory(root / "cars")]
        scan_ids = [Path(name).stem for name in file_names if name.endswith(".pcd")]
        self.shapes = [Shape("car", scan_id) for scan_id in scan_ids]
        self.boxes = [_read_box(root / "bboxes" / f"{scan_id}.txt") for scan_id in scan_ids]

    def _list_files(self) -> list[Path]:
        """List the files of the scans, boxes and tracklets."""
        return [
            Path(entry.path)
            for name in ("cars", "bboxes", "tracklets")
            for entry in list_directory(self.root / name)
            if entry.is_file()
        ]

    def read_lidar_scan(self, index: int) -> np.ndarray:
        """Read one scan without normalizing it.

        Args:
            index: Index into ``shapes``.

        Returns:
            The points in lidar coordinates, ``(L, 3)``, in meters.
        """
        return io.read_points(self.root / "cars" / f"{self.shapes[index].id}.pcd")

    def read_tracklets(self) -> list[list[int]]:
        """Read which scans show the same car. The name of a scan does not identify its car.

        Returns:
            For each car, the indices of its scans in time order.
        """
        index_by_id = {shape.id: index for index, shape in enumerate(self.shapes)}
        tracklets = []
        for entry in list_directory(self.root / "tracklets"):
            if entry.stat().st_size:
                scan_ids = read_lines(Path(entry.path))
                tracklets.append([index_by_id[name] for name in scan_ids if name in index_by_id])
        return tracklets

    def pair_scans_by_name(self) -> list[list[tuple[int, int]]]:
        """Pair the scans of consecutive frames whose names have the same car index, as PoinTr does.

        Returns:
            For each car index that has any, its pairs of indices into ``shapes``.
        """
        indices_by_car: dict[tuple[str, int], dict[int, int]] = defaultdict(dict)
        for index, shape in enumerate(self.shapes):
            name = _SCAN_NAME.fullmatch(shape.id)
            if name:
                indices_by_car[name["drive"], int(name["car"])][int(name["frame"])] = index
        groups = (
            [
                (index, indices[frame + 1])
                for frame, index in indices.items()
                if frame + 1 in indices
            ]
            for indices in indices_by_car.values()
        )
        return [pairs for pairs in groups if pairs]

    def fingerprint(self) -> object:
        return hash_file_metadata(self._list_files())

    def contents(self) -> object:
        reference_contents = self.load_references().contents() if self.load_references else None
        return hash_file_contents(self._list_files()), reference_contents

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        return self.boxes[number].enter(self.read_lidar_scan(number)).astype(np.float32)

    def complete(self, number: int) -> np.ndarray:
        return EMPTY_CLOUD

    def restore(self, number: int, points: np.ndarray) -> np.ndarray:
        return self.boxes[number].leave(points).astype(np.float32)

    def in_scene(self, number: int) -> InScene:
        path = self.root / "context" / f"{self.shapes[number].id}.pcd"  # from `pointmend prepare`
        surroundings = io.read_points(path) if path.is_file() else EMPTY_CLOUD
        return InScene(self.boxes[number], self.read_lidar_scan(number), surroundings)


def _read_input_points(dataset: CompletionDataset, index: int) -> np.ndarray:
    """Return a sample's input without its padding, ``(L, 3)``, in lidar coordinates."""
    sample = dataset[index]
    return dataset.restore(index, sample.partial[: len(sample.scan), :3])


@dataclass(eq=False, repr=False)
class KittiDataModule(DiskDataModule):
    """KITTI's cars. They have no targets, so there is only a test split.

    Args:
        root: PCN's release, or the output of ``pointmend prepare``.
        reference_root: Complete cars for MMD: any PCN layout, a directory of clouds, or a
            ShapeNet-part HDF5 file. None omits MMD.
        protocol: ``"pcn"`` scores unsquared distances, as PCN, SFA and VE-PCN do. ``"pointr"``
            scores squared ones, against the cars of every split.
    """

    reference_root: str | os.PathLike[str] | None = None
    _: KW_ONLY
    protocol: str = "pcn"

    name = "kitti"
    splits = ("test",)
    expected_layout = (
        "cars/<name>.pcd, bboxes/<name>.txt and tracklets/*.txt, as linked from "
        "github.com/wentaoyuan/pcn or made from KITTI's own downloads by `pointmend prepare`"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("protocol", self.protocol, ("pcn", "pointr"))
        self.reference_root = (
            Path(self.reference_root).expanduser() if self.reference_root else None
        )
        if self.reference_root and not self.reference_root.exists():
            raise InputError(f"reference_root: {self.reference_root}: no such file or directory")

    def source(self, split: str) -> KittiSource:
        read_manifest(self.root_path)  # raises for a partly prepared dataset
        source = KittiSource(self.root_path, self._bind_reference_loader())
        if not source.shapes:
            raise self.make_missing_error("no cars")
        is_prepared = (self.root_path / "context").is_dir()
        source.expected = None if is_prepared else max(PCN_KITTI_SCAN_COUNT, len(source.shapes))
        return source

    def build_protocol(self, split: str) -> KittiProtocol | PoinTrKittiProtocol:
        source = self.source(split)
        tracklets = source.read_tracklets()
        build_index = partial(self._build_reference_index, len(source.shapes))
        if self.protocol == "pcn":
            return KittiProtocol(
                source.read_lidar_scan, source.boxes, tracklets, partial(build_index, "l1")
            )
        read_input = partial(_read_input_points, replace(self.dataset(split), corruption=None))
        # Without tracklets, as in the object benchmark, the frames are not a sequence.
        pair_groups = source.pair_scans_by_name() if tracklets else []
        return PoinTrKittiProtocol(
            read_input, source.boxes, pair_groups, partial(build_index, "l2")
        )

    def _bind_reference_loader(self) -> Callable[[], Source] | None:
        """Return the function that opens the protocol's reference cars, if there are any."""
        if not self.reference_root:
            return None
        all_splits = self.protocol == "pointr"
        return partial(load_reference_cars, Path(self.reference_root), all_splits)

    def _build_reference_index(
        self, query_count: int, norm: Literal["l1", "l2"]
    ) -> ChamferIndex | None:
        """Index the reference cars for ``query_count`` searches. None without references."""
        load_references = self._bind_reference_loader()
        if load_references is None:
            return None
        cars = load_references()
        indices = trange(len(cars.shapes), desc="Reading cars", leave=False, disable=None)
        clouds = (torch.from_numpy(cars.complete(index)) for index in indices)
        cache_name = f"mmd-{compute_digest(str(Path(str(self.reference_root)).resolve()))}"
        if norm == "l2":  # the protocols have different cars, so each keeps its own index
            cache_name += "-l2"
        open_cache = partial(CachedArrays, cache_name, remove_stale=True)
        return ChamferIndex(clouds, query_count, open_cache, norm)
