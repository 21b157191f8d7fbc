"""Detecting how this process was started, and which rank of its job it is."""

import os
import re

from omegaconf import DictConfig


def is_under_submitit() -> bool:
    """Return whether submitit started this process."""
    return "SUBMITIT_EXECUTOR" in os.environ


def is_under_torchrun() -> bool:
    """Return whether torchrun started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def count_srun_tasks() -> int:
    """Count the copies of this command that ``srun`` has started.

    Returns:
        The number of tasks, or 1 without ``srun``.
    """
    # Batch scripts and interactive shells have the variables of tasks too, but run a command once.
    in_script = os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ
    in_shell = "SLURM_PTY_PORT" in os.environ and os.isatty(0)
    if "SLURM_PROCID" not in os.environ or in_script or in_shell:
        return 1
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", os.environ.get("SLURM_NTASKS", 1)))


def uses_several_devices(config: DictConfig) -> bool:
    """Check whether a job asks for more than one device or node.

    Args:
        config: The configuration of the job.

    Returns:
        True also for ``devices=-1`` and ``devices=auto``.
    """
    devices = config.trainer.devices
    device_count = devices if isinstance(devices, int | str) else len(devices)
    return str(device_count) != "1" or config.trainer.num_nodes > 1


def is_externally_launched(config: DictConfig) -> bool:
    """Check whether torchrun or srun has started one copy of this process for each device.

    Args:
        config: The configuration of the job.

    Returns:
        False for the tasks of ``srun`` if the job uses one device, as those are independent.
    """
    return is_under_torchrun() or (count_srun_tasks() > 1 and uses_several_devices(config))


def strategy_starts_processes(config: DictConfig) -> bool:
    """Check whether the user chose a Lightning strategy that starts the ranks itself.

    Args:
        config: The configuration of the job.

    Returns:
        True for a strategy such as ``ddp_spawn``, unless the ranks are running already.
    """
    has_launcher = re.search("spawn|fork|notebook", str(config.trainer.strategy)) is not None
    return has_launcher and not is_externally_launched(config)


def needs_launch(config: DictConfig) -> bool:
    """Check whether this process must start the ranks of a distributed job.

    Args:
        config: The configuration of the job.

    Returns:
        True if it must call ``launch_ranks``, and is not a rank itself.
    """
    is_distributed = uses_several_devices(config) or config.trainer.strategy != "auto"
    is_rank = is_externally_launched(config) or "LOCAL_RANK" in os.environ
    return is_distributed and not is_rank and not strategy_starts_processes(config)


def is_first_process(config: DictConfig) -> bool:
    """Check whether this process is responsible for the files of the run.

    Args:
        config: The configuration of the job.

    Returns:
        True for global rank 0, and for the process that starts it.
    """
    if is_externally_launched(config):
        return int(os.environ.get("RANK", os.environ.get("SLURM_PROCID", 0))) == 0
    ranks = (int(os.environ.get(name, 0)) for name in ("LOCAL_RANK", "NODE_RANK"))
    return not uses_several_devices(config) or not any(ranks)
