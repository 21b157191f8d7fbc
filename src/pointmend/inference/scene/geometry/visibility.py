"""Visibility from a sensor: which space it observed to be empty."""

from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from pointmend.geometry.neighbors import find_k_nearest
from pointmend.geometry.normals import normalize_vectors
from pointmend.geometry.resampling import subsample_evenly
from pointmend.structures import Camera, Similarity

# A camera's field of view.
_MIN_CAMERA_COSINE = np.cos(np.radians(65))  # between a ray and the optical axis
_MAX_OUTSIDE_FRACTION = 0.01
# Recognizing a cloud that is still in its sensor's frame.
_MIN_POINT_COUNT = 2000
_QUERY_COUNT = 1024
_RANGE_QUANTILES = (0.03, 0.5, 0.97)
_MIN_IN_VIEW_FRACTION = 0.99
_MIN_CENTER_DEPTH = 0.85  # fraction of the median range
_MAX_CAMERA_RANGE = 15  # radii of the cloud
_MIN_LIDAR_RANGE_RATIO = 4  # of far to near points
_MIN_LIDAR_SPACING_RATIO = 2.5  # of the farthest to the nearest fifth of the points
_MIN_OCCLUSION_GAP = 0.1  # fraction of the range, or of the cloud's diameter if that is less
_MAX_OCCLUDED_FRACTION = 0.07
# Choosing a resolution for a scan without intrinsics.
_RAY_SAMPLE_COUNT = 8192
_RAY_QUERY_COUNT = 512
_RAY_NEIGHBOR_COUNT = 12
_CAMERA_PIXEL_SIZE = 1.3  # ray spacings
_LIDAR_PIXEL_SIZE = 2.2  # a pixel must span two rings, or the space between them would seem empty
_MAX_PIXELS_PER_HALF_TURN = 3000
_FIELD_OF_VIEW_MARGIN = 1.05
# Finding the image borders.
_BORDER_BAND_DIVISOR = 30  # a border's band is this part of the occupied rows or columns
_MIN_BORDER_COVERAGE = 0.55


def fits_camera_view(rays: np.ndarray) -> bool:
    """Test whether rays fit into the field of view of a camera.

    Args:
        rays: Vectors from a sensor to its points, ``(N, 3)``.

    Returns:
        Whether nearly all rays lie in a cone around their mean direction.
    """
    directions = normalize_vectors(rays)
    mean_direction = normalize_vectors(directions.mean(0)[None])[0]
    cosine = np.quantile(directions @ mean_direction, _MAX_OUTSIDE_FRACTION)
    return bool(cosine > _MIN_CAMERA_COSINE)


def is_seen_from_origin(points: np.ndarray) -> bool:
    """Test whether a cloud is still in the frame of its sensor.

    From the sensor, no point occludes another. That also holds inside any convex shape, so the
    points must also lie along +z, as a camera's do, or get sparser with range, as a lidar's do.

    Args:
        points: A sample of the cloud, ``(N, 3)``.

    Returns:
        Whether the origin is a plausible viewpoint.
    """
    if len(points) < _MIN_POINT_COUNT:
        return False
    ranges = np.linalg.norm(points, axis=1)
    near_range, median_range, far_range = np.quantile(ranges, _RANGE_QUANTILES)
    center = np.median(points, axis=0)
    radius = np.median(np.linalg.norm(points - center, axis=1))
    queries = subsample_evenly(ranges.argsort(), _QUERY_COUNT)
    resembles_camera = (
        (points[:, 2] > _MIN_CAMERA_COSINE * ranges).mean() > _MIN_IN_VIEW_FRACTION
        and center[2] > _MIN_CENTER_DEPTH * median_range
        and median_range < _MAX_CAMERA_RANGE * radius
    )
    if not resembles_camera:
        spans_ranges = far_range > _MIN_LIDAR_RANGE_RATIO * near_range
        if not (spans_ranges and _is_sparser_with_range(points, queries)):
            return False
    directions = normalize_vectors(points)
    _, ray_pairs = find_k_nearest(directions[queries], directions, 2)
    pair_ranges = ranges[ray_pairs]
    min_gaps = _MIN_OCCLUSION_GAP * np.minimum(pair_ranges.max(1), 2 * radius)
    return bool(np.mean(np.ptp(pair_ranges, axis=1) > min_gaps) < _MAX_OCCLUDED_FRACTION)


