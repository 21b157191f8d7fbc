"""The evaluations that follow training: one for each entry of ``tests``, in a subdirectory."""

import logging
from contextlib import suppress
from pathlib import Path

from omegaconf import DictConfig, OmegaConf, open_dict
from torch import nn

from pointmend.data import CompletionDataModule
from pointmend.errors import InputError, MissingDataError
from pointmend.evaluation.evaluator import build_scores
from pointmend.experiments.builders import instantiate_data_module, is_trainable
from pointmend.experiments.config import validation
from pointmend.experiments.config.composition import compose
from pointmend.experiments.config.overrides import flatten_config
from pointmend.experiments.config.resolution import record_model_changes
from pointmend.experiments.evaluate import build_pairing, evaluate
from pointmend.experiments.runs.directory import RunDirectory
from pointmend.experiments.runs.record import find_changed_input, has_data_changed
from pointmend.experiments.trainer import build_trainer, move_to_device
from pointmend.networks.base import as_network
from pointmend.networks.conditions import CATEGORY
from pointmend.training.module import adopt_category_names

_log = logging.getLogger(__name__)

# If one of these has changed, a test replaces its earlier results instead of raising an error.
_MUTABLE_KEYS = ("ckpt", "points", "target_points", "data.complete_points", "data.reference_root")


def _compose_test_config(
    train_config: DictConfig, test: DictConfig, directory: Path, has_checkpoint: bool
) -> DictConfig:
    """Compose the configuration of ``evaluate`` for one entry of ``tests``."""
    test_values = {key: value for key, value in test.items() if key not in ("dataset", "optional")}
    dataset_name = test.get("dataset")
    config = compose("evaluate", [f"data={dataset_name}"] if dataset_name else [])
    with open_dict(config):
        config.model = train_config.model
        config.hardware = train_config.hardware
        config.run_dir = str(directory)
        if has_checkpoint:
            config.ckpt = str(directory.parent / "checkpoints" / "best.ckpt")
        if not dataset_name:
            config.data = train_config.data
        config.trainer.enable_progress_bar = train_config.trainer.enable_progress_bar
        config.merge_with(test_values)
    flat_values = flatten_config(OmegaConf.create(test_values))
    if "run_dir" in flat_values:
        raise validation.make_unused_key_error("run_dir", f"its results are written to {directory}")
    validation.check_known_keys("evaluate", config)
    validation.check_overrides_are_used("evaluate", config, flat_values)
    record_model_changes(config, flat_values)
    return config


def _has_current_results(config: DictConfig, test: DictConfig, run: RunDirectory) -> bool:
    """Return whether ``run`` has this test's scores for the final checkpoint of the training."""
    if not run.has_results_since(run.path.parent / "metrics.json"):
        return False
    if find_changed_input(run.path, config):
        return False
    return bool(test.get("optional")) or run.is_finished(config)


def _check_pairing(
    config: DictConfig, network: nn.Module, data: CompletionDataModule, directory: Path
) -> None:
    """Raise ``MissingDataError`` if the network lacks the stage that the test scores."""
    if config.stage is not None:  # the check runs the network, which may not support the CPU
        move_to_device(network, config, build_trainer(config, [], directory))
    build_pairing(config, data).check_applicable(
        network, data.dataset(config.split), config.completions
    )


def _is_pending(
    config: DictConfig, test: DictConfig, directory: Path, network: nn.Module, is_trained: bool
) -> bool:
    """Return whether the test must run. Raise ``InputError`` now if it would fail later."""
    has_results = is_trained and _has_current_results(config, test, RunDirectory(directory))
    is_required = test.get("dataset") or (config.split == "test" and not test.get("optional"))
    try:
        data = instantiate_data_module(network, config)
        source = data.dataset(config.split).source
        is_required = False  # the split exists, and a missing stage is never an error
        _check_pairing(config, network, data, directory)
    except MissingDataError as error:
        if has_results:
            return False
        if is_required:
            raise
        _log.warning("Skipping the test %r: %s", directory.name, str(error).partition(";")[0])
        return False
    # This validates the options.
    build_scores(
        source, config.emd, None, config.dcd, config.normal_consistency, config.completions
    )
    if test.get("optional") and not source.has_targets:
        return False
    return not has_results or has_data_changed(directory, {config.split: source})


def find_pending_tests(
    config: DictConfig, run_directory: Path, network: nn.Module, is_trained: bool
) -> dict[str, DictConfig]:
    """Validate the entries of ``config.tests``, and select those that have no current results.

    A test is skipped if the network lacks its stage, or if the training data lacks a split other
    than ``test``. An ``optional`` test is also skipped without a test split or without targets,
    and never replaces current results.

    Args:
        config: The resolved configuration of ``train``.
        run_directory: The directory of the training run.
        network: The network that the run trains.
        is_trained: The training has finished, so earlier test results may be current.

    Returns:
        A configuration of ``evaluate`` for each pending test, by its name.
    """
    # A test copies nodes, whose interpolations would otherwise resolve in its own configuration.
    train_config = OmegaConf.create(OmegaConf.to_container(config, resolve=True))
    assert isinstance(train_config, DictConfig)
    if train_config.tests and CATEGORY in as_network(network).conditions:
        with suppress(MissingDataError):  # the data of a finished run may have been deleted
            adopt_category_names(network, instantiate_data_module(network, train_config))
    pending_tests = {}
    for name, test in train_config.tests.items():
        if test is None:
            continue
        directory = run_directory / name
        try:
            if not isinstance(test, DictConfig):
                raise InputError(
                    f"must be config keys of evaluate, such as +tests.{name}.split=test, "
                    f"got {test!r}"
                )
            test_config = _compose_test_config(train_config, test, directory, is_trainable(network))
            if _is_pending(test_config, test, directory, network, is_trained):
                pending_tests[name] = test_config
        except InputError as error:
            raise InputError(f"tests.{name}: {error}") from error
    return pending_tests


def run_tests(tests: dict[str, DictConfig], run_directory: Path) -> None:
    """Run each test in the subdirectory of its name.

    Args:
        tests: The result of ``find_pending_tests``.
        run_directory: The directory of the training run.
    """
    for name, config in tests.items():
        evaluate(config, RunDirectory(run_directory / name), _MUTABLE_KEYS)
