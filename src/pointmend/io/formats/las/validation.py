"""Checks of the sizes that a LAS or LAZ file declares against its actual size.

laspy and the decompressor allocate whatever is declared, and the decompressor aborts the process
if it cannot.
"""

import os
import struct
from pathlib import Path
from typing import BinaryIO

import laspy
import lazrs

LASZIP_USER_ID = "laszip encoded"

# Byte offsets in the public header block.
_MINOR_VERSION_OFFSET = 25
_POINT_DATA_OFFSET = 96  # followed by the VLR count
_FIRST_EVLR_OFFSET = 235  # followed by the EVLR count; from LAS 1.4
_INSPECTED_HEADER_SIZE = 247
_VLR_HEADER_SIZE = 54
_EVLR_HEADER_SIZE = 60
_EVLR_LENGTH_OFFSET = 20

# LASzip's compressors, and the layout of its record.
_UNCHUNKED_COMPRESSOR = 1
_LAYERED_COMPRESSOR = 3
_FIRST_ITEM_OFFSET = 34
_ITEM_SIZE = 6
_TABLE_POINTER_SIZE = 8
# The layer count by item type: point, color, color with infrared, and wave packet. Extra bytes have
# one layer each.
_LAYER_COUNTS = {10: 9, 11: 1, 12: 2, 13: 1}


def check_vlr_sizes(path: Path) -> None:
    """Raise ``ValueError`` unless the version exists and the records fit in the file.

    Args:
        path: LAS or LAZ file.
    """
    file_size = path.stat().st_size
    with path.open("rb") as stream:
        header = stream.read(_INSPECTED_HEADER_SIZE).ljust(_INSPECTED_HEADER_SIZE, b"\0")
        if header[:4] != b"LASF":
            raise ValueError("is not a LAS file")
        major, minor = header[_MINOR_VERSION_OFFSET - 1 : _MINOR_VERSION_OFFSET + 1]
        if f"{major}.{minor}" not in ("1.0", *laspy.supported_versions()):
            raise ValueError(f"has a corrupt header: {major}.{minor} is not a LAS version")
        points_offset, vlr_count = struct.unpack_from("<II", header, _POINT_DATA_OFFSET)
        is_valid = vlr_count * _VLR_HEADER_SIZE <= points_offset <= file_size
        if is_valid and minor >= 4:
            evlr_offset, evlr_count = struct.unpack_from("<QI", header, _FIRST_EVLR_OFFSET)
            is_valid = not evlr_count or _evlrs_fit(stream, evlr_offset, evlr_count, file_size)
    if not is_valid:
        raise ValueError("is truncated: its header declares more records than it has")


def find_max_chunk_size(path: Path, header: laspy.LasHeader) -> int:
    """Validate the chunks of a LAZ file, and find the largest.

    Args:
        path: LAZ file with at least one point.
        header: Its header.

    Returns:
        The largest point count that a chunk declares.

    Raises:
        ValueError: The chunks are inconsistent with the header or with the file size.
    """
    vlr = next((vlr for vlr in header.vlrs if vlr.user_id == LASZIP_USER_ID), None)
    if vlr is None:
        raise ValueError("has no LASzip record")
    laszip_record = vlr.record_data_bytes()
    compressor, item_count = struct.unpack_from("<H30xH", laszip_record)
    items = [
        struct.unpack_from("<HH", laszip_record, _FIRST_ITEM_OFFSET + _ITEM_SIZE * index)
        for index in range(item_count)
    ]
    point_size = sum(size for _, size in items)
    if point_size != header.point_format.size:
        raise ValueError("its compressed points have another size than its header declares")
    if compressor == _UNCHUNKED_COMPRESSOR:
        return header.point_count
    layer_count = 0
    if compressor == _LAYERED_COMPRESSOR:
        layer_count = sum(_LAYER_COUNTS.get(item_type, size) for item_type, size in items)

    offset = header.offset_to_point_data + _TABLE_POINTER_SIZE
    with path.open("rb") as stream:
        chunks = _read_chunk_table(stream, header, laszip_record)
        for point_count, byte_count in chunks:
            # A chunk starts with one raw point, its point count, and the size of each layer.
            stream.seek(offset + point_size + 4)
            if point_count and byte_count:
                layer_sizes = struct.unpack(f"<{layer_count}I", stream.read(4 * layer_count))
                if sum(layer_sizes) > byte_count:
                    raise ValueError("a chunk declares more bytes than it has")
            offset += byte_count
    point_counts = [point_count for point_count, _ in chunks]
    if offset > path.stat().st_size or sum(point_counts) < header.point_count:
        raise ValueError("its chunks do not match its header")
    return max(point_counts)


def _read_integer(stream: BinaryIO, offset: int, size: int, signed: bool = False) -> int:
    """Read a little-endian integer of ``size`` bytes at ``offset``."""
    stream.seek(offset)
    return int.from_bytes(stream.read(size), "little", signed=signed)


def _evlrs_fit(stream: BinaryIO, offset: int, count: int, file_size: int) -> bool:
    """Check whether ``count`` extended records, from ``offset`` on, end within the file."""
    for remaining_count in range(count, 0, -1):
        if offset + remaining_count * _EVLR_HEADER_SIZE > file_size:
            return False
        offset += _EVLR_HEADER_SIZE + _read_integer(stream, offset + _EVLR_LENGTH_OFFSET, 8)
    return offset <= file_size


def _read_chunk_table(
    stream: BinaryIO, header: laspy.LasHeader, laszip_record: bytes
) -> list[tuple[int, int]]:
    """Read each chunk's point count and byte count. Without a table, all data is one chunk."""
    points_offset = header.offset_to_point_data
    file_size = stream.seek(0, os.SEEK_END)
    table_offset = _read_integer(stream, points_offset, _TABLE_POINTER_SIZE, signed=True)
    if table_offset <= points_offset:  # a writer that cannot seek puts the pointer last
        pointer_offset = file_size - _TABLE_POINTER_SIZE
        table_offset = _read_integer(stream, pointer_offset, _TABLE_POINTER_SIZE, signed=True)
        if not points_offset < table_offset < file_size:
            return [(header.point_count, file_size - points_offset - _TABLE_POINTER_SIZE)]
    # The table starts with its version and its chunk count.
    if table_offset > file_size or _read_integer(stream, table_offset + 4, 4) > file_size:
        raise ValueError("its chunk table is corrupt")
    stream.seek(points_offset)
    return lazrs.read_chunk_table(stream, lazrs.LazVlr(laszip_record))
