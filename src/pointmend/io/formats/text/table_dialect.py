"""Inference of a text table's dialect from its first lines: first row, columns and notation."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from pointmend.io.column_inference import MIN_ROWS_FOR_TREND, infer_coordinates
from pointmend.io.columns import CoordinateColumns, make_ambiguity_error, resolve_coordinates
from pointmend.io.formats.text.cells import (
    count_numeric_cells,
    has_thousands_separators,
    is_data_line,
    is_integer,
    is_missing,
    is_number,
    is_total_row,
    make_invalid_line_error,
    parse_float,
    quote_line,
    select_numeric_cells,
    split_cells,
)
from pointmend.io.formats.text.header import align_names, find_header, find_late_header

MAX_PREAMBLE_LINES = 200
_MIN_INTEGER_FRACTION = 0.8  # of an id column, which may have an id such as 4.1

_Row = list[str]


@dataclass(frozen=True)
class TableDialect:
    """How the rows of a text table are parsed.

    Attributes:
        separator: Separator of the cells; None for any run of whitespace.
        first_row_index: Index of the first row among the lines.
        header_line: The line of names, which recurs where files were concatenated.
        names: Names of all columns; empty strings for unnamed ones.
        column_types: ``int``, ``float`` or ``str`` for each column, judging by the first lines.
        typical_cell_count: The most common count of cells in a row.
        coordinates: The columns of x, y and z.
        decimal_comma: Whether a comma in a coordinate is a decimal separator.
    """

    separator: str | None
    first_row_index: int
    header_line: str
    names: list[str]
    column_types: list[type]
    typical_cell_count: int
    coordinates: CoordinateColumns
    decimal_comma: bool


def infer_dialect(
    lines: list[str],
    separator: str | None,
    sample_indices: list[int],
    selection: tuple[str, ...] | None,
) -> TableDialect:
    """Infer the dialect of a table.

    Args:
        lines: The first lines of the file.
        separator: The result of ``detect_separator``.
        sample_indices: Indices of the data lines that represent the rows.
        selection: The user's choice of columns, if any.

    Returns:
        The dialect.

    Raises:
        ValueError: The table has no points, is ambiguous, or starts with an invalid row.
    """
    first_row_index, rows, has_late_header = _locate_rows(lines, separator, sample_indices)
    preamble = lines[:first_row_index]
    first_line = lines[first_row_index]
    typical_count = _find_typical_length(rows)
    max_count = max(map(len, rows))
    count_with_empty_cells = len(first_line.split(separator)) if separator else typical_count
    column_counts = {typical_count, max_count, *range(max_count, count_with_empty_cells + 1)}
    header_line, names = find_header(preamble, separator, column_counts, selection)

    # Rows may omit the last columns. Between spaces, a longer header has spaces in its names.
    header_cell_count = header_line.count(separator) + 1 if separator else 0
    max_name_count = max(max_count, count_with_empty_cells, header_cell_count)
    is_aligned = typical_count <= len(names) <= max_name_count
    column_count = typical_count + (max_count > typical_count)  # one column takes all extra cells
    if is_aligned:
        column_count = max(column_count, len(names))
    columns = [
        [row[index] if index < len(row) else "" for row in rows] for index in range(column_count)
    ]
    column_types = [_infer_column_type(column) for column in columns]
    if separator == "," and not selection and not (is_aligned and max_count <= len(names)):
        _check_comma_ambiguity(rows, first_line)
    if names and not is_aligned:
        try:
            names = align_names(names, columns[0], column_types, typical_count)
        except ValueError:
            if not selection:
                raise
            names = []
    names = names + [""] * (column_count - len(names))

    coordinates = resolve_coordinates(names, selection)
    if coordinates is None:
        coordinates = _infer_coordinates_from_cells(names, columns, column_types)
    dialect = TableDialect(
        separator=separator,
        first_row_index=first_row_index,
        header_line=header_line,
        names=names,
        column_types=[
            float if index in coordinates.indices else column_type or str
            for index, column_type in enumerate(column_types)
        ],
        typical_cell_count=typical_count,
        coordinates=coordinates,
        decimal_comma=_uses_decimal_comma([columns[i] for i in coordinates.indices], separator),
    )
    has_float_x = column_types[coordinates.indices[0]] is float
    _check_preamble(preamble, dialect, has_late_header, has_float_x)
    return dialect


def _find_typical_length(rows: list[_Row]) -> int:
    """Return the most common count of cells."""
    return Counter(map(len, rows)).most_common(1)[0][0]


def _locate_rows(
    lines: list[str], separator: str | None, sample_indices: list[int]
) -> tuple[int, list[_Row], bool]:
    """Return the first row's index, the sampled rows, and whether numbers precede the header."""
    sampled_rows = {index: split_cells(lines[index], separator) for index in sample_indices}
    rows = {index: row for index, row in sampled_rows.items() if count_numeric_cells(row) >= 3}
    if not rows:
        raise _make_no_rows_error(lines)
    first_row_index = _find_first_row(lines, separator, list(rows.values()))
    header_index = find_late_header(lines, first_row_index, separator, rows)
    if header_index is not None:
        rows = {index: row for index, row in rows.items() if index > header_index}
        blanked_lines = [""] * header_index + lines[header_index:]
        first_row_index = _find_first_row(blanked_lines, separator, list(rows.values()))
    point_rows = [row for index, row in rows.items() if index >= first_row_index]
    if not point_rows:
        point_rows = [split_cells(lines[first_row_index], separator)]
    return first_row_index, point_rows, header_index is not None


