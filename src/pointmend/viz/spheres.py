"""Clouds rendered as shaded spheres over a soft shadow, without a display or a 3D library."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pointmend.structures.similarity import build_rotation_matrix

# In camera coordinates.
_LIGHT_DIRECTION = np.array([-0.45, 0.7, 0.55]) / np.linalg.norm([-0.45, 0.7, 0.55])
_SHADOW_DIRECTION = np.array([0.12, -1, -0.12])  # a point's displacement for each unit of height
_OUTLIER_QUANTILE = 0.001
_MIN_ASPECT = 0.45
_MIN_RADIUS_PIXELS = 0.8
_OFFSCREEN_PIXELS = 1e6  # where non-finite and very distant points are projected
_BLUR_FRACTION = 0.025  # of the image width, for the shadow and for ambient occlusion


class OrthographicCamera(NamedTuple):
    """An orthographic camera for y-up clouds.

    Attributes:
        rotation: To x right, y up and z toward the viewer, ``(3, 3)``.
        center: The center of the image after the rotation, ``(3,)``.
        width: The image's width, in the units of the points.
        aspect: The image's height divided by its width.
        floor_height: The y of the plane that receives shadows.
    """

    rotation: np.ndarray
    center: np.ndarray
    width: float
    aspect: float
    floor_height: float

    @classmethod
    def from_clouds(
        cls, clouds: Sequence[np.ndarray], azimuth: float = 50, elevation: float = 25
    ) -> "OrthographicCamera":
        """Fit a camera around some clouds, ignoring a few outliers.

        Args:
            clouds: Each ``(N, 3)``, with y up.
            azimuth: The viewing direction around the y axis, in degrees.
            elevation: The viewing angle above the horizon, in degrees.

        Returns:
            The camera.
        """
        pitch, yaw = np.radians([elevation, -azimuth])
        rotation = build_rotation_matrix("x", pitch) @ build_rotation_matrix("y", yaw)
        quantiles = [_OUTLIER_QUANTILE, 1 - _OUTLIER_QUANTILE]
        bounds = [np.quantile(cloud @ rotation.T, quantiles, axis=0) for cloud in clouds]
        low = np.min(bounds, (0, 1))
        high = np.max(bounds, (0, 1))
        extent = high - low
        width = 1.22 * max(extent[:2]) or 1.0
        center = (low + high) / 2 - [0, 0.02 * width, 0]  # leaves room for the shadow
        aspect = max(_MIN_ASPECT, extent[1] / width + 0.18)
        floor_height = min(np.quantile(cloud[:, 1], _OUTLIER_QUANTILE) for cloud in clouds)
        return cls(rotation, center, width, aspect, floor_height)

    def project_points(self, points: np.ndarray, image_shape: tuple[int, int]) -> np.ndarray:
        """Project points into an image.

        Args:
            points: ``(N, 3)``.
            image_shape: The height and the width, in pixels.

        Returns:
            The columns, the rows and z toward the viewer, ``(3, N)``, all in pixels and finite.
        """
        height, width = image_shape
        x, y, z = ((points @ self.rotation.T - self.center) * (width / self.width)).T
        projected = np.nan_to_num([width / 2 + x, height / 2 - y, z], nan=-_OFFSCREEN_PIXELS)
        return projected.clip(-_OFFSCREEN_PIXELS, _OFFSCREEN_PIXELS)


class _Fragments(NamedTuple):
    """The P visible fragments of rasterized spheres."""

    point_indices: np.ndarray  # (P,)
    rows: np.ndarray  # (P,)
    columns: np.ndarray  # (P,)
    normals: np.ndarray  # (P, 3), of the spheres
    z_buffer: np.ndarray  # (H, W), -inf for the background


@lru_cache(maxsize=12)  # enough for the cells of one row, with their insets
def _build_blur_matrix(size: int, sigma: float) -> np.ndarray:
    """Build the matrix, ``(size, size)``, of a Gaussian blur along one axis."""
    positions = np.arange(size, dtype=np.float32)
    weights = np.exp(-0.5 * ((positions[:, None] - positions) / sigma).clip(-6, 6) ** 2)
    return weights / np.float32(sigma * np.sqrt(2 * np.pi))


def _apply_gaussian_blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Blur ``image``, ``(H, W)``, with ``sigma`` in pixels."""
    row_matrix, column_matrix = (_build_blur_matrix(size, sigma) for size in image.shape)
    return row_matrix @ image.astype(np.float32) @ column_matrix


def _rasterize_spheres(
    centers: np.ndarray, radius: float, image_shape: tuple[int, int]
) -> _Fragments:
    """Rasterize spheres with a z-buffer. ``centers``, ``(3, N)``, and ``radius`` are in pixels."""
    height, width = image_shape
    x, y, z = centers
    offsets = np.arange(-int(radius + 0.5), int(radius + 0.5) + 1)
    columns = np.rint(x).astype(np.int32)[:, None, None] + offsets
    rows = np.rint(y).astype(np.int32)[:, None, None] + offsets[:, None]
    squared_z = radius**2 - (columns - x[:, None, None]) ** 2 - (rows - y[:, None, None]) ** 2
    is_inside = (squared_z > 0) & (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)

    point_indices = np.nonzero(is_inside)[0]
    pixel_indices = (rows * width + columns)[is_inside]
    fragment_z = z[point_indices] + np.sqrt(squared_z[is_inside])
    z_buffer = np.full(height * width, -np.inf)
    np.maximum.at(z_buffer, pixel_indices, fragment_z)

    is_visible = fragment_z == z_buffer[pixel_indices]
    point_indices = point_indices[is_visible]
    rows, columns = np.divmod(pixel_indices[is_visible], width)
    x, y, z = centers[:, point_indices]
    normals = np.stack([columns - x, y - rows, fragment_z[is_visible] - z], 1) / radius
    return _Fragments(point_indices, rows, columns, normals, z_buffer.reshape(image_shape))


