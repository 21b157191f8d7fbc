"""The directory of a run, which only the same configuration may use again."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout
from omegaconf import Container, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pointmend import migrations
from pointmend.data import Source
from pointmend.errors import DirectoryLockedError, InputError
from pointmend.experiments.config.keys import OPTIONAL_OUTPUT_KEYS
from pointmend.experiments.config.overrides import flatten_config
from pointmend.experiments.runs.record import (
    find_changed_input,
    read_record,
    record_inputs,
    record_name,
    write_record,
)
from pointmend.migrations import FlatConfig
from pointmend.utils.files import atomic_path, remove_abandoned_files

FIGURE_CLOUDS_FILE_NAME = "figure.npz"
_OUTPUT_NAMES = (
    FIGURE_CLOUDS_FILE_NAME,
    "checkpoints",
    "metrics.json",
    "per_sample.csv",
    "samples.png",
    "samples.npz",
    "predictions",
    "submission.zip",
)
# Key prefixes for where a run executes and what it logs. They do not make it another experiment.
RUNTIME_ONLY_KEYS = (
    "run_dir",
    "hardware",
    "logger",
    "tests",
    "checkpoint_steps",
    "compile",
    "cuda_graph",
    "plot",
    "report",
    "reference_root",
    "allow_missing",
    "data.num_workers",
    "trainer.enable_",
    "trainer.log_",
    "trainer.accelerator",
    "trainer.devices",
    "trainer.strategy",
    "trainer.num_nodes",
)
# Key prefixes for when a run stops. They may also change when it resumes.
_LENGTH_KEYS = ("optim.epochs", "optim.steps", "trainer.max_", "callbacks.early_stopping.patience")
# Tags, anchors, and numbers such as 1e-3, which OmegaConf reads differently from PyYAML.
_OMEGACONF_SYNTAX = re.compile(r"[!&]|[ \[,][-+]?[\d.]+[eE]\+?\d+\b|[ \[,][-+]?\d+[eE]-")
# OmegaConf asserts that a file holds a mapping or a list.
_CONFIG_READ_ERRORS = (OSError, ValueError, yaml.YAMLError, OmegaConfBaseException, AssertionError)


def _read_yaml(path: Path) -> Any:
    """Read a file that OmegaConf saved. Its own reader builds nodes, which is much slower."""
    text = path.read_text("utf-8")
    if _OMEGACONF_SYNTAX.search(text):
        return OmegaConf.load(path)
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def read_run_config(directory: Path) -> FlatConfig:
    """Read the ``config.yaml`` of a run.

    Args:
        directory: The run directory.

    Returns:
        The values by their dotted keys. Empty if the file is absent, unreadable or was written by
        another program.
    """
    try:
        stored_config = flatten_config(_read_yaml(directory / "config.yaml"))
    except _CONFIG_READ_ERRORS:
        return {}
    if "trainer._target_" not in stored_config:
        return {}
    return migrations.upgrade_run_config(stored_config)


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Keep other jobs out of a run directory. The system releases the lock of a killed process.

    Args:
        directory: The run directory.

    Raises:
        DirectoryLockedError: Another job holds the lock.
    """
    lock_path = directory / ".lock"
    lock = FileLock(lock_path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        message = f"{directory}: another job is running here; choose another run_dir"
        raise DirectoryLockedError(message) from None
    try:
        yield
    finally:
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


def _normalize_cpu_precision(config: FlatConfig) -> FlatConfig:
    """Spell float32 in one way: ``hardware=cpu`` has ``auto``, and ``ddp_cpu`` has ``32-true``."""
    if config.get("trainer.accelerator") == "cpu" and config.get("trainer.precision") == "auto":
        return config | {"trainer.precision": "32-true"}
    return config


class RunDirectory:
    """The output directory of one job, which may hold an earlier run.

    Args:
        path: The directory. It need not exist.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def stored_config(self) -> FlatConfig:
        """The flat ``config.yaml`` of the earlier run, read once. Empty if there is none."""
        return read_run_config(self.path)

    def read_record(self) -> dict[str, Any]:
        """Read ``run.json``.

        Returns:
            Its contents. Empty if there is no such file.
        """
        return read_record(self.path)

    def has_checkpoints(self) -> bool:
        """Return whether a training run has started to save checkpoints here."""
        return (self.path / "checkpoints").exists()

    def has_results_since(self, reference_path: Path) -> bool:
        """Check that ``metrics.json`` exists and is not older than another file.

        Args:
            reference_path: An existing file.

        Returns:
            True if the results are up to date with that file.
        """
        path = self.path / "metrics.json"
        return path.exists() and path.stat().st_mtime_ns >= reference_path.stat().st_mtime_ns

    def is_finished(self, config: DictConfig) -> bool:
        """Check whether a run with this configuration has finished here.

        Args:
            config: The resolved configuration. The stored run may have more optional outputs.

        Returns:
            True if there is nothing left to do. Never for a run with ``trainer.max_time``.
        """
        if not (self.path / "metrics.json").exists() or config.trainer.get("max_time"):
            return False
        disabled_output_keys = tuple(key for key in OPTIONAL_OUTPUT_KEYS if not config.get(key))
        if self._describe_config_change(config, RUNTIME_ONLY_KEYS + disabled_output_keys):
            return False
        return not find_changed_input(self.path, config)

    def initialize(
        self,
        config: DictConfig,
        sources: Mapping[str, Source] | None = None,
        network: object = None,
        *,
        record_entries: Mapping[str, Any] | None = None,
        mutable_keys: tuple[str, ...] = (),
    ) -> None:
        """Write ``config.yaml`` and ``run.json``, and mark the run as unfinished.

        Args:
            config: The resolved configuration.
            sources: The data that the run reads, by split. None writes no ``run.json``.
            network: The network or other method that the run trains or scores.
            record_entries: Further entries of ``run.json``.
            mutable_keys: Further key prefixes that may differ from those of the earlier run.

        Raises:
            InputError: The directory holds other files, or a run with another configuration, other
                data or other model files. It is left unchanged.
        """
        self._check_can_continue(config, mutable_keys)
        if sources is not None:
            entries = {"name": config.get("name"), **(record_entries or {})}
            write_record(self.path, config.seed, sources, network, **entries)
        for name in ("metrics.json", FIGURE_CLOUDS_FILE_NAME):  # metrics.json marks a finished run
            (self.path / name).unlink(missing_ok=True)
        record_inputs(self.path, config)
        for directory in (self.path, self.path / "checkpoints"):
            remove_abandoned_files(directory)
        self._save_config(config)

    def set_name(self, name: str | None) -> None:
        """Change the name of the stored run in ``config.yaml`` and ``run.json``, and nothing else.

        Args:
            name: The label in a report. None removes it.
        """
        if name == self.stored_config.get("name"):
            return
        record_name(self.path, name)
        self._save_config(
            OmegaConf.merge(OmegaConf.load(self.path / "config.yaml"), {"name": name})
        )
        self.stored_config["name"] = name

    def _save_config(self, config: Container) -> None:
        """Write ``config.yaml``, with the values of its interpolations."""
        with atomic_path(self.path / "config.yaml") as temporary_path:
            OmegaConf.save(config, temporary_path, resolve=True)

    def _has_foreign_metadata(self) -> bool:
        """Return whether a ``config.yaml`` or another program's ``run.json`` is in the way."""
        if (self.path / "config.yaml").exists():
            return True
        record = self.read_record()
        return bool(record) and migrations.is_foreign_record(record)

    def _check_can_continue(self, config: DictConfig, mutable_keys: tuple[str, ...]) -> None:
        """Raise ``InputError`` if a run of ``config`` would mix its files with those of another."""
        advice = "choose another run_dir"
        has_outputs = any((self.path / name).exists() for name in _OUTPUT_NAMES)
        if not self.stored_config and (has_outputs or self._has_foreign_metadata()):
            raise InputError(f"{self.path}: holds files that a run would replace; {advice}")
        if has_outputs:
            ignored_keys = RUNTIME_ONLY_KEYS + _LENGTH_KEYS + mutable_keys
            change = self._describe_config_change(config, ignored_keys)
            if change:
                raise InputError(f"{self.path}: holds a run with {change}; {advice}")
        key = find_changed_input(self.path, config) if self.has_checkpoints() else None
        if key:
            raise InputError(
                f"{self.path}: {key}={config[key]} has changed since this run started; {advice}"
            )

    def _describe_config_change(
        self, config: DictConfig, ignored_keys: tuple[str, ...]
    ) -> str | None:
        """Return the first difference as ``key=stored, not current``, or None."""
        current = flatten_config(config, resolve=True)
        stored = migrations.add_missing_keys(self.stored_config, current)
        if current.get("trainer.precision") != stored.get("trainer.precision"):
            current = _normalize_cpu_precision(current)
            stored = _normalize_cpu_precision(stored)
        for key in current | stored:
            is_ignored = key == "name" or key.startswith(ignored_keys)
            if current.get(key) != stored.get(key) and not is_ignored:
                return f"{key}={stored.get(key)}, not {current.get(key)}"
        return None


def find_enclosing_run(checkpoint_path: Path) -> RunDirectory | None:
    """Find the run whose ``checkpoints`` directory holds a model file.

    Args:
        checkpoint_path: The model file. The path is taken literally.

    Returns:
        The run directory, or None if the file is elsewhere or the run has no ``config.yaml``.
    """
    if checkpoint_path.parent.name != "checkpoints":
        return None
    run = RunDirectory(checkpoint_path.parent.parent)
    return run if run.stored_config else None