def _find_first_row(lines: list[str], separator: str | None, rows: list[_Row]) -> int:
    """Find the first line that has numbers in the columns where most ``rows`` have them."""
    numeric_counts = Counter(
        index for row in rows for index, cell in enumerate(row) if is_number(cell)
    )
    numeric_indices = [index for index, count in numeric_counts.items() if 2 * count >= len(rows)]
    typical_count = _find_typical_length(rows)
    for line_index, line in enumerate(lines[:MAX_PREAMBLE_LINES]):
        cells = split_cells(line, separator) if is_data_line(line) else []
        values = [cells[index] for index in numeric_indices if index < len(cells)]
        if sum(1 for cell in values if is_number(cell) or (cell and is_missing(cell))) < 3:
            continue
        if _is_pandas_header(cells, rows):
            continue
        is_date_or_counts = (
            len(cells) != typical_count
            and all(map(is_integer, values))
            and not any(all(map(is_integer, row[:3])) for row in rows[1:])
        )
        if not is_date_or_counts:
            return line_index
    raise _make_no_rows_error(lines)


def _is_pandas_header(cells: _Row, rows: list[_Row]) -> bool:
    """Check whether ``cells`` is 0, 1, 2 and so on, which pandas writes for unnamed columns."""
    has_index_column = not cells[0]
    names = cells[1:] if has_index_column else cells
    if names != [str(index) for index in range(len(names))]:
        return False
    other_rows = [row for row in rows if row != cells]
    if not other_rows:
        return False
    have_fractions = all(
        sum(not is_integer(cell) for cell in row if is_number(cell)) >= 3 for row in other_rows
    )
    return have_fractions or (has_index_column and bool(other_rows[0][0]))


def _make_no_rows_error(lines: list[str]) -> ValueError:
    """Create the error for a table without points, and quote a line that nearly is one."""
    for line_number, line in enumerate(lines[:MAX_PREAMBLE_LINES], 1):
        values = list(filter(is_number, re.findall(r'[^\s,;|"]+', line)[:3]))
        if is_data_line(line) and len(values) >= 2 and any("." in value for value in values):
            return make_invalid_line_error(line_number, line)
    return ValueError("found no rows of three numbers for x, y and z in UTF-8 text")


def _infer_column_type(cells: list[str]) -> type | None:
    """Return ``int``, ``float`` or ``str`` by the majority of the cells; None if all are empty."""
    values = [cell for cell in cells if is_number(cell) or not is_missing(cell)]
    if not values:
        return float if any(cells) else None
    if 2 * count_numeric_cells(values) < len(values):
        return str
    return int if all(is_integer(cell) for cell in values if is_number(cell)) else float


