"""Repacking torch's file format from before 1.6, which ``weights_only=True`` no longer reads.

That format is five pickles (magic number, version, system, content, storage keys), then each
storage as an element count and its bytes. Opcodes are only parsed here, and never executed.
"""

import pickle
import pickletools
import zipfile
from io import BytesIO
from typing import Any, NamedTuple

from torch.serialization import MAGIC_NUMBER, StorageType

_COUNT_BYTES = 8  # of the element count before each storage


class _Opcode(NamedTuple):
    """One instruction of a pickle."""

    name: str
    value: Any  # the argument, or the value that a memo lookup finds
    offset: int


def _parse_pickle(stream: BytesIO) -> list[_Opcode]:
    """Parse the next pickle into its opcodes, without those that write to the memo."""
    opcodes: list[_Opcode] = []
    memo = {}
    for opcode, argument, offset in pickletools.genops(stream):
        if opcode.name.endswith("BINPUT"):
            memo[argument] = opcodes[-1].value
        else:
            value = memo[argument] if opcode.name.endswith("BINGET") else argument
            opcodes.append(_Opcode(opcode.name, value, offset or 0))
    return opcodes


def _convert_content(stream: BytesIO) -> tuple[bytes, dict[str, int]]:
    """Return the next pickle with the zip format's storage ids, and each key's element size."""
    start = stream.tell()
    opcodes = _parse_pickle(stream)
    source = stream.getvalue()
    chunks = []
    element_sizes = {}
    for index, opcode in enumerate(opcodes):
        if opcode.name != "BINPERSID":
            continue
        tag, storage_class, key, _device, _count, view = opcodes[index - 7 : index - 1]
        if tag.value != "storage" or view.name != "NONE":
            raise pickle.UnpicklingError("persistent_load supports only whole storages")
        element_sizes[key.value] = StorageType(storage_class.value.split()[-1]).dtype.itemsize
        chunks.append(source[start : view.offset])
        start = view.offset + 1  # the zip format's ids have no view field
    return b"".join([*chunks, source[start : stream.tell()]]), element_sizes


def convert_to_zip(content: bytes) -> BytesIO:
    """Convert a file in the old format to the zip format.

    Args:
        content: The bytes of the file.

    Returns:
        An archive for ``torch.load``.
    """
    stream = BytesIO(content)
    if MAGIC_NUMBER not in [opcode.value for opcode in _parse_pickle(stream)]:
        raise ValueError("the file does not start with torch's magic number")
    _parse_pickle(stream)  # version
    _parse_pickle(stream)  # system
    data_pickle, element_sizes = _convert_content(stream)
    keys = [opcode.value for opcode in _parse_pickle(stream) if isinstance(opcode.value, str)]
    result = BytesIO()
    with zipfile.ZipFile(result, "w") as archive:
        archive.writestr("archive/version", "3\n")
        archive.writestr("archive/data.pkl", data_pickle)
        for key in keys:
            header = stream.read(_COUNT_BYTES)
            byte_count = int.from_bytes(header, "little") * element_sizes[key]
            data = stream.read(byte_count)
            if len(header) + len(data) != _COUNT_BYTES + byte_count:
                raise ValueError(f"storage {key} is truncated")
            archive.writestr(f"archive/data/{key}", data)
    result.seek(0)
    return result
