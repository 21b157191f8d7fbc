"""Composing a configuration from Python, outside ``hydra.main``."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import JobRuntime
from omegaconf import DictConfig, OmegaConf, open_dict

from pointmend.experiments.config.groups import CONFIG_DIRECTORY, CONFIG_MODULE
from pointmend.experiments.config.inheritance import add_implied_overrides
from pointmend.experiments.config.model_defaults import provide_model_defaults
from pointmend.experiments.config.overrides import get_override_keys, quote_path
from pointmend.experiments.config.resolution import resolve_config


@contextmanager
def _initialize_hydra(config_directory: Path | None) -> Iterator[None]:
    """Initialize Hydra with the built-in configs, and restore its global state afterwards."""
    original_instance = GlobalHydra.instance()
    original_runtime = JobRuntime().conf
    GlobalHydra.set_instance(copy(original_instance))
    JobRuntime().conf = OmegaConf.create()
    try:
        GlobalHydra.instance().clear()
        hydra.initialize_config_module(CONFIG_MODULE)
        if config_directory is not None:  # as Hydra's --config-dir does
            loader: Any = GlobalHydra.instance().config_loader()
            search_path = loader.get_search_path()
            location = f"file://{config_directory.absolute()}"
            search_path.prepend("command-line", location, anchor="schema")
            loader.repository.initialize_sources(search_path)
        yield
    finally:
        GlobalHydra.set_instance(original_instance)
        JobRuntime().conf = original_runtime


def compose(
    command: str = "train", overrides: Sequence[str] = (), config_directory: Path | None = None
) -> DictConfig:
    """Compose and resolve the configuration of a command. Safe inside another Hydra application.

    Args:
        command: ``"train"``, ``"evaluate"`` or ``"features"``.
        overrides: As on the command line, with one value for each key.
        config_directory: The user's own config files, as for ``--config-dir``.

    Returns:
        The configuration, without a ``hydra`` node.
    """
    directories = [CONFIG_DIRECTORY, *([config_directory] if config_directory else [])]
    quoted_overrides = [quote_path(override) for override in overrides]
    all_overrides = add_implied_overrides(command, quoted_overrides, directories)
    with _initialize_hydra(config_directory), provide_model_defaults(all_overrides, directories):
        config = hydra.compose(command, all_overrides, return_hydra_config=True)
        choices = dict(config.hydra.runtime.choices)
        with open_dict(config):
            del config["hydra"]
        user_keys = get_override_keys(quoted_overrides)
        resolve_config(command, config, all_overrides, choices, user_keys=user_keys)
    return config
