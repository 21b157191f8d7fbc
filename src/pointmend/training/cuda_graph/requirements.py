"""The Trainer options, hooks and optimizers that a captured step supports."""

from collections.abc import Iterator
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch.optim import Optimizer

from pointmend.errors import InputError
from pointmend.training.cuda_graph import backend
from pointmend.training.divergence import get_loss_scaler
from pointmend.training.optimizers import Muon

# Hooks between the backward pass and the optimizer, where a replay runs no Python code.
_GRADIENT_HOOKS = ("on_after_backward", "on_before_optimizer_step")
# Methods of the module whose work the graph does.
_STEP_METHODS = (
    "training_step",
    "backward",
    "configure_gradient_clipping",
    "optimizer_step",
    "optimizer_zero_grad",
)


def _is_overridden(instance: object, base_class: type, name: str) -> bool:
    """Return whether the method ``name`` of ``instance`` is not that of ``base_class``."""
    return getattr(getattr(instance, name), "__func__", None) is not getattr(base_class, name)


def _list_trainer_conflicts(trainer: Any) -> Iterator[str]:
    """Yield a description of each unsupported option or callback of ``trainer``."""
    device_type = trainer.strategy.root_device.type
    if device_type != backend.CudaBackend.device_type:
        yield f"needs a CUDA device, but training runs on {device_type}"
    if not isinstance(trainer.strategy, SingleDeviceStrategy):
        strategy_name = type(trainer.strategy).__name__
        yield f"cannot capture the communication of {strategy_name}; use one device"
    if trainer.accumulate_grad_batches != 1:
        yield (
            "steps the optimizer in every replay, so it does not support "
            f"trainer.accumulate_grad_batches={trainer.accumulate_grad_batches}"
        )
    if trainer._detect_anomaly:
        yield "does not support trainer.detect_anomaly=true, which reads every gradient"
    for callback in trainer.callbacks:
        for name in _GRADIENT_HOOKS:
            if _is_overridden(callback, Callback, name):
                yield f"cannot call {type(callback).__name__}.{name} within a replay"


def _list_optimizer_conflicts(optimizer: Optimizer, trainer: Trainer) -> Iterator[str]:
    """Yield a description of each reason why the step of ``optimizer`` cannot be captured."""
    if not isinstance(optimizer, torch.optim.Adam):  # the base class of AdamW and Muon
        yield f"supports the optimizers Adam, AdamW and Muon, got {type(optimizer).__name__}"
    if isinstance(optimizer, Muon) and get_loss_scaler(trainer):
        yield (
            "does not support Muon under 16-mixed, which decides on the host whether to skip a "
            "step; use hardware.precision=32-true"
        )


def check_capture_requirements(
    module: LightningModule, base_class: type[LightningModule], trainer: Trainer
) -> None:
    """Raise ``InputError`` if a CUDA graph would not train as eager steps do.

    Args:
        module: The module to train.
        base_class: The class whose training step the graph reproduces.
        trainer: The Trainer. Its optimizer is checked if it has been built.
    """
    conflicts = list(_list_trainer_conflicts(trainer))
    for name in (*_STEP_METHODS, *_GRADIENT_HOOKS):
        if _is_overridden(module, base_class, name):
            conflicts.append(f"cannot call {type(module).__name__}.{name} within a replay")
    for optimizer in trainer.optimizers:
        conflicts.extend(_list_optimizer_conflicts(optimizer, trainer))
    if conflicts:
        raise InputError(f"cuda_graph=true {conflicts[0]}")
