"""Preparing the arguments of ``train``, ``evaluate`` and ``features`` for Hydra."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser

from pointmend.errors import InputError
from pointmend.experiments.config.groups import (
    CONFIG_DIRECTORY,
    list_command_options,
    list_group_options,
)
from pointmend.experiments.config.overrides import get_override_keys, quote_path

MULTIRUN_OVERRIDE = "hydra.mode=MULTIRUN"
MULTIRUN_FLAGS = frozenset({"-m", "--multirun"})
_OVERRIDE = re.compile("~|[^-].*=")
# Hydra reads the mode before it composes, so the files of these options cannot switch it.
_SWEEP_CHOICE = re.compile("(ablation|search)=(?!null$).*|hardware=slurm")


@dataclass(frozen=True)
class CommandLine:
    """The parsed arguments of one command."""

    command: str
    arguments: list[str]  # as the user gave them
    overrides: list[str]  # quoted, and with those that they imply
    flags: list[str]  # Hydra's own
    user_keys: set[str]  # the keys and groups of the overrides, without the implied ones
    fixed_keys: list[str]  # the keys that have one value in all jobs
    config_directories: list[Path]
    is_sweep: bool


def _find_fixed_keys(overrides: Sequence[str]) -> list[str]:
    """Return the keys that have a single value, and reject a sweep over sweeps."""
    assignments = [override for override in overrides if "=" in override]
    fixed_keys = []
    for override in OverridesParser.create().parse_overrides(assignments):
        key = override.key_or_group
        if not override.is_sweep_override():
            fixed_keys.append(key)
        elif key in ("ablation", "search"):  # Hydra would silently drop the sweeps in their files
            raise InputError(f"{key} takes one value; run one command for each")
    return fixed_keys


def _check_grid_command(command: str, overrides: Sequence[str]) -> None:
    """Raise ``InputError`` if a built-in grid belongs to the other of train and evaluate."""
    command_grids = list_command_options(command, "ablation")
    for name in list_group_options("ablation"):
        if f"ablation={name}" in overrides and name not in command_grids:
            other_command = "train" if command == "evaluate" else "evaluate"
            raise InputError(f"ablation={name} is a grid for `pointmend {other_command}`")


def _may_imply_overrides(overrides: Sequence[str], user_keys: set[str]) -> bool:
    """Return whether the command names a model file, or a model that is not built in."""
    has_built_in_model = any(f"model={name}" in overrides for name in list_group_options("model"))
    return bool(user_keys & {"ckpt", "init"}) or ("model" in user_keys and not has_built_in_model)


def parse_command_line(command: str, arguments: Sequence[str]) -> CommandLine:
    """Separate overrides from flags, quote their paths and add the overrides that they imply.

    Args:
        command: ``"train"``, ``"evaluate"`` or ``"features"``.
        arguments: The command-line arguments after ``command``.

    Returns:
        The parsed arguments.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd")
    options, remaining = parser.parse_known_args(arguments)
    overrides = [argument for argument in remaining if _OVERRIDE.match(argument)]
    flags = [argument for argument in remaining if argument not in overrides]
    config_directories = [CONFIG_DIRECTORY]
    if options.config_dir:
        flags.append(f"--config-dir={options.config_dir}")
        config_directories.append(Path(options.config_dir))

    _check_grid_command(command, overrides)
    if any(map(_SWEEP_CHOICE.fullmatch, overrides)):
        overrides.append(MULTIRUN_OVERRIDE)
    is_sweep = MULTIRUN_OVERRIDE in overrides or not MULTIRUN_FLAGS.isdisjoint(flags)
    overrides = [quote_path(override, is_sweep) for override in overrides]
    user_keys = get_override_keys(overrides)
    if _may_imply_overrides(overrides, user_keys):
        # It imports torch, which Hydra's flags and most errors in overrides do not need.
        from pointmend.experiments.config.inheritance import add_implied_overrides

        overrides = add_implied_overrides(command, overrides, config_directories)
    return CommandLine(
        command=command,
        arguments=list(arguments),
        overrides=overrides,
        flags=flags,
        user_keys=user_keys,
        fixed_keys=_find_fixed_keys(overrides),
        config_directories=config_directories,
        is_sweep=is_sweep,
    )
