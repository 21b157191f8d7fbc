"""``evaluate``, which scores a network or a directory of predictions on one split."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor, nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from pointmend.data import Batch, CompletionDataModule, Source, TorchDataModule
from pointmend.errors import InputError, check_choice
from pointmend.evaluation.accumulator import ScoreAccumulator
from pointmend.evaluation.module import EvaluationModule
from pointmend.evaluation.pairing import Pairing, PredictionSource
from pointmend.evaluation.prediction_files import PredictionFiles
from pointmend.evaluation.results import Results, read_results
from pointmend.evaluation.writer import EvaluationWriter
from pointmend.geometry.resampling import resample_points
from pointmend.metrics import PCN_CONVENTION, CompletionScores
from pointmend.networks import checkpoint as checkpoint_format
from pointmend.networks.base import as_network
from pointmend.ops.earth_movers_distance import EMDMethod
from pointmend.utils.warning_filters import ignore_expected_warnings

_logger = logging.getLogger(__name__)


def evaluate(
    network: PredictionSource | str | os.PathLike[str],
    datamodule: CompletionDataModule | DataLoader,
    split: str | None = None,
    *,
    n_points: int | None = None,
    target_points: int | None = None,
    stage: str | None = None,
    emd: bool | EMDMethod = False,
    features: Callable[[Tensor], Tensor] | None = None,
    dcd: bool = False,
    normal_consistency: bool = False,
    completions: int | None = None,
    folder: str | os.PathLike[str] | None = None,
    save_predictions: bool = False,
    allow_missing: bool = False,
    trainer: Trainer | None = None,
) -> Results:
    """Score a network or a directory of predictions, as ``pointmend evaluate`` does.

    Args:
        network: A ``CompletionModule``, any network that one accepts, or the path of a directory
            of predictions.
        datamodule: The dataset, or a plain loader, which is the test split of a
            ``TorchDataModule``.
        split: Name of the split. None is the DataModule's ``test_split``.
        n_points: Output size. See ``inference.fill`` for networks with a fixed output size.
        target_points: Reduce each target to a fixed random subset of this size.
        stage: Score this stage instead of the output, against its own targets if it has any.
        emd: True or a method of ``ops.emd``, to add the score ``emd``.
        features: Maps clouds, ``(B, N, 3)``, to features, ``(B, D)``, to add the score ``fpd``.
        dcd: Add the density-aware Chamfer distance.
        normal_consistency: Add the normal consistency.
        completions: Run a stochastic network this many times on each scan, to add the best of
            those scores, TMD and UHD.
        folder: Output directory for ``metrics.json`` and ``per_sample.csv``. None keeps no file.
        save_predictions: Also write each output to ``predictions/`` in ``folder``.
        allow_missing: Accept a directory of predictions that has no file for some samples.
        trainer: Runs the network. None uses the network's device, in this process.

    Returns:
        The contents of ``metrics.json``. No value is scaled.
    """
    if isinstance(datamodule, DataLoader):
        datamodule = _wrap_loader(datamodule)
    if not isinstance(datamodule, CompletionDataModule):
        raise InputError(
            f"evaluate needs a CompletionDataModule or a DataLoader, not "
            f"{type(datamodule).__name__}; score other loaders with "
            "Trainer().test(CompletionModule(network), loader)"
        )
    if save_predictions and folder is None:
        raise InputError("save_predictions=True needs an output directory, got folder=None")
    split = split or datamodule.test_split
    dataset = datamodule.dataset(split)
    source: PredictionSource
    if isinstance(network, str | os.PathLike):
        source = PredictionFiles(network, dataset, allow_missing)
    else:
        source = network.network if isinstance(network, EvaluationModule) else network

    scores = build_scores(dataset.source, emd, features, dcd, normal_consistency, completions)
    scores.convention = datamodule.convention
    pairing = Pairing(n_points, target_points, stage, datamodule.labellers())
    metadata = _describe_options(scores, pairing)
    if isinstance(source, PredictionFiles):
        metadata["missing_samples"] = source.missing_names
    else:
        if folder and not save_predictions:
            _check_no_saved_predictions(Path(folder))
        prepare_network(source, datamodule)
    pairing.check_applicable(source, dataset, completions)

    with nullcontext(folder) if folder else TemporaryDirectory() as directory:
        writer = EvaluationWriter(Path(directory), datamodule, split, save_predictions, metadata)
        if isinstance(source, PredictionFiles):
            return _score_files(source, pairing, scores, writer)
        return _score_network(source, pairing, scores, writer, trainer)


def _wrap_loader(loader: DataLoader) -> TorchDataModule:
    """Make a loader's dataset a test split, with the loader's batch size and scan size."""
    data = TorchDataModule(test=loader, batch_size=loader.batch_size or 1)
    data.num_workers = loader.num_workers
    first_scan = data.dataset("test").source.scan(0, 0, np.random.default_rng(0))
    data.input_points = len(first_scan)
    return data


def build_scores(
    source: Source,
    emd: bool | EMDMethod,
    features: Callable[[Tensor], Tensor] | None,
    dcd: bool,
    normal_consistency: bool,
    completions: int | None = None,
) -> CompletionScores:
    """Validate the optional scores of ``evaluate``, and build the metric for them.

    Args:
        source: The split to score. Every optional score needs its targets.
        emd: True or a method of ``ops.emd``, to add the score ``emd``.
        features: Maps clouds, ``(B, N, 3)``, to features, ``(B, D)``, to add the score ``fpd``.
        dcd: Add the density-aware Chamfer distance.
        normal_consistency: Add the normal consistency.
        completions: Add the scores of this many completions of each scan.

    Returns:
        The metric, with PCN's convention.
    """
    check_choice("emd", emd, (False, True, "auction", "soft"))
    check_choice("dcd", dcd, (False, True))
    check_choice("normal_consistency", normal_consistency, (False, True))
    if not source.has_targets and (emd or features or dcd or normal_consistency or completions):
        raise InputError(
            "this split has no targets, so emd, fpd, dcd, normal_consistency and completions do "
            "not apply"
        )
    emd_method: EMDMethod | None = "auction" if emd is True else emd or None
    return CompletionScores(
        PCN_CONVENTION, emd_method, features, dcd, normal_consistency, completions
    )


def prepare_network(network: nn.Module, data: CompletionDataModule) -> None:
    """Give the data the network's input format, and the network access to the training shapes.

    Args:
        network: The network to score. Only a retrieval method reads the training shapes.
        data: The dataset.
    """
    completion_network = as_network(network)
    data.adapt_to(completion_network)
    completion_network.use_references(lambda: _ReferenceClouds(data.dataset("train").source))


class _ReferenceClouds(Sequence[Tensor]):
    """The complete clouds of a source, read on demand and resampled to the size of the first."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.point_count = len(source.complete(0))
        self.rng = np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self.source.shapes)

    def __getitem__(self, index: Any) -> Any:
        shape_index = range(len(self))[index]  # raises IndexError, and resolves a negative index
        cloud = self.source.complete(shape_index)
        return torch.from_numpy(resample_points(cloud, self.point_count, self.rng))


