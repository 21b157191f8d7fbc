"""Conversion of longitude and latitude to meters, for regions much smaller than the Earth."""

from typing import NamedTuple

import numpy as np

from pointmend.errors import InputError
from pointmend.structures.geodetic import compute_meters_per_degree


def _wrap_longitudes(points: np.ndarray) -> None:
    """Wrap the first column of ``points``, ``(N, 3)``, to [-180, 180] in place."""
    points[:, 0] -= 360 * np.round(points[:, 0] / 360)


class LocalMetricFrame(NamedTuple):
    """A frame in meters east and north of an origin.

    Attributes:
        origin: The longitude, the latitude and 0, ``(3,)``.
        scale: Meters per degree of longitude, per degree of latitude and per unit of height,
            ``(3,)``.
    """

    origin: np.ndarray
    scale: np.ndarray

    @staticmethod
    def from_points(points: np.ndarray, height_unit: str | None = None) -> "LocalMetricFrame":
        """Create the frame at the median of the points with valid coordinates.

        Args:
            points: Longitude and latitude in degrees, and height, ``(N, 3)``.
            height_unit: The cloud's ``unit``. None means meters.

        Returns:
            The frame.

        Raises:
            InputError: If at least half of the points are out of range.
        """
        is_in_range = (np.abs(points[:, :2]) <= (360, 90)).all(1)
        coordinates = points[is_in_range, :2].astype(np.float64)
        if 2 * len(coordinates) <= len(points):
            raise InputError(
                "the scan is declared to be in degrees, but x and y lie outside their range in "
                f"{len(points) - len(coordinates):,} of {len(points):,} points"
            )
        # The mean of the two middle values is on the far side of the Earth for 179 and -179.
        origin = np.quantile(coordinates, 0.5, axis=0, method="lower")
        scale = compute_meters_per_degree(origin[1], height_unit)
        return LocalMetricFrame(np.append(origin, 0), scale)

    def enter(self, points: np.ndarray) -> np.ndarray:
        """Convert degrees to meters.

        Args:
            points: Longitude, latitude and height, ``(N, 3)``.

        Returns:
            East, north and height, ``(N, 3)``.
        """
        offsets = points - self.origin
        _wrap_longitudes(offsets)
        return offsets * self.scale

    def leave(self, points: np.ndarray) -> np.ndarray:
        """Convert meters back to degrees.

        Args:
            points: East, north and height, ``(N, 3)``.

        Returns:
            Longitude, latitude and height, ``(N, 3)``.
        """
        coordinates = points / self.scale + self.origin
        if abs(self.origin[0]) <= 180:  # otherwise the file's longitudes run from 0 to 360
            _wrap_longitudes(coordinates)
        return coordinates