def _dilate_image(image: np.ndarray, radius: int) -> np.ndarray:
    """Apply a square maximum filter to ``image``, ``(H, W)``."""
    for _axis in range(2):
        padded = np.pad(image, ((radius, radius), (0, 0)), constant_values=-np.inf)
        shifted = [padded[shift : shift + len(image)] for shift in range(2 * radius + 1)]
        image = np.max(shifted, 0).T
    return image


def _compute_brightness(fragments: _Fragments, radius: float, image_width: float) -> np.ndarray:
    """Shade each fragment, ``(P,)``, with diffuse light and ambient occlusion."""
    pixels = (fragments.rows, fragments.columns)
    is_covered = np.isfinite(fragments.z_buffer)
    # What shows through the gaps between spheres is not part of the front surface.
    surface_z = np.where(is_covered, _dilate_image(fragments.z_buffer, int(1.5 * radius)), 0)

    def smooth_surface(sigma: float) -> np.ndarray:
        coverage = _apply_gaussian_blur(is_covered, sigma).clip(1e-6)
        return _apply_gaussian_blur(surface_z, sigma) / coverage

    # The spheres' normals show the individual points, and the depth gradient shows the shape.
    local_z = smooth_surface(2 * radius)
    row_slope, column_slope = (slope[pixels] for slope in np.gradient(local_z))
    surface_normals = np.stack([-column_slope, row_slope, np.ones_like(row_slope)], 1)
    surface_lengths = np.linalg.norm(surface_normals, axis=1, keepdims=True)
    normals = fragments.normals + 1.6 * surface_normals / surface_lengths
    diffuse = (normals @ _LIGHT_DIRECTION / np.linalg.norm(normals, axis=1)).clip(0)
    recess_depth = (smooth_surface(_BLUR_FRACTION * image_width) - local_z)[pixels]
    occlusion = (recess_depth / (0.1 * image_width)).clip(0, 1)
    return (0.52 + 0.64 * diffuse) * (1 - 0.4 * occlusion)


def _render_shadow(
    points: np.ndarray, camera: OrthographicCamera, radius: float, image_shape: tuple[int, int]
) -> np.ndarray:
    """Render the shadow's opacity on the floor, ``(H, W)``. It fades toward the image's edges."""
    height, width = image_shape
    point_heights = points[:, 1:2] - camera.floor_height
    x, y, _ = camera.project_points(points + point_heights * _SHADOW_DIRECTION, image_shape)
    counts = np.histogram2d(y, x, image_shape, [(0, height), (0, width)])[0]
    opacity = 1 - np.exp(-np.pi * radius**2 * _apply_gaussian_blur(counts, 1.5 * radius))
    edge_distances = [np.minimum(np.arange(size), np.arange(size)[::-1]) for size in image_shape]
    row_fade, column_fade = ((distance / (0.06 * width)).clip(0, 1) for distance in edge_distances)
    return _apply_gaussian_blur(opacity, _BLUR_FRACTION * width) * np.outer(row_fade, column_fade)


def render_spheres(
    points: np.ndarray,
    colors: np.ndarray,
    camera: OrthographicCamera,
    radius: float,
    image_width: int = 400,
    magnification: float = 1,
) -> np.ndarray:
    """Render a cloud as spheres on a white background.

    Args:
        points: ``(N, 3)``, with y up.
        colors: RGB from 0 to 1, ``(3,)`` or ``(N, 3)``.
        camera: The camera, which also sets the image's height.
        radius: The spheres' radius, as a fraction of the image's width.
        image_width: In pixels.
        magnification: Above 1 for a detail of a larger image. It is shaded as that, without shadow.

    Returns:
        An RGB image in uint8, ``(H, image_width, 3)``.
    """
    image_shape = (round(camera.aspect * image_width), image_width)
    radius_pixels = max(radius * image_width, _MIN_RADIUS_PIXELS)
    centers = camera.project_points(points, image_shape)
    fragments = _rasterize_spheres(centers, radius_pixels, image_shape)
    image = np.ones((*image_shape, 3), np.float32)
    if magnification == 1:
        image -= 0.2 * _render_shadow(points, camera, radius_pixels, image_shape)[..., None]
    fragment_colors = np.broadcast_to(colors, points.shape)[fragments.point_indices]
    brightness = _compute_brightness(fragments, radius_pixels, magnification * image_width)
    image[fragments.rows, fragments.columns] = fragment_colors * brightness[:, None]
    return (image.clip(0, 1) * 255).round().astype(np.uint8)
