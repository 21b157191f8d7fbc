"""Finding the header of a text table, and aligning its names with the columns."""

import re
from collections.abc import Collection

from pointmend.io.columns import (
    contains_selected_names,
    find_coordinates_by_name,
    make_ambiguity_error,
    names_horizontal_axes,
)
from pointmend.io.coordinates import MAX_COLUMN_COUNT
from pointmend.io.formats.text.cells import SEPARATORS, is_data_line, is_number, split_cells

_COMMENT_MARKER = re.compile(r"^ *(?:[#%]+|//+) *(?=[^,;|\t ])(\w+: )?")
# How far a header may follow the first line of numbers, and how many such lines may precede it.
_MAX_LATE_HEADER_DISTANCE = 12
_MAX_ROWS_ABOVE_LATE_HEADER = 3


def find_header(
    lines: list[str],
    separator: str | None,
    column_counts: set[int],
    selection: tuple[str, ...] | None,
) -> tuple[str, list[str]]:
    """Find the header among the lines above the first row.

    It is the last line that has the selected names, else the last that names the coordinates, else
    the last non-empty line if that has a name for each column.

    Args:
        lines: The lines above the first row.
        separator: Separator of the rows.
        column_counts: Plausible counts of names.
        selection: The user's choice of columns, if any.

    Returns:
        The line and its names; both empty if the table has no header.
    """
    if selection:
        for line in reversed(lines):
            for names in _list_header_splits(line, separator):
                if len(names) in column_counts and contains_selected_names(names, selection):
                    return line, names
    for line in reversed(lines):
        splits = list(filter(_names_coordinates, _list_header_splits(line, separator)))
        if splits:
            return line, next((names for names in splits if len(names) in column_counts), splits[0])
    line = next((line for line in reversed(lines) if line.strip(' \t\r\n,;|"')), "")
    if line:
        names = _list_header_splits(line, separator)[0]
        # R quotes its names, and has none for its first column.
        has_all_names = len(names) in column_counts or (
            '"' in line and len(names) + 1 in column_counts
        )
        if has_all_names and _looks_like_header(line, names, separator):
            return line, names
    return "", []


def find_late_header(
    lines: list[str], first_row_index: int, separator: str | None, row_indices: Collection[int]
) -> int | None:
    """Find a header below numbers that are not points, such as a date or a station's position.

    Args:
        lines: The first lines of the file.
        first_row_index: Index of the first line that looks like a row.
        separator: Separator of the rows.
        row_indices: Indices of the sampled lines that have at least three numbers.

    Returns:
        The index of the first line that names the coordinates, if it follows only a few such rows.
    """
    for index, line in enumerate(lines[: first_row_index + _MAX_LATE_HEADER_DISTANCE]):
        if index in row_indices:
            continue
        if any(map(_names_coordinates, _list_header_splits(line, separator))):
            count_above = sum(row_index < index for row_index in row_indices)
            count_below = len(row_indices) - count_above
            has_few_above = count_above <= _MAX_ROWS_ABOVE_LATE_HEADER and count_above < count_below
            is_late = index > first_row_index and is_data_line(line) and has_few_above
            return index if is_late else None
    return None


def align_names(
    names: list[str], first_column: list[str], column_types: list[type | None], column_count: int
) -> list[str]:
    """Align a header that has more or fewer names than the rows have cells.

    Args:
        names: The header's names.
        first_column: Sampled cells of the first column.
        column_types: ``int``, ``float`` or ``str`` for each column; None for an empty one.
        column_count: The most common count of cells in a row.

    Returns:
        ``column_count`` names; empty strings for unnamed columns.

    Raises:
        ValueError: The alignment is ambiguous.
    """
    first_type = column_types[0]
    is_row_number = first_type is int and (
        int not in column_types[1:3] or first_column[:3] == ["1", "2", "3"]
    )
    if len(names) == column_count - 1 and column_count > 3 and (first_type is str or is_row_number):
        return ["", *names]  # R gives its row names no header

    coordinates = find_coordinates_by_name(tuple(names))
    starts_with_point = first_type is float or column_types[:3] == [int] * 3 or column_count == 3
    if coordinates and max(coordinates.indices) == 2 and starts_with_point:
        if len(names) < column_count:
            return names + [""] * (column_count - len(names))
        if len(names) > column_count > 3:
            return _merge_names_with_spaces(names, column_count)
        return names[:column_count]
    if coordinates and column_count == 3:
        return [names[index] for index in sorted(coordinates.indices)]
    raise make_ambiguity_error(
        f"its header has {len(names)} names but its rows have {column_count} cells, "
        "so x, y and z cannot be identified"
    )


def _list_header_splits(line: str, separator: str | None) -> list[list[str]]:
    """List the ways to split a header, which may use another separator than the rows."""
    line = _COMMENT_MARKER.sub("", line)
    # When whitespace separates, a unit in brackets must stay with its name.
    joined_units = re.sub(r"(?<!\s)\s++(?=[(\[])", "", line)
    joined_units = re.sub(
        r"[(\[][^()\[\]]*+[)\]]", lambda unit: unit[0].replace(" ", "_"), joined_units
    )
    other_separators = [
        other for other in SEPARATORS if other and other != separator and other in line
    ]
    splits = [
        split_cells(line if separator else joined_units, separator),
        *(split_cells(line, other) for other in other_separators),
        re.split(r"\s{2,}", line.strip()),
        split_cells(joined_units, None),
    ]
    return [names if len(names) <= MAX_COLUMN_COUNT else [] for names in splits]


def _names_coordinates(names: list[str]) -> bool:
    """Check whether ``names`` identifies one or more sets of x, y and z."""
    try:
        return len(names) >= 3 and find_coordinates_by_name(tuple(names)) is not None
    except ValueError:  # several sets
        return True


def _looks_like_header(line: str, names: list[str], separator: str | None) -> bool:
    """Check whether a line that does not name the coordinates is a header, and not a title."""
    numeric_names = list(filter(is_number, names))
    column_indices = [str(index) for index in range(len(numeric_names))]
    if len(numeric_names) >= 2 and numeric_names != column_indices:
        return False  # a first row with an invalid cell
    # If whitespace separates, any title could have the right count of words.
    if separator or '"' in line or line.startswith("//") or names_horizontal_axes(names):
        return True
    is_letter = [len(name) == 1 and name.isalpha() for name in names]
    return sum(is_letter) >= 3 and not is_letter[0]  # as in "heat a b c"


def _merge_names_with_spaces(names: list[str], column_count: int) -> list[str]:
    """Reduce a header whose names contain spaces, as CloudCompare's do, to ``column_count``."""
    last_index = column_count - 1
    # Names of up to two characters, such as R or Nx, are complete.
    first_long_index = next(
        (index for index in range(3, column_count) if len(names[index]) > 2), last_index
    )
    if first_long_index == last_index:
        return [*names[:last_index], " ".join(names[last_index:])]
    return names[:first_long_index] + [""] * (column_count - first_long_index)
