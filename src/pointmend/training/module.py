"""The LightningModule that trains every network on every dataset."""

import logging
import os
from contextlib import suppress
from typing import Any, Self

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor, nn

from pointmend.data import CompletionDataModule
from pointmend.data.batch import SampleSpec
from pointmend.data.conditions import describe_inputs
from pointmend.errors import InputError, MissingDataError
from pointmend.evaluation.module import EvaluationModule
from pointmend.losses.weighted import LossLike, as_loss
from pointmend.networks import checkpoint as checkpoint_format
from pointmend.networks.base import CompletionNetwork, as_network, takes_only_points
from pointmend.networks.conditions import CATEGORY
from pointmend.training.cuda_graph import CapturedStep, check_capture_requirements
from pointmend.training.divergence import DivergenceGuard
from pointmend.training.hyperparameters import (
    restore_arguments,
    restore_state_dict,
    serialize_factory,
)
from pointmend.training.optimizers import OptimizerFactory, build_optimizer, get_learning_rate
from pointmend.training.schedules import Schedule, build_scheduler_config, get_norm_momentum
from pointmend.training.step import CompiledStep, EagerStep, MarkParametersUsed, set_norm_momentum
from pointmend.training.torch_schedulers import StepPlateauScheduler
from pointmend.utils.serialization import serialize_value

_logger = logging.getLogger(__name__)
_DEFAULT_LOG_INTERVAL = 50  # steps; Lightning's default


