"""Reading and writing point clouds in any format."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pointmend.io.columns import ReadOptions, parse_columns
from pointmend.io.coordinates import convert_to_array, convert_to_float, is_in_degree_range
from pointmend.io.crs import find_crs_unit, is_geographic_crs
from pointmend.io.metadata import RESTRICTED_CONTENT_KEY, describe_omissions
from pointmend.io.registry import READERS, WRITERS, check_format, load_function
from pointmend.structures import PointCloud
from pointmend.utils.files import atomic_path, wrap_read_errors

_METRIC_FORMATS = (".e57", ".glb")  # by their specifications
_FIXED_ATTRIBUTE_SHAPES = {"color": (3,), "normal": (3,), "measured": ()}


def read_cloud(
    path: str | os.PathLike[str], columns: Sequence[str | int] | str | None = None
) -> PointCloud:
    """Read a cloud, or the vertices of a mesh, in file order and with all attributes.

    Rows that the file marks as invalid, by NaN or otherwise, are dropped.

    Args:
        path: File with one of the suffixes in ``READERS``.
        columns: The columns of a table or array that hold x, y and z, by name or by index from 1:
            three values, or one string such as ``"2,3,4"``. Other formats do not need it.

    Returns:
        A cloud with at least one point. The points are float32 if that loses no precision, and
        float64 otherwise.

    Raises:
        InputError: The file is missing, corrupt, ambiguous or has no points. The message names it.
    """
    path = Path(path)
    options = ReadOptions(parse_columns(columns))
    with wrap_read_errors(path):
        cloud = _read_finite_points(path, options)
    if is_geographic_crs(cloud.crs) and is_in_degree_range(cloud.points):
        cloud.degrees = True
    if cloud.unit is None and "las" not in cloud.headers:
        cloud.unit = "m" if path.suffix.lower() in _METRIC_FORMATS else find_crs_unit(cloud.crs)
    if cloud.degrees and cloud.up is None:
        cloud.up = "z"
    return cloud


def read_points(
    path: str | os.PathLike[str], columns: Sequence[str | int] | str | None = None
) -> np.ndarray:
    """Read only the coordinates of a cloud, which is faster than ``read_cloud``.

    Args:
        path: File with one of the suffixes in ``READERS``.
        columns: See ``read_cloud``.

    Returns:
        The points that ``read_cloud`` returns, ``(N, 3)``.

    Raises:
        InputError: See ``read_cloud``.
    """
    path = Path(path)
    options = ReadOptions(parse_columns(columns), with_attributes=False)
    with wrap_read_errors(path):
        return _read_finite_points(path, options).points


def write_cloud(path: str | os.PathLike[str], cloud: PointCloud) -> list[str]:
    """Write a cloud atomically, with all attributes and metadata that the format can store.

    Args:
        path: File with one of the suffixes in ``WRITERS``.
        cloud: Cloud with at least one point. Its arrays may be tensors.

    Returns:
        Warnings about omitted or rounded data, and about programs that cannot read the file. An
        empty list means that nothing is lost.
    """
    path = Path(path)
    suffix = check_format(path, WRITERS)
    cloud = _validate_cloud(cloud)
    with atomic_path(path) as temporary_path, temporary_path.open("w+b") as stream:
        warnings = load_function(WRITERS[suffix])(stream, cloud)
    restricted_content = cloud.headers.get(RESTRICTED_CONTENT_KEY, {})
    omitted = [name for name, suffixes in restricted_content.items() if suffix not in suffixes]
    return warnings + describe_omissions(suffix[1:].upper(), omitted)


def write_points(
    path: str | os.PathLike[str], points: ArrayLike, measured: ArrayLike | None = None
) -> None:
    """Write points atomically and at full precision.

    Args:
        path: File with one of the suffixes in ``WRITERS``.
        points: Coordinates, ``(N, 3)``.
        measured: Boolean mask, ``(N,)``, false for points that were filled in. NPY, XYZ, TXT and
            PTS have no named columns, and omit it.
    """
    attributes = {} if measured is None else {"measured": convert_to_array(measured)}
    cloud = PointCloud(convert_to_array(points), attributes, headers={"pcd": {"exact": True}})
    write_cloud(path, cloud)


def _read_finite_points(path: Path, options: ReadOptions) -> PointCloud:
    """Call the format's reader, and drop the rows with a NaN or infinite coordinate."""
    suffix = check_format(path, READERS)
    cloud = load_function(READERS[suffix])(path, options)
    cloud.points = convert_to_float(cloud.points)
    # The extrema reveal any NaN or infinity without allocating a mask.
    if not np.isfinite([cloud.points.min(initial=0), cloud.points.max(initial=0)]).all():
        finite_x, finite_y, finite_z = np.isfinite(cloud.points).T
        is_finite = finite_x & finite_y & finite_z
        cloud.points = cloud.points[is_finite]
        cloud.attributes = {name: values[is_finite] for name, values in cloud.attributes.items()}
    if not len(cloud):
        raise ValueError("the file has no finite points")
    return cloud


def _validate_cloud(cloud: PointCloud) -> PointCloud:
    """Check the shapes, and return a copy whose arrays are NumPy's, in native byte order."""
    points = convert_to_float(convert_to_array(cloud.points))
    if points.ndim != 2 or points.shape[1] != 3 or not len(points):
        raise ValueError(f"points must have shape (N, 3) with N >= 1, got {points.shape}")
    attributes = {name: convert_to_array(values) for name, values in cloud.attributes.items()}
    for name, values in attributes.items():
        expected_shape = (len(points), *_FIXED_ATTRIBUTE_SHAPES.get(name, values.shape[1:]))
        if values.shape != expected_shape:
            raise ValueError(
                f"{name} must have one value for each of the {len(points)} points, "
                f"so the shape {expected_shape}, got {values.shape}"
            )
    if "measured" in attributes:
        attributes["measured"] = attributes["measured"].astype(bool, copy=False)
    return replace(cloud, points=points, attributes=attributes)
