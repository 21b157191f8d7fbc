"""The clouds of a qualitative figure: stored by the evaluation, or else computed again."""

import logging
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from pointmend.data import CompletionDataModule
from pointmend.errors import InputError
from pointmend.evaluation.evaluator import prepare_network
from pointmend.evaluation.pairing import PredictionSource
from pointmend.evaluation.prediction_files import PredictionFiles
from pointmend.experiments.config.composition import compose
from pointmend.experiments.config.inheritance import merge_stored_config
from pointmend.experiments.evaluate import build_pairing, instantiate_method_and_data
from pointmend.experiments.runs.figure_clouds import (
    FigureClouds,
    compute_figure_clouds,
    load_figure_clouds,
)
from pointmend.experiments.runs.record import compute_data_fingerprint, find_changed_input
from pointmend.report.comparison import RowScores
from pointmend.report.runs import Evaluation, Run

_logger = logging.getLogger(__name__)
# The run's data, model, package or config group can be unavailable here. Tables need none of them.
UNAVAILABLE_ERRORS = (InputError, OSError, ImportError, HydraException, OmegaConfBaseException)


def load_stored_clouds(entry: RowScores) -> dict[str, FigureClouds]:
    """Load the typical samples that a row's first evaluation stored.

    Args:
        entry: The row.

    Returns:
        The clouds by ``<category>/<id>``. Empty if the file is missing or corrupt.
    """
    try:
        return load_figure_clouds(entry.first_evaluation.directory)
    except InputError:
        return {}


def add_missing_clouds(
    entry: RowScores, clouds: dict[str, FigureClouds], sample_names: list[str]
) -> dict[str, FigureClouds]:
    """Complete the samples that a row scored but did not store. A failure is logged as a warning.

    Args:
        entry: The row.
        clouds: Its stored clouds.
        sample_names: The samples of the figure, as ``<category>/<id>``.

    Returns:
        ``clouds``, with the computed ones added.
    """
    scored_samples = set(entry.first_evaluation.samples.names)
    missing_names = [name for name in sample_names if name in scored_samples and name not in clouds]
    if not missing_names:
        return clouds
    try:
        with open_evaluation(entry) as (config, method, data):
            pairing = build_pairing(config, data)
            dataset = data.dataset(config.split)
            return clouds | compute_figure_clouds(method, dataset, pairing, missing_names)
    except UNAVAILABLE_ERRORS as error:
        cause = str(error).partition("\n")[0]
        _logger.warning("The figure lacks shapes of %s: %s", entry.row.label.text, cause)
        return clouds


def _rebuild_config(run: Run, evaluation: Evaluation) -> DictConfig:
    """Compose an evaluation's config again. Only plain values of its ``config.yaml`` are used."""
    stored_config = evaluation.config
    best_path = (run.directory / "checkpoints" / "best.ckpt").absolute()
    checkpoint = str(best_path) if best_path.exists() else stored_config.get("ckpt")
    predictions = stored_config.get("predictions")
    group_options = {"data": evaluation.results["dataset"]}
    if not checkpoint and not predictions:
        group_options["model"] = run.explicit_config.get("model")
    for group, option in group_options.items():
        if not str(option).isidentifier():
            raise InputError(f"{group}={option} is unknown")

    config = compose("evaluate", [f"{group}={option}" for group, option in group_options.items()])
    values = {key: stored_config.get(key) for key in ("points", "target_points", "stage")}
    values["ckpt"] = checkpoint
    values["predictions"] = predictions
    values["split"] = evaluation.results["split"]
    values["allow_missing"] = True  # only samples that were scored are read
    merge_stored_config(config, stored_config | values, [*group_options, *values])
    return config


@contextmanager
def open_evaluation(
    entry: RowScores,
) -> Iterator[tuple[DictConfig, PredictionSource, CompletionDataModule]]:
    """Build the model and the data of a row's first evaluation again, in its working directory.

    Args:
        entry: The row.

    Yields:
        The evaluation's config, its network or prediction files, and its data.

    Raises:
        InputError: If the checkpoint or the data has changed since.
    """
    evaluation = entry.first_evaluation
    config = _rebuild_config(entry.first_run, evaluation)
    working_directory = Path(evaluation.record.get("directory", "."))  # for its relative paths
    with chdir(working_directory if working_directory.is_dir() else "."):
        if find_changed_input(evaluation.directory, config):
            raise InputError("its checkpoint has changed")
        method, data = instantiate_method_and_data(config)
        dataset = data.dataset(config.split)
        if evaluation.data_fingerprint not in (None, compute_data_fingerprint(dataset.source)):
            raise InputError("its data has changed")
        if not isinstance(method, PredictionFiles):
            prepare_network(method, data)
        yield config, method, data
