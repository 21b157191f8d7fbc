"""Learning rate schedules.

A schedule maps ``(step, total)`` to a factor on the initial learning rate. If it has
``interval = "epoch"``, both arguments count epochs. If it has a method ``norm_momentum(epoch)``,
that sets the momentum of the batch norm layers, unless it returns None. A schedule may also be
one of torch's schedulers; see ``torch_schedulers``.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Timer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from pointmend.errors import InputError, check_choice
from pointmend.training.torch_schedulers import (
    SchedulerFactory,
    build_torch_scheduler_config,
    is_scheduler_factory,
)
from pointmend.utils.serialization import register_serializable

FactorFunction = Callable[[int, float], float]
Schedule = FactorFunction | SchedulerFactory

_MIN_NORM_MOMENTUM = 0.01


@register_serializable
@dataclass
class Staircase:
    """Step decay.

    Attributes:
        every: Steps or epochs between two decays.
        factor: Multiplies the learning rate at each decay.
        floor: Minimum of the result.
        interval: The unit of ``every``, ``"step"`` or ``"epoch"``.
    """

    every: int
    factor: float
    floor: float = 0.0
    interval: str = "step"

    def __post_init__(self) -> None:
        check_choice("interval", self.interval, ("step", "epoch"))

    def __call__(self, step: int, total: float) -> float:
        return max(self.factor ** (step // self.every), self.floor)


@register_serializable
@dataclass
class EpochDecay:
    """Exponential decay that is applied at every epoch, after an optional linear warmup.

    Attributes:
        every: Epochs in which the learning rate is multiplied by ``factor``.
        factor: The decay over ``every`` epochs.
        floor: Minimum of the result after the warmup.
        momentum: Initial momentum of the batch norm layers. It halves in ``every`` epochs, one
            epoch behind the learning rate, down to 0.01. None leaves the layers unchanged.
        warmup: Epochs of linear warmup before the decay starts.
    """

    every: float
    factor: float
    floor: float = 0.0
    momentum: float | None = None
    warmup: int = 0

    interval = "epoch"

    def __call__(self, epoch: int, total: float) -> float:
        if epoch < self.warmup:
            return (epoch + 1) / self.warmup
        return max(self.factor ** ((epoch - self.warmup) / self.every), self.floor)

    def norm_momentum(self, epoch: int) -> float | None:
        """Compute the momentum of the batch norm layers.

        Args:
            epoch: Zero-based index of the epoch.

        Returns:
            The momentum, or None if this schedule does not set it.
        """
        if self.momentum is None:
            return None
        half_life_count = max(epoch - 1, 0) / self.every
        return max(self.momentum * 0.5**half_life_count, _MIN_NORM_MOMENTUM)


@register_serializable
@dataclass
class EpochCosine:
    """Linear warmup followed by cosine decay, both over a fixed number of epochs.

    Attributes:
        warmup: Epochs of linear warmup.
        end: The epoch at which the result reaches ``floor``.
        floor: The final result.
        delay: Shifts the whole schedule later by this many epochs.
    """

    warmup: int
    end: int
    floor: float = 0.0
    delay: int = 0

    interval = "epoch"

    def __call__(self, epoch: int, total: float) -> float:
        epoch = max(epoch - self.delay, 0)
        if epoch < self.warmup:
            return (epoch + 1) / self.warmup
        progress = min((epoch - self.warmup) / max(self.end - self.warmup, 1), 1)
        return self.floor + (1 - self.floor) * (1 + math.cos(math.pi * progress)) / 2


@register_serializable
@dataclass
class WarmupCosine:
    """Cosine decay to 0 over the whole run, multiplied by a linear warmup.

    Attributes:
        warmup: Fraction of the run that the warmup takes.
    """

    warmup: float = 0.03

    def __call__(self, step: int, total: float) -> float:
        if math.isinf(total):
            raise InputError("a cosine schedule needs trainer.max_steps, max_epochs or max_time")
        warmup_factor = min(1.0, (step + 1) / max(1.0, self.warmup * total))
        progress = min(step / total, 1)
        return warmup_factor * (1 + math.cos(math.pi * progress)) / 2


def get_norm_momentum(schedule: Schedule | None, epoch: int) -> float | None:
    """Return the momentum that a schedule gives the batch norm layers.

    Args:
        schedule: Any schedule, or None.
        epoch: Zero-based index of the epoch.

    Returns:
        The momentum, or None if the schedule does not set it.
    """
    compute_momentum = getattr(schedule, "norm_momentum", None)
    return None if compute_momentum is None else compute_momentum(epoch)


def build_scheduler_config(
    schedule: Schedule, optimizer: Optimizer, trainer: Trainer
) -> dict[str, Any]:
    """Wrap a schedule in a torch scheduler.

    Args:
        schedule: Gives the factor on the learning rate.
        optimizer: The optimizer to schedule.
        trainer: Its step or epoch limit is the schedule's ``total``. Without a limit on the steps,
            their total is extrapolated from ``max_time``.

    Returns:
        The ``"lr_scheduler"`` entry for ``LightningModule.configure_optimizers``.
    """
    if is_scheduler_factory(schedule):
        return build_torch_scheduler_config(schedule, optimizer, trainer)
    factor_function = cast(FactorFunction, schedule)
    interval = getattr(schedule, "interval", "step")
    if interval == "epoch":
        total = max(trainer.max_epochs or 0, 0) or math.inf
        follows_clock = False
    else:
        total = trainer.estimated_stepping_batches
        follows_clock = not 0 < total < math.inf

    # LambdaLR leaves a function out of its state, so checkpoints hold no objects.
    def compute_factor(step: int) -> float:
        return factor_function(
            step, _estimate_total_steps(trainer, step) if follows_clock else total
        )

    return {"scheduler": LambdaLR(optimizer, compute_factor), "interval": interval}


def _estimate_total_steps(trainer: Trainer, step: int) -> float:
    """Extrapolate how many steps fit in ``max_time``. Without a time limit, return infinity."""
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    timer = next((callback for callback in callbacks if isinstance(callback, Timer)), None)
    remaining_seconds = None if timer is None else timer.time_remaining()
    if timer is None or remaining_seconds is None:
        return math.inf
    elapsed_seconds = timer.time_elapsed()
    total_seconds = elapsed_seconds + max(remaining_seconds, 0)
    total_steps = (step + 1) * total_seconds / max(elapsed_seconds, 1.0)
    return trainer.strategy.broadcast(total_steps)  # each process has its own clock
