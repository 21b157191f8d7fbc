"""Records with typed fields, binary or as text, as PLY and PCD store them.

Large files pass through a small buffer, so that memory holds only one copy of a cloud.
"""

import math
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

import numpy as np

from pointmend.io.attributes import Fields, build_attributes, group_fields
from pointmend.io.columns import CoordinateColumns, ReadOptions, resolve_coordinate_fields
from pointmend.io.coordinates import check_declared_count, narrow_to_float32
from pointmend.structures import PointCloud

POINTS_KEY = " points"  # the coordinates among fields; no name in a file starts with a space
BYTES_PER_BLOCK = 2**20  # fits in the CPU cache
_LINES_PER_BLOCK = 100_000
_MAX_SHORT_ROW_LENGTH = 4
_ALWAYS_FLOAT32_FIELDS = ("normal", "color", "rgb")


def count_remaining_bytes(stream: BinaryIO) -> int:
    """Count the bytes from the current position to the end of a file.

    Args:
        stream: Open file.

    Returns:
        The byte count.
    """
    return os.fstat(stream.fileno()).st_size - stream.tell()


def check_line_endings(stream: BinaryIO) -> None:
    """Raise ``ValueError`` if lines end in CR alone, which would make a header one invalid line.

    Args:
        stream: File at the start of its header. The position is preserved.
    """
    start = stream.tell()
    if re.match(rb"[\t -\xff]+\r+[ -~]", stream.read(1024)):
        raise ValueError("its lines end in a carriage return (CR) alone; save it with LF or CRLF")
    stream.seek(start)


def iterate_nonblank_lines(lines: Iterable[bytes], max_count: int | None = None) -> Iterator[bytes]:
    """Iterate over the lines that are not blank.

    Args:
        lines: A binary file or other lines.
        max_count: Count of lines after which to stop; None for all.

    Returns:
        A lazy iterator, which consumes no more lines than it needs.
    """
    return islice(filter(bytes.strip, lines), max_count)


def copy_rows(target: np.ndarray, source: np.ndarray) -> None:
    """Assign ``target[...] = source``, several times faster than NumPy for short strided rows.

    Args:
        target: Destination, ``(N, ...)``.
        source: Array of the same shape.
    """
    item_size = source.itemsize
    is_contiguous = source.flags.c_contiguous and target.flags.c_contiguous
    if is_contiguous or source.ndim != 2 or source.shape[1] > _MAX_SHORT_ROW_LENGTH:
        target[...] = source
    elif source.dtype == target.dtype and source.strides[1] == target.strides[1] == item_size > 1:
        row_dtype = np.dtype((np.void, item_size * source.shape[1]))  # needs no alignment
        target.view(row_dtype)[...] = source.view(row_dtype)
    else:
        for column in range(source.shape[1]):
            target[:, column] = source[:, column]


def collect_blocks(blocks: Iterable[Fields], count: int) -> Fields:
    """Copy consecutive blocks of rows into preallocated arrays.

    Args:
        blocks: Fields of each block, with ``POINTS_KEY``. A field that a block lacks stays zero.
        count: Total row count that the header declares.

    Returns:
        Each field, ``(count, ...)``, in native byte order.
    """
    fields: Fields = {}
    start = 0
    for block in blocks:
        end = start + len(block[POINTS_KEY])
        for name, values in block.items():
            if name not in fields:
                fields[name] = np.zeros((count, *values.shape[1:]), values.dtype.newbyteorder("="))
            copy_rows(fields[name][start:end], values)
        start = end
    check_declared_count(count, start)
    return fields or {POINTS_KEY: np.empty((0, 3))}


