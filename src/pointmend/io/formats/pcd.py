"""The Point Cloud Library's PCD. ASCII, binary and compressed files are read; binary is written."""

import struct
from itertools import compress, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pointmend.io.attributes import (
    AttributeColumns,
    Fields,
    deduplicate_names,
    quantize_colors,
    select_numeric,
    split_into_columns,
)
from pointmend.io.columns import ReadOptions
from pointmend.io.coordinates import check_column_count, check_point_count, fits_float32
from pointmend.io.formats import records
from pointmend.io.metadata import (
    apply_metadata_comments,
    describe_omissions,
    encode_metadata_comments,
)
from pointmend.io.organized import infer_camera_metadata
from pointmend.structures import PointCloud

_MAX_HEADER_LINES = 1000
_DTYPE_KINDS = {"F": "f", "I": "i", "U": "u"}
_ENCODINGS = ("ascii", "binary", "binary_compressed")
_PADDING_FIELD = "_"
_PACKED_COLOR_FIELDS = ("rgb", "rgba")
_NORMAL_FIELDS = ("normal_x", "normal_y", "normal_z")
_IDENTITY_POSE = [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]  # a translation and a quaternion
_MAX_LZF_EXPANSION = 88  # three bytes can encode 264
_FLOAT64_WARNING = (
    "The coordinates need float64 (doubles), which Open3D's read_point_cloud reads as zeros in "
    "PCD, and which PCL's point types lack. Write PLY or LAS for them."
)


class _Header(NamedTuple):
    """A parsed PCD header."""

    dtype: np.dtype  # with a gap for each padding field
    entries: dict[str, list[str]]  # the words of each line, by keyword in upper case
    comments: list[str]
    point_count: int
    encoding: str


def read_pcd(path: Path, options: ReadOptions) -> PointCloud:
    """Read a PCD file.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        The cloud, with the sensor's orientation and its precision in ``headers["pcd"]``.
    """
    with path.open("rb") as stream:
        header = _read_header(stream)
        dtype = header.dtype
        count = header.point_count
        if header.encoding == "ascii":
            # A value of up to 8 bytes takes at least one character.
            if sum(dtype[name].itemsize for name in dtype.names or ()) > 8 * path.stat().st_size:
                raise ValueError("its COUNT line declares more values than it has")
            lines = iter(_remove_text_padding(stream, header) or stream)
            fields, coordinates = records.read_text_records(lines, dtype, count, options)
        elif header.encoding == "binary":
            fields, coordinates = records.read_binary_records(stream, dtype, count, options)
        else:
            rows = _decompress_records(stream, dtype, count)
            fields, coordinates = records.split_records([rows], dtype, count, options)
    if not options.with_attributes:
        return PointCloud(fields[records.POINTS_KEY])

    cloud = records.build_cloud(_unpack_colors(fields), coordinates)
    pose = [float(value.replace(",", ".")) for value in header.entries.get("VIEWPOINT", [])]
    if len(pose) != len(_IDENTITY_POSE):
        pose = _IDENTITY_POSE
    width = next(iter(header.entries.get("WIDTH", [])), "")
    if width.isdecimal() and int(width) and len(cloud) % int(width) == 0:
        infer_camera_metadata(cloud, int(width))
    if pose != _IDENTITY_POSE or cloud.up == "-y":  # the identity also stands for an unknown pose
        cloud.viewpoint = np.array(pose[:3])
    apply_metadata_comments(cloud, header.comments)
    cloud.headers["pcd"] = {"orientation": pose[3:], "exact": cloud.points.dtype == np.float64}
    return cloud


