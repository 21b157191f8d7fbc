"""The fields of one camera, under the names that OpenCV, ROS, RealSense and other tools use.

Keys are compared in lower case and without punctuation, so ``cam_K`` is ``camk``.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from pointmend.io.depth.camera_files import split_numbers
from pointmend.structures import Camera, Distortion
from pointmend.structures.distortion import COEFFICIENT_COUNTS

type CameraFields = Mapping[str, Any]

_MATRIX_KEYS = (
    *("intrinsicmatrix", "intrinsicsmatrix", "matrix", "camk", "k", "mtx"),
    *("intrinsics", "intrinsic", "calibration"),
)
_PINHOLE_KEYS = {
    "fx": ("fx", "flx", "f"),
    "fy": ("fy", "fly", "f"),
    "cx": ("cx", "ppx", "mx"),
    "cy": ("cy", "ppy", "my"),
}
_WIDTH_KEYS = ("width", "imagewidth", "w", "resolutionx")
_HEIGHT_KEYS = ("height", "imageheight", "h", "resolutiony")
_SIZE_KEYS = ("resolution", "imageresolution", "intrinsicmatrixreferencedimensions")

_UNITS_PER_METER_KEYS = (
    *("depthunitspermetre", "depthunitspermeter"),
    *("depthmapfactor", "depthfactor", "factordepth", "depthshift", "pngdepthscale"),
)
_DEPTH_SCALE_KEYS = ("depthscale", "depthunitscalefactor")
_MIN_OPEN3D_DEPTH_SCALE = 100
_MIN_BOP_DEPTH_SCALE = 0.01

_MODEL_KEYS = ("distortionmodel", "distortiontype", "distorsion", "model", "type")
_COEFFICIENT_KEYS = (
    *("distortioncoefficients", "distortioncoeffs", "distortionparameters", "distortionparams"),
    *("distcoeffs", "distcoeff", "distcoefs", "distortion", "dist", "coeffs", "coefficients", "d"),
)
_BROWN_CONRADY_KEYS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4")
_FISHEYE_KEYS = ("k1", "k2", "k3", "k4")
# Searched in this order. librealsense treats its inverse model as it does the modified one.
_MODEL_PATTERNS = {
    "modified_brown_conrady": "(modified|inverse)brownconrady",
    "fisheye": "^(opencv|(simple)?radial)?fisheye$|^equi(distant)?$|kannalabrandt",
    "fov": "^fov$|ftheta",
    "brown_conrady": "brown|plumbbob|rational|radtan|radial|opencv|^pinhole$|^perspective$|^$",
}
_REALSENSE_MODELS = (
    *("none", "modifiedbrownconrady", "inversebrownconrady"),
    *("ftheta", "brownconrady", "kannalabrandt4"),
)
_UNSUPPORTED_PROJECTION = re.compile("omni|equirect|^e?ucm$|^mei$|^ds$|doublesphere")
_MAX_RELATIVE_SKEW = 1e-3  # moves a pixel at the border by under a thousandth of the image


def normalize_key(key: Any) -> str:
    """Reduce a key or a model's name to its letters and digits, in lower case.

    Args:
        key: Any value.

    Returns:
        The key without the prefixes of ORB-SLAM's ``Camera.fx`` and ScanNet's ``m_depthWidth``.
    """
    name = re.sub(r"^(?:camera1?|rgbd)\.|^m_|^camera_?(?=\w)", "", str(key).lower())
    return re.sub(r"[\W_]", "", name)


def find_intrinsics(fields: CameraFields) -> Camera | None:
    """Find fx, fy, cx and cy among the fields of one dictionary.

    Args:
        fields: Values by normalized key.

    Returns:
        A camera with only those four values, or None if the fields have none.

    Raises:
        ValueError: The values are incomplete or invalid.
    """
    key = _find_numbers_key(fields, _MATRIX_KEYS)
    if key:
        return convert_values(fields[key])
    keys = {name: _find_numbers_key(fields, aliases) for name, aliases in _PINHOLE_KEYS.items()}
    if keys["fx"] in (None, "f") and not keys["cx"]:
        return None
    missing_names = [name for name, key in keys.items() if key is None]
    if missing_names:
        raise ValueError(f"lacks {', '.join(missing_names)}, and has no intrinsic_matrix or cam_K")
    return convert_values([_get_number(fields, key) for key in keys.values() if key])


def complete_camera(camera: Camera, fields: CameraFields) -> Camera:
    """Add the image size, the depth unit and the distortion.

    Args:
        camera: The result of ``find_intrinsics``.
        fields: Its fields and those of the dictionaries around it, by normalized key.

    Returns:
        The camera with all that the fields state.
    """
    width, height = _parse_image_size(fields)
    camera = camera._replace(
        width=width,
        height=height,
        depth_units_per_metre=_parse_depth_units(fields),
        distortion=_parse_distortion(fields),
    )
    region = fields.get("roi")  # ROS states the intrinsics of the uncropped image
    if isinstance(region, dict) and float(region.get("width", 0)):
        return camera._replace(
            cx=camera.cx - float(region.get("x_offset", 0)),
            cy=camera.cy - float(region.get("y_offset", 0)),
            width=int(region["width"]),
            height=int(region.get("height", 0)) or None,
        )
    return camera


def convert_values(values: Any) -> Camera:
    """Convert bare numbers to a camera.

    Args:
        values: fx, fy, cx and cy; a 3 x 3 or 4 x 4 matrix in row-major or column-major order; or a
            3 x 4 projection matrix.

    Returns:
        The camera, without an image size.
    """
    numbers = _convert_to_numbers(values)
    if len(numbers) == 4:
        return Camera(*numbers.tolist())
    if len(numbers) not in (9, 12, 16):
        raise ValueError(f"needs fx, fy, cx and cy, or a 3 x 3 matrix, not {len(numbers)} numbers")
    matrix = numbers.reshape(math.isqrt(len(numbers)), -1)[:3, :3]
    if matrix[2, :2].any():
        matrix = matrix.T
    (fx, skew, cx), (lower_left, fy, cy), last_row = matrix.tolist()
    if abs(skew) > _MAX_RELATIVE_SKEW * abs(fx) or lower_left or last_row != [0, 0, 1]:
        raise ValueError("its matrix is not a pinhole camera's: [[fx 0 cx] [0 fy cy] [0 0 1]]")
    return Camera(fx, fy, cx, cy)


def has_numbers(value: Any) -> bool:
    """Check whether a value holds numbers.

    Args:
        value: A node of a parsed file.

    Returns:
        True for a number, a text of numbers, nested lists of them, and an OpenCV or ROS matrix.
    """
    if isinstance(value, dict):
        return has_numbers(value.get("data"))
    if isinstance(value, list):
        return bool(value) and not isinstance(value[0], dict) and has_numbers(value[0])
    return (
        split_numbers(value) is not None if isinstance(value, str) else type(value) in (int, float)
    )


def _convert_to_numbers(value: Any) -> np.ndarray:
    """Flatten a value that satisfies ``has_numbers``, ``(M,)``."""
    if isinstance(value, dict):
        value = value["data"]
    return np.array(split_numbers(value) if isinstance(value, str) else value, float).ravel()


def _find_numbers_key(fields: CameraFields, keys: tuple[str, ...]) -> str | None:
    """Return the first of ``keys`` whose value holds numbers."""
    return next((key for key in keys if has_numbers(fields.get(key))), None)


def _get_number(fields: CameraFields, key: str) -> float:
    """Return the one number under ``key``."""
    value = fields[key]
    numbers = _convert_to_numbers(value) if has_numbers(value) else np.empty(0)
    if len(numbers) != 1:
        raise ValueError(f"{key} must be one number, got {value!r:.60}")
    return float(numbers[0])


def _find_number(fields: CameraFields, keys: tuple[str, ...]) -> float | None:
    """Return the number under the first of ``keys`` that has a value."""
    given_keys = (key for key in keys if fields.get(key) not in (None, "", "null"))
    return next((_get_number(fields, key) for key in given_keys), None)


def _parse_image_size(fields: CameraFields) -> tuple[int | None, int | None]:
    """Return the width and the height for which the intrinsics hold, where they are stated."""
    width = _find_number(fields, _WIDTH_KEYS)
    height = _find_number(fields, _HEIGHT_KEYS)
    size_key = _find_numbers_key(fields, _SIZE_KEYS)
    if size_key and not width and len(_convert_to_numbers(fields[size_key])) == 2:
        width, height = _convert_to_numbers(fields[size_key])
    return int(width or 0) or None, int(height or 0) or None


def _parse_depth_units(fields: CameraFields) -> float | None:
    """Return the depth units per meter. Each tool defines ``depth_scale`` differently."""
    units_per_meter = _find_number(fields, _UNITS_PER_METER_KEYS)
    if units_per_meter is not None:
        return units_per_meter
    scale = _find_number(fields, _DEPTH_SCALE_KEYS)
    if scale is None:
        return None
    if not scale > 0:
        raise ValueError(f"depth_scale must be positive, got {scale}")
    if scale >= _MIN_OPEN3D_DEPTH_SCALE:
        return scale  # units per meter
    if scale >= _MIN_BOP_DEPTH_SCALE:
        return 1000 / scale  # millimeters per unit
    return 1 / scale  # RealSense: meters per unit


def _parse_distortion(fields: CameraFields) -> Distortion | None:
    """Return the lens distortion, and raise ``ValueError`` for any that would be ignored."""
    nested = next((fields[key] for key in _COEFFICIENT_KEYS if key in fields), None)
    if isinstance(nested, list) and len(nested) == 2 and isinstance(nested[1], list | tuple):
        nested = {"model": nested[0], "coeffs": nested[1]}  # Camera._asdict() as JSON
        fields = {**fields, "distortion": nested}
    if isinstance(nested, dict) and not has_numbers(nested):
        fields = {**fields, **{normalize_key(key): value for key, value in nested.items()}}
    model_name = _get_model_name(fields)
    model = next(
        (model for model, pattern in _MODEL_PATTERNS.items() if re.search(pattern, model_name)),
        None,
    )
    coefficients = _parse_coefficients(fields, model)
    if model_name == "none" or (model != "fisheye" and not coefficients.any()):
        return None  # a fisheye is no pinhole even without coefficients
    if model is None:
        raise ValueError(f"has the unsupported distortion model {model_name!r}")
    counts = COEFFICIENT_COUNTS[model]
    if not coefficients[counts[-1] :].any():  # RealSense pads every model to five
        coefficients = coefficients[: counts[-1]]
    if len(coefficients) not in counts or not np.isfinite(coefficients).all():
        raise ValueError(
            f"the distortion model {model} needs {' or '.join(map(str, counts))} finite "
            f"coefficients, got {coefficients.tolist()}"
        )
    return Distortion(model, tuple(coefficients.tolist()))


def _get_model_name(fields: CameraFields) -> str:
    """Return the normalized name of the distortion model, or "" if there is none."""
    names = [normalize_key(fields[key]) for key in _MODEL_KEYS if fields.get(key) is not None]
    if isinstance(fields.get("distortion"), str) and not has_numbers(fields["distortion"]):
        names.insert(0, normalize_key(fields["distortion"]))
    for name in filter(_UNSUPPORTED_PROJECTION.search, names):
        raise ValueError(f"has the unsupported camera model {name!r}")
    name = names[0] if names else ""
    if name.isdecimal() and int(name) < len(_REALSENSE_MODELS):
        return _REALSENSE_MODELS[int(name)]
    return re.sub("^(rs2)?distortion", "", name)


def _parse_coefficients(fields: CameraFields, model: str | None) -> np.ndarray:
    """Return the distortion coefficients, ``(M,)``, from a list or from keys such as ``k1``."""
    list_key = _find_numbers_key(fields, _COEFFICIENT_KEYS)
    if list_key:
        return _convert_to_numbers(fields[list_key])
    keys = _FISHEYE_KEYS if model == "fisheye" else _BROWN_CONRADY_KEYS
    if any(key in fields for key in keys):
        return np.array([_find_number(fields, (key,)) or 0.0 for key in keys])
    for key, value in fields.items():
        if key in _COEFFICIENT_KEYS and isinstance(value, list) and value:
            raise ValueError(f"{key} must be a list of numbers, got {value!r:.60}")
        is_distortion = re.search("distor|^distcoef", key) and key not in _MODEL_KEYS
        if is_distortion and has_numbers(value) and _convert_to_numbers(value).any():
            raise ValueError(
                f"has {key}, which is not supported; give OpenCV's coefficients as "
                "distortion_coefficients, or remove the key if the image is undistorted"
            )
    return np.zeros(len(keys))
