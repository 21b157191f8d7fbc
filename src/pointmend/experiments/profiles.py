"""``pointmend profile``: the networks that a command names, and the file ``profile.json``."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from pointmend.errors import InputError
from pointmend.experiments.builders import instantiate_network
from pointmend.experiments.config.composition import compose
from pointmend.experiments.config.overrides import get_override_keys, parse_sweep_values, quote_path
from pointmend.experiments.launch.hydra_errors import explain_launch_error
from pointmend.experiments.model_files import clear_model_cache, read_cached_model
from pointmend.experiments.runs.directory import RunDirectory, find_enclosing_run
from pointmend.networks.checkpoint import describe_network, load_network, read_model
from pointmend.profiling import Profile
from pointmend.utils.files import atomic_path

PROFILE_FILE_NAME = "profile.json"
_FORMAT_VERSION = 1
# The config groups that can change a network. Of these, only ``model`` has keys that do.
_GROUPS = ("model", "size", "data", "experiment", "variant")
_MODEL_CHANGES_PREFIX = "model_changes."


class ProfileJob(NamedTuple):
    """A network to profile.

    Attributes:
        label: Its name in the printed table.
        network: The network.
        run_directory: The run that it is the result of, which stores its profile.
        n_points: The output size that the run requested.
    """

    label: str
    network: nn.Module
    run_directory: Path | None = None
    n_points: int | None = None


def iterate_configured_jobs(
    overrides: Sequence[str], config_directory: Path | None = None
) -> Iterator[ProfileJob]:
    """Build the networks that overrides describe, one at a time.

    Args:
        overrides: ``ckpt=``, ``model=`` or both, and any that change the network. Those two may
            list several values, and ``ckpt`` may be a glob pattern.
        config_directory: The user's own config files.

    Yields:
        A job for each value.
    """
    for key in sorted(get_override_keys(overrides) - {"ckpt", *_GROUPS}):
        if not key.startswith("model."):
            raise InputError(f"{key} does not change the network; see `pointmend profile --help`")
    quoted = [quote_path(override, override.startswith("ckpt=")) for override in overrides]
    paths = parse_sweep_values("ckpt", quoted)
    names = parse_sweep_values("model", quoted)
    changes = [override for override in overrides if not override.startswith(("ckpt=", "model="))]
    if not (paths or names or get_override_keys(changes) & {"experiment"}):
        raise InputError("name what to profile: model=NAME, ckpt=FILE or a directory of runs")
    for path, name in product(paths or [""], names or [""]):
        job_overrides = [f"model={name}", *changes] if name else changes
        try:
            yield _build_job(path, job_overrides, config_directory)
        finally:
            clear_model_cache()


def _build_job(path: str, overrides: list[str], config_directory: Path | None) -> ProfileJob:
    """Build the network of a model file, of ``overrides``, or of the file changed by them."""
    if path and not overrides:
        model_file = read_cached_model(path)
        run = find_enclosing_run(model_file.path)
        network = model_file.build_network(model_file.get_network_class())
        return ProfileJob(path, network, run.path if run else None)
    overrides = [f"init={path}", *overrides] if path else overrides
    try:
        config = compose("train", overrides, config_directory)
    except Exception as error:  # an invalid YAML file can raise nearly any type
        message = explain_launch_error(error, "train", overrides)
        if message is None:
            raise
        raise InputError(message) from error
    network = instantiate_network(config)
    return ProfileJob(path or _get_model_name(network), network)


def _get_model_name(network: nn.Module) -> str:
    """Return the registered name of a network, or else that of its class."""
    description = describe_network(network)
    return description["name"] or description["network"]


def load_run_job(directory: Path) -> ProfileJob | None:
    """Load the network that a run trained or evaluated.

    Args:
        directory: A run directory.

    Returns:
        The job, or None if the run has no model file, as after ``evaluate predictions=``.
    """
    best_path = directory / "checkpoints" / "best.ckpt"
    if best_path.is_file():
        return ProfileJob(str(directory), load_network(best_path), directory)
    config = RunDirectory(directory).stored_config
    if not config.get("ckpt"):
        return None
    changes: dict[str, Any] = {
        key.removeprefix(_MODEL_CHANGES_PREFIX): value
        for key, value in config.items()
        if key.startswith(_MODEL_CHANGES_PREFIX)
    }
    model_file = read_model(str(config["ckpt"]))
    network = model_file.build_network(model_file.get_network_class(), **changes)
    return ProfileJob(str(directory), network, directory, config.get("points"))


def record_profile(job: ProfileJob, profile: Profile) -> dict[str, Any]:
    """Write a profile to the job's run directory, if it has one, for ``pointmend report``.

    Args:
        job: What was profiled.
        profile: The measurements.

    Returns:
        The contents of ``profile.json``.
    """
    record = {"format_version": _FORMAT_VERSION, "model": _get_model_name(job.network)}
    record |= asdict(profile)
    if job.run_directory:
        with atomic_path(job.run_directory / PROFILE_FILE_NAME) as temporary_path:
            temporary_path.write_text(json.dumps(record, indent=2) + "\n")
    return record
