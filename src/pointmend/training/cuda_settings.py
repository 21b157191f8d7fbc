"""The process-wide CUDA settings of a training run."""

from contextlib import ExitStack

import torch
from pytorch_lightning import Callback, Trainer

from pointmend.errors import check_choice
from pointmend.utils.precision import set_tf32


class CudaSettings(Callback):
    """Enables TF32 and cuDNN autotuning while a Trainer fits on a CUDA device.

    Predictions and scores are computed without TF32 in any case.

    Args:
        matmul_precision: ``"high"`` allows TF32 in float32 matrix multiplications and
            convolutions, and ``"highest"`` does not.
        cudnn_benchmark: Time cuDNN's algorithms for each new shape, and use the fastest. It has no
            effect in deterministic mode, as the choice varies between runs. None leaves
            ``torch.backends.cudnn.benchmark`` unchanged.
    """

    def __init__(self, matmul_precision: str = "high", cudnn_benchmark: bool | None = True) -> None:
        check_choice("matmul_precision", matmul_precision, ("high", "highest"))
        check_choice("cudnn_benchmark", cudnn_benchmark, (True, False, None))
        self.matmul_precision = matmul_precision
        self.cudnn_benchmark = cudnn_benchmark
        self._exit_stack = ExitStack()

    def on_fit_start(self, trainer: Trainer, *_: object) -> None:
        if trainer.strategy.root_device.type != "cuda":
            return
        self._exit_stack.enter_context(set_tf32(self.matmul_precision == "high"))
        if self.cudnn_benchmark is not None:
            cudnn = torch.backends.cudnn
            self._exit_stack.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
            is_deterministic = torch.are_deterministic_algorithms_enabled()
            cudnn.benchmark = self.cudnn_benchmark and not is_deterministic

    def on_fit_end(self, *_: object) -> None:
        self._exit_stack.close()

    def on_exception(self, *_: object) -> None:
        self._exit_stack.close()
