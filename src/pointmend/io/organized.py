"""Organized clouds, which have a point for each pixel of an image."""

import numpy as np

from pointmend.io.coordinates import sample_rows
from pointmend.structures import Camera, PointCloud

_SAMPLE_COUNT = 2000
_MIN_VALID_PIXELS = 16
_MIN_PIXEL_CORRELATION = 0.98
_MAX_REPROJECTION_ERROR = 0.25  # in pixels
_MAX_RELATIVE_STEP = 0.5  # between adjacent pixels, as a fraction of that between random ones


def is_organized(grid: np.ndarray) -> bool:
    """Distinguish an organized cloud from a batch of clouds, which has the same shape.

    Args:
        grid: Points, ``(H, W, 3)``, with NaN for invalid ones.

    Returns:
        True if adjacent points along both axes are much closer than random ones.
    """
    width = grid.shape[1]
    is_valid = np.isfinite(grid[:-1, :-1, 2])
    rows, columns = np.divmod(
        sample_rows(np.flatnonzero(is_valid), _SAMPLE_COUNT), max(width - 1, 1)
    )
    points = grid[rows, columns].astype(float)
    shuffled = np.random.default_rng(0).permutation(points)
    distances = []
    for others in (grid[rows + 1, columns], grid[rows, columns + 1], shuffled):
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(others - points, axis=1)
        lengths = lengths[np.isfinite(lengths)]
        if not len(lengths):
            return False
        distances.append(np.median(lengths))
    return bool(max(distances[:2]) < _MAX_RELATIVE_STEP * distances[2])


def has_camera_layout(grid: np.ndarray) -> bool:
    """Check whether an organized cloud is in the frame of a camera.

    Args:
        grid: Points, ``(H, W, 3)``. Those whose z is zero or not finite are invalid.

    Returns:
        True if z is positive, x follows the columns and y the rows.
    """
    pixels, rays = _sample_rays(grid)
    if pixels.shape[1] < _MIN_VALID_PIXELS:
        return False
    with np.errstate(all="ignore"):
        return all(
            np.corrcoef(rays[axis], pixels[axis])[0, 1] > _MIN_PIXEL_CORRELATION for axis in (0, 1)
        )


def infer_camera_metadata(cloud: PointCloud, width: int) -> None:
    """If a cloud is a camera's image, set its up axis, its viewpoint and its intrinsics in place.

    Args:
        cloud: A point for each pixel in row-major order, including the invalid ones.
        width: The image width. It divides the point count.
    """
    grid = cloud.points.reshape(-1, width, 3)
    if min(len(grid), width) < 2 or not has_camera_layout(grid):
        return
    cloud.up = "-y"
    cloud.viewpoint = np.zeros(3)
    pixels, rays = _sample_rays(grid)
    fx, cx = np.polyfit(rays[0], pixels[0], 1).tolist()
    fy, cy = np.polyfit(rays[1], pixels[1], 1).tolist()
    errors = rays.T * (fx, fy) + (cx, cy) - pixels.T
    if np.abs(errors).mean() < _MAX_REPROJECTION_ERROR:  # otherwise the lens is no pinhole
        cloud.camera = Camera(fx, fy, cx, cy, width, len(grid))


def _sample_rays(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sample columns and rows, and x / z and y / z, each ``(2, M)``; none if any z is negative."""
    is_valid = np.isfinite(grid[..., 2]) & (grid[..., 2] != 0)
    rows, columns = np.divmod(sample_rows(np.flatnonzero(is_valid), _SAMPLE_COUNT), grid.shape[1])
    points = grid[rows, columns].astype(float).T
    if (points[2] < 0).any():
        return np.empty((2, 0)), np.empty((2, 0))
    return np.array([columns, rows]), points[:2] / points[2]
