"""The ``loss`` and ``optim`` of a model that has no YAML file in those groups.

Such a model has no ``loss`` key at all, and ``CompletionModule`` trains it on CD-L1. The default
loss file is added only if something sets a key below ``loss``. For an override that must happen
before Hydra composes, as Hydra rejects unknown keys. For an experiment file it must happen
afterwards, as only then is it known whether the file sets a ``_target_`` of its own.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from omegaconf import DictConfig, OmegaConf, open_dict

from pointmend.experiments.config.groups import CONFIG_DIRECTORY
from pointmend.experiments.config.overrides import get_override_keys, parse_override_values

_DEFAULT_LOSS = "chamfer"


def _list_options(group: str, config_directories: Sequence[Path]) -> set[str]:
    """List every option of ``group``, including private and nested ones."""
    return {
        path.relative_to(directory / group).with_suffix("").as_posix()
        for directory in config_directories
        for path in (directory / group).rglob("*.yaml")
    }


def _find_aliases(overrides: Sequence[str], config_directories: Sequence[Path]) -> dict[str, str]:
    """Map each missing option, such as ``loss/mynet``, to the option that replaces it."""
    aliases: dict[str, str] = {}
    keys = get_override_keys(overrides)
    if any(key.startswith("loss.") for key in keys) and "loss._target_" not in keys:
        models = _list_options("model", config_directories)
        for model in models - _list_options("loss", config_directories):
            aliases[f"loss/{model}"] = _DEFAULT_LOSS
    if "model=_registered" in overrides:
        name_overrides = [override for override in overrides if override.startswith("model.name=")]
        name = parse_override_values(name_overrides).get("model.name", "")
        for group in ("loss", "optim"):
            if name in _list_options(group, config_directories):
                aliases[f"{group}/_registered"] = name
    return aliases


@contextmanager
def provide_model_defaults(
    overrides: Sequence[str], config_directories: Sequence[Path]
) -> Iterator[None]:
    """Add the missing options to Hydra's ``ConfigStore`` for the duration of the block.

    Args:
        overrides: The overrides of the command.
        config_directories: Where Hydra searches for config files.
    """
    Plugins.instance()  # plugins store their configs only once, which must not be in the copy
    store = ConfigStore.instance()
    original_repository = store.repo
    aliases = _find_aliases(overrides, config_directories)
    if aliases:
        store.repo = deepcopy(original_repository)
    try:
        for path, option in aliases.items():
            group, _, name = path.rpartition("/")
            top_level_group = path.partition("/")[0]
            node = {"defaults": [f"/{top_level_group}/{option}@_here_"]}
            store.store(name, node, group, replace=True)
        yield
    finally:
        store.repo = original_repository


def merge_default_loss(config: DictConfig) -> None:
    """Merge a ``loss`` that has no ``_target_`` over the default loss.

    Args:
        config: The configuration of ``train``, changed in place.
    """
    if config.get("loss") and "_target_" not in config.loss:
        default_loss = OmegaConf.load(CONFIG_DIRECTORY / "loss" / f"{_DEFAULT_LOSS}.yaml")
        with open_dict(config):
            config.loss = OmegaConf.merge(default_loss, config.loss)
