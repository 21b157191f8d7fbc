"""Callbacks for checkpointing, exact resuming and signal handling."""

import math
import operator
import signal
import time
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from pointmend import migrations
from pointmend.errors import DivergenceError, InputError
from pointmend.evaluation.results import Results, build_sample_columns, summarize_scores
from pointmend.training.monitoring import (
    DEFAULT_MONITOR,
    read_monitored_value,
    resolve_monitor_mode,
)
from pointmend.utils.files import atomic_path
from pointmend.utils.global_rng import get_generators


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes checkpoints atomically, so a run that is killed while saving keeps the old file."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        # torch's file writer would report a full disk with an error that names no cause.
        buffer = BytesIO()
        torch.save(checkpoint, buffer)
        with atomic_path(Path(path)) as temporary_path:
            temporary_path.write_bytes(buffer.getvalue())


class FinalValidation(Checkpoint):
    """Forces a validation after the last step, regardless of the Trainer's limits and intervals.

    Lightning runs ``Checkpoint`` callbacks last, so this one sees the others' requests to stop.
    """

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        is_last_epoch = trainer.current_epoch + 1 == trainer.max_epochs
        reached_max_epochs = is_last_epoch and trainer.is_last_batch
        reached_max_steps = 0 <= trainer.max_steps <= trainer.global_step
        if trainer.should_stop or reached_max_steps or reached_max_epochs:
            trainer.should_stop = True  # Lightning validates before it stops on request
            trainer.check_val_every_n_epoch = 1
            trainer.limit_val_batches = trainer.limit_val_batches or 1.0


class SeedEachStep(Callback):
    """Seeds torch from the epoch, the batch index and the rank, so that resuming is exact.

    Args:
        seed: The seed of the run.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(
        self, trainer: Trainer, module: Any, batch: Any, batch_idx: int
    ) -> None:
        step_key = (self.seed, trainer.current_epoch, batch_idx, trainer.global_rank)
        # torch.manual_seed would also queue a call, with a stack trace, for each unused backend.
        for generator in get_generators(trainer.strategy.root_device):
            generator.manual_seed(hash(step_key) % 2**63)


class KeepSignalHandler(Callback):
    """Restores the SIGTERM handler that Lightning replaces, so that a launcher's stays in use."""

    def setup(self, *_: Any, **__: Any) -> None:
        self._handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, *_: Any) -> None:
        signal.signal(signal.SIGTERM, self._handler)

    def on_test_start(self, *_: Any) -> None:
        signal.signal(signal.SIGTERM, self._handler)


class BestAndLast(Checkpoint):
    """Saves ``checkpoints/last.ckpt`` and ``checkpoints/best.ckpt``.

    ``last.ckpt`` is saved after each validation and at a fixed interval. ``best.ckpt`` is saved
    when the monitored metric is the best so far. Checkpoints store this callback's state under its
    class name.

    Args:
        run_directory: Contains ``checkpoints/``.
        save_interval: Optimizer steps between two saves of ``last.ckpt``.
        monitor: The logged name of the metric.
        mode: ``"min"`` or ``"max"``. None is the direction of a built-in validation score.

    Attributes:
        best_value: The best value of the monitored metric. None before the first validation.
        best_results: The best validation, in the format of ``metrics.json``.
        sample_columns: Its per-sample scores, as columns of ``per_sample.csv``.
        training_seconds: Training time up to the last checkpoint, summed over all resumptions.
    """

    def __init__(
        self,
        run_directory: Path,
        save_interval: int,
        monitor: str = DEFAULT_MONITOR,
        mode: str | None = None,
    ) -> None:
        self.checkpoint_directory = run_directory / "checkpoints"
        self.save_interval = save_interval
        self.monitor = monitor
        self.mode = resolve_monitor_mode(monitor, mode)
        self.best_value: float | None = None
        self.best_results: Results = {}
        self.sample_columns: dict[str, list[float]] = {}
        self.training_seconds = 0.0
        self._last_save_time = 0.0
        self._last_save_step = 0
        self._step_before_batch = 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._last_save_time = time.monotonic()
        self._last_save_step = trainer.global_step
        if not (self.checkpoint_directory / "best.ckpt").exists():
            self.best_value = None

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self._step_before_batch = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        is_due = trainer.global_step - self._last_save_step >= self.save_interval
        has_stepped = trainer.global_step > self._step_before_batch
        # A run that resumed from a checkpoint at this point would skip that validation.
        validation_may_follow = trainer.should_stop or trainer.is_last_batch
        if is_due and has_stepped and not validation_may_follow:
            self._save_checkpoint(trainer, "last.ckpt")

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.sanity_checking:
            return
        step = trainer.global_step
        results = summarize_scores(pl_module.per_sample, trainer.datamodule, "val") | {"step": step}
        if not math.isfinite(results["cd_l1"]):
            raise DivergenceError(f"the network's output is not finite at step {step}")
        value = read_monitored_value(trainer, self.monitor)
        is_better = operator.lt if self.mode == "min" else operator.gt
        if self.best_value is None or is_better(value, self.best_value):
            self.best_value = value
            self.best_results = results
            self.sample_columns = build_sample_columns(pl_module.per_sample)
            self._save_checkpoint(trainer, "best.ckpt")
        self._save_checkpoint(trainer, "last.ckpt")

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self.sample_columns:
            raise InputError("the trainer's limits left no training step")

    def _save_checkpoint(self, trainer: Trainer, file_name: str) -> None:
        """Save the full training state, unless a parameter is not finite."""
        parameters = trainer.lightning_module.parameters()
        if not all(parameter.isfinite().all() for parameter in parameters):
            raise DivergenceError(
                f"the network's weights are not finite at step {trainer.global_step}"
            )
        now = time.monotonic()
        self.training_seconds += now - self._last_save_time
        self._last_save_time = now
        self._last_save_step = trainer.global_step
        trainer.save_checkpoint(self.checkpoint_directory / file_name, weights_only=False)

    def state_dict(self) -> dict[str, Any]:
        return {
            "best": self.best_results,
            "best_value": self.best_value,
            "columns": self.sample_columns,
            "seconds": self.training_seconds,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best_value = migrations.add_best_value(state_dict)["best_value"]
        self.best_results = state_dict["best"]
        self.sample_columns = state_dict["columns"]
        self.training_seconds = state_dict["seconds"]
