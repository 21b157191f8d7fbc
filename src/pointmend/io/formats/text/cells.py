"""Splitting the lines of a text table into cells, and parsing the cells."""

import csv
import re

import numpy as np

SEPARATORS = (";", "|", "\t", ",", None)  # None is any run of whitespace
TOTAL_PATTERN = r"(?:grand |sub-?)?totals?|sum|summe|gesamt|somme|suma"

_MISSING_PATTERN = r"nan|n/?a|null|none|<na>|-nan\(ind\)|1\.#(?:qnan|ind)\d*"
_SIGN_PATTERN = r"[-+\u2212]?"
_DECIMAL_PATTERN = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[ed][-+]?\d+)?"
# With thousands separators: 1 234,5 or 1'234.5; 1,234.5; 1.234,5.
_GROUPED_PATTERN = (
    r"\d{1,3}(?:(?:[ '\u2019\xa0\u202f]\d{3})+(?:[.,]\d+)?|(?:,\d{3})+\.\d+|(?:\.\d{3})+,\d+)"
)

# The predicates are bound methods of patterns, which avoids a Python call for every line or cell.
# A data line is not empty and not a comment. A spreadsheet's #N/A or #DIV/0! is an invalid cell.
is_data_line = re.compile(r'[\s,;|"\x1a]*+(?!$|//|#(?!\d+"|N/A|[A-Z/0]+[!?]))').match
is_number = re.compile(
    rf"{_SIGN_PATTERN}(?:{_DECIMAL_PATTERN}|{_GROUPED_PATTERN}|nan|inf(?:inity)?)", re.IGNORECASE
).fullmatch
is_integer = re.compile(r"[-+]?\d{1,19}").fullmatch
has_thousands_separators = re.compile(_SIGN_PATTERN + _GROUPED_PATTERN).fullmatch
is_missing = re.compile(rf"{_MISSING_PATTERN}|", re.IGNORECASE).fullmatch  # also an empty cell
is_total = re.compile(rf"(?:{TOTAL_PATTERN}):?", re.IGNORECASE).fullmatch


def split_cells(line: str, separator: str | None) -> list[str]:
    """Split a line into cells, with support for double quotes.

    Args:
        line: One line of a table.
        separator: One of ``SEPARATORS``.

    Returns:
        The stripped cells, without trailing empty ones.
    """
    if '"' not in line:
        cells = line.split(separator)
    elif separator is None:
        cells = [
            quoted.replace('""', '"') or unquoted
            for quoted, unquoted in re.findall(r'"((?:[^"]|"")*)"|(\S+)', line)
        ]
    else:
        cells = next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def count_numeric_cells(cells: list[str]) -> int:
    """Count the cells that are numbers.

    Args:
        cells: Stripped cells.

    Returns:
        The count.
    """
    return sum(1 for cell in cells if is_number(cell))


def select_numeric_cells(cells: list[str], indices: tuple[int, ...]) -> list[str]:
    """Select the numbers in some columns of a row.

    Args:
        cells: Stripped cells.
        indices: Column indices, which may exceed the row's length.

    Returns:
        The cells at ``indices`` that exist and are numbers.
    """
    return [cells[index] for index in indices if index < len(cells) and is_number(cells[index])]


def is_total_row(cells: list[str]) -> bool:
    """Check whether a row is labeled as a total.

    Args:
        cells: Stripped cells.

    Returns:
        True if the first non-empty cell is a word for a sum.
    """
    return bool(is_total(next(filter(None, cells), "")))


def parse_float(cell: str, decimal_comma: bool) -> float:
    """Parse a number in any common notation.

    Args:
        cell: Stripped cell.
        decimal_comma: Whether a single comma is a decimal separator. If not, it may be a thousands
            separator, and the cell is rejected.

    Returns:
        The number, or NaN for a marker of a missing value such as ``NA``.

    Raises:
        ValueError: The cell is empty, ambiguous or not a number.
    """
    try:
        return float(cell.replace(",", ".") if decimal_comma else cell)
    except ValueError:
        if cell and is_missing(cell):
            return np.nan
        if not is_number(cell):
            raise
    if has_thousands_separators(cell):
        decimal_comma = cell.rfind(",") > cell.rfind(".")
        cell = re.sub(r"[^-+\u2212\d,]" if decimal_comma else r"[^-+\u2212\d.]", "", cell)
    cell = cell.replace("\u2212", "-").lower().replace("d", "e")  # Fortran's exponent is D
    return float(cell.replace(",", ".") if decimal_comma else cell)


def quote_line(line: str) -> str:
    """Quote the start of a line for an error message.

    Args:
        line: One line of a table.

    Returns:
        Its first 80 characters, as a Python literal.
    """
    return repr(line.strip()[:80])


def make_invalid_line_error(line_number: int, line: str) -> ValueError:
    """Create the error for a row without valid coordinates.

    Args:
        line_number: Position in the file, from 1.
        line: The line.

    Returns:
        An error that quotes it.
    """
    return ValueError(f"line {line_number} needs three numbers for x, y and z: {quote_line(line)}")


def detect_separator(lines: list[str]) -> str | None:
    """Detect the separator of a table.

    Args:
        lines: A sample of its lines.

    Returns:
        The first of ``SEPARATORS`` that gives the most lines at least three numbers.
    """

    def count_point_rows(separator: str | None) -> int:
        if separator and not any(separator in line for line in lines):
            return 0
        rows = (split_cells(line, separator) for line in lines)
        return sum(
            count_numeric_cells(row) >= 3 and not any(map(_has_several_values, row)) for row in rows
        )

    return max(SEPARATORS, key=count_point_rows)


def _has_several_values(cell: str) -> bool:
    """Check whether a cell is several numbers, which shows that whitespace also separates."""
    return " " in cell and not is_number(cell) and all(map(is_number, cell.split()))
