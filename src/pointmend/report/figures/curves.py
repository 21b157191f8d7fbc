"""Learning curves, from the CSV logs of the runs."""

import csv
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pointmend.report.rows import Row
from pointmend.report.runs import Run


class _Panel(NamedTuple):
    """How one logged metric is plotted."""

    title: str
    scale: float
    has_markers: bool


_PANELS = {
    "train/loss": _Panel("Training loss", scale=1, has_markers=False),
    "val/cd_l1": _Panel("Validation CD-L1 x1000", scale=1000, has_markers=True),
}
_MAX_CURVE_POINTS = 60
_COLOR_COUNT = 10  # of matplotlib's default cycle
_LINE_STYLES = ("-", "--", ":")
_MIN_LOG_SCALE_RATIO = 10


def _read_curves(run: Run) -> dict[str, np.ndarray]:
    """Read the steps and values, ``(2, n)``, of each metric. For a repeated step, the last wins."""
    values_by_metric: dict[str, dict[int, float]] = defaultdict(dict)
    log_paths = run.directory.glob("logs/*/metrics.csv")
    for path in sorted(log_paths, key=lambda path: path.stat().st_mtime_ns):
        with path.open(newline="", errors="replace") as stream, suppress(csv.Error):
            header = next(csv.reader(stream), [])
            columns = {metric: header.index(metric) for metric in _PANELS if metric in header}
            step_column = header.index("step") if "step" in header else len(header)
            for line in csv.reader(stream):
                for metric, column in columns.items():
                    try:
                        if line[column]:
                            values_by_metric[metric][int(line[step_column])] = float(line[column])
                    except (IndexError, ValueError):  # a killed job truncated the line
                        continue
    return {
        metric: np.array(sorted(values.items())).T
        for metric, values in values_by_metric.items()
        if values
    }


def _plot_curve(axes: Axes, panel: _Panel, curve: np.ndarray, row_index: int) -> Line2D:
    """Plot a curve, ``(2, n)``, averaged over bins of consecutive steps."""
    point_count = curve.shape[1]
    edges = np.linspace(0, point_count, min(_MAX_CURVE_POINTS, point_count) + 1).astype(int)
    steps, values = np.add.reduceat(curve, edges[:-1], axis=1) / np.diff(edges)
    (line,) = axes.plot(
        steps,
        values * panel.scale,
        marker="." if panel.has_markers or len(steps) == 1 else "",
        color=f"C{row_index}",
        linestyle=_LINE_STYLES[row_index // _COLOR_COUNT % len(_LINE_STYLES)],
        linewidth=1.2,
    )
    return line


def draw_learning_curves(rows: list[Row]) -> Figure | None:
    """Plot the training loss and the validation score against the step.

    Args:
        rows: All rows of the report. Each gets a color, and each of its seeds a line.

    Returns:
        The figure, or None if no run has a CSV log.
    """
    figure = Figure(figsize=(12, 4 + 0.11 * len(rows)), layout="constrained")
    axes_by_metric = dict(zip(_PANELS, figure.subplots(1, len(_PANELS)), strict=True))
    line_by_label = {}
    for row_index, row in enumerate(rows):
        for run in row.runs:
            for metric, curve in _read_curves(run).items():
                axes = axes_by_metric[metric]
                line_by_label[row.label.text] = _plot_curve(axes, _PANELS[metric], curve, row_index)
    if not line_by_label:
        return None

    for metric, axes in axes_by_metric.items():
        min_value, max_value = axes.dataLim.intervaly
        y_scale = "log" if 0 < _MIN_LOG_SCALE_RATIO * min_value < max_value else "linear"
        axes.set_xlim(left=0)
        axes.set(title=_PANELS[metric].title, xlabel="step", yscale=y_scale)
    legend = figure.legend(
        line_by_label.values(), line_by_label.keys(), loc="outside lower center", ncols=2
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # a label can contain dollar signs
    return figure
