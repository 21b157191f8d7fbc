"""The lengths of units, and of a degree of longitude and of latitude."""

import numpy as np

METERS_PER_UNIT = {
    "km": 1000.0,
    "m": 1.0,
    "cm": 0.01,
    "mm": 0.001,
    "µm": 1e-6,
    "nm": 1e-9,
    "ft": 0.3048,
    "ftUS": 1200 / 3937,
    "in": 0.0254,
}
_WGS84_SEMI_MAJOR_AXIS = 6_378_137.0
_WGS84_ECCENTRICITY_SQUARED = 6.69437999014e-3


def compute_meters_per_degree(latitude: float, height_unit: str | None = None) -> np.ndarray:
    """Compute the local scale of geographic coordinates on the WGS 84 ellipsoid.

    Args:
        latitude: In degrees.
        height_unit: A key of ``METERS_PER_UNIT``. Heights in any other unit count as meters.

    Returns:
        Meters per degree of longitude, per degree of latitude and per unit of height, ``(3,)``.
    """
    angle = np.radians(latitude)
    curvature_term = 1 - _WGS84_ECCENTRICITY_SQUARED * np.sin(angle) ** 2
    parallel_radius = np.cos(angle) / curvature_term**0.5
    meridian_radius = (1 - _WGS84_ECCENTRICITY_SQUARED) / curvature_term**1.5
    lengths = np.radians([parallel_radius, meridian_radius]) * _WGS84_SEMI_MAJOR_AXIS
    return np.append(lengths, METERS_PER_UNIT.get(height_unit or "m", 1.0))


def convert_to_local_meters(points: np.ndarray, height_unit: str | None = None) -> np.ndarray:
    """Convert geographic coordinates to meters east and north of the first point.

    Args:
        points: Longitude and latitude in degrees, and height, ``(N, 3)``.
        height_unit: As for ``compute_meters_per_degree``.

    Returns:
        East, north and height, float64, ``(N, 3)``.
    """
    offsets = points.astype(float) - (*points[0, :2], 0)
    offsets[:, 0] -= 360 * np.round(offsets[:, 0] / 360)
    return offsets * compute_meters_per_degree(float(points[:, 1].mean(dtype=float)), height_unit)
