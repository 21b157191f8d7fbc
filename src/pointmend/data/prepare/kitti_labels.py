"""Finding the cars in KITTI's raw drives and in its object benchmark."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from pointmend import io
from pointmend.io.boxes import read_kitti_boxes
from pointmend.structures.box import Box

TRACKLET_FILE_NAME = "tracklet_labels.xml"
_MAX_SEARCH_DEPTH = 3
# KITTI's truncation states of the cars that PCN kept: inside the image, and crossing its border.
_KEPT_TRUNCATION_STATES = (0, 1)


class Car(NamedTuple):
    """One car in one lidar frame.

    Attributes:
        name: Stem of its output files.
        box: Bounding box in lidar coordinates.
        tracklet: Name of its track. The object benchmark has none.
    """

    name: str
    box: Box
    tracklet: str | None = None


class LidarFrame(NamedTuple):
    """The point file of one lidar scan, and the cars that are labeled in it."""

    path: Path
    cars: list[Car]


def _find_paths(root: Path, name: str) -> list[Path]:
    """Find ``name`` in ``root`` and in up to three levels of subdirectories."""
    patterns = ("*/" * depth + name for depth in range(_MAX_SEARCH_DEPTH + 1))
    return sorted(path for pattern in patterns for path in root.glob(pattern))


def find_tracklet_files(root: Path) -> list[Path]:
    """Find the label files of raw drives.

    Args:
        root: The directory to search.

    Returns:
        Each ``tracklet_labels.xml``, sorted.
    """
    return _find_paths(root, TRACKLET_FILE_NAME)


def find_object_label_files(root: Path) -> list[Path]:
    """Find the label files of the object benchmark.

    Args:
        root: The directory to search.

    Returns:
        The files of the first ``label_2/`` that has a ``velodyne/`` beside it, sorted.
    """
    for directory in _find_paths(root, "label_2"):
        if (directory.parent / "velodyne").is_dir():
            return sorted(directory.glob("[0-9]*.txt"))
    return []


def _read_floats(element: ElementTree.Element, *tags: str) -> list[float]:
    """Parse the text of each child in ``tags``."""
    return [float(element.findtext(tag, "")) for tag in tags]


def _iterate_car_boxes(tracklet: ElementTree.Element) -> Iterator[tuple[int, Box]]:
    """Yield the frame index and the box of each kept pose, if the tracklet is a car."""
    size = np.array(_read_floats(tracklet, "l", "w", "h"))
    first_frame = int(tracklet.findtext("first_frame", ""))
    if tracklet.findtext("objectType") != "Car":
        return
    for frame_index, pose in enumerate(tracklet.findall("poses/item"), first_frame):
        x, y, bottom_z, yaw, truncation = _read_floats(pose, "tx", "ty", "tz", "rz", "truncation")
        if truncation in _KEPT_TRUNCATION_STATES:
            yield frame_index, Box(np.array([x, y, bottom_z + size[2] / 2]), size, yaw)


def read_drive_frames(label_path: Path, prefix: str) -> list[LidarFrame]:
    """Read the cars of a raw drive, as PCN selected and named them.

    Args:
        label_path: The drive's ``tracklet_labels.xml``.
        prefix: Prepended to the names of cars and tracklets.

    Returns:
        The frames that have cars, in time order.
    """
    cars_by_frame: dict[int, list[Car]] = defaultdict(list)
    with io.wrap_read_errors(label_path, ElementTree.ParseError):
        tracklets = ElementTree.parse(label_path).findall("tracklets/item")
        for tracklet_index, tracklet in enumerate(tracklets):
            for frame_index, box in _iterate_car_boxes(tracklet):
                cars = cars_by_frame[frame_index]
                name = f"{prefix}frame_{frame_index}_car_{len(cars)}"
                cars.append(Car(name, box, f"{prefix}tracklet_{tracklet_index}"))
    directory = label_path.parent / "velodyne_points" / "data"
    return [
        LidarFrame(directory / f"{frame_index:010}.bin", cars_by_frame[frame_index])
        for frame_index in sorted(cars_by_frame)
    ]


def read_object_frame(label_path: Path) -> LidarFrame:
    """Read the cars of one frame of the object benchmark.

    Args:
        label_path: A file in ``label_2/``, which has ``calib/`` and ``velodyne/`` beside it.

    Returns:
        The frame.
    """
    split_directory = label_path.parents[1]
    boxes = read_kitti_boxes(label_path, split_directory / "calib" / label_path.name)
    car_boxes = [box for box in boxes if box.name == "Car"]
    cars = [
        Car(f"frame_{int(label_path.stem)}_car_{index}", box) for index, box in enumerate(car_boxes)
    ]
    return LidarFrame(split_directory / "velodyne" / f"{label_path.stem}.bin", cars)
