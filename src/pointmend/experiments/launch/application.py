"""Running a command as a Hydra application. torch is imported only when a job starts."""

import argparse
import math
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pointmend.errors import DirectoryLockedError, InputError
from pointmend.experiments.config.groups import CONFIG_MODULE
from pointmend.experiments.config.model_defaults import provide_model_defaults
from pointmend.experiments.launch.command_line import (
    MULTIRUN_FLAGS,
    MULTIRUN_OVERRIDE,
    CommandLine,
    parse_command_line,
)
from pointmend.experiments.launch.hydra_errors import explain_config_error, explain_launch_error
from pointmend.experiments.launch.job_names import get_job_directory_name
from pointmend.utils.error_reporting import format_user_error, is_debug_enabled, report_error


def _call_hydra_main(
    task: Callable[[DictConfig], object], command_line: CommandLine, extra_arguments: Sequence[str]
) -> None:
    """Call ``task`` with each configuration that the overrides and ``extra_arguments`` give."""

    def name_job(sweep_directory: str, overrides: Sequence[str]) -> str:
        return get_job_directory_name(sweep_directory, overrides, command_line.fixed_keys)

    OmegaConf.register_resolver("pointmend.job_directory_name", name_job, replace=True)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra raises errors instead of printing them
    application = hydra.main(f"pkg://{CONFIG_MODULE}", command_line.command)(task)
    original_argv = sys.argv
    sys.argv = [original_argv[0], *command_line.overrides, *extra_arguments]
    try:
        with provide_model_defaults(command_line.overrides, command_line.config_directories):
            application()
    finally:
        sys.argv = original_argv


def _report_job_failure(error: Exception, run_directory: Path, is_sweep: bool) -> None:
    """Print the error of a job. A single run raises a bug again; a sweep prints its traceback."""
    if not is_sweep or isinstance(error, DirectoryLockedError):
        with suppress(OSError):
            run_directory.rmdir()  # Hydra created it; this fails unless it is empty
        report_error(error)
        return

    from pointmend.experiments.runs.record import write_failure

    message = format_user_error(error)
    write_failure(run_directory, message or f"{type(error).__name__}: {error}".partition("\n")[0])
    if message and not is_debug_enabled():
        report_error(error, f"job {run_directory.name}: ")
    else:
        traceback.print_exception(error)


def _run_jobs(command_line: CommandLine) -> int:
    """Run each job of the command, and return the number that failed."""
    failed_directories = []
    launcher_process_id = os.getpid()

    def run_task(config: DictConfig) -> float:
        """Return the validation or test CD-L1, which a hyperparameter search minimizes."""
        from pointmend.experiments.launch.jobs import run_job

        hydra_config = HydraConfig.get()
        run_directory = Path(hydra_config.runtime.output_dir)
        is_sweep = hydra_config.mode == RunMode.MULTIRUN
        if is_sweep:
            (run_directory / "error.txt").unlink(missing_ok=True)
        try:
            results = run_job(command_line.command, config, hydra_config, command_line.user_keys)
        except Exception as error:  # no job may stop a sweep; a bug keeps its traceback
            if isinstance(error, OmegaConfBaseException):
                message = explain_config_error(error, command_line.command, command_line.arguments)
                error = InputError(message)
            failed_directories.append(run_directory)
            _report_job_failure(error, run_directory, is_sweep)
            if os.getpid() != launcher_process_id:  # from a cluster, only an exception arrives
                raise InputError(f"a job failed; see {run_directory / 'error.txt'}") from None
            return math.inf
        return results.get("cd_l1", math.nan)

    try:
        _call_hydra_main(run_task, command_line, command_line.flags)
    except HydraException as error:
        if not str(error).startswith("hydra.mode changed"):
            raise
        # One of the user's config files asks for a sweep.
        _call_hydra_main(run_task, command_line, [MULTIRUN_OVERRIDE, *command_line.flags])
    return len(failed_directories)


def _print_job_config(
    command_line: CommandLine, flags: list[str], package: str | None, resolve: bool
) -> None:
    """Print the result of ``resolve_config``, where Hydra's ``--cfg job`` would print its input."""
    if MULTIRUN_FLAGS.intersection(flags):
        raise InputError("--cfg job prints one job; leave out -m, and give each key one value")

    def print_config(config: DictConfig) -> None:
        from pointmend.experiments.config.resolution import resolve_config
        from pointmend.experiments.runs.directory import RunDirectory

        hydra_config = HydraConfig.get()
        is_basic_sweeper = hydra_config.sweeper._target_.endswith(".BasicSweeper")
        resolve_config(
            command_line.command,
            config,
            list(hydra_config.overrides.task),
            hydra_config.runtime.choices,
            user_keys=command_line.user_keys,
            run=RunDirectory(Path(str(config.run_dir))),
            is_grid_sweep=command_line.is_sweep and is_basic_sweeper,
        )
        node = config if package in (None, "_global_") else OmegaConf.select(config, str(package))
        if node is None:
            raise InputError(f"--package {package}: is not in the configuration")
        print(
            OmegaConf.to_yaml(node, resolve=resolve).rstrip() if OmegaConf.is_config(node) else node
        )

    # One job in this process, in a directory that exists, so that Hydra creates nothing.
    _call_hydra_main(print_config, command_line, ["hydra.mode=RUN", "hydra.run.dir=.", *flags])


def run_command(command: str, arguments: Sequence[str]) -> int:
    """Run the jobs of a command. A job that fails is reported, and the rest of a sweep continues.

    Args:
        command: ``"train"``, ``"evaluate"`` or ``"features"``.
        arguments: The overrides and Hydra flags after ``command``.

    Returns:
        The exit status: 1 if a job failed, and otherwise 0.

    Raises:
        InputError: An override or a config file is invalid.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--cfg", "-c")
    parser.add_argument("--package", "-p")
    parser.add_argument("--resolve", action="store_true")
    try:
        command_line = parse_command_line(command, arguments)
        options, other_flags = parser.parse_known_args(command_line.flags)
        if options.cfg == "job":
            _print_job_config(command_line, other_flags, options.package, options.resolve)
            return 0
        return 1 if _run_jobs(command_line) else 0
    except Exception as error:  # an invalid YAML file can raise nearly any type
        message = explain_launch_error(error, command, arguments)
        if message is None:
            raise
        raise InputError(message) from error
