"""Weights & Biases: one run for each job, grouped by sweep, and the same run after a resume."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from pytorch_lightning import Callback, LightningModule
from pytorch_lightning.loggers import Logger, WandbLogger

from pointmend.data.batch import collate_samples
from pointmend.data.conditions import prepare_batch
from pointmend.evaluation.module import EvaluationModule
from pointmend.evaluation.pairing import predict_batch
from pointmend.evaluation.results import summarize_scores
from pointmend.experiments.launch.processes import is_first_process
from pointmend.geometry.resampling import subsample_evenly
from pointmend.metrics.scores import SCORE_NAMES
from pointmend.networks.base import as_network
from pointmend.training import CompletionModule
from pointmend.utils.files import atomic_path
from pointmend.utils.precision import disable_tf32

_LOGGED_SAMPLE_COUNT = 4
_ID_FILE_NAME = "wandb_id"
_ID_BYTE_COUNT = 6


def get_wandb_arguments(
    config: DictConfig, entry: Mapping[str, Any], run_directory: Path
) -> dict[str, Any]:
    """Get the arguments of ``WandbLogger`` that identify the run.

    Args:
        config: The resolved configuration.
        entry: The configured arguments of the logger, which take precedence.
        run_directory: Gives the run's name, the sweep's name, and the id of a resumed run.

    Returns:
        ``id``, ``name``, ``group`` and ``resume``. Empty in all but the process that logs.
    """
    if not is_first_process(config):
        return {}
    id_path = run_directory / _ID_FILE_NAME
    is_sweep = HydraConfig.initialized() and HydraConfig.get().mode == RunMode.MULTIRUN
    defaults = {
        "id": id_path.read_text() if id_path.exists() else os.urandom(_ID_BYTE_COUNT).hex(),
        "name": str(config.get("name") or run_directory.name),
        "group": run_directory.parent.name if is_sweep else None,
    }
    arguments = {key: entry.get(key) or default for key, default in defaults.items()}
    return arguments | {"resume": "allow"}


def find_wandb_logger(loggers: Iterable[Logger]) -> WandbLogger | None:
    """Find the logger for Weights & Biases.

    Args:
        loggers: The loggers of a job.

    Returns:
        The first ``WandbLogger``, or None.
    """
    return next((logger for logger in loggers if isinstance(logger, WandbLogger)), None)


@contextmanager
def wandb_session(loggers: Iterable[Logger]) -> Iterator[None]:
    """Keep wandb's files in the run directory, and finish its run at the end of the block.

    The next job of a sweep would log into a run that is left open.

    Args:
        loggers: The Trainer's loggers. Nothing happens unless one is a ``WandbLogger``.
    """
    logger = find_wandb_logger(loggers)
    if logger is None:
        yield
        return
    import wandb

    # Processes that attach to the run get its directory only from the environment.
    original_directory = os.environ.get("WANDB_DIR")
    os.environ["WANDB_DIR"] = str(logger.save_dir)
    exit_code = 1
    try:
        yield
        exit_code = 0
    finally:
        wandb.finish(exit_code)
        if original_directory is None:
            del os.environ["WANDB_DIR"]
        else:
            os.environ["WANDB_DIR"] = original_directory


class WandbCallback(Callback):
    """A callback that logs the configuration, scores by category, and a few final completions.

    Args:
        logger: The logger among the Trainer's that gets them.
        config: The resolved configuration of the job.
        run_directory: Gets the id of the wandb run, so that a resumed job continues it.
    """

    def __init__(self, logger: WandbLogger, config: DictConfig, run_directory: Path) -> None:
        self.logger: Any = logger
        self.config = OmegaConf.to_container(config, resolve=True)
        self.id_path = run_directory / _ID_FILE_NAME

    def setup(self, trainer: Any, pl_module: LightningModule, stage: str) -> None:
        if trainer.is_global_zero and not self.id_path.exists():
            with atomic_path(self.id_path) as temporary_path:
                temporary_path.write_text(self.logger.version)

    def on_train_start(self, trainer: Any, pl_module: LightningModule) -> None:
        # This runs after Lightning has logged the module's hyperparameters, and replaces them.
        self.logger.log_hyperparams(self.config)

    on_test_start = on_train_start

    def on_validation_end(self, trainer: Any, pl_module: LightningModule) -> None:
        self._log_category_table(trainer, pl_module, "val")

    def on_test_end(self, trainer: Any, pl_module: LightningModule) -> None:
        self._log_category_table(trainer, pl_module, trainer.datamodule.test_split)

    def on_train_end(self, trainer: Any, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and isinstance(pl_module, CompletionModule):
            self._log_completions(trainer, pl_module)

    def _log_category_table(self, trainer: Any, module: LightningModule, split: str) -> None:
        """Log the scores of the loop that has just ended, with one row for each category."""
        if not isinstance(module, EvaluationModule):
            return
        if not module.per_sample or trainer.sanity_checking:
            return
        scores = summarize_scores(module.per_sample, trainer.datamodule, split)["per_category"]
        first_row = next(iter(scores.values()))
        names = [name for name in (*SCORE_NAMES, "samples") if name in first_row]
        rows = [[category, *(row[name] for name in names)] for category, row in scores.items()]
        self.logger.log_table(
            f"{split}/per_category", ["category", *names], rows, step=trainer.global_step
        )

    def _log_completions(self, trainer: Any, module: CompletionModule) -> None:
        """Log the input, output and target clouds of a few validation samples."""
        import wandb

        dataset = trainer.datamodule.dataset("val")
        indices = subsample_evenly(range(len(dataset)), _LOGGED_SAMPLE_COUNT)
        batch = collate_samples([dataset[index] for index in indices])
        with torch.no_grad(), disable_tf32(module.device):
            network = as_network(module.network).eval()
            output = predict_batch(network, prepare_batch(batch, network), n_points=None)
        batches = {
            "input": batch.partial[..., :3],
            "output": output.float().cpu(),
            "target": batch.complete,
        }
        objects = {
            f"val/{name}": [wandb.Object3D(cloud.numpy()) for cloud in clouds]
            for name, clouds in batches.items()
        }
        self.logger.log_metrics(objects, trainer.global_step)
