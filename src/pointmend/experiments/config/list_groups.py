"""The groups ``callbacks`` and ``logger``, which take a list of options.

Hydra merges the files of a list into one node, so each file holds its object under a name. One
file may have its ``_target_`` at the top level instead, as ``logger/wandb.yaml`` does.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf

from pointmend.errors import InputError
from pointmend.experiments.config.group_files import read_group_files
from pointmend.experiments.config.instantiation import instantiate_node

_LIST_GROUPS = ("callbacks", "logger")


def check_distinct_entries(command: str, config: DictConfig, overrides: Sequence[str]) -> None:
    """Check that no file of a list has replaced the top-level object of another.

    Args:
        command: ``"train"``, ``"evaluate"`` or ``"features"``.
        config: The composed configuration.
        overrides: The overrides that it was composed with.

    Raises:
        InputError: Two files of one group have different ``_target_`` values at the top level.
    """
    for group in _LIST_GROUPS:
        key = f"{group}._target_"
        if OmegaConf.select(config, key) is None:
            continue
        files = read_group_files(command, overrides, [group])
        paths_by_target = {values[key]: path for path, values in files if key in values}
        if len(paths_by_target) > 1:
            raise InputError(
                f"{' and '.join(paths_by_target.values())} would replace each other; in your file, "
                "indent _target_ and its arguments below a name"
            )


def split_entries(config: DictConfig, group: str) -> dict[str, dict[str, Any]]:
    """Split the node of a group into the descriptions of its objects.

    Args:
        config: The configuration of a job.
        group: ``"callbacks"`` or ``"logger"``.

    Returns:
        The ``_target_`` and the arguments of each object, by its dotted key. A null entry is
        disabled, and left out.
    """
    node = config.get(group) or OmegaConf.create()
    values: Any = OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node
    if not isinstance(values, dict):
        raise InputError(f"{group} must map names to objects with a _target_, got {values!r}")
    entries = {}
    other_values = {}
    for name, value in values.items():
        if isinstance(value, dict) and "_target_" in value:
            entries[f"{group}.{name}"] = value
        else:
            other_values[name] = value
    if "_target_" in other_values:
        return entries | {group: other_values}
    for name, value in other_values.items():
        if value is not None:
            raise InputError(
                f"{group}.{name} belongs to no _target_; select its option with {group}=, or add "
                f"+{group}.<name>._target_=CLASS"
            )
    return entries


def instantiate_entry(
    key: str, entry: Mapping[str, Any], base_class: type, **arguments: Any
) -> Any:
    """Build one object of a group.

    Args:
        key: Its dotted key, for messages.
        entry: Its description, from ``split_entries``.
        base_class: The class that the objects of the group derive from.
        **arguments: Replace the arguments of ``entry``.

    Returns:
        The object.
    """
    result = instantiate_node(key, dict(entry), **arguments)
    if not isinstance(result, base_class):
        raise InputError(
            f"{key}: expected the _target_ of a pytorch_lightning {base_class.__name__}, "
            f"got {entry['_target_']}"
        )
    return result
