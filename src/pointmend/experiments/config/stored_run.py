"""Applying ``pointmend.migrations`` to the configuration of a job that continues a stored run.

The command of an earlier release may now compose to other values. The run keeps those that it
started with.
"""

import logging
from collections.abc import Collection

from omegaconf import DictConfig, OmegaConf, open_dict

from pointmend import migrations
from pointmend.experiments.config.batch_size import follows_recipe
from pointmend.experiments.config.inheritance import merge_stored_config
from pointmend.experiments.config.length import select_limits
from pointmend.experiments.config.overrides import flatten_config, parse_override_values
from pointmend.experiments.runs.directory import RunDirectory
from pointmend.migrations import FlatConfig

_log = logging.getLogger(__name__)


def read_format_2_overrides(run: RunDirectory) -> FlatConfig | None:
    """Read the overrides that a format 1 or 2 run started with.

    Args:
        run: The run directory of the job.

    Returns:
        The parsed overrides. None if the directory holds no run, or one of a later format.
    """
    record = run.read_record()
    if not record or record["format_version"] > 2:
        return None
    return parse_override_values(record.get("overrides", ()))


def _restore_optim(
    config: DictConfig, run: RunDirectory, overrides: FlatConfig, stored_overrides: FlatConfig
) -> None:
    """Restore the stored ``optim``. Overridden keys keep their values, so that a change shows."""
    current_optim = flatten_config(config.optim, "optim.", resolve=True)
    stored_optim = migrations.select_format_2_optim(
        run.stored_config, stored_overrides, current_optim, overrides
    )
    if stored_optim is None:
        return
    hydra_values = {key: value for key, value in stored_optim.items() if key.endswith("_")}
    explicit_values = {key: value for key, value in current_optim.items() if key in overrides}
    with open_dict(config):
        config.optim = {}
        merge_stored_config(config, stored_optim, ["optim"])
        for key, value in (hydra_values | explicit_values).items():
            OmegaConf.update(config, key, value, merge=False, force_add=True)


def _restore_limits(config: DictConfig, run: RunDirectory) -> None:
    """Restore the stored limits that an explicit length has disabled."""
    current_trainer = flatten_config(config.trainer, "trainer.", resolve=True)
    for key, limit in migrations.select_format_2_limits(run.stored_config, current_trainer).items():
        OmegaConf.update(config, key, limit)
        message = "%s keeps the limit %s=%s that it started with; add %s=-1 to disable it"
        _log.warning(message, run.path, key, limit, key)


def restore_format_2_recipe(
    config: DictConfig, run: RunDirectory, overrides: FlatConfig, stored_overrides: FlatConfig
) -> None:
    """Restore the optimizer and the limits of a format 1 or 2 run, if this is its command.

    Args:
        config: The configuration of ``train``, changed in place.
        run: The run directory of the job.
        overrides: The parsed overrides of the job.
        stored_overrides: The result of ``read_format_2_overrides``.
    """
    if not run.stored_config or not run.has_checkpoints():
        return
    if not migrations.has_same_groups(overrides, stored_overrides):
        return
    _restore_optim(config, run, overrides, stored_overrides)
    if select_limits(overrides) == select_limits(stored_overrides):
        _restore_limits(config, run)


def restore_changed_defaults(
    config: DictConfig, run: RunDirectory, explicit_keys: Collection[str]
) -> None:
    """Restore the defaults that a run of an earlier format started with.

    Args:
        config: Changed in place.
        run: The run directory of the job.
        explicit_keys: The keys that keep their values.
    """
    format_version = run.read_record().get("format_version", migrations.RUN_FORMAT_VERSION)
    defaults = migrations.select_changed_defaults(run.stored_config, format_version)
    if not defaults:
        return
    current_keys = flatten_config(config).keys()
    for key, value in defaults.items():
        if key in current_keys and key not in explicit_keys:
            OmegaConf.update(config, key, value)


def restore_per_process_batch_size(config: DictConfig, run: RunDirectory) -> None:
    """Clear a recipe's global batch size for a run that started without one.

    Args:
        config: The configuration of ``train``, changed in place.
        run: The run directory of the job.
    """
    if (
        migrations.lacks_global_batch_size(run.stored_config)
        and run.has_checkpoints()
        and follows_recipe(config, "global_batch_size")
    ):
        config.data.global_batch_size = None
