"""Rejecting the options and keys that Hydra accepts although the command does not use them."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf

from pointmend.data.origin import LOADER_ARGUMENTS
from pointmend.errors import InputError
from pointmend.experiments.config.keys import KEY_HINTS, OPTIONAL_OUTPUT_KEYS

_SHARED_KEYS = ("run_dir", "seed", "trainer", "data", "hardware", "logger")
# The top-level keys that each command reads. Any other key must be used by an interpolation.
_COMMAND_KEYS = {
    "train": (
        *_SHARED_KEYS,
        "model",
        "loss",
        "optim",
        "init",
        "compile",
        "cuda_graph",
        "checkpoint_steps",
        "callbacks",
        "monitor",
        "monitor_mode",
        "tests",
        "name",
        "plot",
        "report",
    ),
    "evaluate": (
        *_SHARED_KEYS,
        *OPTIONAL_OUTPUT_KEYS,
        "model",
        "ckpt",
        "predictions",
        "allow_missing",
        "name",
        "split",
        "points",
        "target_points",
        "stage",
        "report",
        "plot",
    ),
    "features": (*_SHARED_KEYS, "lr"),
}
# The keys of the groups that no constructor validates.
_GROUP_KEYS = {
    "optim": ("lr", "batch_size", "epochs", "steps", "optimizer", "schedule"),
    "hardware": (
        "accelerator",
        "devices",
        "num_nodes",
        "strategy",
        "precision",
        "cpu_bfloat16",
        "matmul_precision",
        "cudnn_benchmark",
    ),
}
# Each key acts only through an interpolation at the second key, which a value there replaces.
_ALIASES = {
    "optim.lr": "optim.optimizer.lr",
    "optim.batch_size": "data.batch_size",
    "optim.steps": "trainer.max_steps",
    "optim.epochs": "trainer.max_epochs",
    "hardware.accelerator": "trainer.accelerator",
    "hardware.devices": "trainer.devices",
    "hardware.num_nodes": "trainer.num_nodes",
    "hardware.strategy": "trainer.strategy",
    "hardware.precision": "trainer.precision",
}
_VALIDATION_KEYS = (
    "trainer.limit_val_batches",
    "trainer.val_check_interval",
    "trainer.check_val_every_n_epoch",
    "trainer.num_sanity_val_steps",
)
_FIT_KEYS = (
    *_VALIDATION_KEYS,
    "optim",
    "loss",
    "trainer.max_*",
    "trainer.min_*",
    "trainer.limit_train_batches",
    "trainer.accumulate_grad_batches",
    "trainer.gradient_clip_*",
    "trainer.overfit_batches",
    "trainer.sync_batchnorm",
    "trainer.reload_dataloaders_*",
    "trainer.detect_anomaly",
)
_TRAIN_SPLIT_KEYS = ("data.augment", "data.target_points", "data.all_views", "data.seed")
# Arguments of the built-in datasets. A user's dataset may give these names another meaning.
_TRAIN_SPLIT_ARGUMENTS = ("views", "draws", "bend", "category_weights")
_SCAN_KEYS = (
    "data.input_points",
    "data.occlusion",
    "data.corruption",
    "data.edges",
    "data.augment.jitter",
    "data.augment.dropout",
)
_TRAINER_KEYS = ("trainer", "hardware", "logger", "data.*batch_size", "data.num_workers")
# These values are always accepted, as scoring prediction files on the CPU satisfies them.
_FILE_SCORING_VALUES = {
    "hardware": ("cpu", "auto"),
    "logger": ("csv", ["csv"]),
    "trainer.enable_progress_bar": (False, True),
}


class _UnusedKeys(NamedTuple):
    """Keys that a job does not read, and the reason that the error message gives."""

    patterns: tuple[str, ...]  # for fnmatch; each also covers the keys below it
    reason: str


def _list_options(group: str) -> list[str]:
    """List the options of ``group`` in Hydra's current search path."""
    return GlobalHydra.instance().config_loader().get_group_options(group)


