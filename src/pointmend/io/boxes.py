"""Reading bounding boxes from JSON and from KITTI's label files."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from pointmend.errors import InputError
from pointmend.io.columns import normalize_name
from pointmend.structures import Box
from pointmend.utils.files import wrap_read_errors

_CORNER_KEYS = (("box_min", "box_max"), ("min", "max"))
_RADIANS_PER_YAW_UNIT = {
    **dict.fromkeys(("yaw", "yawrad", "yawradians"), 1.0),
    **dict.fromkeys(("yawdeg", "yawdegrees"), np.pi / 180),
}
# Tools disagree on the axis, the sign and the unit of these, so none of them can be used.
_ROTATION_KEY = re.compile(
    "(?<!p)rot|(?<!tri)(?<!rect)angle|orient|quat|euler|yaw|pitch|roll|heading|azimuth|bearing|theta"
    "|direction|(?<!pur)pose|transform|matrix|axes|basis|^(r|r[xyz]|rvec|rpy|q[wxyz]?|phi|psi|dir|ori)$"
)
_MATRIX_SHAPES = ((3, 3), (3, 4), (4, 4), (9,), (16,))
_NORM_TOLERANCE = 1e-3
_COLOR_KEY = re.compile("colou?r|rgb")  # opaque black has the norm of a quaternion
_MAX_YAW = 6.3  # 2 pi, rounded up
_KITTI_FIELD_COUNT = 15  # a detector's results add a score
_DETERMINANT_TOLERANCE = 0.1


def read_boxes(
    path: str | os.PathLike[str], calibration: str | os.PathLike[str] | None = None
) -> list[Box]:
    """Read boxes from a JSON file or from a KITTI label file (``.txt``).

    The JSON is a list, at the top level or under ``objects`` or ``boxes``. Each entry has either
    ``centre``, ``size`` and optionally ``yaw`` and ``tight``, or ``box_min`` and ``box_max``. A
    ``name`` is optional. ``yaw`` is in radians about z, and ``yaw_degrees`` may replace it. Any
    other key that may be a rotation is an error.

    Args:
        path: File to read.
        calibration: KITTI's calibration file. None selects the file of the same name in a
            directory ``calib``, beside the labels' directory or in it.

    Returns:
        The boxes, in the scan's frame.

    Raises:
        InputError: A file is missing or invalid. The message names it.
    """
    path = Path(path)
    if path.suffix.lower() == ".txt" and path.is_file():
        return read_kitti_boxes(path, Path(calibration) if calibration else _find_calibration(path))
    with wrap_read_errors(path, TypeError):  # float() of null, a list or an object
        entries = json.loads(path.read_text("utf-8-sig"))
        if isinstance(entries, dict):
            entries = entries.get("objects", entries.get("boxes", [entries]))
        if not isinstance(entries, list):
            raise ValueError("needs a list of boxes")
        return [_parse_json_box(entry, f"box {index}") for index, entry in enumerate(entries, 1)]


def read_kitti_boxes(label_path: Path, calibration_path: Path) -> list[Box]:
    """Read the boxes of one frame of KITTI's object benchmark.

    Args:
        label_path: The frame's label file, which may be empty.
        calibration_path: The frame's calibration file.

    Returns:
        The boxes in the lidar's frame, in meters, without the DontCare regions.
    """
    lidar_to_camera = _read_lidar_to_camera(calibration_path)
    if label_path.is_file() and not label_path.stat().st_size:
        return []
    camera_to_lidar = np.linalg.inv(lidar_to_camera[:, :3])
    boxes = []
    with wrap_read_errors(label_path):
        for line_number, line in enumerate(label_path.read_text("utf-8-sig").splitlines(), 1):
            fields = line.split()
            if not fields or fields[0] == "DontCare":
                continue
            if len(fields) not in (_KITTI_FIELD_COUNT, _KITTI_FIELD_COUNT + 1):
                raise ValueError(f"line {line_number} has {len(fields)} fields, not KITTI's 15")
            # The position is the center of the bottom face, and the camera's y points down.
            height, width, length, x, y, z, rotation_y = map(float, fields[8:_KITTI_FIELD_COUNT])
            center = camera_to_lidar @ (np.array([x, y - height / 2, z]) - lidar_to_camera[:, 3])
            heading = camera_to_lidar @ np.array([np.cos(rotation_y), 0, -np.sin(rotation_y)])
            yaw = np.arctan2(heading[1], heading[0])
            box = Box(center, np.array([length, width, height]), yaw, name=fields[0], tight=True)
            _check_box(box, f"line {line_number}")
            boxes.append(box)
    return boxes


def _find_calibration(label_path: Path) -> Path:
    """Find the calibration file that belongs to a KITTI label file."""
    directory = label_path.absolute().parent
    candidates = [parent / "calib" / label_path.name for parent in (directory.parent, directory)]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise InputError(f"{label_path}: KITTI's labels need their calibration, at {candidates[0]}")


def _read_lidar_to_camera(path: Path) -> np.ndarray:
    """Read the transform from the lidar's frame to the rectified camera's, ``(3, 4)``."""
    with wrap_read_errors(path):
        entries = {}
        for line in path.read_text("utf-8-sig").splitlines():
            key, _, values = line.partition(":")
            entries[key.strip()] = values.split()
        if not {"R0_rect", "Tr_velo_to_cam"} <= entries.keys():
            raise ValueError("needs the lines R0_rect and Tr_velo_to_cam")
        rectification = np.array(entries["R0_rect"], float).reshape(3, 3)
        transform = rectification @ np.array(entries["Tr_velo_to_cam"], float).reshape(3, 4)
        if not abs(np.linalg.det(transform[:, :3]) - 1) < _DETERMINANT_TOLERANCE:
            raise ValueError("R0_rect and Tr_velo_to_cam must be rotations")
        return transform


def _parse_json_box(entry: Any, location: str) -> Box:
    """Parse one entry of a JSON list. ``location`` names the entry in errors."""
    fields = entry if isinstance(entry, dict) else {}
    name = str(fields.get("name") or fields.get("label") or "")
    yaw = _parse_yaw(fields, location)
    corner_keys = next((keys for keys in _CORNER_KEYS if set(keys) <= fields.keys()), None)
    if corner_keys:
        lower, upper = (np.array(fields[key], float) for key in corner_keys)
        if yaw:
            raise ValueError(f"{location} has a yaw, so it needs centre and size, not corners")
        box = Box((lower + upper) / 2, upper - lower, 0.0, name)
    else:
        center = fields.get("centre", fields.get("center"))
        if center is None or "size" not in fields:
            raise ValueError(f"{location} needs centre and size, or box_min and box_max")
        size = np.array(fields["size"], float)
        box = Box(np.array(center, float), size, yaw, name, tight=fields.get("tight") is True)
    _check_box(box, location)
    return box


def _parse_yaw(fields: dict[str, Any], location: str) -> float:
    """Return a box's yaw in radians. Raise ``ValueError`` if another key may be a rotation."""
    yaw = 0.0
    for key, value in fields.items():
        name = normalize_name(key)
        if name in _RADIANS_PER_YAW_UNIT:
            yaw = float(value) * _RADIANS_PER_YAW_UNIT[name]
            if name == "yaw" and abs(yaw) > _MAX_YAW:
                raise ValueError(
                    f"{location} has the {key} {yaw:g}, which is over a full turn in radians; "
                    "for degrees, name it yaw_degrees"
                )
        elif _may_be_rotation(name, value):
            raise ValueError(f"{location} has {key}; give its rotation as yaw, in radians about z")
    return yaw


def _may_be_rotation(name: str, value: Any) -> bool:
    """Check whether a key's name indicates a rotation, or its value is a matrix or a quaternion."""
    if value in (None, 0, [0, 0, 0]):
        return False
    if _ROTATION_KEY.search(name):
        return True
    if isinstance(value, dict):
        return any(_may_be_rotation(normalize_name(key), item) for key, item in value.items())
    try:
        numbers = np.array(value, float)
    except (TypeError, ValueError):
        return False
    is_quaternion = numbers.shape == (4,) and abs(np.linalg.norm(numbers) - 1) < _NORM_TOLERANCE
    return numbers.shape in _MATRIX_SHAPES or bool(is_quaternion and not _COLOR_KEY.search(name))


def _check_box(box: Box, location: str) -> None:
    """Raise ``ValueError`` unless the box is three-dimensional, finite and of positive size."""
    if box.centre.shape != (3,) or box.size.shape != (3,):
        raise ValueError(f"{location} needs three numbers for each corner, centre and size")
    if not (np.isfinite([*box.centre, *box.size, box.yaw]).all() and (box.size > 0).all()):
        raise ValueError(f"{location} needs finite numbers and a positive size")
