"""The LightningModule that validates, tests and predicts."""

from typing import Any

from pytorch_lightning import LightningModule
from torch import Tensor, nn

from pointmend.data import Batch, CompletionDataModule
from pointmend.data.conditions import prepare_batch
from pointmend.evaluation.accumulator import PerSampleScores, ScoreAccumulator
from pointmend.evaluation.pairing import predict_batch
from pointmend.evaluation.seeding import predict_reproducibly
from pointmend.metrics import PCN_CONVENTION, CompletionScores
from pointmend.networks.base import Completion, as_completion, as_network
from pointmend.networks.checkpoint.description import DESCRIPTION_KEY, restore_trained_attributes
from pointmend.utils.precision import disable_tf32


class EvaluationModule(LightningModule):
    """Scores ``network``, and logs ``val/<score>`` and ``test/<score>``.

    With several loaders those are the first loader's scores, and each loader's are also logged as
    ``val/<score>/dataloader_idx_<n>``. ``training.CompletionModule`` adds training.

    Args:
        network: A ``CompletionNetwork``, or any module from ``(B, N, 3)`` to ``(B, M, 3)``.
        n_points: Output size to score. None is the network's default.

    Attributes:
        scores: The metric to compute. Each loader gets a copy.
        per_sample: Per-sample scores of the first loader in the latest validation or test.
    """

    def __init__(self, network: nn.Module, n_points: int | None = None) -> None:
        super().__init__()
        as_network(network)  # raises unless it is a module
        self.network = network
        self.n_points = n_points
        self.scores = CompletionScores()
        self.per_sample: PerSampleScores = {}
        self._accumulators: dict[int, ScoreAccumulator] = {}  # by loader index

    @property
    def _data_module(self) -> CompletionDataModule | None:
        """The Trainer's DataModule, if it is a ``CompletionDataModule``."""
        data = getattr(self.trainer, "datamodule", None)
        return data if isinstance(data, CompletionDataModule) else None

    def setup(self, stage: str) -> None:
        data = getattr(self.trainer, "datamodule", None)
        self.scores.convention = getattr(data, "convention", PCN_CONVENTION)
        if self._data_module is not None:
            self._data_module.adapt_to(as_network(self.network))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        restore_trained_attributes(self.network, checkpoint.get(DESCRIPTION_KEY, {}))
        # A Trainer restores a checkpoint after ``setup``, and before it creates the loaders.
        if self._trainer is not None and self._data_module is not None:
            self._data_module.adapt_to(as_network(self.network))

    def forward(self, partial: Tensor, **conditions: Any) -> Completion:
        """Complete a batch of scans.

        Args:
            partial: Scans, ``(B, N, 3)``, with any further channels.
            **conditions: One for each name in the network's ``conditions``.

        Returns:
            The completed points, ``(B, M, 3)``, with the network's intermediate stages.
        """
        return as_completion(self.network(partial, **conditions))

    def _convert_batch(self, batch: object) -> Batch:
        """Convert any supported batch to a ``Batch`` with the network's inputs."""
        return prepare_batch(batch, as_network(self.network))

    def predict_step(self, batch: object, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        """Complete one batch with TF32 off, so that the result does not depend on the hardware.

        Args:
            batch: Anything that ``as_batch`` accepts.
            batch_idx: Index of the batch in its loader.
            dataloader_idx: Index of the loader.

        Returns:
            The completed points, ``(B, M, 3)``.
        """
        network = as_network(self.network)
        with disable_tf32(self.device):
            return predict_batch(network, self._convert_batch(batch), self.n_points)

    def test_step(self, batch: object, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        """Complete one batch, and score it if it has targets.

        Args:
            batch: Anything that ``as_batch`` accepts.
            batch_idx: Index of the batch in its loader.
            dataloader_idx: Index of the loader.

        Returns:
            The completed points, ``(B, M, 3)``, for callbacks.
        """
        batch = self._convert_batch(batch)
        network = as_network(self.network)
        lengths = None if self.n_points else network.predicted_lengths(batch.partial)
        completion_count = self.scores.completions
        points = predict_reproducibly(
            lambda samples: self.predict_step(samples, batch_idx), batch, completion_count
        )
        self._accumulate_scores(points, batch, lengths, dataloader_idx)
        return points[:, 0] if completion_count else points

    def validation_step(self, batch: object, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.test_step(batch, batch_idx, dataloader_idx)

    def on_validation_start(self) -> None:
        self._reset_scores()

    def on_test_start(self) -> None:
        self._reset_scores()

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _reset_scores(self) -> None:
        self._accumulators = {}
        self.per_sample = {}

    def _accumulate_scores(
        self, points: Tensor, batch: Batch, lengths: Tensor | None, loader_index: int
    ) -> None:
        """Score ``points``, ``(B, M, 3)``, of ``lengths``, ``(B,)``, if ``batch`` has targets."""
        if batch.complete.shape[1] == 0:
            return
        if loader_index not in self._accumulators:
            self._accumulators[loader_index] = ScoreAccumulator(self.scores)
        with disable_tf32(self.device):
            self._accumulators[loader_index].update(points, batch, lengths)

    def _log_scores(self, prefix: str) -> None:
        """Log the mean scores of every loader, and keep the first one's ``per_sample`` scores."""
        accumulators = self._accumulators
        self._accumulators = {}
        for loader_index, accumulator in accumulators.items():
            suffixes = [f"/dataloader_idx_{loader_index}"] if len(accumulators) > 1 else []
            if loader_index == min(accumulators):
                self.per_sample = accumulator.gather_per_sample()
                suffixes.append("")
            for name, value in accumulator.output_scores.compute().items():
                for suffix in suffixes:
                    # Every process has the same value, which "max" keeps exact and "mean" may not.
                    self.log(
                        f"{prefix}/{name}{suffix}",
                        value,
                        prog_bar=name + suffix == "cd_l1",
                        reduce_fx="max",
                        sync_dist=True,
                        add_dataloader_idx=False,
                    )
