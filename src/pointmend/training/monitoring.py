"""The metric that selects the best checkpoint, stops a run or lowers its learning rate."""

import logging
import math
from typing import Any

from pytorch_lightning import LightningModule, Trainer, callbacks
from pytorch_lightning.callbacks.early_stopping import EarlyStoppingReason
from pytorch_lightning.trainer.states import TrainerFn

from pointmend.errors import DivergenceError, InputError, check_choice, check_integer, check_number
from pointmend.evaluation.formatting import get_score_format
from pointmend.metrics.scores import SCORE_NAMES, STOCHASTIC_SCORE_NAMES

_logger = logging.getLogger(__name__)

DEFAULT_MONITOR = "val/cd_l1"
_SCORE_NAMES_BY_MONITOR = {
    f"val/{name}": name for name in SCORE_NAMES if name not in STOCHASTIC_SCORE_NAMES
}


def resolve_monitor_mode(monitor: str, mode: str | None) -> str:
    """Determine the direction in which a metric improves.

    Args:
        monitor: The logged name of the metric, such as ``"val/f_score"``.
        mode: ``"min"`` or ``"max"``. It may be None for a built-in validation score.

    Returns:
        ``mode``, or else the direction of the score.
    """
    if not isinstance(monitor, str):
        raise InputError(f"monitor must be the name of a logged metric, got {monitor!r}")
    if mode is not None:
        check_choice("the mode of monitor", mode, ("min", "max"))
        return mode
    if monitor not in _SCORE_NAMES_BY_MONITOR:
        raise InputError(
            f"monitor must be one of {', '.join(_SCORE_NAMES_BY_MONITOR)}, got {monitor!r}; "
            "any other logged metric needs its mode, such as monitor_mode=min"
        )
    score_format = get_score_format(_SCORE_NAMES_BY_MONITOR[monitor], {})
    return "max" if score_format.higher_is_better else "min"


def is_training_validation(trainer: Trainer) -> bool:
    """Tell a validation during ``fit`` from its sanity check, and from ``Trainer.validate``.

    Args:
        trainer: A Trainer that is validating.

    Returns:
        True if the scores reflect the progress of training.
    """
    return trainer.state.fn == TrainerFn.FITTING and not trainer.sanity_checking


def read_monitored_value(trainer: Trainer, monitor: str) -> float:
    """Read the latest value of a logged metric. This is a collective operation.

    Args:
        trainer: The running Trainer.
        monitor: The logged name of the metric.

    Returns:
        The value of rank 0, so that all ranks take the same decision.

    Raises:
        InputError: No such metric has been logged.
        DivergenceError: The value is not finite.
    """
    metrics = trainer.callback_metrics
    if monitor not in metrics:
        raise InputError(f"monitor={monitor} is not logged; choose from {', '.join(metrics)}")
    value = trainer.strategy.broadcast(metrics[monitor].item())
    if not math.isfinite(value):
        raise DivergenceError(f"{monitor} is not finite at step {trainer.global_step}")
    return value


class EarlyStopping(callbacks.EarlyStopping):
    """Lightning's callback, except that a run that it has stopped stays stopped when it resumes.

    It checks after each validation, so the checkpoints of that validation hold its decision. Only a
    ``patience`` above the stored one continues a stopped run.

    Args:
        monitor: The logged name of the metric.
        mode: ``"min"`` or ``"max"``. None is the direction of a built-in validation score.
        patience: Validations without an improvement after which training stops.
        min_delta: The smallest change that counts as an improvement, in unscaled units.
        **options: Further arguments of Lightning's ``EarlyStopping``.
    """

    def __init__(
        self,
        monitor: str = DEFAULT_MONITOR,
        mode: str | None = None,
        patience: int = 10,
        min_delta: float = 0.0,
        **options: Any,
    ) -> None:
        check_integer("patience", patience)
        check_number("min_delta", min_delta, 0)
        mode = resolve_monitor_mode(monitor, mode)
        super().__init__(
            monitor, min_delta, patience, mode=mode, check_on_train_epoch_end=False, **options
        )

    @property
    def _has_stopped(self) -> bool:
        return self.stopping_reason != EarlyStoppingReason.NOT_STOPPED

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"patience": self.patience})
        is_exhausted = self.stopping_reason == EarlyStoppingReason.PATIENCE_EXHAUSTED
        if is_exhausted and self.patience > state_dict["patience"]:
            self.stopping_reason = EarlyStoppingReason.NOT_STOPPED

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.ckpt_path and self._has_stopped:
            trainer.should_stop = True

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.strict and is_training_validation(trainer):
            read_monitored_value(trainer, self.monitor)  # for its errors, which name the cause
        super().on_validation_end(trainer, pl_module)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._has_stopped and trainer.is_global_zero:
            message = "Stopped early at step %d; the best %s was %.6g"
            _logger.warning(message, trainer.global_step, self.monitor, self.best_score)
