"""``pointmend features``: train the classifier whose features the FPD metric compares."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig
from pytorch_lightning import LightningModule, Trainer, seed_everything
from torch import Tensor
from torch.nn import functional

from pointmend.data import Batch
from pointmend.errors import InputError
from pointmend.evaluation.results import Results, write_results
from pointmend.experiments.config.instantiation import instantiate
from pointmend.experiments.config.length import check_nonzero_length
from pointmend.experiments.launch import processes
from pointmend.experiments.launch.ranks import launch_ranks
from pointmend.experiments.model_files import read_cached_model
from pointmend.experiments.runs.directory import RunDirectory
from pointmend.experiments.trainer import build_trainer, trainer_session
from pointmend.networks.checkpoint import DESCRIPTION_KEY, describe_network
from pointmend.networks.classifier import PointNetClassifier

_CHECKPOINT_PATH = "checkpoints/features.ckpt"  # relative to the run directory


def _get_results(trainer: Trainer) -> Results:
    """Return the contents of ``metrics.json``, after training."""
    accuracy = trainer.callback_metrics["accuracy"].item()
    return {"training_accuracy": accuracy, "checkpoint": _CHECKPOINT_PATH}


class _ClassificationModule(LightningModule):
    """Training of ``network`` on complete shapes, which ends by saving it in ``run_directory``."""

    def __init__(
        self, network: PointNetClassifier, learning_rate: float, run_directory: Path
    ) -> None:
        super().__init__()
        self.network = network
        self.learning_rate = learning_rate
        self.run_directory = run_directory

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        features = self.network(batch.complete)  # (B, D); the logits are the last channels
        logits = features[:, -self.network.logits.out_features :]
        accuracy = (logits.argmax(1) == batch.category).float().mean()
        self.log(
            "accuracy",
            accuracy,
            prog_bar=True,
            on_step=False,
            on_epoch=True,
            sync_dist=True,
            batch_size=len(logits),
        )
        return functional.cross_entropy(logits, batch.category)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        """Do nothing. Without this method, Lightning warns about the data's validation loader."""

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.learning_rate)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[DESCRIPTION_KEY] = describe_network(self.network)

    def on_train_end(self) -> None:
        self.trainer.save_checkpoint(self.run_directory / _CHECKPOINT_PATH, weights_only=True)
        results = _get_results(self.trainer)  # every rank takes part in the reduction
        if self.trainer.is_global_zero:
            write_results(results, self.run_directory)
        self.trainer.strategy.barrier()


def train_feature_network(config: DictConfig, run: RunDirectory) -> Results:
    """Train a PointNet to classify the complete shapes of the training split.

    Args:
        config: The resolved configuration of ``features``.
        run: Gets ``checkpoints/features.ckpt`` and ``metrics.json``.

    Returns:
        The contents of ``metrics.json``.
    """
    check_nonzero_length(config)
    if processes.needs_launch(config):
        return launch_ranks(train_feature_network, config, run)
    seed_everything(config.seed, verbose=False)
    data = instantiate(config, "data", input_points=1)  # the scans are not used
    categories = data.dataset("train").categories
    if len(categories) < 2:
        raise InputError(
            f"a classifier needs two or more categories, and the data has only {categories[0]}"
        )
    trainer = build_trainer(config, [], run.path)
    if trainer.is_global_zero:
        run.initialize(config)
    with trainer_session(trainer):
        module = _ClassificationModule(PointNetClassifier(len(categories)), config.lr, run.path)
        trainer.fit(module, datamodule=data)
    return _get_results(trainer)


def load_feature_network(config: DictConfig) -> Callable[[Tensor], Tensor] | None:
    """Load the feature extractor that ``config.fpd`` names.

    Args:
        config: The resolved configuration of ``evaluate``. Its ``fpd`` is null, a checkpoint of
            ``pointmend features``, or a node with a ``_target_``.

    Returns:
        A function from clouds, ``(B, N, 3)``, to features, ``(B, D)``. None if ``fpd`` is null.
    """
    if config.fpd is None:
        return None
    if isinstance(config.fpd, DictConfig):
        network = instantiate(config, "fpd")
        return network.eval() if isinstance(network, torch.nn.Module) else network
    model_file = read_cached_model(config.fpd)
    class_name = model_file.description["network"]
    if class_name != PointNetClassifier.__name__:
        raise InputError(
            f"{model_file.path}: holds {class_name}; FPD needs a checkpoint of `pointmend features`"
        )
    return model_file.build_network(PointNetClassifier).eval()