def split_records(
    blocks: Iterable[np.ndarray], dtype: np.dtype, count: int, options: ReadOptions
) -> tuple[Fields, CoordinateColumns]:
    """Split structured records into one array per field.

    Args:
        blocks: Consecutive structured arrays.
        dtype: Their dtype.
        count: Total record count that the header declares.
        options: What to read.

    Returns:
        The fields, with the points, ``(count, 3)``, under ``POINTS_KEY``, and the fields that the
        points came from.
    """
    names = dtype.names or ()
    coordinates = resolve_coordinate_fields(names, options.columns)
    coordinate_names = [names[index] for index in coordinates.indices]
    if any(dtype[name].kind not in "fiu" for name in coordinate_names):
        raise ValueError(f"needs one number each in {', '.join(coordinate_names)}")
    sources: dict[str, str | list[str]] = {POINTS_KEY: coordinate_names}
    if options.with_attributes:
        other_names = [name for name in names if name not in coordinate_names]
        are_scalars = all(dtype[name].kind in "fiu" for name in other_names)
        sources |= group_fields(other_names) if are_scalars else {n: n for n in other_names}
    field_blocks = (
        {key: _select_fields(block, source) for key, source in sources.items()} for block in blocks
    )
    return collect_blocks(field_blocks, count), coordinates


def build_cloud(fields: Fields, coordinates: CoordinateColumns) -> PointCloud:
    """Build a cloud from the results of ``split_records``.

    Args:
        fields: Arrays by name. ``POINTS_KEY`` is removed from it.
        coordinates: The fields that the points came from.

    Returns:
        The cloud.
    """
    points = fields.pop(POINTS_KEY)
    attributes = build_attributes(fields) if fields else {}
    return PointCloud(
        points, attributes, up=coordinates.up, degrees=coordinates.degrees, unit=coordinates.unit
    )


def read_binary_records(
    stream: BinaryIO, dtype: np.dtype, count: int, options: ReadOptions
) -> tuple[Fields, CoordinateColumns]:
    """Read binary records. The count is checked against the file size before any allocation.

    Args:
        stream: File at the first record.
        dtype: Structured dtype of a record.
        count: Record count that the header declares.
        options: What to read.

    Returns:
        See ``split_records``.
    """
    available_count = count_remaining_bytes(stream) // max(dtype.itemsize, 1)
    check_declared_count(count, min(count, available_count))
    return split_records(_iterate_binary_blocks(stream, dtype, count), dtype, count, options)


def read_text_records(
    lines: Iterator[bytes], dtype: np.dtype, count: int, options: ReadOptions
) -> tuple[Fields, CoordinateColumns]:
    """Read text records. Floats keep every digit, even if the header declares float32.

    Args:
        lines: One line per record. All are consumed.
        dtype: Structured dtype that the header declares.
        count: Record count that the header declares.
        options: What to read.

    Returns:
        See ``split_records``.
    """
    names = dtype.names or ()
    # float64 represents every smaller type, and parses "255.0" in an integer field.
    parse_dtype = np.dtype(
        [
            (name, dtype[name].base if dtype[name].base.itemsize == 8 else float, dtype[name].shape)
            for name in names
        ]
    )
    blocks = []
    actual_count = 0
    while block := list(islice(lines, _LINES_PER_BLOCK)):
        blocks.append(parse_records(block, parse_dtype, actual_count))
        actual_count += len(blocks[-1])
    check_declared_count(count, actual_count)
    fields, coordinates = split_records(blocks, parse_dtype, count, options)

    first_components = {POINTS_KEY: names[coordinates.indices[0]]}
    if options.with_attributes:
        groups = group_fields(names).items()
        first_components |= {key: parts[0] for key, parts in groups if isinstance(parts, list)}
    for key, values in fields.items():
        declared_dtype = dtype[first_components.get(key, key)].base
        fields[key] = _narrow_to_declared_dtype(key, values, declared_dtype)
    return fields, coordinates


def parse_records(lines: list[bytes], dtype: np.dtype, start_index: int = 0) -> np.ndarray:
    """Parse lines of numbers, with decimal points or decimal commas.

    Args:
        lines: One line per record. Blank lines are skipped.
        dtype: Structured dtype of a record.
        start_index: Count of earlier records in the file, for the error message.

    Returns:
        The records, ``(N,)``.
    """
    with warnings.catch_warnings(action="ignore"):  # NumPy warns about empty input
        with suppress(ValueError):
            return _load_text(lines, dtype)
        # A program that follows its locale writes decimal commas.
        lines = [line.replace(b",", b".") for line in lines]
        try:
            return _load_text(lines, dtype)
        except ValueError:
            for point_number, line in enumerate(lines, start_index + 1):
                _check_text_record(line, dtype, point_number)
            raise


