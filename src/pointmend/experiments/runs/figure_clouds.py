"""The clouds that an evaluation stores, so that a report's figure needs neither data nor model."""

import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointmend import io
from pointmend.data import CompletionDataModule
from pointmend.data.dataset import CompletionDataset
from pointmend.errors import InputError
from pointmend.evaluation.pairing import Pairing, PredictionSource
from pointmend.evaluation.results import format_sample_name, read_per_sample
from pointmend.experiments.runs.directory import FIGURE_CLOUDS_FILE_NAME
from pointmend.geometry.resampling import subsample_evenly
from pointmend.utils.files import NPY_HEADER_ERRORS, atomic_path

_MAX_CATEGORY_COUNT = 8
_MIN_SAMPLE_COUNT = 5
_MAX_POINT_COUNT = 16384
_MAX_CANDIDATE_COUNT = 64  # scans that are loaded to rank a split without targets
_MAX_COORDINATE = 1e4  # within the range of float16


class FigureClouds(NamedTuple):
    """The clouds of one sample, each ``(N, 3)``, in the canonical frame.

    Attributes:
        scan: The input.
        output: The prediction.
        target: The complete cloud, which is empty in a split without targets.
    """

    scan: np.ndarray
    output: np.ndarray
    target: np.ndarray


def compute_figure_clouds(
    method: PredictionSource, dataset: CompletionDataset, pairing: Pairing, names: Iterable[str]
) -> dict[str, FigureClouds]:
    """Predict some samples of a split.

    Args:
        method: A network, or files of predictions.
        dataset: The split.
        pairing: How predictions and targets are resampled for scoring.
        names: The samples, as ``<category>/<id>``.

    Returns:
        The clouds by name, each subsampled to at most 16,384 points.

    Raises:
        InputError: If the split has no sample of one of the names.
    """
    shapes = dataset.source.shapes
    index_by_name = {format_sample_name(shape): index for index, shape in enumerate(shapes)}
    clouds_by_name = {}
    for name in names:
        if name not in index_by_name:
            raise InputError(f"the split has no sample {name!r}")
        output, batch = pairing.build_sample_pair(method, dataset, index_by_name[name])
        clouds = (batch.scan[0].numpy(), output[0].numpy(), batch.complete[0].numpy())
        clouds_by_name[name] = FigureClouds(
            *(subsample_evenly(cloud, _MAX_POINT_COUNT) for cloud in clouds)
        )
    return clouds_by_name


def select_typical_samples(difficulties: dict[str, float]) -> list[str]:
    """Select the median sample of each category, or several quantiles if there are few categories.

    Args:
        difficulties: A sort key for each sample, by ``<category>/<id>``.

    Returns:
        Names from up to eight evenly spaced categories; at least five if there are enough.
    """
    names_by_category = defaultdict(list)
    for name in sorted(difficulties, key=lambda name: (difficulties[name], name)):
        names_by_category[name.partition("/")[0]].append(name)
    categories = sorted(names_by_category)
    category_count = min(len(categories), _MAX_CATEGORY_COUNT)
    quantile_count = math.ceil(_MIN_SAMPLE_COUNT / category_count)
    selected = []
    for category_index in np.linspace(0, len(categories) - 1, category_count).round().astype(int):
        names = names_by_category[categories[category_index]]
        # The middle of each of quantile_count equal parts.
        selected += [
            names[(2 * part + 1) * len(names) // (2 * quantile_count)]
            for part in range(quantile_count)
        ]
    return list(dict.fromkeys(selected))


def get_scan_errors(samples: list[dict[str, str]]) -> dict[str, float]:
    """Return the Chamfer distance of each unchanged scan, which does not depend on the method.

    Args:
        samples: The rows of ``per_sample.csv``.

    Returns:
        CD-L1 by ``<category>/<id>``. Empty for a split without targets.
    """
    return {
        f"{sample['category']}/{sample['id']}": float(sample["scan_cd_l1"])
        for sample in samples
        if "scan_cd_l1" in sample
    }


def save_figure_clouds(
    method: PredictionSource,
    data: CompletionDataModule,
    split: str,
    pairing: Pairing,
    directory: Path,
) -> None:
    """Store the clouds of an evaluation's typical samples, as float16.

    Samples are ranked by the error of their scans or, without targets, by the scans' sizes.

    Args:
        method: A network, or files of predictions.
        data: The dataset.
        split: The split that was scored.
        pairing: How predictions and targets were resampled for scoring.
        directory: The run directory, which must hold ``per_sample.csv``.
    """
    dataset = data.dataset(split)
    difficulties = get_scan_errors(read_per_sample(directory))
    if not difficulties:
        for index in subsample_evenly(range(len(dataset)), _MAX_CANDIDATE_COUNT):
            name = format_sample_name(dataset.source.shapes[index])
            difficulties[name] = -len(dataset[index].scan)
    names = select_typical_samples(difficulties)
    arrays: dict[str, Any] = {"names": names}
    for index, clouds in enumerate(compute_figure_clouds(method, dataset, pairing, names).values()):
        for field, cloud in clouds._asdict().items():
            clipped = cloud.clip(-_MAX_COORDINATE, _MAX_COORDINATE)
            arrays[f"{field} {index}"] = clipped.astype(np.float16)
    path = directory / FIGURE_CLOUDS_FILE_NAME
    with atomic_path(path) as temporary_path, temporary_path.open("wb") as stream:
        np.savez(stream, **arrays)


def load_figure_clouds(directory: Path) -> dict[str, FigureClouds]:
    """Load the clouds that ``save_figure_clouds`` stored.

    Args:
        directory: The run directory.

    Returns:
        The float32 clouds by ``<category>/<id>``.

    Raises:
        InputError: If the file is missing or corrupt.
    """
    path = directory / FIGURE_CLOUDS_FILE_NAME
    clouds_by_name = {}
    with (
        io.wrap_read_errors(path, KeyError, *NPY_HEADER_ERRORS),
        path.open("rb") as stream,
        np.load(stream) as arrays,
    ):
        for index, name in enumerate(arrays["names"]):
            clouds = (arrays[f"{field} {index}"] for field in FigureClouds._fields)
            clouds_by_name[str(name)] = FigureClouds(*(c.astype(np.float32) for c in clouds))
    return clouds_by_name
