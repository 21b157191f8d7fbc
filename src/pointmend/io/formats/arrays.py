"""Clouds in arrays, as NPY, NPZ and HDF5 files store them. A point is a row or a record."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from pointmend.io.attributes import (
    Fields,
    build_attributes,
    deduplicate_names,
    infer_column_names,
    make_unique_name,
)
from pointmend.io.column_inference import (
    MAX_FIELDS_PER_POINT,
    infer_coordinates,
    is_clearly_coordinate,
    is_transposed,
)
from pointmend.io.columns import CoordinateColumns, ReadOptions, resolve_coordinates
from pointmend.io.coordinates import (
    check_column_count,
    check_point_count,
    convert_to_float,
    sample_rows,
)
from pointmend.io.formats import records
from pointmend.io.metadata import METADATA_KEYS, RESTRICTED_CONTENT_KEY, apply_metadata
from pointmend.io.organized import infer_camera_metadata, is_organized
from pointmend.structures import PointCloud

_POINT_ARRAY_NAMES = ("points", "xyz", "data", "vertices", "pc", "cloud")
_FACE_ARRAY_NAMES = ("faces", "triangles")
# The size of the corner of a table from which its coordinate columns are inferred.
_INSPECTED_ROW_COUNT = 64
_INSPECTED_COLUMN_COUNT = 8


class LazyArray(NamedTuple):
    """An array in a file, whose size can be checked before it is read.

    Attributes:
        shape: Its shape.
        dtype: Its dtype.
        load: Reads it.
        is_written: False if the file has no data for a part of it, which then reads as a constant.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]
    is_written: bool = True


def read_array(array: LazyArray, options: ReadOptions) -> PointCloud:
    """Read a cloud from one array.

    Args:
        array: Records with named fields, or numbers of shape ``(N, K)``, ``(1, N, K)``,
            ``(K, N)`` or, for an organized cloud, ``(H, W, K)`` or ``(3, H, W)``, with ``K >= 3``.
        options: What to read.

    Returns:
        The cloud, with the other columns as attributes.
    """
    _check_written(array)
    if array.dtype.names:
        count = math.prod(array.shape)
        check_point_count(count)
        blocks = [array.load().ravel()]
        return records.build_cloud(*records.split_records(blocks, array.dtype, count, options))
    is_batch_of_one = len(array.shape) > 2 and array.shape[0] == 1
    shape = array.shape[1:] if is_batch_of_one else array.shape
    if len(shape) == 3 and array.dtype.kind in "fi":
        cloud = _read_organized_array(array, shape, options)
        if cloud:
            return cloud
    if len(shape) != 2 or shape[1] < 3 or array.dtype.kind not in "fiu":
        raise ValueError(
            "needs one cloud of shape (N, 3), or (H, W, 3) with points ordered as pixels, "
            f"but has {array.dtype} {array.shape}"
        )
    check_point_count(max(shape))
    return _convert_table(array.load().reshape(shape), options)


def read_archive(arrays: Mapping[str, LazyArray], options: ReadOptions) -> PointCloud:
    """Read a cloud from a file of several arrays.

    Args:
        arrays: The arrays by name, which may be a path with slashes.
        options: What to read.

    Returns:
        The cloud. Each other array with one row per point is an attribute.
    """
    cloud, used_names, point_shape = _read_archive_points(arrays, options)
    if not options.with_attributes:
        return cloud
    fields = dict(cloud.attributes)
    unread_content: dict[str, tuple[str, ...]] = {}
    for name, array in arrays.items():
        if name in used_names or name in METADATA_KEYS or _get_base_name(name) in _FACE_ARRAY_NAMES:
            continue
        values = _load_per_point_array(array, point_shape, len(cloud))
        if values is None:
            unread_content[f"the array {name}"] = ()
        else:
            fields[make_unique_name(_get_base_name(name), fields)] = values
    cloud.attributes = build_attributes(fields)
    cloud.headers[RESTRICTED_CONTENT_KEY] = unread_content
    apply_metadata(cloud, _read_metadata_arrays(arrays))
    return cloud


def convert_to_archive_arrays(attributes: Fields) -> Fields:
    """Prepare attributes for an archive, under names that ``read_archive`` reads as attributes.

    Args:
        attributes: Arrays by name.

    Returns:
        The arrays by their new names, with ``measured`` as uint8.
    """
    reserved_names = (*_POINT_ARRAY_NAMES, *METADATA_KEYS, *_FACE_ARRAY_NAMES, ".")
    names = deduplicate_names(
        name.replace("/", "_") + ("_" if name.lower() in reserved_names else "")
        for name in attributes
    )
    return {
        name: values.view(np.uint8) if name == "measured" else values
        for name, values in zip(names, attributes.values(), strict=True)
    }


def _get_base_name(name: str) -> str:
    """Return an array's name without its groups."""
    return name.rpartition("/")[2]


def _check_written(array: LazyArray) -> None:
    """Raise ``ValueError`` if the file lacks a part of an array of coordinates."""
    if not array.is_written:
        raise ValueError(f"declares an array of shape {array.shape} whose data was not all written")


