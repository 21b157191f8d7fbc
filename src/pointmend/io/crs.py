"""What a coordinate reference system (CRS) says about the units of the coordinates."""

import re

from pointmend.structures.geodetic import METERS_PER_UNIT

_EPSG_CODE = re.compile(r"EPSG:+(\d+)", re.IGNORECASE)
# EPSG's block of geographic systems such as WGS 84 (4326), and common ones from outside it.
_GEOGRAPHIC_CODE_RANGE = range(4120, 4327)
_OTHER_GEOGRAPHIC_CODES = (4490, 4612, 4617, 4619, 4674, 4937, 4979, 6318, 6319, 6668, 7843, 7844)
# Projected systems in meters: the UTM zones of WGS 84, ETRS89, NAD83 and GDA, and national grids.
_METRIC_CODE = re.compile(
    r"32[67]\d\d|258[23]\d|269(0\d|1\d|2[0-3])|283[45]\d|2056|2154|27700|28992"
)
_WKT_UNIT = re.compile(
    r'(?<![A-Z])(?:LENGTH)?UNIT\[\s*"[^"]*"\s*,\s*(\d+(?:\.\d*)?)', re.IGNORECASE
)
_WKT_VERTICAL_SYSTEM = re.compile(r"VERT_?(?:CS|CRS)\[", re.IGNORECASE)
_UNIT_TOLERANCE = 5e-7  # the two feet differ by 2e-6


def find_crs_unit(crs: str | None) -> str | None:
    """Find the length unit of a CRS, which is that of the heights for a geographic one.

    Args:
        crs: See ``PointCloud.crs``.

    Returns:
        See ``PointCloud.unit``. None also if the heights have another unit than x and y.
    """
    if not crs:
        return None
    match = _EPSG_CODE.match(crs)
    if match:
        return "m" if _METRIC_CODE.fullmatch(match[1]) else None
    # The last unit of each system is that of its axes.
    systems = _WKT_VERTICAL_SYSTEM.split(crs)[is_geographic_crs(crs) :]
    factors = [_WKT_UNIT.findall(system)[-1:] for system in systems]
    return select_common_unit([_name_unit(factor[0]) for factor in factors if factor])


def select_common_unit(units: list[str | None]) -> str | None:
    """Select the unit of a cloud from those of its axes.

    Args:
        units: Symbols, with the horizontal unit first and None for an unknown one.

    Returns:
        The first, or None if they differ by more than the two definitions of a foot.
    """
    return units[0] if len({unit and unit.removesuffix("US") for unit in units}) == 1 else None


def is_geographic_crs(crs: str | None) -> bool:
    """Check whether a CRS has longitude and latitude as its horizontal axes.

    Args:
        crs: See ``PointCloud.crs``.

    Returns:
        True for geographic WKT that is not projected, and for a known geographic EPSG code.
    """
    if not crs:
        return False
    match = _EPSG_CODE.match(crs)
    if match:
        code = int(match[1])
        return code in _GEOGRAPHIC_CODE_RANGE or code in _OTHER_GEOGRAPHIC_CODES
    is_geographic = re.search(r"GEOG(CS|CRS)|CS\[ellipsoidal", crs, re.IGNORECASE)
    return bool(is_geographic and not re.search(r"PROJ(CS|CRS)", crs, re.IGNORECASE))


def _name_unit(factor: str) -> str | None:
    """Return the symbol of the unit that is ``factor`` meters long."""
    for symbol, meters in METERS_PER_UNIT.items():
        if abs(float(factor) / meters - 1) < _UNIT_TOLERANCE:
            return symbol
    return None
