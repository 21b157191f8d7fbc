"""Lens distortion models, in normalized image coordinates: x / z and y / z."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

# The coefficient counts that each model accepts. The last is the full count.
COEFFICIENT_COUNTS = {
    "brown_conrady": (1, 2, 4, 5, 8, 12, 14),
    "modified_brown_conrady": (5,),
    "fisheye": (4,),
    "fov": (1,),
}

_MAX_RAY_ANGLE = np.radians(88)  # a depth along z cannot describe rays at 90 degrees
_PROFILE_SAMPLE_COUNT = 8192
_MAX_ITERATIONS = 30
_TOLERANCE = 1e-6  # a thousandth of a pixel at a focal length of 1,000

type _Coordinates = tuple[np.ndarray, np.ndarray]


class Distortion(NamedTuple):
    """A mapping from an ideal pinhole's image to that of a lens.

    Attributes:
        model: ``"brown_conrady"`` is OpenCV's model, with k1, k2, p1, p2, k3, k4, k5, k6, s1, s2,
            s3, s4, tau_x and tau_y. ``"modified_brown_conrady"`` is RealSense's, whose tangential
            terms follow the radial ones. ``"fisheye"`` is Kannala and Brandt's, with k1 to k4.
            ``"fov"`` is Devernay and Faugeras's, with the field of view in radians.
        coefficients: In that order. Missing ones at the end are zero.
    """

    model: str
    coefficients: tuple[float, ...]

    def distort(self, x: np.ndarray, y: np.ndarray) -> _Coordinates:
        """Map rays to the lens's image.

        A polynomial folds back at some radius, which would put rays from outside the field of view
        into the image. From that radius on, the mapping is continued linearly.

        Args:
            x: ``x / z`` of each ray, ``(...)``.
            y: ``y / z`` of each ray, ``(...)``.

        Returns:
            The distorted x and y, each ``(...)``.
        """
        max_radius = _tabulate_radial_profile(self)[0][-1]
        excess = np.maximum(np.hypot(x, y) / max_radius, 1)
        x, y = self._evaluate_model(x / excess, y / excess)
        return x * excess, y * excess

    def undistort(self, x: np.ndarray, y: np.ndarray) -> _Coordinates:
        """Map positions in the lens's image to rays: the inverse of ``distort``.

        Args:
            x: Distorted x, ``(N,)``.
            y: Distorted y, ``(N,)``.

        Returns:
            ``x / z`` and ``y / z``, each ``(N,)``. They are NaN where the model reaches no ray.
        """
        radii, distorted_radii = _tabulate_radial_profile(self)
        inverse_factors = radii / distorted_radii
        targets = np.array([x, y], float)
        rays = np.full_like(targets, np.nan)
        pending = np.arange(len(x))
        # The table inverts the radial terms. The iteration compensates for the others.
        radial_targets = targets
        with np.errstate(all="ignore"):
            for _ in range(_MAX_ITERATIONS):
                radius = np.sqrt((radial_targets**2).sum(0))
                estimates = radial_targets * np.interp(radius, distorted_radii, inverse_factors)
                residuals = targets - self._evaluate_model(*estimates)
                has_converged = np.abs(residuals).max(0) < _TOLERANCE
                is_solved = has_converged & (radius <= distorted_radii[-1])
                rays[:, pending[is_solved]] = estimates.compress(is_solved, 1)
                if has_converged.all():
                    break
                pending = pending[~has_converged]
                targets = targets.compress(~has_converged, 1)
                radial_targets = (radial_targets + residuals).compress(~has_converged, 1)
        return rays[0], rays[1]

    def _pad_coefficients(self, count: int) -> tuple[float, ...]:
        """Return the first ``count`` coefficients, with zeros for missing ones."""
        return (*self.coefficients, *[0.0] * count)[:count]

    def _compute_radial_factor(self, squared_radius: np.ndarray) -> np.ndarray:
        """Compute the distorted radius divided by the ideal one, ``(...)``."""
        r2 = squared_radius
        if self.model in ("brown_conrady", "modified_brown_conrady"):
            k1, k2, _, _, k3, k4, k5, k6 = self._pad_coefficients(8)
            return (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        radius = np.maximum(np.sqrt(r2), _TOLERANCE)
        if self.model == "fov":
            (field_of_view,) = self.coefficients
            return np.arctan(2 * np.tan(field_of_view / 2) * radius) / (field_of_view * radius)
        k1, k2, k3, k4 = self._pad_coefficients(4)
        angle = np.arctan(radius)
        a2 = angle * angle
        return angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4)))) / radius

    def _evaluate_model(self, x: np.ndarray, y: np.ndarray) -> _Coordinates:
        """Apply the model's formula to ``x`` and ``y``, each ``(...)``."""
        r2 = x * x + y * y
        factor = self._compute_radial_factor(r2)
        radial_x = x * factor
        radial_y = y * factor
        if self.model in ("fisheye", "fov"):
            return radial_x, radial_y
        if self.model == "modified_brown_conrady":
            x = radial_x
            y = radial_y
        _, _, p1, p2, _, _, _, _, s1, s2, s3, s4, tau_x, tau_y = self._pad_coefficients(14)
        cross_term = 2 * x * y
        x = radial_x + p1 * cross_term + 2 * p2 * x * x + r2 * (p2 + s1 + s2 * r2)
        y = radial_y + p2 * cross_term + 2 * p1 * y * y + r2 * (p1 + s3 + s4 * r2)
        if not (tau_x or tau_y):
            return x, y
        # The projection onto a tilted sensor.
        sin_x, sin_y = np.sin([tau_x, tau_y])
        cos_x, cos_y = np.cos([tau_x, tau_y])
        depth = sin_y * x - cos_y * sin_x * y + cos_x * cos_y
        return cos_x * x / depth, (cos_y * y - sin_x * sin_y * x) / depth


@lru_cache(maxsize=16)
def _tabulate_radial_profile(distortion: Distortion) -> _Coordinates:
    """Sample the ideal and the distorted radius, each ``(M,)``, as far as both increase."""
    radii = np.tan(np.linspace(_TOLERANCE, _MAX_RAY_ANGLE, _PROFILE_SAMPLE_COUNT))
    with np.errstate(all="ignore"):
        distorted_radii = radii * distortion._compute_radial_factor(radii**2)
        is_increasing = np.diff(distorted_radii) > 0
    count = 1 + np.count_nonzero(np.logical_and.accumulate(is_increasing))
    return radii[:count], distorted_radii[:count]
