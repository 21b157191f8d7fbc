"""Building and running the Lightning Trainer of a configuration."""

import logging
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from omegaconf import DictConfig, OmegaConf
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import LearningRateMonitor, TQDMProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins import CheckpointIO, ClusterEnvironment, LayerSync, Precision
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException
from torch import nn

from pointmend.errors import InputError
from pointmend.experiments.config.instantiation import instantiate, wrap_argument_errors
from pointmend.experiments.config.list_groups import instantiate_entry, split_entries
from pointmend.experiments.launch import processes
from pointmend.experiments.loggers import build_loggers
from pointmend.experiments.model_files import clear_model_cache
from pointmend.experiments.wandb_logging import WandbCallback, find_wandb_logger, wandb_session
from pointmend.training import CudaSettings, KeepFreedMemory
from pointmend.training.callbacks import AtomicCheckpointIO, KeepSignalHandler
from pointmend.utils.precision import supports_bfloat16
from pointmend.utils.warning_filters import ignore_expected_warnings

_log = logging.getLogger(__name__)

_PROFILE_FILE_NAME = "profile"
_CUDA_SETTING_KEYS = ("matmul_precision", "cudnn_benchmark")
_PLUGIN_CLASSES = (CheckpointIO, ClusterEnvironment, LayerSync, Precision)
_PROGRESS_REFRESH_STEPS = 5
_SIGTERM_EXIT_STATUS = 128 + signal.SIGTERM.value


class HardwareArguments(NamedTuple):
    """The arguments of the Trainer that depend on the machine and on how the job was started."""

    accelerator: Any
    precision: Any
    strategy: Any
    cluster: ClusterEnvironment | None  # None leaves the choice to Lightning


class _SrunEnvironment(SLURMEnvironment):
    """A cluster in which each task of ``srun`` is a rank, whatever the job's name and options.

    Lightning skips its checks in a job named ``interactive``, and rejects ``srun --ntasks``.
    """

    @staticmethod
    def _validate_srun_variables() -> None:
        pass

    def world_size(self) -> int:
        return processes.count_srun_tasks()

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        if self.world_size() != num_devices * num_nodes:
            raise InputError(
                f"srun started {self.world_size()} tasks, but hardware.devices={num_devices} and "
                f"hardware.num_nodes={num_nodes} need {num_devices * num_nodes}"
            )
        super().validate_settings(num_devices, num_nodes)


def _choose_precision(config: DictConfig) -> Any:
    """Resolve ``precision=auto``, and replace bfloat16 on a GPU that would emulate it."""
    precision = config.trainer.precision
    accelerator = config.trainer.accelerator
    if precision not in ("auto", "bf16-mixed"):
        return precision
    # bfloat16 has the range of float32, so it needs no loss scaling. Emulated, it would be slower.
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        if supports_bfloat16("cuda"):
            return "bf16-mixed"
        if precision != "auto":
            _log.warning("This GPU has no bfloat16 instructions; using precision=16-mixed")
        return "16-mixed"
    if precision != "auto":
        return precision
    is_allowed = OmegaConf.select(config, "hardware.cpu_bfloat16", default=True)
    use_bfloat16 = accelerator == "auto" and is_allowed and supports_bfloat16("cpu")
    return "bf16-mixed" if use_bfloat16 else "32-true"


def _choose_strategy(config: DictConfig) -> Any:
    """Resolve ``strategy=auto``, and replace ``ddp_spawn`` if the ranks are running already."""
    strategy = config.trainer.strategy
    if processes.is_externally_launched(config):
        return "ddp" if strategy in ("auto", "ddp_spawn") else strategy
    return "ddp" if strategy == "auto" and processes.uses_several_devices(config) else strategy


def _choose_cluster(config: DictConfig) -> ClusterEnvironment | None:
    """Return the cluster environment that matches how this process was started."""
    if processes.is_under_torchrun():
        return None  # Lightning detects it
    if processes.is_externally_launched(config):
        # submitit does the requeueing, and a run resumes from its own last checkpoint.
        return _SrunEnvironment(auto_requeue=False)
    return LightningEnvironment()


def choose_hardware(config: DictConfig) -> HardwareArguments:
    """Resolve the ``auto`` values of the Trainer's hardware arguments for this machine.

    Args:
        config: The resolved configuration of a job.

    Returns:
        The accelerator, precision, strategy and cluster environment.
    """
    accelerator = config.trainer.accelerator
    if accelerator == "auto" and not torch.cuda.is_available():
        accelerator = "cpu"  # Lightning would select Apple's GPU, which is untested
    return HardwareArguments(
        accelerator, _choose_precision(config), _choose_strategy(config), _choose_cluster(config)
    )


def _build_configured_callbacks(config: DictConfig, arguments: Mapping[str, Any]) -> list[Callback]:
    """Build those of ``trainer.callbacks`` and ``callbacks``, and one to log the learning rate."""
    callbacks = _list_objects(arguments, "callbacks", Callback)
    for key, entry in split_entries(config, "callbacks").items():
        callbacks.append(instantiate_entry(key, entry, Callback))
    if not any(isinstance(callback, LearningRateMonitor) for callback in callbacks):
        callbacks.append(LearningRateMonitor("step"))
    return callbacks


