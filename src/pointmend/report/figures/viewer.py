"""The clouds that the 3D viewer of ``report.html`` shows."""

import logging
from contextlib import suppress
from typing import Any

import torch

from pointmend import inference, ops
from pointmend.errors import InputError
from pointmend.experiments.runs.samples import SAMPLES_FILE_NAME, ValidationSample, load_samples
from pointmend.report.rows import Row
from pointmend.report.runs import Run
from pointmend.viz.viewer import encode_cloud

_logger = logging.getLogger(__name__)
_MAX_SAMPLE_COUNT = 12
_MAX_ROW_COUNT = 12


def build_viewer_samples(rows: list[Row], baseline: Row) -> list[dict[str, Any]]:
    """Complete some validation samples with the first seed of the baseline and of the first rows.

    Args:
        rows: All rows of the report.
        baseline: The row whose typical samples are shown, in addition to each row's worst ones.

    Returns:
        For each sample, its ``name`` and its encoded ``clouds``: the scan, each row's output and
        the target.
    """
    run_by_label = {}
    for row in rows:
        for run in row.runs:
            if "val" in run.evaluations and (run.directory / SAMPLES_FILE_NAME).exists():
                run_by_label[row.label.text] = run
                break
    baseline_first = sorted(run_by_label, key=lambda label: label != baseline.label.text)
    labels = baseline_first[:_MAX_ROW_COUNT]
    samples = _select_samples([run_by_label[label] for label in labels])
    run_by_label = {label: run for label, run in run_by_label.items() if label in labels}

    clouds = [[encode_cloud("scan", sample.scan)] for sample in samples]
    for label, run in run_by_label.items():
        with suppress(InputError):  # such as a network from a package that is not installed
            model = inference.load(run.directory / "checkpoints" / "best.ckpt")
            for sample, sample_clouds in zip(samples, clouds, strict=True):
                output = model.complete(sample.scan, frame="canonical", keep_scan=False)
                score = ops.chamfer(
                    torch.from_numpy(output)[None], torch.from_numpy(sample.target)[None]
                )
                note = f"CD-L1 x1000: {score.item() * 1000:.1f}"
                sample_clouds.append(encode_cloud(label, output, note))
    return [
        {
            "name": f"{sample.name} (among the worst)" if sample.is_worst else sample.name,
            "clouds": [*sample_clouds, encode_cloud("target", sample.target)],
        }
        for sample, sample_clouds in zip(samples, clouds, strict=True)
    ]


def _select_samples(runs: list[Run]) -> list[ValidationSample]:
    """Select all stored samples of the first run, and each run's worst."""
    samples: dict[str, ValidationSample] = {}
    for row_index, run in enumerate(runs):
        try:
            stored_samples = load_samples(run.directory)
        except InputError as error:
            _logger.warning(
                "%s; the viewer omits it. To restore it, delete that run's metrics.json and run "
                "its command again",
                error,
            )
            continue
        for sample in stored_samples:
            if sample.is_worst or (row_index == 0 and sample.name not in samples):
                samples[sample.name] = sample
    return list(samples.values())[:_MAX_SAMPLE_COUNT]
