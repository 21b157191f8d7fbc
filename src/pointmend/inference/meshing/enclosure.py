"""The space that a scan encloses, by itself or together with the plane at its base."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pointmend.geometry.boxes import compute_hull_depth, compute_hull_planes
from pointmend.geometry.frames import VIEW_AXES, build_basis_from_z_axis
from pointmend.geometry.neighbors import find_nearest

_PIXEL_SIZE = 2.0  # in point spacings, so that few pixels of a surface are empty
_DEPTH_MARGIN = 0.3  # in pixels; a pixel stores its highest point
_MAX_OPEN_VIEW_COUNT = 1  # views may pass through a hole in the scan
_MIN_VIEW_ELEVATION = -0.1  # the sine, above the base
_FAR_DEPTH = 9.0

# The rim along which a scan was cut. Lengths are in the scan's diagonal.
_SECTOR_COUNT = 36
_MIN_RIM_FRACTION = 0.9  # of the sectors
_MAX_RIM_DEVIATION = 0.012
_MAX_RIM_SLOPE = 0.2
_PROBE_HEIGHT = 0.03
_MIN_ENCLOSED_FRACTION = 0.5  # of the cross-section's convex hull, at the probe height
_MAX_COVERED_FRACTION = 0.5  # of the enclosed part, which has measured points beneath it
_PROBE_COUNT = 1000

# A scan of only the top of an object.
_MAX_TOP_THICKNESS = 0.25  # of its height above the support
_MIN_TOP_VIEW_ELEVATION = 0.7  # the sine
_MAX_FOOTPRINT_GAP = 3.0  # in point spacings


class BasePlane(NamedTuple):
    """The plane on which an object stands.

    Attributes:
        point: A point of the plane, ``(3,)``.
        normal: The upward unit normal, ``(3,)``.
    """

    point: np.ndarray
    normal: np.ndarray

    def compute_heights(self, points: np.ndarray) -> np.ndarray:
        """Return the signed distances, ``(N,)``, of ``points``, ``(N, 3)``."""
        return (points - self.point) @ self.normal

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Return the nearest points of the plane, ``(N, 3)``."""
        return points - self.compute_heights(points)[:, None] * self.normal


class Enclosure:
    """The space that a scan hides from nearly all of 26 orthographic views.

    Args:
        points: The scan, ``(N, 3)``.
        spacing: The distance between adjacent points.
        base: If given, the views from below it are left out.
    """

    def __init__(self, points: np.ndarray, spacing: float, base: BasePlane | None = None) -> None:
        self._pixel_size = _PIXEL_SIZE * spacing
        views = np.concatenate([VIEW_AXES, -VIEW_AXES])
        if base is not None:
            views = (
                build_basis_from_z_axis(base.normal) @ views[views[:, 2, 2] > _MIN_VIEW_ELEVATION]
            )
        self._depth_maps = []
        coordinates = np.ascontiguousarray(points.T, np.float32)
        for view in (views / self._pixel_size).astype(np.float32):
            projected = view.T @ coordinates
            origin = projected[:2].min(1, keepdims=True) - 2
            pixels = (projected[:2] - origin).astype(np.intp)
            image = np.full(pixels.max(1) + 3, -_FAR_DEPTH / self._pixel_size, np.float32)
            np.maximum.at(image.ravel(), pixels[0] * image.shape[1] + pixels[1], projected[2])
            self._depth_maps.append((view, origin, ndimage.grey_closing(image, 3)))

    def compute_depths(self, queries: np.ndarray) -> np.ndarray:
        """Approximate the signed distance from the boundary of the enclosed space.

        Args:
            queries: ``(Q, 3)``.

        Returns:
            ``(Q,)``, positive inside.
        """
        smallest = np.full((_MAX_OPEN_VIEW_COUNT + 1, len(queries)), np.inf, np.float32)
        for depths in self._iterate_view_depths(queries):
            for row in smallest:  # an insertion sort
                row[:], depths = np.minimum(row, depths), np.maximum(row, depths)
        return (smallest[-1] - _DEPTH_MARGIN) * self._pixel_size

    def compute_hidden_fractions(self, queries: np.ndarray) -> np.ndarray:
        """Compute the fraction of the views in which the scan hides each query.

        Args:
            queries: ``(Q, 3)``.

        Returns:
            ``(Q,)``, from 0 to 1.
        """
        return np.mean([depths > _DEPTH_MARGIN for depths in self._iterate_view_depths(queries)], 0)

    def _iterate_view_depths(self, queries: np.ndarray) -> Iterator[np.ndarray]:
        """Yield for each view how many pixels ``queries`` lie behind the scan, ``(Q,)``."""
        coordinates = np.ascontiguousarray(queries.T, np.float32)
        for view, origin, image in self._depth_maps:
            projected = view.T @ coordinates
            max_pixels = np.array(image.shape, np.float32)[:, None] - 1
            rows, columns = (projected[:2] - origin).clip(0, max_pixels).astype(np.int32)
            yield image.take(rows * image.shape[1] + columns) - projected[2]