class CompletionModule(EvaluationModule):
    """Trains ``network`` on ``loss``, and logs ``train/<term>``, ``val/<score>``, ``test/<score>``.

    It accepts every batch that ``pointmend.data.as_batch`` does. ``forward`` and the validation,
    test and prediction steps are those of ``pointmend.evaluation.module.EvaluationModule``. Scores
    follow the DataModule's ``convention``, or PCN's if it has none. With several loaders, each
    one's scores are also logged as ``val/<score>/dataloader_idx_<n>``.

    Args:
        network: A ``CompletionNetwork``, or any module from ``(B, N, 3)`` to ``(B, M, 3)``.
        loss: A ``WeightedLoss``, one ``Term``, or a function of points and target. None is CD-L1.
            The network's auxiliary losses are added in every case.
        optimizer: Builds an optimizer from parameters. Checkpoints can store a class, or a
            ``functools.partial`` of one.
        schedule: Gives the factor on the learning rate at each step. It may also be a class of
            ``torch.optim.lr_scheduler``, or a partial of one. None keeps the rate constant.
        n_points: Output size to score. None is the network's default.
        compile: Run the network and the loss terms of a training step through ``torch.compile``.
        lr: Learning rate. None is the optimizer's default.
        cuda_graph: Replay each training step, including the optimizer, as one CUDA graph.
            Checkpoints do not store this choice.

    Attributes:
        scores: The metric that validation and tests compute.
        per_sample: Per-sample scores of the first loader in the latest validation or test, as
            ``CompletionScores.per_sample`` returns them, under ``"output"`` and ``"scan"``.
        latest_terms: Unweighted loss terms of the latest training step, each ``()``.
        captured_step: With ``cuda_graph``, it runs the steps of the latest fit. Otherwise None.
    """

    def __init__(
        self,
        network: nn.Module,
        loss: LossLike = None,
        optimizer: OptimizerFactory = torch.optim.Adam,
        schedule: Schedule | None = None,
        n_points: int | None = None,
        compile: bool = False,
        lr: float | None = None,
        cuda_graph: bool = False,
    ) -> None:
        super().__init__(network, n_points)
        self.loss = as_loss(loss)
        self.make_optimizer = optimizer
        self.schedule = schedule
        self.latest_terms: dict[str, Tensor] = {}
        self.cuda_graph = cuda_graph
        self.captured_step: CapturedStep | None = None
        self._step = CompiledStep() if compile else EagerStep()
        self._reported_term_names: set[str] = set()
        self.save_hyperparameters(
            {
                "network": checkpoint_format.describe_network(network),
                "loss": serialize_value(self.loss),
                "optimizer": serialize_factory(optimizer),
                "schedule": serialize_factory(schedule),
                "n_points": n_points,
                "compile": compile,
                "lr": get_learning_rate(optimizer) if lr is None else lr,
            }
        )

    @property
    def lr(self) -> float | None:
        """The initial learning rate, which ``Tuner.lr_find`` sets."""
        return self.hparams["lr"]

    @lr.setter
    def lr(self, learning_rate: float) -> None:
        self.hparams["lr"] = float(learning_rate)

    @property
    def sample_spec(self) -> SampleSpec:
        """What the network and the loss need of a training sample."""
        network = as_network(self.network)
        # The DataModule caches these stages' targets, which the loss would compute at every step.
        labeled_stages = network.labellers.keys() & self.loss.stages()
        extras = frozenset({*labeled_stages, *network.extras})
        static_shapes = self.cuda_graph or isinstance(self._step, CompiledStep)
        inputs = describe_inputs(network)
        return SampleSpec(network.input_points, network.padding, extras, static_shapes, inputs)

    # Setup

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit":
            self.check_trainer(self.trainer)
            self.prepare_training(self._data_module)

    def check_trainer(self, trainer: Trainer) -> None:
        """Raise ``InputError`` if ``cuda_graph`` is set, and a Trainer's steps cannot be captured.

        Args:
            trainer: The Trainer that fits this module.
        """
        if self.cuda_graph:
            check_capture_requirements(self, CompletionModule, trainer)

    def prepare_training(self, data: CompletionDataModule | None) -> None:
        """Check that checkpoints will load, and give ``sample_spec`` to the DataModule.

        Args:
            data: The DataModule, or None for other loaders. If it sets ``input_points``, the
                network adopts that size.
        """
        checkpoint_format.check_storable(self.network)
        if data is not None:
            self._adopt_input_points(data.input_points or as_network(self.network).input_points)
            adopt_category_names(self.network, data)
            data.set_sample_spec(self.sample_spec)
            if not takes_only_points(as_network(self.network)):
                for split in ("train", "val"):
                    with suppress(MissingDataError):
                        data.dataset(split).check_inputs()

    def _adopt_input_points(self, point_count: int) -> None:
        """Record the training input size on the network, for checkpoints and ``complete``."""
        vars(self.network)["input_points"] = point_count

    def configure_callbacks(self) -> list[Callback]:
        return [DivergenceGuard(), StepPlateauScheduler()]

    def configure_optimizers(self) -> Any:
        is_mixed_precision = "mixed" in str(self.trainer.precision)
        allow_unscaling = not (is_mixed_precision and self.trainer.gradient_clip_val)
        parameters = self._get_trainable_parameters()
        optimizer = build_optimizer(self.make_optimizer, parameters, self.lr, allow_unscaling)
        if self.schedule is None:
            return optimizer
        scheduler_config = build_scheduler_config(self.schedule, optimizer, self.trainer)
        return {"optimizer": optimizer, "lr_scheduler": scheduler_config}

    def _get_trainable_parameters(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    # Training

    def on_train_batch_start(self, batch: object, batch_idx: int) -> None:
        # A plain loader reveals its input size only in a batch, so this holds in the first step.
        if not _declares_input_points(self.network):
            with suppress(InputError):  # a subclass's training_step may take other batch formats
                self._adopt_input_points(self._convert_batch(batch).partial.shape[1])
        # Not in on_train_epoch_start, which Lightning skips when it resumes within an epoch.
        momentum = get_norm_momentum(self.schedule, self.current_epoch)
        if momentum is not None:
            set_norm_momentum(self.network, momentum)

    def training_step(self, batch: object, batch_idx: int) -> Tensor:
        """Compute and log the loss of one batch. With ``cuda_graph``, also update the parameters.

        Args:
            batch: Anything that ``as_batch`` accepts, with targets.
            batch_idx: Index of the batch in its epoch.

        Returns:
            The weighted sum of the loss terms, ``()``.
        """
        batch = self._convert_batch(batch)
        if batch.complete.shape[1] == 0:
            raise InputError("a training batch needs targets, as (partial, complete)")
        if batch.partial.shape[2] > 3:
            vars(self.network)["input_channels"] = batch.partial.shape[2]
        norm_momentum = get_norm_momentum(self.schedule, self.current_epoch)
        network = as_network(self.network)
        if self.cuda_graph:
            _check_capturable_conditions(network.select_conditions(batch))
            total, terms = self._prepare_captured_step().run(batch, norm_momentum)
        else:
            terms, default_weights = self._step.compute_terms(
                network, self.loss, batch, norm_momentum, self.trainer.is_last_batch
            )
            total, terms = self.loss.weigh(terms, default_weights, self.global_step)
        self._log_loss(total, terms, batch_size=len(batch.partial))
        if self.trainer.world_size > 1:
            return MarkParametersUsed.apply(total, *self._get_trainable_parameters())
        return total

    def _prepare_captured_step(self) -> CapturedStep:
        """Return the ``captured_step`` of this fit, and create it in the first step."""
        self.check_trainer(self.trainer)  # a callback may have changed an option
        if self.captured_step is None or not self.captured_step.belongs_to(self.trainer):
            self.captured_step = CapturedStep(self.trainer, self.network, self.loss, self._step)
        return self.captured_step

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if not self.cuda_graph:
            super().backward(loss, *args, **kwargs)

    def optimizer_step(
        self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None
    ) -> None:
        if self.cuda_graph:
            optimizer_closure()  # calls training_step, whose graph steps the optimizer
        else:
            super().optimizer_step(epoch, batch_idx, optimizer, optimizer_closure)

    def _log_loss(self, total: Tensor, terms: dict[str, Tensor], batch_size: int) -> None:
        """Log the total and the unweighted terms, each ``()``."""
        self.latest_terms = {name: value.detach() for name, value in terms.items()}
        self._reported_term_names.update(terms)
        for name, value in terms.items():
            self.log(f"train/{name}", value, batch_size=batch_size)
        self.log("train/loss", total, batch_size=batch_size)
        # prog_bar=True would cause a host-device synchronization at every step.
        log_interval = getattr(self.trainer, "log_every_n_steps", 0) or _DEFAULT_LOG_INTERVAL
        if (self.global_step + 1) % log_interval == 0:
            self.trainer.progress_bar_metrics["train/loss"] = total.item()

    def on_train_end(self) -> None:
        if self.captured_step is not None:
            self.captured_step.release_graph()
        weighted_names = {name for name, weight in self.loss.weights.items() if weight}
        unused_names = weighted_names - self._reported_term_names - set(self.loss.terms)
        if self._reported_term_names and unused_names:
            _logger.warning(
                "The loss weights %s, which the network never reported", sorted(unused_names)
            )

    # Checkpoints

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        description = checkpoint_format.describe_network(self.network)
        if self._data_module is not None:
            description["data"] = self._data_module.origin()
        checkpoint[checkpoint_format.DESCRIPTION_KEY] = description

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | os.PathLike[str],
        map_location: str | torch.device | None = None,
        strict: bool | None = None,
        weights_only: bool | None = None,
        **arguments: Any,
    ) -> Self:
        """Rebuild a module from a model file, without running any code from the file.

        Args:
            checkpoint_path: A checkpoint, an exported model or ``"default"``.
            map_location: Device of the result. None is the CPU.
            strict: False accepts missing and unexpected ``state_dict`` keys.
            weights_only: Has no effect.
            **arguments: Constructor arguments that replace the stored ones. Pass ``network=`` if
                it was not registered. To continue training, pass ``loss=``, ``optimizer=`` or
                ``schedule=`` if they were functions.

        Returns:
            The module, with the file's weights.
        """
        model_file = checkpoint_format.read_model(checkpoint_path)
        module = cls(**restore_arguments(cls, model_file, arguments))
        if model_file.checkpoint:
            module.on_load_checkpoint(model_file.checkpoint)
        state_dict = restore_state_dict(model_file, module.loss)
        module.load_state_dict(state_dict, strict=strict is not False)
        return module.to(map_location or "cpu")


def adopt_category_names(network: nn.Module, data: CompletionDataModule) -> None:
    """Record on a network what its condition ``category`` indexes, if it has that condition.

    Args:
        network: It keeps its ``category_names`` if they include all of the training split's.
        data: The dataset that it is trained on.
    """
    inputs = describe_inputs(as_network(network))
    if CATEGORY not in inputs.conditions:
        return
    training_names = list(data.list_training_categories())
    if set(training_names) <= set(inputs.category_names):
        return
    if inputs.category_names:
        _logger.warning("The network's category_names are replaced with %s", training_names)
    vars(network)["category_names"] = training_names


def _check_capturable_conditions(conditions: dict[str, Any]) -> None:
    """Raise ``InputError`` for a condition whose first value a CUDA graph would keep."""
    for name, value in conditions.items():
        if not isinstance(value, Tensor):
            raise InputError(
                f"cuda_graph=true needs the condition {name!r} as a tensor, "
                f"got {type(value).__name__}"
            )


def _declares_input_points(network: nn.Module) -> bool:
    """Return whether the network sets ``input_points`` instead of inheriting the default."""
    owners = (network, *type(network).__mro__)
    return any("input_points" in vars(owner) for owner in owners if owner is not CompletionNetwork)