def _describe_options(scores: CompletionScores, pairing: Pairing) -> dict[str, Any]:
    """Return the options that were given, as entries for ``metrics.json``."""
    options = {
        "emd_method": scores.emd,
        "completions": scores.completions,
        "points": pairing.n_points,
        "target_points": pairing.target_points,
        "stage": pairing.stage,
    }
    return {key: value for key, value in options.items() if value}


def _check_no_saved_predictions(directory: Path) -> None:
    """Raise ``InputError`` if new scores in ``directory`` would not match its predictions."""
    if (directory / "predictions").is_dir() and (directory / "per_sample.csv").is_file():
        raise InputError(
            f"{directory}: holds the predictions of an earlier evaluation, which new scores would "
            "not describe; pass save_predictions=True, or choose another directory"
        )


def _score_files(
    files: PredictionFiles, pairing: Pairing, scores: CompletionScores, writer: EvaluationWriter
) -> Results:
    """Score prediction files one at a time, on the CPU."""
    if files.missing_names:
        _logger.warning("%s; the rest are scored", files.describe_missing_samples())
    has_targets = writer.source.has_targets
    accumulator = ScoreAccumulator(scores)
    for sample_index in tqdm(files.paths, "Scoring files", leave=False, disable=None):
        points, batch = pairing.build_sample_pair(files, files.dataset, sample_index)
        writer.write_predictions(points, batch, lengths=None)
        if has_targets:
            accumulator.update(points, batch)
    return writer.write_scores(accumulator.gather_per_sample() if has_targets else {})


