"""The validation samples of a training run: ``samples.png``, and the data of a report's viewer."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointmend import io
from pointmend.data import CompletionDataModule
from pointmend.data.batch import Batch, collate_samples
from pointmend.data.dataset import CompletionDataset
from pointmend.evaluation.pairing import complete_batch
from pointmend.geometry.resampling import subsample_evenly
from pointmend.networks import Completion, CompletionNetwork
from pointmend.utils.files import NPY_HEADER_ERRORS, atomic_path
from pointmend.utils.precision import disable_tf32
from pointmend.viz import draw_completions, save_figure
from pointmend.viz.stages import SCREEN_DPI

SAMPLES_FILE_NAME = "samples.npz"
_MAX_DRAWN_CATEGORIES = 8
_TYPICAL_SAMPLE_COUNT = 4
_WORST_SAMPLE_COUNT = 2


class ValidationSample(NamedTuple):
    """One stored validation sample.

    Attributes:
        name: ``<category>/<id>``.
        is_worst: Whether it is among those that the run scored worst.
        scan: The input, ``(L, 3)``.
        target: The complete cloud, ``(M, 3)``.
    """

    name: str
    is_worst: bool
    scan: np.ndarray
    target: np.ndarray


def save_samples(
    network: CompletionNetwork,
    data: CompletionDataModule,
    columns: dict[str, list],
    directory: Path,
) -> None:
    """Draw the first validation shape of each category, and store a few of them and the worst.

    Args:
        network: The trained network, in evaluation mode.
        data: The dataset.
        columns: The validation scores by column, including ``index`` and ``cd_l1``.
        directory: The run directory, which receives ``samples.png`` and ``samples.npz``.
    """
    dataset = data.dataset("val")
    shape_categories = [shape.category for shape in dataset.source.shapes]
    categories = dataset.categories[:_MAX_DRAWN_CATEGORIES]
    drawn_indices = [shape_categories.index(category) for category in categories]
    batch, completion, stage_targets = compute_stages(network, data, "val", drawn_indices)
    figure = draw_completions(
        batch.partial, completion, batch.complete, categories, **stage_targets
    )
    save_figure(figure, directory / "samples.png", SCREEN_DPI)

    worst_rows = np.argsort(columns["cd_l1"])[::-1][:_WORST_SAMPLE_COUNT]
    worst_indices = [columns["index"][row] for row in worst_rows]
    typical_indices = subsample_evenly(drawn_indices, _TYPICAL_SAMPLE_COUNT)
    indices = list(dict.fromkeys([*typical_indices, *worst_indices]))
    _save_sample_arrays(dataset, indices, worst_indices, directory / SAMPLES_FILE_NAME)


def compute_stages(
    network: CompletionNetwork, data: CompletionDataModule, split: str, indices: list[int]
) -> tuple[Batch, Completion, dict[str, Tensor]]:
    """Complete some samples, with all intermediate clouds.

    Args:
        network: The network, in evaluation mode.
        data: The dataset.
        split: Name of the split.
        indices: The B samples.

    Returns:
        The batch, the network's result on the CPU, and the target, ``(B, K, 3)``, of each stage
        that has its own.
    """
    dataset = data.dataset(split)
    batch = collate_samples([dataset[index] for index in indices])
    device = next(network.parameters(), batch.partial).device
    with torch.inference_mode(), disable_tf32(device):
        output = complete_batch(network, batch)
    stages = {name: points.cpu() for name, points in output.stages.items()}
    completion = replace(output, points=output.points.cpu(), stages=stages)
    dataset_labelers = data.labellers()  # these take precedence over the network's
    stage_targets = {
        name: dataset_labelers.get(name, network_labeler)(batch.complete)
        for name, network_labeler in completion.labellers.items()
        if batch.complete.shape[1]
    }
    return batch, completion, stage_targets


def _save_sample_arrays(
    dataset: CompletionDataset, indices: list[int], worst_indices: list[int], path: Path
) -> None:
    """Store the scans and targets of the samples ``indices``."""
    shapes = [dataset.source.shapes[index] for index in indices]
    arrays: dict[str, Any] = {
        "names": [f"{shape.category}/{shape.id}" for shape in shapes],
        "worst": np.isin(indices, worst_indices),
    }
    for position, index in enumerate(indices):
        sample = dataset[index]
        arrays[f"scan {position}"] = sample.scan
        arrays[f"target {position}"] = sample.complete
    with atomic_path(path) as temporary_path, temporary_path.open("wb") as stream:
        np.savez(stream, **arrays)


def load_samples(directory: Path) -> list[ValidationSample]:
    """Load the samples that ``save_samples`` stored.

    Args:
        directory: The run directory.

    Returns:
        The typical samples, and then the worst ones.

    Raises:
        InputError: If the file is missing or corrupt.
    """
    path = directory / SAMPLES_FILE_NAME
    samples = []
    with (
        io.wrap_read_errors(path, KeyError, *NPY_HEADER_ERRORS),
        path.open("rb") as stream,
        np.load(stream) as arrays,
    ):
        entries = zip(arrays["names"], arrays["worst"], strict=True)
        for position, (name, is_worst) in enumerate(entries):
            scan = arrays[f"scan {position}"]
            target = arrays[f"target {position}"]
            samples.append(ValidationSample(str(name), bool(is_worst), scan, target))
    return samples
