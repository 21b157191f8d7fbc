"""Detection of a non-finite loss, which stops every process of a run."""

import math
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor, distributed

from pointmend.errors import DivergenceError

_STEPS_BETWEEN_CHECKS = 50
_MIN_LOSS_SCALE = 1e-4  # about 30 halvings below the scaler's initial value


def get_loss_scaler(trainer: Trainer) -> torch.amp.GradScaler | None:
    """Return the loss scaler of ``16-mixed``, or None under any other precision.

    Args:
        trainer: Any Trainer.

    Returns:
        The scaler of its precision plugin.
    """
    return getattr(trainer.precision_plugin, "scaler", None)


class DivergenceGuard(Callback):
    """Raises ``DivergenceError`` on all ranks when a loss term is not finite on any.

    The first such step of each term is recorded on the device and read only at intervals, so the
    other steps have no host-device synchronization.

    Under ``16-mixed``, the loss scaler skips a step that overflows and halves its scale. That run
    has diverged only when the scale has collapsed.
    """

    def __init__(self) -> None:
        # Keyed by the term names of a step, which may vary. Infinity marks a finite term.
        self._first_nonfinite_steps: dict[tuple[str, ...], Tensor] = {}
        self._running_statistics: list[Tensor] = []
        self._statistics_before_step = torch.empty(0)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._running_statistics = [
            buffer
            for name, buffer in pl_module.named_buffers()
            if get_loss_scaler(trainer) and name.endswith(("running_mean", "running_var"))
        ]

    def on_train_batch_start(self, *_: object) -> None:
        if self._running_statistics:
            self._statistics_before_step = torch.cat(self._running_statistics)

    def on_before_backward(self, trainer: Trainer, pl_module: Any, loss: Tensor) -> None:
        step = trainer.global_step
        if not get_loss_scaler(trainer):
            terms = pl_module.latest_terms or {"loss": loss}
            is_finite = torch.stack(list(terms.values())).detach().isfinite()
            steps = torch.where(is_finite, torch.inf, float(step))
            earlier_steps = self._first_nonfinite_steps.get(tuple(terms), steps)
            self._first_nonfinite_steps[tuple(terms)] = steps.minimum(earlier_steps)
        if loss.is_cpu or step % _STEPS_BETWEEN_CHECKS == 0:
            self.check_finite(trainer)

    def on_train_batch_end(self, *_: object) -> None:
        # The scaler protects only the parameters; an overflow also reaches batch norm's buffers.
        if self._running_statistics:
            updated = torch.cat(self._running_statistics)
            restored = updated.where(updated.isfinite().all(), self._statistics_before_step)
            sizes = [len(buffer) for buffer in self._running_statistics]
            torch.split_with_sizes_copy(restored, sizes, out=self._running_statistics)

    def on_validation_start(self, trainer: Trainer, *_: object) -> None:
        self.check_finite(trainer)

    def on_save_checkpoint(self, trainer: Trainer, *_: object) -> None:
        self.check_finite(trainer)

    def on_train_end(self, trainer: Trainer, *_: object) -> None:
        self.check_finite(trainer)

    def check_finite(self, trainer: Trainer) -> None:
        """Raise ``DivergenceError`` if training has diverged.

        Args:
            trainer: The running Trainer. This is a collective operation: every rank must call it.
        """
        scaler = get_loss_scaler(trainer)
        # Gradients are averaged before the scaler inspects them, so all ranks have one scale.
        if scaler and scaler.get_scale() < _MIN_LOSS_SCALE:
            raise DivergenceError(
                f"steps keep overflowing in float16: the loss scale is below {_MIN_LOSS_SCALE} at "
                f"step {trainer.global_step}. Earlier checkpoints are intact; try a lower optim.lr "
                "or hardware.precision=32-true"
            )
        if not self._first_nonfinite_steps:
            return
        failures = [
            (step, name)
            for names, steps in self._first_nonfinite_steps.items()
            for step, name in zip(steps.tolist(), names, strict=True)
            if step < math.inf
        ]
        self._first_nonfinite_steps = {}
        if not trainer.strategy.reduce_boolean_decision(bool(failures), all=False):
            return
        if trainer.world_size > 1:
            failures_by_rank: list[Any] = [None] * trainer.world_size
            distributed.all_gather_object(failures_by_rank, failures)
            failures = [failure for received in failures_by_rank for failure in received]
        first_step = min(failures)[0]
        term_names = dict.fromkeys(name for step, name in failures if step == first_step)
        raise DivergenceError(
            f"the loss is not finite at step {first_step:.0f}, in: {', '.join(term_names)}. "
            "Earlier checkpoints are intact; try a lower optim.lr"
        )
