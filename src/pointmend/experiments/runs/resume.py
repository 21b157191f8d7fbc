"""Choosing the checkpoint that a run resumes from."""

from pathlib import Path

from omegaconf import DictConfig

from pointmend import migrations
from pointmend.data import CompletionDataModule
from pointmend.errors import InputError
from pointmend.experiments.runs.directory import RunDirectory
from pointmend.networks.checkpoint import ModelFile, read_model
from pointmend.training.torch_schedulers import has_run_length


def _read_latest_checkpoint(run: RunDirectory) -> ModelFile | None:
    """Read ``last.ckpt``, or ``best.ckpt`` if that is newer or alone. Both have the full state."""
    paths = [run.path / "checkpoints" / name for name in ("last.ckpt", "best.ckpt")]
    try:
        model_files = [read_model(path) for path in paths if path.exists()]
    except InputError as error:
        cause = str(error).partition("; use another")[0]
        raise InputError(f"{cause}; delete it to resume from the other checkpoint") from error
    if not model_files:
        return None
    return max(model_files, key=lambda model_file: model_file.checkpoint["global_step"])


def _check_within_limits(model_file: ModelFile, config: DictConfig) -> None:
    """Raise ``InputError`` if the checkpoint has trained for longer than ``config`` allows."""
    progress = {
        "max_steps": model_file.checkpoint["global_step"],
        "max_epochs": model_file.checkpoint["epoch"] + 1,
    }
    for key, count in progress.items():
        limit = config.trainer[key] or 0
        if 0 < limit < count:
            raise InputError(
                f"{model_file.path}: is already past trainer.{key}={limit}; choose another run_dir"
            )


def _check_scheduler_length(model_file: ModelFile, config: DictConfig, run: RunDirectory) -> None:
    """Raise ``InputError`` if the limits have changed that gave a torch scheduler its length."""
    if not any(map(has_run_length, model_file.checkpoint.get("lr_schedulers", ()))):
        return
    for key in ("max_steps", "max_epochs"):
        stored_limit = run.stored_config.get(f"trainer.{key}")
        if config.trainer[key] != stored_limit:
            raise InputError(
                f"{model_file.path}: its optim.schedule spans trainer.{key}={stored_limit}, and "
                "torch cannot stretch it; continue in another run_dir, with init= this file"
            )


def _check_same_batch_size(
    model_file: ModelFile, run: RunDirectory, data: CompletionDataModule, process_count: int
) -> None:
    """Raise ``InputError`` if a step would have another number of samples than before."""
    # The data position, the schedule and the loss ramps all count steps.
    data_state = model_file.checkpoint.get(type(data).__qualname__, {})
    stored_size = data_state.get("global_batch_size")
    if not stored_size:
        stored_size = migrations.infer_global_batch_size(run.stored_config)
    size = data.get_local_batch_size(process_count) * process_count
    if stored_size not in (None, size):
        raise InputError(
            f"{model_file.path}: was trained with a global batch size of {stored_size}, not "
            f"{size}; resume with the same batch size and number of devices, or choose another "
            "run_dir. Only a run that began with data.global_batch_size can change its number of "
            "devices"
        )


def find_resume_checkpoint(
    config: DictConfig, run: RunDirectory, data: CompletionDataModule, process_count: int
) -> Path | None:
    """Find the checkpoint to resume from, and check that this job can continue it.

    Args:
        config: The resolved configuration of ``train``.
        run: The run directory.
        data: The data of the job.
        process_count: The number of ranks on all nodes.

    Returns:
        The path of the latest checkpoint, or None for a new run.

    Raises:
        InputError: The checkpoint is corrupt, is past a limit, or has another global batch size.
    """
    model_file = _read_latest_checkpoint(run)
    if model_file is None:
        return None
    _check_within_limits(model_file, config)
    _check_scheduler_length(model_file, config, run)
    _check_same_batch_size(model_file, run, data, process_count)
    return model_file.path