def _score_network(
    network: nn.Module,
    pairing: Pairing,
    scores: CompletionScores,
    writer: EvaluationWriter,
    trainer: Trainer | None,
) -> Results:
    """Score a network with ``Trainer.test``."""
    module = _PairingModule(network, pairing, scores)
    callback = _WriterCallback(writer)
    with ignore_expected_warnings():
        trainer = trainer or _build_default_trainer(network)
        with _restore_arguments(network, writer.data, trainer):
            writer.data.test_split = writer.split
            trainer.callbacks.append(callback)  # type: ignore[attr-defined]
            trainer.test(module, datamodule=writer.data, verbose=False)
    if callback.results is None:
        # With ddp_spawn the callback ran in child processes, which can return only tensors.
        return read_results(writer.output_directory)
    return callback.results


class _PairingModule(EvaluationModule):
    """Scores the pairs that ``pairing`` builds."""

    def __init__(self, network: nn.Module, pairing: Pairing, scores: CompletionScores) -> None:
        super().__init__(network)
        self.pairing = pairing
        self.scores = scores
        self.save_hyperparameters({"network": checkpoint_format.describe_network(network)})

    def test_step(self, batch: object, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        completion_count = self.scores.completions
        points, paired_batch = self.pairing.build_pair(
            self.network, self._convert_batch(batch), completion_count
        )
        lengths = self.pairing.get_predicted_lengths(self.network, paired_batch)
        self._accumulate_scores(points, paired_batch, lengths, dataloader_idx)
        return points[:, 0] if completion_count else points


class _WriterCallback(Callback):
    """Runs an ``EvaluationWriter``, and keeps its ``results`` on every rank."""

    def __init__(self, writer: EvaluationWriter) -> None:
        self.writer = writer
        self.results: Results | None = None

    def on_test_batch_end(
        self, trainer: Trainer, module: Any, points: Any, batch: Batch, *_: Any
    ) -> None:
        lengths = module.pairing.get_predicted_lengths(module.network, batch)
        self.writer.write_predictions(points, batch, lengths)

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        trainer.strategy.barrier()  # until every rank has written its predictions
        results = self.writer.write_scores(pl_module.per_sample) if trainer.is_global_zero else None
        self.results = trainer.strategy.broadcast(results)


def _build_default_trainer(network: nn.Module) -> Trainer:
    """Build a Trainer for the network's device that writes no logs or files."""
    device = next(network.parameters(), torch.empty(0)).device
    return Trainer(
        accelerator=device.type,
        devices=[device.index] if device.type == "cuda" else 1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        plugins=[LightningEnvironment()],
    )


@contextmanager
def _restore_arguments(
    network: nn.Module, data: CompletionDataModule, trainer: Any
) -> Iterator[None]:
    """Undo on exit what ``Trainer.test`` and its setup change in the caller's objects."""
    parameter = next(network.parameters(), None)
    device = None if parameter is None else parameter.device
    callbacks = list(trainer.callbacks)
    test_split = data.test_split
    data_trainer = data.trainer
    try:
        yield
    finally:
        trainer.callbacks = callbacks
        data.test_split = test_split
        data.trainer = data_trainer
        if device is not None:
            network.to(device)
