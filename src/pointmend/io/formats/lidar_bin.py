"""The .bin lidar scans of KITTI and nuScenes: rows of floats without a header."""

import math
from pathlib import Path

import numpy as np

from pointmend.io.columns import ReadOptions
from pointmend.io.coordinates import check_point_count
from pointmend.io.formats.colmap import read_colmap_binary
from pointmend.structures import PointCloud

_KITTI_WIDTH = 4  # x, y, z and intensity
_NUSCENES_WIDTH = 5  # and the ring index
_NUSCENES_SUFFIX = ".pcd.bin"
_CANDIDATE_WIDTHS = (3, 4, 5, 6, 7)
_COMMON_MULTIPLE = math.lcm(*_CANDIDATE_WIDTHS)  # so many values are complete rows of any width
_SAMPLE_SIZE = 20 * _COMMON_MULTIPLE
_PLAUSIBLE_MAGNITUDES = (1e-18, 1e12)
_MIN_IMPLAUSIBLE_FRACTION = 0.2
_MIN_SIGN_FRACTION = 0.2
_MAX_RING_COUNT = 256
_MAX_DEVIATION_RATIO = 0.8  # another width must beat KITTI's by this factor


def read_bin(path: Path, options: ReadOptions) -> PointCloud:
    """Read a lidar scan, or COLMAP's points3D.bin, which has the same suffix.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        The cloud. A scan has z up, the sensor at the origin, ``intensity`` and maybe ``ring``.
    """
    file_name = path.name.lower()
    if file_name == "points3d.bin":
        return read_colmap_binary(path)
    value_count, extra_bytes = divmod(path.stat().st_size, 4)
    check_point_count(value_count // _NUSCENES_WIDTH)
    if extra_bytes:
        raise ValueError("is truncated, or is not rows of float32 values")
    values = np.fromfile(path, "<f4")
    if _holds_float64(values):
        values = values.view("<f8")
    rows = values.reshape(-1, _infer_row_width(values, file_name.endswith(_NUSCENES_SUFFIX)))
    check_point_count(len(rows))
    names = ("intensity", "ring")[: rows.shape[1] - 3] if options.with_attributes else ()
    attributes = {name: rows[:, index].copy() for index, name in enumerate(names, 3)}
    return PointCloud(rows[:, :3], attributes, up="z", viewpoint=np.zeros(3), unit="m")


def _holds_float64(values: np.ndarray) -> bool:
    """Check whether ``values``, float32, ``(M,)``, are really the halves of float64 values."""
    if len(values) % 2:
        return False
    with np.errstate(invalid="ignore"):
        magnitudes = np.abs(values[:_SAMPLE_SIZE].astype(float)).reshape(-1, 2)
    # The low half of a float64 is part of its mantissa, so it has an arbitrary exponent or is zero.
    lower, upper = _PLAUSIBLE_MAGNITUDES
    is_implausible = (magnitudes > 0) & ((magnitudes < lower) | (magnitudes > upper))
    low_fraction, high_fraction = is_implausible.mean(0)
    has_zero_low_halves = not magnitudes[:, 0].any() and magnitudes.any()
    return bool(low_fraction - high_fraction > _MIN_IMPLAUSIBLE_FRACTION or has_zero_low_halves)


def _infer_row_width(values: np.ndarray, has_nuscenes_suffix: bool) -> int:
    """Infer the count of values per point from all of a file's ``values``, ``(M,)``."""
    widths = [width for width in _CANDIDATE_WIDTHS if len(values) % width == 0]
    sample = values[:_SAMPLE_SIZE]
    may_be_kitti = _KITTI_WIDTH in widths and not has_nuscenes_suffix
    intensities = sample[3::_KITTI_WIDTH]
    has_reflectances = may_be_kitti and 0 <= intensities.min() <= intensities.max() <= 1
    if _NUSCENES_WIDTH in widths and not has_reflectances:
        rings = sample[4::_NUSCENES_WIDTH]
        has_rings = len(rings) > 4 and np.isin(rings, np.arange(_MAX_RING_COUNT)).all()
        if has_nuscenes_suffix or has_rings:
            return _NUSCENES_WIDTH
    if not may_be_kitti:
        raise ValueError(
            "is truncated, or is not rows of four (KITTI) or five (nuScenes) "
            f"{values.dtype.name} values"
        )
    width = _find_most_regular_width(sample, widths)
    if width == _KITTI_WIDTH and 3 in widths and _has_both_signs(intensities):
        width = 3  # the axes of a centered object are too similar to tell the widths apart
    if width not in (_KITTI_WIDTH, _NUSCENES_WIDTH):
        raise ValueError(
            f"seems to have rows of {width} {values.dtype.name} values, not four (KITTI) or five "
            "(nuScenes); save it as NPY"
        )
    return width


def _has_both_signs(values: np.ndarray) -> bool:
    """Check whether many of ``values``, ``(M,)``, have each sign, as coordinates do."""
    return bool(min(np.mean(values < 0), np.mean(values > 0)) > _MIN_SIGN_FRACTION)


def _find_most_regular_width(sample: np.ndarray, widths: list[int]) -> int:
    """Find the width at which the columns vary least, as each then holds one quantity."""
    if len(sample) < _COMMON_MULTIPLE:
        return _KITTI_WIDTH
    deviations = {}
    with np.errstate(all="ignore"):
        sample = np.nan_to_num(sample[: len(sample) // _COMMON_MULTIPLE * _COMMON_MULTIPLE])
        for width in widths:
            table = sample.reshape(-1, width)
            deviations[width] = np.abs(table - np.median(table, 0)).mean(dtype=float)
    # The small penalty prefers a width to its multiples.
    best_width = min(widths, key=lambda width: deviations[width] * (1 + width / 100))
    is_clearly_better = deviations[best_width] < _MAX_DEVIATION_RATIO * deviations[_KITTI_WIDTH]
    return best_width if is_clearly_better else _KITTI_WIDTH
