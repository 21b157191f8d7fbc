"""Finding a checkpoint's dataset through its run directory. Model files store no paths."""

from collections.abc import Collection
from pathlib import Path

from omegaconf import MISSING, DictConfig, OmegaConf

from pointmend.data.origin import Origin
from pointmend.experiments.runs.directory import find_enclosing_run
from pointmend.migrations import FlatConfig


def _read_run_paths(checkpoint_path: Path, path_keys: Collection[str]) -> FlatConfig:
    """Read the values at and below ``data.<path key>`` of the run that wrote the checkpoint."""
    run = find_enclosing_run(checkpoint_path.resolve()) if path_keys else None
    if run is None:
        return {}
    working_directory = Path(run.read_record().get("directory", ""))
    paths = {}
    for dotted_key, value in run.stored_config.items():
        group, _, key = dotted_key.partition(".")
        if group != "data" or key.partition(".")[0] not in path_keys:
            continue
        paths[key] = value
        if isinstance(value, str) and key in path_keys:
            path = working_directory / Path(value).expanduser()
            # A project that was moved with its data has the same relative paths.
            if path.exists():
                paths[key] = str(path)
    return paths


def find_data_paths(checkpoint_path: Path, origin: Origin, defaults: DictConfig) -> FlatConfig:
    """Find the paths of the dataset that a model file was trained on.

    Args:
        checkpoint_path: The model file. Only one in a run directory has known paths.
        origin: What the file stores about its dataset. Earlier releases stored the paths too.
        defaults: The dataset's ``data`` group.

    Returns:
        Values by their dotted keys below ``data``. An unknown path whose default is null is
        mandatory (``???``), as the default would select other samples.
    """
    path_keys = origin.get("path_keys", [])
    mandatory_paths = {
        key: MISSING for key in path_keys if OmegaConf.select(defaults, key, default="") is None
    }
    return mandatory_paths | origin["paths"] | _read_run_paths(checkpoint_path, path_keys)
