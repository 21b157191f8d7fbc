"""An exponential moving average (EMA) of the weights."""

from copy import copy, deepcopy
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.trainer.states import TrainerFn
from torch import Tensor

from pointmend.errors import InputError, check_choice, check_number

# The checkpoint entry of the optimizer's weights, as in Lightning's WeightAveraging.
_TRAINING_STATE_KEY = "current_model_state"
# During the warmup, the average spans about 1 / _WARMUP_RATIO of the steps so far.
_WARMUP_RATIO = 9


def _select_floating_point(state: dict[str, Any]) -> dict[str, Tensor]:
    """Select the entries of a ``state_dict`` that can be averaged."""
    return {
        key: value
        for key, value in state.items()
        if isinstance(value, Tensor) and value.is_floating_point()
    }


def _copy_as_average(tensor: Tensor) -> Tensor:
    """Copy a tensor to at least float32. In 16 bits, small updates would round to zero."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32), copy=True)


class ExponentialMovingAverage(Callback):
    """Averages the parameters and floating-point buffers over the optimizer's steps.

    Validation uses the average, and the module holds it after ``fit``. A checkpoint has it as its
    ``state_dict``, so everything that loads the file gets it. The weights that training resumes
    from are under ``current_model_state``.

    Unlike Lightning's ``EMAWeightAveraging``, it has a warmup, needs no host-device
    synchronization, and averages in float32 under any precision.

    Args:
        decay: The weight of the previous average in each step, from 0 to below 1.
        warmup: Limit the decay to ``step / (step + 9)``. Otherwise the first weights dominate a
            run of fewer than ``1 / (1 - decay)`` steps.
    """

    def __init__(self, decay: float = 0.999, warmup: bool = True) -> None:
        check_number("decay", decay, 0, 1)
        if decay == 1:
            raise InputError("decay must be below 1, or the average would never change")
        check_choice("warmup", warmup, (False, True))
        self.decay = decay
        self.warmup = warmup
        self._reset_state()

    def _reset_state(self) -> None:
        self._averages: dict[str, Tensor] = {}
        self._averaged_step = 0
        # The optimizer's weights while the module holds the average, and otherwise None.
        self._training_state: dict[str, Any] | None = None

    @torch.no_grad()
    def _update_averages(self, trainer: Trainer, module: LightningModule) -> None:
        """Add the weights of the latest optimizer step, unless they have been added.

        It runs when the average is needed or the next batch starts. In ``on_train_batch_end``, it
        would precede ``DivergenceGuard``, which repairs the buffers after a float16 overflow.
        """
        step = trainer.global_step
        if step <= self._averaged_step or trainer.state.fn != TrainerFn.FITTING:
            return
        self._averaged_step = step
        weights = _select_floating_point(module.state_dict())
        self._averages = {
            key: self._averages[key].to(weight.device)
            if key in self._averages
            else _copy_as_average(weight)
            for key, weight in weights.items()
        }
        targets = [weights[key].to(average.dtype) for key, average in self._averages.items()]
        decay = min(self.decay, step / (step + _WARMUP_RATIO)) if self.warmup else self.decay
        torch._foreach_lerp_(list(self._averages.values()), targets, 1 - decay)

    def _merge_averages(self, state: dict[str, Any]) -> dict[str, Any]:
        """Return a ``state_dict`` with the averages, and the other entries of ``state``."""
        merged = copy(state)  # unlike |, it keeps the attribute with the versions of the layers
        merged.update(self._averages)
        return merged

    def _load_averages(self, trainer: Trainer, module: LightningModule) -> None:
        """Put the average into the module, in place, as a CUDA graph holds the addresses."""
        self._update_averages(trainer, module)
        if self._averages and self._training_state is None:
            self._training_state = deepcopy(module.state_dict())
            module.load_state_dict(self._merge_averages(self._training_state))

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._reset_state()

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        self._update_averages(trainer, pl_module)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._load_averages(trainer, pl_module)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._training_state is not None:
            pl_module.load_state_dict(self._training_state)
            self._training_state = None

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._load_averages(trainer, pl_module)

    on_fit_end = on_train_end  # a resumed fit with no step left skips on_train_end

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self._update_averages(trainer, pl_module)
        checkpoint[_TRAINING_STATE_KEY] = self._training_state or checkpoint["state_dict"]
        checkpoint["state_dict"] = self._merge_averages(checkpoint["state_dict"])

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if trainer.state.fn != TrainerFn.FITTING:
            return  # the module has the average from state_dict
        averages = _select_floating_point(checkpoint["state_dict"])
        self._averages = {key: _copy_as_average(average) for key, average in averages.items()}
        self._averaged_step = checkpoint["global_step"]
        if _TRAINING_STATE_KEY in checkpoint:
            pl_module.load_state_dict(checkpoint[_TRAINING_STATE_KEY])
