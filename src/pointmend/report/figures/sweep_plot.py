"""The plot of the headline score against a numeric config key."""

from matplotlib.figure import Figure

from pointmend.report.captions import describe_evaluation, get_format, typeset_heading
from pointmend.report.layout import Layout
from pointmend.report.series import Series

_MAX_TICK_COUNT = 12
_MAX_LEGEND_LINES = 10
_MIN_LOG_SCALE_RATIO = 30
_MARKERS = "osD^v"


def draw_sweep_plot(series: Series, layout: Layout) -> tuple[Figure, str]:
    """Plot the headline score against a config key.

    Args:
        series: The scores to plot.
        layout: Names the key.

    Returns:
        The figure and its caption.
    """
    headline = series.comparison.headline
    score_format = get_format(headline, series.comparison, layout)
    figure = Figure(figsize=(4.6, 3.2), layout="constrained")
    axes = figure.subplots()
    handles = []
    for line_index, line in enumerate(series.lines.values()):
        values = sorted(line)
        scores = [line[value].scores[headline] for value in values]
        means = [score.mean * score_format.scale for score in scores]
        stds = [(score.std or 0) * score_format.scale for score in scores]
        marker = _MARKERS[line_index % len(_MARKERS)]
        handles.append(
            axes.errorbar(values, means, stds if any(stds) else None, marker=marker, capsize=3)
        )
    key_heading = layout.get_heading(series.key, series.key)
    score_heading = typeset_heading(score_format)
    axes.set_xlabel(key_heading, parse_math=False)
    axes.set_ylabel(score_heading)
    values, labels, _ = zip(*series.positions, strict=True)
    if 0 < _MIN_LOG_SCALE_RATIO * values[0] < values[-1]:
        axes.set_xscale("log")
    elif len(values) <= _MAX_TICK_COUNT:
        axes.set_xticks(values, labels, parse_math=False)
    axes.grid(alpha=0.3)
    if 1 < len(handles) <= _MAX_LEGEND_LINES:
        for text in axes.legend(handles, list(series.lines), fontsize=8).get_texts():
            text.set_parse_math(False)  # a label can contain dollar signs

    subject = describe_evaluation(series.comparison, layout)
    caption = f"{score_heading} on {subject}. Horizontal axis: {key_heading}."
    if any(entry.seed_count > 1 for line in series.lines.values() for entry in line.values()):
        caption += " Bars are the standard deviation over seeds."
    return figure, caption
