"""Pinhole cameras, with optional lens distortion."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pointmend.structures.distortion import Distortion


class Camera(NamedTuple):
    """Pinhole intrinsics, with x right, y down and z forward. Pixel centers are integers.

    Attributes:
        fx: Horizontal focal length, in pixels.
        fy: Vertical focal length, in pixels.
        cx: Column of the principal point.
        cy: Row of the principal point.
        width: Image width in pixels, if known.
        height: Image height in pixels, if known.
        depth_units_per_metre: Scale of its depth images, if known: 1000 for millimeters.
        distortion: The lens distortion, or None for an ideal pinhole.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    width: int | None = None
    height: int | None = None
    depth_units_per_metre: float | None = None
    distortion: Distortion | None = None

    def rescale(self, scale: float) -> "Camera":
        """Convert the intrinsics to those of a resized image.

        Args:
            scale: The new image width divided by the old one.

        Returns:
            A camera with the same field of view.
        """
        # The image's corner, which resizing keeps in place, is at (-0.5, -0.5).
        return self._replace(
            fx=self.fx * scale,
            fy=self.fy * scale,
            cx=(self.cx + 0.5) * scale - 0.5,
            cy=(self.cy + 0.5) * scale - 0.5,
            width=self.width and round(self.width * scale),
            height=self.height and round(self.height * scale),
        )

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Project points onto the image plane.

        Args:
            points: Points in front of the camera, in its frame, ``(..., 3)``.

        Returns:
            The columns and the rows in pixels, not rounded, each ``(...,)``.
        """
        x, y, z = np.moveaxis(points, -1, 0)
        x = x / z
        y = y / z
        if self.distortion:
            x, y = self.distortion.distort(x, y)
        return x * self.fx + self.cx, y * self.fy + self.cy

    def sees(self, points: np.ndarray) -> np.ndarray:
        """Test which points lie in the field of view.

        Args:
            points: Points in the camera's frame, ``(N, 3)``.

        Returns:
            Boolean mask, ``(N,)``. All false if the image size is unknown.
        """
        with np.errstate(all="ignore"):
            columns, rows = np.rint(self.project(points))
        within_width = (columns >= 0) & (columns < (self.width or 0))
        within_height = (rows >= 0) & (rows < (self.height or 0))
        return within_width & within_height & (points[:, 2] > 0)

    def unproject(self, depth: np.ndarray) -> np.ndarray:
        """Convert a depth image to points in the camera's frame.

        Args:
            depth: Distances along z, ``(H, W)``.

        Returns:
            One point for each positive pixel in row-major order, float32, ``(N, 3)``, in the units
            of ``depth``. A pixel onto which the lens maps no ray has NaN for x and y.
        """
        is_valid = depth > 0
        rows, columns = np.nonzero(is_valid)
        z = depth[is_valid]
        if self.distortion:
            x, y = _compute_undistorted_rays(self, *depth.shape)[:, is_valid]
        else:
            x, y = self._normalize_pixels(columns, rows)
        return np.stack([x * z, y * z, z], 1, dtype=np.float32)

    def _normalize_pixels(
        self, columns: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Convert pixel coordinates, each ``(N,)``, to those at a focal length of 1."""
        return (columns - self.cx) / self.fx, (rows - self.cy) / self.fy


@lru_cache(maxsize=1)  # the frames of a sequence share their camera
def _compute_undistorted_rays(camera: Camera, height: int, width: int) -> np.ndarray:
    """Compute x / z and y / z of every pixel, ``(2, H, W)``."""
    rows, columns = np.indices((height, width)).reshape(2, -1)
    rays = camera._normalize_pixels(columns, rows)
    if camera.distortion:
        rays = camera.distortion.undistort(*rays)
    return np.reshape(rays, (2, height, width))
