"""Cropping the cars from KITTI's downloads into the layout of PCN's release."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pointmend import io
from pointmend.data.files import list_directory
from pointmend.data.parallel import map_in_processes
from pointmend.data.prepare.kitti_labels import (
    TRACKLET_FILE_NAME,
    Car,
    LidarFrame,
    find_object_label_files,
    find_tracklet_files,
    read_drive_frames,
    read_object_frame,
)
from pointmend.data.prepare.outputs import (
    MAX_EXAMPLE_COUNT,
    PreparationSummary,
    update_output_directory,
    wrap_write_errors,
    write_lines,
)
from pointmend.errors import InputError
from pointmend.geometry.resampling import subsample_evenly

# The name of cars/ until it is complete: other readers of PCN's layout ignore the manifest.
_UNFINISHED_CARS = "cars.unfinished"
_CONTEXT_MARGIN = 2.0  # meters of the scene that are kept around each box, for figures


def is_kitti_download(source: Path) -> bool:
    """Detect KITTI's raw drives or its object benchmark.

    Args:
        source: A file or directory.

    Returns:
        Whether ``source`` holds label files of either kind.
    """
    return source.is_dir() and bool(find_tracklet_files(source) or find_object_label_files(source))


@dataclass(frozen=True)
class _CarWriter:
    """Writes the files of each car. Worker processes get a copy."""

    output_directory: Path

    def list_paths(self, car: Car) -> list[Path]:
        """List the files of a car's context, box and scan."""
        return [
            self.output_directory / "context" / f"{car.name}.pcd",
            self.output_directory / "bboxes" / f"{car.name}.txt",
            self.output_directory / _UNFINISHED_CARS / f"{car.name}.pcd",
        ]

    def is_written(self, car: Car) -> bool:
        """Return whether all of a car's files exist."""
        return all(path.is_file() for path in self.list_paths(car))

    def write_frame(self, frame: LidarFrame) -> list[str]:
        """Crop and write the cars of one frame. Return a message for each skipped file or car."""
        try:
            points = io.read_points(frame.path)
        except InputError as error:
            return [str(error)]
        skipped = []
        for car in frame.cars:
            context = points[car.box.contains(points, _CONTEXT_MARGIN)]
            scan = context[car.box.contains(context)]
            if not len(scan):
                skipped.append(f"{frame.path}: the box of {car.name} holds no points")
                continue
            clouds = (context, car.box.corners(), scan)
            with wrap_write_errors(self.output_directory):
                for path, cloud in zip(self.list_paths(car), clouds, strict=True):
                    io.write_points(path, cloud)
        return skipped


def prepare_kitti(
    source: Path, output_directory: Path, worker_count: int | None = None
) -> PreparationSummary:
    """Crop every labeled car. Only what is missing or outdated in the output is written.

    Args:
        source: A directory of raw drives, or else of the object benchmark.
        output_directory: Receives the dataset for ``data=kitti``.
        worker_count: Number of worker processes. None depends on the number of cores.

    Returns:
        What was written, kept, removed and skipped.
    """
    summary = PreparationSummary("kitti")
    drive_paths = [
        path for path in find_tracklet_files(source) if (path.parent / "velodyne_points").is_dir()
    ]
    frames = _read_frames(source, drive_paths, summary.skipped)
    cars = [car for frame in frames for car in frame.cars]
    digests = {car.name: _hash_car_input(frame.path, car) for frame in frames for car in frame.cars}
    settings = {"kitti": [path.parent.name for path in drive_paths] or "object"}
    existing_files = _find_existing_files(output_directory)
    writer = _CarWriter(output_directory)
    cars_directory = output_directory / "cars"

    with update_output_directory(output_directory, settings, digests, existing_files, summary):
        if cars_directory.is_dir():
            cars_directory.rename(output_directory / _UNFINISHED_CARS)
        summary.kept = sum(map(writer.is_written, cars))
        pending = [frame for frame in frames if not all(map(writer.is_written, frame.cars))]
        for skipped in map_in_processes(writer.write_frame, pending, "Cropping cars", worker_count):
            summary.skipped += skipped
        cars = [car for car in cars if writer.is_written(car)]
        _write_tracklets(output_directory / "tracklets", cars)
        summary.written = len(cars) - summary.kept
        summary.removed = len(existing_files.keys() - digests.keys())
        if cars:
            (output_directory / _UNFINISHED_CARS).rename(cars_directory)

    summary.examples = [
        (car.name, car.box.enter(io.read_points(cars_directory / f"{car.name}.pcd")))
        for car in subsample_evenly(cars, MAX_EXAMPLE_COUNT)
    ]
    return summary


def _read_frames(source: Path, drive_paths: list[Path], skipped: list[str]) -> list[LidarFrame]:
    """Read the drives' labels, or else the object benchmark's. Bad files go to ``skipped``."""
    label_paths = drive_paths or find_object_label_files(source)
    if not label_paths:
        raise InputError(
            f"{source}: {TRACKLET_FILE_NAME} needs its drive's velodyne_points/data/*.bin beside it"
        )
    frames = []
    for label_path in label_paths:
        try:
            if drive_paths:
                prefix = f"{label_path.parent.name}_" if len(drive_paths) > 1 else ""
                frames += read_drive_frames(label_path, prefix)
            else:
                frames.append(read_object_frame(label_path))
        except InputError as error:
            skipped.append(str(error))
    return frames


def _hash_car_input(frame_path: Path, car: Car) -> str:
    """Hash a car's box and its frame's metadata. The frames are too large to read for this."""
    metadata = None
    if frame_path.is_file():
        status = frame_path.stat()
        metadata = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return hashlib.sha256(f"{metadata} {car.box.corners().tolist()}".encode()).hexdigest()


def _find_existing_files(output_directory: Path) -> dict[str, list[Path]]:
    """Find the files of earlier runs, finished or not, by car name."""
    paths = defaultdict(list)
    for name in ("cars", _UNFINISHED_CARS, "bboxes", "context"):
        for entry in list_directory(output_directory / name):
            paths[Path(entry.name).stem].append(Path(entry.path))
    return paths


def _write_tracklets(directory: Path, cars: list[Car]) -> None:
    """Replace the tracklet files, each of which lists the scans of one car."""
    for path in directory.glob("*tracklet_*.txt"):
        path.unlink()
    names_by_tracklet = defaultdict(list)
    for car in cars:
        if car.tracklet is not None:
            names_by_tracklet[car.tracklet].append(car.name)
    for tracklet, names in names_by_tracklet.items():
        write_lines(directory / f"{tracklet}.txt", names)