def _is_sparser_with_range(points: np.ndarray, queries: np.ndarray) -> bool:
    """Compare the spacing at the first and last fifth of ``queries``, indices sorted by range."""
    distances, _ = find_k_nearest(points[queries], points, 9)
    near_spacing, *_, far_spacing = np.array_split(distances[:, -1], 5)
    return bool(np.median(far_spacing) >= _MIN_LIDAR_SPACING_RATIO * np.median(near_spacing))


class RangeImage:
    """The smallest range that a sensor measured in each direction.

    Args:
        points: The measured points, ``(N, 3)``.
        origin: Position of the sensor, ``(3,)``.
        axes: The sensor's axes as rows, ``(3, 3)``.
        intrinsics: Maps rays to pixels.
        is_pinhole: True for a camera. False for a scanner that rotates about z, whose
            ``intrinsics`` map azimuth and elevation to columns and rows.
    """

    def __init__(
        self,
        points: np.ndarray,
        origin: np.ndarray,
        axes: np.ndarray,
        intrinsics: Camera,
        is_pinhole: bool,
    ) -> None:
        self.origin = origin.astype(np.float32)
        self._axes = axes.astype(np.float32)
        self._intrinsics = intrinsics
        self._is_pinhole = is_pinhole
        # A border of unobserved pixels receives every ray outside the field of view.
        self._shape = (int(intrinsics.height or 0) + 2, int(intrinsics.width or 0) + 2)
        self._ranges = np.full(self._shape[0] * self._shape[1], np.inf, np.float32)
        np.minimum.at(self._ranges, *self._project_points(points))
        image = self._ranges.reshape(self._shape)
        image[np.isinf(image)] = 0
        image[[0, -1]] = 0
        image[:, [0, -1]] = 0

    @classmethod
    def from_camera(cls, points: np.ndarray, camera: Camera, frame: Similarity[np.ndarray]) -> Self:
        """Build the range image of a camera with known intrinsics.

        Args:
            points: The measured points in ``frame``, ``(N, 3)``.
            camera: The intrinsics.
            frame: The transform that was applied to the points in the camera's frame.

        Returns:
            A range image at the camera's resolution.
        """
        return cls(points, frame.enter(np.zeros(3)), frame.rotation, camera, is_pinhole=True)

    @classmethod
    def from_scan(cls, points: np.ndarray, origin: np.ndarray) -> Self:
        """Build the range image of a sensor of which only the position is known.

        Args:
            points: The measured points, ``(N, 3)``. A rotating scanner must rotate about z.
            origin: Position of the sensor, ``(3,)``.

        Returns:
            A range image at the finest resolution that the point density allows.
        """
        sample_indices = np.random.default_rng(0).integers(len(points), size=_RAY_SAMPLE_COUNT)
        rays = points[sample_indices] - origin
        is_pinhole = fits_camera_view(rays)
        directions = np.unique(normalize_vectors(rays), axis=0)
        angles, _ = find_k_nearest(
            subsample_evenly(directions, _RAY_QUERY_COUNT), directions, _RAY_NEIGHBOR_COUNT + 1
        )
        area_factor = np.pi / _RAY_NEIGHBOR_COUNT * len(directions) / len(points)
        ray_spacing = np.median(angles[:, -1]) * area_factor**0.5
        pixel_size = (_CAMERA_PIXEL_SIZE if is_pinhole else _LIDAR_PIXEL_SIZE) * ray_spacing
        focal = min(1 / max(pixel_size, 1e-9), _MAX_PIXELS_PER_HALF_TURN / np.pi)
        if is_pinhole:
            forward = directions.mean(0)[None]
            axes = np.linalg.svd(forward).Vh[::-1]
            axes *= np.sign(forward @ axes[2])
            x, y, z = axes @ directions.T
            tangents = _FIELD_OF_VIEW_MARGIN * np.abs([x, y]) / z.clip(_MIN_CAMERA_COSINE)
            half_extent = tangents.max(1)
        else:
            axes = np.eye(3)
            half_extent = np.array([np.pi, np.pi / 2])
        width, height = (2 * half_extent * focal + 2).astype(int).tolist()
        intrinsics = Camera(float(focal), float(focal), width / 2, height / 2, width, height)
        return cls(points, origin, axes, intrinsics, is_pinhole)

    def compute_clearance(self, points: np.ndarray) -> np.ndarray:
        """Compute how far points lie in front of the surface observed in their direction.

        Args:
            points: ``(..., 3)``.

        Returns:
            ``(...)``, negative for occluded points and in directions without a measurement.
        """
        pixels, ranges = self._project_points(points.reshape(-1, 3))
        return (self._ranges.take(pixels) - ranges).reshape(points.shape[:-1])

    def is_measured(self, points: np.ndarray) -> np.ndarray:
        """Test whether the sensor has a measurement in the direction of each point.

        Args:
            points: ``(N, 3)``.

        Returns:
            A mask, ``(N,)``.
        """
        pixels, _ = self._project_points(points)
        return self._ranges.take(pixels) > 0

    def find_silhouette(self, points: np.ndarray) -> int:
        """Find the connected region of measured pixels that shows most of some points.

        Args:
            points: Measured points, ``(N, 3)``.

        Returns:
            The region's label.
        """
        pixels, _ = self._project_points(points)
        return int(np.bincount(self._silhouettes.take(pixels)).argmax())

    @cached_property
    def _silhouettes(self) -> np.ndarray:
        """The label of each pixel's connected region. Dilation bridges the seams at depth edges."""
        is_observed = self._ranges.reshape(self._shape) > 0
        return ndimage.label(ndimage.binary_dilation(is_observed, np.ones((3, 3))))[0]

    def is_near_border(self, points: np.ndarray, margin: float) -> np.ndarray:
        """Test whether points lie near a border of the image.

        Args:
            points: ``(N, 3)``.
            margin: Maximum distance, in the units of ``points``.

        Returns:
            A mask, ``(N,)``.
        """
        pixels, ranges = self._project_points(points)
        coordinates = np.divmod(pixels, self._shape[1])
        is_near = np.zeros(len(points), bool)
        for axis, border in self._borders:
            is_near |= np.abs(coordinates[axis] - border) * ranges < margin * self._intrinsics.fx
        return is_near

    def measure_coverage(self) -> tuple[float, float]:
        """Measure how much of the image has measurements.

        Returns:
            The fraction of the pixels, and the larger of the fractions of the rows and columns.
        """
        is_observed = self._ranges.reshape(self._shape)[1:-1, 1:-1] > 0
        span = max(is_observed.any(0).mean(), is_observed.any(1).mean())
        return float(is_observed.mean()), float(span)

    def compute_solid_angle(self) -> float:
        """Return the solid angle of a pinhole image's measured pixels, in steradians."""
        rows, columns = np.nonzero(self._ranges.reshape(self._shape))
        camera = self._intrinsics
        x = (columns - 1 - camera.cx) / camera.fx
        y = (rows - 1 - camera.cy) / camera.fy
        return float(np.sum((1 + x * x + y * y) ** -1.5) / (camera.fx * camera.fy))

    def _project_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the flat pixel index and the range of ``points``, ``(N, 3)``: two ``(N,)``."""
        rays = self._axes @ points.T.astype(np.float32) - (self._axes @ self.origin)[:, None]
        x, y, z = rays
        ranges = np.sqrt(x * x + y * y + z * z)
        if self._is_pinhole:
            rays[:, z <= 1e-6 * ranges] = [[1], [1], [1e-6]]  # from behind the camera to the border
        else:
            rays = np.stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)), np.ones_like(z)])
        column, row = self._intrinsics.project(rays.T)
        height, width = self._shape
        # Add 1 for the border and 0.5 for rounding.
        column = (column + 1.5).clip(0, width - 1)
        row = (row + 1.5).clip(0, height - 1)
        return row.astype(np.int32) * width + column.astype(np.int32), ranges

    @cached_property
    def _borders(self) -> list[tuple[int, int]]:
        """The borders of the image, each as an axis and a row or column index.

        An outermost row or column whose measurements are mostly missing is no border, but an
        object's silhouette against an empty background.
        """
        is_observed = self._ranges.reshape(self._shape) > 0
        borders = []
        for axis, lines in enumerate((is_observed, is_observed.T)):
            occupied = np.flatnonzero(lines.any(1))
            band_width = len(occupied) // _BORDER_BAND_DIVISOR + 1
            for band in (occupied[:band_width], occupied[::-1][:band_width]):
                if lines[band].any(0).mean() > _MIN_BORDER_COVERAGE:
                    borders.append((axis, int(band[0])))
        return borders
