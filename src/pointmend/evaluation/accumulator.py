"""Accumulation of the scores of predictions, and of the unchanged scans as a baseline."""

from collections import OrderedDict
from copy import copy, deepcopy

from torch import Tensor

from pointmend.data import Batch
from pointmend.metrics import CompletionScores

# The results of CompletionScores.per_sample, under "output" and "scan".
PerSampleScores = dict[str, dict[str, Tensor]]


class ScoreAccumulator:
    """Collects the per-sample scores of one pass over a split.

    Args:
        scores: The metric for the predictions, which is copied.

    Attributes:
        output_scores: The scores of the predictions.
        scan_scores: The default scores of the unchanged scans.
    """

    def __init__(self, scores: CompletionScores) -> None:
        self.output_scores = _copy_without_hooks(scores)
        self.scan_scores = CompletionScores(scores.convention).to(scores.device)

    def update(self, points: Tensor, batch: Batch, lengths: Tensor | None = None) -> None:
        """Score one batch.

        Args:
            points: Predictions, ``(B, M, 3)``, or K of each, ``(B, K, M, 3)``.
            batch: Provides the targets, the scans and the sample indices.
            lengths: Valid points of each prediction, ``(B,)``. None if nothing is padded.
        """
        for scores, clouds, cloud_lengths in (
            (self.output_scores, points, lengths),
            (self.scan_scores, batch.scan, batch.scan_lengths),
        ):
            scores.update(
                clouds,
                batch.complete,
                index=batch.number,
                category=batch.category,
                lengths=cloud_lengths,
                target_lengths=batch.complete_lengths,
                scan=batch.scan,
                scan_lengths=batch.scan_lengths,
            )

    def gather_per_sample(self) -> PerSampleScores:
        """Gather the scores of all processes. Every process must call it.

        Returns:
            The results of ``CompletionScores.per_sample``, under ``"output"`` and ``"scan"``.
        """
        return {"output": self.output_scores.per_sample(), "scan": self.scan_scores.per_sample()}


def _copy_without_hooks(scores: CompletionScores) -> CompletionScores:
    """Return a deep copy without the hooks of ``profiler="pytorch"``, which break ``deepcopy``."""
    shallow_copy = copy(scores)
    shallow_copy._forward_pre_hooks = OrderedDict()
    shallow_copy._forward_hooks = OrderedDict()
    return deepcopy(shallow_copy)
