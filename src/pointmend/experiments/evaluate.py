"""``pointmend evaluate``: score a network or prediction files, and write the run directory."""

from contextlib import nullcontext
from typing import Any

from omegaconf import DictConfig
from torch import nn

from pointmend.data import CompletionDataModule, Source
from pointmend.errors import InputError
from pointmend.evaluation import evaluator
from pointmend.evaluation.pairing import Pairing, PredictionSource
from pointmend.evaluation.prediction_files import PredictionFiles
from pointmend.evaluation.results import Results
from pointmend.experiments.author_weights import find_dataset_arguments
from pointmend.experiments.builders import instantiate_data_module
from pointmend.experiments.config.inheritance import describe_training_run
from pointmend.experiments.config.instantiation import get_model_class, instantiate
from pointmend.experiments.config.keys import OPTIONAL_OUTPUT_KEYS
from pointmend.experiments.features import load_feature_network
from pointmend.experiments.launch import processes
from pointmend.experiments.launch.ranks import launch_ranks
from pointmend.experiments.model_files import read_cached_model
from pointmend.experiments.runs.directory import RunDirectory
from pointmend.experiments.runs.figure_clouds import save_figure_clouds
from pointmend.experiments.trainer import build_trainer, move_to_device, trainer_session


def _load_checkpoint_network(config: DictConfig) -> nn.Module:
    """Build the network of ``config.ckpt``, with its weights."""
    model_file = read_cached_model(config.ckpt)
    arguments = find_dataset_arguments(model_file, config)
    if not config.model:
        return model_file.build_network(model_file.get_network_class(), **arguments)
    # With model=, the user's class need not be registered.
    network_class = get_model_class(config)
    if not model_file.matches_class(network_class):
        class_name = model_file.description["network"]
        raise InputError(f"{model_file.path}: holds another {class_name}; leave out model=")
    if model_file.description["arguments"] is None:
        return model_file.load_weights(instantiate(config, "model"))
    changes = instantiate(config, "model_changes") if "model_changes" in config else {}
    return model_file.build_network(network_class, **arguments | changes)


def _instantiate_network(config: DictConfig) -> nn.Module:
    """Build the network to score: that of ``config.ckpt``, or one without parameters."""
    if config.ckpt is not None:
        return _load_checkpoint_network(config)
    network = instantiate(config, "model") if config.model else None
    if network is None or list(network.parameters()):
        raise InputError(
            "missing config value: add ckpt=PATH, ckpt=default, predictions=DIR or model=retrieval"
        )
    return network


def instantiate_method_and_data(
    config: DictConfig,
) -> tuple[PredictionSource, CompletionDataModule]:
    """Build what an evaluation scores, and the data that it is scored on.

    Args:
        config: The resolved configuration of ``evaluate``.

    Returns:
        The network or the prediction files, and the data module.
    """
    if config.predictions is None:
        network = _instantiate_network(config)
        return network, instantiate_data_module(network, config)
    if config.ckpt is not None or config.model or config.save_predictions:
        raise InputError("predictions= scores files; leave out ckpt, model and save_predictions")
    data = instantiate_data_module(None, config)
    dataset = data.dataset(config.split)
    allow_missing = config.get("allow_missing", False)
    return PredictionFiles(str(config.predictions), dataset, allow_missing), data


def build_pairing(config: DictConfig, data: CompletionDataModule) -> Pairing:
    """Build the rule that selects the predicted and target points to compare.

    Args:
        config: The resolved configuration of ``evaluate``.
        data: Provides the targets of intermediate stages.

    Returns:
        The pairing for ``config.points``, ``config.target_points`` and ``config.stage``.
    """
    return Pairing(config.points, config.target_points, config.stage, data.labellers())


def _describe_checkpoint(config: DictConfig) -> dict[str, Any]:
    """Return the ``run.json`` entries by which a report labels and groups a checkpoint's scores."""
    if config.ckpt is None:
        return {}
    model_file = read_cached_model(config.ckpt)
    return {
        "model": model_file.description.get("name"),
        "trained": describe_training_run(model_file.path),
    }


def _check_batch_limit(config: DictConfig, source: Source) -> None:
    """Raise ``InputError`` if ``trainer.limit_test_batches`` is set but cannot apply."""
    if not config.trainer.limit_test_batches:
        return
    if config.predictions is not None:
        raise InputError("files are scored one by one, so limit_test_batches does not apply")
    if not source.has_targets:
        raise InputError("this split has no targets, so limit_test_batches does not apply")


def evaluate(config: DictConfig, run: RunDirectory, mutable_keys: tuple[str, ...] = ()) -> Results:
    """Score a checkpoint, a method without weights or prediction files on one split.

    Args:
        config: The resolved configuration of ``evaluate``.
        run: Gets ``metrics.json``, ``per_sample.csv`` and any saved predictions.
        mutable_keys: Key prefixes that may differ from those of the evaluation that it replaces.

    Returns:
        The contents of ``metrics.json``.
    """
    if config.predictions is None and processes.needs_launch(config):
        return launch_ranks(evaluate, config, run, mutable_keys)

    # All checks come before the first write.
    method, data = instantiate_method_and_data(config)
    score_options = {key: config[key] for key in ("emd", "dcd", "normal_consistency")}
    score_options["completions"] = config.completions
    score_options["features"] = load_feature_network(config)
    source = data.dataset(config.split).source
    evaluator.build_scores(source, **score_options)
    trainer = None
    if isinstance(method, nn.Module):
        trainer = build_trainer(config, [], run.path)
        move_to_device(method, config, trainer)  # the network may not support the CPU
    pairing = build_pairing(config, data)
    pairing.check_applicable(method, data.dataset(config.split), config.completions)
    _check_batch_limit(config, source)

    is_global_zero = trainer is None or trainer.is_global_zero
    if is_global_zero:
        run.initialize(
            config,
            {config.split: source},
            method,
            record_entries=_describe_checkpoint(config),
            mutable_keys=(*OPTIONAL_OUTPUT_KEYS, "name", *mutable_keys),
        )
    # Predictions that an earlier evaluation saved are rewritten, to match the new scores.
    has_saved_predictions = config.predictions is None and (run.path / "predictions").is_dir()
    with trainer_session(trainer) if trainer else nullcontext():
        results = evaluator.evaluate(
            method,
            data,
            config.split,
            n_points=config.points,
            target_points=config.target_points,
            stage=config.stage,
            folder=run.path,
            save_predictions=config.save_predictions or has_saved_predictions,
            trainer=trainer,
            **score_options,
        )
    if is_global_zero:
        save_figure_clouds(method, data, config.split, pairing, run.path)
    return results
