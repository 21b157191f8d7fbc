"""A directory of clouds that other code predicted."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np

from pointmend import io
from pointmend.data import Shape
from pointmend.data.dataset import CompletionDataset
from pointmend.errors import InputError, check_choice
from pointmend.evaluation.path_matching import (
    SampleMatcher,
    iterate_prediction_paths,
    prefer_output_paths,
)
from pointmend.geometry.neighbors import find_nearest
from pointmend.geometry.resampling import subsample_evenly
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.structures import Mesh

_FRAME_CHECK_SAMPLES = 5
_FRAME_CHECK_POINTS = 2048
_MAX_SCAN_DISTANCE = 1.0  # in the canonical frame, where a shape has a size of about 1
_DEFAULT_MESH_POINTS = 16384  # for a split without targets
_MAX_LISTED_NAMES = 5


class PredictionFiles:
    """The prediction of each sample that has a file in a directory.

    The files may be in the frame of the dataset's files or in the canonical frame.

    Args:
        directory: Searched recursively. docs/training.md lists the supported layouts.
        dataset: The split that the files predict.
        allow_missing: Accept a directory that has no file for some samples.

    Attributes:
        paths: The file of each sample, by ascending sample index.
        missing_names: ``category/id`` of each sample without a file.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        dataset: CompletionDataset,
        allow_missing: bool = False,
    ) -> None:
        check_choice("allow_missing", allow_missing, (False, True))
        self.directory = Path(directory).expanduser()
        self.dataset = dataset
        if not self.directory.exists():
            raise InputError(f"predictions: {self.directory}: no such directory")
        if not self.directory.is_dir():
            raise InputError(
                f"predictions: {self.directory}: is a file; name a directory of clouds"
            )
        shapes = list(dataset.source.shapes)
        self.paths = self._match_files(shapes)
        self.missing_names = [
            _format_name(shape) for index, shape in enumerate(shapes) if index not in self.paths
        ]
        if self.missing_names and not dataset.source.has_targets:
            raise InputError(
                f"{self.describe_missing_samples()}; this benchmark scores all or none"
            )
        if self.missing_names and not allow_missing:
            raise InputError(
                f"{self.describe_missing_samples()}; to score a subset, add allow_missing=true or "
                "data.categories="
            )
        self._is_in_dataset_frame = self._detect_dataset_frame()

    def read_points(self, sample_index: int, point_count: int | None = None) -> np.ndarray:
        """Read the prediction of one sample.

        Args:
            sample_index: A key of ``paths``.
            point_count: The minimum size of a cloud, and the size to which a mesh is sampled. With
                None, a mesh is sampled to the size of its target.

        Returns:
            Points in the canonical frame, ``(M, 3)``, as float32.
        """
        points = self._read_file(sample_index, point_count)
        if point_count and len(points) < point_count:
            raise InputError(
                f"{self.paths[sample_index]}: has {len(points)} points, not points={point_count}"
            )
        if self._is_in_dataset_frame:
            points = self._to_canonical_frame(sample_index, points)
        return np.ascontiguousarray(points, np.float32)

    def describe_missing_samples(self) -> str:
        """Describe the samples without a file.

        Returns:
            One line with their count and the first few names.
        """
        missing_count = len(self.missing_names)
        total_count = missing_count + len(self.paths)
        names = ", ".join(self.missing_names[:_MAX_LISTED_NAMES])
        if missing_count > _MAX_LISTED_NAMES:
            names += f" and {missing_count - _MAX_LISTED_NAMES} more"
        return f"{self.directory}: {missing_count} of {total_count} samples are missing: {names}"

    def _match_files(self, shapes: list[Shape]) -> dict[int, Path]:
        """Return one path for each sample that has a file, by ascending sample index."""
        matcher = SampleMatcher(shapes)
        paths = list(iterate_prediction_paths(self.directory))
        candidates_by_index = defaultdict(list)
        for path in paths:
            match matcher.find_samples(path):
                case [sample_index]:
                    candidates_by_index[sample_index].append(path)
                case [first_index, second_index, *_]:
                    raise InputError(
                        f"{self.directory / path}: may be {_format_name(shapes[first_index])} or "
                        f"{_format_name(shapes[second_index])}; put it in a directory named after "
                        "its category"
                    )
        if not candidates_by_index:
            contents = f"it has files such as {paths[0]}" if paths else "it has no point files"
            raise InputError(
                f"predictions: {self.directory}: nothing in it is named after a sample of this "
                f"split, such as {_format_name(shapes[0])}.ply; {contents}"
            )
        return {
            index: self._select_path(shapes[index], candidates)
            for index, candidates in sorted(candidates_by_index.items())
        }

    def _select_path(self, shape: Shape, candidates: list[Path]) -> Path:
        """Return the only output among the files of a sample, or raise ``InputError``."""
        outputs = prefer_output_paths(candidates)
        if len(outputs) > 1:
            raise InputError(
                f"predictions: {self.directory}: {outputs[0]} and {outputs[1]} are both for "
                f"{_format_name(shape)}; name a directory that has one cloud for each sample"
            )
        return self.directory / outputs[0]

    def _read_file(self, sample_index: int, point_count: int | None) -> np.ndarray:
        """Return a file's cloud, or a sample of its mesh, ``(M, 3)``, in the file's frame."""
        path = self.paths[sample_index]
        if path.suffix.lower() in io.MESH_FORMATS:
            vertices, faces = io.read_mesh(path, with_attributes=False)
            if len(faces):  # the vertices need not cover the surface evenly
                target_size = point_count or len(self.dataset.source.complete(sample_index))
                center = vertices.mean(0)
                mesh = Mesh(vertices - center, faces)
                rng = np.random.default_rng(0)
                with io.wrap_read_errors(path):
                    return sample_surface(mesh, target_size or _DEFAULT_MESH_POINTS, rng) + center
        return io.read_points(path)

    def _to_canonical_frame(self, sample_index: int, points: np.ndarray) -> np.ndarray:
        """Apply the inverse of ``dataset.restore``, which is affine, to ``points``, ``(M, 3)``."""
        origin_and_axes = np.eye(4, 3, -1)
        origin, *axes = self.dataset.restore(sample_index, origin_and_axes).astype(float)
        return (points - origin) @ np.linalg.inv(np.array(axes) - origin)

    def _detect_dataset_frame(self) -> bool:
        """Return whether the files are in the dataset's frame, as opposed to the canonical one."""
        distances = []
        for sample_index in subsample_evenly(list(self.paths), _FRAME_CHECK_SAMPLES):
            scan = self.dataset[sample_index].scan
            cloud = subsample_evenly(self._read_file(sample_index, None), _FRAME_CHECK_POINTS)
            hypotheses = (self._to_canonical_frame(sample_index, cloud), cloud)
            distances.append([np.median(find_nearest(points, scan)[0]) for points in hypotheses])
        dataset_frame_distance, canonical_frame_distance = np.median(distances, axis=0)
        if not min(dataset_frame_distance, canonical_frame_distance) <= _MAX_SCAN_DISTANCE:
            raise InputError(
                f"predictions: {self.directory}: its clouds lie far from their scans; "
                "save them in the frame and units of the dataset's files"
            )
        # If the two frames overlap, choosing the closer one would favor a poor method.
        frame_offset = np.abs(self._to_canonical_frame(sample_index, scan) - scan).max()
        frames_overlap = frame_offset < _MAX_SCAN_DISTANCE
        return bool(frames_overlap or dataset_frame_distance <= canonical_frame_distance)


def _format_name(shape: Shape) -> str:
    return f"{shape.category}/{shape.id}"
