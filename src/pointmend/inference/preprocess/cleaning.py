"""Validation of a scan, and selection of the rows that show the object."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from pointmend.errors import InputError
from pointmend.geometry.neighbors import sample_true_indices
from pointmend.geometry.outliers import DENSE_SCAN_POINT_COUNT, find_outliers
from pointmend.structures import PointCloud

SAMPLE_POINT_COUNT = 1 << 16
_NO_DATA_VALUES = (
    *(-999, -999.25, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999),
    *(-32767, -32768),
)
_MAX_COORDINATE = np.float64(1e30)  # the extremes of the float types are no-data values too


class ScanRows(NamedTuple):
    """The rows of a scan that each step uses. The steps see only a sample, whatever its size.

    Attributes:
        kept: A mask, ``(N,)``, that is false for non-finite rows and for zero padding.
        sample: Sorted indices of distinct points, drawn at random, without no-data rows.
        core: Sorted indices of what the network sees: the inliers of a subset of ``sample``.
        outliers: Sorted indices of the rest of that subset.
        distinct: An estimate of the number of distinct points that ``sample`` was drawn from.
    """

    kept: np.ndarray
    sample: np.ndarray
    core: np.ndarray
    outliers: np.ndarray
    distinct: int


def clean(
    scan: np.ndarray,
    sample_points: int = SAMPLE_POINT_COUNT,
    core_points: int = DENSE_SCAN_POINT_COUNT,
    usable: np.ndarray | None = None,
) -> ScanRows:
    """Sample a scan, and separate its inliers from outliers, duplicates, padding and no-data rows.

    Args:
        scan: ``(N, 3)``, in any units.
        sample_points: The maximum size of the sample.
        core_points: The maximum size of the subset of the sample that is searched for outliers.
        usable: A mask, ``(N,)``. Rows where it is false are kept, but not sampled.

    Returns:
        The rows of each kind. The same scan always gives the same rows.

    Raises:
        InputError: If the scan has fewer than two distinct valid points.
    """
    _check_scan(scan)
    rng = np.random.default_rng(0)
    is_kept = _find_valid_rows(scan)
    is_valid = is_kept if usable is None else is_kept & usable
    sample, distinct_count = _sample_distinct_rows(scan, is_valid, sample_points, rng)
    if np.count_nonzero(is_valid) > sample_points > 2 * len(sample):
        # Most rows are duplicates or no-data rows. Exclude those, and sample again.
        indices, counts = _find_unique_rows(scan, sample_true_indices(is_valid, sample_points, rng))
        mode_index = indices[counts.argmax()]
        is_candidate = is_valid & _has_data(scan) & ~_find_equal_rows(scan, scan[mode_index])
        is_candidate[mode_index] = True
        sample, distinct_count = _sample_distinct_rows(scan, is_candidate, sample_points, rng)
    if len(sample) < 2:
        max_magnitude = np.abs(scan[is_valid]).max(initial=0)
        if max_magnitude > _MAX_COORDINATE:
            raise InputError(f"the scan contains {max_magnitude:.4g}, which cannot be a coordinate")
        raise InputError(f"a scan needs at least two different points, got {len(sample)}")
    subset = sample[sample_true_indices(np.ones(len(sample), bool), core_points, rng)]
    is_outlier = find_outliers(scan[subset])
    return ScanRows(is_kept, sample, subset[~is_outlier], subset[is_outlier], distinct_count)


def convert_to_cloud(scan: PointCloud | ArrayLike) -> PointCloud:
    """Validate a scan, and convert its points and attributes to NumPy arrays.

    Args:
        scan: A cloud, or points, ``(N, 3)``. It is not modified.

    Returns:
        A new cloud that shares the arrays. A binary attribute ``measured`` becomes boolean, so that
        the filled points of an earlier completion stay marked. Any other attribute of that name is
        renamed to ``measured_original``.
    """
    cloud = scan if isinstance(scan, PointCloud) else PointCloud(_to_numpy(scan))
    points = _to_numpy(cloud.points)
    _check_scan(points)
    attributes = {name: _to_numpy(values) for name, values in cloud.attributes.items()}
    for name, values in attributes.items():
        if values.shape[:1] != (len(points),):
            raise InputError(f"{name} has shape {values.shape}, but there are {len(points)} points")
    measured = attributes.get("measured")
    if measured is not None:
        if measured.ndim == 1 and (measured.dtype == bool or np.isin(measured, (0, 1)).all()):
            attributes["measured"] = measured.astype(bool, copy=False)
        else:
            attributes["measured_original"] = attributes.pop("measured")
    return replace(cloud, points=points, attributes=attributes)


def _check_scan(scan: np.ndarray) -> None:
    """Raise ``InputError`` unless ``scan`` is numeric and has shape ``(N, 3)``."""
    if scan.ndim != 2 or scan.shape[1] != 3 or scan.dtype.kind not in "fiu":
        raise InputError(f"a scan must be numbers of shape (N, 3), got {scan.dtype} {scan.shape}")


def _to_numpy(values: ArrayLike) -> np.ndarray:
    """Convert ``values``, which may be a tensor on any device, to an array."""
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)


def _find_valid_rows(scan: np.ndarray) -> np.ndarray:
    """Return a mask, ``(N,)``, of the rows that are finite and are not zero padding."""
    is_all_finite = np.isfinite([scan.min(initial=0), scan.max(initial=0)]).all()
    is_valid = np.ones(len(scan), bool) if is_all_finite else np.isfinite(scan).all(1)
    zero_indices = np.flatnonzero(_find_equal_rows(scan, np.zeros(3, scan.dtype)))
    if len(zero_indices) > 1:
        # Zeros are padding if they repeat more than any other row, unlike a mesh's corner at 0.
        is_valid[zero_indices] = False
        other_indices = sample_true_indices(is_valid, SAMPLE_POINT_COUNT, np.random.default_rng(0))
        _, counts = _find_unique_rows(scan, other_indices)
        is_valid[zero_indices] = len(zero_indices) <= counts.max(initial=0)
    return is_valid


def _find_equal_rows(scan: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Return a mask, ``(N,)``, of the rows that equal ``row``, ``(3,)``."""
    is_equal = scan[:, 0] == row[0]  # one column rules out nearly all, at a third of the cost
    is_equal[is_equal] = (scan[is_equal] == row).all(1)
    return is_equal


