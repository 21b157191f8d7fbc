"""The classes of ``torch.optim.lr_scheduler`` as the ``schedule`` of a module.

A factory is such a class, or a ``functools.partial`` of one. Besides the arguments of the class, a
partial may have the keywords ``interval`` and, for ``ReduceLROnPlateau``, ``monitor``.
"""

import inspect
import math
import sys
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, TypeGuard

from pytorch_lightning import Callback, LightningModule, Trainer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from pointmend.errors import InputError, check_choice
from pointmend.training.monitoring import (
    DEFAULT_MONITOR,
    is_training_validation,
    read_monitored_value,
    resolve_monitor_mode,
)
from pointmend.training.optimizers import unpack_factory

SchedulerFactory = Callable[..., LRScheduler]  # takes the optimizer

_PER_STEP_CLASSES = (CyclicLR, OneCycleLR)
# The arguments for a scheduler's length, which is the run's if the factory sets none of them.
_LENGTH_ARGUMENTS = ("T_max", "total_steps", "epochs")
# Marks a scheduler with that length. torch saves a scheduler's attributes in its state.
_RUN_LENGTH_ATTRIBUTE = "has_run_length"


def is_scheduler_factory(schedule: Any) -> TypeGuard[SchedulerFactory]:
    """Tell a factory of torch schedulers from a function of ``(step, total)``.

    Args:
        schedule: The ``schedule`` of a module.

    Returns:
        True for a subclass of ``LRScheduler``, or a partial of one.
    """
    constructor, _ = unpack_factory(schedule)
    return isinstance(constructor, type) and issubclass(constructor, LRScheduler)


def has_run_length(scheduler_state: Mapping[str, Any]) -> bool:
    """Check whether a stored scheduler took its length from the limits of its run.

    Args:
        scheduler_state: An entry of a checkpoint's ``lr_schedulers``.

    Returns:
        True if it did. torch restores that length, whatever the limits of the resumed run.
    """
    return bool(scheduler_state.get(_RUN_LENGTH_ATTRIBUTE))


def _get_interval(factory: SchedulerFactory) -> str:
    """Return the unit in which the scheduler counts."""
    constructor, options = unpack_factory(factory)
    is_per_step = isinstance(constructor, type) and issubclass(constructor, _PER_STEP_CLASSES)
    interval = options.get("interval", "step" if is_per_step else "epoch")
    check_choice("interval", interval, ("step", "epoch"))
    return interval


def build_scheduler(factory: SchedulerFactory, optimizer: Optimizer, length: float) -> LRScheduler:
    """Build a scheduler, and those that a ``SequentialLR`` or ``ChainedScheduler`` combines.

    Args:
        factory: Its argument ``schedulers``, if it has one, is a list of factories.
        optimizer: The optimizer to schedule.
        length: The steps or epochs of the run. Infinity if they are unknown.

    Returns:
        The scheduler.
    """
    interval = _get_interval(factory)
    constructor, keywords = unpack_factory(factory)
    options = {key: value for key, value in keywords.items() if key != "interval"}
    parameters = inspect.signature(constructor).parameters
    if isinstance(constructor, type) and issubclass(constructor, ReduceLROnPlateau):
        if "interval" in keywords:
            raise InputError("ReduceLROnPlateau steps after each validation; leave out interval")
        monitor = options.pop("monitor", DEFAULT_MONITOR)
        options["mode"] = resolve_monitor_mode(monitor, options.get("mode"))

    length_names = [name for name in _LENGTH_ARGUMENTS if name in parameters]
    uses_length = bool(length_names) and all(options.get(name) is None for name in length_names)
    if uses_length:
        if math.isinf(length):
            raise InputError(
                f"{constructor.__name__} needs {length_names[0]}, or a limit on the {interval}s"
            )
        options[length_names[0]] = int(length)
    if "schedulers" in options:
        factories = options["schedulers"]
        boundaries = [0, *options.get("milestones", ()), length]
        lengths = [end - start for start, end in pairwise(boundaries)]
        lengths += [length] * (len(factories) - len(lengths))  # chained ones all span the run
        options["schedulers"] = [
            build_scheduler(part, optimizer, part_length)
            for part, part_length in zip(factories, lengths, strict=False)
        ]
        uses_length = any(has_run_length(vars(part)) for part in options["schedulers"])
    scheduler = constructor(optimizer=optimizer, **options)
    setattr(scheduler, _RUN_LENGTH_ATTRIBUTE, uses_length)
    return scheduler


def build_torch_scheduler_config(
    factory: SchedulerFactory, optimizer: Optimizer, trainer: Trainer
) -> dict[str, Any]:
    """Build a torch scheduler for a Trainer.

    Args:
        factory: Builds the scheduler.
        optimizer: The optimizer to schedule.
        trainer: Its limits give the default length of the scheduler.

    Returns:
        The ``"lr_scheduler"`` entry for ``LightningModule.configure_optimizers``.
    """
    interval = _get_interval(factory)
    limit = trainer.max_epochs if interval == "epoch" else trainer.estimated_stepping_batches
    scheduler = build_scheduler(factory, optimizer, limit if limit and limit > 0 else math.inf)
    config = {"scheduler": scheduler, "interval": interval}
    if isinstance(scheduler, ReduceLROnPlateau):
        # Lightning only saves and restores this one. StepPlateauScheduler steps it.
        _, options = unpack_factory(factory)
        config |= {"monitor": options.get("monitor", DEFAULT_MONITOR), "frequency": sys.maxsize}
    return config


class StepPlateauScheduler(Callback):
    """Steps a ``ReduceLROnPlateau`` after each validation, before that is saved in a checkpoint.

    Lightning steps it after each epoch, with or without a validation, and after the checkpoint, so
    a resumed run would miss a step.
    """

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not is_training_validation(trainer):
            return
        for config in trainer.lr_scheduler_configs:
            if config.monitor and config.frequency == sys.maxsize:
                value = read_monitored_value(trainer, config.monitor)
                pl_module.lr_scheduler_step(config.scheduler, value)
