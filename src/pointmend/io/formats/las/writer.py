"""Writing LAS and LAZ files, with the header that a cloud was read with or with a new one."""

from copy import deepcopy
from typing import BinaryIO

import laspy
import numpy as np
from laspy.header import Version
from laspy.point.dims import is_point_fmt_compatible_with_version
from laspy.vlrs.vlrlist import VLRList

from pointmend.errors import InputError
from pointmend.io.attributes import RGB_FIELDS, Fields, select_numeric
from pointmend.io.formats.las import reader
from pointmend.io.formats.las.crs import has_only_geo_keys, is_wkt, write_crs
from pointmend.io.formats.las.dimensions import (
    COORDINATE_DIMENSIONS,
    assign_dimensions,
    count_standard_matches,
)
from pointmend.io.metadata import describe_omissions
from pointmend.structures.cloud import PointCloud, convert_colors

_LEGACY_FORMAT_IDS: tuple[int, ...] = (0, 1)
_LAS_1_4_FORMAT_IDS = (6, 8)
_FORMAT_IDS_WITH_COLOR = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}
_RETURN_DIMENSIONS = ("return_number", "number_of_returns")
_MAX_INT32 = 2**31 - 1
_MIN_EXTENT = 1e-290  # the scale of a smaller one would underflow
_POINTS_PER_REDUCTION_ROW = 256


def write_las(stream: BinaryIO, cloud: PointCloud, compress: bool = False) -> list[str]:
    """Write a LAS file. A cloud that came from one keeps its header, and its points their bytes.

    Args:
        stream: Destination.
        cloud: Cloud to write.
        compress: Whether to write LAZ.

    Returns:
        Warnings about omitted, renamed or rounded data.
    """
    source: reader.LasSource | None = cloud.headers.get("las")
    attributes, omitted = select_numeric(cloud.attributes)
    measured = attributes.pop("measured", None)
    colors = attributes.pop("color", None)

    header = deepcopy(source.header) if source else _create_header(attributes, cloud.crs)
    _upgrade_format(header, needs_color=colors is not None)
    omitted += _update_records(header, cloud, source)
    warnings = _fit_quantization(header, cloud, keep_existing=source is not None)
    fields, dimension_warnings = assign_dimensions(header, attributes)
    warnings += dimension_warnings
    if not source and any(header.point_format.extra_dimensions):
        header.version = Version(1, 4)  # the first that describes extra bytes

    keeps_8_bits = source and source.has_8_bit_colors and getattr(colors, "dtype", None) == np.uint8
    color_dtype = np.uint8 if keeps_8_bits else np.uint16
    with laspy.LasWriter(stream, header, compress, closefd=False, encoding_errors="ignore") as file:
        for batch_start in range(0, len(cloud), reader.POINTS_PER_BATCH):
            batch_size = min(reader.POINTS_PER_BATCH, len(cloud) - batch_start)
            batch = laspy.PackedPointRecord.zeros(batch_size, header.point_format)
            for offset in range(0, batch_size, reader.POINTS_PER_BLOCK):
                block = batch[offset : offset + reader.POINTS_PER_BLOCK]
                rows = slice(batch_start + offset, batch_start + offset + len(block))
                block_fields = {name: values[rows] for name, values in fields.items()}
                if colors is not None:
                    channels = convert_colors(colors[rows], color_dtype).T
                    block_fields |= dict(zip(RGB_FIELDS, channels, strict=True))
                is_filled = None if measured is None else ~measured[rows]
                _encode_block(block, header, cloud.points[rows], block_fields, is_filled)
            file.write_points(batch)
        if header.evlrs:
            file.write_evlrs(VLRList(header.evlrs))

    if cloud.up not in (None, "z"):
        warnings.append(f"Programs assume that LAS is z up, but this cloud is {cloud.up} up.")
    if cloud.viewpoint is not None:
        omitted.append("the viewpoint")
    return warnings + describe_omissions("LAS", omitted)


def write_laz(stream: BinaryIO, cloud: PointCloud) -> list[str]:
    """Write a LAZ file, as ``write_las`` does.

    Args:
        stream: Destination.
        cloud: Cloud to write.

    Returns:
        Warnings about omitted or rounded data.
    """
    return write_las(stream, cloud, compress=True)


def _create_header(attributes: Fields, crs: str | None) -> laspy.LasHeader:
    """Create a header with the oldest point format that has the most matching standard fields."""
    format_ids = _LEGACY_FORMAT_IDS + _LAS_1_4_FORMAT_IDS
    if crs:  # only the legacy formats allow the GeoTIFF keys that store an EPSG code
        format_ids = _LAS_1_4_FORMAT_IDS if is_wkt(crs) else _LEGACY_FORMAT_IDS
    format_id = format_ids[0]
    if attributes:
        format_id = max(
            format_ids,
            key=lambda candidate: count_standard_matches(attributes, laspy.PointFormat(candidate)),
        )
    version = "1.4" if format_id in _LAS_1_4_FORMAT_IDS else "1.2"
    header = laspy.LasHeader(point_format=format_id, version=version)
    header.generating_software = "pointmend"
    return header


