"""Reading LAS and LAZ files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np

from pointmend.io.attributes import RGB_FIELDS, Fields, build_attributes
from pointmend.io.columns import ReadOptions
from pointmend.io.coordinates import check_point_count, is_in_degree_range
from pointmend.io.formats.las.crs import is_crs_vlr, list_vlrs, read_crs, read_unit
from pointmend.io.formats.las.dimensions import COORDINATE_DIMENSIONS, ORIGINAL_NAME_PREFIX
from pointmend.io.formats.las.validation import (
    LASZIP_USER_ID,
    check_vlr_sizes,
    find_max_chunk_size,
)
from pointmend.io.formats.records import POINTS_KEY, collect_blocks
from pointmend.io.metadata import RESTRICTED_CONTENT_KEY
from pointmend.structures import PointCloud

POINTS_PER_BATCH = 800_000  # sixteen of LAZ's default chunks, so that all cores have work
POINTS_PER_BLOCK = 25_000  # fits in the CPU cache, as each field is one pass over the records
COPC_USER_ID = "copc"
_MAX_BYTES_PER_BATCH = 2**26
_STRUCTURAL_USER_IDS = ("LASF_Spec", LASZIP_USER_ID, COPC_USER_ID)
# Every point format has these, and most files leave them at zero.
_OPTIONAL_DIMENSION = re.compile(
    "scan_.*|edge_of_flight_line|synthetic|key_point|withheld|overlap|scanner_channel|user_data"
    "|point_source_id"
)


class LasSource(NamedTuple):
    """What a cloud keeps of its LAS file, in ``headers["las"]``.

    Attributes:
        header: The header, with its records.
        crs: The coordinate system as it was read, to detect a change.
        has_8_bit_colors: Whether the colors end at 255, which violates the standard but is common.
    """

    header: laspy.LasHeader
    crs: str | None
    has_8_bit_colors: bool


def read_las(path: Path, options: ReadOptions) -> PointCloud:
    """Read a LAS or LAZ file of any point format.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        The cloud, with z up. Attributes have laspy's names, and ``synthetic`` sets ``measured``.
    """
    check_vlr_sizes(path)
    with _open_file(path) as file:
        header = file.header
        check_point_count(header.point_count)
        blocks = (
            _decode_block(batch[start : start + POINTS_PER_BLOCK], header, options)
            for batch in _iterate_batches(file, path)
            for start in range(0, len(batch), POINTS_PER_BLOCK)
        )
        fields = collect_blocks(blocks, header.point_count)
    cloud = PointCloud(fields.pop(POINTS_KEY), up="z")
    if not options.with_attributes or not len(cloud):
        return cloud

    for dimension in header.point_format.extra_dimensions:
        if dimension.description.startswith(ORIGINAL_NAME_PREFIX) and dimension.name in fields:
            original_name = dimension.description.removeprefix(ORIGINAL_NAME_PREFIX)
            fields[original_name] = fields.pop(dimension.name)
    if "synthetic" in fields:
        fields["measured"] = fields["synthetic"] == 0
    cloud.attributes = build_attributes(fields)
    cloud.crs, is_geographic = read_crs(header)
    cloud.degrees = is_geographic and is_in_degree_range(cloud.points)
    cloud.unit = read_unit(header, cloud.crs, cloud.degrees)
    colors = cloud.attributes.get("color")
    has_8_bit_colors = colors is not None and colors.dtype == np.uint8 and bool(colors.any())
    cloud.headers["las"] = LasSource(header, cloud.crs, has_8_bit_colors)
    if not all(is_crs_vlr(vlr) or vlr.user_id in _STRUCTURAL_USER_IDS for vlr in list_vlrs(header)):
        cloud.headers[RESTRICTED_CONTENT_KEY] = {
            "the LAS file's custom records (VLRs)": (".las", ".laz")
        }
    return cloud


def _open_file(path: Path) -> laspy.LasReader:
    """Open a file, which parses its header and its records."""
    try:
        return laspy.open(path)
    except Exception as error:  # laspy does not validate, and fails with any exception type
        raise ValueError(f"has a corrupt header: {error}") from error


def _iterate_batches(file: laspy.LasReader, path: Path) -> Iterator[laspy.ScaleAwarePointRecord]:
    """Check the declared sizes, then yield the point records in batches."""
    header = file.header
    message = f"is truncated or corrupt: its header declares {header.point_count} points"
    batch_size = min(POINTS_PER_BATCH, _MAX_BYTES_PER_BATCH // header.point_format.size)
    data_end = header.offset_to_point_data + header.point_count * header.point_format.size
    if not header.are_points_compressed and path.stat().st_size < data_end:
        raise ValueError(message)
    try:
        is_compressed = header.are_points_compressed and header.point_count
        if is_compressed and find_max_chunk_size(path, header) > batch_size:
            file.laz_backend = laspy.LazBackend.Lazrs  # the parallel one allocates entire chunks
        yield from file.chunk_iterator(batch_size)
    except (KeyboardInterrupt, SystemExit, GeneratorExit, MemoryError):
        raise
    except BaseException as error:  # a panic in the decompressor is not an Exception
        raise ValueError(message) from error


def _decode_block(
    records: laspy.ScaleAwarePointRecord, header: laspy.LasHeader, options: ReadOptions
) -> Fields:
    """Decode point records into fields, each ``(M, ...)``, without unused optional ones."""
    points = np.empty((3, len(records)))
    for axis, name in enumerate(COORDINATE_DIMENSIONS):
        np.multiply(records.array[name], header.scales[axis], out=points[axis])
        points[axis] += header.offsets[axis]
    fields = {POINTS_KEY: points.T}
    if not options.with_attributes:
        return fields
    for name in header.point_format.dimension_names:
        if name in COORDINATE_DIMENSIONS or (name in RGB_FIELDS and "color" in fields):
            continue
        if name == "red" and "blue" in header.point_format.standard_dimension_names:
            offset = records.array.dtype.fields[name][1]
            fields["color"] = records.array.getfield(np.dtype(("<u2", (3,))), offset)
            continue
        values = np.asarray(records[name])
        if not _OPTIONAL_DIMENSION.fullmatch(name) or values.any():
            fields[name] = values
    return fields
