"""The function that is captured: one parameter update, with its scheduled values in tensors."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.utilities import GradClipAlgorithmType
from torch import Tensor

from pointmend.data import Batch
from pointmend.losses.weighted import WeightedLoss, sum_weighted_terms
from pointmend.networks.base import as_network
from pointmend.training.divergence import get_loss_scaler
from pointmend.training.step import EagerStep
from pointmend.utils.precision import disable_autocast


class LossValues(NamedTuple):
    """The loss of one update.

    Attributes:
        term_names: The names of the K terms.
        values: The weighted sum, followed by the unweighted terms, ``(1 + K,)``.
    """

    term_names: tuple[str, ...]
    values: Tensor


class DeviceScalars[Key: Hashable]:
    """Numbers in device memory. A replay reads their current values, unlike those of floats.

    Args:
        device: The device of the tensors.

    Attributes:
        tensors: A float32 tensor, ``()``, for each key. Its address never changes.
    """

    def __init__(self, device: torch.device) -> None:
        self.tensors: dict[Key, Tensor] = {}
        self._device = device
        self._values: dict[Key, float] = {}

    def assign(self, values: Mapping[Key, float]) -> None:
        """Write the values that have changed, without a host-device synchronization.

        Args:
            values: The current value of each key.
        """
        for key, value in values.items():
            if key not in self.tensors:
                self.tensors[key] = torch.empty((), dtype=torch.float32, device=self._device)
            if self._values.get(key) != value:
                self.tensors[key].fill_(value)
                self._values[key] = value


class ParameterUpdate:
    """Forward pass, loss, backward pass, clipping and optimizer step, as Lightning runs them.

    Args:
        trainer: The running Trainer, which has one optimizer of the Adam family.
        network: The network in training.
        loss: Its loss.
        forward_step: Computes the loss terms, with or without ``torch.compile``.

    Attributes:
        optimizer: The Trainer's optimizer. Outside ``run`` its options are unchanged, so
            schedulers, loggers and checkpoints see a learning rate that is a float.
    """

    def __init__(
        self,
        trainer: Trainer,
        network: torch.nn.Module,
        loss: WeightedLoss,
        forward_step: EagerStep,
    ) -> None:
        self.optimizer = trainer.optimizers[0]
        self._trainer = trainer
        self._network = network
        self._loss = loss
        self._forward_step = forward_step
        self._device = trainer.strategy.root_device
        self._learning_rates = DeviceScalars[int](self._device)  # by parameter group
        self._loss_weights = DeviceScalars[str](self._device)
        self._norm_options = DeviceScalars[str](self._device)
        self._norm_momentum: Tensor | None = None
        # An unfused optimizer, whose checkpoint this run may resume, counts steps on the CPU.
        for state in self.optimizer.state.values():
            state["step"] = state["step"].to(self._device, torch.float32)

    def assign_schedules(self, norm_momentum: float | None) -> None:
        """Write the learning rates, loss weights and batch norm momentum of the current step.

        Args:
            norm_momentum: Momentum of the batch norm layers, or None if it is not scheduled.
        """
        groups = enumerate(self.optimizer.param_groups)
        self._learning_rates.assign({index: float(group["lr"]) for index, group in groups})
        self._loss_weights.assign(self._loss.compute_weights(self._trainer.global_step))
        self._norm_momentum = None
        if norm_momentum is not None:
            self._norm_options.assign({"momentum": norm_momentum})
            self._norm_momentum = self._norm_options.tensors["momentum"]

    def run(self, batch: Batch, is_capturing: bool = False) -> LossValues:
        """Update the parameters, with the values of the latest ``assign_schedules``.

        Args:
            batch: Scans, ``(B, N, 3)``, and targets, ``(B, M, 3)``.
            is_capturing: Whether the call is being captured.

        Returns:
            The loss before the update.
        """
        trainer = self._trainer
        precision = trainer.precision_plugin
        scaler = get_loss_scaler(trainer)
        # Lightning calls training_step under autocast, which is only for the forward pass.
        with disable_autocast(self._device):
            with precision.train_step_context():
                terms, default_weights = self._forward_step.compute_terms(
                    as_network(self._network),
                    self._loss,
                    batch,
                    self._norm_momentum,
                    trainer.is_last_batch,
                )
                total = sum_weighted_terms(terms, {**default_weights, **self._loss_weights.tensors})
            self.optimizer.zero_grad()
            (scaler.scale(total) if scaler else total).backward()
            if scaler:
                scaler.unscale_(self.optimizer)
            precision.clip_gradients(
                self.optimizer,
                trainer.gradient_clip_val or 0.0,
                GradClipAlgorithmType(trainer.gradient_clip_algorithm or "norm"),
            )
            with self._use_fused_optimizer(is_capturing):
                if scaler:
                    scaler.step(self.optimizer)
                    scaler.update()
                else:
                    self.optimizer.step()
            self.optimizer.zero_grad()
            return LossValues(tuple(terms), torch.stack([total, *terms.values()]).detach())

    @contextmanager
    def _use_fused_optimizer(self, is_capturing: bool) -> Iterator[None]:
        """Select the fused kernel, which reads the learning rate and the overflow flag itself."""
        # torch raises if a capture lacks "capturable", and warns if an eager step has it.
        options = {"fused": True, "foreach": False, "capturable": is_capturing}
        original_groups = self.optimizer.param_groups
        attributes = vars(self.optimizer)
        supports_scaling = attributes.get("_step_supports_amp_scaling", False)
        self.optimizer.param_groups = [
            group | options | {"lr": self._learning_rates.tensors[index]}
            for index, group in enumerate(original_groups)
        ]
        attributes["_step_supports_amp_scaling"] = True
        try:
            yield
        finally:
            self.optimizer.param_groups = original_groups
            attributes["_step_supports_amp_scaling"] = supports_scaling

    def group_state_tensors(self) -> dict[str, list[Tensor]]:
        """List the tensors that ``run`` may modify.

        Returns:
            The tensors, in groups whose values have a similar scale, by a name for messages.
        """
        module = self._trainer.lightning_module
        groups: dict[str, list[Any]] = {"the parameters": list(module.parameters())}
        for name, buffer in module.named_buffers():
            groups.setdefault(f"the buffers {name.rpartition('.')[2]}", []).append(buffer)
        for state in self.optimizer.state.values():
            for name, value in state.items():
                if isinstance(value, Tensor):
                    groups.setdefault(f"the optimizer's {name}", []).append(value)
        scaler = get_loss_scaler(self._trainer)
        if scaler:
            groups["the loss scale"] = [scaler._scale, scaler._growth_tracker]
        return groups
