"""Checks and conversions of coordinates: count limits, precision and geographic degrees."""

import numpy as np
from numpy.typing import ArrayLike

from pointmend.errors import InputError

MAX_POINTS = 100_000_000
MAX_COLUMN_COUNT = 4096  # named fields or table columns of one point

_SIGNIFICANT_DIGIT_SCALES = 10.0 ** np.arange(5, 15)[:, None]  # for 6 to 15 digits
_MAX_RELATIVE_ROUNDING_ERROR = 1e-5
_MAX_ABSOLUTE_ROUNDING_ERROR = 2.5e-4  # preserves millimeters in a cloud that is in meters
_ROWS_PER_BLOCK = 2**16
_MAX_LONGITUDE_AND_LATITUDE = (360, 90)
_MAX_RELATIVE_STEP = 0.04  # between adjacent float32 values, as a fraction of the extent


def check_point_count(count: int) -> None:
    """Raise ``ValueError`` unless a point count is from 0 to ``MAX_POINTS``.

    Args:
        count: Count that a file declares or contains.
    """
    if count > MAX_POINTS:
        raise ValueError(f"has {count:,} points, above the limit of {MAX_POINTS:,}")
    if count < 0:
        raise ValueError(f"its header declares {count} points")


def check_column_count(count: int) -> None:
    """Raise ``ValueError`` if a point has more than ``MAX_COLUMN_COUNT`` columns.

    Args:
        count: Count that a file declares or contains.
    """
    if count > MAX_COLUMN_COUNT:
        raise ValueError(f"has {count:,} columns, above the limit of {MAX_COLUMN_COUNT:,}")


def check_declared_count(declared_count: int, actual_count: int, item_name: str = "points") -> None:
    """Raise ``ValueError`` unless a file has as many items as its header declares.

    Args:
        declared_count: Count in the header.
        actual_count: Count in the data.
        item_name: Plural noun for the message.
    """
    if actual_count != declared_count:
        raise ValueError(
            f"its header declares {declared_count} {item_name}, but it has {actual_count}"
        )


def convert_to_array(values: ArrayLike) -> np.ndarray:
    """Convert a tensor, an array or nested sequences to a NumPy array.

    Args:
        values: Values of any shape.

    Returns:
        An array in native byte order. Python objects become strings.
    """
    array = values.numpy(force=True) if hasattr(values, "numpy") else np.asarray(values)
    dtype = str if array.dtype == object else array.dtype.newbyteorder("=")
    return array.astype(dtype, copy=False)


def convert_to_float(points: np.ndarray) -> np.ndarray:
    """Convert points to a contiguous floating-point array.

    Args:
        points: Coordinates of any numeric dtype, ``(N, 3)``.

    Returns:
        The points, ``(N, 3)``: float32 if that can represent their dtype, and float64 otherwise.
    """
    dtype = np.float32 if np.can_cast(points.dtype, np.float32) else np.float64
    return np.ascontiguousarray(points, dtype)


def sample_rows(values: np.ndarray, max_count: int = 1000) -> np.ndarray:
    """Select evenly spaced rows.

    Args:
        values: Array, ``(N, ...)``.
        max_count: Upper bound on the row count of the result.

    Returns:
        A strided view, ``(M, ...)``.
    """
    return values[:: len(values) // max_count + 1]


def narrow_to_float32(values: np.ndarray) -> np.ndarray:
    """Convert numbers that were parsed from text to float32, if that preserves their digits.

    Args:
        values: Parsed numbers, float64, ``(N, ...)``. A sample of the rows decides.

    Returns:
        A float32 copy if printing it gives back every digit, and ``values`` otherwise.
    """
    magnitudes = np.abs(sample_rows(values, 32)).ravel()
    with np.errstate(all="ignore"):
        scales = _SIGNIFICANT_DIGIT_SCALES / 10 ** np.floor(np.log10(magnitudes))
        printed = np.rint(magnitudes.astype(np.float32) * scales) / scales
        loses_digits = (np.abs(printed - magnitudes) > 1e-14 * magnitudes).all(0)
        return values if loses_digits.any() else values.astype(np.float32)


def fits_float32(points: np.ndarray) -> bool:
    """Check whether rounding to float32 is negligible.

    Args:
        points: Coordinates, ``(N, 3)``.

    Returns:
        True if no coordinate changes by over 1e-5 of the cloud's extent, nor by over 0.00025 units.
    """
    with np.errstate(all="ignore"):
        tolerance = min(
            _MAX_RELATIVE_ROUNDING_ERROR * _compute_robust_extent(points).max(),
            _MAX_ABSOLUTE_ROUNDING_ERROR,
        )
        for start in range(0, len(points), _ROWS_PER_BLOCK):
            block = points[start : start + _ROWS_PER_BLOCK]
            if (np.abs(block.astype(np.float32) - block) > tolerance).any():
                return False
    return True


def is_in_degree_range(points: np.ndarray) -> bool:
    """Check whether x and y can be longitude and latitude.

    Args:
        points: Coordinates, ``(N, 2)`` or ``(N, 3)``.

    Returns:
        True if most sampled points have ``|x| <= 360`` and ``|y| <= 90``.
    """
    is_in_range = np.abs(sample_rows(points)[:, :2]) <= _MAX_LONGITUDE_AND_LATITUDE
    return bool(np.mean(is_in_range.all(1)) > 0.5)


def check_precision(points: np.ndarray, units: np.ndarray | float = 1) -> None:
    """Raise ``InputError`` if rounding to float32 has destroyed the shape of an object.

    Args:
        points: The object's points as the file has them, without outliers, ``(N, 3)``. They may
            have been converted to float64 after the rounding.
        units: The length of one unit along each axis, a scalar or ``(3,)``.
    """
    sample = sample_rows(points).astype(float)
    with np.errstate(over="ignore"):
        rounded = sample.astype(np.float32)
    extents = np.ptp(sample, axis=0) * units
    distances = np.median(np.abs(rounded), axis=0)
    steps = np.where((rounded == sample).all(0), np.spacing(distances), 0) * units
    axis = int(steps.argmax())
    if steps[axis] > _MAX_RELATIVE_STEP * extents.max():
        raise InputError(
            f"float32 has lost the shape: near {'xyz'[axis]} = {distances[axis]:.7g} its values "
            f"are {steps[axis]:.3g} apart, and the object is {extents.max():.3g} across; export "
            "the original again as float64 or LAS, or with an offset subtracted"
        )


def _compute_robust_extent(points: np.ndarray) -> np.ndarray:
    """Compute the range from the 10th to the 90th percentile along each axis, ``(3,)``."""
    sorted_rows = np.sort(sample_rows(points), axis=0)
    trim_count = len(sorted_rows) // 10
    return sorted_rows[-1 - trim_count] - sorted_rows[trim_count]
