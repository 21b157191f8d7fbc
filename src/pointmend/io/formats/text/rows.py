"""Parsing the rows of a text table whose dialect is known.

Each block of lines goes to NumPy's parser first, and is parsed row by row if it is irregular.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from pointmend.io.coordinates import check_point_count
from pointmend.io.formats.text.cells import (
    TOTAL_PATTERN,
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
from pointmend.io.formats.text.limits import check_line_lengths, check_text_size, convert_to_text
from pointmend.io.formats.text.table_dialect import TableDialect

Columns = dict[int, np.ndarray]  # by column index, each (N,)

LINES_PER_BLOCK = 50_000
SKIPPED_CELL_DTYPE = "U1"  # accepts any cell, and stores only its first character
_STATISTIC_PATTERN = r"mean|average|avg|median|min(?:imum)?|max(?:imum)?|count|std\w*|mittelwert"
_SUMMARY_LABEL = re.compile(rf"(?:{TOTAL_PATTERN}|{_STATISTIC_PATTERN}):?", re.IGNORECASE)
_TOTAL_PREFIX = re.compile(rf'[\s,;|"]*(?:{TOTAL_PATTERN})', re.IGNORECASE)
_WORD_OR_RULE = re.compile(r"[^\W\d]{3,}|[-=*`_]{3,}")


def parse_rows(lines: Iterator[str], dialect: TableDialect, indices: list[int]) -> Columns:
    """Parse all rows, without comments, repeated headers, totals and the footer.

    Args:
        lines: The lines from the first row on.
        dialect: The table's dialect.
        indices: The columns to parse, starting with x, y and z.

    Returns:
        Each of these columns, ``(N,)``; an empty dictionary if the table has no rows.
    """
    blocks = [block for block in _iterate_blocks(lines, dialect, indices) if len(block[indices[0]])]
    if not blocks:
        return {}
    return {index: _concatenate([block.pop(index) for block in blocks]) for index in indices}


def parse_regular_rows(lines: list[str], dialect: TableDialect, indices: list[int]) -> Columns:
    """Parse rows with NumPy's parser.

    Args:
        lines: At least one data line, and no other lines.
        dialect: The table's dialect.
        indices: The columns to parse.

    Returns:
        Each of these columns, ``(len(lines),)``.

    Raises:
        ValueError: A row is irregular, so that ``parse_irregular_rows`` must be used.
    """
    separator = dialect.separator
    column_count = len(dialect.column_types)
    selected_indices = set(indices)
    cell_types: list[type | str] = [
        column_type if index in selected_indices else SKIPPED_CELL_DTYPE
        for index, column_type in enumerate(dialect.column_types)
    ]
    if dialect.decimal_comma and any("," in line for line in lines):
        if separator == "," or str in cell_types:
            raise ValueError("not every comma is a decimal separator")
        lines = [line.replace(",", ".") for line in lines]
    if separator and len(split_cells(lines[0], separator)) <= column_count:
        trailing_empty_count = lines[0].count(separator) + 1 - column_count
        cell_types += [SKIPPED_CELL_DTYPE] * trailing_empty_count
    # If the first column is a coordinate, a label in it makes the parser fail anyway.
    if 0 not in dialect.coordinates.indices:
        candidates = filter(_TOTAL_PREFIX.match, lines)
        if any(is_total_row(split_cells(line[:40], separator)) for line in candidates):
            raise ValueError("a row is a total")

    dtype = [
        (str(index), object if cell_type is str else cell_type)
        for index, cell_type in enumerate(cell_types)
    ]
    # Before NumPy 2.3, a fraction in an integer column is truncated with only this warning.
    with warnings.catch_warnings(action="error", category=DeprecationWarning):
        table = np.loadtxt(lines, dtype, delimiter=separator, quotechar='"', comments=None, ndmin=1)
    if any((table[str(index)] > " ").any() for index in range(column_count, len(cell_types))):
        raise ValueError("a row has extra cells")
    columns = {index: table[str(index)] for index in indices}
    return {
        index: np.char.strip(convert_to_text(values)) if values.dtype == object else values.copy()
        for index, values in columns.items()
    }


def parse_irregular_rows(
    lines: list[str], first_line_number: int, dialect: TableDialect, indices: list[int]
) -> Columns:
    """Parse rows one by one, in any supported notation.

    Args:
        lines: Consecutive lines of the file.
        first_line_number: Position of the first of them, from 1, for error messages.
        dialect: The table's dialect.
        indices: The columns to parse, starting with x, y and z.

    Returns:
        Each of these columns, ``(N,)``.

    Raises:
        ValueError: A row has no valid coordinates, or its cells may be shifted.
    """
    separator = dialect.separator
    coordinate_indices = dialect.coordinates.indices
    column_count = len(dialect.column_types)
    header = dialect.header_line.strip()
    points = []
    rows = []
    for line_number, line in enumerate(lines, first_line_number):
        if not is_data_line(line) or line.strip("\ufeff \r\n") == header:
            continue
        cells = split_cells(line, separator)
        xyz = [cells[index] if index < len(cells) else "" for index in coordinate_indices]
        is_complete = line.count(separator) >= max(coordinate_indices) if separator else all(xyz)
        if is_total_row(cells) or (is_complete and all(map(is_missing, xyz))):
            continue
        try:
            points.append([parse_float(cell, dialect.decimal_comma) for cell in xyz])
        except ValueError:
            raise make_invalid_line_error(line_number, line) from None
        if len(cells) != dialect.typical_cell_count and _may_be_shifted(cells, dialect):
            raise ValueError(
                f"line {line_number} has {len(cells)} cells where other rows have "
                f"{dialect.typical_cell_count}, so x, y and z cannot be identified: "
                f"{quote_line(line)}"
            )
        if len(cells) > column_count and column_count - 1 not in coordinate_indices:
            cells[column_count - 1 :] = [(separator or " ").join(cells[column_count - 1 :])]
        rows.append(cells + [""] * (column_count - len(cells)))

    columns = dict(zip(coordinate_indices, np.array(points).reshape(-1, 3).T, strict=True))
    for index in indices[3:]:
        cells = [row[index] for row in rows]
        columns[index] = _parse_column(cells, dialect.column_types[index], dialect.decimal_comma)
    return columns


def _concatenate(parts: list[np.ndarray]) -> np.ndarray:
    """Concatenate the blocks of one column, each ``(M,)``."""
    max_length = max(part.itemsize for part in parts) // np.dtype("U1").itemsize
    check_text_size(max_length, sum(map(len, parts)))
    return np.concatenate(parts)


def _iterate_blocks(
    lines: Iterator[str], dialect: TableDialect, indices: list[int]
) -> Iterator[Columns]:
    """Yield the parsed columns of each block of lines."""
    line_number = dialect.first_row_index + 1
    row_count = 0
    block = list(islice(lines, LINES_PER_BLOCK))
    while block:
        next_block = list(islice(lines, LINES_PER_BLOCK))
        if len(next_block) < LINES_PER_BLOCK:  # merge it, so that the footer is in one block
            block += next_block
            next_block = []
        check_line_lengths(block, line_number)
        while not next_block and block and _is_footer_line(block[-1], dialect):
            block.pop()
        data_lines = list(filter(is_data_line, block))
        if data_lines:
            row_count += len(data_lines)
            check_point_count(row_count)
            try:
                yield parse_regular_rows(data_lines, dialect, indices)
            except ValueError:
                yield parse_irregular_rows(block, line_number, dialect, indices)
        line_number += len(block)
        block = next_block


def _is_footer_line(line: str, dialect: TableDialect) -> bool:
    """Check whether a line at the end of a table is blank, a statistic or a remark."""
    cells = split_cells(line, dialect.separator) if is_data_line(line) else []
    if not cells or any(map(_SUMMARY_LABEL.fullmatch, cells)):
        return True
    values = select_numeric_cells(cells, dialect.coordinates.indices)
    has_leading_columns = max(dialect.coordinates.indices) > 2
    if values and has_leading_columns and not line.endswith("\n") and is_number(cells[-1]):
        return False  # a truncated row that starts with a name
    return bool(
        _WORD_OR_RULE.search(line)
        and len(values) < 2
        and all(map(is_integer, values))
        and len(re.findall(r"\d\.\d", line)) < 2
        and "#" not in line
    )


def _may_be_shifted(cells: list[str], dialect: TableDialect) -> bool:
    """Check whether an extra or missing cell may have moved a row's coordinates."""
    last_index = max(dialect.coordinates.indices)
    column_count = len(dialect.column_types)
    typical_count = dialect.typical_cell_count
    if len(cells) > column_count == last_index + 1 and is_number(cells[column_count]):
        return True
    # Free text or optional named columns after the coordinates explain any length.
    has_trailing_text = str in dialect.column_types[last_index + 1 : typical_count + 1]
    if has_trailing_text or any(dialect.names[typical_count:]):
        return False
    if dialect.separator is None:
        return last_index > 2
    return dialect.separator == "," and len(cells) > typical_count


def _parse_column(cells: list[str], column_type: type, decimal_comma: bool) -> np.ndarray:
    """Parse cells as the first of int64, float64 and str that represents them all, ``(N,)``."""
    if column_type is int and all(map(is_integer, cells)):
        with suppress(OverflowError):
            return np.array(cells, np.int64)
    if column_type is not str:
        decimal_comma = decimal_comma or not any("." in cell for cell in cells)
        with suppress(ValueError):
            return np.array([parse_float(cell or "nan", decimal_comma) for cell in cells])
    return convert_to_text(cells)
