"""COLMAP's sparse points: points3D.txt and points3D.bin. The tracks are not read."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pointmend.io.coordinates import check_declared_count, check_point_count
from pointmend.io.formats.records import parse_records
from pointmend.structures import PointCloud

HEADER_LINE_COUNT = 4
_POINT_DTYPE = np.dtype(
    [("POINT3D_ID", "<i8"), ("xyz", "<f8", 3), ("color", "u1", 3), ("ERROR", "<f8")]
)
_VALUES_PER_POINT = 8
_ID_AND_COLOR_COLUMNS = (0, 4, 5, 6)
_COUNT_SIZE = 8  # bytes of the point count, and of a track's length
_TRACK_ENTRY_SIZE = 8


def is_colmap_text(path: Path, first_lines: list[str]) -> bool:
    """Check whether a text file is COLMAP's list of points.

    Args:
        path: Path of the file.
        first_lines: Its first lines: at least one, and up to ``HEADER_LINE_COUNT``.

    Returns:
        True if it has COLMAP's header, or no header but COLMAP's file name and columns.

    Raises:
        ValueError: It is COLMAP's list of cameras or images.
    """
    comments = "".join(line for line in first_lines if line.startswith("#"))
    if "IMAGE_ID, QW" in comments or "CAMERA_ID, MODEL" in comments:
        raise ValueError("has COLMAP's cameras; its points are in points3D.txt")
    if path.name.lower() == "points3d.txt" and not comments:
        cells = first_lines[0].split()
        return len(cells) >= _VALUES_PER_POINT and all(
            cells[index].isdecimal() for index in _ID_AND_COLOR_COLUMNS
        )
    return "POINT3D_ID, X, Y, Z" in comments


def read_colmap_text(lines: Iterable[str]) -> PointCloud:
    """Read points3D.txt.

    Args:
        lines: All lines of the file, with their line breaks.

    Returns:
        The points, with the attributes ``POINT3D_ID``, ``color`` and ``ERROR``.
    """
    point_lines = []
    declared_count = None
    for line in lines:
        if line.startswith("# Number of points:"):
            declared_count = int(line.split(":")[1].split(",")[0])
        elif line.strip() and not line.startswith("#"):
            cells = line.split(None, _VALUES_PER_POINT)[:_VALUES_PER_POINT]
            point_lines.append(" ".join(cells).encode())
    check_point_count(len(point_lines))
    # Scripts that filter the points often keep the count, but they terminate their last line.
    if declared_count is not None and not line.endswith("\n"):
        check_declared_count(declared_count, len(point_lines))
    return _build_cloud(parse_records(point_lines, _POINT_DTYPE))


def read_colmap_binary(path: Path) -> PointCloud:
    """Read points3D.bin.

    Args:
        path: File to read.

    Returns:
        The points, with the attributes ``POINT3D_ID``, ``color`` and ``ERROR``.
    """
    data = path.read_bytes()
    declared_count = int.from_bytes(data[:_COUNT_SIZE], "little")
    check_point_count(declared_count)
    point_records: list[bytes] = []
    offset = _COUNT_SIZE
    while len(point_records) < declared_count:
        point_end = offset + _POINT_DTYPE.itemsize
        track_start = point_end + _COUNT_SIZE
        if track_start > len(data):
            break
        point_records.append(data[offset:point_end])
        track_length = int.from_bytes(data[point_end:track_start], "little")
        offset = track_start + _TRACK_ENTRY_SIZE * track_length
    check_declared_count(declared_count, len(point_records))
    return _build_cloud(np.frombuffer(b"".join(point_records), _POINT_DTYPE).copy())


def _build_cloud(records: np.ndarray) -> PointCloud:
    """Build a cloud from records of ``_POINT_DTYPE``, ``(N,)``."""
    attributes = {name: records[name].copy() for name in ("POINT3D_ID", "color", "ERROR")}
    return PointCloud(records["xyz"], attributes)