def _has_data(points: np.ndarray) -> np.ndarray:
    """Return a mask, ``(N,)``, of the rows without a no-data value."""
    values = np.array(_NO_DATA_VALUES, np.result_type(points, np.float32))  # rounded like the file
    is_no_data = np.isin(points, values) | (np.abs(points) > _MAX_COORDINATE)
    return ~(is_no_data[:, 0] | is_no_data[:, 1] | is_no_data[:, 2])


def _find_unique_rows(scan: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first of ``indices`` with each distinct row, in any order, and its count."""
    columns = scan.take(indices, 0).T
    x, y, z = columns
    # Equal rows have equal hashes, which sort several times faster than rows.
    with np.errstate(all="ignore"):
        hashes = np.sort(x + np.float64(np.pi) * y + np.float64(np.e) * z)
        if (np.diff(hashes) > 0).all():
            return indices, np.ones(len(indices), int)
    order = np.lexsort(columns)
    columns = columns[:, order]
    is_first = np.ones(len(indices), bool)
    is_first[1:] = (columns[:, 1:] != columns[:, :-1]).any(0)
    return indices[order][is_first], np.diff(np.flatnonzero(is_first), append=len(indices))


def _sample_distinct_rows(
    scan: np.ndarray, mask: np.ndarray, max_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Sample distinct rows with data under ``mask``, and estimate how many there are in all."""
    drawn = sample_true_indices(mask, max_count, rng)
    sample, _ = _find_unique_rows(scan, drawn[_has_data(scan[drawn])])
    distinct_count = -(-np.count_nonzero(mask) * len(sample) // max(len(drawn), 1))  # rounds up
    return np.sort(sample), int(distinct_count)
