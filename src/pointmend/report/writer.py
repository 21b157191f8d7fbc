"""Assembling a report and writing its files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pointmend.report.captions import describe_evaluation
from pointmend.report.comparison import Comparison, compare_rows
from pointmend.report.figures.base import FigureFile
from pointmend.report.figures.curves import draw_learning_curves
from pointmend.report.figures.qualitative import (
    FigureOptions,
    check_shape_selectors,
    draw_qualitative_figure,
)
from pointmend.report.figures.stages import draw_stage_figure
from pointmend.report.figures.sweep_plot import draw_sweep_plot
from pointmend.report.figures.viewer import build_viewer_samples
from pointmend.report.file_names import make_stem, make_unique_stems, name_series
from pointmend.report.formats.csv import render_csv
from pointmend.report.formats.html import render_html
from pointmend.report.formats.latex import render_latex, render_table
from pointmend.report.formats.markdown import render_markdown
from pointmend.report.layout import Layout, TableOptions, choose_baseline
from pointmend.report.quotes.parsing import read_quotes
from pointmend.report.rows import Row, group_rows
from pointmend.report.runs import find_runs
from pointmend.report.series import Series, build_sweep_series, choose_sweep_key, find_test_series
from pointmend.report.tables.assembly import build_tables
from pointmend.utils.files import atomic_path, intercept_writes
from pointmend.utils.output_record import OutputRecord
from pointmend.viz import save_figure

_PRINT_DPI = 200
_SCREEN_DPI = 100


def write_report(
    directory: Path,
    baseline: str | None = None,
    quoted_paths: Sequence[Path] = (),
    plot_key: str | None = None,
    figure_options: FigureOptions | None = None,
    overwrite: bool = False,
    table_options: TableOptions | None = None,
) -> list[Path]:
    """Write the report of all runs under a directory into that directory.

    Args:
        directory: A run or sweep directory, or any directory above them.
        baseline: Part of the label of the row to compare with. None is that of the first job.
        quoted_paths: CSV files of quoted scores. If empty, ``directory / "quoted.csv"`` is used if
            it exists.
        plot_key: The config key to plot the scores against. None chooses a swept numeric key.
        figure_options: Options of the qualitative figures.
        overwrite: Also replace files that are not the unchanged output of an earlier report.
        table_options: The choice, order and names of the rows and columns.

    Returns:
        The paths of the text files, and of the figures for print.
    """
    figure_options = figure_options or FigureOptions()
    rows = group_rows(find_runs(directory))
    layout = Layout(table_options or TableOptions(), rows)
    rows = layout.arrange_rows(rows)
    baseline_row = choose_baseline(rows, baseline)
    quoted_paths = quoted_paths or list(directory.glob("quoted.csv"))
    quotes = [quote for path in quoted_paths for quote in read_quotes(path)]
    comparisons = [
        comparison._replace(quoted_rows=layout.arrange_quoted_rows(comparison.quoted_rows))
        for comparison in compare_rows(rows, baseline_row, quotes)
    ]
    check_shape_selectors(figure_options.shapes, comparisons)
    all_series = _find_series(comparisons, rows, plot_key)
    tables = build_tables(comparisons, all_series, rows, layout, directory)
    figures = list(_draw_plots(all_series, layout, directory))
    layout.check_all_matched()
    figures[:0] = _draw_shapes(comparisons, figure_options, layout, directory)
    curves = draw_learning_curves(rows)
    if curves:
        caption = "One line for each seed. A loss's scale depends on its terms and ramps."
        figures.append(
            FigureFile(curves, "Learning curves", caption, directory / "report_curves.png")
        )

    title = directory.resolve().name
    latex_tables = [render_table(table, make_stem(title)) for table in tables]
    texts = {
        directory / "report.md": render_markdown(title, tables, figures),
        directory / "report.tex": render_latex(latex_tables, figures),
        directory / "report.csv": render_csv(comparisons, rows),
        directory / "report.html": "",  # it embeds the figures' files
    }
    for table, latex in zip(tables, latex_tables, strict=True):
        if table.name:
            texts[directory / f"report_table_{table.name}.tex"] = latex
    record = OutputRecord(directory)
    if not overwrite:
        for path in [*texts, *(path for file in figures for path in file.paths)]:
            record.check_replaceable(path)

    viewer_samples = build_viewer_samples(rows, baseline_row)
    with intercept_writes(record.add_output):
        for file in figures:
            for path in file.paths:
                save_figure(file.figure, path, _PRINT_DPI if file.for_print else _SCREEN_DPI)
        texts[directory / "report.html"] = render_html(title, tables, figures, viewer_samples)
        for path, text in texts.items():
            with atomic_path(path) as temporary_path:
                temporary_path.write_text(text, "utf-8", errors="backslashreplace", newline="")
    return [*texts, *(path for file in figures if file.for_print for path in file.paths)]


def _is_primary(comparison: Comparison, comparisons: list[Comparison]) -> bool:
    """Return whether a comparison gets figures. Validation does only if nothing else was scored."""
    return comparison.name != "val" or all(other.name == "val" for other in comparisons)


def _find_series(comparisons: list[Comparison], rows: list[Row], key: str | None) -> list[Series]:
    """Find the series over the tests of each run, and those over the rows of each evaluation."""
    all_series = list(find_test_series(comparisons))
    if any(series.key == key for series in all_series):
        return all_series
    key = choose_sweep_key(rows, key)
    for comparison in comparisons:
        if key and _is_primary(comparison, comparisons):
            all_series += filter(None, [build_sweep_series(comparison, key)])
    return all_series


def _draw_plots(all_series: list[Series], layout: Layout, directory: Path) -> Iterator[FigureFile]:
    """Draw the plot of each series."""
    stems = make_unique_stems(
        name_series(series) if series.spans_evaluations else series.comparison.name
        for series in all_series
    )
    for series, stem in zip(all_series, stems, strict=True):
        figure, caption = draw_sweep_plot(series, layout)
        title = layout.title or f"Plot of {series.comparison.name} ({series.comparison.dataset})"
        yield FigureFile(figure, title, caption, directory / f"report_plot_{stem}.png", True)


def _draw_shapes(
    comparisons: list[Comparison], options: FigureOptions, layout: Layout, directory: Path
) -> Iterator[FigureFile]:
    """Draw each comparison's qualitative figure and, if requested, its stage figure."""
    stems = make_unique_stems(comparison.name for comparison in comparisons)
    for comparison, stem in zip(comparisons, stems, strict=True):
        is_primary = _is_primary(comparison, comparisons)
        drawings = {}
        if is_primary and options.stages is not None:
            drawings["stages"] = draw_stage_figure(comparison, options)
        drawings["shapes"] = draw_qualitative_figure(comparison, options, layout, not is_primary)
        for figure_type, drawing in drawings.items():
            if drawing:
                figure, caption = drawing
                title = f"{figure_type.title()} on {describe_evaluation(comparison, layout)}"
                path = directory / f"report_{figure_type}_{stem}.png"
                yield FigureFile(figure, title, caption, path, for_print=True)
