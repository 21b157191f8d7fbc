"""Rewriting of unusual text tables into lines with one point each and plain cells."""

import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from pointmend.io.column_inference import MAX_FIELDS_PER_POINT, is_transposed
from pointmend.io.columns import names_horizontal_axes
from pointmend.io.formats.text.cells import (
    count_numeric_cells,
    is_data_line,
    is_number,
    parse_float,
)
from pointmend.io.formats.text.limits import MAX_LINE_LENGTH, check_line_lengths
from pointmend.io.formats.text.table_dialect import MAX_PREAMBLE_LINES

HEAD_LINE_COUNT = MAX_PREAMBLE_LINES + 800  # the lines from which the dialect is inferred
MAX_TRANSPOSED_ROW_COUNT = 64

_WKT_POINT = re.compile(r'"?(?:MULTI)?POINT ?Z? ?\(+(\S+) (\S+) ([^\s)]+)\)+"?', re.IGNORECASE)
_WKT_COLUMN_NAME = re.compile(r'"?\b(?:wkt(?:_geom)?|geometry|(?:the_)?geom)\b"?', re.IGNORECASE)
_BRACKETED_ROW = re.compile(r"\s*[(\[]+\s*-?\d[-+.,\de\s]*[)\]]+,?\s*$")
_HASH_NAME = re.compile(r"^#\d+(?=[,;\t ])")
_MAX_MULTILINE_HEADER_END = 12
_MAX_INSPECTED_LENGTH = 4096


def read_normalized_head(lines: Iterator[str]) -> tuple[list[str], Iterator[str]]:
    """Read the first lines of a table, and rewrite notations that hide its cells.

    WKT such as ``POINT Z (1 2 3)`` and Python's ``[1, 2, 3]`` become cells, names such as ``#12``
    are quoted, and a header with line breaks in its names becomes one line. Line numbers stay.

    Args:
        lines: All lines of the file.

    Returns:
        At least ``HEAD_LINE_COUNT`` lines if the file has them, and an iterator over the rest.
    """
    head = [
        "\n" if len(line) > MAX_LINE_LENGTH and not is_data_line(line) else line
        for line in islice(lines, HEAD_LINE_COUNT)
    ]
    long_line_count = sum(len(line) > _MAX_INSPECTED_LENGTH for line in head)
    if not 3 <= long_line_count <= MAX_TRANSPOSED_ROW_COUNT:  # a transposed table has long lines
        check_line_lengths(head)
    head, lines = _unwrap_cells(head, lines)
    _join_multiline_header(head)
    return head, lines


def transpose_if_needed(rows: list[list[str]], has_selection: bool) -> list[str] | None:
    """Transpose a table that has a point in each column.

    Args:
        rows: The cells of all data lines of a short file.
        has_selection: Whether the user chose columns.

    Returns:
        One line per point, or None if the table is not transposed.
    """
    # Only the start of a row is inspected, as it may have millions of cells.
    text_rows = (row for row in rows if not any(map(is_number, row[:9])))
    if len(rows[-1]) <= 3 or any(names_horizontal_axes(row[:500]) for row in text_rows):
        return None
    rows = [row for row in rows if count_numeric_cells(row[:5]) >= 3]
    if len(rows) < 3 or len(set(map(len, rows))) > 1:
        return None
    labels = [row[0].lower() for row in rows if row[0] and not is_number(row[0])]
    if labels[:3] != ["x", "y", "z"]:
        if not all(is_number(cell) for row in rows[:3] for cell in row):
            return None
        values = [
            [parse_float(cell, True) for cell in row[: MAX_FIELDS_PER_POINT + 1]]
            for row in rows[:3]
        ]
        if not is_transposed(len(rows), len(rows[0]), np.array(values), has_selection):
            return None
    return [";".join(column) + "\n" for column in zip(*rows, strict=True)]


def _unwrap_cells(head: list[str], lines: Iterator[str]) -> tuple[list[str], Iterator[str]]:
    """Detect a notation in ``head``, and rewrite it there and in the remaining ``lines``."""
    line_starts = [line[:_MAX_INSPECTED_LENGTH] for line in head[:5]]
    wkt_index = next((i for i, line in enumerate(line_starts) if _WKT_POINT.search(line)), None)
    preamble = []
    if wkt_index is not None:
        other_cells = _WKT_POINT.sub("", head[wkt_index])
        separator = next((candidate for candidate in ";|\t" if candidate in other_cells), ",")
        names = separator.join("xyz")
        coordinates = separator.join([r"\1", r"\2", r"\3"])
        preamble = [_WKT_COLUMN_NAME.sub(names, line, 1) for line in head[:wkt_index]]
        lines = (_WKT_POINT.sub(coordinates, line, 1) for line in chain(head[wkt_index:], lines))
    elif any(map(_BRACKETED_ROW.match, head[:3])):
        lines = (re.sub(r"[()\[\]]", " ", line) for line in chain(head, lines))
    elif _has_hash_names(head[:100]):
        lines = (_HASH_NAME.sub(r'"\g<0>"', line) for line in chain(head, lines))
    else:
        return head, lines
    return [*preamble, *islice(lines, HEAD_LINE_COUNT)], lines


def _has_hash_names(lines: list[str]) -> bool:
    """Check whether ``#12`` is a name. Among rows that start with numbers, it starts a comment."""
    if not any(map(_HASH_NAME.match, lines)):
        return False
    return not any(re.match(r"\s*[-+.\d]", line) for line in lines)


def _join_multiline_header(head: list[str]) -> None:
    """Join, in place, a header in which a spreadsheet has quoted names with line breaks."""
    unbalanced_indices = [
        index for index, line in enumerate(head[:_MAX_MULTILINE_HEADER_END]) if line.count('"') % 2
    ]
    if len(unbalanced_indices) != 2:
        return
    first_index, last_index = unbalanced_indices
    parts = head[first_index : last_index + 1]
    if not any(re.search(r"\d[.,]\d", part) for part in parts):
        header_line = " ".join(map(str.strip, parts)) + "\n"
        head[first_index : last_index + 1] = [header_line] + ["\n"] * (len(parts) - 1)