def _build_optional_callbacks(
    config: DictConfig, loggers: Sequence[Logger], run_directory: Path
) -> list[Callback]:
    """Build the callbacks for the progress bar, submitit and Weights & Biases, where they apply."""
    callbacks: list[Callback] = []
    if config.trainer.get("enable_progress_bar", True):
        callbacks.append(TQDMProgressBar(refresh_rate=_PROGRESS_REFRESH_STEPS))
    if processes.is_under_submitit():
        callbacks.append(KeepSignalHandler())
    wandb_logger = find_wandb_logger(loggers)
    if wandb_logger:
        callbacks.append(WandbCallback(wandb_logger, config, run_directory))
    return callbacks


def _build_cuda_settings(config: DictConfig) -> CudaSettings:
    """Build the callback for TF32 and cuDNN. A user's own hardware file may lack their keys."""
    options = {key: config.hardware[key] for key in _CUDA_SETTING_KEYS if key in config.hardware}
    if config.trainer.get("benchmark") is not None:
        options["cudnn_benchmark"] = None  # the Trainer sets the flag
    with wrap_argument_errors("hardware"):
        return CudaSettings(**options)


def _list_objects(arguments: Mapping[str, Any], key: str, *classes: type) -> list[Any]:
    """Return the Trainer's argument ``key``, which is None, one object or several, as a list."""
    value = arguments.get(key)
    if value is None:
        return []
    objects = list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    for item in objects:
        if not isinstance(item, classes):
            class_names = " or ".join(base_class.__name__ for base_class in classes)
            raise InputError(
                f"trainer.{key}: expected the _target_ of a {class_names}, got {item!r}"
            )
    return objects


def _set_profile_path(trainer: Any, run_directory: Path) -> None:
    """Give the profiler a file. Without one it logs at INFO level, which the commands hide."""
    trainer.profiler.dirpath = trainer.profiler.dirpath or run_directory
    trainer.profiler.filename = trainer.profiler.filename or _PROFILE_FILE_NAME


@ignore_expected_warnings()
def build_trainer(
    config: DictConfig, callbacks: Sequence[Callback], run_directory: Path
) -> Trainer:
    """Build the Trainer of a configuration. No file is written yet.

    Args:
        config: The resolved configuration of a job.
        callbacks: Added after those in ``config.trainer.callbacks`` and ``config.callbacks``.
        run_directory: Where the loggers and the profiler will write.

    Returns:
        The Trainer.

    Raises:
        InputError: Lightning rejects an argument, or the machine lacks the hardware.
    """
    if processes.is_first_process(config):
        # Lightning would treat each of srun's independent tasks as a rank.
        rank_zero_only.rank = 0  # type: ignore[attr-defined]
    make_trainer = instantiate(config, "trainer", _partial_=True)
    loggers = build_loggers(config, run_directory)
    all_callbacks = [
        *_build_configured_callbacks(config, make_trainer.keywords),
        KeepFreedMemory(),
        _build_cuda_settings(config),
        *callbacks,
        *_build_optional_callbacks(config, loggers, run_directory),
    ]
    configured_plugins = _list_objects(make_trainer.keywords, "plugins", *_PLUGIN_CLASSES)
    hardware = choose_hardware(config)
    arguments = {"callbacks": all_callbacks, "logger": loggers, "precision": hardware.precision}
    # An accelerator or strategy with a _target_ has been instantiated with the other arguments.
    if isinstance(hardware.accelerator, str):
        arguments["accelerator"] = hardware.accelerator
    if isinstance(hardware.strategy, str):
        arguments["strategy"] = hardware.strategy
    with wrap_argument_errors("trainer or hardware", MisconfigurationException, ImportError):
        plugins = [*configured_plugins, AtomicCheckpointIO()]
        if hardware.cluster and not any(isinstance(item, ClusterEnvironment) for item in plugins):
            plugins.append(hardware.cluster)
        trainer = make_trainer(plugins=plugins, **arguments)
    if config.trainer.get("profiler"):
        _set_profile_path(trainer, run_directory)
    return trainer


def move_to_device(module: nn.Module, config: DictConfig, trainer: Trainer) -> None:
    """Move a module to this rank's device, for work before or after the Trainer runs.

    Args:
        module: Moved in place. It stays on the CPU if the Trainer's strategy starts the ranks.
        config: The resolved configuration of the job.
        trainer: Determines the device.
    """
    # A parent that has initialized CUDA cannot fork its ranks, and would share its tensors.
    if not processes.strategy_starts_processes(config):
        trainer.accelerator.setup_device(trainer.strategy.root_device)
        module.to(trainer.strategy.root_device)


@contextmanager
def trainer_session(trainer: Trainer) -> Iterator[None]:
    """Translate the errors of ``Trainer.fit`` or ``Trainer.test``, and close the logger after it.

    Args:
        trainer: The Trainer that runs inside the block.

    Raises:
        InputError: Lightning rejects an argument before the first step.
        SystemExit: The process received SIGTERM.
    """
    clear_model_cache()
    try:
        with ignore_expected_warnings(), wandb_session(trainer.loggers):
            yield
    except SIGTERMException:
        raise SystemExit(_SIGTERM_EXIT_STATUS) from None  # Lightning's status would be 0
    except (MisconfigurationException, ValueError) as error:
        if trainer.global_step or isinstance(error, InputError):
            raise
        raise InputError(f"trainer: {error}") from error
    except OSError as error:
        if error.errno and not error.filename and trainer.logger:  # a log on a full disk
            error.filename = trainer.logger.save_dir
        raise
    profiler = trainer.profiler  # type: ignore[attr-defined]
    if profiler.filename and trainer.is_global_zero:
        print("The profile is in", Path(profiler.dirpath, f"*-{profiler.filename}*.txt"))
