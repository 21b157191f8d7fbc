"""The config values that a job inherits from a model file: the network of ``init``, and the
dataset that ``ckpt`` was trained on.

Only literal values enter a configuration, so a file cannot make Hydra run code.
"""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import hydra
from omegaconf import DictConfig, OmegaConf, open_dict

from pointmend import migrations
from pointmend.data.origin import LOADER_ARGUMENTS, Origin
from pointmend.errors import InputError
from pointmend.experiments.config.data_paths import find_data_paths
from pointmend.experiments.config.instantiation import get_model_class
from pointmend.experiments.config.overrides import get_override_keys, parse_sweep_values
from pointmend.experiments.model_files import read_cached_model
from pointmend.experiments.runs.directory import find_enclosing_run
from pointmend.networks import list_models, registry
from pointmend.networks.checkpoint import ModelFile

_log = logging.getLogger(__name__)

_DEFAULT_DATASET = "generated"
# No part starts with an underscore, as `_target_` and Hydra's other special keys do.
_LITERAL_KEY = re.compile(r"[A-Za-z]\w*(\.[A-Za-z]\w*)*")


def _is_literal(value: Any) -> bool:
    """Return whether Hydra would neither instantiate nor interpolate anything in ``value``."""
    if isinstance(value, dict):
        return all(
            _LITERAL_KEY.fullmatch(str(key)) and _is_literal(item) for key, item in value.items()
        )
    if isinstance(value, list):
        return all(map(_is_literal, value))
    if isinstance(value, str):
        return "${" not in value
    return isinstance(value, int | float | None)


def _find_data_origin(model_file: ModelFile) -> Origin | None:
    """Return the dataset that ``model_file`` was trained on, or None if it is unknown."""
    if "data" in model_file.description:
        return model_file.description["data"]
    run = find_enclosing_run(model_file.path)
    if run is None:
        return None
    origin = migrations.infer_data_origin(run.stored_config, run.read_record(), LOADER_ARGUMENTS)
    return cast(Origin | None, origin)


def describe_training_run(checkpoint_path: Path) -> dict[str, Any] | None:
    """Describe the run that wrote a checkpoint, so that a report can label its evaluations.

    Args:
        checkpoint_path: A model file.

    Returns:
        The ``trained`` entry of ``run.json``: the run's ``folder`` name, flat ``settings``,
        ``choices`` and ``overrides``. None if the file is not in a readable run directory.
    """
    run = find_enclosing_run(checkpoint_path.absolute())
    if run is None:
        return None
    try:
        record = run.read_record()
    except InputError:
        return None
    command: dict[str, Any] = {
        key: record[key] for key in ("choices", "overrides") if key in record
    }
    return {"folder": run.path.name, "settings": run.stored_config, **command}


def _has_option(group: str, name: str, config_directories: Sequence[Path]) -> bool:
    """Return whether ``<group>=<name>`` has a YAML file."""
    if not re.fullmatch(r"[\w/-]+", name):  # it may come from a model file
        return False
    return any((directory / group / f"{name}.yaml").is_file() for directory in config_directories)


def _get_only_name(names: Collection[str], key: str, group: str) -> str:
    """Return the one option of ``group`` that all files under ``key`` imply."""
    if len(names) > 1:
        raise InputError(f"{key}: these files differ in their {group}; add {group}=")
    return next(iter(names))


def _infer_dataset_name(checkpoint_paths: Sequence[str], config_directories: Sequence[Path]) -> str:
    """Return the ``data=`` option that the checkpoints were trained on."""
    origins = []
    for path in checkpoint_paths:
        model_file = read_cached_model(path)
        if model_file.description.get("imported"):
            raise InputError(
                f"{model_file.path}: its authors' format does not say what it was trained on; "
                "add data=, such as data=pcn data.root=PATH"
            )
        origins.append(_find_data_origin(model_file))
    if not all(origins):
        _log.warning("ckpt does not say what it was trained on; scoring data=%s", _DEFAULT_DATASET)
    names = {origin["name"] if origin else _DEFAULT_DATASET for origin in origins}
    name = _get_only_name(names, "ckpt", "data")
    if not _has_option("data", name, config_directories):
        raise InputError(f"ckpt: it was trained on {name}; add data=, or your --config-dir")
    return name


def _infer_model_name(model_file: ModelFile) -> str:
    """Return the registered name of the file's network, or "" if it has none."""
    description = model_file.description
    if description.get("name"):
        return description["name"]
    arguments = description["arguments"] or {}
    return registry.get_registered_name(model_file.get_network_class(), arguments) or ""


def _select_registered_model(overrides: list[str], config_directories: Sequence[Path]) -> list[str]:
    """Rewrite ``model=NAME`` for a registered network that has no YAML file."""
    names = parse_sweep_values("model", overrides)
    if len(names) != 1:
        return overrides
    name = names[0]
    if _has_option("model", name, config_directories) or name not in list_models():
        return overrides
    # No file lists the arguments of the network, so an override may add any.
    other_overrides = [
        f"++{override}" if override.startswith("model.") else override
        for override in overrides
        if not override.startswith("model=")
    ]
    return ["model=_registered", f"model.name='{name}'", *other_overrides]


