"""Building the loggers that ``logger=`` selects."""

from collections.abc import Mapping
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any

from omegaconf import DictConfig
from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger, WandbLogger

from pointmend.errors import InputError
from pointmend.experiments.config.list_groups import instantiate_entry, split_entries
from pointmend.experiments.wandb_logging import get_wandb_arguments

_EVENT_WRITERS = ("tensorboard", "tensorboardX")  # Lightning uses either package


def build_loggers(config: DictConfig, run_directory: Path) -> list[Logger]:
    """Build the configured loggers, and the CSV logger that reports read. They write nothing yet.

    Args:
        config: The resolved configuration of a job.
        run_directory: Where the loggers will write.

    Returns:
        The loggers. One of them is a ``CSVLogger``.
    """
    loggers: list[Logger] = []
    for key, entry in split_entries(config, "logger").items():
        target = str(entry["_target_"])
        arguments = {"save_dir": str(run_directory)}
        if target.endswith(WandbLogger.__name__):
            arguments |= get_wandb_arguments(config, entry, run_directory)
        if target.endswith(TensorBoardLogger.__name__):
            _check_tensorboard_entry(key, entry)
        loggers.append(instantiate_entry(key, entry, Logger, **arguments))
    if not any(isinstance(logger, CSVLogger) for logger in loggers):
        loggers.append(CSVLogger(run_directory, "logs"))
    return loggers


def _check_tensorboard_entry(key: str, entry: Mapping[str, Any]) -> None:
    """Check the arguments that the logger would pass to its writer only once training starts."""
    if not any(map(find_spec, _EVENT_WRITERS)):
        raise InputError(f"{key}: TensorBoard is missing; install pointmend[tensorboard]")
    # tensorboardX accepts any argument, and a user's subclass may have further ones.
    if find_spec("tensorboard") and entry["_target_"].startswith("pytorch_lightning."):
        from torch.utils.tensorboard import SummaryWriter

        names = [*signature(TensorBoardLogger).parameters, *signature(SummaryWriter).parameters]
        for name in entry:
            if name not in names and not name.startswith("_"):
                raise InputError(f"{key}.{name}: TensorBoard has no such argument")
