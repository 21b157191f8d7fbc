"""NumPy's NPY and NPZ files. Pickled arrays are never loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy_format

from pointmend.io.attributes import select_numeric
from pointmend.io.columns import ReadOptions
from pointmend.io.formats.arrays import (
    LazyArray,
    convert_to_archive_arrays,
    read_archive,
    read_array,
)
from pointmend.io.metadata import describe_omissions, serialize_metadata
from pointmend.structures import PointCloud
from pointmend.utils.files import NPY_HEADER_ERRORS


def read_npy(path: Path, options: ReadOptions) -> PointCloud:
    """Read an NPY file.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        See ``read_array``.
    """
    with _convert_decoding_errors():
        array = npy_format.open_memmap(path, mode="r")
    return read_array(LazyArray(array.shape, array.dtype, lambda: np.asarray(array)), options)


def read_npz(path: Path, options: ReadOptions) -> PointCloud:
    """Read an NPZ file.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        See ``read_archive``.
    """
    with _convert_decoding_errors():
        archive = ZipFile(path)
    with archive:
        arrays = {
            name.removesuffix(".npy"): _open_member(archive, name) for name in archive.namelist()
        }
        return read_archive(arrays, options)


def write_npy(stream: BinaryIO, cloud: PointCloud) -> list[str]:
    """Write an NPY file.

    Its columns have no names, so only a cloud that came from a table gets more than three.

    Args:
        stream: Destination.
        cloud: Cloud to write.

    Returns:
        Warnings about omitted data.
    """
    numeric, _ = select_numeric(cloud.attributes)
    source_columns = cloud.headers.get("table", {}).get("columns", [])
    names = [name for name in source_columns if name in numeric and name != "measured"]
    columns = [numeric[name].reshape(len(cloud), -1) for name in names]
    np.save(stream, np.column_stack([cloud.points, *columns]) if columns else cloud.points)
    omitted = [name for name in cloud.attributes if name not in names]
    return describe_omissions("NPY", omitted, cloud)


def write_npz(stream: BinaryIO, cloud: PointCloud) -> list[str]:
    """Write an NPZ file with the array ``points``, all attributes and the metadata.

    Args:
        stream: Destination.
        cloud: Cloud to write.

    Returns:
        No warnings, as nothing is omitted.
    """
    arrays = {
        "points": cloud.points,
        **convert_to_archive_arrays(cloud.attributes),
        **serialize_metadata(cloud),
    }
    # np.savez would confuse an attribute named "file" with its own parameter.
    with ZipFile(stream, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy_format.write_array(member, np.asarray(values), allow_pickle=False)
    return []


@contextmanager
def _convert_decoding_errors() -> Iterator[None]:
    """Convert what NumPy and zipfile raise for a corrupt header to ``ValueError``."""
    try:
        yield
    except (*NPY_HEADER_ERRORS, RuntimeError) as error:  # zipfile: encrypted or unsupported
        raise ValueError(f"has a corrupt or unsupported header: {error}") from error


def _open_member(archive: ZipFile, name: str) -> LazyArray:
    """Read only the header of an array in an NPZ file."""

    def load_array() -> np.ndarray:
        with archive.open(name) as member:
            return npy_format.read_array(member)

    with _convert_decoding_errors(), archive.open(name) as member:
        if npy_format.read_magic(member) == (1, 0):
            shape, _, dtype = npy_format.read_array_header_1_0(member)
        else:
            shape, _, dtype = npy_format.read_array_header_2_0(member)
    return LazyArray(shape, dtype, load_array)
