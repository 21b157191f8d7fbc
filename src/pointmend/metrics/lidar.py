"""Scores for completed lidar scans of cars, which have no complete shape to compare with."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pointmend import ops
from pointmend.geometry.icp import register_icp
from pointmend.geometry.retrieval import ChamferIndex
from pointmend.metrics.protocols import CloudReader
from pointmend.structures.box import Box

# metrics.json stores these texts under "convention".
LIDAR_SCORE_DEFINITIONS = {
    "fidelity": "mean distance from the scan to the output; box length 1",
    "mmd": "least CD-L1 from the output to a reference car; box length 1",
    "consistency": "CD-L1 between a car's outputs in consecutive frames, averaged by car",
    "rotation_error": "ICP between a car's consecutive frames against its boxes; degrees",
    "translation_error": "the same; metres",
}
POINTR_SCORE_DEFINITIONS = {
    "fidelity": "mean squared distance from the input to the output; box length 1",
    "mmd": "least CD-L2 from the output to a reference car; box length 1",
    "consistency": "CD-L2 between a car index's outputs in consecutive frames, averaged by index",
}
_POINTR_SCORE_SCALE = 1000  # in printed tables

_Norm = Literal["l1", "l2"]
_FramePair = tuple[int, int]  # sample indices of one car in two consecutive frames


class LidarCars(NamedTuple):
    """Scans of cars with their completions. A sample is one car in one frame.

    Attributes:
        scan: Maps a sample index to its scan, ``(L, 3)``, in the lidar's frame, in meters.
        completed: Maps a sample index to its completion, ``(M, 3)``, in the same frame.
        boxes: The bounding box of each sample.
        tracklets: The sample indices of each car, in time order.
    """

    scan: CloudReader
    completed: CloudReader
    boxes: Sequence[Box]
    tracklets: Sequence[Sequence[int]]


def score_cars(cars: LidarCars, references: ChamferIndex | None = None) -> dict[str, Any]:
    """Compute the scores of ``LIDAR_SCORE_DEFINITIONS``.

    Args:
        cars: The scans and their completions.
        references: Complete reference cars for ``mmd``, in the frame of a box.

    Returns:
        The scores, the registration errors of the unchanged scans under ``scan_alone``, and columns
        under ``per_sample``. A score is None if it lacks references or tracklets.
    """
    pairs_by_car = [list(pairwise(tracklet)) for tracklet in cars.tracklets if len(tracklet) > 1]
    frame_pairs = [pair for pairs in pairs_by_car for pair in pairs]
    return {
        **_score_distances(cars, pairs_by_car, references, "l1"),
        **_score_registration(cars.completed, cars.boxes, frame_pairs),
        "scan_alone": _score_registration(cars.scan, cars.boxes, frame_pairs),
        "convention": {"name": "KITTI", "average": "samples", **LIDAR_SCORE_DEFINITIONS},
    }


def _score_distances(
    cars: LidarCars,
    pair_groups: Sequence[Sequence[_FramePair]],
    references: ChamferIndex | None,
    norm: _Norm,
) -> dict[str, Any]:
    """Compute fidelity, MMD and consistency, which is the mean of each group's mean."""
    sample_indices = range(len(cars.boxes))
    fidelities = [
        _compute_fidelity(cars, index, norm) for index in _show_progress(sample_indices, "Fidelity")
    ]
    columns = {"fidelity": fidelities}
    if references is not None:
        completions = (
            _read_in_box_frame(cars.completed, cars.boxes, index)[0]
            for index in _show_progress(sample_indices, "MMD")
        )
        columns["mmd"] = [distance for _, distance in references.nearest(completions)]
    consistencies = [
        _compute_consistency(cars, pairs, norm)
        for pairs in _show_progress(pair_groups, "Consistency")
    ]
    return {
        "fidelity": _average_values(fidelities),
        "mmd": _average_values(columns.get("mmd", ())),
        "consistency": _average_values(consistencies),
        "reference_cars": 0 if references is None else len(references),
        "frame_pairs": sum(map(len, pair_groups)),
        "per_sample": columns,
    }


def compute_registration_errors(
    source: np.ndarray, target: np.ndarray, source_box: Box, target_box: Box
) -> tuple[float, float]:
    """Compare the motion that ICP finds between two clouds with the motion of their boxes.

    Args:
        source: The car in the earlier frame, ``(N, 3)``.
        target: The car in the later frame, ``(M, 3)``.
        source_box: Its box in the earlier frame.
        target_box: Its box in the later frame.

    Returns:
        The rotation error in degrees, and the translation error in the units of the points.
    """
    rotation, translation = register_icp(source, target)
    true_rotation = target_box.rotation @ source_box.rotation.T
    true_translation = target_box.centre - true_rotation @ source_box.centre
    cosine = np.clip((np.trace(rotation @ true_rotation.T) - 1) / 2, -1, 1)
    rotation_error = np.degrees(np.arccos(cosine))
    translation_error = np.linalg.norm(translation - true_translation)
    return float(rotation_error), float(translation_error)


