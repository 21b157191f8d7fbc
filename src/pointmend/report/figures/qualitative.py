"""The qualitative figure: the scan, each row's output and the target, for several samples."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from pointmend.errors import InputError
from pointmend.evaluation.formatting import ScoreFormat
from pointmend.experiments.runs.figure_clouds import (
    FigureClouds,
    select_typical_samples,
)
from pointmend.report.captions import get_format, typeset_heading
from pointmend.report.comparison import Comparison, RowScores
from pointmend.report.figures.clouds import add_missing_clouds, load_stored_clouds
from pointmend.report.layout import Layout
from pointmend.viz.comparison import (
    OUTPUT_COLOR,
    SCAN_COLOR,
    TARGET_COLOR,
    Panel,
    ShapeRow,
    Style,
    draw_comparison,
)

_MAX_METHOD_COUNT = 12
_MAX_SHAPE_COUNT = 24
_WORST_SELECTOR = "worst"
_WORST_SHAPE_COUNT = 5
_STORAGE_TOLERANCE = 1e-3  # the stored clouds are float16

_CloudsByName = dict[str, FigureClouds]


@dataclass
class FigureOptions:
    """Options of the qualitative figures.

    Attributes:
        shapes: The samples to show, each as ``<category>/<id>`` or ``<id>``, or ``"worst"`` for
            the baseline's five worst. If empty, typical samples are shown.
        max_error: Color the outputs by their distance to the target, from 0 to this value.
        view_angles: Azimuth and elevation of the camera, in degrees.
        zoom_centers: If not None, add zoom insets, as ``viz.comparison.Style`` describes.
        stages: If not None, also draw these stages of the baseline's network, or all if empty.
    """

    shapes: Sequence[str] = ()
    max_error: float | None = None
    view_angles: tuple[float, float] = (50, 25)
    zoom_centers: Sequence[tuple[float, float]] | None = None
    stages: Sequence[str] | None = None

    def build_style(self) -> Style:
        """Return the options that concern rendering."""
        return Style(self.max_error, self.view_angles, self.zoom_centers)


def _resolve_selector(selector: str, comparison: Comparison) -> list[str]:
    """Return the names of the samples that one item of ``FigureOptions.shapes`` selects."""
    if selector == _WORST_SELECTOR:
        entry = comparison.baseline_entry or comparison.entries[0]
        samples = entry.first_evaluation.samples
        scores = samples.index_by_name(samples.scores)
        return sorted(scores, key=lambda name: -scores[name])[:_WORST_SHAPE_COUNT]
    names = dict.fromkeys(
        name for entry in comparison.entries for name in entry.first_evaluation.samples.names
    )
    return [name for name in names if selector in (name, name.partition("/")[2])]


def check_shape_selectors(selectors: Sequence[str], comparisons: list[Comparison]) -> None:
    """Check ``FigureOptions.shapes``.

    Args:
        selectors: Its value.
        comparisons: All comparisons of the report.

    Raises:
        InputError: If a selector matches no scored sample, or if there are too many.
    """
    for selector in selectors:
        if not any(_resolve_selector(selector, comparison) for comparison in comparisons):
            raise InputError(
                f"--shapes: no run scored {selector!r}; give category/id as in per_sample.csv"
            )
    if len(selectors) > _MAX_SHAPE_COUNT:
        raise InputError(
            f"--shapes: a figure holds at most {_MAX_SHAPE_COUNT} shapes, got {len(selectors)}"
        )


def select_named_samples(
    comparison: Comparison, options: FigureOptions, only_named: bool = False
) -> list[str]:
    """List the samples of a comparison that ``options.shapes`` selects.

    Args:
        comparison: The scored samples.
        options: The selection.
        only_named: Ignore the selector ``"worst"``.

    Returns:
        Each as ``<category>/<id>``.
    """
    selectors = [item for item in options.shapes if not (only_named and item == _WORST_SELECTOR)]
    names = (name for item in selectors for name in _resolve_selector(item, comparison))
    return list(dict.fromkeys(names))[:_MAX_SHAPE_COUNT]


def choose_typical_names(entries: list[RowScores], stored: list[_CloudsByName]) -> list[str]:
    """Return the typical samples of the row with the most samples, preferably its stored ones."""
    index = max(range(len(entries)), key=lambda i: (entries[i].sample_count, bool(stored[i])))
    if stored[index]:
        return list(stored[index])
    samples = entries[index].first_evaluation.samples
    scan_errors = samples.index_by_name(samples.scan_errors)
    return select_typical_samples(scan_errors or dict.fromkeys(samples.names, 0.0))


def describe_shapes(names: list[str], is_chosen: bool, options: FigureOptions) -> str:
    """Return the sentences of a caption that identify the samples and the magnified regions."""
    caption = "Chosen shapes." if is_chosen else "Typical shapes, chosen by their scans alone."
    if options.zoom_centers is not None and not options.zoom_centers:
        caption += " Insets show where the errors of all outputs together are largest."
    return f"{caption} Top to bottom: {', '.join(names)}."


class _Method(NamedTuple):
    """A column of the figure."""

    entry: RowScores
    clouds: _CloudsByName


def _build_panels(
    name: str, methods: list[_Method], score_format: ScoreFormat
) -> list[Panel | None]:
    """Build the input, the outputs and the target of one sample, for methods that share them."""
    shared = next((method.clouds[name] for method in methods if name in method.clouds), None)
    if shared is None:
        return [None] * (len(methods) + 2)
    has_target = len(shared.target) > 0
    panels: list[Panel | None] = [Panel(shared.scan, SCAN_COLOR)]
    for entry, clouds in methods:
        samples = entry.first_evaluation.samples
        if name not in clouds:
            panels.append(None)
            continue
        score = samples.index_by_name(samples.scores).get(name)
        note = "" if score is None else score_format.format_value(score)
        reference = shared.target if has_target else shared.scan
        panels.append(Panel(clouds[name].output, OUTPUT_COLOR, reference, note))
    return [*panels, Panel(shared.target, TARGET_COLOR) if has_target else None]


def _is_repeated(panel: Panel | None, later_panel: Panel | None) -> bool:
    """Return whether ``panel`` shows nothing that ``later_panel`` does not."""
    if panel is None or later_panel is None:
        return panel is None
    has_same_shape = panel.points.shape == later_panel.points.shape
    return has_same_shape and np.allclose(panel.points, later_panel.points, atol=_STORAGE_TOLERANCE)


def _arrange_columns(
    methods: list[_Method], names: list[str], score_format: ScoreFormat
) -> list[tuple[str, tuple[Panel | None, ...]]]:
    """List each column's title and panels. Methods share an input only if they scored the same."""
    methods_by_inputs = defaultdict(list)
    for method in methods:
        methods_by_inputs[method.entry.input_group].append(method)
    columns: list[tuple[str, tuple[Panel | None, ...]]] = []
    for group in methods_by_inputs.values():
        labels = (method.entry.row.label.text for method in group)
        titles = [label.replace("variant=", "").replace("model=", "") for label in labels]
        rows = [_build_panels(name, group, score_format) for name in names]
        group_columns = list(zip(*rows, strict=True))
        if columns and all(map(_is_repeated, columns[-1][1], group_columns[-1])):
            columns.pop()  # the previous group has the same targets
        columns += zip(["Input", *titles, "Ground truth"], group_columns, strict=True)
    return columns if any(columns[-1][1]) else columns[:-1]