def _check_comma_ambiguity(rows: list[_Row], first_line: str) -> None:
    """Raise ``ValueError`` if the separating commas may also be part of the numbers."""
    numeric_rows = [list(filter(is_number, row)) for row in rows]
    split_thousands = re.compile(r"(?:^|;)-?\d{1,3};\d{3}\.")
    if all(len(split_thousands.findall(";".join(row))) > 1 for row in numeric_rows):
        raise make_ambiguity_error(
            f"{quote_line(first_line)} may have commas as thousands separators"
        )
    # Decimal commas would leave nothing but integers.
    if not all(is_integer(cell) for row in numeric_rows for cell in row):
        return
    max_count = max(map(len, numeric_rows))
    # Three pairs of an integer part and an unsigned fraction, with or without a leading id.
    has_three_pairs = any(
        max_count >= start + 5
        and all(cell.isdecimal() for row in numeric_rows for cell in row[start : start + 5 : 2])
        for start in (1, 2)
    )
    has_leading_zeros = any(re.match(r"0\d", cell) for row in numeric_rows for cell in row[1:])
    is_ragged = len(set(map(len, numeric_rows))) > 1
    if has_three_pairs or (max_count > 3 and (has_leading_zeros or is_ragged)):
        raise ValueError(
            f"{quote_line(first_line)} may be integers or numbers with decimal commas; separate "
            "the columns with semicolons or, for integers, add a header or use --columns"
        )


def _find_numeric_run(columns: list[list[str]], column_types: list[type | None]) -> list[int]:
    """Find the first three or more numeric columns without a text column between them."""
    indices: list[int] = []
    for index, column_type in enumerate(column_types):
        if column_type is str:
            if len(indices) >= 3:
                break
            first_cell = columns[index][0]
            if re.match(r"[-+]?\d+[.,]\d+(?![.\d])", first_cell):  # such as 1.5m
                raise make_ambiguity_error(
                    f"column {index + 1} has {first_cell!r}, which is not a number"
                )
            indices = []
        elif column_type is not None:
            indices.append(index)
    if len(indices) < 3:
        raise make_ambiguity_error("has no three adjacent columns of numbers")
    return indices


def _infer_coordinates_from_cells(
    names: list[str], columns: list[list[str]], column_types: list[type | None]
) -> CoordinateColumns:
    """Infer the coordinate columns from the values of the first run of numeric columns."""
    indices = _find_numeric_run(columns, column_types)
    values = {
        index: np.array([parse_float(c, True) for c in columns[index] if is_number(c)] or [0])
        for index in indices
    }
    first_index = indices[0]
    first_values = values[first_index]
    is_counter = (
        len(first_values) >= MIN_ROWS_FOR_TREND
        and np.median(np.diff(first_values)) == 1
        and not np.modf(first_values)[0].any()
    )
    if (
        is_counter
        and first_values[0] in (0, 1)
        and [column_types[index] for index in indices] == [int, float, float]
        and not names[first_index]
    ):
        raise make_ambiguity_error(
            f"column {first_index + 1} counts the rows, and only two other columns follow"
        )
    integer_indices = {index for index in indices if column_types[index] is int}
    integer_fraction = np.mean([bool(is_integer(cell)) for cell in columns[first_index]])
    if is_counter or integer_fraction >= _MIN_INTEGER_FRACTION:  # a counter may be saved as floats
        integer_indices.add(first_index)
    return infer_coordinates(names, values, integer_indices)


def _uses_decimal_comma(coordinate_columns: list[list[str]], separator: str | None) -> bool:
    """Check whether a comma in a coordinate is a decimal separator."""
    cells = [
        cell
        for column in coordinate_columns
        for cell in column
        if not has_thousands_separators(cell)
    ]
    if any("." in cell for cell in cells):
        return False
    return separator != "," or any("," in cell for cell in cells)


def _check_preamble(
    lines: list[str], dialect: TableDialect, has_late_header: bool, has_float_x: bool
) -> None:
    """Raise ``ValueError`` if a line above the first row is a point with an invalid cell."""
    for index, line in enumerate(lines):
        if not is_data_line(line) or line == dialect.header_line:
            continue
        cells = split_cells(line, dialect.separator)
        values = select_numeric_cells(cells, dialect.coordinates.indices)
        are_counts = all(map(is_integer, values)) and (
            len(cells) != dialect.typical_cell_count or has_float_x
        )
        is_title = dialect.header_line not in lines[:index] and (has_late_header or are_counts)
        if len(values) >= 2 and not is_title and not is_total_row(cells):
            raise make_invalid_line_error(index + 1, line)
