"""HDF5 files with one cloud."""

from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from pointmend.io.columns import ReadOptions
from pointmend.io.formats.arrays import LazyArray, convert_to_archive_arrays, read_archive
from pointmend.io.metadata import (
    METADATA_KEYS,
    apply_metadata,
    describe_omissions,
    serialize_metadata,
)
from pointmend.structures import PointCloud
from pointmend.utils.files import open_hdf5_writer


def read_hdf5(path: Path, options: ReadOptions) -> PointCloud:
    """Read an HDF5 file, with datasets in any group.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        See ``read_archive``. The attributes of the root group may hold the metadata.
    """
    with h5py.File(path, "r", locking=False) as file:
        try:
            names: list[str] = []
            file.visit(names.append)
            nodes = {name: file[name] for name in names}
            arrays = {
                name: _wrap_dataset(node)
                for name, node in nodes.items()
                if isinstance(node, h5py.Dataset)
            }
            keys = METADATA_KEYS if options.with_attributes else ()
            metadata = {key: file.attrs[key] for key in keys if key in file.attrs}
        except (KeyError, RuntimeError, TypeError) as error:  # h5py's types for HDF5's errors
            raise ValueError(f"is corrupt: {error}") from error
        cloud = read_archive(arrays, options)
    apply_metadata(cloud, {key: text for key, text in metadata.items() if isinstance(text, str)})
    return cloud


def write_hdf5(stream: BinaryIO, cloud: PointCloud) -> list[str]:
    """Write an HDF5 file with the dataset ``data``, the attributes and the metadata.

    Args:
        stream: Destination.
        cloud: Cloud to write.

    Returns:
        A warning if it has dates or durations, for which HDF5 has no type.
    """
    omitted = []
    with open_hdf5_writer(stream) as (file, _):
        file["data"] = cloud.points
        for name, values in convert_to_archive_arrays(cloud.attributes).items():
            if values.dtype.kind in "mM":
                omitted.append(name)
            else:
                file[name] = np.char.encode(values) if values.dtype.kind == "U" else values
        file.attrs.update(serialize_metadata(cloud))
    return describe_omissions("HDF5", omitted)


def _wrap_dataset(dataset: h5py.Dataset) -> LazyArray:
    """Wrap a dataset without reading it. Strings are decoded as UTF-8."""
    shape = dataset.shape or ()
    is_written = _is_written(dataset)
    if h5py.check_string_dtype(dataset.dtype):
        strings = dataset.asstr("utf-8", "replace")
        return LazyArray(shape, np.dtype(str), lambda: np.array(strings[()], str), is_written)
    return LazyArray(shape, dataset.dtype, lambda: np.asarray(dataset[()]), is_written)


def _is_written(dataset: h5py.Dataset) -> bool:
    """Check that storage exists for a whole dataset. HDF5 returns a fill value where none does."""
    if not dataset.size:
        return True
    if dataset.is_virtual:
        directory = Path(dataset.file.filename).parent
        sources = dataset.virtual_sources()
        return bool(sources) and all((directory / source.file_name).exists() for source in sources)
    if dataset.chunks is None:
        return dataset.id.get_storage_size() > 0
    chunk_counts = np.ceil(np.divide(dataset.shape, dataset.chunks))
    return bool(dataset.id.get_num_chunks() >= chunk_counts.prod())
