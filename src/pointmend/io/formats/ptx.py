"""Leica's PTX: one or more gridded scans as text, each with the pose of its scanner."""

import codecs
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointmend.io.attributes import Fields, build_attributes
from pointmend.io.columns import ReadOptions
from pointmend.io.coordinates import check_declared_count, check_point_count
from pointmend.io.formats import records
from pointmend.io.formats.multi_scan import POINTS_PER_BLOCK, concatenate_blocks, merge_scans
from pointmend.structures import PointCloud

_HEADER_LINE_COUNT = 10


class _ScanHeader(NamedTuple):
    """The header of one scan."""

    ray_count: int
    viewpoint: np.ndarray  # (3,)
    transform: np.ndarray  # (4, 4), for row vectors


def read_ptx(path: Path, options: ReadOptions) -> PointCloud:
    """Read a PTX file.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        All scans in their common frame, without the rays that have no return.
    """
    scans = []
    start_index = 0
    with path.open("rb") as stream:
        if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            stream.seek(0)
        records.check_line_endings(stream)
        lines = records.iterate_nonblank_lines(stream)
        while header_lines := list(islice(lines, _HEADER_LINE_COUNT)):
            header = _parse_header(header_lines, start_index)
            check_point_count(header.ray_count)
            check_point_count(start_index + header.ray_count)
            if header.ray_count:
                scans.append(_read_scan(lines, header, start_index, options))
            start_index += header.ray_count
    return merge_scans(scans)


def _parse_header(lines: list[bytes], start_index: int) -> _ScanHeader:
    """Parse the header of the scan that follows ``start_index`` rays."""
    try:
        rows = [[float(cell) for cell in line.replace(b",", b".").split()] for line in lines]
        (column_count,), (row_count,), position, *_ = rows
        return _ScanHeader(
            ray_count=int(column_count) * int(row_count),
            viewpoint=np.array(position).reshape(3),
            transform=np.array(rows[6:]).reshape(4, 4),
        )
    except (ValueError, OverflowError):
        location = f" after point {start_index}" if start_index else ""
        raise ValueError(
            f"needs a PTX header of two counts, a position, three axes and a matrix{location}"
        ) from None


def _read_scan(
    lines: Iterator[bytes], header: _ScanHeader, start_index: int, options: ReadOptions
) -> PointCloud:
    """Read the rays of one scan."""
    blocks = []
    ray_count = 0
    column_count = 0
    while block := list(islice(lines, min(POINTS_PER_BLOCK, header.ray_count - ray_count))):
        # Some scanners omit the color of a ray without a return, so one line is not enough.
        column_count = column_count or max(3, *(len(line.split()) for line in block))
        rays = _parse_rays(block, column_count, start_index + ray_count)
        ray_count += len(block)
        has_return = rays[:, :3].any(1)
        blocks.append(_split_fields(rays[has_return], header.transform, options))
    check_declared_count(header.ray_count, ray_count)
    fields = concatenate_blocks(blocks)
    points = fields.pop(records.POINTS_KEY)
    return PointCloud(points, build_attributes(fields), viewpoint=header.viewpoint)


def _parse_rays(lines: list[bytes], column_count: int, start_index: int) -> np.ndarray:
    """Parse rays, ``(N, column_count)``. One without a return is zero, and may be shorter."""
    try:
        return records.parse_matrix(lines, column_count, start_index)
    except ValueError:
        zero_line = b"0 " * column_count
        lines = [
            line if any(cell.strip(b"-0.,") for cell in line.split()[:3]) else zero_line
            for line in lines
        ]
        return records.parse_matrix(lines, column_count, start_index)


def _split_fields(rays: np.ndarray, transform: np.ndarray, options: ReadOptions) -> Fields:
    """Split and transform rows, ``(N, K)``, of x, y, z and optional intensity, color and normal."""
    rotation = transform[:3, :3]
    with np.errstate(invalid="ignore"):  # a row with infinity is dropped later
        fields = {records.POINTS_KEY: rays[:, :3] @ rotation + transform[3, :3]}
    if not options.with_attributes:
        return fields
    column_count = rays.shape[1]
    if column_count in (4, 7, 10):
        fields["intensity"] = rays[:, 3].copy()
    if column_count in (6, 7, 10):
        fields["color"] = (rays[:, 3:] if column_count == 6 else rays[:, 4:7]).astype(np.float32)
    if column_count == 10:
        fields["normal"] = rays[:, 7:] @ rotation
    return fields
