"""The LightningModule with its callbacks, optimizers and schedules. Nothing here needs Hydra."""

from pointmend.evaluation.evaluator import evaluate
from pointmend.training.averaging import ExponentialMovingAverage
from pointmend.training.cuda_settings import CudaSettings
from pointmend.training.memory import KeepFreedMemory
from pointmend.training.module import CompletionModule
from pointmend.training.monitoring import EarlyStopping

__all__ = [
    "CompletionModule",
    "CudaSettings",
    "EarlyStopping",
    "ExponentialMovingAverage",
    "KeepFreedMemory",
    "evaluate",
]