def draw_qualitative_figure(
    comparison: Comparison, options: FigureOptions, layout: Layout, only_named: bool = False
) -> tuple[Figure, str] | None:
    """Draw a grid with a row for each sample, and a column for the first seed of each method.

    Args:
        comparison: The methods to show.
        options: The samples, the coloring and the camera.
        layout: The number format.
        only_named: Show only the samples that ``options.shapes`` names, and no worst or typical
            ones.

    Returns:
        The figure and its caption, or None if there is no sample to show.
    """
    entries = comparison.entries[:_MAX_METHOD_COUNT]
    selected_names = select_named_samples(comparison, options, only_named)
    if only_named and not selected_names:
        return None
    stored = [load_stored_clouds(entry) for entry in entries]
    names = selected_names or choose_typical_names(entries, stored)
    methods = [
        _Method(entry, add_missing_clouds(entry, stored_clouds, names))
        for entry, stored_clouds in zip(entries, stored, strict=True)
    ]
    names = [name for name in names if any(name in method.clouds for method in methods)]
    if not names:
        return None

    score_format = get_format(comparison.headline, comparison, layout)
    titles, columns = zip(*_arrange_columns(methods, names, score_format), strict=True)
    rows = [
        ShapeRow(name.partition("/")[0], panels)
        for name, panels in zip(names, zip(*columns, strict=True), strict=True)
    ]
    caption = describe_shapes(names, bool(selected_names), options)
    if any(panel and panel.note for panel in rows[0].panels):
        caption += f" Below each output of a first seed: {typeset_heading(score_format)}."
    if len(comparison.entries) > _MAX_METHOD_COUNT:
        caption += f" The first {_MAX_METHOD_COUNT} rows."
    return draw_comparison(rows, titles, options.build_style()), caption