class Extrusion:
    """The prism between a scan of an object's top and the plane that supports the object.

    Args:
        points: The scan, ``(N, 3)``.
        spacing: The distance between adjacent points.
        base: The supporting plane.
    """

    def __init__(self, points: np.ndarray, spacing: float, base: BasePlane) -> None:
        self._base = base
        self._max_gap = _MAX_FOOTPRINT_GAP * spacing
        self._heights = base.compute_heights(points)
        self._footprint = base.project_points(points)
        prism = np.concatenate([self._footprint - base.normal, self._footprint + base.normal])
        self._hull = compute_hull_planes(prism, 0.1 * spacing)

    def compute_depths(self, queries: np.ndarray) -> np.ndarray:
        """Return approximate signed distances, ``(Q,)``, as ``Enclosure.compute_depths`` does."""
        projected = self._base.project_points(queries)
        distances, indices = find_nearest(projected, self._footprint)
        lateral = np.minimum(compute_hull_depth(projected, self._hull), self._max_gap - distances)
        return np.minimum(lateral, self._heights[indices] - self._base.compute_heights(queries))


def is_top_view(points: np.ndarray, viewpoint: np.ndarray, base: BasePlane) -> bool:
    """Check whether a sensor above an object measured only its top, which hides all the rest.

    Args:
        points: The scan, ``(N, 3)``.
        viewpoint: The sensor's position, ``(3,)``, or NaN.
        base: The supporting plane.

    Returns:
        True if the scan is thin compared with its height above the plane.
    """
    lowest, highest = np.quantile(base.compute_heights(points), (0.02, 0.98))
    direction = viewpoint - points.mean(0)
    is_above = direction @ base.normal > _MIN_TOP_VIEW_ELEVATION * np.linalg.norm(direction)
    return bool(is_above and highest - lowest < _MAX_TOP_THICKNESS * highest)


def find_cut_plane(points: np.ndarray, spacing: float, up: np.ndarray) -> BasePlane | None:
    """Find the plane at which a scan that goes all around an object ends, as if cut off the ground.

    Args:
        points: The scan without outliers, ``(N, 3)``.
        spacing: The distance between adjacent points.
        up: A unit vector, ``(3,)``. The plane may be tilted against it by about 10 degrees.

    Returns:
        The plane, or None unless the scan's lower edge is a planar loop around an unmeasured area.
    """
    diagonal = float(np.linalg.norm(np.ptp(points, axis=0)))
    base = _fit_rim_plane(points, up, diagonal)
    if base is None:
        return None
    heights = base.compute_heights(points)
    probe_height = _PROBE_HEIGHT * diagonal
    section = base.project_points(points[heights < probe_height])
    if not len(section):
        return None
    prism = np.concatenate([section - base.normal, section + base.normal])
    rng = np.random.default_rng(0)
    probes = base.project_points(rng.uniform(section.min(0), section.max(0), (_PROBE_COUNT, 3)))
    probes = probes[compute_hull_depth(probes, compute_hull_planes(prism, 0.1 * spacing)) > spacing]
    depths = Enclosure(points, spacing, base).compute_depths(probes + probe_height * base.normal)
    if np.count_nonzero(depths > 0) <= _MIN_ENCLOSED_FRACTION * len(probes):
        return None
    distances, _ = find_nearest(probes[depths > 0], section)
    return base if np.mean(distances < 2 * spacing) < _MAX_COVERED_FRACTION else None


def _fit_rim_plane(points: np.ndarray, up: np.ndarray, diagonal: float) -> BasePlane | None:
    """Fit a plane to the lowest point of each sector around ``up``, if they are coplanar."""
    basis = build_basis_from_z_axis(up)
    center = points.mean(0)
    local = (points - center) @ basis
    x, y = (local[:, :2] / local[:, :2].std(0).clip(1e-9)).T
    sectors = (np.arctan2(y, x) * _SECTOR_COUNT // (2 * np.pi)).astype(int) % _SECTOR_COUNT
    slopes = np.zeros(2)
    for _ in range(2):  # the lowest points depend on the plane's tilt
        order = np.argsort(local[:, 2] - local[:, :2] @ slopes)
        rim = local[order[np.unique(sectors[order], return_index=True)[1]]]
        design = np.column_stack([rim[:, :2], np.ones(len(rim))])
        coefficients = np.linalg.lstsq(design, rim[:, 2])[0]
        residuals = np.abs(design @ coefficients - rim[:, 2])
        is_inlier = residuals <= np.quantile(residuals, _MIN_RIM_FRACTION)
        coefficients = np.linalg.lstsq(design[is_inlier], rim[is_inlier, 2])[0]
        slopes = coefficients[:2]
    is_on_plane = np.abs(design @ coefficients - rim[:, 2]) < _MAX_RIM_DEVIATION * diagonal
    is_planar = is_on_plane.sum() >= _MIN_RIM_FRACTION * _SECTOR_COUNT
    if not is_planar or np.linalg.norm(slopes) > _MAX_RIM_SLOPE:
        return None
    normal = basis @ np.append(-slopes, 1)
    return BasePlane(center + coefficients[2] * up, normal / np.linalg.norm(normal))
