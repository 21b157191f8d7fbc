"""Read-only access to HDF5 files from any process."""

import os
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pointmend import io
from pointmend.errors import InputError

HDF5_ERRORS = (OSError, KeyError, RuntimeError)  # what h5py raises for a corrupt file


class HDF5Reader:
    """An HDF5 file that each process opens separately, so it works in forked and spawned workers.

    Args:
        path: The file. It is opened on first access.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._datasets: dict[tuple[int, str], h5py.Dataset] = {}  # by process id and name

    def open(self) -> h5py.File:
        """Open the file for reading, and return the new handle."""
        with io.wrap_read_errors(self.path, *HDF5_ERRORS):
            # Nothing writes to these files, and cluster file systems often lack HDF5's locks.
            return h5py.File(self.path, "r", locking=False)

    def __contains__(self, name: str) -> bool:
        return name in self.open()

    def __getitem__(self, name: str) -> h5py.Dataset:
        key = (os.getpid(), name)
        if key not in self._datasets:
            file = self.open()
            if name not in file:
                raise InputError(f"{self.path}: needs the key {name!r}, but has {', '.join(file)}")
            self._datasets[key] = file[name]
        return self._datasets[key]

    def read(self, name: str, rows: int | slice = slice(None)) -> np.ndarray:
        """Read rows of a dataset.

        Args:
            name: Key of the dataset.
            rows: Index or slice along its first axis.

        Returns:
            ``dataset[rows]``.

        Raises:
            InputError: If the key is missing or the data is corrupt.
        """
        try:
            return self[name][rows]
        except HDF5_ERRORS as error:
            raise InputError(f"{self.path}: {name} is corrupt; get the file again") from error

    def count_clouds(self, name: str) -> int:
        """Count the point clouds in a dataset.

        Args:
            name: Key of a dataset of shape ``(S, N, 3)``.

        Returns:
            ``S``.

        Raises:
            InputError: If the dataset has another shape.
        """
        shape = self[name].shape
        if len(shape) != 3 or shape[2] != 3:
            raise InputError(f"{self.path}: {name} must have shape (S, N, 3), got {shape}")
        return shape[0]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_datasets": {}}
