"""``run.json``: the command, data, model files, commit and library versions of a run."""

import json
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from torch import nn

from pointmend import migrations
from pointmend.data import Source
from pointmend.data.cache import compute_digest
from pointmend.errors import InputError
from pointmend.experiments.model_files import read_cached_model
from pointmend.experiments.runs.git_state import find_git_state
from pointmend.geometry.resampling import subsample_evenly
from pointmend.utils.files import atomic_path

_RECORD_FILE_NAME = "run.json"
_RECORDED_PACKAGES = ("pointmend", "torch", "pytorch-lightning", "hydra-core", "numpy", "numba")
_FINGERPRINT_CLOUD_COUNT = 16
_MODEL_FILE_KEYS = ("init", "ckpt", "fpd")


def read_record(directory: Path) -> dict[str, Any]:
    """Read the ``run.json`` of a run.

    Args:
        directory: The run directory.

    Returns:
        Its contents, always with a ``format_version``. Empty if there is no such file.

    Raises:
        InputError: The file is not a JSON object.
    """
    path = directory / _RECORD_FILE_NAME
    if not path.exists():
        return {}
    try:
        record = json.loads(path.read_bytes())
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise InputError(f"{path}: is corrupt; delete it and run the same command again")
    return migrations.upgrade_run_record(record)


def _describe_hydra_job() -> dict[str, Any]:
    """Return the overrides, group choices and sweep index of the current job, if there is one."""
    if not HydraConfig.initialized():
        return {}
    hydra_config = HydraConfig.get()
    choices = hydra_config.runtime.choices
    return {
        "overrides": list(hydra_config.overrides.task),
        "choices": {key: name for key, name in choices.items() if not key.startswith("hydra/")},
        "job": OmegaConf.select(hydra_config, "job.num"),  # type: ignore[arg-type]
    }


def _save_record(directory: Path, record: dict[str, Any]) -> None:
    """Write ``record`` to ``run.json``."""
    with atomic_path(directory / _RECORD_FILE_NAME) as temporary_path:
        temporary_path.write_text(json.dumps(record, indent=2) + "\n")


def compute_data_fingerprint(source: Source) -> str:
    """Hash the ids of all shapes of a split and a few of its clouds.

    Args:
        source: The split.

    Returns:
        A hexadecimal digest that does not depend on where the files are.
    """
    statistics = []
    for index in subsample_evenly(range(len(source.shapes)), _FINGERPRINT_CLOUD_COUNT):
        if source.has_targets:
            cloud = source.complete(index)
        else:
            cloud = source.scan(index, 0, np.random.default_rng(0))
        # Rounded, as another CPU may compute the last bits differently.
        statistics.append((len(cloud), f"{cloud.std(dtype=float):.4f}"))
    return compute_digest(([tuple(shape) for shape in source.shapes], statistics))


def _describe_data(sources: Mapping[str, Source]) -> dict[str, dict[str, str]]:
    """Return the record entries that identify the data, each with a digest for every split."""
    return {
        "data": {split: compute_data_fingerprint(source) for split, source in sources.items()},
        "contents": {split: compute_digest(source.contents()) for split, source in sources.items()},
    }


def has_data_changed(directory: Path, sources: Mapping[str, Source]) -> bool:
    """Compare data with the digests in the record of a run.

    Args:
        directory: The run directory.
        sources: The current data, by split.

    Returns:
        True if a digest differs. One that the record lacks counts as equal.
    """
    record = read_record(directory)
    entries = _describe_data(sources)
    return any(record.get(key, digests) != digests for key, digests in entries.items())


def check_same_data(directory: Path, sources: Mapping[str, Source]) -> None:
    """Check that the checkpoints of a run, if it has any, were trained on the current data.

    Args:
        directory: The run directory.
        sources: The current data, by split.

    Raises:
        InputError: The data has changed.
    """
    if (directory / "checkpoints").exists() and has_data_changed(directory, sources):
        raise InputError(
            f"{directory}: its data has changed since it was trained; choose another run_dir"
        )


def _compute_input_digests(config: DictConfig, keys: Iterable[str]) -> dict[str, str]:
    """Hash the model file at each of ``keys`` that names one."""
    paths = {key: config.get(key) for key in keys}
    return {
        key: read_cached_model(path).compute_digest()
        for key, path in paths.items()
        if not isinstance(path, DictConfig | None)
    }


def find_changed_input(directory: Path, config: DictConfig) -> str | None:
    """Find a model file that holds another network or other weights than when a run read it.

    The records of earlier releases have no digests, so their files count as unchanged.

    Args:
        directory: The run directory.
        config: The configuration that names the files.

    Returns:
        The config key of the first such file, or None.
    """
    stored_digests = read_record(directory).get("inputs", {})
    digests = _compute_input_digests(config, stored_digests)
    return next((key for key in digests if digests[key] != stored_digests[key]), None)


def record_inputs(directory: Path, config: DictConfig) -> None:
    """Add the digests of the model files that a run reads to its record.

    Args:
        directory: The run directory.
        config: The configuration that names the files.
    """
    digests = _compute_input_digests(config, _MODEL_FILE_KEYS)
    if digests:
        _save_record(directory, read_record(directory) | {"inputs": digests})


def record_name(directory: Path, name: str | None) -> None:
    """Replace the name in the record of a run.

    Args:
        directory: The run directory.
        name: The label in a report, or None.
    """
    _save_record(directory, read_record(directory) | {"name": name})


def _describe_code(network: object, resumed_record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the record entries for the user's code, now and in earlier jobs of a resumed run."""
    state = find_git_state(network)
    earlier_states = list(resumed_record.get("earlier_git", ()))
    if resumed_record.get("git") not in (None, state):
        earlier_states.append(resumed_record["git"])
    return {"git": state, "earlier_git": earlier_states}


def write_record(
    directory: Path, seed: int, sources: Mapping[str, Source], network: object, **entries: Any
) -> None:
    """Write the ``run.json`` of a run that starts or resumes.

    Args:
        directory: The run directory.
        seed: The seed of the run.
        sources: The data that the run reads, by split.
        network: If it is a module, its number of parameters is recorded.
        **entries: Further entries of the record.

    Raises:
        InputError: The checkpoints in ``directory`` were trained on other data.
    """
    check_same_data(directory, sources)
    resumed_record = read_record(directory) if (directory / "checkpoints").exists() else {}
    record = {
        "format_version": resumed_record.get("format_version", migrations.RUN_FORMAT_VERSION),
        "seed": seed,
        **_describe_data(sources),
        "directory": str(Path.cwd()),  # the base of the relative paths in config.yaml
        "inputs": resumed_record.get("inputs", {}),
        **entries,
        **_describe_code(network, resumed_record),
        "versions": {
            "python": platform.python_version(),
            **{name: version(name) for name in _RECORDED_PACKAGES},
        },
    }
    if isinstance(network, nn.Module):
        record["parameters"] = sum(parameter.numel() for parameter in network.parameters())
    _save_record(directory, record | _describe_hydra_job())


def write_failure(directory: Path, message: str) -> None:
    """Write the files that a report needs to list a failed job of a sweep.

    Args:
        directory: The run directory of the job.
        message: The contents of ``error.txt``, in one line.
    """
    with atomic_path(directory / "error.txt") as temporary_path:
        temporary_path.write_text(f"{message}\n", encoding="utf-8", errors="backslashreplace")
    if not read_record(directory):
        record = {"format_version": migrations.RUN_FORMAT_VERSION}
        _save_record(directory, record | _describe_hydra_job())
