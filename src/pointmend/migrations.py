"""Pure functions that read the data that earlier releases stored.

=============  ========================================================================
Run format     What differs from the current format
=============  ========================================================================
1              ``run.json`` has no ``format_version``. ``config.yaml`` lists ``Penalty``
               loss terms, and some keys had other defaults. Checkpoints describe
               neither their dataset nor a registered name. All of format 2 applies too.
2              An explicit length did not disable the other limits, and ``size=`` or
               ``model=`` could replace the optimizer. There is no global batch size.
               Checkpoints store the paths of their dataset. ``loss=mend_solid`` has two
               terms fewer.
3              Current.
=============  ========================================================================

A flat configuration maps dotted keys, such as ``"optim.lr"``, to plain values.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

type FlatConfig = dict[str, Any]

# Run directories

RUN_FORMAT_VERSION = 3

# In format 1, this term read a loss that the network computes. Now a weight is enough.
_REMOVED_LOSS_TERM = "pointmend.losses.Penalty"
_FORMAT_1_DEFAULT_KEYS = (
    "model.detector_k",
    "model.detector_ratio",
    "model.input_points",
    "data.all_views",
)
# Losses that mend_solid gained in format 3. An earlier run continues without them.
_FORMAT_2_LOSS_WEIGHTS = {"loss.weights.box_occupancy": 0.0, "loss.weights.thin_coverage": 0.0}
# Keys that were added later, with the values that earlier runs had in effect.
_ADDED_KEYS = {
    **_FORMAT_2_LOSS_WEIGHTS,
    "data.augment.mirror_x": 0.0,
    "data.corruption._target_": "pointmend.data.Corruption",
    "data.corruption.noise": 0.0,
    "data.corruption.keep_fraction": 1.0,
    "data.corruption.rotation": 0.0,
    "data.corruption.outlier_fraction": 0.0,
    "data.protocol": "pcn",
    "data.replay_repeats": 1,
    "data.replay_capacity": 4096,
    "data.extended_scans": 0.0,
    "data.extended_shapes": 0.0,
    "data.parts.generated.extended_scans": 0.0,
    "data.parts.generated.extended_shapes": 0.0,
    "data.parts.meshes.extended_scans": 0.0,
    "model.sample_input": False,
    "monitor": "val/cd_l1",
}
# The groups that determined the optimizer and the length of a format 2 run.
_FORMAT_2_GROUPS = ("model", "size", "optim", "experiment", "variant", "ablation", "schedule")
_FORMAT_2_GROUP_CATEGORIES = {
    "similar": ("bed", "bench", "bookshelf", "bus"),
    "dissimilar": ("guitar", "motorbike", "pistol", "skateboard"),
}
_FORMAT_2_LIMIT_KEYS = ("trainer.max_steps", "trainer.max_epochs")
# The only classes that a stored config.yaml may select.
_FORMAT_2_OPTIM_TARGETS = (
    "torch.optim.Adam",
    "torch.optim.AdamW",
    "pointmend.training.optimizers.MatrixDecayAdamW",
    "pointmend.training.optimizers.Muon",
    "pointmend.training.schedules.EpochCosine",
    "pointmend.training.schedules.EpochDecay",
    "pointmend.training.schedules.Staircase",
    "pointmend.training.schedules.WarmupCosine",
)


def upgrade_run_record(record: dict[str, Any]) -> dict[str, Any]:
    """Add the ``format_version`` that a format 1 ``run.json`` lacks.

    Args:
        record: The contents of ``run.json``.

    Returns:
        A copy that has a ``format_version``.
    """
    return {"format_version": 1} | record


def is_foreign_record(record: Mapping[str, Any]) -> bool:
    """Tell another program's ``run.json`` from one of format 1, as neither has a version.

    Args:
        record: A result of ``upgrade_run_record``.

    Returns:
        True if pointmend did not write it.
    """
    return record["format_version"] == 1 and "versions" not in record


def upgrade_run_config(stored_config: FlatConfig) -> FlatConfig:
    """Remove the ``Penalty`` loss terms of a format 1 run.

    Args:
        stored_config: The flat ``config.yaml``.

    Returns:
        A copy without the keys of those terms.
    """
    removed_prefixes = tuple(
        key.removesuffix("_target_")
        for key, value in stored_config.items()
        if value == _REMOVED_LOSS_TERM
    )
    return {
        key: value for key, value in stored_config.items() if not key.startswith(removed_prefixes)
    }


def add_missing_keys(stored_config: FlatConfig, current_keys: Collection[str]) -> FlatConfig:
    """Add the keys that did not exist when a run was stored, so that it can be compared.

    Args:
        stored_config: The flat ``config.yaml``.
        current_keys: The keys of the configuration to compare it with. No others are added.

    Returns:
        A copy with the values that the run had in effect.
    """
    return {key: value for key, value in _ADDED_KEYS.items() if key in current_keys} | stored_config


def add_dataset_name(results: dict[str, Any], record: Mapping[str, Any]) -> dict[str, Any]:
    """Add the key ``dataset`` to a ``metrics.json`` from before that key existed.

    Args:
        results: The contents of ``metrics.json``.
        record: The contents of the run's ``run.json``.

    Returns:
        The results, in which a missing name is the run's value of ``data=``.
    """
    return {"dataset": record.get("choices", {}).get("data")} | results


def add_group_categories(results: dict[str, Any]) -> dict[str, Any]:
    """Add the members of each group to a ``metrics.json`` of format 2, which has only its means.

    Args:
        results: The contents of ``metrics.json``.

    Returns:
        The results, in which each entry of ``per_group`` has ``categories``.
    """
    groups = {
        name: {"categories": list(_FORMAT_2_GROUP_CATEGORIES.get(name, ()))} | scores
        for name, scores in results.get("per_group", {}).items()
    }
    return results | {"per_group": groups} if groups else results


def merge_unreached_epoch_limits[Run](
    groups: Mapping[tuple[tuple[str, str], ...], list[Run]],
    read_final_state: Callable[[list[Run]], object],
) -> list[list[Run]]:
    """Merge groups of runs that differ only in an epoch limit that had no effect.

    Formats 1 and 2 stored the default epoch limit beside an explicit number of steps. The same
    command now stores ``trainer.max_epochs=-1``.

    Args:
        groups: Runs by the sorted items of their flat ``config.yaml``, with values as strings.
        read_final_state: Returns how a group's training ended, or None if that is unknown. The
            limit had no effect if this is the same with and without it.

    Returns:
        The merged groups, in their original order.
    """
    merged = dict(groups)
    for key in groups:
        unlimited_key = tuple(sorted((dict(key) | {"trainer.max_epochs": "-1"}).items()))
        if unlimited_key != key and unlimited_key in merged:
            final_state = read_final_state(merged[key])
            if final_state and final_state == read_final_state(merged[unlimited_key]):
                merged[unlimited_key] = merged[unlimited_key] + merged.pop(key)
    return list(merged.values())


def list_formerly_hashed_overrides(overrides: Mapping[str, str]) -> list[Mapping[str, str]]:
    """List the overrides whose hash ended the directory name of a sweep's job in earlier releases.

    Args:
        overrides: The unparsed values of the job's overrides by their keys, without ``run_dir``.

    Returns:
        One selection for each earlier rule. Format 2 hashed all, including tests and ``name``.
    """
    return [overrides]


def select_changed_defaults(stored_config: FlatConfig, format_version: int) -> FlatConfig:
    """Select the keys of a run whose defaults have changed since its format.

    Args:
        stored_config: The flat ``config.yaml``.
        format_version: That of its ``run.json``.

    Returns:
        Those keys, with the values that the run started with.
    """
    defaults: FlatConfig = {}
    if format_version == 1:
        keys = stored_config.keys() & _FORMAT_1_DEFAULT_KEYS
        defaults |= {key: stored_config[key] for key in keys}
    if format_version <= 2:
        defaults |= _FORMAT_2_LOSS_WEIGHTS
    return defaults


def has_same_groups(overrides: FlatConfig, stored_overrides: FlatConfig) -> bool:
    """Check that a command selects the config groups that a format 1 or 2 run started with.

    Args:
        overrides: The parsed overrides of the current command.
        stored_overrides: The parsed overrides in ``run.json``.

    Returns:
        True if the command may resume the run with its stored optimizer and limits.
    """
    return all(overrides.get(group) == stored_overrides.get(group) for group in _FORMAT_2_GROUPS)


def select_format_2_optim(
    stored_config: FlatConfig,
    stored_overrides: FlatConfig,
    current_optim: FlatConfig,
    overrides: FlatConfig,
) -> FlatConfig | None:
    """Select the stored ``optim`` of a run whose command now composes to another optimizer.

    Args:
        stored_config: The flat ``config.yaml`` of a format 1 or 2 run.
        stored_overrides: The parsed overrides in its ``run.json``.
        current_optim: The ``optim.*`` keys that the current command composes to.
        overrides: The parsed overrides of the current command.

    Returns:
        The stored ``optim.*`` keys, whose ``_target_`` values are safe to instantiate. None if
        the current ``optim`` applies.
    """
    has_recipe = "experiment" in overrides or "ablation" in overrides
    replaces_model = "model" in overrides or "variant" in overrides
    if "optim" not in overrides and not (has_recipe and replaces_model):
        return None
    # A key that only the stored command had must still count as a change.
    if any(key.startswith("optim.") and key not in overrides for key in stored_overrides):
        return None
    stored_optim = {key: value for key, value in stored_config.items() if key.startswith("optim.")}
    for key, value in stored_optim.items():
        is_hydra_key = key.endswith("_")  # _target_ or _partial_
        if is_hydra_key and value not in (*_FORMAT_2_OPTIM_TARGETS, True, current_optim.get(key)):
            return None
    return stored_optim


def select_format_2_limits(stored_config: FlatConfig, current_trainer: FlatConfig) -> FlatConfig:
    """Select the limits of a format 1 or 2 run that its explicit length now disables.

    Args:
        stored_config: The flat ``config.yaml``.
        current_trainer: The ``trainer.*`` keys that the current command composes to.

    Returns:
        The stored limits to restore. Empty if the explicit length has changed.
    """
    limits = {}
    for key in _FORMAT_2_LIMIT_KEYS:
        if key not in current_trainer:
            continue
        stored_limit = stored_config.get(key)
        if current_trainer[key] != -1:
            if current_trainer[key] != stored_limit:
                return {}
        elif isinstance(stored_limit, int) and stored_limit > 0:
            limits[key] = stored_limit
    return limits


def lacks_global_batch_size(stored_config: FlatConfig) -> bool:
    """Check whether a run started with a per-process batch size, as all did up to format 2.

    Args:
        stored_config: The flat ``config.yaml``. Empty if there is no run.

    Returns:
        True if the run must not adopt the global batch size of its recipe.
    """
    return bool(stored_config) and stored_config.get("data.global_batch_size") is None


def infer_global_batch_size(stored_config: FlatConfig) -> int | None:
    """Compute the global batch size of a format 1 or 2 run, whose checkpoints store none.

    Args:
        stored_config: The flat ``config.yaml``.

    Returns:
        The number of samples in a step. None if the run used all available devices.
    """
    devices = stored_config.get("trainer.devices")
    device_count = len(devices) if isinstance(devices, list) else devices
    batch_size = stored_config.get("data.batch_size")
    if not isinstance(device_count, int) or device_count < 1 or batch_size is None:
        return None
    return batch_size * device_count * stored_config["trainer.num_nodes"]


def infer_data_origin(
    stored_config: FlatConfig, record: Mapping[str, Any], loader_arguments: Collection[str]
) -> dict[str, Any] | None:
    """Describe the dataset of a format 1 checkpoint, from the run directory around it.

    Args:
        stored_config: The flat ``config.yaml``.
        record: The contents of ``run.json``.
        loader_arguments: The keys below ``data`` that do not identify the dataset.

    Returns:
        The ``data`` entry of a current model description. None if the dataset is unknown.
    """
    name = record.get("choices", {}).get("data")
    if not name:
        return None
    settings = {}
    for dotted_key, value in stored_config.items():
        group, _, key = dotted_key.partition(".")
        if group == "data" and key and key.partition(".")[0] not in loader_arguments:
            settings[key] = value
    return {"name": name, "settings": settings, "paths": {}}


# Model files


def add_best_value(callback_state: dict[str, Any]) -> dict[str, Any]:
    """Add ``best_value`` to a state of ``BestAndLast`` from when CD-L1 was its only metric.

    Args:
        callback_state: The entry of the callback in a checkpoint.

    Returns:
        A state with the key. Its value is infinite if there has been no validation.
    """
    if "best_value" in callback_state:
        return callback_state
    return callback_state | {"best_value": callback_state["best"]["cd_l1"]}


def predates_registered_names(description: Mapping[str, Any]) -> bool:
    """Check whether a model file identifies its network by the class name alone.

    Args:
        description: The model description of the file.

    Returns:
        True for a file from a format 1 run. It has no ``name`` entry, even for a built-in network.
        In later files, ``name`` is None only for a network that the user did not register.
    """
    return "name" not in description


def remove_data_paths(description: dict[str, Any]) -> dict[str, Any]:
    """Remove the dataset paths that the checkpoints of format 2 runs store.

    Args:
        description: The model description of the checkpoint.

    Returns:
        A description with only the keys of those paths.
    """
    origin = description.get("data")
    if not origin or not origin["paths"]:
        return description
    return description | {"data": origin | {"paths": {}, "path_keys": list(origin["paths"])}}


# Prepared datasets


def upgrade_dataset_manifest(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Add ``finished`` to a ``dataset.json`` from before that key existed.

    Args:
        manifest: The contents of ``dataset.json``.

    Returns:
        A copy with the key. Such a file was written only after the dataset was complete.
    """
    return {"finished": True, **manifest}
