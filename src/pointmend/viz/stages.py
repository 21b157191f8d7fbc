"""The figure of a network's stages: from the input, over intermediate clouds, to the target."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from pointmend.networks import Completion
from pointmend.viz.comparison import (
    OUTPUT_COLOR,
    SCAN_COLOR,
    TARGET_COLOR,
    Panel,
    ShapeRow,
    Style,
    draw_comparison,
)

_STAGE_COLORS = {"known": (0.5, 0.78, 0.5), "missing": (0.93, 0.5, 0.5), "edges": (0.93, 0.5, 0.5)}
SCREEN_DPI = 140
_SCREEN_STYLE = Style(image_width=182)  # one rendered pixel for each pixel at that resolution


def collect_stage_clouds(
    partial: Tensor, completion: Completion, target: Tensor, **stage_targets: Tensor | None
) -> dict[str, np.ndarray]:
    """Collect the clouds of a batch, without the empty ones.

    Args:
        partial: The inputs, ``(B, N, C)``, whose first three channels are coordinates.
        completion: The network's result for them.
        target: The complete clouds, ``(B, M, 3)``.
        stage_targets: The targets of individual stages by stage name, each ``(B, K, 3)``.

    Returns:
        ``input``, each stage, ``output``, ``target`` and each ``target <stage>``, as ``(B, K, 3)``.
    """
    columns = {"input": partial, **completion.stages, "output": completion.points, "target": target}
    for name, stage_target in stage_targets.items():
        if stage_target is not None:
            columns[f"target {name}"] = stage_target
    return {
        name: clouds[..., :3].detach().float().cpu().numpy()
        for name, clouds in columns.items()
        if clouds.shape[1]
    }


def _build_panel(name: str, clouds: Mapping[str, np.ndarray]) -> Panel:
    """Build the panel of one of a sample's clouds."""
    if name == "input":
        return Panel(clouds[name], SCAN_COLOR)
    if name.partition(" ")[0] == "target":
        return Panel(clouds[name], TARGET_COLOR)
    reference = clouds.get(f"target {name}", clouds.get("target", clouds["input"]))
    return Panel(clouds[name], _STAGE_COLORS.get(name, OUTPUT_COLOR), reference)


def draw_stages(
    samples: Sequence[Mapping[str, np.ndarray]],
    labels: Sequence[str],
    names: Sequence[str],
    style: Style,
) -> Figure:
    """Draw a row for each sample, and a column for each of some of its clouds.

    Args:
        samples: For each, one item, ``(K, 3)``, of every result of ``collect_stage_clouds``.
        labels: A label for each sample, or none.
        names: The clouds to draw.
        style: The camera, the coloring and the insets.

    Returns:
        The figure.
    """
    rows = [
        ShapeRow(label, [_build_panel(name, clouds) for name in names])
        for label, clouds in zip(labels or [""] * len(samples), samples, strict=True)
    ]
    titles = ["Ground truth" if name == "target" else name.capitalize() for name in names]
    return draw_comparison(rows, titles, style)


def draw_completions(
    partial: Tensor,
    completion: Completion,
    target: Tensor,
    labels: Sequence[str] = (),
    **stage_targets: Tensor | None,
) -> Figure:
    """Draw a row for each sample: its input, the network's stages, the output and the target.

    Args:
        partial: The inputs, ``(B, N, 3)``.
        completion: The network's result for them.
        target: The complete clouds, ``(B, M, 3)``.
        labels: A label for each sample.
        stage_targets: The targets of individual stages by stage name, each ``(B, K, 3)``.

    Returns:
        The figure, with each cloud as shaded spheres.
    """
    arrays = collect_stage_clouds(partial, completion, target, **stage_targets)
    samples = [
        {name: clouds[sample_index] for name, clouds in arrays.items()}
        for sample_index in range(len(partial))
    ]
    figure = draw_stages(samples, labels, list(arrays), _SCREEN_STYLE)
    figure.set_dpi(SCREEN_DPI)
    return figure
