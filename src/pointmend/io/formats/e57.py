"""ASTM E57: one or more scans, each with the pose of its scanner. It needs the extra ``e57``."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from pointmend.io.attributes import Fields, build_attributes, infer_color_range
from pointmend.io.columns import ReadOptions
from pointmend.io.coordinates import check_declared_count, check_point_count
from pointmend.io.formats.multi_scan import POINTS_PER_BLOCK, concatenate_blocks, merge_scans
from pointmend.io.formats.records import POINTS_KEY
from pointmend.io.metadata import RESTRICTED_CONTENT_KEY
from pointmend.structures import PointCloud

_CARTESIAN_FIELDS = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL_FIELDS = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_COLOR_FIELDS = ("colorRed", "colorGreen", "colorBlue")
_INTEGER_DTYPES = (np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.int64)

_FieldDtypes = dict[str, type[np.generic]]


def read_e57(path: Path, options: ReadOptions) -> PointCloud:
    """Read an E57 file.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        All scans in their common frame, without the points that are marked as invalid.
    """
    try:
        from pye57 import libe57
    except ModuleNotFoundError as error:
        raise ValueError("reading E57 needs pye57 (the extra e57): pip install pye57") from error

    try:
        with closing(libe57.ImageFile(str(path), "r")) as file:
            return _read_scans(file, options)
    except libe57.E57Exception as error:
        raise ValueError(f"is truncated, corrupt or not E57: {str(error).strip()}") from error


def _read_scans(file: Any, options: ReadOptions) -> PointCloud:
    """Read and merge the scans of an open ``libe57.ImageFile``."""
    root = file.root()
    scans = [root["data3D"][index] for index in range(len(root["data3D"]))]
    check_point_count(sum(scan["points"].childCount() for scan in scans))
    cloud = merge_scans(
        [_read_scan(file, scan, options) for scan in scans if scan["points"].childCount()]
    )
    if root.isDefined("coordinateMetadata"):
        cloud.crs = root["coordinateMetadata"].value().strip() or None
    if root.isDefined("images2D") and len(root["images2D"]):
        cloud.headers[RESTRICTED_CONTENT_KEY] = {"the E57 file's photographs": ()}
    return cloud


def _read_scan(file: Any, scan: Any, options: ReadOptions) -> PointCloud:
    """Read the valid points of one scan, and apply its pose."""
    dtypes = _infer_field_dtypes(scan["points"])
    if set(_CARTESIAN_FIELDS) <= dtypes.keys():
        coordinate_names = _CARTESIAN_FIELDS
        state_name = "cartesianInvalidState"
    elif set(_SPHERICAL_FIELDS) <= dtypes.keys():
        coordinate_names = _SPHERICAL_FIELDS
        state_name = "sphericalInvalidState"
    else:
        raise ValueError(f"a scan has no coordinates, only {', '.join(dtypes)}")
    geometry_names = (*coordinate_names, state_name)
    if not options.with_attributes:
        dtypes = {name: dtype for name, dtype in dtypes.items() if name in geometry_names}
    attribute_names = [name for name in dtypes if name not in geometry_names]
    rotation, translation = _read_pose(scan)

    blocks = []
    for block in _iterate_blocks(file, scan["points"], dtypes):
        valid_rows = np.flatnonzero(block[state_name] == 0) if state_name in block else slice(None)
        coordinates = [block[name][valid_rows] for name in coordinate_names]
        if coordinate_names == _SPHERICAL_FIELDS:
            coordinates = _convert_spherical_to_cartesian(*coordinates)
        points = np.stack(coordinates, 1)
        if translation is not None:
            points = points @ rotation.T + translation
        fields = {name: block[name][valid_rows].astype(dtypes[name]) for name in attribute_names}
        blocks.append({POINTS_KEY: points, **fields})

    fields = concatenate_blocks(blocks)
    points = fields.pop(POINTS_KEY)
    _apply_color_limits(fields, scan)
    attributes = build_attributes(fields)
    if "normal" in attributes:
        attributes["normal"] = (attributes["normal"] @ rotation.T).astype(np.float32)
    return PointCloud(points, attributes, viewpoint=translation)


def _infer_field_dtypes(point_vector: Any) -> _FieldDtypes:
    """Return the narrowest dtype for each numeric field of a scan's points."""
    from pye57 import libe57

    prototype = libe57.StructureNode(point_vector.prototype())
    dtypes: _FieldDtypes = {}
    for index in range(prototype.childCount()):
        name = prototype.get(index).elementName()
        node = prototype[name]
        if isinstance(node, libe57.IntegerNode):
            dtypes[name] = next(
                dtype
                for dtype in _INTEGER_DTYPES
                if np.iinfo(dtype).min <= node.minimum() and node.maximum() <= np.iinfo(dtype).max
            )
        elif isinstance(node, libe57.FloatNode):
            dtypes[name] = np.float32 if node.precision() == libe57.E57_SINGLE else np.float64
        elif isinstance(node, libe57.ScaledIntegerNode):
            dtypes[name] = np.float64
    return dtypes