def add_implied_overrides(
    command: str, overrides: Sequence[str], config_directories: Sequence[Path]
) -> list[str]:
    """Add the group choices that follow from model files and from the network registry.

    Args:
        command: ``"train"``, ``"evaluate"`` or ``"features"``.
        overrides: The quoted overrides of the command. They may sweep over several values.
        config_directories: Where Hydra searches for config files.

    Returns:
        The overrides, preceded by the ``data=`` of ``ckpt`` or the ``model=`` of ``init``.
    """
    keys = get_override_keys(overrides)
    implied_overrides = []
    if command == "evaluate" and "data" not in keys:
        paths = parse_sweep_values("ckpt", overrides)
        if paths:
            implied_overrides.append(f"data={_infer_dataset_name(paths, config_directories)}")
    if command == "train" and not keys & {"model", "experiment", "ablation"}:
        paths = parse_sweep_values("init", overrides)
        names = {_infer_model_name(read_cached_model(path)) for path in paths}
        if any(names):
            implied_overrides.append(f"model={_get_only_name(names, 'init', 'model')}")
    return _select_registered_model([*implied_overrides, *overrides], config_directories)


def _inherit_values(
    config: DictConfig, group: str, values: Mapping[str, Any], explicit_keys: Collection[str]
) -> None:
    """Write the literal ``values`` below ``group``, except at or above ``explicit_keys``."""
    for key, value in values.items():
        dotted_key = f"{group}.{key}"
        if any(f"{explicit_key}.".startswith(f"{dotted_key}.") for explicit_key in explicit_keys):
            continue
        if _is_literal({key: value}):
            OmegaConf.update(config, dotted_key, value, merge=False, force_add=True)
        elif group == "model" and key in config.model:
            with open_dict(config.model):
                del config.model[key]  # the stored value reaches the constructor directly


def inherit_data_config(config: DictConfig, explicit_keys: Collection[str]) -> None:
    """Set ``config.data`` to the dataset that ``config.ckpt`` was trained on, if that is known.

    Args:
        config: The configuration of ``evaluate``, changed in place.
        explicit_keys: The keys that keep their values.
    """
    model_file = read_cached_model(config.ckpt)
    origin = _find_data_origin(model_file)
    if origin:
        paths = find_data_paths(model_file.path, origin, config.data)
        _inherit_values(config, "data", origin["settings"] | paths, explicit_keys)


def read_initial_model(config: DictConfig) -> ModelFile:
    """Read the model file that ``config.init`` names.

    Args:
        config: The configuration of ``train``.

    Returns:
        The contents of the file.

    Raises:
        InputError: The file holds another network class than ``config.model``.
    """
    model_file = read_cached_model(config.init)
    if not model_file.matches_class(get_model_class(config)):
        name = model_file.description.get("name") or model_file.description["network"]
        raise InputError(
            f"init: {model_file.path} holds {name}; choose the model= that it was made with"
        )
    return model_file


def inherit_model_config(
    config: DictConfig, explicit_keys: Collection[str], choices: Mapping[str, str]
) -> None:
    """Set ``config.model`` to the network arguments that ``config.init`` stores.

    They replace the defaults of the model and of its size, but not what an override, a variant or
    an experiment has changed.

    Args:
        config: The configuration of ``train``, changed in place.
        explicit_keys: The keys that the overrides of the job set.
        choices: The selected option of each config group.
    """
    description = read_initial_model(config).description
    groups = [f"{group}={choices[group]}" for group in ("model", "size", "data")]
    defaults = OmegaConf.to_container(hydra.compose("train", groups).model)
    current = OmegaConf.to_container(config.model)
    assert isinstance(defaults, dict) and isinstance(current, dict)
    changed_keys = {f"model.{key!s}" for key in current if current[key] != defaults.get(key)}
    arguments = description["arguments"] or {}
    # The network may have been trained at another input size than it was constructed with.
    input_points = description.get("input_points")
    if input_points != arguments.get("input_points") and "model.input_points" not in explicit_keys:
        config.data.input_points = config.data.input_points or input_points
    _inherit_values(config, "model", arguments, {*explicit_keys, *changed_keys} - {"model"})


def merge_stored_config(
    config: DictConfig, stored_config: Mapping[str, Any], top_level_keys: Collection[str]
) -> None:
    """Copy literal values from the ``config.yaml`` of a run.

    Args:
        config: Changed in place.
        stored_config: The stored values by their dotted keys.
        top_level_keys: The keys and groups to copy.
    """
    for key, value in stored_config.items():
        if key.partition(".")[0] in top_level_keys and _is_literal({key: value}):
            OmegaConf.update(config, key, value, merge=False, force_add=True)