def parse_matrix(lines: list[bytes], column_count: int, start_index: int = 0) -> np.ndarray:
    """Parse lines that all have the same count of numbers.

    Args:
        lines: One line per row.
        column_count: Count of numbers in a line.
        start_index: Count of earlier rows in the file, for the error message.

    Returns:
        The numbers, float64, ``(N, column_count)``.
    """
    return parse_records(lines, np.dtype([("row", float, (column_count,))]), start_index)["row"]


def write_binary_records(stream: BinaryIO, tables: Sequence[np.ndarray]) -> None:
    """Write tables side by side, as packed little-endian records.

    Args:
        stream: Destination.
        tables: Arrays with the same row count, each ``(N, K)``.
    """
    if len(tables) == 1:
        stream.write(np.ascontiguousarray(tables[0], tables[0].dtype.newbyteorder("<")).data)
        return
    dtype = np.dtype(
        [
            (str(index), table.dtype.newbyteorder("<"), table.shape[1:])
            for index, table in enumerate(tables)
        ]
    )
    count = len(tables[0])
    buffer = np.empty(min(count, BYTES_PER_BLOCK // dtype.itemsize + 1), dtype)
    for start in range(0, count, len(buffer)):
        block = buffer[: count - start]
        for index, table in enumerate(tables):
            copy_rows(block[str(index)], table[start : start + len(block)])
        stream.write(block.view(np.uint8).data)


def _select_fields(records: np.ndarray, names: str | list[str]) -> np.ndarray:
    """Return one field, or several as ``(N, K)``: a view if they are adjacent and of one dtype."""
    if isinstance(names, str):
        return records[names]
    assert records.dtype.fields
    layout = [records.dtype.fields[name][:2] for name in names]
    dtype, offset = layout[0]
    packed_layout = [(dtype, offset + index * dtype.itemsize) for index in range(len(names))]
    if not dtype.shape and layout == packed_layout:
        return records.getfield(np.dtype((dtype, (len(names),))), offset)
    return np.stack([records[name] for name in names], 1)


def _iterate_binary_blocks(stream: BinaryIO, dtype: np.dtype, count: int) -> Iterator[np.ndarray]:
    """Yield ``count`` records in blocks of about ``BYTES_PER_BLOCK``."""
    block_size = BYTES_PER_BLOCK // dtype.itemsize + 1
    for start in range(0, count, block_size):
        yield np.frombuffer(stream.read(min(block_size, count - start) * dtype.itemsize), dtype)


def _load_text(lines: list[bytes], dtype: np.dtype) -> np.ndarray:
    """Parse lines with NumPy's parser."""
    return np.loadtxt(lines, dtype, ndmin=1, encoding="latin-1")


def _check_text_record(line: bytes, dtype: np.dtype, point_number: int) -> None:
    """Raise a ``ValueError`` that quotes ``line`` if it is not a valid record."""
    try:
        _load_text([line], dtype)
    except ValueError:
        value_count = sum(math.prod(dtype[name].shape) for name in dtype.names or ())
        excerpt = line.decode(errors="replace").strip()[:80]
        raise ValueError(f"point {point_number} needs {value_count} numbers: {excerpt!r}") from None


def _narrow_to_declared_dtype(name: str, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Convert a parsed field, ``(N, ...)``, to its declared dtype, unless that loses digits."""
    if dtype == np.float32:
        return values.astype(dtype) if name in _ALWAYS_FLOAT32_FIELDS else narrow_to_float32(values)
    if dtype.kind in "iu":
        with np.errstate(invalid="ignore"):
            integers = values.astype(dtype)
        if (integers == values).all():
            return integers
    return values
