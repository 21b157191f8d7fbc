"""Integrity of PNG files. Pillow decodes without checksums, and accepts some missing data."""

import struct
import zlib

_SIGNATURE_SIZE = 8
_CHUNK_HEADER = struct.Struct(">I4s")  # the data's length and the chunk's type
_CHECKSUM_SIZE = 4
_CHANNEL_COUNTS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by color type


def check_png(data: bytes) -> None:
    """Raise ``ValueError`` unless a PNG file is complete, intact and has all of its rows.

    Args:
        data: The content of a file whose header Pillow has accepted.
    """
    chunks: dict[bytes, list[bytes]] = {}
    offset = _SIGNATURE_SIZE
    while b"IEND" not in chunks:
        header = data[offset : offset + _CHUNK_HEADER.size].ljust(_CHUNK_HEADER.size, b"\0")
        length, chunk_type = _CHUNK_HEADER.unpack(header)
        start = offset + _CHUNK_HEADER.size
        offset = start + length + _CHECKSUM_SIZE
        if offset > len(data):
            raise ValueError("is truncated: it ends before the PNG's end marker")
        content = data[start : start + length]
        checksum = int.from_bytes(data[start + length : offset])
        if zlib.crc32(content, zlib.crc32(chunk_type)) != checksum:
            raise ValueError(f"is corrupt: the checksum of the chunk at byte {start} is wrong")
        chunks.setdefault(chunk_type, []).append(content)

    width, height, bit_depth, color_type = struct.unpack_from(">IIBB", chunks[b"IHDR"][0])
    row_size = 1 + (width * bit_depth * _CHANNEL_COUNTS[color_type] + 7) // 8  # and a filter byte
    expected_size = height * row_size
    rows = zlib.decompressobj().decompress(b"".join(chunks.get(b"IDAT", [])), expected_size)
    if len(rows) < expected_size:
        raise ValueError(
            f"is truncated: its header declares {height} rows, but it has {len(rows) // row_size}"
        )
