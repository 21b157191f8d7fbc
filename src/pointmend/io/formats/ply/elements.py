"""Reading any PLY element, including one with lists of varying lengths."""

import struct
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from pointmend.io.coordinates import check_declared_count
from pointmend.io.formats.ply.header import Element, Property
from pointmend.io.formats.polygons import RaggedArray
from pointmend.io.formats.records import count_remaining_bytes, iterate_nonblank_lines


def read_element(stream: BinaryIO, element: Element) -> dict[str, np.ndarray | RaggedArray]:
    """Read all rows of an element.

    Args:
        stream: File at the element's first row. It is left after the last one.
        element: Its description from the header.

    Returns:
        Each scalar property as an array, ``(N,)``, and each list as a ragged array. The values of
        an ASCII file are float64.
    """
    if not element.properties:
        return {}
    if element.is_text:
        data, properties = _convert_text_to_binary(stream, element)
        offsets, end = _find_row_offsets(data, element, properties)
        if end != len(data):
            raise ValueError(f"its {element.item_name} have more numbers than its header declares")
    else:
        start = stream.tell()
        data = stream.read()
        properties = element.properties
        offsets, end = _find_row_offsets(data, element, properties)
        stream.seek(start + end)

    fields: dict[str, np.ndarray | RaggedArray] = {}
    for name, dtype, length_dtype in properties:
        if length_dtype is None:
            fields[name] = _gather_values(data, dtype, offsets)
            offsets = offsets + dtype.itemsize
            continue
        lengths = _gather_values(data, length_dtype, offsets).astype(np.int64).clip(0)
        offsets = offsets + length_dtype.itemsize
        first_items = np.cumsum(lengths) - lengths
        item_offsets = np.repeat(offsets - first_items * dtype.itemsize, lengths)
        item_offsets += np.arange(len(item_offsets)) * dtype.itemsize
        fields[name] = RaggedArray(lengths, _gather_values(data, dtype, item_offsets))
        offsets = offsets + lengths * dtype.itemsize
    return fields


def _convert_text_to_binary(stream: BinaryIO, element: Element) -> tuple[bytes, list[Property]]:
    """Parse an ASCII element into packed float64 values, and return them with their layout."""
    max_line_count = min(element.count, count_remaining_bytes(stream))
    lines = list(iterate_nonblank_lines(stream, max_line_count))
    check_declared_count(element.count, len(lines), element.item_name)
    try:
        values = np.array(b" ".join(lines).replace(b",", b".").split(), float)
    except ValueError:
        raise ValueError(f"its {element.item_name} have text that is not a number") from None
    properties = [
        Property(name, values.dtype, None if length_dtype is None else values.dtype)
        for name, _, length_dtype in element.properties
    ]
    return values.tobytes(), properties


def _gather_values(data: bytes, dtype: np.dtype, offsets: np.ndarray) -> np.ndarray:
    """Read one value at each of the unaligned byte ``offsets``, ``(N,)``."""
    window_count = max(len(data) - dtype.itemsize + 1, 0)
    return np.ndarray(window_count, dtype, data, strides=(1,))[offsets]


def _make_struct(dtype: np.dtype) -> struct.Struct:
    """Create the ``struct`` that unpacks one value of ``dtype``."""
    byte_order = dtype.str[0].replace("|", "<")
    return struct.Struct(byte_order + dtype.char.replace("l", "q").replace("L", "Q"))


def _find_row_offsets(
    data: bytes, element: Element, properties: list[Property]
) -> tuple[np.ndarray, int]:
    """Return the byte offset of each row, ``(N,)``, and the offset after the last one."""
    # For each list: the size of the scalars before it, and how to read and skip it.
    lists = []
    scalars_size = 0
    for _, dtype, length_dtype in properties:
        if length_dtype is None:
            scalars_size += dtype.itemsize
        else:
            unpack_length = _make_struct(length_dtype).unpack_from
            lists.append((scalars_size, unpack_length, length_dtype.itemsize, dtype.itemsize))
            scalars_size = 0

    offsets: list[int] = []
    offset = 0
    data_size = len(data)
    with suppress(struct.error, OverflowError, ValueError):  # the count check reports it
        while len(offsets) < element.count:
            end = offset
            for skip_size, unpack_length, length_size, item_size in lists:
                length = max(int(unpack_length(data, end + skip_size)[0]), 0)
                end += skip_size + length_size + item_size * length
            end += scalars_size
            if end > data_size:
                break
            offsets.append(offset)
            offset = end
            # In most files all rows have the size of the first, which a vectorized check confirms.
            if len(offsets) == 1 and _has_uniform_rows(data, end, element.count, properties):
                return np.arange(element.count) * end, end * element.count
    check_declared_count(element.count, len(offsets), element.item_name)
    return np.array(offsets, np.int64), offset


def _has_uniform_rows(data: bytes, row_size: int, count: int, properties: list[Property]) -> bool:
    """Check whether each list has the same length in all ``count`` rows of ``row_size`` bytes."""
    if row_size * count > len(data):
        return False
    offset = 0
    for _, dtype, length_dtype in properties:
        if length_dtype is None:
            offset += dtype.itemsize
            continue
        lengths: np.ndarray = np.ndarray(count, length_dtype, data, offset, (row_size,))
        if (lengths != lengths[0]).any():
            return False
        offset += length_dtype.itemsize + max(int(lengths[0]), 0) * dtype.itemsize
    return True
