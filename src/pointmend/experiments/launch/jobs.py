"""One job of a command, inside ``hydra.main``."""

import logging
import signal
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from hydra.conf import HydraConf
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pointmend.errors import InputError
from pointmend.evaluation.formatting import print_results
from pointmend.evaluation.results import Results
from pointmend.experiments.config.overrides import get_override_keys
from pointmend.experiments.config.resolution import resolve_config
from pointmend.experiments.config.validation import check_missing_keys
from pointmend.experiments.evaluate import evaluate
from pointmend.experiments.features import train_feature_network
from pointmend.experiments.launch import processes
from pointmend.experiments.launch.ranks import LIGHTNING_LOGGER_NAMES
from pointmend.experiments.runs.directory import RunDirectory, lock_run_directory
from pointmend.experiments.train import train

COMMAND_FUNCTIONS = {"train": train, "evaluate": evaluate, "features": train_feature_network}


@contextmanager
def _propagate_interrupt() -> Iterator[None]:
    """Undo Lightning's handling of Ctrl-C, which ignores further ones and exits with status 1."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as error:
        if not isinstance(error.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from None


def _check_prediction_files_job(config: DictConfig, user_keys: Collection[str]) -> None:
    """Raise ``InputError`` if ``predictions=`` has no dataset, or runs in several processes."""
    if "data" not in user_keys:
        raise InputError("predictions: add the data= that they complete, such as data=pcn")
    if processes.is_externally_launched(config):
        raise InputError("predictions: one process scores them; start it without a launcher")


def _check_shared_directory(config: DictConfig, hydra_config: HydraConf) -> None:
    """Raise ``InputError`` if each rank would name the run directory after its own start time."""
    hydra_keys = get_override_keys(hydra_config.overrides.hydra)
    is_explicit = bool(hydra_keys & {"hydra.run.dir", "hydra.sweep.dir"})
    unresolved_directory = OmegaConf.to_container(OmegaConf.masked_copy(config, "run_dir"))
    has_timestamp = "${now:" in str(unresolved_directory)
    # Under submitit, the launcher has resolved the timestamp for all ranks.
    if has_timestamp and not is_explicit and not processes.is_under_submitit():
        raise InputError("processes that start separately need one directory; add run_dir=DIR")


def run_job(
    command: str, config: DictConfig, hydra_config: HydraConf, user_keys: Collection[str]
) -> Results:
    """Resolve the configuration of one job, run it in its locked directory and print its scores.

    Args:
        command: ``"train"``, ``"evaluate"`` or ``"features"``.
        config: What Hydra composed for the job. It is resolved in place.
        hydra_config: Hydra's own configuration for the job.
        user_keys: The keys and groups on the command line, without the implied ones.

    Returns:
        The contents of the job's ``metrics.json``.
    """
    for name in LIGHTNING_LOGGER_NAMES:
        logging.getLogger(name).setLevel(logging.WARNING)
    run = RunDirectory(Path(hydra_config.runtime.output_dir))
    is_first_process = processes.is_first_process(config)
    # The lock comes first, so that the stored run cannot change after it has been read.
    with lock_run_directory(run.path) if is_first_process else nullcontext():
        resolve_config(
            command,
            config,
            list(hydra_config.overrides.task),
            hydra_config.runtime.choices,
            user_keys=user_keys,
            run=run,
            is_grid_sweep=hydra_config.mode == RunMode.MULTIRUN
            and hydra_config.sweeper._target_.endswith(".BasicSweeper"),
        )
        if command == "evaluate" and config.predictions is not None:
            _check_prediction_files_job(config, user_keys)
        check_missing_keys(config)
        if processes.is_externally_launched(config):
            _check_shared_directory(config, hydra_config)
        with _propagate_interrupt():
            results = COMMAND_FUNCTIONS[command](config, run)
    if is_first_process:
        print_results(results)
        print(f"Results are in {run.path}")
    return results
