"""Selection of the clouds that an evaluation compares: the output or a stage, and their sizes."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from pointmend.data import Batch
from pointmend.data.batch import collate_samples
from pointmend.data.conditions import prepare_batch
from pointmend.data.dataset import CompletionDataset
from pointmend.errors import InputError, MissingDataError, check_integer
from pointmend.evaluation.prediction_files import PredictionFiles
from pointmend.evaluation.seeding import call_reproducibly, predict_reproducibly
from pointmend.geometry.resampling import resample_points
from pointmend.inference.prediction import collect_points
from pointmend.metrics.scores import remove_padding, select_fixed_subset
from pointmend.networks.base import (
    Completion,
    CompletionNetwork,
    Labeller,
    as_completion,
    as_network,
)
from pointmend.utils.precision import disable_tf32

PredictionSource = nn.Module | PredictionFiles


class Pair(NamedTuple):
    """Predictions with their targets."""

    points: Tensor  # (B, M, 3)
    batch: Batch  # its ``complete`` holds the targets for ``points``


def complete_batch(network: CompletionNetwork, batch: Batch) -> Completion:
    """Run a network's ``forward`` on a batch, with its conditions.

    Args:
        network: The network to run.
        batch: Scans, ``(B, N, 3)``, and the network's other inputs, on any device.

    Returns:
        The output with its stages, on the network's device.
    """
    batch = prepare_batch(batch, network)
    return as_completion(network(batch.partial, **network.select_conditions(batch)))


def predict_batch(network: CompletionNetwork, batch: Batch, n_points: int | None) -> Tensor:
    """Predict a given number of points with any network, as ``inference.fill`` does.

    A larger output is subsampled. For more points, the network runs again on new resamplings of
    the scans. One with further per-point inputs runs again on the same input, as ``batch.scan``
    has only coordinates.

    Args:
        network: The network to run.
        batch: Scans, ``(B, N, 3)``, and the network's other inputs.
        n_points: Output size. None is the network's default.

    Returns:
        The completed points, ``(B, n_points, 3)``.
    """
    conditions = network.select_conditions(batch)

    def predict(inputs: Tensor) -> Tensor:
        return network.predict(inputs, n_points, **conditions)

    if n_points is None:
        return network.predict(batch.partial, **conditions)

    def iterate_predictions() -> Iterator[Tensor]:
        yield predict(batch.partial)
        _, input_points, channel_count = batch.partial.shape
        has_point_conditions = any(
            isinstance(value, Tensor) and value.shape[1:2] == (input_points,)
            for value in conditions.values()
        )
        if channel_count > 3 or has_point_conditions:
            yield from map(predict, itertools.repeat(batch.partial))
        padded_scans = batch.scan.float().cpu()
        scans = [scan.numpy() for scan in remove_padding(padded_scans, batch.scan_lengths)]
        for seed in itertools.count():
            resampled = [
                resample_points(scan, input_points, np.random.default_rng(seed), network.padding)
                for scan in scans
            ]
            yield predict(torch.from_numpy(np.stack(resampled)).to(batch.partial))

    return collect_points(iterate_predictions(), n_points)


@dataclass
class Pairing:
    """Builds the pairs of predictions and targets that an evaluation scores.

    Attributes:
        n_points: Output size. None is the source's default.
        target_points: Targets are reduced to a fixed random subset of this size. None keeps all.
        stage: Name of the stage to score instead of the output.
        labellers: The dataset's functions for stage targets, which replace the network's.
    """

    n_points: int | None = None
    target_points: int | None = None
    stage: str | None = None
    labellers: Mapping[str, Labeller] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.n_points is not None:
            check_integer("points", self.n_points)
        if self.target_points is not None:
            check_integer("target_points", self.target_points)
        if self.stage is not None and self.n_points is not None:
            raise InputError(
                f"points={self.n_points} sets the size of the output, so it does not apply to a "
                f"stage, got stage={self.stage}"
            )

    def check_applicable(
        self,
        source: PredictionSource,
        dataset: CompletionDataset,
        completion_count: int | None = None,
    ) -> None:
        """Raise the ``InputError`` that the first batch would, before anything is written.

        Args:
            source: A network or prediction files.
            dataset: The split to score.
            completion_count: As for ``build_pair``.
        """
        if completion_count and (self.stage or isinstance(source, PredictionFiles)):
            raise InputError(
                f"completions={completion_count} scores a network's output, so it applies to "
                "neither stage= nor predictions="
            )
        if isinstance(source, nn.Module):
            _check_inputs(as_network(source), dataset)
        if self.stage is None and self.target_points is None:
            return
        if not dataset.source.has_targets:
            raise InputError("this split has no targets, so stage and target_points do not apply")
        if self.stage is None:
            self._build_target(torch.from_numpy(dataset.source.complete(0)), None)
        elif isinstance(source, PredictionFiles):
            raise InputError(f"stage={self.stage}: files of predictions have no stages")
        else:
            self.build_sample_pair(source, dataset, 0)

    def build_pair(
        self, source: PredictionSource, batch: Batch, completion_count: int | None = None
    ) -> Pair:
        """Predict a batch with TF32 off, and build its targets.

        Args:
            source: A network or prediction files.
            batch: The samples. For files it must have size 1, as their sizes may differ.
            completion_count: The number K of a network's outputs for each sample.

        Returns:
            The points to score, ``(B, M, 3)`` or ``(B, K, M, 3)``, and ``batch`` with the targets
            for them.
        """
        with disable_tf32(batch.partial.device):
            points, labeler = self._predict_points(source, batch, completion_count)
            if labeler is None and self.target_points is None:
                return Pair(points, batch)
            complete_clouds = remove_padding(batch.complete, batch.complete_lengths)
            targets = [self._build_target(cloud, labeler) for cloud in complete_clouds]
        lengths = batch.complete_lengths.new_tensor([len(target) for target in targets])
        complete = pad_sequence(targets, batch_first=True)
        batch = batch._replace(complete=complete, complete_lengths=lengths, padded=True)
        return Pair(points, batch)

    @torch.no_grad()
    def build_sample_pair(
        self, source: PredictionSource, dataset: CompletionDataset, sample_index: int
    ) -> Pair:
        """Build the pair of one sample, and leave a network's mode and the RNG state unchanged.

        Args:
            source: A network or prediction files.
            dataset: The split.
            sample_index: Index into ``dataset``.

        Returns:
            The points to score, ``(1, M, 3)``, on the CPU and without padding, and their batch.
        """
        batch = collate_samples([dataset[sample_index]])
        if isinstance(source, PredictionFiles):
            return self.build_pair(source, batch)
        batch = prepare_batch(batch, as_network(source))
        with _use_eval_mode(source), torch.random.fork_rng(devices=[]):
            points, paired_batch = self.build_pair(source, batch)
        lengths = self.get_predicted_lengths(source, batch)
        if lengths is not None:
            points = points[:, : int(lengths)]
        return Pair(points.float().cpu(), paired_batch)

    def get_predicted_lengths(self, source: PredictionSource, batch: Batch) -> Tensor | None:
        """Return how many points of each prediction are scored.

        Args:
            source: A network or prediction files.
            batch: The samples.

        Returns:
            The point counts, ``(B,)``, or None if no prediction is padded.
        """
        if isinstance(source, PredictionFiles) or self.n_points or self.stage:
            return None
        return as_network(source).predicted_lengths(batch.partial)

    def _predict_points(
        self, source: PredictionSource, batch: Batch, completion_count: int | None
    ) -> tuple[Tensor, Labeller | None]:
        """Return the points of ``build_pair``, and the function for their targets, if any."""
        if isinstance(source, PredictionFiles):
            cloud = torch.from_numpy(source.read_points(int(batch.number), self.n_points))
            return collect_points([cloud[None]], self.n_points), None
        if self.stage is not None:
            return self._predict_stage(source, batch, self.stage)
        network = as_network(source)
        points = predict_reproducibly(
            lambda samples: predict_batch(network, samples, self.n_points), batch, completion_count
        )
        return points, None

    def _predict_stage(
        self, network: nn.Module, batch: Batch, stage: str
    ) -> tuple[Tensor, Labeller | None]:
        """Return a stage, ``(B, K, 3)``, and the function for its targets, if it has one."""
        completions = call_reproducibly(partial(complete_batch, as_network(network)), batch)
        points = torch.cat([completion.stage(stage) for completion in completions])
        if points.shape[1] == 0:
            raise MissingDataError(f"this network's stage {stage!r} is switched off")
        network_labeler = completions[0].labellers.get(stage)
        if network_labeler is None:
            return points, None
        return points, self.labellers.get(stage, network_labeler)

    def _build_target(self, complete_cloud: Tensor, labeler: Labeller | None) -> Tensor:
        """Turn a complete cloud, ``(M, 3)``, into a target, ``(K, 3)``."""
        target = complete_cloud if labeler is None else labeler(complete_cloud[None])[0]
        point_count = self.target_points or len(target)
        if point_count > len(target):
            raise InputError(
                f"target_points={point_count}, but a target has only {len(target)} points"
            )
        # A random subset of a uniform sample is uniform too, like the benchmarks' targets.
        return select_fixed_subset(target, point_count)


def _check_inputs(network: CompletionNetwork, dataset: CompletionDataset) -> None:
    """Raise ``InputError`` if the dataset lacks a condition or a channel of the network."""
    dataset.check_inputs()
    if network.input_channels > 3:
        channel_count = dataset[0].partial.shape[1]
        if channel_count != network.input_channels:
            raise InputError(
                f"the network takes {network.input_channels} channels, and this dataset's scans "
                f"have {channel_count}; name those after xyz in the network's input_attributes"
            )


@contextmanager
def _use_eval_mode(network: nn.Module) -> Iterator[None]:
    """Put ``network`` in evaluation mode, and restore the mode of each submodule on exit."""
    training_flags = [(module, module.training) for module in network.modules()]
    try:
        network.eval()
        yield
    finally:
        for module, is_training in training_flags:
            module.training = is_training
