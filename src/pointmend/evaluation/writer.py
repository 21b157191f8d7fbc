"""The output files of an evaluation."""

import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from pointmend import io
from pointmend.data import Batch, CompletionDataModule
from pointmend.errors import InputError
from pointmend.evaluation.accumulator import PerSampleScores
from pointmend.evaluation.results import (
    Results,
    build_sample_columns,
    describe_split,
    read_per_sample,
    summarize_scores,
    write_per_sample,
    write_results,
)
from pointmend.geometry.resampling import subsample_evenly
from pointmend.metrics.scores import remove_padding

_DRAWN_SCAN_COUNT = 4
_TEMPORARY_PREDICTIONS = ".predictions"


class EvaluationWriter:
    """Writes ``metrics.json``, ``per_sample.csv`` and, on request, the predictions.

    A split without targets is scored from all its predictions together, so those are always
    written, and deleted afterwards unless they were requested.

    Args:
        output_directory: Receives the files.
        data: The dataset.
        split: Name of the split.
        save_predictions: Keep each prediction as ``predictions/<category>/<id>.ply``.
        metadata: Further entries for ``metrics.json``.
    """

    def __init__(
        self,
        output_directory: Path,
        data: CompletionDataModule,
        split: str,
        save_predictions: bool,
        metadata: dict[str, Any],
    ) -> None:
        self.output_directory = output_directory
        self.data = data
        self.split = split
        self.save_predictions = save_predictions
        self.metadata = metadata
        self.dataset = data.dataset(split)
        self.source = self.dataset.source

    def write_predictions(self, points: Tensor, batch: Batch, lengths: Tensor | None) -> None:
        """Write the predictions of one batch in the frame of the dataset's files, if needed.

        Args:
            points: Predictions in the canonical frame, ``(B, M, 3)``.
            batch: Provides the sample indices.
            lengths: Valid points of each prediction, ``(B,)``. None if nothing is padded.
        """
        if self.source.has_targets and not self.save_predictions:
            return
        clouds = remove_padding(points.float().cpu(), lengths)
        for sample_index, cloud in zip(batch.number.tolist(), clouds, strict=True):
            restored = self.dataset.restore(sample_index, cloud.numpy())
            io.write_points(self._get_prediction_path(sample_index), restored)

    def write_scores(self, per_sample: PerSampleScores) -> Results:
        """Write ``per_sample.csv`` and then ``metrics.json``, after all predictions.

        Args:
            per_sample: Scores of the predictions and of the scans. Unused without targets.

        Returns:
            The contents of ``metrics.json``.
        """
        if self.source.has_targets:
            results = summarize_scores(per_sample, self.data, self.split)
            columns = build_sample_columns(per_sample)
        else:
            results = self._score_by_protocol()
            columns = {"index": [*range(results["samples"])], **results.pop("per_sample", {})}
        if self.save_predictions:
            self._remove_stale_predictions(columns["index"])
        results |= self.metadata
        write_per_sample(columns, self.source.shapes, self.output_directory)
        write_results(results, self.output_directory)
        return results

    def _build_prediction_path(self, category: str, shape_id: str) -> Path:
        """Return the path of a prediction, which is always inside the output directory."""
        subdirectory = "predictions" if self.save_predictions else _TEMPORARY_PREDICTIONS
        # The names come from a dataset's files, so they may contain separators or "..".
        parts = [re.sub(r"[/\\:]|^\.", "_", part) for part in (category, f"{shape_id}.ply")]
        return self.output_directory.joinpath(subdirectory, *parts)

    def _get_prediction_path(self, sample_index: int) -> Path:
        shape = self.source.shapes[sample_index]
        return self._build_prediction_path(shape.category, shape.id)

    def _read_prediction(self, sample_index: int) -> np.ndarray:
        """Return a written prediction, ``(M, 3)``, in the frame of the dataset's files."""
        return io.read_points(self._get_prediction_path(sample_index))

    def _remove_stale_predictions(self, scored_indices: Iterable[Any]) -> None:
        """Delete the files of samples that an earlier evaluation scored, and this one did not."""
        current_paths = {self._get_prediction_path(index) for index in scored_indices}
        with suppress(InputError):  # there was no earlier evaluation
            for row in read_per_sample(self.output_directory):
                path = self._build_prediction_path(row.get("category") or "", row.get("id") or "")
                if path not in current_paths:
                    path.unlink(missing_ok=True)

    def _score_by_protocol(self) -> Results:
        """Score a split without targets from the written predictions."""
        results: Results = {}
        try:
            protocol = self.data.build_protocol(self.split)
            if protocol:
                results = protocol.score(self._read_prediction, self.output_directory)
            self._draw_scenes()
        finally:
            shutil.rmtree(self.output_directory / _TEMPORARY_PREDICTIONS, ignore_errors=True)
        sample_count = len(self.source.shapes)
        return results | {"samples": sample_count} | describe_split(self.data, self.split)

    def _draw_scenes(self) -> None:
        """Draw a few predictions in their scenes as ``samples.png``, if the dataset has scenes."""
        # Imported here because matplotlib is slow to import.
        from pointmend.viz import save_figure
        from pointmend.viz.lidar import draw_cars

        rows = []
        for sample_index in subsample_evenly(range(len(self.source.shapes)), _DRAWN_SCAN_COUNT):
            scene = self.source.in_scene(sample_index)
            if scene:
                shape_id = self.source.shapes[sample_index].id
                rows.append((shape_id, *scene, self._read_prediction(sample_index)))
        if rows:
            save_figure(draw_cars(rows), self.output_directory / "samples.png")
