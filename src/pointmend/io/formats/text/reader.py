"""Reading text tables of points: XYZ, TXT, CSV, ASC and PTS."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from pointmend.io.attributes import (
    RGB_FIELDS,
    Fields,
    build_attributes,
    deduplicate_names,
    infer_column_names,
)
from pointmend.io.column_inference import is_clearly_coordinate
from pointmend.io.columns import ReadOptions, make_ambiguity_error
from pointmend.io.coordinates import check_declared_count, check_point_count, is_in_degree_range
from pointmend.io.formats import colmap
from pointmend.io.formats.text.cells import detect_separator, is_data_line, split_cells
from pointmend.io.formats.text.limits import MAX_LINE_LENGTH, check_line_widths
from pointmend.io.formats.text.preprocessing import (
    HEAD_LINE_COUNT,
    MAX_TRANSPOSED_ROW_COUNT,
    read_normalized_head,
    transpose_if_needed,
)
from pointmend.io.formats.text.rows import SKIPPED_CELL_DTYPE, Columns, parse_rows
from pointmend.io.formats.text.table_dialect import TableDialect, infer_dialect
from pointmend.structures import PointCloud

_NUMBER_PATTERN = r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?"
# Three or more numbers, of which the first has a decimal point. Group 1 is the separator.
_NUMERIC_ROW = re.compile(
    rf"(?=-?\d+\.){_NUMBER_PATTERN}([, \t]){_NUMBER_PATTERN}(?:\1{_NUMBER_PATTERN})+\s*"
)
_XYZ_HEADER = re.compile(r"x([, \t])y\1z(?:\1\w+)*\s*")
_FORMULA_ESCAPE = re.compile(r"^'(?=[-=+@])")  # keeps a spreadsheet from evaluating the text
_LEICA_FIELDS = ("intensity", *RGB_FIELDS)
_LEADING_SAMPLE_COUNT = 24
_MAX_SAMPLED_LINE_LENGTH = 2000
_MIN_ROWS_WITH_SUM = 5
_SUM_RELATIVE_TOLERANCE = 1e-5
_SUM_ABSOLUTE_TOLERANCE = 1e-3


def read_table(path: Path, options: ReadOptions) -> PointCloud:
    """Read a UTF-8 table of points in any supported dialect, or COLMAP's points3D.txt.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        The cloud, with the other columns as attributes.
    """
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        first_lines = list(islice(stream, colmap.HEADER_LINE_COUNT))
        if first_lines and colmap.is_colmap_text(path, first_lines):
            return colmap.read_colmap_text(chain(first_lines, stream))
        cloud = read_numeric_table(first_lines, stream, options)
        if cloud:
            return cloud
        stream.seek(0)
        return _read_any_table(stream, options)


def read_pts(path: Path, options: ReadOptions) -> PointCloud:
    """Read a PTS file. In Leica's, each scan starts with its point count; ShapeNet's has none.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        The points of all scans, with their intensities and colors.
    """
    declared_counts = []

    def remove_counts(lines: Iterator[str]) -> Iterator[str]:
        for line in lines:
            if line.strip().isdecimal():
                declared_counts.append(int(line))
                check_point_count(sum(declared_counts))
                line = ""  # preserves the line numbers
            yield line

    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        lines = remove_counts(stream)
        first_lines = list(islice(filter(None, lines), 2))
        cloud = read_numeric_table(first_lines, lines, options)
        if not cloud:
            declared_counts.clear()
            stream.seek(0)
            cloud = _read_any_table(remove_counts(stream), options, is_pts=True)
    if declared_counts:
        check_declared_count(sum(declared_counts), len(cloud))
    return cloud


def read_numeric_table(
    first_lines: list[str], remaining_lines: Iterator[str], options: ReadOptions
) -> PointCloud | None:
    """Read a table of plain numbers without inferring a dialect, as datasets have many small ones.

    Args:
        first_lines: The first few lines.
        remaining_lines: The other lines, which may be consumed even if the result is None.
        options: What to read.

    Returns:
        The points, or None if the table needs the general reader.
    """
    if any(len(line) > MAX_LINE_LENGTH for line in first_lines):
        return None
    header = first_lines[0] if first_lines and _XYZ_HEADER.fullmatch(first_lines[0]) else ""
    rows = first_lines[1:] if header else first_lines
    match = _NUMERIC_ROW.fullmatch(rows[0]) if rows else None
    if options.columns or not match:
        return None
    separator = match[1]
    column_count = rows[0].count(separator) + 1
    if options.with_attributes and (header or column_count > 3):
        return None
    if len(header.split(separator)) not in (1, column_count):
        return None
    skipped_fields = [(str(index), SKIPPED_CELL_DTYPE) for index in range(3, column_count)]
    try:
        table = np.loadtxt(
            chain(rows, remaining_lines),
            [("xyz", float, (3,)), *skipped_fields],
            delimiter="," if separator == "," else None,
            comments=None,
            ndmin=1,
        )
    except ValueError:
        return None
    points = table["xyz"]
    check_point_count(len(points))
    if column_count > 3 and not header:
        may_be_transposed = len(points) < column_count
        if may_be_transposed or not is_clearly_coordinate(points[:8, 0].tolist()):
            return None
    return PointCloud(points[:-1] if _ends_with_sum_row(points) else points)


def _read_any_table(lines: Iterator[str], options: ReadOptions, is_pts: bool = False) -> PointCloud:
    """Infer a table's dialect from its first lines, and parse it."""
    head, lines = read_normalized_head(lines)
    data_indices = [index for index, line in enumerate(head) if is_data_line(line)]
    # The dialect is inferred from the first lines and about 16 more; the separator from about 8.
    stride = len(data_indices) // 16 + 1
    sample_indices = (
        data_indices[:_LEADING_SAMPLE_COUNT] + data_indices[_LEADING_SAMPLE_COUNT::stride]
    )
    separator_indices = sample_indices[:: len(sample_indices) // 8 + 1] + sample_indices[-1:]
    separator = detect_separator([head[i][:_MAX_SAMPLED_LINE_LENGTH] for i in separator_indices])
    if 3 <= len(data_indices) <= MAX_TRANSPOSED_ROW_COUNT and len(head) < HEAD_LINE_COUNT:
        rows = [split_cells(head[index], separator) for index in data_indices]
        transposed_lines = transpose_if_needed(rows, has_selection=bool(options.columns))
        if transposed_lines:
            return _read_any_table(iter(transposed_lines), options)

    check_line_widths(head, separator)
    dialect = infer_dialect(head, separator, sample_indices, options.columns)
    indices = list(dialect.coordinates.indices)
    if options.with_attributes:
        indices += sorted(set(range(len(dialect.column_types))) - set(indices))
    columns = parse_rows(chain(head[dialect.first_row_index :], lines), dialect, indices)
    if not columns:
        return PointCloud(np.empty((0, 3)))
    return _build_cloud(columns, dialect, options, is_pts)


def _build_cloud(
    columns: Columns, dialect: TableDialect, options: ReadOptions, is_pts: bool
) -> PointCloud:
    """Build a cloud from parsed columns, without a final row of sums."""
    coordinates = dialect.coordinates
    points = np.stack([columns.pop(index) for index in coordinates.indices], 1)
    if _ends_with_sum_row(points):
        points = points[:-1]
        columns = {index: values[:-1] for index, values in columns.items()}
    degrees = coordinates.degrees
    if degrees and not is_in_degree_range(points[np.isfinite(points[:, 0])]):
        if not options.columns:
            raise make_ambiguity_error("its longitude and latitude are beyond 360 and 90 degrees")
        degrees = False
    attributes = build_attributes(_name_columns(columns, dialect, is_pts))
    cloud = PointCloud(
        points, attributes, up=coordinates.up, degrees=degrees, unit=coordinates.unit
    )
    if attributes:
        cloud.headers["table"] = {"columns": list(attributes), "named": any(dialect.names)}
    return cloud


def _name_columns(columns: Columns, dialect: TableDialect, is_pts: bool) -> Fields:
    """Name the columns other than the coordinates, and drop those without a name and values."""
    names = dict(enumerate(dialect.names))
    columns = {
        index: values
        for index, values in columns.items()
        if names[index] or values.dtype.kind != "U" or (values != "").any()
    }
    unnamed_indices = [index for index in columns if not names[index] or names[index].isdecimal()]
    if is_pts and unnamed_indices in ([3], [3, 4, 5, 6]):
        names |= zip(unnamed_indices, _LEICA_FIELDS, strict=False)
    else:
        last_index = max(dialect.coordinates.indices)
        names |= infer_column_names(
            {index: columns[index] for index in unnamed_indices if index > last_index}
        )
    unique_names = deduplicate_names(_FORMULA_ESCAPE.sub("", name) for name in names.values())
    return {unique_names[index]: _decode_text(values) for index, values in columns.items()}


def _decode_text(values: np.ndarray) -> np.ndarray:
    """Convert a column, ``(N,)``, of true and false to booleans, and unescape other text."""
    if values.dtype.kind != "U":
        return values
    if values[0].lower() in ("true", "false"):
        lower_case = np.char.lower(values)
        if np.isin(lower_case, ("true", "false")).all():
            return lower_case == "true"
    if np.char.startswith(values, "'").any():
        return np.array([_FORMULA_ESCAPE.sub("", text) for text in values.tolist()])
    return values


def _ends_with_sum_row(points: np.ndarray) -> bool:
    """Check whether the last of ``points``, ``(N, 3)``, is the others' sum and far from them."""
    if len(points) < _MIN_ROWS_WITH_SUM:
        return False
    other_rows = points[:-1]
    last_row = points[-1]
    with np.errstate(all="ignore"):
        # One column rules out nearly every table.
        x_tolerance = _SUM_ABSOLUTE_TOLERANCE + _SUM_RELATIVE_TOLERANCE * abs(last_row[0])
        if not abs(other_rows[:, 0].sum() - last_row[0]) <= x_tolerance:
            return False
        is_far = (np.abs(last_row) > 2 * np.abs(other_rows).max(0)).any()
        # In a tiny cloud, every row would be within a fixed tolerance of the sums.
        tolerance = min(_SUM_ABSOLUTE_TOLERANCE, 0.1 * np.abs(last_row).max())
        is_sum = np.allclose(other_rows.sum(0), last_row, _SUM_RELATIVE_TOLERANCE, tolerance)
        return bool(is_far and is_sum)
