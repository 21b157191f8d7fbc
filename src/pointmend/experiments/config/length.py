"""The length of a run. Lightning stops at the first limit, so an explicit one disables others."""

from collections.abc import Sequence

from omegaconf import DictConfig, OmegaConf

from pointmend.errors import InputError
from pointmend.experiments.config.group_files import read_group_files
from pointmend.migrations import FlatConfig

# trainer.max_time is not among them: it is only a timeout for a run of some length.
_LIMIT_KEYS = ("trainer.max_steps", "trainer.max_epochs")
_LIMIT_ALIASES = {"optim.steps": "trainer.max_steps", "optim.epochs": "trainer.max_epochs"}
_UNLIMITED = -1
_GROUPS_WITH_LIMITS = ("optim", "preset", "experiment", "ablation", "variant")


def select_limits(values: FlatConfig) -> FlatConfig:
    """Select the entries that limit the length of a run.

    Args:
        values: Config values by their dotted keys.

    Returns:
        The limits by their ``trainer.*`` key, also if ``values`` has them under ``optim.*``.
    """
    limits = {}
    for key, value in values.items():
        limit_key = _LIMIT_ALIASES.get(key, key)
        if limit_key in _LIMIT_KEYS:
            limits[limit_key] = value
    return limits


def _is_active(limit: object) -> bool:
    """Return whether ``limit`` can stop a run."""
    return limit not in (_UNLIMITED, None)


def _has_active_limit(limits: FlatConfig) -> bool:
    """Return whether any of ``limits`` can stop a run."""
    return any(map(_is_active, limits.values()))


def _find_file_limits(command: str, overrides: Sequence[str]) -> FlatConfig:
    """Return the limits of the last file that sets one. Those of a preset are only defaults."""
    limits = {}
    for path, values in read_group_files(command, overrides, _GROUPS_WITH_LIMITS):
        file_limits = select_limits(values)
        if _has_active_limit(file_limits):
            limits = {} if path.startswith("preset/") else file_limits
    return limits


def apply_explicit_length(
    command: str, config: DictConfig, overrides: Sequence[str], override_values: FlatConfig
) -> None:
    """Disable the limits that the command line, or else the last file with a length, leaves out.

    Args:
        command: ``"train"`` or ``"features"``.
        config: Changed in place.
        overrides: The overrides that ``config`` was composed with.
        override_values: The parsed ``overrides``.
    """
    for alias, key in _LIMIT_ALIASES.items():
        if alias in override_values and key not in override_values:
            OmegaConf.update(config, key, f"${{{alias}}}")  # a file may have replaced it
    active_keys = [key for key in _LIMIT_KEYS if _is_active(OmegaConf.select(config, key))]
    if len(active_keys) < 2:
        return
    explicit_limits = select_limits(override_values)
    if not _has_active_limit(explicit_limits):
        explicit_limits = _find_file_limits(command, overrides) | explicit_limits
    if _has_active_limit(explicit_limits):
        for key in active_keys:
            if key not in explicit_limits:
                OmegaConf.update(config, key, _UNLIMITED, merge=False)


def check_nonzero_length(config: DictConfig) -> None:
    """Check that the Trainer would run at least one training step.

    Args:
        config: The configuration of ``train`` or ``features``.

    Raises:
        InputError: A limit is 0, or is a string.
    """
    for key in ("max_steps", "max_epochs", "limit_train_batches"):
        limit = config.trainer[key]
        if limit == 0 or isinstance(limit, str):
            raise InputError(f"trainer.{key} must be a number other than 0, got {limit!r}")