def check_group_choices(override_values: Mapping[str, Any], choices: Mapping[str, str]) -> None:
    """Check the options of the groups that are optional, and that Hydra therefore skips.

    Args:
        override_values: The parsed overrides of the job.
        choices: The selected option of each config group.

    Raises:
        InputError: The selected loss, optimizer or large preset does not exist.
    """
    for group in ("loss", "optim"):
        choice = override_values.get(group)
        if choice is not None and choice not in _list_options(group):
            options = ", ".join(name for name in _list_options(group) if not name.startswith("_"))
            raise InputError(f"{group}={choice} does not exist; choose from {options}")
    if choices.get("size") == "large":
        large_models = _list_options("preset/large")
        if choices["model"] not in large_models:
            raise InputError(f"size=large exists only for model={', '.join(large_models)}")


def _find_interpolated_keys(config: DictConfig) -> set[str]:
    """Return the keys that interpolations refer to, without the dots of relative ones."""
    return set(re.findall(r"\$\{\.*([\w.]+)", str(OmegaConf.to_container(config))))


def make_unused_key_error(key: str, reason: str) -> InputError:
    """Create the error for a key that has no effect.

    Args:
        key: The dotted key.
        reason: Why it has no effect, or what to use instead.

    Returns:
        The error to raise.
    """
    return InputError(f"unused config key {key}: {reason}")


def _list_unknown_keys(command: str, config: DictConfig) -> Iterator[str]:
    """Yield the dotted keys of ``config`` that ``command`` does not read."""
    known_keys = _COMMAND_KEYS[command]
    levels = [("", config, known_keys)]
    for group, group_keys in _GROUP_KEYS.items():
        if group in known_keys and config.get(group):
            levels.append((f"{group}.", config[group], group_keys))
    for prefix, node, node_keys in levels:
        for key, value in node.items_ex(resolve=False):
            # A group whose file sets nothing leaves an empty dict.
            if value != {} and key not in node_keys:
                yield f"{prefix}{key!s}"


def check_known_keys(command: str, config: DictConfig) -> None:
    """Check that the command or an interpolation reads each key of a configuration.

    Args:
        command: ``"train"``, ``"evaluate"`` or ``"features"``.
        config: The composed configuration.

    Raises:
        InputError: A file or an override has added an unknown key.
    """
    interpolated_keys = _find_interpolated_keys(config)
    for key in _list_unknown_keys(command, config):
        # evaluate shares its presets with train, so it gets their optimizer and loss.
        is_from_preset = command == "evaluate" and key in ("optim", "loss")
        is_interpolated = any(f"{name}.".startswith(f"{key}.") for name in interpolated_keys)
        if not is_from_preset and not is_interpolated:
            default_hint = f"`pointmend {command} --cfg job` lists all"
            raise make_unused_key_error(key, KEY_HINTS.get((command, key), default_hint))


def _list_train_split_keys(node: DictConfig, prefix: str) -> Iterator[str]:
    """Yield the keys of a built-in dataset, and of its parts, that only its train split reads."""
    if str(node.get("_target_")).startswith("pointmend."):
        yield from (f"{prefix}.{name}" for name in _TRAIN_SPLIT_ARGUMENTS)
        for name, part in (node.get("parts") or {}).items():
            if isinstance(part, DictConfig):
                yield from _list_train_split_keys(part, f"{prefix}.parts.{name}")


