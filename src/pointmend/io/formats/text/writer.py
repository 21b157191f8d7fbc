"""Writing text tables: CSV and CloudCompare's ASC with named columns, XYZ and PTS without."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import BinaryIO

import numpy as np

from pointmend.io.attributes import Fields, quantize_colors, split_into_columns
from pointmend.io.metadata import describe_omissions
from pointmend.structures import PointCloud

_LINES_PER_BLOCK = 50_000
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t")
_CLOUDCOMPARE_PREFIX = "//"
_CLOUDCOMPARE_NAMES = {
    "x": "X",
    "y": "Y",
    "z": "Z",
    "red": "R",
    "green": "G",
    "blue": "B",
    "nx": "Nx",
    "ny": "Ny",
    "nz": "Nz",
}


def write_csv(stream: BinaryIO, cloud: PointCloud) -> list[str]:
    """Write a CSV file with a header and all attributes.

    Args:
        stream: Destination.
        cloud: Cloud to write.

    Returns:
        Warnings about omitted data.
    """
    _write_table(stream, cloud, cloud.attributes, separator=",", header_prefix="")
    return describe_omissions("CSV", [], cloud)


def write_asc(stream: BinaryIO, cloud: PointCloud) -> list[str]:
    """Write CloudCompare's ASC, with a header, all attributes and 8-bit colors.

    Args:
        stream: Destination.
        cloud: Cloud to write.

    Returns:
        Warnings about omitted or rounded data.
    """
    attributes, warnings = quantize_colors(cloud.attributes, "ASC")
    _write_table(stream, cloud, attributes, separator=" ", header_prefix=_CLOUDCOMPARE_PREFIX)
    return warnings + describe_omissions("ASC", [], cloud)


def write_xyz(stream: BinaryIO, cloud: PointCloud) -> list[str]:
    """Write an XYZ or TXT file.

    Programs expect three columns, so only a cloud that came from a table gets more.

    Args:
        stream: Destination.
        cloud: Cloud to write.

    Returns:
        Warnings about omitted data.
    """
    source = cloud.headers.get("table", {})
    attributes = {
        name: cloud.attributes[name]
        for name in source.get("columns", [])
        if name in cloud.attributes and name != "measured"
    }
    header_prefix = "# " if attributes and source["named"] else None
    _write_table(stream, cloud, attributes, separator=" ", header_prefix=header_prefix)
    omitted = [name for name in cloud.attributes if name not in attributes]
    return describe_omissions("A plain table", omitted, cloud)


def write_pts(stream: BinaryIO, cloud: PointCloud) -> list[str]:
    """Write Leica's PTS: the point count, then rows of x, y, z and optional intensity and color.

    Args:
        stream: Destination.
        cloud: Cloud to write.

    Returns:
        Warnings about omitted or rounded data.
    """
    attributes, warnings = quantize_colors(cloud.attributes, "PTS")
    intensity_name = _find_intensity(attributes)
    tables = [cloud.points]
    if intensity_name:
        tables.append(attributes[intensity_name][:, None])
    elif "color" in attributes:  # the color must start in the fifth column
        tables.append(np.zeros((len(cloud), 1), np.uint8))
    if "color" in attributes:
        tables.append(attributes["color"])
    stream.write(b"%d\n" % len(cloud))
    _write_rows(stream, tables, " ")
    omitted = [name for name in attributes if name not in (intensity_name, "color")]
    return warnings + describe_omissions("PTS", omitted, cloud)


def _find_intensity(attributes: Fields) -> str | None:
    """Return the name of the first scalar attribute that is an intensity."""
    for name, values in attributes.items():
        is_scalar = values.ndim == 1 and values.dtype.kind in "fiu"
        if is_scalar and name.lower() in ("intensity", "scalar_intensity"):
            return name
    return None


def _write_table(
    stream: BinaryIO,
    cloud: PointCloud,
    attributes: Fields,
    separator: str,
    header_prefix: str | None,
) -> None:
    """Write the points and ``attributes``, with a header unless ``header_prefix`` is None."""

    def sanitize_name(name: str) -> str:
        return name if separator == "," else re.sub(r"\s", "_", name)

    height_name = f"z_{cloud.unit}" if cloud.unit else "z"
    axis_names = ["longitude", "latitude", height_name] if cloud.degrees else ["x", "y", "z"]
    columns = split_into_columns(
        attributes, sanitize_name=sanitize_name, reserved_names=[*axis_names, *"xyzXYZ"]
    ).values()
    if header_prefix is not None:
        names = axis_names + [name for column in columns for name in column.names]
        if header_prefix == _CLOUDCOMPARE_PREFIX:
            aliases = {old: new for old, new in _CLOUDCOMPARE_NAMES.items() if new not in names}
            names = [aliases.get(name, name) for name in names]
        header = separator.join(_escape_cell(name, separator) for name in names)
        stream.write(f"{header_prefix}{header}\n".encode())
    _write_rows(stream, [cloud.points, *(column.values for column in columns)], separator)


def _write_rows(stream: BinaryIO, tables: Sequence[np.ndarray], separator: str) -> None:
    """Write ``tables``, each ``(N, K)``, side by side and with every digit."""
    columns = [column for table in tables for column in table.T]
    cell_formats = [
        "%.9g" if column.dtype.kind == "f" and column.itemsize <= 4 else "%s" for column in columns
    ]
    line_format = separator.join(cell_formats) + "\n"
    # One format call per block is several times faster than np.savetxt's one per row.
    for start in range(0, len(columns[0]), _LINES_PER_BLOCK):
        block = [
            _convert_to_cells(column[start : start + _LINES_PER_BLOCK], separator)
            for column in columns
        ]
        text = line_format * len(block[0]) % tuple(chain.from_iterable(zip(*block, strict=True)))
        if not start and text.startswith(("0 ", "1 ")):  # would look like a counter or a header
            text = f"{text[0]}.0{text[1:]}"
        stream.write(text.encode())


def _convert_to_cells(column: np.ndarray, separator: str) -> list:
    """Convert a column, ``(N,)``, to Python numbers or to escaped strings."""
    if column.dtype.kind in "fiu":
        return column.tolist()
    return [_escape_cell(text, separator) for text in column.astype(str).tolist()]


def _escape_cell(text: str, separator: str) -> str:
    """Escape text so that it stays one cell, which a spreadsheet does not evaluate as a formula."""
    if text.startswith(_FORMULA_PREFIXES):
        text = f"'{text}"
    text = re.sub(r"[\r\n]+", " ", text)
    needs_quotes = re.search(r'[,;|"\t]' if separator == "," else r'[,;|"\s]|^$', text)
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text
