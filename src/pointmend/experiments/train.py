"""``pointmend train``: train or resume a network, test it, and write the run directory."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

import torch
from omegaconf import DictConfig
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.utilities import move_data_to_device
from torch import nn

from pointmend.data import CompletionDataModule, Source
from pointmend.data.batch import collate_samples
from pointmend.errors import InputError, MissingDataError, check_integer
from pointmend.evaluation.evaluator import evaluate
from pointmend.evaluation.pairing import Pairing
from pointmend.evaluation.results import Results, read_results, write_per_sample, write_results
from pointmend.experiments.builders import instantiate_data_module, instantiate_module, is_trainable
from pointmend.experiments.config.instantiation import wrap_argument_errors
from pointmend.experiments.config.length import check_nonzero_length
from pointmend.experiments.config.overrides import flatten_config
from pointmend.experiments.final_tests import find_pending_tests, run_tests
from pointmend.experiments.launch import processes
from pointmend.experiments.launch.ranks import launch_ranks
from pointmend.experiments.runs.directory import RunDirectory
from pointmend.experiments.runs.figure_clouds import save_figure_clouds
from pointmend.experiments.runs.record import check_same_data
from pointmend.experiments.runs.resume import find_resume_checkpoint
from pointmend.experiments.runs.samples import save_samples
from pointmend.experiments.trainer import build_trainer, move_to_device, trainer_session
from pointmend.metrics import CompletionScores
from pointmend.networks.base import as_network
from pointmend.networks.checkpoint import read_model
from pointmend.training.callbacks import BestAndLast, FinalValidation, SeedEachStep
from pointmend.training.module import CompletionModule
from pointmend.training.step import compute_loss_terms
from pointmend.training.torch_schedulers import build_scheduler, is_scheduler_factory
from pointmend.utils.files import atomic_path
from pointmend.utils.global_rng import preserve_rng_state

_log = logging.getLogger(__name__)

_MAX_SEED = 2**32 - 1  # NumPy's limit
_TRIAL_BATCH_SIZE = 2
_TRIAL_SCHEDULE_LENGTH = 10**9  # beyond any milestone


def _load_sources(data: CompletionDataModule) -> dict[str, Source]:
    """Open the splits that training reads, and build their caches."""
    return {split: data.dataset(split).source for split in ("train", "val")}


def _run_trial_step(module: CompletionModule, data: CompletionDataModule, trainer: Trainer) -> None:
    """Compute the loss of one small batch, so that incompatible parts fail before any write.

    It uses the module's device and the training precision, and restores buffers and RNG states.
    """
    dataset = data.dataset("train")
    data.dataset("val")  # raises if the split is missing
    module.prepare_training(data)
    batch_size = min(_TRIAL_BATCH_SIZE, data.get_local_batch_size(trainer.world_size))
    batch = collate_samples([dataset[index % len(dataset)] for index in range(batch_size)])
    device = module.device
    precision = trainer.precision_plugin
    precision.convert_module(module)
    batch = move_data_to_device(precision.convert_input(batch), device)
    initial_buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
    with preserve_rng_state(device), precision.forward_context():
        try:
            module.loss.weigh(*compute_loss_terms(as_network(module.network), module.loss, batch))
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"model, loss and data are incompatible: {error}") from error
    with torch.no_grad():
        for buffer, initial_value in initial_buffers:
            buffer.copy_(initial_value)


def _check_scheduler(module: CompletionModule) -> None:
    """Build a torch scheduler once, so that an invalid argument fails before any write."""
    if is_scheduler_factory(module.schedule):
        with wrap_argument_errors("optim.schedule", KeyError):
            optimizer = module.make_optimizer(module.network.parameters())
            build_scheduler(module.schedule, optimizer, _TRIAL_SCHEDULE_LENGTH)


def _build_validation_scores(config: DictConfig) -> CompletionScores:
    """Build the metric of the validation, with each optional score that a ``monitor`` key names."""
    values = flatten_config(config, resolve=True)
    monitors = [value for key, value in values.items() if key.rpartition(".")[2] == "monitor"]
    return CompletionScores(
        emd="auction" if "val/emd" in monitors else None,
        dcd="val/dcd" in monitors,
        normal_consistency="val/normal_consistency" in monitors,
    )


def _write_validation_outputs(
    directory: Path,
    network: nn.Module,
    data: CompletionDataModule,
    checkpoint_callback: BestAndLast,
) -> None:
    """Write the scores and the sample completions of the best checkpoint."""
    # The callback may have run in another process, so its state comes from the checkpoint.
    callback_states = read_model(directory / "checkpoints" / "last.ckpt").checkpoint["callbacks"]
    checkpoint_callback.load_state_dict(callback_states[checkpoint_callback.state_key])
    read_model(directory / "checkpoints" / "best.ckpt").load_weights(network)
    columns = checkpoint_callback.sample_columns
    save_samples(as_network(network).eval(), data, columns, directory)
    write_per_sample(columns, data.dataset("val").source.shapes, directory)
    save_figure_clouds(network, data, "val", Pairing(), directory)
    results = checkpoint_callback.best_results | {
        "dataset": data.name,
        "training_seconds": checkpoint_callback.training_seconds,
    }
    write_results(results, directory)  # this marks the run as finished


def _fit_module(
    config: DictConfig, run: RunDirectory, module: CompletionModule, data: CompletionDataModule
) -> None:
    """Run ``Trainer.fit`` on this rank, from the latest checkpoint if there is one."""
    checkpoint_callback = BestAndLast(
        run.path, config.checkpoint_steps, config.monitor, config.monitor_mode
    )
    callbacks = [SeedEachStep(config.seed), FinalValidation(), checkpoint_callback]
    trainer = build_trainer(config, callbacks, run.path)
    module.check_trainer(trainer)
    module.scores = _build_validation_scores(config)
    _check_scheduler(module)
    move_to_device(module, config, trainer)
    _run_trial_step(module, data, trainer)
    resume_path = find_resume_checkpoint(config, run, data, trainer.world_size)

    if trainer.is_global_zero:
        run.initialize(config, _load_sources(data), module.network)
        last_path = run.path / "checkpoints" / "last.ckpt"
        if resume_path and resume_path != last_path:
            with atomic_path(last_path) as temporary_path:
                shutil.copyfile(resume_path, temporary_path)
    if config.compile:
        torch.compiler.reset()  # or the jobs of a sweep would share torch's recompilation limit
    with trainer_session(trainer):
        trainer.fit(module, datamodule=data, ckpt_path=resume_path, weights_only=True)

    if trainer.is_global_zero:
        move_to_device(module, config, trainer)  # Lightning has moved it back to the CPU
        network = module.network.float()  # a precision such as bf16-true has converted the weights
        _write_validation_outputs(run.path, network, data, checkpoint_callback)
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        trainer.strategy.barrier()


def _validate_without_training(
    config: DictConfig, run: RunDirectory, network: nn.Module, data: CompletionDataModule
) -> None:
    """Score a method without trainable parameters on the validation split."""
    trainer = build_trainer(config, [], run.path)
    if trainer.is_global_zero:
        run.initialize(config, _load_sources(data), network)
    with trainer_session(trainer):
        evaluate(network, data, "val", folder=run.path, trainer=trainer)
    if trainer.is_global_zero:
        save_figure_clouds(network, data, "val", Pairing(), run.path)


def _build_seeded_module(config: DictConfig) -> CompletionModule:
    """Build the module with the initial weights that ``config.seed`` determines."""
    seed_everything(config.seed, verbose=False)
    return instantiate_module(config)


def _train_module(config: DictConfig, run: RunDirectory, module: CompletionModule) -> None:
    """Train ``module`` in this process."""
    data = instantiate_data_module(module.network, config)
    data.corruption = None  # it applies to the final tests, and not to the validation outputs
    if is_trainable(module.network):
        _fit_module(config, run, module, data)
    else:
        _validate_without_training(config, run, module.network, data)


def _train_on_rank(config: DictConfig, run: RunDirectory) -> None:
    """Build and train the module, in a process that ``launch_ranks`` has started."""
    _train_module(config, run, _build_seeded_module(config))


def train(config: DictConfig, run: RunDirectory) -> Results:
    """Train a network or resume its training, and then run ``config.tests``.

    Training and tests that have already finished are not repeated.

    Args:
        config: The resolved configuration of ``train``.
        run: Gets the checkpoints, logs, scores and a subdirectory for each test.

    Returns:
        The validation scores of the best checkpoint: the contents of ``metrics.json``.
    """
    check_integer("seed", config.seed, 0, _MAX_SEED)
    check_integer("checkpoint_steps", config.checkpoint_steps)
    check_nonzero_length(config)
    module = _build_seeded_module(config)
    is_trained = run.is_finished(config)
    tests = find_pending_tests(config, run.path, module.network, is_trained)

    if is_trained:
        with suppress(MissingDataError):  # the results stay valid if the data was deleted
            data = instantiate_data_module(module.network, config)
            check_same_data(run.path, _load_sources(data))
        if processes.is_first_process(config):
            run.set_name(config.name)
        _log.warning("%s is already finished", run.path)
    elif processes.needs_launch(config):
        # This process builds the caches once, with all cores.
        _load_sources(instantiate_data_module(module.network, config))
        launch_ranks(_train_on_rank, config, run)
    else:
        _train_module(config, run, module)
    run_tests(tests, run.path)
    return read_results(run.path)  # an earlier job or another rank may have computed them