def write_pcd(stream: BinaryIO, cloud: PointCloud) -> list[str]:
    """Write a binary PCD file.

    Coordinates are float32 if that loses little and ``headers["pcd"]["exact"]`` is not set.

    Args:
        stream: Destination.
        cloud: Cloud to write.

    Returns:
        Warnings about omitted or rounded data.
    """
    source_header = cloud.headers.get("pcd", {})
    comments, warnings = encode_metadata_comments(cloud, "PCD")
    points = cloud.points
    if points.dtype == np.float64:
        if source_header.get("exact") or cloud.degrees or not fits_float32(points):
            warnings.append(_FLOAT64_WARNING)
        else:
            points = points.astype(np.float32)
    attributes, omitted = select_numeric(cloud.attributes)
    attributes, color_warnings = quantize_colors(attributes, "PCD")
    if "normal" in attributes:  # Open3D would read float64 normals as zeros too
        attributes["normal"] = attributes["normal"].astype(np.float32, copy=False)
    columns = split_into_columns(
        _pack_colors(attributes), _NORMAL_FIELDS, reserved_names=("x", "y", "z", _PADDING_FIELD)
    )
    position = _IDENTITY_POSE[:3] if cloud.viewpoint is None else cloud.viewpoint
    pose = [*position, *source_header.get("orientation", _IDENTITY_POSE[3:])]

    stream.write(_format_header(points, columns, pose, comments))
    records.write_binary_records(stream, [points, *(column.values for column in columns.values())])
    return warnings + color_warnings + describe_omissions("PCD", omitted)


def _read_header(stream: BinaryIO) -> _Header:
    """Read and validate the header. Versions before 0.7 omit most of its lines."""
    entries: dict[str, list[str]] = {}
    comments = []
    records.check_line_endings(stream)
    for line in islice(stream, _MAX_HEADER_LINES):
        keyword, *words = line.decode(errors="replace").lstrip("\ufeff").split() or [""]
        if keyword == "#":
            comments.append(" ".join(words))
        entries[keyword.upper()] = words
        if keyword.upper() == "DATA":
            break
    names = entries.get("FIELDS") or entries.get("COLUMNS")
    if not names or not entries.get("DATA") or not (entries.get("POINTS") or entries.get("WIDTH")):
        raise ValueError("is not a PCD file: its header needs FIELDS, POINTS and DATA")
    check_column_count(len(names))
    invalid_line_error = ValueError("its FIELDS, SIZE, TYPE, COUNT, POINTS or DATA line is invalid")
    encoding = entries["DATA"][0].lower()
    if encoding not in _ENCODINGS:
        raise invalid_line_error
    try:
        dtype = _build_record_dtype(names, entries)
        factors = entries.get("POINTS") or [entries["WIDTH"][0], *entries.get("HEIGHT", [])]
        point_count = int(factors[0]) * (int(factors[1]) if len(factors) > 1 else 1)
    except (ValueError, KeyError, TypeError) as error:  # np.dtype raises TypeError for a bad SIZE
        raise invalid_line_error from error
    check_point_count(point_count)
    return _Header(dtype, entries, comments, point_count, encoding)


def _build_record_dtype(names: list[str], entries: dict[str, list[str]]) -> np.dtype:
    """Build the dtype of one point from the lines SIZE, TYPE and COUNT."""
    sizes = entries.get("SIZE", ["4"] * len(names))
    kinds = entries.get("TYPE", ["F"] * len(names))
    counts = map(int, entries.get("COUNT", ["1"] * len(names)))
    field_names = []
    formats = []
    offsets = []
    record_size = 0
    for name, size, kind, count in zip(names, sizes, kinds, counts, strict=True):
        scalar_dtype = np.dtype(f"<{_DTYPE_KINDS[kind.upper()]}{int(size)}")
        if name != _PADDING_FIELD and count:
            field_names.append(name)
            formats.append(scalar_dtype if count == 1 else np.dtype((scalar_dtype, (count,))))
            offsets.append(record_size)
        record_size += scalar_dtype.itemsize * count
    return np.dtype(
        {
            "names": deduplicate_names(field_names),
            "formats": formats,
            "offsets": offsets,
            "itemsize": record_size,
        }
    )


def _decompress_records(stream: BinaryIO, dtype: np.dtype, count: int) -> np.ndarray:
    """Decompress LZF data, which stores one field after the other, into records, ``(count,)``."""
    import lzf

    corrupt_data_error = ValueError("its compressed data is corrupt or truncated")
    compressed_size, size = struct.unpack("<II", stream.read(8).ljust(8, b"\0"))
    stored_dtype = dtype
    if size != count * dtype.itemsize:  # PCL omits the padding
        stored_dtype = np.dtype([(name, dtype[name]) for name in dtype.names or ()])
    if (
        size != count * stored_dtype.itemsize
        or compressed_size > records.count_remaining_bytes(stream)
        or size > _MAX_LZF_EXPANSION * compressed_size
    ):
        raise corrupt_data_error
    try:
        data = lzf.decompress(stream.read(compressed_size), size) if size else b""
    except ValueError:
        raise corrupt_data_error from None
    if data is None or len(data) != size:
        raise corrupt_data_error
    rows = np.empty(count, dtype)
    for name, (field_dtype, offset, *_) in (stored_dtype.fields or {}).items():
        rows[name] = np.frombuffer(data, field_dtype, count, offset * count)
    return rows


