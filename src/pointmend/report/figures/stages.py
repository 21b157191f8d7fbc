"""The figure of the baseline network's intermediate clouds, such as SFA's Figures 6, 8 and 9."""

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn

from pointmend.errors import InputError
from pointmend.evaluation.results import format_sample_name
from pointmend.experiments.runs.samples import compute_stages
from pointmend.networks.base import as_network
from pointmend.report.comparison import Comparison
from pointmend.report.figures.clouds import UNAVAILABLE_ERRORS, load_stored_clouds, open_evaluation
from pointmend.report.figures.qualitative import (
    FigureOptions,
    choose_typical_names,
    describe_shapes,
    select_named_samples,
)
from pointmend.viz.stages import collect_stage_clouds, draw_stages


def draw_stage_figure(comparison: Comparison, options: FigureOptions) -> tuple[Figure, str] | None:
    """Complete samples again with the baseline's first seed, and draw each stage.

    Args:
        comparison: Provides the baseline and the samples.
        options: The stages, the samples, the coloring and the camera.

    Returns:
        The figure and its caption. None if the baseline was not scored in ``comparison``.

    Raises:
        InputError: If the network or its data is unavailable, or it lacks a requested stage.
    """
    entry = comparison.baseline_entry
    if entry is None:
        return None
    scored_names = set(entry.first_evaluation.samples.names)
    chosen_names = [
        name for name in select_named_samples(comparison, options) if name in scored_names
    ]
    names = chosen_names or choose_typical_names([entry], [load_stored_clouds(entry)])
    samples: list[dict[str, np.ndarray]] = []
    try:
        with open_evaluation(entry) as (config, network, data):
            if not isinstance(network, nn.Module):
                raise InputError("files of predictions have no stages")
            shapes = data.dataset(config.split).source.shapes
            index_by_name = {format_sample_name(shape): index for index, shape in enumerate(shapes)}
            for name in names:
                with torch.random.fork_rng(devices=[]):
                    batch, completion, stage_targets = compute_stages(
                        as_network(network).eval(), data, config.split, [index_by_name[name]]
                    )
                arrays = collect_stage_clouds(
                    batch.scan, completion, batch.complete, **stage_targets
                )
                samples.append({stage: clouds[0] for stage, clouds in arrays.items()})
    except UNAVAILABLE_ERRORS as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"--stages: cannot run {entry.row.label.text}: {cause}") from error

    for stage in options.stages or ():
        if stage not in samples[0]:
            raise InputError(
                f"--stages: {entry.row.label.text} has no stage {stage!r}; "
                f"choose from {', '.join(samples[0])}"
            )
    labels = [name.partition("/")[0] for name in names]
    figure = draw_stages(samples, labels, options.stages or list(samples[0]), options.build_style())
    return figure, f"{entry.row.label.text}. {describe_shapes(names, bool(chosen_names), options)}"
