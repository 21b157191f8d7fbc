"""The whole training step as one CUDA graph: forward, loss, backward, clipping and optimizer."""

from pointmend.training.cuda_graph.requirements import check_capture_requirements
from pointmend.training.cuda_graph.step import STARTUP_STEP_COUNT, CapturedStep

__all__ = ["STARTUP_STEP_COUNT", "CapturedStep", "check_capture_requirements"]