def _remove_text_padding(stream: BinaryIO, header: _Header) -> list[bytes] | None:
    """Read the lines without padding values, which programs other than PCL print as zeros.

    Return None, and read nothing, if the header declares no padding.
    """
    names = header.entries.get("FIELDS", [])
    if _PADDING_FIELD not in names:
        return None
    counts = map(int, header.entries.get("COUNT", ["1"] * len(names)))
    is_data = [
        name != _PADDING_FIELD
        for name, count in zip(names, counts, strict=True)
        for _ in range(count)
    ]
    rows = (line.split() for line in records.iterate_nonblank_lines(stream))
    return [b" ".join(compress(row, is_data) if len(row) == len(is_data) else row) for row in rows]


def _unpack_colors(fields: Fields) -> Fields:
    """Unpack ``rgb`` or ``rgba``: four bytes of any type, in the order blue, green, red, alpha."""
    unpacked = {}
    for name, values in fields.items():
        if name in _PACKED_COLOR_FIELDS and values.ndim == 1 and values.itemsize == 4:
            bgra = values.astype(values.dtype.newbyteorder("<")).view(np.uint8).reshape(-1, 4)
            unpacked["color"] = np.stack([bgra[:, channel] for channel in (2, 1, 0)], 1)
            if name == "rgba":
                unpacked["alpha"] = bgra[:, 3].copy()
        else:
            unpacked[name] = values
    return unpacked


def _pack_colors(attributes: Fields) -> Fields:
    """Pack 8-bit ``color`` into ``rgb``, or with an 8-bit ``alpha`` into ``rgba``."""
    if "color" not in attributes:
        return attributes
    alpha = attributes.get("alpha")
    has_alpha = alpha is not None and alpha.dtype == np.uint8 and alpha.ndim == 1
    packed = {}
    for name, values in attributes.items():
        if name == "color":
            bgra = np.zeros((len(values), 4), np.uint8)
            records.copy_rows(bgra[:, 2::-1], values)
            if has_alpha:
                bgra[:, 3] = attributes["alpha"]
                packed["rgba"] = bgra.view("<u4")[:, 0]
            else:
                packed["rgb"] = bgra.view("<f4")[:, 0]
        elif name in _PACKED_COLOR_FIELDS:
            packed[f"{name}_"] = values
        elif name != "alpha" or not has_alpha:
            packed[name] = values
    return packed


def _format_header(
    points: np.ndarray, columns: dict[str, AttributeColumns], pose: list[float], comments: list[str]
) -> bytes:
    """Format the header of a binary file."""
    fields = [(axis, points.dtype, 1) for axis in "xyz"]
    for name, (column_names, values) in columns.items():
        if name == "normal":
            fields += [(column_name, values.dtype, 1) for column_name in column_names]
        else:
            fields.append((column_names[0].removesuffix("[0]"), values.dtype, len(column_names)))
    names, dtypes, counts = zip(*fields, strict=True)
    viewpoint = [np.format_float_positional(float(value), trim="-") for value in pose]
    lines = [
        "# .PCD v0.7 - Point Cloud Data file format",
        *(f"# {comment}" for comment in comments),
        "VERSION 0.7",
        "FIELDS " + " ".join(names),
        "SIZE " + " ".join(str(dtype.itemsize) for dtype in dtypes),
        "TYPE " + " ".join(dtype.kind.upper() for dtype in dtypes),
        "COUNT " + " ".join(map(str, counts)),
        f"WIDTH {len(points)}",
        "HEIGHT 1",
        "VIEWPOINT " + " ".join(viewpoint),
        f"POINTS {len(points)}",
        "DATA binary\n",
    ]
    return "\n".join(lines).encode()