def _list_unused_evaluation_keys(config: DictConfig) -> Iterator[_UnusedKeys]:
    """Yield the keys that this evaluation does not read."""
    yield _UnusedKeys(_FIT_KEYS, "evaluate does not train")
    if config.split != "train":
        keys = (*_TRAIN_SPLIT_KEYS, *_list_train_split_keys(config.data, "data"))
        yield _UnusedKeys(keys, f"it applies to the train split, and split={config.split}")
    else:
        yield _UnusedKeys(("data.corruption",), "the train split is never corrupted")
    if config.stage is None:
        yield _UnusedKeys(("data.edges",), "edge labels are scored only with stage=")
    if "_target_" not in config.model:
        yield _UnusedKeys(("model.*", "size"), "add the model= that it applies to")
    yield _UnusedKeys(("hardware.cudnn_benchmark",), "it applies to training")
    precision_keys = ["hardware.cpu_bfloat16", "hardware.matmul_precision"]
    if "mixed" in str(config.trainer.precision):
        precision_keys += ["hardware.precision", "trainer.precision"]
    yield _UnusedKeys(tuple(precision_keys), "scores are computed in float32")
    if config.predictions is None:
        yield _UnusedKeys(("allow_missing",), "it applies to predictions=")
    else:
        yield _UnusedKeys(_TRAINER_KEYS, "predictions= scores files one by one on the CPU")


def _list_unused_keys(command: str, config: DictConfig) -> Iterator[_UnusedKeys]:
    """Yield the keys that this job does not read."""
    part_keys = tuple(f"data.parts.*.{name}" for name in LOADER_ARGUMENTS)
    yield _UnusedKeys(part_keys, "set it on data, for all parts")
    yield _UnusedKeys(("trainer.logger",), "choose one with logger=")
    yield _UnusedKeys(("logger.save_dir", "logger.*.save_dir"), "logs are written to run_dir")
    yield _UnusedKeys(("trainer.limit_predict_batches",), "no command calls Trainer.predict")
    if command == "evaluate":
        yield from _list_unused_evaluation_keys(config)
        return
    yield _UnusedKeys(
        ("trainer.limit_test_batches",), "it applies to evaluate, and to tests.<name>"
    )
    if command == "features":
        yield _UnusedKeys(_SCAN_KEYS, "features trains on the complete shapes alone")
        yield _UnusedKeys((*_VALIDATION_KEYS, "data.test_seed"), "features does not validate")


def check_overrides_are_used(
    command: str, config: DictConfig, override_values: Mapping[str, Any]
) -> None:
    """Check that each override has an effect on this job.

    Config files may set unused keys, as all commands share them.

    Args:
        command: ``"train"``, ``"evaluate"`` or ``"features"``.
        config: The composed configuration.
        override_values: The parsed overrides of the job.

    Raises:
        InputError: The job does not read a key, or another key replaces it.
    """
    keys = [
        key
        for key, value in override_values.items()
        if value not in _FILE_SCORING_VALUES.get(key, ())
    ]
    for patterns, reason in _list_unused_keys(command, config):
        for key in keys:
            if any(fnmatchcase(f"{key}.", f"{pattern}.*") for pattern in patterns):
                raise make_unused_key_error(key, reason)
    if "optim.batch_size" in keys and {"data.batch_size", "data.global_batch_size"} & set(keys):
        raise make_unused_key_error("optim.batch_size", "the batch size under data replaces it")
    interpolated_keys = _find_interpolated_keys(config)
    for key in keys:
        # A relative interpolation, such as ${..lr}, has only the end of its key.
        is_interpolated = any(f".{key}".endswith(f".{name}") for name in interpolated_keys)
        if key in _ALIASES and not is_interpolated:
            reason = f"{_ALIASES[key]} is set and replaces it, so give only that"
            raise make_unused_key_error(key, reason)


def check_missing_keys(config: DictConfig) -> None:
    """Check that no mandatory value (``???``) is left.

    Args:
        config: The resolved configuration.

    Raises:
        InputError: The message lists the overrides to add.
    """
    missing_keys = OmegaConf.missing_keys(config)
    if missing_keys:
        overrides = " ".join(f"{key}=..." for key in sorted(missing_keys))
        hint = "; docs/data.md has each dataset's download" if "root=" in overrides else ""
        raise InputError(f"missing config value: add {overrides}{hint}")
