"""Scoring protocols of benchmarks whose test split has no targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, Protocol
from zipfile import ZipFile

import h5py
import numpy as np
import torch

from pointmend import ops
from pointmend.errors import InputError
from pointmend.utils.files import atomic_path

# Maps a sample index to a cloud, (M, 3), in the frame of the dataset's files.
CloudReader = Callable[[int], np.ndarray]


class BenchmarkProtocol(Protocol):
    """The way in which a benchmark scores a split without targets."""

    def score(self, predictions: CloudReader, folder: Path) -> dict[str, Any]:
        """Score all predictions of the split.

        Args:
            predictions: Maps a sample index to its prediction, ``(M, 3)``, in the frame of the
                dataset's files.
            folder: The output directory, in which the protocol may write files.

        Returns:
            Entries for ``metrics.json``. An optional entry ``per_sample`` has columns for
            ``per_sample.csv``.
        """


@dataclass
class Completion3DSubmission:
    """A ``BenchmarkProtocol`` that writes ``submission.zip``, which the benchmark's server scores.

    Attributes:
        shape_ids: The id of each sample.
        point_count: Each prediction is reduced to this size by farthest point sampling.
    """

    shape_ids: Sequence[str]
    point_count: int = 2048

    def score(self, predictions: CloudReader, folder: Path) -> dict[str, Any]:
        path = folder / "submission.zip"
        with atomic_path(path) as temporary_path, ZipFile(temporary_path, "w") as archive:
            for sample_index, shape_id in enumerate(self.shape_ids):
                contents = self._encode_cloud(predictions(sample_index))
                archive.writestr(f"all/{shape_id}.h5", contents)
        return {"submission": path.name}

    def _encode_cloud(self, points: np.ndarray) -> bytes:
        """Return an HDF5 file with ``point_count`` of the ``points``, ``(M, 3)``."""
        if len(points) < self.point_count:
            raise InputError(f"a submission needs {self.point_count} points, not {len(points)}")
        cloud = torch.from_numpy(points)
        indices = ops.farthest_point_sample(cloud[None], self.point_count)[0].sort().values
        buffer = BytesIO()
        with h5py.File(buffer, "w") as file:
            file["data"] = cloud[indices].numpy()
        return buffer.getvalue()
