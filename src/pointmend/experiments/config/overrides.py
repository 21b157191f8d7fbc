"""Parsing and quoting command-line overrides. Importing this module does not import torch."""

import glob
import os
import re
from collections.abc import Iterable
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from pointmend.migrations import FlatConfig

# Always quoted. The quotes are part of the hash in a sweep job's directory name.
_PATH_KEYS = (
    "ckpt",
    "init",
    "predictions",
    "name",
    "fpd",
    "kitti_root",
    "reference_root",
    "data.root",
    "data.index",
    "data.reference_root",
    "run_dir",
    "hydra.sweep.dir",
    "hydra.run.dir",
)
_GLOB_KEYS = ("ckpt", "init", "predictions")
# Other keys are quoted only where Hydra would misread their path.
_PATH_KEY_SUFFIX = re.compile(r"[._](root|dir|directory|folder|path|file)$")
_KEY_PREFIX = re.compile(r"^\+*(tests\.[^.]+\.)?")


def flatten_config(config: Any, prefix: str = "", *, resolve: bool = False) -> FlatConfig:
    """Convert a nested configuration to one dict with dotted keys.

    Args:
        config: A ``DictConfig``, a dict or a single value. Lists count as values.
        prefix: Prepended to each key. It is empty or ends in a dot.
        resolve: Replace interpolations with their values.

    Returns:
        The values by their dotted keys. An empty mapping has no entry.
    """
    if isinstance(config, DictConfig):
        config = OmegaConf.to_container(config, resolve=resolve)
    if not isinstance(config, dict):
        return {prefix.removesuffix("."): config}
    flat_config: FlatConfig = {}
    for key, value in config.items():
        flat_config |= flatten_config(value, f"{prefix}{key}.")
    return flat_config


def get_override_keys(overrides: Iterable[str]) -> set[str]:
    """Get the keys and groups that overrides set, add or delete.

    Args:
        overrides: Such as ``"+optim.lr=0.1"``.

    Returns:
        The keys, without a leading ``+`` or ``~``.
    """
    return {override.lstrip("+~").partition("=")[0] for override in overrides}


def parse_override_values(overrides: Iterable[str]) -> FlatConfig:
    """Parse the values that the overrides of one job assign.

    Args:
        overrides: Overrides with one value each. Deletions are skipped.

    Returns:
        The values by their dotted keys. ``a={b:1}`` gives the key ``a.b``.
    """
    values: FlatConfig = {}
    for override in OverridesParser.create().parse_overrides(list(overrides)):
        if not override.is_delete():
            values |= flatten_config(override.value(), f"{override.key_or_group}.")
    return values


def parse_sweep_values(key: str, overrides: Iterable[str]) -> list[str]:
    """Parse all values that the overrides of a command give one key.

    Args:
        key: A key or a group. Its last override counts.
        overrides: Overrides that may sweep over several values.

    Returns:
        The values as strings, without null. Empty if no override sets ``key``.
    """
    matches = [override for override in overrides if override.lstrip("+").startswith(f"{key}=")]
    if not matches:
        return []
    (parsed,) = OverridesParser.create().parse_overrides(matches[-1:])
    values = parsed.sweep_iterator() if parsed.is_discrete_sweep() else [parsed.value()]
    return [str(getattr(value, "text", value)) for value in values if value is not None]


def _parse_value(value: str) -> Override | None:
    """Parse the right side of an override, or return None if Hydra's grammar rejects it."""
    try:
        return OverridesParser.create().parse_override(f"key={value}")
    except HydraException:
        return None


def _is_misread_path(key: str, value: str, is_sweep: bool) -> bool:
    """Return whether ``value`` is a path that Hydra's grammar would not take literally."""
    has_path_key = bool(_PATH_KEY_SUFFIX.search(f".{key}"))
    if not has_path_key and not re.search(r"[/\\]", value):
        return False
    parsed = _parse_value(value)
    if parsed is None:
        return has_path_key or value[0] not in "[{'\""
    if parsed.is_sweep_override():
        return os.path.lexists(value) or (not is_sweep and (has_path_key or "." in key))
    result = parsed.value()
    if isinstance(result, str | list | dict):  # Hydra's quotes and escapes keep their meaning
        return result != value and os.path.lexists(value)
    return key.endswith(".root")  # under another key, a number or a boolean may be meant as one


def _needs_quotes(key: str, value: str, is_sweep: bool) -> bool:
    """Return whether ``value`` is a path that the user has not quoted."""
    if key.startswith(("-", "~")) or value in ("", "null"):
        return False
    if _KEY_PREFIX.sub("", key) not in _PATH_KEYS:
        return _is_misread_path(key, value, is_sweep)
    is_quoted = value[0] in "'\"{" and _parse_value(value) is not None
    return not is_quoted or os.path.lexists(value)


def _expand_paths(key: str, value: str, is_sweep: bool) -> list[str]:
    """Expand ``~`` in ``value``, and in a sweep also its commas and glob patterns."""
    # pathlib would normalize the text, and so change the hash of a sweep job.
    expanded_value = os.path.expanduser(value)  # noqa: PTH111
    if not is_sweep or key.endswith("dir") or os.path.lexists(expanded_value):
        return [expanded_value]
    paths = list(map(os.path.expanduser, value.split(",")))
    if key not in _GLOB_KEYS:
        return paths
    return [match for path in paths for match in sorted(glob.glob(path)) or [path]]  # noqa: PTH207


def quote_path(argument: str, is_sweep: bool = False) -> str:
    """Quote the value of an override if it is a path.

    Hydra's grammar accepts accents, brackets, commas and ``=`` only inside quotes.

    Args:
        argument: One command-line argument.
        is_sweep: Commas separate several paths, unless the whole value exists or is an output
            directory.

    Returns:
        The override with its paths quoted, or any other argument unchanged.
    """
    key, _, value = argument.partition("=")
    if not _needs_quotes(key, value, is_sweep):
        return argument
    paths = _expand_paths(key, value, is_sweep)
    return f"{key}=" + ",".join(QuotedString(path, Quote.single).with_quotes() for path in paths)
