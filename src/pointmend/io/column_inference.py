"""Inference of the x, y and z columns from values, where names do not identify them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from pointmend.io.columns import (
    CoordinateColumns,
    is_generic_name,
    make_ambiguity_error,
    names_horizontal_axes,
    names_other_quantity,
)

MAX_FIELDS_PER_POINT = 16  # a table with longer rows may have a point in each column
MIN_ROWS_FOR_TREND = 5  # fewer values may increase by chance
_MIN_UNIX_TIME = 1e9


def infer_coordinates(
    names: Sequence[str], columns: dict[int, np.ndarray], integer_indices: set[int]
) -> CoordinateColumns:
    """Select the first three numeric columns that are not an id or another quantity.

    Args:
        names: Names of all columns; empty strings for unnamed ones.
        columns: The first values of each numeric column, ``(M,)``, by index.
        integer_indices: Indices of the columns that hold integers.

    Returns:
        The coordinate columns.

    Raises:
        ValueError: The columns are ambiguous.
    """
    listing = ", ".join(filter(None, names))
    if names_horizontal_axes(names):
        raise make_ambiguity_error(f"its header names two coordinates but no height: {listing}")
    header_error = make_ambiguity_error(f"its header does not name x, y and z: {listing}")

    indices = [index for index in columns if not names_other_quantity(names[index])]
    if len(indices) > 3 and not names[indices[0]] and all(names[index] for index in indices[1:4]):
        indices = indices[1:]  # pandas and R leave the name of their index empty
    if len(columns) == 3 and all(len(names[index]) == 1 for index in columns):
        indices = list(columns)  # a, b, c or u, v, w
    if len(indices) < 3:
        raise header_error
    while len(indices) > 3 and _starts_with_id_column(indices, columns, integer_indices):
        indices = indices[1:]

    first, _, third = indices[:3]
    skips_numeric_column = third - first > 2 and set(range(first, third)) <= columns.keys()
    candidate_count = sum(
        index not in integer_indices or first in integer_indices for index in indices
    )
    has_specific_names = not all(is_generic_name(names[index]) for index in indices)
    if skips_numeric_column or (candidate_count > 3 and has_specific_names):
        raise header_error
    return CoordinateColumns(tuple(indices[:3]))


def is_clearly_coordinate(values: Sequence[float]) -> bool:
    """Check whether a first column is neither an id nor a time, so that inference can be skipped.

    Args:
        values: The first few values of the column.

    Returns:
        True if they start with a fraction and are not strictly increasing.
    """
    return (
        len(values) > 2
        and values[0] % 1 > 0
        and any(previous >= current for previous, current in pairwise(values))
    )


def is_transposed(
    row_count: int, column_count: int, values: np.ndarray, has_selection: bool = False
) -> bool:
    """Infer whether a table has a point in each column.

    Args:
        row_count: Row count of the table.
        column_count: Column count of the table.
        values: At least its first three rows, ``(R, C)``. They decide for a small table.
        has_selection: Whether the user chose columns, which resolves an ambiguous shape.

    Returns:
        True if the table must be transposed.

    Raises:
        ValueError: The shape is ambiguous.
    """
    if row_count < 3 or column_count <= row_count:
        return False
    if column_count <= MAX_FIELDS_PER_POINT:
        # If each row is one axis, the rows differ from each other far more than they vary.
        with np.errstate(all="ignore"):
            rows = values[:3].astype(float)
            return bool(10 * np.ptp(rows, axis=1).max() < np.ptp(rows, axis=0).min())
    has_few_rows = row_count <= MAX_FIELDS_PER_POINT
    if row_count == 3 or (has_few_rows and column_count > 4 * row_count):
        return True
    if not has_selection and (has_few_rows or column_count > 16 * row_count):
        raise make_ambiguity_error(
            f"has {row_count} rows of {column_count} values, so its points may be rows or columns"
        )
    return False


def _is_constant(steps: np.ndarray) -> bool:
    """Check whether the differences ``steps``, ``(M,)``, are equal within 0.1%."""
    return np.allclose(steps, steps[:1], rtol=1e-3, atol=0)


def _starts_with_id_column(
    indices: list[int], columns: dict[int, np.ndarray], integer_indices: set[int]
) -> bool:
    """Check whether the first of over three columns is an id; raise if that is ambiguous."""
    values = columns[indices[0]]
    with np.errstate(invalid="ignore", over="ignore"):
        steps, *later_steps = (np.diff(columns[index]) for index in indices[:3])
    if len(steps) > 1 and all(map(_is_constant, (steps, *later_steps))):
        return False  # points along a line
    is_increasing = bool(len(steps) and (steps > 0).all())
    has_trend = is_increasing and len(values) >= MIN_ROWS_FOR_TREND
    error = make_ambiguity_error(
        f"column {indices[0] + 1} may be a coordinate, or an id, a label or a time"
    )
    if indices[0] not in integer_indices:
        if has_trend and (values[0] > _MIN_UNIX_TIME or _is_constant(steps)):
            raise error
        return False

    next_are_integers = [index in integer_indices for index in indices[1:]]
    is_counter = is_increasing and np.median(steps) == 1
    precedes_three_floats = not any(next_are_integers[:3])
    if (is_counter and not any(next_are_integers[:2])) or (is_increasing and precedes_three_floats):
        return True
    if is_counter and has_trend and np.ptp(columns[indices[1]]) > 0:
        return True
    has_later_floats = len(next_are_integers) > 3 and not any(next_are_integers[1:4])
    may_be_integer_id = has_trend and (is_counter or len(indices) == 4)
    if precedes_three_floats or has_later_floats or may_be_integer_id:
        raise error
    return False