def _read_organized_array(
    array: LazyArray, shape: tuple[int, ...], options: ReadOptions
) -> PointCloud | None:
    """Read ``(H, W, K)`` or ``(3, H, W)``. Return None for any other array, such as a batch."""
    channel_axis = 2 if 3 <= shape[2] <= MAX_FIELDS_PER_POINT else 0
    if channel_axis == 0 and shape[0] != 3:
        return None
    check_point_count(math.prod(shape) // shape[channel_axis])
    grid = np.moveaxis(array.load().reshape(shape), channel_axis, 2)
    height, width, channel_count = grid.shape
    table = grid.reshape(height * width, channel_count)
    if height * width <= MAX_FIELDS_PER_POINT:
        return None
    cloud = _convert_table(table, options._replace(columns=options.columns or ("1", "2", "3")))
    cloud.points = convert_to_float(cloud.points)
    cloud.points[~cloud.points.any(1)] = np.nan  # cameras write zeros where they measure nothing
    if not is_organized(cloud.points.reshape(height, width, 3)):
        return None
    infer_camera_metadata(cloud, width)
    return cloud


def _convert_table(table: np.ndarray, options: ReadOptions) -> PointCloud:
    """Convert a table without column names, ``(N, K)`` or ``(K, N)``, to a cloud."""
    row_count, column_count = table.shape
    if column_count == 3 and not options.columns:
        return PointCloud(np.array(table, order="C"))
    if is_transposed(row_count, column_count, table, has_selection=bool(options.columns)):
        table = table.T
    needs_all_columns = options.columns or options.with_attributes
    if not needs_all_columns and is_clearly_coordinate(table[:8, 0].tolist()):
        return PointCloud(np.array(table[:, :3], order="C"))

    coordinate_indices = _find_coordinates(table, options).indices
    cloud = PointCloud(np.stack([table[:, index] for index in coordinate_indices], 1))
    if options.with_attributes:
        check_column_count(table.shape[1])
        columns = {
            index: column for index, column in enumerate(table.T) if index not in coordinate_indices
        }
        names = infer_column_names(columns) if len(columns) <= MAX_FIELDS_PER_POINT else {}
        fields = {
            names.get(index, f"column_{index + 1}"): np.array(column)
            for index, column in columns.items()
        }
        cloud.attributes = build_attributes(fields)
        cloud.headers["table"] = {"columns": list(cloud.attributes), "named": False}
    return cloud


def _find_coordinates(table: np.ndarray, options: ReadOptions) -> CoordinateColumns:
    """Resolve the user's selection, or infer the coordinate columns of ``table``, ``(N, K)``."""
    names = [""] * table.shape[1]
    coordinates = resolve_coordinates(names, options.columns) if options.columns else None
    if coordinates:
        return coordinates
    table = table[:, :_INSPECTED_COLUMN_COUNT]
    first_values = np.array(table[:_INSPECTED_ROW_COUNT].T, float)
    samples = np.concatenate([first_values, sample_rows(table).T], 1)
    integer_indices = set(np.flatnonzero((samples == np.rint(samples)).all(1)).tolist())
    return infer_coordinates(names, dict(enumerate(first_values)), integer_indices)


def _read_archive_points(
    arrays: Mapping[str, LazyArray], options: ReadOptions
) -> tuple[PointCloud, list[str], tuple[int, ...]]:
    """Read the points, and return the names of their arrays and the shape of the point axes."""
    names = list(arrays)
    table_names = [
        name for name, array in arrays.items() if len(array.shape) >= 2 or array.dtype.names
    ]
    point_names = [
        name for name in table_names if _get_base_name(name).lower() in _POINT_ARRAY_NAMES
    ]
    coordinates = None
    if not point_names and len(names) > 2:
        coordinates = resolve_coordinates(names, None if table_names else options.columns)

    if coordinates:  # one array per axis
        used_names = [names[index] for index in coordinates.indices]
        point_shape = arrays[used_names[0]].shape
        check_point_count(math.prod(point_shape))
        if any(arrays[name].shape != point_shape for name in used_names):
            raise ValueError(f"{', '.join(used_names)} differ in their shapes")
        for name in used_names:
            _check_written(arrays[name])
        points = np.stack([arrays[name].load().ravel() for name in used_names], 1)
        cloud = PointCloud(
            points, up=coordinates.up, degrees=coordinates.degrees, unit=coordinates.unit
        )
        return cloud, used_names, point_shape

    used_names = point_names or (names if len(names) == 1 else table_names)
    if len(used_names) != 1:
        raise ValueError(f"needs one array named points, but has: {', '.join(names) or 'none'}")
    array = arrays[used_names[0]]
    cloud = read_array(array, options)
    has_point_axes = len(array.shape) > 2 and math.prod(array.shape[:-1]) == len(cloud)
    return cloud, used_names, array.shape[:-1] if has_point_axes else (1, len(cloud))


def _load_per_point_array(
    array: LazyArray, point_shape: tuple[int, ...], point_count: int
) -> np.ndarray | None:
    """Load an array as ``(point_count, ...)``, or return None if it cannot be an attribute."""
    if array.dtype.hasobject or array.dtype.names:
        return None
    if not array.is_written and math.prod(array.shape) > MAX_FIELDS_PER_POINT * point_count:
        return None  # a small file could declare any size
    for leading_shape in (point_shape, (point_count,)):
        if array.shape[: len(leading_shape)] == leading_shape:
            values = array.load().reshape(point_count, *array.shape[len(leading_shape) :])
            return np.char.decode(values, errors="replace") if array.dtype.kind == "S" else values
    return None


def _read_metadata_arrays(arrays: Mapping[str, LazyArray]) -> dict[str, str]:
    """Read the metadata that is stored as arrays of up to three values."""
    return {
        key: " ".join(arrays[key].load().ravel().astype(str))
        for key in METADATA_KEYS
        if key in arrays and math.prod(arrays[key].shape) <= 3 and not arrays[key].dtype.hasobject
    }
