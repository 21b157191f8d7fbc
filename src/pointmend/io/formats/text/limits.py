"""Size limits of a text table, which bound the time and the memory that its parsing takes."""

import numpy as np

from pointmend.io.coordinates import MAX_COLUMN_COUNT, check_column_count
from pointmend.io.formats.text.cells import is_data_line, quote_line

MAX_LINE_LENGTH = 32 * MAX_COLUMN_COUNT
_MAX_SHORT_CELL_LENGTH = 256
_MAX_PADDED_CHARACTER_COUNT = 2**26  # of a text column that has a longer cell


def check_line_lengths(lines: list[str], first_line_number: int = 1) -> None:
    """Raise ``ValueError`` if a line other than a comment is longer than any row may be.

    Args:
        lines: Consecutive lines of the file.
        first_line_number: Position of the first of them, from 1.
    """
    if max(map(len, lines), default=0) <= MAX_LINE_LENGTH:
        return
    for line_number, line in enumerate(lines, first_line_number):
        if len(line) > MAX_LINE_LENGTH and is_data_line(line):
            raise ValueError(
                f"line {line_number} has {len(line):,} characters, above the limit of "
                f"{MAX_LINE_LENGTH:,} for the row of one point: {quote_line(line)}"
            )


def check_line_widths(lines: list[str], separator: str | None) -> None:
    """Raise ``ValueError`` if a line is too long or has too many cells.

    Args:
        lines: The first lines of the file.
        separator: Separator of the cells.
    """
    longest_line = max(filter(is_data_line, lines), key=len, default="")
    check_column_count(len(longest_line.rstrip(",;|\t \r\n").split(separator)))
    check_line_lengths(lines)


def check_text_size(max_length: int, row_count: int) -> None:
    """Raise ``ValueError`` if one long cell would inflate a column, whose cells NumPy pads.

    Args:
        max_length: Length of the longest cell of a text column.
        row_count: Length of the column.
    """
    if max_length > _MAX_SHORT_CELL_LENGTH and max_length * row_count > _MAX_PADDED_CHARACTER_COUNT:
        raise ValueError(
            f"has a cell of {max_length:,} characters, which is too long for a text column of "
            f"{row_count:,} rows; shorten it"
        )


def convert_to_text(cells: list[str] | np.ndarray) -> np.ndarray:
    """Convert a column to a string array, within the limit of ``check_text_size``.

    Args:
        cells: Strings, ``(N,)``.

    Returns:
        The array, ``(N,)``.
    """
    max_length = max(map(len, cells), default=0)
    check_text_size(max_length, len(cells))
    return np.array(cells, f"U{max(max_length, 1)}")