def _iterate_blocks(file: Any, point_vector: Any, dtypes: _FieldDtypes) -> Iterator[Fields]:
    """Yield blocks of 64-bit fields, each ``(M,)``. The next block overwrites the arrays."""
    from pye57 import libe57

    capacity = min(point_vector.childCount(), POINTS_PER_BLOCK)
    # float64 would round a 64-bit count or time. pye57 needs the type code "q" for it, not "l".
    arrays = {
        name: np.empty(capacity, "q" if dtype == np.int64 else "d")
        for name, dtype in dtypes.items()
    }
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(file, name, array, capacity, True, True))
    total_count = 0
    with closing(point_vector.reader(buffers)) as reader:
        while count := reader.read():
            total_count += count
            yield {name: array[:count] for name, array in arrays.items()}
    check_declared_count(point_vector.childCount(), total_count)


def _convert_spherical_to_cartesian(
    distance: np.ndarray, azimuth: np.ndarray, elevation: np.ndarray
) -> list[np.ndarray]:
    """Return x, y and z, each ``(N,)``, for angles in radians."""
    horizontal_distance = distance * np.cos(elevation)
    return [
        horizontal_distance * np.cos(azimuth),
        horizontal_distance * np.sin(azimuth),
        distance * np.sin(elevation),
    ]


def _read_pose(scan: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the rotation, ``(3, 3)``, and the translation, ``(3,)`` or None without a pose."""

    def read_vector(name: str, keys: str, default: list[float]) -> np.ndarray:
        if not scan.isDefined(f"pose/{name}"):
            return np.array(default, float)
        return np.array([scan["pose"][name][key].value() for key in keys], float)

    if not scan.isDefined("pose"):
        return np.eye(3), None
    quaternion = read_vector("rotation", "wxyz", [1, 0, 0, 0])
    w, x, y, z = quaternion / (np.linalg.norm(quaternion) or 1)
    cross_matrix = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation = np.eye(3) + 2 * w * cross_matrix + 2 * cross_matrix @ cross_matrix
    return rotation, read_vector("translation", "xyz", [0, 0, 0])


def _apply_color_limits(fields: Fields, scan: Any) -> None:
    """Replace the three color fields with ``color`` in a standard range, if the scan has limits."""
    from pye57 import libe57

    if not (set(_COLOR_FIELDS) <= fields.keys() and scan.isDefined("colorLimits/colorRedMaximum")):
        return
    limit = scan["colorLimits"]["colorRedMaximum"]
    is_scaled = isinstance(limit, libe57.ScaledIntegerNode)
    max_value = limit.scaledValue() if is_scaled else limit.value()
    colors = np.stack([fields.pop(name) for name in _COLOR_FIELDS], 1)
    if max_value in (0, 255, 65535):
        fields["color"] = infer_color_range(colors)
    else:
        fields["color"] = colors / np.float32(max_value)