@dataclass
class KittiProtocol:
    """``score_cars`` as a ``BenchmarkProtocol``.

    Attributes:
        scan: Maps a sample index to its scan, ``(L, 3)``, in the lidar's frame.
        boxes: The bounding box of each sample.
        tracklets: The sample indices of each car, in time order.
        references: Loads the reference cars, or returns None if there are none.
    """

    scan: CloudReader
    boxes: Sequence[Box]
    tracklets: Sequence[Sequence[int]]
    references: Callable[[], ChamferIndex | None]

    def score(self, predictions: CloudReader, folder: Path) -> dict[str, Any]:
        cars = LidarCars(self.scan, predictions, self.boxes, self.tracklets)
        return score_cars(cars, self.references())


@dataclass
class PoinTrKittiProtocol:
    """The ``BenchmarkProtocol`` that computes the scores of ``POINTR_SCORE_DEFINITIONS``.

    Attributes:
        scan: Maps a sample index to the points that the network got, ``(L, 3)``, in the lidar's
            frame.
        boxes: The bounding box of each sample.
        pair_groups: For each car index, the pairs of its samples in consecutive frames.
        references: Loads a CD-L2 index of the reference cars, or returns None if there are none.
    """

    scan: CloudReader
    boxes: Sequence[Box]
    pair_groups: Sequence[Sequence[_FramePair]]
    references: Callable[[], ChamferIndex | None]

    def score(self, predictions: CloudReader, folder: Path) -> dict[str, Any]:
        cars = LidarCars(self.scan, predictions, self.boxes, tracklets=())
        convention = {
            "name": "KITTI (PoinTr)",
            "average": "samples",
            "score_scale": _POINTR_SCORE_SCALE,
            **POINTR_SCORE_DEFINITIONS,
        }
        scores = _score_distances(cars, self.pair_groups, self.references(), "l2")
        return scores | {"scan_alone": {}, "convention": convention}


def _read_in_box_frame(read_cloud: CloudReader, boxes: Sequence[Box], sample_index: int) -> Tensor:
    """Return a cloud, ``(1, N, 3)``, in the frame where its box has length 1."""
    return torch.from_numpy(boxes[sample_index].enter(read_cloud(sample_index))).float()[None]


def _compute_fidelity(cars: LidarCars, sample_index: int, norm: _Norm) -> float:
    """Return the mean distance, squared for ``"l2"``, from a scan to its completion."""
    scan = _read_in_box_frame(cars.scan, cars.boxes, sample_index)
    completed = _read_in_box_frame(cars.completed, cars.boxes, sample_index)
    distances, _ = ops.nearest(scan, completed)
    return (distances.square() if norm == "l2" else distances).mean().item()


def _compute_consistency(cars: LidarCars, frame_pairs: Sequence[_FramePair], norm: _Norm) -> float:
    """Return the mean Chamfer distance between one car's completions in consecutive frames."""
    distances = []
    for earlier_index, later_index in frame_pairs:
        earlier = _read_in_box_frame(cars.completed, cars.boxes, earlier_index)
        later = _read_in_box_frame(cars.completed, cars.boxes, later_index)
        distances.append(ops.chamfer(earlier, later, norm).item())
    return fmean(distances)


def _score_registration(
    read_cloud: CloudReader, boxes: Sequence[Box], frame_pairs: Sequence[_FramePair]
) -> dict[str, float | None]:
    """Return the mean ``rotation_error`` and ``translation_error`` over ``frame_pairs``."""
    errors = [
        compute_registration_errors(
            read_cloud(earlier), read_cloud(later), boxes[earlier], boxes[later]
        )
        for earlier, later in _show_progress(frame_pairs, "Registration")
    ]
    return {
        "rotation_error": _average_values([rotation for rotation, _ in errors]),
        "translation_error": _average_values([translation for _, translation in errors]),
    }


def _average_values(values: Sequence[float]) -> float | None:
    """Return the mean, or None if there are no values."""
    return fmean(values) if values else None


def _show_progress[Item](items: Iterable[Item], label: str) -> Iterable[Item]:
    """Wrap ``items`` in a progress bar that appears only on a terminal."""
    return tqdm(items, label, leave=False, disable=None)