def _upgrade_format(header: laspy.LasHeader, needs_color: bool) -> None:
    """Switch to a point format with colors if needed, and to a version from 1.1 that has it."""
    version = max(header.version, Version(1, 1))
    point_format = header.point_format
    if needs_color and point_format.id in _FORMAT_IDS_WITH_COLOR:
        version = max(version, Version(1, 2))
        point_format = laspy.PointFormat(_FORMAT_IDS_WITH_COLOR[point_format.id])
        point_format.dimensions.extend(header.point_format.extra_dimensions)
    if not is_point_fmt_compatible_with_version(point_format.id, str(version)):
        version = Version(1, 4)  # the only one that has every point format
    if version != header.version or point_format.id != header.point_format.id:
        header.set_version_and_point_format(version, point_format)


def _update_records(
    header: laspy.LasHeader, cloud: PointCloud, source: reader.LasSource | None
) -> list[str]:
    """Update the coordinate system, drop what cannot be carried over, and name what is lost."""
    omitted = []
    for vlrs in (header.vlrs, header.evlrs or []):  # COPC's index describes the old point order
        vlrs[:] = [vlr for vlr in vlrs if vlr.user_id != reader.COPC_USER_ID]
    source_crs = source.crs if source else None
    if cloud.crs != source_crs and not write_crs(header, cloud.crs, cloud.degrees):
        omitted.append(
            f"the coordinate system {cloud.crs!r}, which is neither WKT nor an EPSG code"
        )
    # These formats require the bit, but it would make other programs ignore GeoTIFF keys.
    if header.point_format.id >= _LAS_1_4_FORMAT_IDS[0] and not has_only_geo_keys(header):
        header.global_encoding.wkt = True
    if header.global_encoding.waveform_data_packets_internal:
        header.global_encoding.waveform_data_packets_internal = False
        header.start_of_waveform_data_packet_record = 0
        omitted.append("the waveforms")
    return omitted


def _compute_bounds(points: np.ndarray) -> np.ndarray:
    """Compute the minimum and the maximum, float64, ``(2, 3)``, of ``points``, ``(N, 3)``."""
    # NumPy reduces over long rows many times faster than over rows of three.
    split_index = len(points) // _POINTS_PER_REDUCTION_ROW * _POINTS_PER_REDUCTION_ROW
    parts = [points[split_index:]]
    if split_index:
        long_rows = points[:split_index].reshape(-1, 3 * _POINTS_PER_REDUCTION_ROW)
        parts += [long_rows.min(0).reshape(-1, 3), long_rows.max(0).reshape(-1, 3)]
    candidates = np.concatenate(parts, dtype=float)
    return np.stack([candidates.min(0), candidates.max(0)])


def _fit_quantization(header: laspy.LasHeader, cloud: PointCloud, keep_existing: bool) -> list[str]:
    """Set the offsets and scales so that all points fit in int32, and return warnings.

    A new scale is the smallest power of ten that fits.
    """
    bounds = _compute_bounds(cloud.points)
    lower, upper = bounds
    sizes = upper - lower
    if not np.isfinite(sizes).all():
        raise InputError("LAS cannot store points with NaN or infinity")
    center = (lower + upper) / 2

    def fits_int32() -> bool:
        return bool((np.abs((bounds - header.offsets) / header.scales) <= _MAX_INT32).all())

    if keep_existing:
        if fits_int32():
            return []
        step_counts = np.rint((center - header.offsets) / header.scales)
        header.offsets = header.offsets + step_counts * header.scales
        if fits_int32():
            return ["The LAS offsets are moved by multiples of the scales, so that all points fit."]
    extents = np.full(3, sizes.max())
    if cloud.degrees:  # the height has another unit
        extents = np.array([sizes[:2].max(), sizes[:2].max(), sizes[2]])
    header.offsets = center
    header.scales = 10 ** np.ceil(np.log10(np.where(extents > _MIN_EXTENT, extents, 1) / 2**31))
    warning = "The LAS scales and offsets are changed, so that all points fit."
    return [warning] if keep_existing else []


def _encode_block(
    records: laspy.PackedPointRecord,
    header: laspy.LasHeader,
    points: np.ndarray,
    fields: Fields,
    is_filled: np.ndarray | None,
) -> None:
    """Fill zeroed records with ``points``, ``(M, 3)``, their fields and valid return numbers."""
    for axis, name in enumerate(COORDINATE_DIMENSIONS):
        steps = np.subtract(points[:, axis], header.offsets[axis], dtype=float)
        steps /= header.scales[axis]
        records.array[name] = np.rint(steps, out=steps)
    fields = {name: np.ones(len(points), np.uint8) for name in _RETURN_DIMENSIONS} | fields
    if is_filled is not None and is_filled.any():
        # "synthetic" is the standard's flag for points that no sensor measured.
        fields["synthetic"] = is_filled | (fields.get("synthetic", 0) != 0)
        fields |= {name: np.maximum(fields[name], is_filled) for name in _RETURN_DIMENSIONS}
    for name, values in fields.items():
        _encode_dimension(records, name, values)


def _encode_dimension(records: laspy.PackedPointRecord, name: str, values: np.ndarray) -> None:
    """Store ``values``, ``(M, ...)``, in one dimension of zeroed records."""
    if name not in records.array.dtype.names:  # a bit field
        byte_name, bit_field = records.sub_fields_dict[name]
        lowest_bit = np.uint8(bit_field.mask & -bit_field.mask)
        records.array[byte_name] |= values.astype(np.uint8, copy=False) * lowest_bit
        return
    dimension = records.point_format.dimension_by_name(name)
    if dimension.is_scaled:
        values = (values - dimension.offsets) / dimension.scales
        dtype = records.array[name].dtype
        if dtype.kind != "f":
            values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    records.array[name] = values
