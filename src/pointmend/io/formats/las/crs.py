"""The coordinate reference system (CRS) of a LAS file: WKT or GeoTIFF keys."""

import re
import struct

import laspy
from laspy.vlrs.known import GeoAsciiParamsVlr, GeoKeyDirectoryVlr

from pointmend.io.crs import find_crs_unit, is_geographic_crs, select_common_unit

_PROJECTION_USER_ID = "LASF_Projection"
_LIBLAS_USER_ID = "liblas"
_WKT_RECORD_ID = 2112
_GEO_KEY_RECORD_ID = 34735
# GeoTIFF's keys, its model types, and its code for a system without an EPSG code.
_MODEL_KEY = 1024
_GEOGRAPHIC_KEY = 2048
_PROJECTED_KEY = 3072
_VERTICAL_KEY = 4096
_LINEAR_UNIT_KEY = 3076
_VERTICAL_UNIT_KEY = 4099
_UNIT_SYMBOLS = {9001: "m", 9002: "ft", 9003: "ftUS"}
_PROJECTED_MODEL = 1
_GEOGRAPHIC_MODEL = 2
_USER_DEFINED_CODE = 32767
_EPSG_CODES = re.compile(r"EPSG:([12]?\d{4}|3[0-2]\d{3})(?:\+(\d{4}))?", re.IGNORECASE)


def list_vlrs(header: laspy.LasHeader) -> list[laspy.VLR]:
    """List the variable length records (VLRs) of a file.

    Args:
        header: Its header.

    Returns:
        The records before the points, then the extended ones after them.
    """
    return [*header.vlrs, *(header.evlrs or ())]


def is_crs_vlr(vlr: laspy.VLR) -> bool:
    """Check whether a record describes the CRS.

    Args:
        vlr: Any variable length record.

    Returns:
        True for the standard's projection records and for libLAS's WKT.
    """
    is_liblas_wkt = vlr.user_id == _LIBLAS_USER_ID and vlr.record_id == _WKT_RECORD_ID
    return vlr.user_id == _PROJECTION_USER_ID or is_liblas_wkt


def is_wkt(crs: str | None) -> bool:
    """Check whether a CRS is given as well-known text (WKT).

    Args:
        crs: See ``PointCloud.crs``.

    Returns:
        False for None, a code or a name.
    """
    return crs is not None and "[" in crs


def has_only_geo_keys(header: laspy.LasHeader) -> bool:
    """Check whether a file states its CRS by GeoTIFF keys, and not by WKT.

    Args:
        header: Its header.

    Returns:
        False also if it has no CRS.
    """
    record_ids = {vlr.record_id for vlr in list_vlrs(header) if is_crs_vlr(vlr)}
    return _GEO_KEY_RECORD_ID in record_ids and _WKT_RECORD_ID not in record_ids


def read_crs(header: laspy.LasHeader) -> tuple[str | None, bool]:
    """Read the CRS of a file.

    Args:
        header: Its header.

    Returns:
        WKT, an EPSG code, a name or None, and whether the system is geographic (in degrees).
    """
    vlrs = [vlr for vlr in list_vlrs(header) if is_crs_vlr(vlr)]
    wkt_by_user_id = {
        vlr.user_id: vlr.record_data_bytes().decode(errors="replace").strip("\0 \r\n")
        for vlr in vlrs
        if vlr.record_id == _WKT_RECORD_ID
    }
    geo_keys = _read_geo_keys(header)
    if _MODEL_KEY in geo_keys:
        is_geographic = geo_keys[_MODEL_KEY] == _GEOGRAPHIC_MODEL
    else:
        is_geographic = _GEOGRAPHIC_KEY in geo_keys and _PROJECTED_KEY not in geo_keys
    code = geo_keys.get(_GEOGRAPHIC_KEY if is_geographic else _PROJECTED_KEY, 0)
    has_code = 0 < code < _USER_DEFINED_CODE

    wkt = wkt_by_user_id.get(_PROJECTION_USER_ID)
    if not wkt and not has_code:
        wkt = wkt_by_user_id.get(_LIBLAS_USER_ID)
    if wkt:
        return wkt, is_geographic_crs(wkt)
    if has_code:
        vertical_code = geo_keys.get(_VERTICAL_KEY, 0)
        suffix = f"+{vertical_code}" if 0 < vertical_code < _USER_DEFINED_CODE else ""
        return f"EPSG:{code}{suffix}", is_geographic
    if not geo_keys.keys() - {0}:  # key 0 is padding
        return None, is_geographic
    names = [name for vlr in vlrs if isinstance(vlr, GeoAsciiParamsVlr) for name in vlr.strings]
    return " ".join(names).strip("| ") or "user-defined", is_geographic


def read_unit(header: laspy.LasHeader, crs: str | None, degrees: bool) -> str | None:
    """Read the length unit from a file's GeoTIFF keys.

    Args:
        header: Its header.
        crs: The result of ``read_crs``.
        degrees: Whether only the heights are lengths.

    Returns:
        See ``PointCloud.unit``. Without such keys, it is the unit of ``crs``.
    """
    geo_keys = _read_geo_keys(header)
    keys = (_VERTICAL_UNIT_KEY,) if degrees else (_LINEAR_UNIT_KEY, _VERTICAL_UNIT_KEY)
    if keys[0] not in geo_keys:
        return find_crs_unit(crs)
    codes = [geo_keys[key] for key in keys if key in geo_keys]
    return select_common_unit([_UNIT_SYMBOLS.get(code) for code in codes])


def write_crs(header: laspy.LasHeader, crs: str | None, degrees: bool) -> bool:
    """Replace the CRS records of a header in place.

    Args:
        header: Header to modify.
        crs: WKT or an EPSG code; None removes the records.
        degrees: Whether an EPSG code is of a geographic system.

    Returns:
        False if LAS cannot store ``crs``.
    """
    for vlrs in (header.vlrs, header.evlrs or []):
        vlrs[:] = [vlr for vlr in vlrs if not is_crs_vlr(vlr)]
    header.global_encoding.wkt = is_wkt(crs)
    if not crs:
        return True
    if is_wkt(crs):
        data = crs.encode() + b"\0"
        header.vlrs.append(laspy.VLR(_PROJECTION_USER_ID, _WKT_RECORD_ID, "WKT", data))
        return True
    match = _EPSG_CODES.fullmatch(crs)
    if not match:
        return False
    code, vertical_code = match.groups()
    if degrees or is_geographic_crs(crs):
        geo_keys = {_MODEL_KEY: _GEOGRAPHIC_MODEL, _GEOGRAPHIC_KEY: int(code)}
    else:
        geo_keys = {_MODEL_KEY: _PROJECTED_MODEL, _PROJECTED_KEY: int(code)}
    if vertical_code:
        geo_keys[_VERTICAL_KEY] = int(vertical_code)
    # The directory's version and key count; then each key, stored inline, with one value.
    entries = [(1, 1, 0, len(geo_keys)), *((key, 0, 1, value) for key, value in geo_keys.items())]
    data = b"".join(struct.pack("<4H", *entry) for entry in entries)
    header.vlrs.append(laspy.VLR(_PROJECTION_USER_ID, _GEO_KEY_RECORD_ID, "GeoTIFF keys", data))
    return True


def _read_geo_keys(header: laspy.LasHeader) -> dict[int, int]:
    """Return the value of each GeoTIFF key."""
    return {
        key.id: key.value_offset
        for vlr in list_vlrs(header)
        if is_crs_vlr(vlr) and isinstance(vlr, GeoKeyDirectoryVlr)
        for key in vlr.geo_keys
    }
